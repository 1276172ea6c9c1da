"""Writes one table as Parquet or CSV. The next rows are read while the last ones are written."""

import base64
import json
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from lakegate.conform.arrow_types import map_entries, map_leaves
from lakegate.cores import in_batches, run_ahead
from lakegate.export.state import TableToExport
from lakegate.lake.writer import encodings_for

_GROUP_BYTES = 16 * 2**20


def write_parquet(path: Path, table: TableToExport, batches: Iterable[pa.Table]) -> None:
    groups = _groups(batches)
    first = next(groups, table.schema.empty_table())
    options = encodings_for(first)
    options.update(compression="snappy", compression_level=None)  # which any reader has
    repeating = {name for name in options["use_dictionary"] if pa.types.is_string(table.schema.field(name).type)}
    # Readers skip a row group by its dictionary, so such a column needs no least and greatest value.
    options["write_statistics"] = [name for name in table.schema.names if name not in repeating]

    def encoded(rows: pa.Table) -> pa.Table:
        """The writer would do this too, but it is the slower of the two threads."""
        columns = (rows[name].dictionary_encode() if name in repeating else rows[name] for name in rows.column_names)
        return pa.table(list(columns), rows.column_names)

    with pq.ParquetWriter(path, encoded(table.schema.empty_table()).schema, **options) as writer:
        _in_turn(lambda rows: writer.write_table(rows, max(len(rows), 1)), map(encoded, chain([first], groups)))


def write_csv(path: Path, table: TableToExport, batches: Iterable[pa.Table]) -> None:
    """Null is an empty cell, and empty text is `""`."""
    import polars as pl

    def frame(rows: pa.Table) -> pl.DataFrame:
        columns = [as_cells(column) for column in rows.columns]
        return pl.DataFrame(pl.from_arrow(pa.table(columns, rows.column_names), rechunk=False))

    with path.open("wb") as file:
        frame(table.schema.empty_table()).write_csv(file)
        _in_turn(lambda rows: rows.write_csv(file, include_header=False), map(frame, _groups(batches)))


def as_cells(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """With JSON for nested values and base64 for bytes, as a Data Package has them."""
    if not (pa.types.is_nested(column.type) or pa.types.is_binary(column.type)):
        return column
    chunks = (map_leaves(chunk, _in_json) for chunk in column.chunks)
    if pa.types.is_nested(column.type):
        chunks = (pa.array(map(_json, chunk.to_pylist(maps_as_pydicts="strict")), pa.string()) for chunk in chunks)
    return pa.chunked_array(list(chunks), pa.string())


def _in_json(leaf: pa.Array) -> pa.Array:
    """As text where JSON has no such type, or its readers would round."""
    if pa.types.is_binary(leaf.type):
        return pa.array([raw if raw is None else base64.b64encode(raw) for raw in leaf.to_pylist()], pa.string())
    return leaf.cast(pa.string()) if pa.types.is_temporal(leaf.type) or pa.types.is_decimal(leaf.type) else leaf


def _json(value: Any) -> str | None:
    return None if value is None else json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _in_turn(write: Callable[[Any], object], groups: Iterable[Any]) -> None:
    with ThreadPoolExecutor(1) as writer:
        for _, written in run_ahead(writer, write, groups, 2):
            written.result()


def _groups(batches: Iterable[pa.Table]) -> Iterator[pa.Table]:
    def weight(rows: pa.Table) -> int:
        return sum(_weight(chunk) for column in rows.columns for chunk in column.chunks)

    return map(pa.concat_tables, in_batches(batches, weight, _GROUP_BYTES))


def _weight(values: pa.Array) -> int:
    """About its size. Unlike `nbytes`, this depends on the values alone."""
    dtype, inner = values.type, 0
    if pa.types.is_struct(dtype):
        inner = sum(map(_weight, values.flatten()))
    elif pa.types.is_nested(dtype):
        inner = _weight((map_entries(values) if pa.types.is_map(dtype) else values).flatten())
    elif pa.types.is_string(dtype) or pa.types.is_binary(dtype):
        inner = values.view(pa.binary()).total_values_length
    return 8 * len(values) + inner
