"""The events of a table or one of its dates: a materialization with the files that it holds, and a gate's result."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import dagster as dg

from ingest_assets.names import partition_key
from lakegate.automation.table_state import Day, TableState, count_rows
from lakegate.automation.verdicts import warnings_of
from lakegate.automation.wording import as_run_config, taken_back
from lakegate.commit.entries import Commit, Entry
from lakegate.contracts.names import SOURCE_DATE, quoted
from lakegate.errors import LakegateError
from lakegate.gates.results import GateResult
from lakegate.lake.catalog import Catalog
from lakegate.lake.secrets import redact
from lakegate.load.refusals import Refusal
from lakegate.load.views import to_plain

VERSION_TAG = "dagster/data_version"
EMPTY, TAKEN_BACK = "empty", "taken back"
ROW_COUNT = "dagster/row_count"
COUNTS = ("rows_read", "rows_written", "rows_rejected", "rows_duplicate", "lines_skipped")
_MOST_FILES = 100
_PREVIEW_ROWS, _PREVIEW_COLUMNS, _CELL_LENGTH = 5, 30, 200


def materialization(
    key: dg.AssetKey, state: TableState, day: Day, is_news: bool, more: dict[str, Any]
) -> dg.AssetMaterialization:
    """The counts of the date's last load are reported once, when they are news. Any later report has zeros."""
    held, ledger, load = state.files[day], state.ledger, state.last_load(day)
    metadata: dict[str, Any] = {"load_id": load.load_id} if load else {}
    if load and not load.history_of:
        read = [entry for entry in held if is_news and entry.load_id == load.load_id]
        metadata |= _counts(read) if day else _whole_load(load, is_news)
        metadata |= {"data_quality_alert": metadata["rows_rejected"], "files_read": len(read), "files_held": len(held)}
        warned = warnings_of(load, day)
        metadata["gates"] = f"All passed, but for warnings of {', '.join(warned)}." if warned else "All passed."
    if day:
        metadata["dagster/partition_row_count"] = count_rows(held)
    if ledger.commit and ledger.path:
        # As text: a browser rounds numbers this long, and nobody wants them plotted.
        metadata["snapshot_id"] = str(ledger.commit.snapshot_id)
        metadata["ledger"] = dg.MetadataValue.path(ledger.store.url(ledger.path))
    if held:
        metadata["files"] = _table_of(
            {"file": e.unit.shown, "sha256": e.unit.sha256, "rows": e.rows_held, "rejected": e.rows_rejected}
            for e in held[-_MOST_FILES:]
        )
    if len(held) > _MOST_FILES:
        dataset = state.identifier.split(".")[1]
        metadata["all_files"] = f"The latest {_MOST_FILES} of {len(held):,}; `lakegate manifest {dataset}` lists all."
    about = "Later files have replaced all of its rows." if day and not held else None
    if not day and ledger.commit and ledger.commit.kind != "load":
        about = metadata["last_change"] = taken_back(ledger.commit)
    return dg.AssetMaterialization(key, about, more | metadata, partition_key(day), {VERSION_TAG: state.version(day)})


def empty_date(key: dg.AssetKey, day: Day, more: dict[str, Any]) -> dg.AssetMaterialization:
    """A backfill fails unless each of its dates is materialized, even one that only other tables have files for."""
    metadata = more | {"dagster/partition_row_count": 0, "files_held": 0}
    about = "The table has no file to load for this date."
    return dg.AssetMaterialization(key, about, metadata, partition_key(day), {VERSION_TAG: EMPTY})


def emptied_date(key: dg.AssetKey, state: TableState, day: Day, why: str, load_id: object) -> dg.AssetMaterialization:
    metadata = {"taken_back": why, "files_held": 0, "load_id": str(load_id), **totals(state)}
    metadata |= {"dagster/partition_row_count": 0} if day else {}
    return dg.AssetMaterialization(key, why, metadata, partition_key(day), {VERSION_TAG: TAKEN_BACK})


def _whole_load(load: Commit, is_news: bool) -> dict[str, int]:
    counts = dict(vars(load.counts))
    if load.mode == "snapshot" and (compared := load.figures.get("deletions")):
        counts |= {f"rows_{name}": int(count) for name, count in compared.items()}
        counts["rows_duplicate"] = max(0, counts["rows_duplicate"] - counts["rows_unchanged"])
    return counts if is_news else dict.fromkeys(counts, 0)


def totals(state: TableState) -> dict[str, Any]:
    """For the last materialization that is reported, which is the one that the asset's overview shows."""
    days = sorted(filter(None, state.files))
    if not days:
        return {ROW_COUNT: state.rows}
    figures = {"rows": state.rows, "dates": len(days), "first_date": str(days[0]), "last_date": str(days[-1])}
    figures |= {"files": len(state.ledger.held), "rows_rejected": _counts(state.ledger.held)["rows_rejected"]}
    return {ROW_COUNT: state.rows} | {f"table_{name}": figure for name, figure in figures.items()}


def _counts(entries: Sequence[Entry]) -> dict[str, int]:
    return {name: sum(getattr(entry, name) for entry in entries) for name in COUNTS}


def preview(catalog: Catalog, state: TableState, day: Day) -> dict[str, Any]:
    """The table's columns, and the date's first rows."""
    from lakegate.lake.schemas import spell_iceberg  # definitions load sooner without pyiceberg
    from lakegate.proof.query import run_query

    fields = state.table.schema().fields if state.table else ()
    schema = dg.TableSchema([dg.TableColumn(f.name, spell_iceberg(f.field_type), f.doc) for f in fields])
    columns = ", ".join(quoted(field.name) for field in fields[:_PREVIEW_COLUMNS])
    table = ".".join(map(quoted, state.identifier.split(".")))
    where = f"WHERE {SOURCE_DATE} = DATE '{day}'" if day else ""
    # As text, since Python has no value for some that a table can hold, such as a date in the year 20000.
    query = f"SELECT COLUMNS(*)::VARCHAR FROM (SELECT {columns} FROM {table} {where} LIMIT {_PREVIEW_ROWS})"
    try:
        with run_query(catalog, query) as reader:
            shown = _table_of(rows) if (rows := reader.read_all().to_pylist()) else "There are no rows."
    except LakegateError as error:  # the rows are committed, so this must not fail the run
        shown = redact(f"No preview could be made: {error}")
    return {"dagster/column_schema": schema, "preview": shown}


def evaluation(key: dg.AssetKey, gate: GateResult, more: Mapping[str, Any]) -> dg.AssetCheckEvaluation:
    metadata: dict[str, Any] = {name: to_plain(figure) for name, figure in gate.figures.items()}
    if gate.details:
        metadata["details"] = dg.MetadataValue.md(as_code("\n".join(gate.details)))
    if gate.examples:
        metadata["rows"] = _table_of(gate.examples)
    if gate.remedy:
        metadata["remedy"] = redact(as_run_config(gate.remedy))
    summary = " ".join([gate.summary, "; ".join(" ".join(line.split()) for line in gate.details[:3])]).strip()
    severity = dg.AssetCheckSeverity.ERROR if gate.severity == "fail" else dg.AssetCheckSeverity.WARN
    return dg.AssetCheckEvaluation(
        key, gate.name, gate.passed, metadata | dict(more), severity=severity, description=redact(summary)
    )


def waiting_files(key: dg.AssetKey, refusals: Sequence[Refusal], link: str | None) -> dg.AssetObservation:
    rows = [{"id": one.id, "file": one.file, "since": one.since[:19], "reason": one.headline} for one in refusals]
    metadata: dict[str, Any] = {"files_waiting": len(rows)}
    if rows:
        metadata |= {"waiting": _table_of(rows[:_MOST_FILES])} | linked(link)
    return dg.AssetObservation(key, "What `lakegate waiting` lists.", metadata)


def linked(link: str | None) -> dict[str, Any]:
    return {"review_page": dg.MetadataValue.url(link)} if link else {}


def as_code(text: str) -> str:
    """Markdown that shows the text as it is. Unlike a fence, an indent cannot be closed from inside."""
    return "\n".join(f"    {line}" for line in redact(text).splitlines())


def _table_of(rows: Iterable[Mapping[str, Any]]) -> dg.TableMetadataValue:
    """A table and not Markdown, so that a cell is shown as the text that it is."""
    records = [dg.TableRecord({str(name): _cell(value) for name, value in row.items()}) for row in rows]
    schema = dg.TableSchema([dg.TableColumn(name) for name in records[0].data])
    return dg.MetadataValue.table(records, schema)


def _cell(value: Any) -> str:
    text = "" if value is None else str(to_plain(value))
    text = redact(text) if "://" in text else text
    return text if len(text) <= _CELL_LENGTH else f"{text[:_CELL_LENGTH]}…"
