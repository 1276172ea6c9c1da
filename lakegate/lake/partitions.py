"""Splits rows by Iceberg partition, and spells partitions for people."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime, timedelta
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakegate.contracts.model import PartitionField

_EPOCH = datetime(1970, 1, 1)
_MICROS = {"day": 86_400_000_000, "hour": 3_600_000_000}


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
    if transform in ("year", "month"):
        naive = values.cast(pa.timestamp("us"))
        years = pc.subtract(pc.year(naive), 1970)
        return years if transform == "year" else pc.add(pc.multiply(years, 12), pc.subtract(pc.month(naive), 1))
    if transform in _MICROS:
        micros = values.cast(pa.timestamp("us")).cast(pa.int64())
        absent = micros.is_null().to_numpy(zero_copy_only=False)
        return pa.array(micros.fill_null(0).to_numpy() // _MICROS[transform], mask=absent)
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
    try:
        if field.transform == "year":
            return str(1970 + value)
        if field.transform == "month":
            return f"{1970 + value // 12}-{value % 12 + 1:02}"
        if field.transform == "hour":
            return f"{_EPOCH + timedelta(hours=value):%Y-%m-%dT%H}"
        if field.transform == "day" or pa.types.is_date(dtype):
            return str(date(1970, 1, 1) + timedelta(days=value))
        return str(_EPOCH + timedelta(microseconds=value) if pa.types.is_timestamp(dtype) else value)
    except OverflowError:
        return str(value)
