"""A round: the mapped files, and their rows, that one transaction writes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lakegate.contracts.names import quoted
from lakegate.errors import LakegateError
from lakegate.index.database import RANK, Database
from lakegate.index.task import Rejected
from lakegate.sources.profiles.mapping import read_piece
from lakegate.sources.profiles.profile import ProfileColumn
from lakegate.sources.profiles.rows import ITEM, RECORD

POSITION_BITS = 36  # a rank is the file's number and then the row's position


@dataclass(slots=True)
class ArrivedFile:
    source_id: str
    file_path: str
    file_sha256: str
    number: int = -1
    """Its place among the index's files, which it keeps when it changes. Negative until it is accepted."""
    replaces: bool = False
    complete: bool = True
    row_count: int = 0
    records_read: int = 0
    records_skipped: int = 0
    rejected: list[Rejected] = field(default_factory=list)
    unreadable: str = ""
    copy: str = ""


@dataclass
class Round:
    files: list[ArrivedFile] = field(default_factory=list)
    pieces: list[tuple[str, Path, NDArray[np.int64]]] = field(default_factory=list)
    """Each with its table, and for each item of its task the place in `files`."""
    rows: int = 0


class StagedRows:
    """A table's rows in a round, as a stream with their lineage."""

    def __init__(self, table: str, pieces: Sequence[tuple[Path, NDArray[np.int64]]], files: list[ArrivedFile]) -> None:
        self._table, self._pieces = table, pieces
        self._numbers = np.array([*(file.number for file in files), -1])  # the last, for an item without a file
        self._sources = pa.array([file.source_id for file in files]).dictionary_encode()
        self._paths = pa.array([file.file_path for file in files])
        self._fields: dict[str, pa.Field] = {}
        for path, _ in pieces:
            own = list(read_piece(path).schema)[:-2]
            if len({column.name.lower() for column in own}) < len(own):
                raise LakegateError(f"Two keys of {table}'s rows differ only in case. Correct the mapper or TABLES.")
            for column in own:
                self._fields.setdefault(column.name.lower(), column)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self._fields.values()]

    def as_text_columns(self) -> dict[str, ProfileColumn]:
        return dict.fromkeys(self.names, ProfileColumn("VARCHAR"))

    def stream(self) -> pa.RecordBatchReader:
        lineage = {"_source_id": pa.string(), "_source_file": pa.string(), "_source_row": pa.int64(), RANK: pa.int64()}
        schema = pa.schema([*self._fields.values(), *lineage.items()])
        return pa.RecordBatchReader.from_batches(schema, self._batches(schema))

    def _batches(self, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        position = 1
        for path, places_of_items in self._pieces:
            rows = read_piece(path)
            places = places_of_items[rows[ITEM].to_numpy()]
            if not (accepted := self._numbers[places] >= 0).all():
                rows, places = rows.filter(accepted), places[accepted]
            given = dict(zip(map(str.lower, rows.column_names), rows.columns, strict=True))
            own = [given[name] if name in given else pa.nulls(len(rows), f.type) for name, f in self._fields.items()]
            ranks = (self._numbers[places] << POSITION_BITS) + np.arange(position, position + len(rows))
            position += len(rows)
            lineage = [self._sources.take(places).dictionary_decode(), self._paths.take(places), rows[RECORD], ranks]
            yield from pa.table([*own, *lineage], schema=schema).to_batches()

    def first_uncastable(self, database: Database) -> str | None:
        """For the types that are narrower in DuckDB than in the engine, such as INTEGER and UUID."""
        types = database.columns(self._table)
        for name in self.names:
            database.sql.register("staged", self.stream())
            column, sql_type = quoted(name), types[name.lower()]
            for file, record, value in database.rows(f"""
                SELECT _source_file, _source_row, {column}::VARCHAR FROM staged
                WHERE {column} IS NOT NULL AND TRY_CAST({column} AS {sql_type}) IS NULL LIMIT 1
            """):
                return f"{file}, record {record}: {self._table}.{name} is {sql_type}, which cannot hold {value[:60]!r}"
        return None
