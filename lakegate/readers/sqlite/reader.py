"""SQLite databases, a table at a time, through ADBC.

ADBC guesses types from its first batch and then coerces or fails. So the storage classes of the whole table are found
first, the query casts each column to the type that holds them all, and a leading row of examples fixes the guess.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from adbc_driver_sqlite import dbapi

from lakegate.contracts.names import quoted
from lakegate.cores import core_count
from lakegate.errors import UnreadableFile
from lakegate.readers.chunks import CHUNK_BYTES, SAMPLE_ROWS, Chunk, DeclaredColumn, DeclaredTable, Input, Notes, Span
from lakegate.readers.encoding import as_text
from lakegate.readers.journals import SQLITE_MAGIC
from lakegate.readers.records import EXACT_IN_DOUBLE
from lakegate.readers.sqlite.types import column_field, mixture_warnings

_BATCH_ROWS_OPTION = "adbc.sqlite.query.batch_rows"
_TABLES = """
    SELECT name, list.ncol > 0 FROM sqlite_master JOIN pragma_table_list AS list USING (name)
    WHERE sqlite_master.type = 'table' AND list.type IN ('table', 'virtual') AND substr(name, 1, 7) != 'sqlite_'
    ORDER BY sqlite_master.rowid"""
_COLUMNS = """SELECT name, type, "notnull", pk FROM pragma_table_xinfo(?) WHERE hidden != 1"""
_UNREADABLE = "The virtual table {} needs a SQLite extension and is not loaded."


@dataclass(frozen=True)
class _Scan:
    """What one pass over a table found."""

    schema: pa.Schema
    selections: list[list[tuple[str, str]]]
    """For each field, an example and an expression for each result column that it is made from."""
    batch_rows: int
    notes: Notes
    rowid: str = ""
    """The name by which spans are told apart; empty where the table is read whole."""


def parts(source: Input) -> list[str]:
    with _cursor(source) as cursor:
        names = [name for name, is_readable in _rows(cursor, _TABLES) if is_readable]
    if not names:
        raise UnreadableFile(source.name, "is a SQLite database with no tables. Check that it is the right file.")
    return names


def split(source: Input, size: int) -> list[Span]:
    """Ranges of rowids, both ends included."""
    table = quoted(source.part)
    with _cursor(source) as cursor:
        count = _rows(cursor, f"SELECT count(*) FROM {table}")[0][0]
        step = max(1, count * size // source.path.stat().st_size, min(size, SAMPLE_ROWS))
        rowid = _rowid_name(cursor, source.part, [name for name, *_ in _rows(cursor, _COLUMNS, source.part)])
        if not rowid or count <= step:
            return [Span(0, 0, 1, _scan(source, cursor, table))]
        starts = [-(2**63)]
        following = f"SELECT {rowid} FROM {table} WHERE {rowid} >= ? ORDER BY 1 LIMIT 1 OFFSET {step}"
        while found := _rows(cursor, following, starts[-1]):
            starts.append(found[0][0])
        ranges = list(zip(starts, [start - 1 for start in starts[1:]] + [2**63 - 1], strict=True))
        conditions = [f"{rowid} BETWEEN {start} AND {end}" for start, end in ranges]
        scan = replace(_scan(source, cursor, table, conditions), rowid=rowid)
    return [Span(start, end, number * step + 1, scan) for number, (start, end) in enumerate(ranges)]


def read(source: Input) -> Iterator[Chunk]:
    with _cursor(source) as cursor:
        span = source.span
        rows = f"{quoted(source.part)} NOT INDEXED"  # An index would change the order.
        if source.sample and not span:
            rows = f"(SELECT * FROM {rows} LIMIT {SAMPLE_ROWS})"
        scan: _Scan = span.context if span else _scan(source, cursor, rows)
        if span and scan.rowid:
            rows += f" WHERE {scan.rowid} BETWEEN {span.start} AND {span.end}"
        examples, expressions = zip(*(pair for selection in scan.selections for pair in selection), strict=True)
        cursor.adbc_statement.set_options(**{_BATCH_ROWS_OPTION: str(scan.batch_rows + 1)})
        cursor.execute(f"SELECT {', '.join(examples)} UNION ALL SELECT {', '.join(expressions)} FROM {rows}")
        position = span.first_line if span else 1
        for number, batch in enumerate(cursor.fetch_record_batch()):
            values = batch if number else batch.slice(1)
            yield _chunk(values, scan, position)
            position += values.num_rows


def _scan(source: Input, cursor: Any, rows: str, conditions: Sequence[str] = ("1",)) -> _Scan:
    """The `conditions` divide the rows into ranges that are scanned in parallel."""
    table = source.part
    columns = _rows(cursor, _COLUMNS, table)
    if not columns:
        raise ValueError(f"no such table: {table}")
    names = [quoted(name) for name, *_ in columns]
    classes = _storage_classes(source, cursor, names, rows, conditions)
    schema = pa.schema(
        column_field(name, declared, found, partial(_has_wide_integers, cursor, quoted(name), rows))
        for (name, declared, *_), found in zip(columns, classes, strict=True)
    )
    warnings = list(chain.from_iterable(map(mixture_warnings, schema, classes)))
    warnings += [_UNREADABLE.format(name) for name, is_readable in _rows(cursor, _TABLES) if not is_readable]
    stated = tuple(DeclaredColumn(name, None, bool(not_null)) for name, _, not_null, _ in columns)
    key = tuple(name for name, *_, place in sorted(columns, key=lambda column: column[3]) if place)
    notes = Notes(warnings=tuple(warnings), declared=DeclaredTable(table, stated, key))
    return _Scan(schema, list(map(_selections, schema, classes)), _batch_rows(source, cursor, names, rows), notes)


def _batch_rows(source: Input, cursor: Any, names: list[str], rows: str) -> int:
    """By the file's size and by the first rows, since defaults and generated columns take no room in the file."""
    count = _rows(cursor, f"SELECT count(*) FROM {rows}")[0][0]
    lengths = ", ".join(f"coalesce(avg(length({name})), 0.0)" for name in names)
    row_bytes = sum(_rows(cursor, f"SELECT {lengths} FROM (SELECT * FROM {rows} LIMIT 1000)")[0])
    by_file = max(count * CHUNK_BYTES // source.path.stat().st_size, 64)
    return int(min(by_file, 2 * CHUNK_BYTES // (row_bytes + 1) + 1, 131_072))


def _storage_classes(source: Input, cursor: Any, names: list[str], rows: str, ranges: Sequence[str]) -> list[set[str]]:
    """Those of the first rows, then those of whatever rows differ: a filter is much quicker than an aggregate."""
    gathered = ", ".join(f"coalesce(group_concat(DISTINCT typeof({name})), 'null')" for name in names)
    first = _rows(cursor, f"SELECT {gathered} FROM (SELECT * FROM {rows} LIMIT 1000)")[0]
    usual = [set(found.split(",")) - {"null"} for found in first]
    tests = [
        " AND ".join([*(f"typeof({name}) != '{known}'" for known in found), f"{name} IS NOT NULL"])
        for name, found in zip(names, usual, strict=True)
    ]
    differs = "CASE " + " ".join(f"WHEN {test} THEN 1" for test in tests) + " END"  # OR would nest too deep.

    def others(condition: str) -> Any:
        with _cursor(source) as own:
            return _rows(own, f"SELECT {gathered} FROM {rows} WHERE {condition} AND {differs}")[0]

    with ThreadPoolExecutor(core_count()) as pool:
        by_column = zip(first, *pool.map(others, ranges), strict=True)
    return [set(",".join(found).split(",")) - {"null"} for found in by_column]


def _has_wide_integers(cursor: Any, name: str, rows: str) -> bool:
    is_wide = f"{name} NOT BETWEEN -{EXACT_IN_DOUBLE} AND {EXACT_IN_DOUBLE} AND typeof({name}) = 'integer'"
    return bool(_rows(cursor, f"SELECT 1 FROM {rows} WHERE {is_wide} LIMIT 1"))


def _rowid_name(cursor: Any, table: str, columns: list[str]) -> str:
    has_rowid = _rows(cursor, "SELECT 1 FROM pragma_table_list(?) WHERE type = 'table' AND NOT wr", table)
    free = sorted({"rowid", "_rowid_", "oid"} - {name.lower() for name in columns})
    return free[0] if has_rowid and free else ""


def _selections(field: pa.Field, classes: set[str]) -> list[tuple[str, str]]:
    name = quoted(field.name)
    if field.type == pa.int64():
        return [("0", name)]
    if field.type == pa.float64():
        return [("0.5", f"CAST({name} AS REAL)")]
    if field.type == pa.binary():
        return [("x'00'", f"CAST({name} AS BLOB)")]
    if classes <= {"text"}:
        return [("'a'", name)]
    text = f"CASE typeof({name}) WHEN 'real' THEN NULL WHEN 'blob' THEN quote({name}) ELSE CAST({name} AS TEXT) END"
    # SQLite rounds a real that it turns into text, so Arrow does that.
    return [("'a'", text), ("0.5", f"CASE typeof({name}) WHEN 'real' THEN {name} END")]


def _chunk(batch: pa.RecordBatch, scan: _Scan, position: int) -> Chunk:
    results, columns = iter(batch.columns), []
    reasons: dict[int, str] = {}
    for field, selection in zip(scan.schema, scan.selections, strict=True):
        column = next(results)
        if field.type == pa.string():
            column, broken = as_text(column.cast(pa.binary()))
            reasons |= {position + row: f"{field.name} holds text that is not UTF-8" for row in broken}
        columns.append(column if len(selection) == 1 else pc.coalesce(column, next(results).cast(pa.string())))
    raw = [column.cast(pa.binary()) if column.type == pa.string() else column for column in batch.columns]
    chunk = Chunk(pa.table(columns, schema=scan.schema), np.arange(batch.num_rows) + position, notes=scan.notes)
    return chunk.rejecting(reasons, lambda line: repr([column[line - position].as_py() for column in raw]))


def _rows(cursor: Any, query: str, *parameters: object) -> list[Any]:
    cursor.execute(query, parameters or None)
    return list(cursor.fetchall())


@contextmanager
def _cursor(source: Input) -> Iterator[Any]:
    with source.path.open("rb") as file:
        if file.read(len(SQLITE_MAGIC)) != SQLITE_MAGIC:
            raise UnreadableFile(
                source.name,
                "is not a SQLite database: it is empty, encrypted or in another format. "
                "Fetch it again, rename it, or set `format` under `reader:`.",
            )
        page_size = int.from_bytes(file.read(2))
    # SQLite would pad a short page with zeros.
    if source.path.stat().st_size % (2**16 if page_size <= 1 else page_size):
        raise UnreadableFile(source.name, "ends in the middle of a page: the database is cut off. Copy it again.")
    uri = f"{source.path.resolve().as_uri()}?mode=ro&immutable=1"
    try:
        with dbapi.connect(uri, autocommit=True) as connection, connection.cursor() as cursor:
            # Notices more kinds of damaged page.
            cursor.execute("PRAGMA cell_size_check = ON")
            yield cursor
    except (dbapi.Error, pa.ArrowException, OSError, ValueError) as error:
        place = f"table {source.part}" if source.part else "its list of tables"
        cause = str(error).splitlines()[0]
        raise UnreadableFile(
            source.name, f"{place} cannot be read ({cause}). If the database is damaged or cut off, copy it again."
        ) from error
