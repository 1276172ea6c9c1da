"""Records which lines of a file a table holds, where merges or overwrites have left it only some of them.

With this record, bronze gives the table's rows again without any earlier load being repeated.
"""

import io
import uuid
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from lakegate.commit.entries import Entry
from lakegate.commit.rejects import rejected_lines
from lakegate.commit.row_ids import Numbers, RowIds, places_by
from lakegate.commit.row_sets import RowSet
from lakegate.lake.store import Store

_STORED = pa.schema({"number": pa.int64(), "lines": pa.large_binary(), "items": pa.large_binary()})
Bitmaps = dict[int, RowIds]
"""By the numbers of entries."""


def is_thinned(entry: Entry) -> bool:
    return entry.state == "held" and entry.rows_held > 0 and not entry.intact


def with_held_lines(entries: Sequence[Entry], rows: RowSet, folder: str) -> list[Entry]:
    """Writes the thinned entries' lines to a file in the store's `folder`. `rows` is the table after the commit."""
    path = f"{folder}/lines-{uuid.uuid4().hex}.parquet"
    if bitmaps := bitmaps_of(rows, list(filter(is_thinned, entries))):
        lines, items = zip(*(bitmap.encoded() for bitmap in bitmaps.values()), strict=True)
        stored = pa.table([list(bitmaps), lines, items], schema=_STORED)
        pq.write_table(stored, encoded := io.BytesIO(), compression="zstd")
        rows.store.write(rows.store.url(path), encoded.getvalue())
    return [entry._replace(lines=path if is_thinned(entry) else "") for entry in entries]


def read_held_lines(store: Store, entries: Iterable[Entry]) -> Bitmaps:
    numbers = defaultdict(set)
    for entry in entries:
        numbers[entry.lines].add(entry.number)
    return {
        row["number"]: RowIds.decoded(row["lines"], row.get("items"))
        for path in numbers.keys() - {""}
        for row in pq.ParquetFile(pa.py_buffer(store.read(store.url(path)))).read().to_pylist()
        if row["number"] in numbers[path]
    }


def bitmaps_of(rows: RowSet, entries: Sequence[Entry], with_left_out: bool = False) -> Bitmaps:
    bitmaps = {entry.number: RowIds(np.zeros(entry.rows_read // 8 + 1, np.uint8)) for entry in entries}
    rejected = rejected_lines(rows.store, entries if with_left_out else (), with_skipped=True)
    for found in chain(rows.stream(among=rows.holding(entries)), [rejected]):
        for number, _, lines in _by_entry(found, bitmaps):
            bitmaps[number].add(lines)
    return bitmaps


def keep_only(rows: RowSet, bitmaps: Bitmaps, entries: Sequence[Entry]) -> None:
    """Strikes out the rows of the entries whose lines are not in their bitmaps."""
    strike_among(rows, bitmaps, entries, those_in=False)


def strike_among(rows: RowSet, bitmaps: Bitmaps, entries: Sequence[Entry], those_in: bool = True) -> None:
    for found in rows.scan(among=rows.holding(entry for entry in entries if entry.number in bitmaps)):
        gone = np.zeros(len(found), bool)
        for number, places, lines in _by_entry(found, bitmaps):
            gone[places] = bitmaps[number].has(lines) == those_in
        if gone.any():
            rows.strike(found.filter(gone))


def keep_survivors(reread: RowSet, table: RowSet, entries: Sequence[Entry], with_left_out: bool = False) -> None:
    """When held files are read again, rows that had left the table stay out. Rejected and skipped ones may come in."""
    keep_only(reread, bitmaps_of(table, entries, with_left_out), entries)


def strike_rejected(rows: RowSet, entries: Iterable[Entry]) -> None:
    """A gate may have rejected them, or a type that has been widened since."""
    lines = rejected_lines(rows.store, entries)
    for found in rows.scan() if len(lines) else ():
        rows.strike(found.join(lines, ["_entry", "_line"], join_type="left semi"))


def _by_entry(found: pa.Table, wanted: Bitmaps) -> list[tuple[int, Numbers, Numbers]]:
    """Each wanted entry's number, with the places and lines of its rows."""
    numbers, lines = found["_entry"].to_numpy(), found["_line"].fill_null(0).to_numpy()
    return [(number, places, lines[places]) for number, places in places_by(numbers) if number in wanted]
