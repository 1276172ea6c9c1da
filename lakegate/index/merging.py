"""Writes a round of mapped files in one transaction: their rows, in place of any earlier ones, and their checkpoints.

Of rows with one key the first wins: that of the file indexed first, and in it the earliest. The others are kept aside,
so that after a file changes the tables are what indexing everything afresh would give.
"""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa

from lakegate.commit.keyed.winners import first_come
from lakegate.contracts.names import quoted
from lakegate.errors import LakegateError
from lakegate.index.database import RANK, IndexDatabase, first_line, listing, main_table, outranked
from lakegate.index.report import TableCounts
from lakegate.sources.profiles.mapping import CorpusFile, read_piece
from lakegate.sources.profiles.profile import ProfileColumn
from lakegate.sources.profiles.rows import FILE_NUMBER

_POSITION_BITS = 36  # a rank is the file's number and then the row's position
_OF_ARRIVED = "_source_id = arrived.source_id AND _source_file = arrived.file_path"
_SKIPPED = "_ingest.skipped (source_id VARCHAR, file_path VARCHAR, line BIGINT, reason VARCHAR, raw VARCHAR)"
_RECORDED = {
    "number": "number",
    "source_id": "source",
    "file_path": "location",
    "file_sha256": "sha256",
    "row_count": "rows",
    "records_read": "records",
    "records_skipped": "skipped",
    "complete": "complete",
}


def write_round(
    database: IndexDatabase, files: Sequence[CorpusFile], pieces: Sequence[tuple[str, Path]], profile_sha256: str
) -> list[TableCounts]:
    by_table = defaultdict(list)
    for table, path in pieces:
        if database.spelling(table) not in database.keys:
            names = [name for name in read_piece(path).column_names if not name.startswith("_source_")]
            database.declare(table, dict.fromkeys(names, ProfileColumn("VARCHAR")))
        by_table[database.spelling(table)].append(read_piece(path))
    staged = {table: _ranked(found, [file.number for file in files]) for table, found in by_table.items()}
    for table, rows in staged.items():
        database.require_ours(table, exporting=False)
        database.add_columns(table, {name: "VARCHAR" for name in rows.column_names if name != RANK})

    replacing = any(file.known_sha256 is not None for file in files)
    tables = [table for table in database.tables() if table in staged or (replacing and table not in database.exported)]
    _stage_files(database, files, profile_sha256)
    counts, table = [], ""
    try:
        with database.transaction():
            database.sql.execute(f"CREATE TABLE IF NOT EXISTS {_SKIPPED}")  # an older index lacks it
            for table in tables:
                merge = _merge_keyed if database.keys[table] else _merge
                counts.append(merge(database, table, staged.get(table), replacing))
            if replacing:
                _forget_files(database)
            _record_files(database, files)
    except (duckdb.ConversionException, duckdb.ConstraintException, duckdb.InvalidInputException) as error:
        problem = (table in staged and _first_uncastable(database, table, staged[table])) or first_line(error)
        raise LakegateError(f"{problem}. Correct the mapper, or the declaration of {table} in TABLES.") from None
    return counts


def _ranked(pieces: Sequence[pa.Table], accepted: Sequence[int]) -> pa.Table:
    """The accepted files' rows as one table, in which names that differ only in case are one column."""
    fields: dict[str, pa.Field] = {}
    alike = [
        piece.rename_columns([fields.setdefault(field.name.lower(), field).name for field in piece.schema])
        for piece in pieces
    ]
    alike = [piece.cast(pa.schema(fields[name.lower()] for name in piece.column_names)) for piece in alike]
    rows = pa.concat_tables(alike, promote_options="default")
    numbers = rows[FILE_NUMBER].to_numpy()
    rows = rows.drop_columns(FILE_NUMBER).append_column(RANK, [(numbers << _POSITION_BITS) + np.arange(len(rows)) + 1])
    return rows if (wanted := np.isin(numbers, accepted)).all() else rows.filter(wanted)


def _insert(database: IndexDatabase, target: str, rows: pa.Table | None, columns: str) -> int:
    if rows is None:
        return 0
    database.sql.register("staged", rows.to_reader())
    return database.count(f"INSERT INTO {target} BY NAME SELECT {columns} FROM staged")


def _merge(database: IndexDatabase, table: str, rows: pa.Table | None, replacing: bool) -> TableCounts:
    target = main_table(table)
    replaced = database.count(f"DELETE FROM {target} USING arrived WHERE {_OF_ARRIVED}") if replacing else 0
    written = _insert(database, target, rows, f"* EXCLUDE ({RANK})")
    return TableCounts(table, rows_written=written, rows_replaced=replaced)


def _merge_keyed(database: IndexDatabase, table: str, rows: pa.Table | None, replacing: bool) -> TableCounts:
    target, aside, key = main_table(table), outranked(table), listing(database.keys[table])
    database.sql.execute(f"CREATE OR REPLACE TEMP TABLE _ingest_new AS FROM {aside} LIMIT 0")
    arriving = _insert(database, "_ingest_new", rows, "*")
    removed, reopened = _reopen_keys(database, table) if replacing else (0, 0)
    free = f"(FROM _ingest_new ANTI JOIN {target} USING ({key}))"
    if not replacing and database.count(f"SELECT count(*) FROM (SELECT DISTINCT {key} FROM {free})") == arriving:
        database.sql.execute(f"INSERT INTO {target} BY NAME SELECT * EXCLUDE ({RANK}) FROM _ingest_new")
        written, staying = arriving, 0
    else:
        rivals = f"JOIN _ingest_winners USING ({key}, {RANK}) ORDER BY {RANK}, {key}"
        database.sql.execute(f"""
            CREATE OR REPLACE TEMP TABLE _ingest_winners AS {first_come(free, key, RANK)};
            INSERT INTO {target} BY NAME SELECT * EXCLUDE ({RANK}) FROM (FROM _ingest_new SEMI {rivals});
            INSERT INTO {aside} BY NAME FROM _ingest_new ANTI {rivals}
        """)
        winners = "SELECT count(*) FROM _ingest_winners"
        written = database.count(f"{winners} WHERE {RANK} >> {_POSITION_BITS} IN (SELECT number FROM arrived)")
        staying = database.count(f"{winners} SEMI JOIN _ingest_held USING ({key}, {RANK})") if reopened else 0
    database.sql.execute("DROP TABLE _ingest_new")
    return TableCounts(
        table, rows_written=written, rows_duplicate=arriving - written, rows_replaced=removed + reopened - staying
    )


def _reopen_keys(database: IndexDatabase, table: str) -> tuple[int, int]:
    """Removes the changed files' rows, and lets all other rows of their old and new keys compete again.

    It returns how many rows it removed, and how many of those that compete were in the table.
    """
    target, aside, key = main_table(table), outranked(table), listing(database.keys[table])
    database.sql.execute(f"""
        DELETE FROM {aside} USING arrived WHERE {_OF_ARRIVED};
        CREATE OR REPLACE TEMP TABLE _ingest_keys AS
        SELECT {key} FROM {target} SEMI JOIN arrived ON {_OF_ARRIVED} UNION SELECT {key} FROM _ingest_new
    """)
    removed = database.count(f"DELETE FROM {target} USING arrived WHERE {_OF_ARRIVED}")
    is_reopened = f"({key}) IN (SELECT ({key}) FROM _ingest_keys)"
    database.sql.execute(f"""
        CREATE OR REPLACE TEMP TABLE _ingest_held AS
        SELECT held.*, file.number << {_POSITION_BITS} AS {RANK} FROM (FROM {target} WHERE {is_reopened}) held
        JOIN _ingest._files file ON _source_id = file.source_id AND _source_file = file.file_path;
        INSERT INTO _ingest_new BY NAME FROM _ingest_held;
        INSERT INTO _ingest_new BY NAME FROM {aside} WHERE {is_reopened};
        DELETE FROM {aside} WHERE {is_reopened}
    """)
    return removed, database.count(f"DELETE FROM {target} WHERE ({key}) IN (SELECT ({key}) FROM _ingest_held)")


def _first_uncastable(database: IndexDatabase, table: str, rows: pa.Table) -> str | None:
    """Finds the value at fault, for the types that are narrower in DuckDB than in Arrow, such as INTEGER and UUID."""
    types = database.columns(table)
    for name in rows.column_names[:-1]:
        database.sql.register("staged", rows.to_reader())
        column, sql_type = quoted(name), types[name.lower()]
        for file, record, value in database.rows(f"""
            SELECT _source_file, _source_row, {column}::VARCHAR FROM staged
            WHERE {column} IS NOT NULL AND TRY_CAST({column} AS {sql_type}) IS NULL LIMIT 1
        """):
            return f"{file}, record {record}: {table}.{name} is {sql_type}, which cannot hold {value[:60]!r}"
    return None


def _forget_files(database: IndexDatabase) -> None:
    """Removes the records of the files in `arrived`."""
    for records in ("_ingest._files", "_ingest_checkpoints", "_ingest_rejects", "_ingest.skipped"):
        database.sql.execute(f"""
            DELETE FROM {records} old USING arrived
            WHERE old.source_id = arrived.source_id AND old.file_path = arrived.file_path
        """)


def _stage_files(database: IndexDatabase, files: Sequence[CorpusFile], profile_sha256: str) -> None:
    """Makes the files the view `arrived`."""
    columns = {column: [getattr(file, name) for file in files] for column, name in _RECORDED.items()}
    others = {"rejected": [len(file.rejects) for file in files], "profile_sha256": [profile_sha256] * len(files)}
    database.sql.register("arrived", pa.table(columns | others))


def _record_files(database: IndexDatabase, files: Sequence[CorpusFile]) -> None:
    """A file without a hash is being removed, and gets no record."""
    database.sql.execute("""
        INSERT INTO _ingest._files BY NAME SELECT * EXCLUDE (complete) FROM arrived WHERE file_sha256 != '';
        INSERT INTO _ingest_checkpoints
        SELECT source_id, file_path, file_sha256, row_count, now() FROM arrived WHERE complete AND file_sha256 != ''
    """)
    rejects = [
        {"source_id": file.source, "file_path": file.location, "table_name": table}
        | {"line": reject.line, "reason": reject.reason, "raw": reject.raw}
        for file in files
        for table, reject in file.rejects
    ]
    skipped = [
        {"source_id": file.source, "file_path": file.location, "line": line, "reason": reason, "raw": raw}
        for file in files
        for line, reason, raw in file.skipped_lines
    ]
    for table, lines in (("_ingest_rejects", rejects), ("_ingest.skipped", skipped)):
        if lines:
            database.sql.register("staged", pa.Table.from_pylist(lines))
            database.sql.execute(f"INSERT INTO {table} BY NAME FROM staged")
