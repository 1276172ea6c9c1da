"""Chooses the first type that changes none of the values seen.

The values seen are a sample, plus whatever later failed to fit. Staging verifies the choice on every row.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from lakegate.conform.arrow_types import map_entries
from lakegate.conform.candidates import all_numbers, any_match, candidates, states_type, texts
from lakegate.conform.column import NO_HABITS, READER_DEFAULTS, Column, Habits, Values
from lakegate.conform.convert import Misfit, as_shape, convert, entry_column, inner_misfits
from lakegate.conform.matching import match_fields
from lakegate.conform.plain import SAFE_DIGITS
from lakegate.conform.spellings import (
    groups_by_comma,
    is_money,
    negative_in,
    spelled_as,
    spelled_twice,
    telling_versions,
    version_among,
    without_nulls,
)
from lakegate.readers.chunks import Kind
from lakegate.readers.numerals import DECIMAL_COMMA, PLAIN

types = pa.types
_FEW_CELLS = 100
_PLAIN_NUMBER = re.compile(PLAIN)


def guess(floor: Column, seen: Sequence[Values], habits: Habits = NO_HABITS) -> Column:
    """The narrowest column, no narrower than `floor`, for the values."""
    if _is_nested(floor, seen):
        return _guess_nested(floor, seen)
    if not floor.guessed:
        return _settle_declared(floor, seen) if floor.settling else floor
    seen = [values for values in seen if values.array.null_count < len(values.array) or states_type(values)]
    if types.is_null(floor.dtype) and (patterns := _digit_patterns(seen)):
        column = _narrowest_for_patterns(replace(floor, name="", header=None), patterns, habits)
        column = replace(column, name=floor.name, header=floor.header, unclaimed=floor.unclaimed, is_new=floor.is_new)
        return _unless_versions(column, floor, texts(seen))
    filled = _without_nulls(seen)
    return _unless_versions(_narrowest(floor, seen, filled, habits), floor, texts(filled))


def _narrowest(floor: Column, seen: Sequence[Values], filled: Sequence[Values], habits: Habits) -> Column:
    hardest: list[Values] = []  # a value that one type cannot hold mostly rules out the next, at little cost

    def holds_all(column: Column) -> bool:
        for values in (*hardest, *seen):
            try:
                misfits = convert(values, column).misfits
            except Misfit:
                return False
            if misfits is not None:
                hardest[:] = [Values(values.array.filter(misfits)[:1], values.kind)]
                return False
        return True

    for readings in candidates(floor, filled, habits):
        if fitting := list(filter(holds_all, readings)):
            return _settle(fitting, floor, filled, habits)
    may_be_negative = floor.dtype != pa.string() and all_numbers(texts(filled)) and negative_in(texts(filled))
    return replace(_as_text(floor), doubt="negative" if may_be_negative else floor.doubt)


def _digit_patterns(seen: Sequence[Values]) -> frozenset[str]:
    """A few short, plain numbers with 1 for each digit but a leading zero, which leaves their type as it is.

    Arrow takes as long over three cells as over hundreds, and the columns of a very wide table share a few patterns.
    """
    if len(seen) != 1 or seen[0].kind is not Kind.CELLS or len(seen[0].array) > _FEW_CELLS or not texts(seen):
        return frozenset()
    cells = [cell for cell in seen[0].array.to_pylist() if cell is not None]
    if not all(len(cell) <= SAFE_DIGITS and _PLAIN_NUMBER.fullmatch(cell) for cell in cells):
        return frozenset()
    return frozenset(re.sub(r"[1-9]|(?<=[0-9.])0", "1", cell) for cell in cells)


@lru_cache(maxsize=4096)
def _narrowest_for_patterns(floor: Column, patterns: frozenset[str], habits: Habits) -> Column:
    seen = [Values(pa.array(sorted(patterns), pa.string()), Kind.CELLS)]
    return _narrowest(floor, seen, seen, habits)


def _without_nulls(seen: Sequence[Values]) -> list[Values]:
    return [Values(without_nulls(array)[0] if types.is_string(array.type) else array, kind) for array, kind in seen]


def _as_text(floor: Column) -> Column:
    return replace(floor, dtype=pa.string(), unit=None, negative=None)


def _unless_versions(column: Column, floor: Column, text: list[pa.Array]) -> Column:
    """Versions look like numbers until 3.10 stands beside 3.9, so staging watches for that where it could happen."""
    if not (text and types.is_null(floor.dtype) and column.dtype == pa.float64()):
        return column
    cells = pa.concat_arrays(text)
    if version_among(cells):
        return replace(_as_text(floor), doubt="version")
    return replace(column, telling_versions=telling_versions(cells))


def _settle_declared(floor: Column, seen: Sequence[Values]) -> Column:
    """The unit that all values have, and the one reading that some need and none contradicts."""
    text = texts(_without_nulls(seen))
    unit = spelled_as(floor, text).unit
    if unit and not any(pc.match_substring(cells, unit).false_count for cells in text):
        floor = replace(floor, unit=unit)
    first, second = floor.open_readings()
    needed = set()
    for values in (values for values in seen if types.is_string(values.array.type)):
        one, other = (convert(values, reading).array.is_valid() for reading in (first, second))
        if pc.and_not(one, other).true_count:
            needed.add(first)
        if pc.and_not(other, one).true_count:
            needed.add(second)
    return floor if not needed else needed.pop() if len(needed) == 1 else replace(floor, settling=False)


def _settle(fitting: list[Column], floor: Column, seen: Sequence[Values], habits: Habits) -> Column:
    """One of the readings that fit, or text where nothing tells them apart."""
    first, text = fitting[0], texts(seen)
    if len({column.date_order for column in fitting}) > 1:
        return replace(floor, dtype=pa.string(), undecided="date_order")
    if not any_match(text, "[.,]"):
        return replace(first, decimal_mark=floor.decimal_mark)
    if len({column.decimal_mark for column in fitting}) == 1:
        is_new_comma = first.decimal_mark == "," and not floor.decimal_mark
        return replace(_as_text(floor), doubt="list") if is_new_comma and _may_be_lists(first, text, habits) else first
    usual = next(iter(habits.marks)) if len(habits.marks) == 1 else None
    if not usual and groups_by_comma(first) and any_match(text, ","):
        usual = "."
    if usual:
        return next(column for column in fitting if column.decimal_mark == usual)
    if any_match(text, ",") or is_money(first) or habits.semicolons:  # 1.234 € is seldom a price with three decimals
        return replace(first, dtype=pa.string(), decimal_mark=None, undecided="decimal_mark")
    return replace(first, decimal_mark=None)


def _may_be_lists(column: Column, text: Sequence[pa.Array], habits: Habits) -> bool:
    """Whether nothing shows that the comma in 4,6 is a decimal mark."""
    if column.unit or column.negative or any_match(text, DECIMAL_COMMA) or not any_match(text, ","):
        return False
    return "." in habits.marks or not (habits.marks or habits.semicolons)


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
        return replace(_as_text(floor), fields=(), mixed=True) if floor.guessed else floor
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
            defaults = {setting: getattr(floor, setting) for setting in READER_DEFAULTS}
            floors[field.name] = field if field.name in floors else replace(field, **defaults)
            given[field.name].append(child)
    fields = tuple(_guess_inner(field, given[name]) for name, field in floors.items())
    return replace(floor, dtype=pa.struct([(field.name, field.dtype) for field in fields]), fields=fields)


def _guess_inner(floor: Column, seen: Sequence[Values]) -> Column:
    if _is_nested(floor, seen):
        return _guess_nested(floor, seen)
    if types.is_null(floor.dtype) and any(map(spelled_twice, texts(seen))):
        return _as_text(floor)
    column = guess(floor, seen)
    lossy = floor.guessed and any(inner_misfits(convert(values, column)).any() for values in seen)
    return _as_text(floor) if lossy else column
