"""A materialization and its metadata: the files that a table or one of its dates holds, and what a load did there."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import dagster as dg

from ingest_assets.names import partition_key
from lakegate.automation.table_state import Day, TableState, count_rows
from lakegate.commit.entries import Entry
from lakegate.contracts.names import SOURCE_DATE, quoted
from lakegate.errors import LakegateError
from lakegate.lake.catalog import Catalog
from lakegate.lake.secrets import redact
from lakegate.load.views import to_plain

VERSION_TAG = "dagster/data_version"
ROW_COUNT = "dagster/row_count"
COUNTS = ("rows_read", "rows_written", "rows_rejected", "rows_duplicate")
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
        metadata |= {**_figures(read), "files_read": len(read), "files_held": len(held)}
    if day:
        metadata["dagster/partition_row_count"] = count_rows(held)
    if ledger.commit and ledger.path:
        # As text: a browser rounds numbers this long, and nobody wants them plotted.
        metadata["snapshot_id"] = str(ledger.commit.snapshot_id)
        metadata["ledger"] = dg.MetadataValue.path(ledger.store.url(ledger.path))
    if held:
        metadata["files"] = table_of(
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
    figures |= {"files": len(state.ledger.held), "rows_rejected": _figures(state.ledger.held)["rows_rejected"]}
    return {ROW_COUNT: state.rows} | {f"table_{name}": figure for name, figure in figures.items()}


def _figures(entries: Sequence[Entry]) -> dict[str, int]:
    counts = {name: sum(getattr(entry, name) for entry in entries) for name in COUNTS}
    return counts | {"data_quality_alert": counts["rows_rejected"]}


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
            shown = table_of(rows) if (rows := reader.read_all().to_pylist()) else "There are no rows."
    except LakegateError as error:  # the rows are committed, so this must not fail the run
        shown = redact(f"No preview could be made: {error}")
    return {"dagster/column_schema": schema, "preview": shown}


def table_of(rows: Iterable[Mapping[str, Any]]) -> dg.TableMetadataValue:
    """A table and not Markdown, so that a cell is shown as the text that it is."""
    records = [dg.TableRecord({str(name): _cell(value) for name, value in row.items()}) for row in rows]
    schema = dg.TableSchema([dg.TableColumn(name) for name in records[0].data])
    return dg.MetadataValue.table(records, schema)


def _cell(value: Any) -> str:
    text = "" if value is None else str(to_plain(value))
    text = redact(text) if "://" in text else text
    return text if len(text) <= _CELL_LENGTH else f"{text[:_CELL_LENGTH]}…"
