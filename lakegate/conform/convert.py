"""Converts values to a column's type and says which do not fit. Guessing and verifying both ask this."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakegate.conform.arrow_types import as_text, children, relist, remap, restruct
from lakegate.conform.column import Column, Values
from lakegate.conform.dates import parse_moments, plain_moments
from lakegate.conform.numbers import parse_numbers, plain_numbers
from lakegate.readers.chunks import Kind

types = pa.types
MARKUP_TEXT = "text"
UNTYPED = (Kind.CELLS, Kind.MARKUP)
_NULL_WORDS = ("", "NA", "N/A", "NULL", "#N/A", "n/a", "null")
_TRUE, _FALSE = ("true", "t", "yes", "y", "1"), ("false", "f", "no", "n", "0")
_EXACT_CASTS = {
    (pa.int32(), pa.int64()),
    (pa.int32(), pa.float64()),
    (pa.int64(), pa.int32()),
    (pa.int64(), pa.float64()),
    (pa.float32(), pa.float64()),
    (pa.date32(), pa.timestamp("us")),
    (pa.string(), pa.binary()),
}
READINGS: dict[str, list[dict[str, object]]] = {
    "date_order": [{"dtype": pa.timestamp("us"), "date_order": order} for order in ("day-first", "month-first")],
    "decimal_mark": [{"dtype": pa.float64(), "decimal_mark": mark} for mark in ".,"],
}


class Misfit(Exception):
    """The values have another shape than the type, or a nested value would change."""


@dataclass(frozen=True)
class Converted:
    array: pa.Array
    misfits: pa.Array | None = None
    """True for each value that the type would change; None where all fit."""
    nanos: pa.Array | None = None
    """The digits below a microsecond; None where all are zero."""


def convert(values: Values, column: Column) -> Converted:
    array, dtype = values.array, column.dtype
    if array.type == dtype and not column.undecided:
        return Converted(array)
    if array.null_count == len(array):
        return Converted(pa.nulls(len(array), dtype))
    if types.is_nested(dtype):
        return Converted(_convert_nested(values, column))
    if column.undecided:
        readings = [replace(column, undecided=None, **reading) for reading in READINGS[column.undecided]]  # type: ignore[arg-type]
        settling = [found for reading in readings if (found := convert(values, reading).misfits) is not None]
        return Converted(as_text(array), pc.or_(settling[0], settling[-1]) if settling else None)
    if types.is_string(dtype):
        return Converted(as_text(array))
    if types.is_string(array.type) and not types.is_binary(dtype):
        return _convert_text(values, column)
    return _convert_typed(array, column)


def fits(values: Values, column: Column) -> bool:
    try:
        return convert(values, column).misfits is None
    except Misfit:
        return False


def _convert_text(values: Values, column: Column) -> Converted:
    text, dtype = values.array, column.dtype
    untyped = values.kind in UNTYPED or not column.guessed
    if not untyped and not (values.kind is Kind.QUOTED and types.is_temporal(dtype)):
        return Converted(pa.nulls(len(text), dtype), text.is_valid())
    plain = plain_moments if types.is_temporal(dtype) else plain_numbers
    parsed, cells, nanos = plain(text, column), text, None
    if parsed is None and types.is_boolean(dtype):
        parsed = _parse_booleans(text, column.guessed)
        parsed = parsed if parsed.null_count == text.null_count else None
    if (
        parsed is None
        and untyped
        and (words := pc.is_in(pc.utf8_trim_whitespace(text), pa.array(_NULL_WORDS))).true_count
    ):
        cells = pc.if_else(words, None, text)
        parsed = plain(cells, column)
    if parsed is not None:
        return Converted(parsed)
    if types.is_null(dtype):  # until a number, date or boolean turns up, NA is text
        return Converted(text, cells.is_valid() if cells.null_count < len(cells) else None)
    if types.is_boolean(dtype):
        parsed = _parse_booleans(cells, column.guessed)
    elif types.is_temporal(dtype):
        parsed, nanos = parse_moments(cells, column, iso_only=not untyped)
    else:
        parsed = parse_numbers(cells, column)
    misfits = pc.and_(parsed.is_null(), cells.is_valid()) if parsed.null_count > cells.null_count else None
    return Converted(parsed, misfits, nanos)


def _parse_booleans(text: pa.Array, guessed: bool) -> pa.Array:
    true, false = (_TRUE[:1], _FALSE[:1]) if guessed else (_TRUE, _FALSE)
    distinct = text.dictionary_encode()
    words = pc.ascii_lower(pc.utf8_trim_whitespace(distinct.dictionary))
    return pc.less(pc.index_in(words, pa.array(true + false)), len(true)).take(distinct.indices)


def _convert_typed(array: pa.Array, column: Column) -> Converted:
    source, dtype = array.type, column.dtype
    if types.is_nested(source) or types.is_null(dtype) or (types.is_binary(dtype) and not types.is_string(source)):
        return Converted(pa.nulls(len(array), dtype), array.is_valid())
    if (source, dtype) in _EXACT_CASTS or (types.is_floating(source) and types.is_integer(dtype)):
        with suppress(pa.ArrowInvalid):
            return Converted(array.cast(dtype))
    if getattr(source, "unit", None) == "ns" and source.id == dtype.id and _zone(source) == _zone(dtype):
        micros, nanos = np.divmod(array.cast(pa.int64()).fill_null(0).to_numpy(), 1000)
        absent = array.is_null().to_numpy(zero_copy_only=False) if array.null_count else None
        rest = pa.array(nanos.astype(np.int32), mask=absent) if nanos.any() else None
        return Converted(pa.array(micros, mask=absent).cast(dtype), nanos=rest)
    # Through text, whose parsers already know what each type can hold.
    neutral = replace(column, decimal_mark=None, date_order=None, format=None)
    return _convert_text(Values(as_text(array), Kind.CELLS), neutral)


def _zone(dtype: pa.DataType) -> str | None:
    return getattr(dtype, "tz", None)


def as_shape(values: Values, shape: pa.DataType) -> pa.Array:
    """XML cannot tell one element from a list of one, nor bare text from an element that only has text."""
    array = values.array
    if values.kind is not Kind.MARKUP or array.type.id == shape.id:
        return array
    if types.is_list(shape):
        present = array.is_valid().to_numpy(zero_copy_only=False)
        offsets = pa.array(np.concatenate([[0], present.cumsum()]), pa.int32())
        return pa.ListArray.from_arrays(offsets, array.drop_null(), mask=array.is_null())
    return restruct(array, [(MARKUP_TEXT, array)]) if types.is_struct(shape) and types.is_string(array.type) else array


def convert_inner(array: pa.Array, dtype: pa.DataType, kind: Kind = Kind.TYPED, guessed: bool = True) -> pa.Array:
    """Converts values that have no row of their own to be rejected with, nor a column for their nanoseconds."""
    if not (kind is Kind.MARKUP and types.is_nested(dtype)):
        kind = Kind.TYPED
    converted = convert(Values(array, kind), Column("", dtype, guessed))
    if converted.misfits is not None or converted.nanos is not None:
        raise Misfit
    return converted.array


def _convert_nested(values: Values, column: Column) -> pa.Array:
    dtype = column.dtype
    array = as_shape(values, dtype)
    inner = partial(convert_inner, kind=values.kind, guessed=column.guessed)
    if array.type.id != dtype.id:
        raise Misfit
    if types.is_map(dtype):
        return remap(array, partial(inner, dtype=dtype.key_type), partial(inner, dtype=dtype.item_type))
    if types.is_list(dtype):
        return relist(array, partial(inner, dtype=dtype.value_type))
    given = children(array)
    if not given.keys() <= set(dtype.names):
        raise Misfit
    absent = pa.nulls(len(array))
    return restruct(array, [(field.name, inner(given.get(field.name, absent), field.type)) for field in dtype])
