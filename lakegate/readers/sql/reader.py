"""SQL dumps of SQLite, MySQL and PostgreSQL. Their INSERT and COPY statements are parsed; nothing is ever run."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa

from lakegate.contracts.reader_settings import ReaderSettings
from lakegate.errors import UnreadableFile
from lakegate.readers.chunks import Chunk, DeclaredTable, Input, Notes, Reject
from lakegate.readers.sql.copy_rows import copy_blocks
from lakegate.readers.sql.ddl import read_declared
from lakegate.readers.sql.dump_columns import DATED_TYPES, ZERO_DATE, Converted, declared_column, sqlite_column
from lakegate.readers.sql.dump_index import DumpIndex, Run, index_dump
from lakegate.readers.sql.insert_rows import default_literal, insert_blocks, unknown_default_warning
from lakegate.readers.sql.literals import literal_values
from lakegate.readers.sql.opening import open_script, script_encoding
from lakegate.readers.sql.statements import Script
from lakegate.readers.sql.tables import Column, Table
from lakegate.readers.sql.values import Block, Values


def declared(source: Input) -> list[DeclaredTable]:
    return read_declared(source)


def parts(source: Input) -> list[str]:
    """Every table, the empty ones too; but none where the script only declares them."""
    return list(_indexed(source)[0].tables)


def read(source: Input) -> Iterator[Chunk]:
    index, encoding = _indexed(source)
    if source.part not in index.tables:
        known = ", ".join(index.tables) or "none with data"
        raise UnreadableFile(source.name, f"has no table {source.part!r}. Its tables are: {known}.")
    table = index.tables[source.part]
    runs = index.runs.get(table, [])
    with open_script(source, encoding) as script:
        declared, warnings = _declaration(script, table, source.part, runs)
        warnings = (*index.warnings.get(table, []), *index.warnings.get(None, []), *warnings)
        notes = Notes({"dialect": table.dialect.name or "standard SQL"}, warnings, declared)
        position = 1
        for given, block in _blocks(script, runs):
            supplied = dict(zip(given, block.columns, strict=True))
            yield _chunk(script, block, _converted(table, declared, supplied, block, encoding), position, notes)
            position += block.count
        if position == 1:
            nothing = Block([], 0, {}, lambda _: (0, b""))
            yield _chunk(script, nothing, _converted(table, declared, {}, nothing, encoding), position, notes)


def _indexed(source: Input) -> tuple[DumpIndex, str]:
    status = source.path.stat()
    return _index_of(source.name, source.path, source.settings.encoding, (status.st_size, status.st_mtime_ns))


@lru_cache(maxsize=32)
def _index_of(name: str, path: Path, encoding: str | None, version: object) -> tuple[DumpIndex, str]:
    source = Input(name, path, ReaderSettings(encoding=encoding))
    encoding = script_encoding(source)
    with open_script(source, encoding) as script:
        return index_dump(script), encoding


def _blocks(script: Script, runs: list[Run]) -> Iterator[tuple[tuple[Column, ...], Block]]:
    for run in runs:
        if run.copy:
            blocks = copy_blocks(script, *run.stretches[0], run.copy, len(run.columns))
        else:
            blocks = insert_blocks(script, run.stretches, run.head, run.columns, run.dialect)
        yield from ((run.columns, block) for block in blocks)


def _declaration(script: Script, table: Table, name: str, runs: list[Run]) -> tuple[DeclaredTable, tuple[str, ...]]:
    """The table as declared, less the promises that only a running database would keep."""
    declared = table.declared(name, typed=table.dialect.name != "sqlite")
    layouts = [set(columns) for columns in {run.columns for run in runs}]
    unknown = [
        column.name
        for column in table.columns
        if any(column not in layout for layout in layouts) and _default(column, table) is None
    ]
    has_zero_dates = table.dialect.name == "mysql" and any(
        script.contains(f"'{ZERO_DATE}".encode(), *stretch) for run in runs for stretch in run.stretches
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
    warnings = tuple(map(unknown_default_warning, unknown))
    return replace(declared, columns=columns, key=() if set(unknown) & set(declared.key) else declared.key), warnings


def _default(column: Column, table: Table) -> bytes | None:
    is_rowid = table.dialect.name in ("sqlite", "") and table.key == (column.name,)
    return None if is_rowid else default_literal(column, table.dialect)


def _converted(
    table: Table, declared: DeclaredTable, supplied: dict[Column, Values], block: Block, encoding: str
) -> list[Converted]:
    converted = []
    for column, stated in zip(table.columns, declared.columns, strict=True):
        values = supplied.get(column)
        if values is None:
            default = pa.scalar(_default(column, table) or b"NULL", pa.binary())
            values = literal_values(pa.repeat(default, block.count - len(block.problems)), table.dialect)
        if table.dialect.name == "sqlite":
            converted.append(sqlite_column(values, column))
        else:
            converted.append(declared_column(values, column, stated.type, table.dialect.name, encoding))
    return converted


def _chunk(script: Script, block: Block, columns: list[Converted], position: int, notes: Notes) -> Chunk:
    table = pa.table([column.array for column in columns], schema=pa.schema(column.field for column in columns))
    records = np.delete(np.arange(block.count), list(block.problems))
    unfit = {int(records[row]): problem for column in columns for row, problem in column.problems.items()}
    if unfit:
        kept = ~np.isin(records, list(unfit))
        table, records = table.filter(kept), records[kept]

    def raw(line: int) -> str:
        return block.locate(line - position)[1].decode(errors="backslashreplace")

    rejects = tuple(
        Reject(position + record, f"line {script.line_at(block.locate(record)[0])}: {problem}", raw(position + record))
        for record, problem in sorted((block.problems | unfit).items())
    )
    warnings = (*notes.warnings, *block.warnings, *(warning for column in columns for warning in column.warnings))
    return Chunk(table, records + position, rejects, replace(notes, warnings=warnings), raw=raw)
