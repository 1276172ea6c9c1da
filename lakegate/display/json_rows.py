"""Rows as JSON, with no digit lost."""

import math
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import orjson
import pyarrow as pa

from lakegate.conform.arrow_types import python_values


def json_rows(batch: pa.RecordBatch) -> Iterator[str]:
    for row in zip(*map(_finite_or_text, batch.columns), strict=True):
        record = dict(zip(batch.schema.names, row, strict=True))
        yield orjson.dumps(record, default=_encode, option=orjson.OPT_NON_STR_KEYS).decode()


def _finite_or_text(array: pa.Array) -> list[Any]:
    values = python_values(array)
    return list(map(_finite, values)) if pa.types.is_floating(array.type) or pa.types.is_nested(array.type) else values


def _finite(value: Any) -> Any:
    """orjson would print NaN and infinity as null."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_finite, value))
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _encode(value: Any) -> Any:
    if isinstance(value, Decimal):
        return orjson.Fragment(f"{value:f}")
    return f"\\x{value.hex()}" if isinstance(value, bytes) else str(value)
