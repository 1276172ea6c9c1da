"""Gathers readers' chunks into batches, of a bounded size: many small files become one, and a vast chunk several."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from operator import itemgetter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lakegate.conform.arrow_types import map_entries
from lakegate.cores import in_batches
from lakegate.readers.chunks import LINE_BITS, LINE_MASK, Chunk
from lakegate.readers.formats import FORMATS
from lakegate.sources.opening import as_table, with_path_values
from lakegate.sources.units import Unit

_CELLS = 1_000_000
_RECORDS = 2_000
_BYTES = 8 * 2**20
_MOST_DECODED_BYTES = 32 * 2**20
_TEXTS = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


@dataclass(frozen=True, slots=True)
class SourceChunk:
    """A chunk and where it came from."""

    number: int
    label: str
    unit: Unit
    chunk: Chunk
    size: int | None = None
    """Of its file once unpacked, if that is known."""
    had_purged: bool = False
    """Something that was purged has been taken out of it."""


@dataclass(frozen=True)
class Batch:
    chunks: list[SourceChunk]

    @cached_property
    def table(self) -> pa.Table:
        first = self.chunks[0]
        if isinstance(first.chunk.data, list):
            records = [record for source in self.chunks for record in source.chunk.data]
            return with_path_values(as_table(records, first.chunk.records_kind, first.unit), first.unit)
        tables = [with_path_values(source.chunk.data, source.unit) for source in self.chunks]
        return as_table(pa.concat_tables(tables), first.chunk.records_kind, first.unit)

    @cached_property
    def _ids(self) -> NDArray[np.int64]:
        return np.concatenate([source.chunk.lines for source in self.chunks], dtype=np.int64)

    @cached_property
    def lines(self) -> NDArray[np.int64]:
        return self._ids if self.items is None else self._ids & LINE_MASK

    @cached_property
    def origins(self) -> NDArray[np.int32]:
        """For each row, which chunk it is from."""
        lengths = [len(source.chunk.lines) for source in self.chunks]
        return np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)

    @cached_property
    def items(self) -> NDArray[np.int64] | None:
        """For each row, which of its line's rows it is. None where each line is one row."""
        return self._ids >> LINE_BITS if self._ids.max(initial=0) > LINE_MASK else None

    @property
    def given(self) -> Mapping[str, pa.Array]:
        """Columns whose values are not read from `table`."""
        return {}

    def origin(self, row: int) -> tuple[str, int]:
        """The row's file and line."""
        return self.chunks[self.origins[row]].unit.shown, int(self.lines[row])


def batches(chunks: Iterable[SourceChunk]) -> Iterator[Batch]:
    pieces = chain.from_iterable(map(_measured, chunks))
    for batch in in_batches(pieces, itemgetter(1), 1, lambda first, other: _joinable(first[0], other[0])):
        yield Batch([source for source, _ in batch])


def _measured(source: SourceChunk) -> Iterator[tuple[SourceChunk, float]]:
    """The chunk, halved until it is small enough, with the share of a batch that each piece fills."""
    chunk, data, stored = source.chunk, source.chunk.data, source.size or source.unit.size
    if isinstance(data, list):
        yield source, max(len(data) / _RECORDS, stored / _BYTES)
        return
    # A small workbook or Parquet file can decode to a lot. Text cannot, and measuring it would cost time.
    size = 0 if FORMATS[source.unit.format].line_based else decoded_bytes(data)
    if size <= _MOST_DECODED_BYTES or len(data) <= 1:
        yield source, max(data.num_rows * data.num_columns / _CELLS, size / _BYTES, stored / _BYTES)
    else:
        first, second = slice(len(data) // 2), slice(len(data) // 2, None)
        for rows, rest in ((first, chunk), (second, replace(chunk, rejects=(), skipped=None))):
            half = replace(rest, data=data[rows], lines=chunk.lines[rows])
            yield from _measured(replace(source, chunk=half))


def decoded_bytes(table: pa.Table) -> int:
    """Its size once dictionaries are spelled out, where one long text may stand for millions of cells."""
    if not any(pa.types.is_dictionary(dtype) or dtype.num_fields for dtype in table.schema.types):
        return int(table.nbytes)
    return sum(_decoded_bytes(array) for column in table.columns for array in column.chunks)


def _decoded_bytes(array: pa.Array) -> int:
    if pa.types.is_dictionary(array.type) and array.type.value_type in _TEXTS:
        return int(pc.sum(pc.binary_length(array.dictionary).take(array.indices), min_count=0).as_py())
    if pa.types.is_struct(array.type):
        return sum(map(_decoded_bytes, array.flatten()))
    if pa.types.is_nested(array.type) and not pa.types.is_union(array.type):
        return _decoded_bytes((map_entries(array) if pa.types.is_map(array.type) else array).flatten())
    return int(array.nbytes)


def _joinable(first: SourceChunk, other: SourceChunk) -> bool:
    ours, theirs = first.chunk.data, other.chunk.data
    if first.unit.parent != other.unit.parent:
        return False
    if isinstance(ours, list) or isinstance(theirs, list):
        same_kind = first.chunk.records_kind is other.chunk.records_kind
        return type(ours) is type(theirs) and same_kind and first.unit.path_values == other.unit.path_values
    same_keys = [key for key, _ in first.unit.path_values] == [key for key, _ in other.unit.path_values]
    return same_keys and ours.schema.equals(theirs.schema, check_metadata=True)
