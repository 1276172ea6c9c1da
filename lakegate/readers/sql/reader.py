"""SQL dumps of SQLite, MySQL and PostgreSQL. Their INSERT and COPY statements are parsed; nothing is ever run."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa

from lakegate.contracts.reader_settings import ReaderSettings
from lakegate.errors import UnreadableFile
from lakegate.readers.chunks import CHUNK_BYTES, Chunk, DeclaredTable, Input, Notes, Reject
from lakegate.readers.sql.blocks import Block
from lakegate.readers.sql.copy_rows import copy_blocks
from lakegate.readers.sql.ddl import tables_of
from lakegate.readers.sql.dump_columns import DATED_TYPES, ZERO_DATE, declared_column, sqlite_column
from lakegate.readers.sql.dump_index import DumpIndex, Run
from lakegate.readers.sql.insert_rows import UNKNOWN_DEFAULT, insert_blocks
from lakegate.readers.sql.literals import NULL, Constant, literal_values
from lakegate.readers.sql.opening import open_script
from lakegate.readers.sql.statements import Script
from lakegate.readers.sql.tables import Column, Table

_FREE_DEFAULT_BYTES = 128


def declared(source: Input) -> list[DeclaredTable]:
    return tables_of(open_script(source))


def parts(source: Input) -> list[str]:
    return list(_indexed(source).tables)


def read(source: Input) -> Iterator[Chunk]:
    index = _indexed(source)
    if not (table := index.tables.get(source.part)):
        known = ", ".join(index.tables) or "none with data"
        raise UnreadableFile(source.name, f"has no table {source.part!r}. Its tables are: {known}.")
    if table in index.refusals:
        raise UnreadableFile(f"{source.name}#{source.part}", index.refusals[table])
    script, runs = open_script(source, index.encoding), index.runs.get(table, [])
    declaration, warnings = _declaration(script, table, source.part, runs)
    notes = Notes({"dialect": table.dialect.name or "standard SQL"}, (*index.warnings, *warnings), declaration)
    position = 1
    for run in runs:
        size = _block_bytes(table, run)
        if run.copy:
            blocks = copy_blocks(script, run.ranges, run.copy, len(run.columns), size)
        else:
            blocks = insert_blocks(script, run, size // 4)  # Each value is a Python object for a moment.
        for block in blocks:
            yield _chunk(script, table, declaration, run.columns, block, position, notes)
            position += block.count
    if position == 1:
        yield _chunk(script, table, declaration, (), Block([], 0, {}), position, notes)


def _indexed(source: Input) -> DumpIndex:
    status = source.path.stat()
    return _index_of(source.name, source.path, source.settings.encoding, (status.st_size, status.st_mtime_ns))


@lru_cache(maxsize=32)
def _index_of(name: str, path: Path, encoding: str | None, version: object) -> DumpIndex:
    return DumpIndex(open_script(Input(name, path, ReaderSettings(encoding=encoding))))


def _block_bytes(table: Table, run: Run) -> int:
    """Omitted columns and long defaults make a short row large, so fewer such rows are read at once."""
    defaults = sum(len(column.default.value or b"") for column in table.columns if column.default)
    filled = defaults + 4 * (len(table.columns) - len(run.columns))
    return max(4, CHUNK_BYTES // (1 + filled // _FREE_DEFAULT_BYTES))


def _declaration(script: Script, table: Table, name: str, runs: list[Run]) -> tuple[DeclaredTable, list[str]]:
    """The table as declared, less the promises that only a running database would keep; and warnings."""
    declared = table.declared(name, typed=table.dialect.name != "sqlite")
    omitted = {column for given in {run.columns for run in runs} for column in set(table.columns).difference(given)}
    unknown = [column.name for column in table.columns if column in omitted and not _default(column, table)]
    has_zero_dates = table.dialect.name == "mysql" and any(
        script.contains(f"'{ZERO_DATE}".encode(), start, end) for run in runs for start, end in run.ranges
    )
    columns = tuple(
        replace(
            column,
            type="string" if "<" in (column.type or "") else column.type,  # An array comes as its text, {1,2}.
            required=column.required
            and column.name not in unknown
            and not (has_zero_dates and column.type in DATED_TYPES),
        )
        for column in declared.columns
    )
    key = () if set(unknown) & set(declared.key) else declared.key
    return replace(declared, columns=columns, key=key), list(map(UNKNOWN_DEFAULT.format, unknown))


def _default(column: Column, table: Table) -> Constant | None:
    is_rowid = table.dialect.name in ("sqlite", "") and table.key == [column]
    return None if is_rowid else column.default


def _chunk(
    script: Script,
    table: Table,
    stated: DeclaredTable,
    given: tuple[Column, ...],
    block: Block,
    first: int,
    notes: Notes,
) -> Chunk:
    supplied, dialect, columns = dict(zip(given, block.columns, strict=True)), table.dialect, []
    records = np.delete(np.arange(block.count), list(block.problems))
    for column, declaration in zip(table.columns, stated.columns, strict=True):
        default = (_default(column, table) or NULL).plain_literal(dialect)
        values = supplied.get(column) or literal_values(pa.repeat(pa.scalar(default), len(records)), dialect)
        if dialect.name == "sqlite":
            columns.append(sqlite_column(values, column))
        else:
            columns.append(declared_column(values, column, declaration.type, dialect.name, script.encoding))

    def raw(line: int) -> str:
        return script.data[slice(*block.spans()[line - first])].rstrip(b"\r\n").decode(errors="backslashreplace")

    data = pa.table([column.array for column in columns], schema=pa.schema(column.field for column in columns))
    unfit = {int(records[row]): problem for column in columns for row, problem in column.problems.items()}
    rejects = [
        Reject(first + record, f"line {script.line_at(block.spans()[record][0])}: {problem}", raw(first + record))
        for record, problem in sorted((block.problems | unfit).items())
    ]
    warnings = (*notes.warnings, *block.warnings, *(warning for column in columns for warning in column.warnings))
    return Chunk(data, records + first, notes=replace(notes, warnings=warnings), raw=raw).rejecting(rejects)
