"""Rows as JSON, with no digit lost."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import orjson
import pyarrow as pa

from lakegate.conform.arrow_types import as_text


def python_values(array: pa.Array) -> list[Any]:
    """Text where Python has no value for it, such as the year 290000."""
    if not pa.types.is_interval(array.type):
        try:
            return list(array.to_pylist(maps_as_pydicts="lossy"))
        except (OverflowError, ValueError):
            pass
    return list(as_text(array).to_pylist())


def json_rows(batch: pa.RecordBatch) -> Iterator[str]:
    for row in zip(*map(_finite_or_text, batch.columns), strict=True):
        record = dict(zip(batch.schema.names, row, strict=True))
        yield orjson.dumps(record, default=_encode, option=orjson.OPT_NON_STR_KEYS).decode()


def _finite_or_text(array: pa.Array) -> list[Any]:
    values = python_values(array)
    if pa.types.is_floating(array.type):  # orjson would print NaN as null
        return [value if value is None or value - value == 0 else str(value) for value in values]
    return values


def _encode(value: Any) -> Any:
    if isinstance(value, Decimal):
        return orjson.Fragment(f"{value:f}")
    return f"\\x{value.hex()}" if isinstance(value, bytes) else str(value)
