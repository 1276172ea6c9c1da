"""Gathers readers' chunks into batches, so that many small files cost little more than one large one."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lakegate.readers.chunks import Chunk
from lakegate.readers.formats import FORMATS
from lakegate.sources.opening import as_table, with_path_values
from lakegate.sources.units import Unit

_CELLS = 1_000_000
_RECORDS = 2_000
_BYTES = 8 * 2**20


@dataclass(frozen=True, slots=True)
class SourceChunk:
    """A chunk and where it came from."""

    number: int
    label: str
    unit: Unit
    chunk: Chunk


@dataclass(frozen=True)
class Batch:
    chunks: list[SourceChunk]

    @cached_property
    def table(self) -> pa.Table:
        first = self.chunks[0]
        if isinstance(first.chunk.data, list):
            records = [record for sourced in self.chunks for record in sourced.chunk.data]
            return with_path_values(as_table(records, first.chunk.records_kind, first.unit), first.unit)
        tables = [with_path_values(sourced.chunk.data, sourced.unit) for sourced in self.chunks]
        return as_table(pa.concat_tables(tables), first.chunk.records_kind, first.unit)

    @cached_property
    def lines(self) -> NDArray[np.int64]:
        return np.concatenate([sourced.chunk.lines for sourced in self.chunks], dtype=np.int64)

    @cached_property
    def origins(self) -> NDArray[np.int32]:
        """For each row, which chunk it is from."""
        lengths = [len(sourced.chunk.lines) for sourced in self.chunks]
        return np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)

    def place(self, row: int) -> str:
        if row >= len(self.lines):
            return self.chunks[0].unit.shown
        return f"{self.chunks[self.origins[row]].unit.shown}, line {self.lines[row]}"


def batches(chunks: Iterable[SourceChunk]) -> Iterator[Batch]:
    waiting: list[SourceChunk] = []
    fill = 0.0
    for sourced in chunks:
        if waiting and not _joinable(waiting[0], sourced):
            yield Batch(waiting)
            waiting, fill = [], 0.0
        waiting.append(sourced)
        data = sourced.chunk.data
        if isinstance(data, list):
            fill += max(len(data) / _RECORDS, sourced.unit.size / _BYTES)
        else:
            # A small workbook or Parquet file can decode to a lot. Text cannot, and measuring it would cost time.
            decoded = 0 if FORMATS[sourced.unit.format].line_based else data.nbytes
            fill += max(data.num_rows * data.num_columns / _CELLS, max(sourced.unit.size, decoded) / _BYTES)
        if fill >= 1:
            yield Batch(waiting)
            waiting, fill = [], 0.0
    if waiting:
        yield Batch(waiting)


def _joinable(first: SourceChunk, other: SourceChunk) -> bool:
    ours, theirs = first.chunk.data, other.chunk.data
    if isinstance(ours, list) or isinstance(theirs, list):
        same_kind = first.chunk.records_kind is other.chunk.records_kind
        return type(ours) is type(theirs) and same_kind and first.unit.values == other.unit.values
    same_keys = [key for key, _ in first.unit.values] == [key for key, _ in other.unit.values]
    return same_keys and ours.schema.equals(theirs.schema, check_metadata=True)
