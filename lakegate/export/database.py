"""Copies tables into a DuckDB file: a new one, or an index that `lakegate index DATASET` keeps up to date."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import duckdb
import pyarrow as pa

from lakegate.contracts.names import fold, quoted, sql_string
from lakegate.errors import LakegateError
from lakegate.export.order import ordered_rows
from lakegate.export.state import TableToExport, state_of
from lakegate.index.database import IndexDatabase, main_table, open_database
from lakegate.index.manifest import describe, manifest_path, write_manifest
from lakegate.index.report import IndexReport, TableCounts
from lakegate.lake.duck import connect
from lakegate.lake.scratch import scratch_folder
from lakegate.lake.workspace import Workspace
from lakegate.load.feed import mappers_of


def write_database(path: Path, tables: Sequence[tuple[TableToExport, Iterable[pa.Table]]]) -> None:
    with connect(path.parent, files=True) as sql:
        # In a format that the older DuckDB of a reader's R or dbt opens.
        sql.execute(f"ATTACH {sql_string(str(path))} AS exported (TYPE duckdb, STORAGE_VERSION 'v1.0.0')")
        for table, batches in tables:
            _write_table(sql, f"exported.main.{quoted(table.name)}", table, batches)
        sql.execute("DETACH exported")


def _write_table(
    sql: duckdb.DuckDBPyConnection, target: str, table: TableToExport, batches: Iterable[pa.Table]
) -> None:
    stream = (batch for rows in batches for batch in rows.to_batches())
    sql.register("staged", pa.RecordBatchReader.from_batches(table.schema, stream))
    sql.execute(f"CREATE OR REPLACE TABLE {target} AS FROM staged")
    comments = {f"COLUMN {target}.{quoted(name)}": table.contract.columns[name].meaning for name in table.schema.names}
    for subject, comment in ({f"TABLE {target}": table.contract.description} | comments).items():
        if comment:
            sql.execute(f"COMMENT ON {subject} IS {sql_string(comment)}")


def export_index(workspace: Workspace, name: str, path: Path, manifest: Path | None, force: bool) -> IndexReport:
    with scratch_folder() as folder:
        state = state_of(workspace, workspace.datasets.named(name).name, None, True, folder)
    dataset, tables = state.dataset, {table.name: table for table in state.tables}
    indexes = [(name, list(key)) for name, table in tables.items() if (key := table.contract.key)]
    if mappers := mappers_of(workspace, dataset):
        stated = ((fold(table), list(map(fold, columns))) for table, columns in mappers.profile.indexes)
        indexes += [index for index in stated if index[0] in tables]
    report = IndexReport(str(path), str(manifest_path(path, manifest)), warnings=state.left_out())
    with open_database(path) as database:
        for name in tables:
            database.require_ours(name, exporting=True)
            holder = database.exported.get(name, "").partition(" ")[0]
            if holder not in ("", dataset.identifier(name)):
                raise LakegateError(f"The table {name} in {path} is {holder}. Export this dataset to another --db.")

        def copy_changed() -> list[TableCounts]:
            current = [n for n in database.tables() if n in tables and database.exported.get(n) == _origin(tables[n])]
            with database.transaction():
                return [_copy(database, table) for table in state.tables if force or table.name not in current]

        report.add(database.with_room(copy_changed))
        report.warnings += database.finish(indexes)
        snapshots = {name: one.table.table.metadata.current_snapshot_id for name, one in tables.items()}
        heading = {"profile": dataset.namespace, "snapshots": snapshots}
        write_manifest(report, heading, describe(database, {name: {} for name in tables}))
    return report


def _origin(state: TableToExport) -> str:
    return f"{state.table.identifier} {state.table.table.metadata_location}"


def _copy(database: IndexDatabase, table: TableToExport) -> TableCounts:
    name, target = table.name, main_table(table.name)
    replaced = database.count(f"SELECT count(*) FROM {target}") if database.columns(name) else 0
    _write_table(database.sql, target, table, ordered_rows(table, database.folder))
    database.register(name, (), _origin(table))

    held = table.ledger.held
    files = {
        "number": pa.array([entry.number for entry in held], pa.int64()),
        "file_path": pa.array([entry.label for entry in held], pa.string()),
        "file_sha256": pa.array([entry.unit.sha256 for entry in held], pa.string()),
        "row_count": pa.array([entry.rows_held for entry in held], pa.int64()),
        "records_read": pa.array([entry.rows_read for entry in held], pa.int64()),
        "rejected": pa.array([entry.rows_rejected for entry in held], pa.int64()),
    }
    database.sql.register("staged", pa.table(files))
    for statement in (
        "DELETE FROM _ingest._files WHERE source_id = ?",
        "DELETE FROM _ingest_checkpoints WHERE source_id = ?",
        "INSERT INTO _ingest._files BY NAME SELECT *, ? AS source_id, 0 AS records_skipped FROM staged",
        "INSERT INTO _ingest_checkpoints SELECT ?, file_path, file_sha256, row_count, now() FROM staged",
    ):
        database.rows(statement, name)
    return TableCounts(name, rows_written=table.row_count, rows_replaced=replaced)
