"""Tells a file's rows apart. A row's id is its line, and above that its item, where a line makes several rows."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lakegate.readers.chunks import LINE_BITS, LINE_MASK

Numbers = NDArray[np.int64]


def row_ids(lines: pa.ChunkedArray, items: pa.ChunkedArray | None) -> pa.Array | pa.ChunkedArray:
    if items is None:
        return lines
    return pa.array(lines.fill_null(0).to_numpy() | items.fill_null(0).to_numpy().astype(np.int64) << LINE_BITS)


@dataclass
class RowIds:
    """Some of one file's rows. A line that is here without an item stands for all its rows."""

    bitmap: NDArray[np.uint8]
    """One bit for each line."""
    _with_items: list[Numbers] = field(default_factory=list)
    _is_sorted: bool = False

    @classmethod
    def decoded(cls, lines: bytes, items: bytes | None) -> "RowIds":
        return cls(np.frombuffer(lines, np.uint8), [np.frombuffer(items or b"", "<i8").cumsum()])

    def encoded(self) -> tuple[bytes, bytes]:
        return self.bitmap.tobytes(), np.diff(self._sorted(), prepend=0).astype("<i8").tobytes()

    def add(self, ids: Numbers) -> None:
        if (has_item := ids > LINE_MASK).any():
            self._with_items.append(ids[has_item])
            self._is_sorted, ids = False, ids[~has_item]
        if (missing := ids.max(initial=0) // 8 + 1 - len(self.bitmap)) > 0:
            self.bitmap = np.pad(self.bitmap, (0, max(missing, len(self.bitmap) // 2)))
        np.bitwise_or.at(self.bitmap, ids >> 3, np.uint8(1) << (ids.astype(np.uint8) & 7))

    def has(self, ids: Numbers) -> NDArray[np.bool_]:
        lines = ids & LINE_MASK
        found = (self.bitmap.take(lines >> 3, mode="clip") >> (lines & 7) & 1 == 1) & (lines >> 3 < len(self.bitmap))
        if len(others := self._sorted()):
            found |= others.take(others.searchsorted(ids), mode="clip") == ids
        return np.asarray(found)

    def _sorted(self) -> Numbers:
        if not self._is_sorted:
            self._with_items = [np.sort(np.concatenate([np.zeros(0, np.int64), *self._with_items]))]
            self._is_sorted = True
        return self._with_items[0]


def places_by(numbers: Numbers) -> Iterator[tuple[int, Numbers]]:
    """Each distinct number, with the places at which it occurs."""
    if len(numbers) and (numbers == numbers[0]).all():
        return iter([(int(numbers[0]), np.arange(len(numbers)))])
    order = np.argsort(numbers, kind="stable")
    starts = np.flatnonzero(np.diff(numbers[order])) + 1
    return ((int(numbers[places[0]]), places) for places in np.split(order, starts) if len(places))
