"""A Parquet data file, staged or in a table, with the statistics that Iceberg takes from its footer."""

import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from lakegate.contracts.names import LINEAGE
from lakegate.lake.name_mapping import FIELD_ID, NameMapping, UnresolvedFile, list_like
from lakegate.lake.store import Store, is_local, plain

REPEATED_TEXT = pa.dictionary(pa.int32(), pa.string())
_BOUND_CHARACTERS = 16
_READING = {"pre_buffer": False, "coerce_int96_timestamp_unit": "us"}  # as nanoseconds, far years would wrap around
_PACKING = {"BOOLEAN": "<?", "INT32": "<i", "INT64": "<q", "FLOAT": "<f", "DOUBLE": "<d"}
_RowGroup = tuple[int, dict[str, tuple[pa.Array, pa.DataType]]]
"""Its length, and by today's names its columns with their stored types."""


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
    constants: Mapping[int, Any] = field(default_factory=dict)
    """The values of its identity partitions that are not null, by the id of their column."""
    mapping: NameMapping | None = None
    """For a file in a table."""
    is_temporary: bool = False
    """It is a local file with an Arrow stream for each row group, and must be written again before a table gets it."""

    @property
    def share_deleted(self) -> float:
        count = len(np.frombuffer(self.deleted, np.int64))
        return count / max(self.rows + count, 1)

    def without(self, positions: np.ndarray) -> "DataPart":
        ordered = np.sort(positions.astype(np.int64), kind="stable")  # they come in order, and np.unique is slow
        deleted = ordered[np.diff(ordered, prepend=-1) > 0]
        # Bounds still hold, but the counts of nulls and NaNs are no longer known.
        changed = replace(self, rows=self.rows - len(deleted), deleted=deleted.tobytes(), nulls={}, nans={})
        return changed if len(deleted) else self

    def keeping(self, alive: np.ndarray) -> "DataPart":
        """`alive` has a boolean for each of the rows that it has now."""
        earlier = np.frombuffer(self.deleted, np.int64)
        is_kept = np.insert(alive, earlier - np.arange(len(earlier)), False)
        return replace(self, rows=len(is_kept)).without(np.flatnonzero(~is_kept))


def field_id(column: pa.Field) -> int:
    return int(column.metadata[FIELD_ID])


def open_part(store: Store, part: DataPart) -> Any:
    return pa.OSFile(plain(part.url)) if is_local(part.url) else (part.store or store).open(part.url)


def read_part(store: Store, part: DataPart, columns: Sequence[pa.Field]) -> Iterator[pa.Table]:
    """The file's live rows under today's columns. Raises UnresolvedFile where it cannot tell them.

    As Iceberg requires, a field is found by its id, else in an identity partition, else through the name mapping.
    """
    deleted, start, names_by_id = np.frombuffer(part.deleted, np.int64), 0, dict(_names_by_id(columns))
    constants = {names_by_id[identity]: value for identity, value in part.constants.items() if identity in names_by_id}
    groups = _temporary_groups(part, columns) if part.is_temporary else _parquet_groups(store, part, columns)
    for length, stored in groups:
        arrays = []
        for column in columns:
            if column.name in stored:
                values = _renamed(*stored[column.name], names_by_id)
            elif column.name in constants:
                plain_type = pa.string() if column.type == REPEATED_TEXT else column.type
                values = pa.repeat(pa.scalar(constants[column.name], plain_type), length)
            else:
                values = pa.nulls(length, column.type)
            try:
                is_ready = values.type == column.type and not values.type.num_fields
                arrays.append(values if is_ready else values.cast(column.type))
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError):
                raise UnresolvedFile(part.url, f"its values for {column.name} are not {column.type}") from None
        table = pa.Table.from_arrays(arrays, schema=pa.schema(columns))
        if len(own := deleted[slice(*deleted.searchsorted([start, start + length]))]):
            is_kept = np.ones(length, bool)
            is_kept[own - start] = False
            table = table.filter(is_kept)
        start += length
        if len(table):
            yield table


def _parquet_groups(store: Store, part: DataPart, columns: Sequence[pa.Field]) -> Iterator[_RowGroup]:
    names_by_id = dict(_names_by_id(columns))
    with open_part(store, part) as source:
        footer = pq.read_metadata(source)
        stored = {_name(column, names_by_id): column for column in _stored_columns(source, footer, part)}
        wanted = {column.name: stored[column.name] for column in columns if column.name in stored}
        repeated = [wanted[c.name].name for c in columns if c.name in wanted and c.type == REPEATED_TEXT]
        file = pq.ParquetFile(source, metadata=footer, read_dictionary=repeated, **_READING)
        for group in range(file.num_row_groups):
            rows = file.read_row_group(group, [field.name for field in wanted.values()], use_threads=False)
            arrays = {name: (whole(rows[field.name]), field.type) for name, field in wanted.items()}
            yield footer.row_group(group).num_rows, arrays


def whole(column: pa.ChunkedArray) -> pa.Array:
    """Combining would copy even a single chunk."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _temporary_groups(part: DataPart, columns: Sequence[pa.Field]) -> Iterator[_RowGroup]:
    """What may outlast the other columns is copied, or it would keep all that was read of the file in memory.

    That is so for a few columns alone, and for a dictionary, which any rows that are taken go on sharing.
    """
    names_by_id, wanted = dict(_names_by_id(columns)), {column.name for column in columns}
    memory = pa.default_cpu_memory_manager()
    for start in part.offsets:
        with pa.memory_map(part.url) as file:
            rows = pa.ipc.open_stream(file.read_buffer()[start:]).read_next_batch()
        stored = {name: field for field in rows.schema if (name := _name(field, names_by_id)) in wanted}
        are_few, arrays = 2 * len(stored) <= rows.num_columns, {}
        for name, column in stored.items():
            is_copied = are_few or pa.types.is_dictionary(column.type)
            arrays[name] = rows[column.name].copy_to(memory) if is_copied else rows[column.name], column.type
        yield len(rows), arrays


def require_resolved(store: Store, part: DataPart) -> None:
    """Raises what `read_part` would about the file's columns, and reads only its footer."""
    with open_part(store, part) as source:
        _stored_columns(source, pq.read_metadata(source), part)


def _stored_columns(source: Any, footer: pq.FileMetaData, part: DataPart) -> list[pa.Field]:
    schema = pq.ParquetFile(source, metadata=footer, **_READING).schema_arrow
    return part.mapping.with_ids(schema, part.url, part.constants) if part.mapping else list(schema)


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


def _renamed(values: pa.Array, stored: pa.DataType, names_by_id: Mapping[int, str]) -> pa.Array:
    """With today's names for its nested fields, since a cast matches those by name."""

    def renamed(dtype: pa.DataType) -> pa.DataType:
        if pa.types.is_struct(dtype):
            return pa.struct(pa.field(_name(f, names_by_id), renamed(f.type), f.nullable) for f in dtype)
        if pa.types.is_map(dtype):
            return pa.map_(renamed(dtype.key_type), renamed(dtype.item_type))
        if pa.types.is_nested(dtype):
            return list_like(dtype, renamed(dtype.value_type))
        return dtype

    return values.view(renamed(stored)) if pa.types.is_nested(values.type) else values


def column_bounds(footer: pq.FileMetaData, schema: pa.Schema) -> tuple[dict[int, bytes], dict[int, bytes]]:
    """Lower and upper bounds of the top-level columns.

    From the raw statistics: pyiceberg goes through Python's datetime, which fails on far years.
    """
    groups = _groups(footer)
    lower, upper, leaf = {}, {}, 0
    for column in schema:
        place, leaf = leaf, leaf + len(list(_leaves([column])))
        if pa.types.is_nested(column.type):
            continue
        found = [group.column(place).statistics for group in groups]
        filled = [stats for stats in found if stats is None or stats.num_values]
        if not filled or not all(stats is not None and stats.has_min_max for stats in filled):
            continue
        physical = filled[0].physical_type
        ends = [end for stats in filled for end in (stats.min_raw, stats.max_raw)]
        if pa.types.is_decimal(column.type):
            ends = [end if isinstance(end, int) else int.from_bytes(end, signed=True) for end in ends]
            least, most = (end.to_bytes(end.bit_length() // 8 + 1, signed=True) for end in (min(ends), max(ends)))
        elif physical in _PACKING:
            least, most = (struct.pack(_PACKING[physical], end) for end in (min(ends), max(ends)))
        elif pa.types.is_binary(column.type):
            continue
        elif column.name in LINEAGE:  # whole, so that a file's rows can be found again
            least, most = min(ends), max(ends)
        else:
            least, most = min(ends).decode()[:_BOUND_CHARACTERS].encode(), _shortened_up(max(ends).decode()).encode()
        lower[field_id(column)], upper[field_id(column)] = least, most
    return lower, upper


def _shortened_up(text: str) -> str:
    if len(text) > _BOUND_CHARACTERS and ord(last := text[_BOUND_CHARACTERS - 1]) < 0xD7FF:
        return text[: _BOUND_CHARACTERS - 1] + chr(ord(last) + 1)
    return text


def column_sizes(footer: pq.FileMetaData, schema: pa.Schema) -> dict[int, int]:
    groups = _groups(footer)
    return {
        field_id(leaf): sum(group.column(place).total_compressed_size for group in groups)
        for place, leaf in enumerate(_leaves(schema))
    }


def split_offsets(footer: pq.FileMetaData) -> list[int]:
    firsts = (group.column(0) for group in _groups(footer))
    return [chunk.dictionary_page_offset or chunk.data_page_offset for chunk in firsts]


def has_run_length_booleans(footer: pq.FileMetaData) -> bool:
    """Pages of version 2 encode booleans so, and Spark's vectorized reader fails on them."""
    chunks = (group.column(place) for group in _groups(footer) for place in range(group.num_columns))
    return any(chunk.physical_type == "BOOLEAN" and "PLAIN" not in chunk.encodings for chunk in chunks)


def _groups(footer: pq.FileMetaData) -> list[pq.RowGroupMetaData]:
    return [footer.row_group(index) for index in range(footer.num_row_groups)]


def _leaves(fields: Iterable[pa.Field]) -> Iterator[pa.Field]:
    for column in fields:
        yield from _leaves(children(column.type)) if column.type.num_fields else [column]
