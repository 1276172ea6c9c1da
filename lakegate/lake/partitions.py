"""Splits rows by Iceberg partition, and spells partitions for people."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from lakegate.contracts.model import PartitionField

_UNITS = {"year": "Y", "month": "M", "day": "D", "hour": "h"}
"""Iceberg's time transforms count these units since 1970, as numpy's dates do."""


def split_by_partition(rows: pa.Table, fields: Sequence[PartitionField]) -> Iterator[tuple[tuple[Any, ...], pa.Table]]:
    """Each partition's value as Iceberg stores it, with its rows in their order."""
    if not fields:
        yield (), rows
        return
    values = [_transformed(rows[field.column].combine_chunks(), field.transform) for field in fields]
    codes = np.zeros(rows.num_rows, np.int64)
    for value in values:
        encoded = value.dictionary_encode(null_encoding="encode")
        combined = codes * len(encoded.dictionary) + encoded.indices.to_numpy()
        codes = pa.array(combined).dictionary_encode().indices.to_numpy().astype(np.int64)
    if (np.diff(codes) < 0).any():
        order = np.argsort(codes, kind="stable")
        rows, codes, values = rows.take(order), codes[order], [value.take(order) for value in values]
    starts = np.flatnonzero(np.diff(codes, prepend=-1))
    keys = zip(*(value.take(starts).to_pylist() for value in values), strict=True)
    for key, start, end in zip(keys, starts, [*starts[1:], len(codes)], strict=True):
        yield key, rows.slice(start, end - start)


def _transformed(values: pa.Array, transform: str) -> pa.Array:
    if transform in _UNITS:
        times = values.cast(pa.timestamp("us")).to_numpy(zero_copy_only=False)
        return pa.array(times.astype(f"datetime64[{_UNITS[transform]}]").view(np.int64), mask=np.isnat(times))
    if pa.types.is_temporal(values.type):
        return values.view(pa.int32() if pa.types.is_date(values.type) else pa.int64())
    return values.cast(pa.string()) if pa.types.is_dictionary(values.type) else values


def spell_partition(key: Sequence[Any], fields: Sequence[PartitionField], schema: pa.Schema) -> str:
    return "/".join(
        _spelled(value, field, schema.field(field.column).type) for value, field in zip(key, fields, strict=True)
    )


def _spelled(value: Any, field: PartitionField, dtype: pa.DataType) -> str:
    if value is None:
        return "null"
    if unit := _UNITS.get("day" if pa.types.is_date(dtype) and field.transform == "identity" else field.transform):
        return str(np.array(value, f"datetime64[{unit}]"))
    return str(np.datetime64(value, "us").item() if pa.types.is_timestamp(dtype) else value)
