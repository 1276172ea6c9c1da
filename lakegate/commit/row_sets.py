"""Rows in data files, from which some are struck out. Only the files that lose a row are written again."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lakegate.commit.entries import Entry
from lakegate.commit.row_ids import Numbers, places_by, row_ids
from lakegate.contracts.names import SOURCE_FILE, SOURCE_ITEM, SOURCE_ROW, SOURCE_SHA256
from lakegate.cores import core_count, run_ahead
from lakegate.lake.partitions import split_by_partition
from lakegate.lake.parts import DataPart, field_id, read_part, whole
from lakegate.lake.store import Store
from lakegate.lake.writer import FileLayout, write_parts

if TYPE_CHECKING:
    from lakegate.commit.live import LiveFiles

NO_ENTRY = -1
"""For a row that another program put into the table."""
_NO_KEY = -0x5A3C_91E7_4D28_B6F1
ROW_FIELDS = pa.schema({"_part": pa.int32(), "_offset": pa.int64(), "_entry": pa.int64(), "_line": pa.int64()})
"""`_line` is the row's id in its file, as row_ids.py makes it."""


class Chosen(NamedTuple):
    """Some of a part's rows."""

    mask: NDArray[np.bool_]
    hashes: NDArray[np.uint64]
    """Of the values of those rows."""


class RowSet:
    def __init__(
        self, store: Store, layout: FileLayout, files: "LiveFiles | Sequence[DataPart]", entries: Iterable[Entry]
    ) -> None:
        """A row belongs to the last of the `entries` that has its lineage."""
        self.is_live = not isinstance(files, Sequence)
        self._files = files
        self.layout = layout
        self.struck: Counter[int] = Counter()
        """How many rows each ledger entry lost."""
        self.store = store
        self._entries = {entry.lineage: entry.number for entry in entries}
        self._alive: dict[int, NDArray[np.bool_]] = {}
        """For each part that has lost a row."""
        self._has_items = SOURCE_ITEM in layout.schema.names
        names = (SOURCE_FILE, SOURCE_SHA256, SOURCE_ROW, *[SOURCE_ITEM] * self._has_items)
        self._lineage = [layout.schema.field(name) for name in names]

    @property
    def parts(self) -> Sequence[DataPart]:
        """A table's manifests are read only once this is asked for, which a plain append never does."""
        return self._files if isinstance(self._files, Sequence) else self._files.parts

    @property
    def is_whole(self) -> bool:
        return not self._alive

    def stream_of(self, chosen: Sequence[Chosen], columns: Sequence[str]) -> pa.RecordBatchReader:
        """As `stream` with hashes, for some rows of each part."""
        narrowed = copy(self)
        narrowed._alive = {index: one.mask for index, one in enumerate(chosen)}
        plain = narrowed.stream(columns)

        def hashed() -> Iterator[pa.RecordBatch]:
            hashes = np.concatenate([one.hashes for one in chosen])
            for rows in plain:
                yield rows.append_column("_hash", pa.array(hashes[: len(rows)]))
                hashes = hashes[len(rows) :]

        return pa.RecordBatchReader.from_batches(plain.schema.append(pa.field("_hash", pa.uint64())), hashed())

    def has_exact(self, key: Sequence[str]) -> bool:
        """Whether equal values of these columns always have equal hashes."""
        return not any(
            pa.types.is_floating(kind := self.layout.schema.field(name).type) or kind.num_fields for name in key
        )

    def columns_of(self, index: int, columns: Sequence[str]) -> Iterator[pa.Table]:
        """Of all a part's rows, struck or not."""
        return read_part(self.store, self.parts[index], list(map(self.layout.schema.field, columns)))

    def scan(self, columns: Sequence[str] = (), among: Iterable[int] | None = None) -> Iterator[pa.Table]:
        """The rows still there: which part, where in it, from which entry and line, and the named columns."""
        fields = [self.layout.schema.field(name) for name in columns]
        extra = [field for field in fields if field not in self._lineage]
        for index in range(len(self.parts)) if among is None else among:
            if index in self._alive and not self._alive[index].any():
                continue
            for start, alive, read in self._read(index, self._lineage + extra):
                places = np.arange(len(read)) if alive is None else np.flatnonzero(alive)
                rows = read if alive is None else read.take(places)
                own = [np.full(len(rows), index, np.int32), places + start, self._numbers(rows)]
                ids = row_ids(rows[SOURCE_ROW], rows[SOURCE_ITEM] if self._has_items else None)
                yield pa.table([*own, ids, *rows.select(columns).columns], [*ROW_FIELDS.names, *columns])

    def stream(
        self, columns: Sequence[str] = (), among: Sequence[int] | None = None, hashed: Sequence[str] = ()
    ) -> pa.RecordBatchReader:
        """As `scan`. Where columns are `hashed`, `_hash` stands for their values."""
        fields = [*ROW_FIELDS, *(self.layout.schema.field(name).remove_metadata() for name in columns)]
        schema = pa.schema([*fields, pa.field("_hash", pa.uint64())] if hashed else fields)
        # Without wide columns, a whole part is small enough to be read ahead.
        is_narrow = hashed or (len(columns) <= 2 and all(pa.types.is_primitive(field.type) for field in fields))
        tables = self._read_ahead(columns, among, hashed) if is_narrow else self.scan(columns, among)
        return pa.RecordBatchReader.from_batches(schema, (batch for rows in tables for batch in rows.to_batches()))

    def _read_ahead(
        self, columns: Sequence[str], among: Sequence[int] | None, hashed: Sequence[str]
    ) -> Iterator[pa.Table]:
        def narrowed(rows: pa.Table) -> pa.Table:
            return rows.select([*ROW_FIELDS.names, *columns]).append_column("_hash", row_hashes(rows.select(hashed)))

        def of_part(index: int) -> list[pa.Table]:
            tables = self.scan(list(dict.fromkeys([*columns, *hashed])), [index])
            return list(map(narrowed, tables) if hashed else tables)

        with ThreadPoolExecutor(core_count()) as pool:
            for _, tables in run_ahead(pool, of_part, range(len(self.parts)) if among is None else among, core_count()):
                yield from tables.result()

    def take(self, index: int, wanted: pa.Table, columns: Sequence[str]) -> Iterator[pa.Table]:
        """A part's rows at the rising `_offset`s of `wanted`, struck or not, with its other columns after theirs."""
        positions, extra = wanted["_offset"].to_numpy(), wanted.drop_columns("_offset")
        for start, _, rows in self._read(index, [self.layout.schema.field(name) for name in columns]):
            first, end = positions.searchsorted([start, start + len(rows)])
            taken = [*rows.take(positions[first:end] - start).columns, *extra.slice(first, end - first).columns]
            yield pa.table(taken, [*columns, *extra.column_names])

    def strike(self, rows: pa.Table | pa.RecordBatch) -> None:
        """Takes out rows as `scan` gave them."""
        for index, places in places_by(rows["_part"].to_numpy()):
            if index not in self._alive:
                self._alive[index] = np.ones(self.parts[index].rows, bool)
            positions = rows["_offset"].to_numpy()[places]
            numbers, counts = np.unique(
                rows["_entry"].to_numpy()[places][self._alive[index][positions]], return_counts=True
            )
            self.struck.update(dict(zip(numbers.tolist(), counts.tolist(), strict=True)))
            self._alive[index][positions] = False

    def strike_files(self, entries: Collection[Entry]) -> None:
        numbers = [entry.number for entry in entries]
        for rows in self.scan(among=self.holding(entries)):
            self.strike(rows.filter(np.isin(rows["_entry"].to_numpy(), numbers)))

    def keep_only(self, batches: Iterable[pa.RecordBatch]) -> None:
        kept = [np.zeros(part.rows, bool) for part in self.parts]
        for batch in batches:
            for index, places in places_by(batch["_part"].to_numpy()):
                kept[index][batch["_offset"].to_numpy()[places]] = True
        losing = [index for index, mask in enumerate(kept) if not mask.all()]
        with ThreadPoolExecutor(core_count()) as pool:
            self.struck += sum(pool.map(lambda index: self._narrow(index, kept[index]), losing), Counter[int]())

    def _narrow(self, index: int, kept: NDArray[np.bool_]) -> Counter[int]:
        """Strikes a part's other rows, and counts them by entry."""
        alive, lost = self._alive.get(index, np.ones(len(kept), bool)), Counter[int]()
        for start, _, rows in self._read(index, self._lineage[:2]):
            here = slice(start, start + len(rows))
            for found in pa.array(self._numbers(rows)[alive[here] & ~kept[here]]).value_counts().to_pylist():
                lost[found["values"]] += found["counts"]
        if lost:
            self._alive[index] = alive & kept
        return lost

    def in_partitions(self, wanted: Collection[tuple[Any, ...]], spec_id: int) -> Iterator[pa.Table]:
        """The rows in these partitions of the layout. A file that another engine partitioned is split row by row."""
        fields = self.layout.partition
        for index, part in enumerate(self.parts if wanted else ()):
            if part.spec_id not in (None, spec_id):
                for rows in self.scan(list({field.column for field in fields}), [index]):
                    yield from (share for key, share in split_by_partition(rows, fields) if key in wanted)
            elif part.partition in wanted:
                yield from self.scan(among=[index])

    def holding(self, entries: Iterable[Entry]) -> list[int]:
        """The parts whose statistics allow rows from these entries' files."""
        identity = field_id(self.layout.schema.field(SOURCE_SHA256))
        wanted = np.array(sorted({entry.unit.sha256.encode() for entry in entries}), "S64")
        return [
            index
            for index, part in enumerate(self.parts if len(wanted) else ())
            if wanted.searchsorted(part.lower.get(identity, b""))
            < wanted.searchsorted(part.upper.get(identity, b"g"), "right")
        ]

    def with_deletes(self) -> list[DataPart]:
        """The parts that lose a row, with those rows among their `deleted`."""
        return [self.parts[index].keeping(alive) for index, alive in self._alive.items()]

    def rewrite(self, folder: str, but: Collection[str] = ()) -> tuple[set[str], list[DataPart]]:
        """The URLs of the parts that lose a row, `but` for some; and new parts with the rest of their rows."""

        def remainder(index: int) -> list[DataPart]:
            emptied = not self._alive[index].any()
            batches = () if emptied else self._read(index, list(self.layout.schema))
            left = (rows if alive is None else rows.filter(alive) for _, alive, rows in batches)
            return write_parts(self.store, folder, self.layout, left)

        due = [index for index in self._alive if self.parts[index].url not in but]
        with ThreadPoolExecutor(core_count()) as pool:
            written = [part for parts in pool.map(remainder, due) for part in parts]
        return {self.parts[index].url for index in due}, written

    def parts_left(self, folder: str) -> list[DataPart]:
        thinned, thinner = self.rewrite(folder)
        return [*(part for part in self.parts if part.url not in thinned), *thinner]

    def _read(self, index: int, fields: list[pa.Field]) -> Iterator[tuple[int, NDArray[np.bool_] | None, pa.Table]]:
        alive = self._alive.get(index, np.ones(0, bool))
        start = 0
        for rows in read_part(self.store, self.parts[index], fields):
            mask = alive[start : start + len(rows)]
            yield start, None if mask.all() else mask, rows
            start += len(rows)

    def _numbers(self, rows: pa.Table) -> Numbers:
        labels, hashes = (whole(rows[name]) for name in (SOURCE_FILE, SOURCE_SHA256))
        if len(rows) and all(len(column.dictionary) == 1 and not column.null_count for column in (labels, hashes)):
            return np.full(len(rows), self._entries.get((labels[0].as_py(), hashes[0].as_py()), NO_ENTRY), np.int64)
        label_texts, hash_texts = ([*column.dictionary.to_pylist(), ""] for column in (labels, hashes))
        pairs = labels.indices.fill_null(len(label_texts) - 1).to_numpy().astype(np.int64) * len(hash_texts)
        distinct = pa.array(pairs + hashes.indices.fill_null(len(hash_texts) - 1).to_numpy()).dictionary_encode()
        numbers = [
            self._entries.get((label_texts[pair // len(hash_texts)], hash_texts[pair % len(hash_texts)]), NO_ENTRY)
            for pair in distinct.dictionary.to_pylist()
        ]
        found: Numbers = np.array(numbers, np.int64)[distinct.indices.to_numpy()]
        return found


def row_hashes(rows: pa.Table) -> pa.Array:
    """Quick hashes that can be compared within one run only."""
    import polars as pl

    # By their bits, or -0.0 would be 0.0.
    bits = {pl.Float64: pl.Int64, pl.Float32: pl.Int32}
    frame = pl.DataFrame(rows).with_columns(pl.col(old).reinterpret(dtype=new) for old, new in bits.items())
    return frame.to_struct().hash().to_arrow()


def key_hashes(keys: pa.Table) -> NDArray[np.uint64]:
    """Equal for equal keys. A whole number stands for itself, so that keys which were in order stay so."""
    if keys.num_columns == 1 and pa.types.is_integer(keys[0].type):
        numbers = keys[0].cast(pa.int64())
        return np.asarray(numbers.fill_null(_NO_KEY) if numbers.null_count else numbers).view(np.uint64)
    return np.asarray(row_hashes(keys))
