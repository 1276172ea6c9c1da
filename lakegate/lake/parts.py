"""A Parquet data file, staged or in a table, with the statistics that Iceberg keeps of it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from lakegate.lake.store import Store, is_local, plain

FIELD_ID = b"PARQUET:field_id"
REPEATED_TEXT = pa.dictionary(pa.int32(), pa.string())


@dataclass(frozen=True)
class DataPart:
    """Statistics are by field id, and bounds are in Iceberg's binary form."""

    url: str
    rows: int
    size: int
    partition: tuple[Any, ...]
    nulls: Mapping[int, int] = field(default_factory=dict)
    nans: Mapping[int, int] = field(default_factory=dict)
    lower: Mapping[int, bytes] = field(default_factory=dict)
    upper: Mapping[int, bytes] = field(default_factory=dict)
    column_sizes: Mapping[int, int] = field(default_factory=dict)
    offsets: Sequence[int] = ()
    """Where its row groups start."""
    sorted_by: tuple[str, ...] = ()
    spec_id: int | None = None
    """The partition spec that `partition` follows, for a file in a table."""
    store: Store | None = None
    """Has the keys to a table's files, which may not be the lake's own."""
    deleted: bytes = b""
    """The positions that delete files remove, as sorted 64-bit integers. `rows` does not count them."""

    def without(self, positions: np.ndarray) -> "DataPart":
        deleted = np.unique(positions).astype(np.int64)
        # Bounds still hold, but the counts of nulls and NaNs are no longer known.
        changed = replace(self, rows=self.rows - len(deleted), deleted=deleted.tobytes(), nulls={}, nans={})
        return changed if len(deleted) else self


def field_id(column: pa.Field) -> int:
    return int(column.metadata[FIELD_ID])


def open_part(store: Store, part: DataPart) -> Any:
    return pa.OSFile(plain(part.url)) if is_local(part.url) else (part.store or store).open(part.url)


def read_part(store: Store, part: DataPart, columns: Sequence[pa.Field]) -> Iterator[pa.Table]:
    """The file's live rows under today's columns. Columns and nested fields are matched by id, as Iceberg requires."""
    deleted, start = np.frombuffer(part.deleted, np.int64), 0
    with open_part(store, part) as source:
        footer, names_by_id = pq.read_metadata(source), dict(_names_by_id(columns))
        stored = {_name(column, names_by_id): column.name for column in footer.schema.to_arrow_schema()}
        wanted = [column for column in columns if column.name in stored]
        repeated = [stored[column.name] for column in wanted if column.type == REPEATED_TEXT]
        file = pq.ParquetFile(source, metadata=footer, read_dictionary=repeated, pre_buffer=False)
        for group in range(file.num_row_groups):
            rows = file.read_row_group(group, [stored[column.name] for column in wanted], use_threads=False)
            arrays = [
                _renamed(rows[stored[column.name]].combine_chunks(), names_by_id).cast(column.type)
                if column.name in stored
                else pa.nulls(footer.row_group(group).num_rows, column.type)
                for column in columns
            ]
            table = pa.Table.from_arrays(arrays, schema=pa.schema(columns))
            if len(deleted):
                table = table.filter(np.isin(np.arange(start, start + len(table)), deleted, invert=True))
            start += footer.row_group(group).num_rows
            if len(table):
                yield table


def children(dtype: pa.DataType) -> list[pa.Field]:
    return [dtype.field(index) for index in range(dtype.num_fields)]


def _names_by_id(fields: Iterable[pa.Field]) -> Iterator[tuple[int, str]]:
    for column in fields:
        if FIELD_ID in (column.metadata or {}):
            yield field_id(column), column.name
        yield from _names_by_id(children(column.type))


def _name(stored: pa.Field, names_by_id: Mapping[int, str]) -> str:
    """Today's name of a stored field. A dropped one gets a name that no field has; one without an id keeps its own."""
    has_id = FIELD_ID in (stored.metadata or {})
    return names_by_id.get(field_id(stored), f"\0{stored.name}") if has_id else str(stored.name)


def _renamed(values: pa.Array, names_by_id: Mapping[int, str]) -> pa.Array:
    """With today's names for its nested fields, since a cast matches those by name."""

    def renamed(dtype: pa.DataType) -> pa.DataType:
        if pa.types.is_struct(dtype):
            return pa.struct(pa.field(_name(f, names_by_id), renamed(f.type), f.nullable) for f in dtype)
        if pa.types.is_map(dtype):
            return pa.map_(renamed(dtype.key_type), renamed(dtype.item_type))
        if pa.types.is_nested(dtype):
            return (pa.large_list if pa.types.is_large_list(dtype) else pa.list_)(renamed(dtype.value_type))
        return dtype

    return values.view(renamed(values.type)) if pa.types.is_nested(values.type) else values
