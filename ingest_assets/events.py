"""The events of a table or one of its dates: a materialization with the files that it holds, and each gate's result."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import dagster as dg

from ingest_assets.internals import check_target
from ingest_assets.names import partition_key
from ingest_assets.specs import gate_names
from lakegate.automation.table_state import Day, TableState, count_rows
from lakegate.automation.wording import as_run_config
from lakegate.commit.entries import Entry
from lakegate.contracts.files import Dataset
from lakegate.contracts.model import TableContract
from lakegate.contracts.names import SOURCE_DATE, quoted
from lakegate.errors import LakegateError
from lakegate.gates.results import GateResult
from lakegate.lake.catalog import Catalog
from lakegate.lake.secrets import redact
from lakegate.load.refusals import Refusal
from lakegate.load.views import to_plain

VERSION_TAG = "dagster/data_version"
ROW_COUNT = "dagster/row_count"
COUNTS = ("rows_read", "rows_written", "rows_rejected", "rows_duplicate", "lines_skipped")
_MOST_FILES = 100
_PREVIEW_ROWS, _PREVIEW_COLUMNS, _CELL_LENGTH = 5, 30, 200


def materialization(
    key: dg.AssetKey, state: TableState, day: Day, load_id: str, more: dict[str, Any]
) -> dg.AssetMaterialization:
    """Its row counts are those of the files that the load `load_id` read for this date."""
    held, ledger = state.files[day], state.ledger
    read = [entry for entry in held if entry.load_id == load_id]
    metadata: dict[str, Any] = {"load_id": load_id}
    if held:
        metadata |= _counts(read)
        metadata |= {"data_quality_alert": metadata["rows_rejected"], "files_read": len(read), "files_held": len(held)}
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
    return dg.AssetMaterialization(key, None, more | metadata, partition_key(day), {VERSION_TAG: state.version(day)})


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


def gates_on_record(dataset: Dataset, state: TableState, day: Day) -> Iterator[GateResult]:
    """What the ledger says of the gates that the date's last load met. It passed all that can refuse a load."""
    if not (commit := state.loads.get(state.last_load(day))) or commit.history_of:
        return
    contract = TableContract.model_validate(commit.contract)
    warning = {gate.title for gate in contract.gates if gate.severity != "fail"}
    read = [entry for entry in state.files[day] if entry.load_id == commit.load_id]
    figures = {name.removeprefix("rows_"): count for name, count in _counts(read).items()}
    sums = "{read:,} read = {written:,} written + {rejected:,} rejected + {duplicate:,} duplicate.".format(**figures)
    for name in gate_names(dataset, contract):
        warned = (commit.warned or {}).get(name)
        if warned is not None and (not warned or str(day) in warned):
            summary = f"The load {commit.load_id} went through, but did not pass it."
            yield GateResult(name, False, summary, severity="warn")
        elif name in ("row_count", "rejected_rows"):
            yield GateResult(name, True, sums, figures)
        elif name not in warning or commit.warned is not None:
            yield GateResult(name, True, f"The load {commit.load_id} passed it.")


def evaluation(
    key: dg.AssetKey, day: Day, gate: GateResult, target: dg.EventLogRecord | None, dry_run: bool = False
) -> dg.AssetCheckEvaluation:
    """`target` is the date's latest materialization."""
    metadata: dict[str, Any] = {name: to_plain(figure) for name, figure in gate.figures.items()}
    if gate.details:
        metadata["details"] = dg.MetadataValue.md(as_code("\n".join(gate.details)))
    if gate.examples:
        metadata["rows"] = _table_of(gate.examples)
    if gate.remedy:
        metadata["remedy"] = redact(as_run_config(gate.remedy))
    summary = " ".join([gate.summary, "; ".join(" ".join(line.split()) for line in gate.details[:3])]).strip()
    severity = dg.AssetCheckSeverity.ERROR if gate.severity == "fail" else dg.AssetCheckSeverity.WARN
    description = redact(f"Dry run: {summary}" if dry_run else summary)
    checked = check_target(target) if target else None
    return dg.AssetCheckEvaluation(
        key, gate.name, gate.passed, metadata, checked, severity, description, True, partition_key(day)
    )


def waiting_files(key: dg.AssetKey, refusals: Sequence[Refusal]) -> dg.AssetObservation:
    rows = [{"id": one.id, "file": one.file, "since": one.since[:19], "reason": one.headline} for one in refusals]
    metadata: dict[str, Any] = {"files_waiting": len(rows)} | (
        {"waiting": _table_of(rows[:_MOST_FILES])} if rows else {}
    )
    return dg.AssetObservation(key, "What `lakegate waiting` lists.", metadata)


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
