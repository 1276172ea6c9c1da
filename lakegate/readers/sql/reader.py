"""SQL dumps of SQLite, MySQL and PostgreSQL. Their INSERT and COPY statements are parsed; nothing is ever run."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from lakegate.contracts.reader_settings import ReaderSettings
from lakegate.errors import UnreadableFile
from lakegate.readers.chunks import CHUNK_BYTES, Chunk, DeclaredTable, Input
from lakegate.readers.sql.blocks import Block
from lakegate.readers.sql.copy_rows import copy_blocks
from lakegate.readers.sql.ddl import tables_of
from lakegate.readers.sql.dump_index import DumpIndex, Run
from lakegate.readers.sql.insert_rows import insert_blocks
from lakegate.readers.sql.opening import open_script
from lakegate.readers.sql.table_reading import TableReading
from lakegate.readers.sql.tables import Table

_FREE_DEFAULT_BYTES = 128


def declared(source: Input) -> list[DeclaredTable]:
    return tables_of(open_script(source))


def parts(source: Input) -> list[str]:
    return _indexed(source).parts


def read(source: Input) -> Iterator[Chunk]:
    index = _indexed(source)
    if not (table := index.tables.get(source.part)):
        known = ", ".join(index.tables) or "none with data"
        raise UnreadableFile(source.name, f"has no table {source.part!r}. Its tables are: {known}.")
    if table in index.refusals:
        raise UnreadableFile(f"{source.name}#{source.part}", index.refusals[table])
    script, runs = open_script(source, index.encoding), index.runs.get(table, [])
    reading = TableReading(script, table, source.part, runs, index.warnings)
    for run in runs:
        size = _block_bytes(table, run)
        if run.copy:
            blocks = copy_blocks(script, run.ranges, run.copy, len(run.columns), size)
        else:
            blocks = insert_blocks(script, run, size // 4)  # Each value is a Python object for a moment.
        yield from (reading.chunk(run, block) for block in blocks)
    if not reading.records:
        yield reading.chunk(Run((), table.dialect, b"", None, None, b""), Block([], 0, {}))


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
