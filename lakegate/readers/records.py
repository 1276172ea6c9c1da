"""Turns parsed records into columns without losing a value.

Arrow's own inference reads `true` as 1.0 among floats and gives up on other mixtures, so the type of each place is
chosen here from the Python types found in it. Arrow only converts flat runs of values that are known to fit.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from itertools import chain, repeat
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa

from lakegate.contracts.names import bare_keys
from lakegate.contracts.types import MAX_PRECISION
from lakegate.errors import LakegateError, UnreadableFile
from lakegate.limits import MAX_COLUMNS, MAX_NESTING
from lakegate.readers.chunks import Kind

TEXT_FIELD = "text"
"""Where an XML element's own text goes when it also has attributes or children."""
MAX_STRUCT_FIELDS = 1_000
"""An object with more distinct keys than this is a map."""
SPARSE_STRUCT_FIELDS = 100
"""So is one with more than this, where the usual object holds under `_SPARSE_SHARE` of them."""
_SPARSE_SHARE = 0.05
_FREE_CELLS = 10_000_000
_MAX_CELLS_PER_VALUE = 500
EXACT_IN_DOUBLE = 2**53
TOO_DEEP = f"values are nested more than {MAX_NESTING} deep, which is the limit. Flatten them first."
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class PastLimit(LakegateError):
    """Records are too wide or too deep."""


def records_to_table(records: list[dict[str, Any]], kind: Kind) -> pa.Table:
    """One column a key, in order of first appearance."""
    keys = column_keys(records)
    if not keys:
        return pa.table({"": pa.nulls(len(records))}).select([])
    columns = [to_array(_under(key, records), kind, 1) for key in keys]
    schema = pa.schema(kind.field(key, column.type) for key, column in zip(keys, columns, strict=True))
    return pa.Table.from_arrays(columns, schema=schema)


@contextmanager
def limits_of(file: str) -> Iterator[None]:
    """Names the file whose records are past a limit."""
    try:
        yield
    except PastLimit as error:
        raise UnreadableFile(file, str(error)) from None
    except RecursionError:
        raise UnreadableFile(file, TOO_DEEP) from None


def check_limits(records: list[dict[str, Any]]) -> None:
    """For records that become columns later, when their file is no longer known."""
    column_keys(records)
    level: list[Any] = records
    for _ in range(MAX_NESTING + 1):
        inside = chain.from_iterable(item.values() if type(item) is dict else item for item in level)
        level = [value for value in inside if type(value) in (dict, list)]
        if not level:
            return
    raise PastLimit(TOO_DEEP)


def column_keys(records: list[dict[str, Any]]) -> list[str]:
    """The records' keys, unless they would make a table that is too wide, or vast and all but empty."""
    keys = keys_in(records)
    check_width(len(keys))
    cells = len(keys) * len(records)
    if len(keys) > MAX_STRUCT_FIELDS and cells > max(_FREE_CELLS, _MAX_CELLS_PER_VALUE * sum(map(len, records))):
        raise PastLimit(
            f"{len(records):,} records have {len(keys):,} different keys and share hardly any, so the keys "
            "cannot be columns. Move them into a field of each record."
        )
    return keys


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise PastLimit(
            f"the records have {columns:,} different keys, past the limit of {MAX_COLUMNS:,} columns. "
            "If the keys are data, move them into a field of each record."
        )


def json_text(value: Any) -> str:
    """A value as JSON, with every digit."""
    try:
        return _encode(value)
    except TypeError:
        if isinstance(value, dict):
            return "{" + ",".join(f"{_encode(key)}:{json_text(item)}" for key, item in value.items()) + "}"
        if isinstance(value, list):
            return "[" + ",".join(map(json_text, value)) + "]"
        return str(value) if isinstance(value, Decimal) else _encode(str(value))


def keys_in(objects: list[dict[str, Any]]) -> list[str]:
    """In order of first appearance."""
    merged: dict[str, Any] = {}
    for one in objects:
        merged |= one
    return list(merged)


def _under(key: str, objects: list[dict[str, Any]]) -> list[Any]:
    return list(map(dict.get, objects, repeat(key)))


def to_array(values: list[Any], kind: Kind, depth: int = 1) -> pa.Array:
    found: set[type] = set(map(type, values)) - {NoneType}
    if not found:
        return pa.nulls(len(values))
    if found == {str}:
        return pa.array(values, pa.string())
    if found == {bool}:
        return pa.array(values, pa.bool_())
    if found <= {int, float, Decimal}:
        return _numbers(values, found)
    if kind is Kind.MARKUP and list in found:
        values, found = [v if v is None or type(v) is list else [v] for v in values], {list}
    elif kind is Kind.MARKUP and found == {dict, str}:
        values, found = [{TEXT_FIELD: v} if type(v) is str else v for v in values], {dict}
    if found not in ({list}, {dict}):
        return _text(values)
    if depth > MAX_NESTING:
        raise PastLimit(TOO_DEEP)
    present = [value for value in values if value is not None]
    array = _lists(present, kind, depth + 1) if found == {list} else _objects(present, kind, depth + 1)
    if len(present) == len(values):
        return array
    missing = np.array([value is None for value in values])
    return array.take(pa.array(np.cumsum(~missing) - 1, mask=missing))


def _lists(lists: list[list[Any]], kind: Kind, depth: int) -> pa.Array:
    return pa.ListArray.from_arrays(_offsets(lists), to_array(list(chain.from_iterable(lists)), kind, depth))


def _objects(objects: list[dict[str, Any]], kind: Kind, depth: int) -> pa.Array:
    keys = keys_in(objects)
    if not keys:
        return pa.array(objects, pa.struct([]))
    if _are_data(keys, objects):
        items = to_array(list(chain.from_iterable(map(dict.values, objects))), kind, depth)
        names = chain.from_iterable(map(bare_keys, objects) if kind is Kind.MARKUP else objects)
        return pa.MapArray.from_arrays(_offsets(objects), pa.array(list(names), pa.string()), items)
    return pa.StructArray.from_arrays([to_array(_under(key, objects), kind, depth) for key in keys], names=keys)


def _are_data(keys: list[str], objects: list[dict[str, Any]]) -> bool:
    if len(keys) <= SPARSE_STRUCT_FIELDS:
        return False
    sizes = [len(item) for item in objects if item]
    return len(keys) > MAX_STRUCT_FIELDS or sum(sizes) < _SPARSE_SHARE * len(keys) * len(sizes)


def _offsets(containers: list[Any]) -> pa.Array:
    return pa.array(np.cumsum([0, *map(len, containers)]), pa.int32())


def _numbers(values: list[Any], found: set[type]) -> pa.Array:
    if Decimal not in found:
        try:
            # Arrow refuses an int that is past 64 bits, or past EXACT_IN_DOUBLE where a double is asked for.
            return pa.array(values, pa.float64() if float in found else pa.int64())
        except (OverflowError, pa.ArrowInvalid):
            pass
    exact = [None if value is None else Decimal(str(value)) for value in values]
    numbers = [number for number in exact if number is not None]
    if not all(number.is_finite() for number in numbers):
        return _text(values)
    scale = max(0, *(-int(number.as_tuple().exponent) for number in numbers))
    whole_digits = max(0, *(number.adjusted() + 1 for number in numbers))
    if whole_digits + scale > MAX_PRECISION:
        return _text(values)
    return pa.array(exact, pa.decimal128(MAX_PRECISION, scale))


def _text(values: list[Any]) -> pa.Array:
    return pa.array([v if v is None or type(v) is str else json_text(v) for v in values], pa.string())
