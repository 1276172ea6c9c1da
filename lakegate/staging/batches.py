"""Gathers readers' chunks into batches, so that many small files cost little more than one large one."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lakegate.readers.chunks import Chunk
from lakegate.sources.opening import as_table, with_path_values
from lakegate.sources.units import Unit

_CELLS = 1_000_000
_RECORDS = 2_000
_BYTES = 8 * 2**20


@dataclass(frozen=True, slots=True)
class Stretch:
    """A chunk and where it came from."""

    number: int
    label: str
    unit: Unit
    chunk: Chunk


@dataclass(frozen=True)
class Batch:
    stretches: list[Stretch]

    @cached_property
    def table(self) -> pa.Table:
        first = self.stretches[0]
        if isinstance(first.chunk.data, list):
            records = [record for stretch in self.stretches for record in stretch.chunk.data]
            return with_path_values(as_table(records, first.chunk.records_kind, first.unit), first.unit)
        tables = [with_path_values(stretch.chunk.data, stretch.unit) for stretch in self.stretches]
        return as_table(pa.concat_tables(tables), first.chunk.records_kind, first.unit)

    @cached_property
    def lines(self) -> NDArray[np.int64]:
        return np.concatenate([stretch.chunk.lines for stretch in self.stretches], dtype=np.int64)

    @cached_property
    def origins(self) -> NDArray[np.int32]:
        """For each row, which stretch it is from."""
        lengths = [len(stretch.chunk.lines) for stretch in self.stretches]
        return np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)

    def place(self, row: int) -> str:
        if row >= len(self.lines):
            return self.stretches[0].unit.shown
        return f"{self.stretches[self.origins[row]].unit.shown}, line {self.lines[row]}"


def batches(stretches: Iterable[Stretch]) -> Iterator[Batch]:
    waiting: list[Stretch] = []
    fill = 0.0
    for stretch in stretches:
        if waiting and not _joinable(waiting[0], stretch):
            yield Batch(waiting)
            waiting, fill = [], 0.0
        waiting.append(stretch)
        data = stretch.chunk.data
        if isinstance(data, list):
            fill += max(len(data) / _RECORDS, stretch.unit.size / _BYTES)
        else:
            fill += max(data.num_rows * data.num_columns / _CELLS, stretch.unit.size / _BYTES)
        if fill >= 1:
            yield Batch(waiting)
            waiting, fill = [], 0.0
    if waiting:
        yield Batch(waiting)


def _joinable(first: Stretch, other: Stretch) -> bool:
    ours, theirs = first.chunk.data, other.chunk.data
    if isinstance(ours, list) or isinstance(theirs, list):
        same_kind = first.chunk.records_kind is other.chunk.records_kind
        return type(ours) is type(theirs) and same_kind and first.unit.values == other.unit.values
    same_keys = [key for key, _ in first.unit.values] == [key for key, _ in other.unit.values]
    return same_keys and ours.schema.equals(theirs.schema, check_metadata=True)
