"""Writes a round of mapped files in one transaction: their rows, in place of any earlier ones, and their checkpoints.

Of rows with one key the first wins: that of the file indexed first, and in it the earliest. The others are kept aside,
so that after a file changes the tables are what indexing everything afresh would give.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import duckdb
import pyarrow as pa

from lakegate.contracts.names import quoted
from lakegate.errors import LakegateError
from lakegate.index.database import RANK, Database, first_line, listing, outranked
from lakegate.index.report import IndexReport, TableCounts
from lakegate.index.rounds import POSITION_BITS, ArrivedFile, Round, StagedRows

_OF_ARRIVED = "_source_id = arrived.source_id AND _source_file = arrived.file_path"


def write_round(database: Database, round_: Round, profile_sha256: str, report: IndexReport) -> None:
    accepted = [file for file in round_.files if file.number >= 0]
    if not accepted:
        return
    staged: dict[str, StagedRows] = {}
    grouped = defaultdict(list)
    for table, path, places in round_.pieces:
        grouped[table.lower()].append((table, path, places))
    for pieces in grouped.values():
        table = database.spelling(pieces[0][0])
        staged[table] = StagedRows(table, [piece[1:] for piece in pieces], round_.files)
        if table not in database.tables():
            database.declare(table, staged[table].as_text_columns())
        database.add_columns(table, dict.fromkeys(staged[table].names, "VARCHAR"))

    replacing = any(file.replaces for file in accepted)
    tables = database.tables() if replacing else list(staged)
    counts = {table: replace(report.table(table)) for table in tables}
    database.sql.register("arrived", _arrived(accepted))
    table = ""
    try:
        with database.transaction():
            for table in (table for table in tables if table not in database.exported):
                merge = _merge_keyed if database.keys[table] else _merge
                merge(database, table, staged.get(table), replacing, counts[table])
            _record(database, accepted, profile_sha256)
    except (duckdb.ConversionException, duckdb.ConstraintException, duckdb.InvalidInputException) as error:
        place = staged[table].first_uncastable(database) if table in staged else None
        raise LakegateError(
            f"{place or first_line(error)}. Correct the mapper, or the declaration of {table} in TABLES."
        ) from None
    report.tables |= counts


def _insert(database: Database, target: str, staged: StagedRows | None, columns: str) -> int:
    if staged is None:
        return 0
    database.sql.register("staged", staged.stream())
    return database.count(f"INSERT INTO {target} BY NAME SELECT {columns} FROM staged")


def _merge(database: Database, table: str, staged: StagedRows | None, replacing: bool, counts: TableCounts) -> None:
    target = f"lakegate_index.main.{quoted(table)}"
    if replacing:
        counts.rows_replaced += database.count(f"DELETE FROM {target} USING arrived WHERE {_OF_ARRIVED}")
    counts.rows_written += _insert(database, target, staged, f"* EXCLUDE ({RANK})")


def _merge_keyed(
    database: Database, table: str, staged: StagedRows | None, replacing: bool, counts: TableCounts
) -> None:
    target, aside, key = f"lakegate_index.main.{quoted(table)}", outranked(table), listing(database.keys[table])
    database.sql.execute(f"CREATE OR REPLACE TEMP TABLE _ingest_new AS FROM {aside} LIMIT 0")
    arriving = _insert(database, "_ingest_new", staged, "*")
    if replacing:
        counts.rows_replaced += _reopen_keys(database, table)
    winners = database.count(f"""
        CREATE OR REPLACE TEMP TABLE _ingest_winners AS
        SELECT {key}, min({RANK}) AS {RANK} FROM _ingest_new ANTI JOIN {target} USING ({key}) GROUP BY {key}
    """)
    if winners == arriving and not replacing:
        database.sql.execute(f"INSERT INTO {target} BY NAME SELECT * EXCLUDE ({RANK}) FROM _ingest_new")
    else:
        rivals = f"JOIN _ingest_winners USING ({key}, {RANK}) ORDER BY {RANK}, {key}"
        database.sql.execute(f"""
            INSERT INTO {target} BY NAME SELECT * EXCLUDE ({RANK}) FROM (FROM _ingest_new SEMI {rivals});
            INSERT INTO {aside} BY NAME FROM _ingest_new ANTI {rivals}
        """)
        winners = database.count(
            f"SELECT count(*) FROM _ingest_winners WHERE {RANK} >> {POSITION_BITS} IN (SELECT number FROM arrived)"
        )
    database.sql.execute("DROP TABLE _ingest_new; DROP TABLE _ingest_winners")
    counts.rows_written += winners
    counts.rows_duplicate += arriving - winners


def _reopen_keys(database: Database, table: str) -> int:
    """Removes the changed files' rows, and makes the rows that may win or lose by that contend again."""
    target, aside, key = f"lakegate_index.main.{quoted(table)}", outranked(table), listing(database.keys[table])
    database.sql.execute(f"""
        DELETE FROM {aside} USING arrived WHERE {_OF_ARRIVED};
        CREATE OR REPLACE TEMP TABLE _ingest_heirs AS
        SELECT {key}, min({RANK}) AS {RANK} FROM {aside}
        SEMI JOIN (SELECT held.* FROM {target} held SEMI JOIN arrived ON {_OF_ARRIVED}) USING ({key}) GROUP BY {key};
        INSERT INTO _ingest_new BY NAME FROM {aside} SEMI JOIN _ingest_heirs USING ({key}, {RANK});
        DELETE FROM {aside} WHERE ({key}, {RANK}) IN (SELECT ({key}, {RANK}) FROM _ingest_heirs)
    """)
    removed = database.count(f"DELETE FROM {target} USING arrived WHERE {_OF_ARRIVED}")
    same_key = " AND ".join(f"held.{name} = rival.{name}" for name in map(quoted, database.keys[table]))
    database.sql.execute(f"""
        CREATE OR REPLACE TEMP TABLE _ingest_ousted AS
        FROM (
            SELECT held.*, file.number << {POSITION_BITS} AS {RANK} FROM {target} held
            JOIN _ingest._files file ON _source_id = file.source_id AND _source_file = file.file_path
        ) held SEMI JOIN _ingest_new rival ON {same_key} AND rival.{RANK} < held.{RANK};
        INSERT INTO _ingest_new BY NAME FROM _ingest_ousted
    """)
    return removed + database.count(f"DELETE FROM {target} held USING _ingest_ousted rival WHERE {same_key}")


def _arrived(files: Sequence[ArrivedFile]) -> pa.Table:
    names = [name for name in ArrivedFile.__slots__ if name not in ("rejected", "unreadable", "copy")]
    columns = {name: [getattr(file, name) for file in files] for name in names}
    return pa.table(columns | {"rejected": [len(file.rejected) for file in files]})


def _record(database: Database, files: Sequence[ArrivedFile], profile_sha256: str) -> None:
    for records in ("_ingest._files", "_ingest_checkpoints", "_ingest_rejects") * any(f.replaces for f in files):
        database.sql.execute(f"""
            DELETE FROM {records} old USING arrived
            WHERE old.source_id = arrived.source_id AND old.file_path = arrived.file_path
        """)
    database.rows(
        "INSERT INTO _ingest._files BY NAME SELECT * EXCLUDE (replaces, complete), ? AS profile_sha256 FROM arrived",
        profile_sha256,
    )
    database.sql.execute("""
        INSERT INTO _ingest_checkpoints
        SELECT source_id, file_path, file_sha256, row_count, now() FROM arrived WHERE complete
    """)
    if rejects := [(file.source_id, file.file_path, *row) for file in files for row in file.rejected]:
        database.sql.register("staged", pa.table(list(map(list, zip(*rejects, strict=True))), names=list("abcdef")))
        database.sql.execute("INSERT INTO _ingest_rejects FROM staged")
