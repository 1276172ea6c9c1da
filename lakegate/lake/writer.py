"""Writes rows to Parquet files, one partition a file, in bounded memory."""

import uuid
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lakegate.contracts.model import PartitionField
from lakegate.contracts.names import SOURCE_SHA256
from lakegate.errors import LakegateError
from lakegate.lake.partitions import split_by_partition
from lakegate.lake.parts import DataPart, column_bounds, column_sizes, field_id, split_offsets, whole
from lakegate.lake.store import Store, is_local
from lakegate.limits import MAX_PARTITIONS

Key = tuple[Any, ...]
_ROW_GROUP_BYTES = 6 * 2**20
_WAITING_BYTES = 64 * 2**20
_FILE_BYTES = 512 * 2**20
_OPEN_FILES = 64
_PROBE_ROWS = 8192


@dataclass(frozen=True)
class FileLayout:
    schema: pa.Schema
    partition: tuple[PartitionField, ...] = ()
    sort_by: tuple[str, ...] = ()


class Temporary(NamedTuple):
    """For rows that will most likely only be looked at. They are kept as they lie in memory, which is far quicker."""

    with_bounds: tuple[str, ...]


class _OpenFile:
    def __init__(self, url: str, sink: Any, schema: pa.Schema, options: dict[str, Any]) -> None:
        self.url, self._sink = url, sink
        self.filled = 0
        self._nulls, self._nans = Counter[int](), Counter[int]()
        self._footers: list[pq.FileMetaData] = []
        self._writer = pq.ParquetWriter(sink, schema, metadata_collector=self._footers, **options)

    def write(self, rows: pa.Table, ids: Sequence[int]) -> None:
        self._put(rows)
        for identity, column in zip(ids, rows.columns, strict=True):
            self._nulls[identity] += column.null_count
            if pa.types.is_floating(column.type):
                self._nans[identity] += sum(pc.is_nan(chunk).true_count for chunk in column.chunks)

    def _put(self, rows: pa.Table) -> None:
        self._writer.write_table(rows)

    def close(self, partition: Key, sorted_by: tuple[str, ...]) -> DataPart:
        try:
            with self._sink:
                self._writer.close()
                size, [footer] = self._sink.tell(), self._footers
        finally:
            self._writer.is_open = False  # or it would try again when it is collected
        schema, counts = self._writer.schema, (dict(self._nulls), dict(self._nans))
        statistics = (*counts, *column_bounds(footer, schema), column_sizes(footer, schema), split_offsets(footer))
        return DataPart(self.url, footer.num_rows, size, partition, *statistics, sorted_by)


class _TemporaryFile(_OpenFile):
    """An Arrow stream for each row group. Only the columns with bounds pass through Parquet's writer, to find those."""

    def __init__(self, url: str, schema: pa.Schema, temporary: Temporary) -> None:
        self._bounded = [name for name in schema.names if name in (*temporary.with_bounds, SOURCE_SHA256)]
        options = {"compression": "none", "use_dictionary": [SOURCE_SHA256], "store_decimal_as_integer": True}
        super().__init__(url, pa.MockOutputStream(), pa.schema(map(schema.field, self._bounded)), options)
        self._file, self._starts = pa.OSFile(url, "wb"), list[int]()

    def _put(self, rows: pa.Table) -> None:
        super()._put(rows.select(self._bounded))
        self._starts.append(self._file.tell())
        with pa.ipc.new_stream(self._file, rows.schema) as group:
            group.write_batch(pa.record_batch(list(map(whole, rows.columns)), schema=rows.schema))

    def close(self, partition: Key, sorted_by: tuple[str, ...]) -> DataPart:
        with self._file:
            part = super().close(partition, sorted_by)
            return replace(part, size=self._file.tell(), offsets=self._starts, column_sizes={}, is_temporary=True)


class PartWriter:
    def __init__(self, store: Store, folder: str, layout: FileLayout, temporary: Temporary | None = None) -> None:
        self._store, self._folder, self._layout, self._temporary = store, folder, layout, temporary
        self._waiting: dict[Key, list[pa.Table]] = {}
        self._waiting_bytes: Counter[Key] = Counter()
        self._open: dict[Key, _OpenFile] = {}
        self._parts: list[DataPart] = []
        self._partitions: set[Key] = set()
        self._options: dict[str, Any] = {}
        self._ids = [field_id(column) for column in layout.schema]

    def write(self, rows: pa.Table) -> None:
        if not rows.num_rows:
            return
        if not (self._options or self._temporary):
            self._options = encodings_for(rows)
        row_bytes = rows.nbytes / rows.num_rows
        for key, share in split_by_partition(rows, self._layout.partition):
            self._partitions.add(key)
            if len(self._partitions) > MAX_PARTITIONS:
                raise LakegateError(
                    f"Partitioning by {', '.join(map(str, self._layout.partition))} makes more than "
                    f"{MAX_PARTITIONS:,} partitions, which is the limit for one load. Choose a coarser partition_by."
                )
            self._waiting.setdefault(key, []).append(share)
            self._waiting_bytes[key] += int(row_bytes * share.num_rows)
            if self._waiting_bytes[key] >= _ROW_GROUP_BYTES and not self._layout.sort_by:
                self._flush(key)
        # All at once, since slices keep the whole batch that they came from alive.
        if self._waiting_bytes.total() > _WAITING_BYTES:
            for key in list(self._waiting):
                self._flush(key)

    def finish(self) -> list[DataPart]:
        for key in [*self._waiting, *self._open]:
            if key in self._waiting:
                self._flush(key)
            self._close(key)
        return self._parts

    def abandon(self) -> None:
        for key in list(self._open):
            with suppress(OSError, RuntimeError):  # the failure that led here is the one to report
                self._close(key)

    def _flush(self, key: Key) -> None:
        rows = pa.concat_tables(self._waiting.pop(key))
        size = self._waiting_bytes.pop(key)
        if self._layout.sort_by:
            order = pa.table({name: _sortable(rows[name]) for name in self._layout.sort_by})
            rows = rows.take(pc.sort_indices(order, [(name, "ascending") for name in self._layout.sort_by]))
        if key not in self._open:
            if len(self._open) >= _OPEN_FILES:
                self._close(next(reversed(self._open)))
            self._open[key] = self._new_file()
        file = self._open[key]
        file.write(rows, self._ids)
        file.filled += size
        if self._layout.sort_by or file.filled >= _FILE_BYTES:  # a sorted file is sorted from end to end
            self._close(key)

    def _new_file(self) -> _OpenFile:
        name, schema = f"{self._folder}/{uuid.uuid4().hex}", self._layout.schema
        if self._temporary:
            return _TemporaryFile(f"{name}.arrow", schema, self._temporary)
        url = f"{name}.parquet"
        sink = pa.OSFile(url, "wb") if is_local(url) else self._store.open(url, "wb")
        return _OpenFile(url, sink, schema, self._options)

    def _close(self, key: Key) -> None:
        if file := self._open.pop(key, None):
            self._parts.append(file.close(key, self._layout.sort_by))


def write_parts(store: Store, folder: str, layout: FileLayout, batches: Iterable[pa.Table]) -> list[DataPart]:
    writer = PartWriter(store, folder, layout)
    try:
        for rows in batches:
            writer.write(rows)
        return writer.finish()
    finally:
        writer.abandon()


def _sortable(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return column.cast(pa.string()) if pa.types.is_dictionary(column.type) else column


def encodings_for(rows: pa.Table) -> dict[str, Any]:
    """Dictionaries only where values repeat: trying them on every column costs a third of the writing time."""
    probe = rows.slice(0, _PROBE_ROWS)
    repeating = [
        name
        for name, column in zip(probe.column_names, probe.columns, strict=True)
        if pa.types.is_dictionary(column.type)
        or (not pa.types.is_nested(column.type) and len(column.unique()) * 2 <= probe.num_rows)
    ]
    return {
        "use_dictionary": repeating,
        "compression": "zstd",
        "compression_level": 1,
        "data_page_version": "1.0",  # Spark cannot read the booleans of version 2
        "store_schema": False,
        "store_decimal_as_integer": True,
        "write_batch_size": 65_536,
    }
