"""Chooses the first type that changes none of the values seen.

The values seen are a sample, plus whatever later failed to fit. Staging verifies the choice on every row.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from lakegate.conform.arrow_types import as_text, map_entries
from lakegate.conform.column import Column, Values
from lakegate.conform.convert import UNTYPED, convert, convert_inner, fits, in_microseconds
from lakegate.conform.matching import match_fields
from lakegate.conform.plain import CODE
from lakegate.conform.shapes import as_shape, entry_column
from lakegate.contracts.reader_settings import DateOrder, DecimalMark
from lakegate.contracts.types import MAX_PRECISION
from lakegate.readers.chunks import Kind

types = pa.types
_MOMENTS = (pa.date32(), pa.timestamp("us"), pa.timestamp("us", "UTC"))
_NUMBERS = (pa.int32(), pa.int64(), pa.float32(), pa.float64())
_STARTS_AS_NUMBER = r"^\s*[-+−]?[.,]?[0-9]"
_NUMBER_OR_WORD = r"^\s*([-+−]?[0-9.,][0-9.,'’\s\x{a0}\x{202f}\x{2009}]*([eE][-+]?[0-9]+)?|[-+]?[A-Za-z#/]{0,8})\s*$"
_MAYBE_THOUSANDS = r"^[^.]*$|^\s*[-+−]?[1-9][0-9]{0,2}(\.[0-9]{2,3})*\.[0-9]{3}\s*$"
_DATE_OR_WORD = (
    r"^\s*([0-9]+[-/.][0-9]+[-/.][0-9]|[A-Za-z#/]{0,4}\s*$)"
    r"|(?i)^\s*([a-z]+,? )?([0-9]+[a-z.]{0,2}[-/ ]?)?(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z]*[-/ .,]*[0-9]"
)


def guess(floor: Column, seen: Sequence[Values], usual_mark: DecimalMark | None = None) -> Column:
    """The narrowest column, no narrower than `floor`, for the values.

    `usual_mark` is the decimal mark of the table's other columns; it settles values such as 1.234.
    """
    if _is_nested(floor, seen):
        return _guess_nested(floor, seen)
    if not floor.guessed:
        return _settle_declared(floor, seen) if floor.settling else floor
    seen = [values for values in seen if values.array.null_count < len(values.array) or _states_type(values)]
    for readings in _candidates(floor, seen):
        fitting = [column for column in readings if all(fits(values, column) for values in seen)]
        if fitting:
            return _settle(fitting, floor, seen, usual_mark)
    return replace(floor, dtype=pa.string())


def open_readings(column: Column) -> list[Column]:
    """The two ways to read a column that states no date order or decimal mark; none if it needs neither."""
    closed, dtype = replace(column, settling=False), column.dtype
    if dtype in _MOMENTS and not column.date_order:
        return [replace(closed, date_order="day-first"), replace(closed, date_order="month-first")]
    if (dtype in _NUMBERS or types.is_decimal(dtype)) and not column.decimal_mark:
        return [replace(closed, decimal_mark="."), replace(closed, decimal_mark=",")]
    return []


def _settle_declared(floor: Column, seen: Sequence[Values]) -> Column:
    """The one reading that some values need and none contradicts."""
    first, second = open_readings(floor)
    needed = set()
    for values in (values for values in seen if types.is_string(values.array.type)):
        one, other = (convert(values, reading).array.is_valid() for reading in (first, second))
        needed |= {
            reading
            for reading, own, rival in ((first, one, other), (second, other, one))
            if pc.and_not(own, rival).true_count
        }
    return floor if not needed else needed.pop() if len(needed) == 1 else replace(floor, settling=False)


def _states_type(values: Values) -> bool:
    return values.kind is Kind.TYPED and not types.is_null(values.array.type)


def _candidates(floor: Column, seen: Sequence[Values]) -> Iterator[list[Column]]:
    """Types from narrow to wide, each in the ways that its text could be read."""
    stated = [values.array.type for values in seen if not types.is_string(values.array.type) or _states_type(values)]
    stated = [in_microseconds(dtype) for dtype in (floor.dtype, *stated) if not types.is_null(dtype)]
    if not types.is_null(floor.dtype) or not stated:
        yield [floor]
    if pa.string() in stated and pa.binary() not in stated:
        return
    text = [values.array for values in seen if types.is_string(values.array.type)]
    numeric = all(dtype in _NUMBERS or types.is_decimal(dtype) for dtype in stated)
    if numeric and _all_match(text, _NUMBER_OR_WORD) and (stated or _any_match(text, _STARTS_AS_NUMBER)):
        for readings in _number_candidates(floor, stated, seen):
            yield [column for column in readings if not floor.key or _suits_key(column.dtype, stated, seen)]
    dated = all(dtype in _MOMENTS for dtype in stated) and _all_match(text, _DATE_OR_WORD)
    if dated and (stated or _any_match(text, "[0-9]")):
        orders: list[DateOrder | None] = [floor.date_order] if floor.date_order else ["day-first", "month-first"]
        for dtype in _MOMENTS[max([*map(_MOMENTS.index, stated), _any_match(text, "[0-9]:[0-9]")]) :]:
            if not (dtype == _MOMENTS[2] and set(stated) - {dtype}):
                yield [replace(floor, dtype=dtype)]
                yield [replace(floor, dtype=dtype, date_order=order) for order in orders]
    if set(stated) <= {pa.bool_()}:  # a time of day is left as text, since Spark has no type for it
        yield [replace(floor, dtype=pa.bool_())]
    if pa.binary() in stated:
        yield [replace(floor, dtype=pa.binary())]


def _number_candidates(floor: Column, stated: list[pa.DataType], seen: Sequence[Values]) -> Iterator[list[Column]]:
    marks: list[DecimalMark] = [".", ","]
    if floor.decimal_mark or not (types.is_null(floor.dtype) or types.is_integer(floor.dtype)):
        marks = [floor.decimal_mark or "."]
    text = [values.array for values in seen if values.kind in UNTYPED and types.is_string(values.array.type)]
    if _any_match(text, CODE) or (not stated and _any_match(text, "[0-9] [0-9]") and not _any_match(text, "[.,]")):
        return
    decimals = [dtype for dtype in stated if types.is_decimal(dtype)]
    if not text and len(set(stated)) == 1:
        yield [replace(floor, dtype=stated[0])]
    if not decimals:
        whole = all(types.is_integer(dtype) for dtype in stated)
        dtypes = [pa.int64(), pa.float64()] if whole else [pa.float64()]
        if not _any_match(text, "[.,]"):
            yield from ([replace(floor, dtype=dtype)] for dtype in dtypes)
        elif not _any_match(text, ",") and not _all_match(text, _MAYBE_THOUSANDS) and "." in marks:
            yield [replace(floor, dtype=pa.float64(), decimal_mark=".")]
        yield [replace(floor, dtype=dtype, decimal_mark=mark) for mark in marks for dtype in dtypes]
    from lakegate.conform.numbers import decimal_places

    readings = []
    for mark in marks:
        wide = replace(floor, dtype=pa.decimal128(MAX_PRECISION, 0), decimal_mark=mark)
        places = [decimal_places(as_text(v.array), wide if v.kind in UNTYPED else Column("", wide.dtype)) for v in seen]
        scale = max([*places, *(dtype.scale for dtype in decimals)], default=0)
        if scale <= MAX_PRECISION:
            readings.append(replace(wide, dtype=pa.decimal128(MAX_PRECISION, scale)))
    yield readings


def _suits_key(dtype: pa.DataType, stated: list[pa.DataType], seen: Sequence[Values]) -> bool:
    """A fraction would make one key of 1.1 and 1.10, so a key has one only where its files state that type."""
    typed = all(values.kind is Kind.TYPED for values in seen)
    if types.is_floating(dtype):
        return typed and all(map(types.is_floating, stated))
    return typed or not getattr(dtype, "scale", 0)


def _settle(fitting: list[Column], floor: Column, seen: Sequence[Values], usual_mark: DecimalMark | None) -> Column:
    """One of the readings that fit, or text where nothing tells them apart."""
    first = fitting[0]
    text = [values.array for values in seen if types.is_string(values.array.type)]
    if len({column.date_order for column in fitting}) > 1:
        return replace(floor, dtype=pa.string(), undecided="date_order")
    if not _any_match(text, "[.,]"):
        return replace(first, decimal_mark=floor.decimal_mark)
    if len({column.decimal_mark for column in fitting}) == 1:
        return first
    if usual_mark:
        return next(column for column in fitting if column.decimal_mark == usual_mark)
    if _any_match(text, ","):
        return replace(floor, dtype=pa.string(), undecided="decimal_mark")
    return replace(first, decimal_mark=None)


def _is_nested(floor: Column, seen: Sequence[Values]) -> bool:
    return types.is_nested(floor.dtype) or any(types.is_nested(values.array.type) for values in seen)


def _guess_nested(floor: Column, seen: Sequence[Values]) -> Column:
    shapes = [floor.dtype, *(values.array.type for values in seen)]
    shape = next(dtype for test in (types.is_list, types.is_map, types.is_struct) for dtype in shapes if test(dtype))
    seen = [v for v in seen if v.array.null_count < len(v.array) or v.array.type.id == shape.id]
    seen = [Values(as_shape(values, shape), values.kind) for values in seen]
    if floor.dtype.id != shape.id and not floor.guessed:
        return floor
    if floor.dtype.id != shape.id and not types.is_null(floor.dtype):
        markup = any(values.kind is Kind.MARKUP for values in seen)
        if markup and types.is_list(shape):
            floor = replace(floor, dtype=pa.list_(floor.dtype))
        elif markup or (types.is_struct(floor.dtype) and types.is_map(shape)):
            floor = replace(floor, dtype=pa.null(), fields=())  # the table is rebuilt, which shows its old values again
    if any(dtype.id != shape.id for dtype in (floor.dtype, *(v.array.type for v in seen)) if not types.is_null(dtype)):
        return replace(floor, dtype=pa.string(), fields=(), mixed=True) if floor.guessed else floor
    new = types.is_null(floor.dtype)
    if types.is_map(shape):
        floor = replace(floor, dtype=pa.map_(shape.key_type, pa.null())) if new else floor
        key, value = _guess_nested(entry_column(floor), [Values(map_entries(a), kind) for a, kind in seen]).fields
        return replace(value, name=floor.name, header=floor.header, dtype=pa.map_(key.dtype, value.dtype))
    if types.is_list(shape):
        item = replace(floor, dtype=pa.null() if new else floor.dtype.value_type)
        item = _guess_inner(item, [Values(array.flatten(), kind) for array, kind in seen])
        return replace(item, dtype=pa.list_(item.dtype))
    floors = {field.name: field for field in floor.fields}
    given: dict[str, list[Values]] = defaultdict(list)
    for values in seen:
        for field, _, child in match_fields(values, list(floors.values())):
            floors[field.name] = field
            given[field.name].append(child)
    fields = tuple(_guess_inner(field, given[name]) for name, field in floors.items())
    return replace(floor, dtype=pa.struct([(field.name, field.dtype) for field in fields]), fields=fields)


def _guess_inner(floor: Column, seen: Sequence[Values]) -> Column:
    if _is_nested(floor, seen):
        return _guess_nested(floor, seen)
    column = guess(floor, [Values(values.array, Kind.TYPED) for values in seen])
    lossy = floor.guessed and any(convert_inner(values, column)[1].any() for values in seen)
    return replace(floor, dtype=pa.string()) if lossy else column


def _any_match(text: Sequence[pa.Array], pattern: str) -> bool:
    return any(pc.match_substring_regex(cells, pattern).true_count for cells in text)


def _all_match(text: Sequence[pa.Array], pattern: str) -> bool:
    """A cheap way to rule a family of types out before its parser is asked."""
    return not any(pc.match_substring_regex(cells[:200], pattern).false_count for cells in text)
