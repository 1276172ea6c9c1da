"""What Iceberg's manifests say of a data file, taken from its Parquet footer."""

import struct
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from lakegate.contracts.names import LINEAGE
from lakegate.lake.parts import children, field_id

_BOUND_CHARACTERS = 16
_PACKING = {"BOOLEAN": "<?", "INT32": "<i", "INT64": "<q", "FLOAT": "<f", "DOUBLE": "<d"}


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
