"""A materialization's metadata: the files that a table or one of its dates holds, and what a load did there."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from typing import Any

import dagster as dg
import duckdb

from lakegate.automation.holdings import Holdings
from lakegate.contracts.names import SOURCE_DATE, quoted
from lakegate.lake.secrets import redact
from lakegate.load.views import to_plain

_MOST_FILES = 100
_PREVIEW_ROWS, _PREVIEW_COLUMNS, _CELL_LENGTH = 5, 30, 200
_COUNTS = ("rows_read", "rows_written", "rows_rejected", "rows_duplicate")


def manifest(holdings: Holdings, day: date | None, load_id: str | None, read: Sequence[Any]) -> dict[str, Any]:
    """`read` has the row counts of each file that the load read for this table or date."""
    held, ledger = holdings.held(day), holdings.ledger
    counts = {name: sum(getattr(file, name) for file in read) for name in _COUNTS}
    metadata: dict[str, Any] = {"dagster/row_count": holdings.rows(), **counts}
    metadata |= {"data_quality_alert": counts["rows_rejected"], "files_read": len(read), "files_held": len(held)}
    if day:
        metadata["dagster/partition_row_count"] = holdings.rows(day)
    if load_id:
        metadata["load_id"] = load_id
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
        dataset = holdings.identifier.split(".")[1]
        metadata["all_files"] = f"The latest {_MOST_FILES} of {len(held):,}; `lakegate manifest {dataset}` lists all."
    return metadata


def column_schema(holdings: Holdings) -> dict[str, Any]:
    columns = [dg.TableColumn(*column) for column in holdings.columns]
    return {"dagster/column_schema": dg.TableSchema(columns)} if columns else {}


def preview(connection: duckdb.DuckDBPyConnection, holdings: Holdings, day: date | None) -> dict[str, Any]:
    if not holdings.rows(day):
        return {}
    columns = ", ".join(quoted(name) for name, _, _ in holdings.columns[:_PREVIEW_COLUMNS])
    table = ".".join(map(quoted, holdings.identifier.split(".")))
    where = f"WHERE {SOURCE_DATE} = DATE '{day}'" if day else ""
    # As text, since Python has no value for some that a table can hold, such as a date in the year 20000.
    query = f"SELECT COLUMNS(*)::VARCHAR FROM (SELECT {columns} FROM {table} {where} LIMIT {_PREVIEW_ROWS})"
    try:
        rows = connection.sql(query).to_arrow_table().to_pylist()
    except duckdb.Error as error:  # the rows are committed, so this must not fail the run
        return {"preview": redact(f"None could be made: {error}")}
    return {"preview": table_of(rows)} if rows else {}


def table_of(rows: Iterable[Mapping[str, Any]]) -> dg.TableMetadataValue:
    """A table and not Markdown, so that a cell is shown as the text that it is."""
    records = [dg.TableRecord({str(name): _cell(value) for name, value in row.items()}) for row in rows]
    schema = dg.TableSchema([dg.TableColumn(name) for name in records[0].data])
    return dg.MetadataValue.table(records, schema)


def _cell(value: Any) -> str:
    text = "" if value is None else str(to_plain(value))
    text = redact(text) if "://" in text else text
    return text if len(text) <= _CELL_LENGTH else f"{text[:_CELL_LENGTH]}…"
