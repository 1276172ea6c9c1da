"""A Parquet data file, staged or in a table, with the statistics that Iceberg keeps of it."""

import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from lakegate.contracts.names import LINEAGE
from lakegate.lake.store import Store, is_local, plain

FIELD_ID = b"PARQUET:field_id"
REPEATED_TEXT = pa.dictionary(pa.int32(), pa.string())
_BOUND_CHARACTERS = 16
_PACKING = {"BOOLEAN": "<?", "INT32": "<i", "INT64": "<q", "FLOAT": "<f", "DOUBLE": "<d"}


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


def field_id(column: pa.Field) -> int:
    return int(column.metadata[FIELD_ID])


def column_bounds(footer: pq.FileMetaData, schema: pa.Schema) -> tuple[dict[int, bytes], dict[int, bytes]]:
    """Lower and upper bounds of the top-level columns.

    From the raw statistics: pyiceberg goes through Python's datetime, which fails on far years.
    """
    groups = [footer.row_group(index) for index in range(footer.num_row_groups)]
    lower, upper, leaf = {}, {}, 0
    for column in schema:
        place, leaf = leaf, leaf + _leaves(column.type)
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


def _leaves(dtype: pa.DataType) -> int:
    return sum(_leaves(dtype.field(index).type) for index in range(dtype.num_fields)) or 1


def _shortened_up(text: str) -> str:
    if len(text) > _BOUND_CHARACTERS and ord(last := text[_BOUND_CHARACTERS - 1]) < 0xD7FF:
        return text[: _BOUND_CHARACTERS - 1] + chr(ord(last) + 1)
    return text


def read_part(store: Store, part: DataPart, columns: Sequence[pa.Field]) -> Iterator[pa.Table]:
    """The file's rows under today's columns, which are matched by field id as Iceberg requires."""
    with pa.OSFile(plain(part.url)) if is_local(part.url) else store.open(part.url) as source:
        footer = pq.read_metadata(source)
        stored = footer.schema.to_arrow_schema()
        by_id = {field_id(column): column.name for column in stored if FIELD_ID in (column.metadata or {})}
        names = [by_id.get(field_id(c)) if by_id else c.name if c.name in stored.names else None for c in columns]
        repeated = [name for name, column in zip(names, columns, strict=True) if name and column.type == REPEATED_TEXT]
        file = pq.ParquetFile(source, metadata=footer, read_dictionary=repeated, pre_buffer=False)
        for group in range(file.num_row_groups):
            rows = file.read_row_group(group, [name for name in names if name], use_threads=False)
            length = footer.row_group(group).num_rows
            arrays = [
                rows[name].combine_chunks().cast(column.type) if name else pa.nulls(length, column.type)
                for name, column in zip(names, columns, strict=True)
            ]
            yield pa.Table.from_arrays(arrays, schema=pa.schema(columns))
