"""Warnings about a column's guessed type: why it stays text, or what was assumed."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from lakegate.conform.column import Column, Values
from lakegate.conform.plain import CODE, FIRST_TWO_DIGIT_YEAR
from lakegate.readers.chunks import Kind

_NUMBER_OR_DATE = r"^\s*([-+]?[0-9][0-9.,]*|[0-9]+[-/][0-9]+[-/][0-9 :T]+|NA|N/A|NULL|#N/A)\s*$"
_TWO_DIGIT_YEAR = r"^\s*[0-9]{1,2}[/. -]([0-9]{1,2}|[A-Za-z]+)[/. -][0-9]{2}($|[ T,])"


def advice(column: Column, floor: Column, seen: Sequence[Values], where: str, semicolons: bool) -> str | None:
    name, setting, new = column.name, f"in {where}, then load with --reload", pa.types.is_null(floor.dtype)
    if column.undecided == "date_order":
        kind = "timestamp" if _example(seen, "[0-9]:[0-9]") else "date"
        return (
            f"{name} stays text: its dates, such as {_example(seen, '[0-9]')}, could be day-first or "
            f"month-first. Give it `type: {kind}` and `date_order: day-first` (or month-first) {setting}."
        )
    if column.undecided:
        return (
            f"{name} stays text: the comma in {_example(seen, ',')} could mark thousands or "
            f"decimals. Give it `type: double` and `decimal_mark: '.'` (or ',') {setting}."
        )
    if semicolons and may_be_thousands(column, floor, seen):
        return (
            f"{name}: the point in {_example(seen, '[.]')} is read as a decimal point. "
            f"If it marks thousands, give it `decimal_mark: ','` {setting}."
        )
    if new and pa.types.is_temporal(column.dtype) and _example(seen, _TWO_DIGIT_YEAR):
        return f"{name}: two-digit years are read as {FIRST_TWO_DIGIT_YEAR} to {FIRST_TWO_DIGIT_YEAR + 99}."
    if new and pa.types.is_string(column.dtype) and (odd := _odd_one_out(seen)):
        return (
            f"{name} stays text: most cells are numbers or dates, but not {odd[:40]!r}. To reject such "
            f"rows instead, declare its type {setting}."
        )
    return None


def may_be_thousands(column: Column, floor: Column, seen: Sequence[Values]) -> bool:
    """Its numbers are all like 1.234, which is a thousand and more where decimals have commas."""
    newly_double = column.dtype == pa.float64() != floor.dtype
    return newly_double and column.decimal_mark is None and bool(_example(seen, "[.]"))


def _odd_one_out(seen: Sequence[Values]) -> str | None:
    cells = next((values.array.drop_null() for values in seen if values.kind is Kind.CELLS), None)
    if cells is None or not pa.types.is_string(cells.type):
        return None
    odd = cells.filter(pc.invert(pc.match_substring_regex(cells, _NUMBER_OR_DATE)))
    return odd[0].as_py() if 0 < len(odd) <= len(cells) // 5 and not _example(seen, CODE) else None


def _example(seen: Sequence[Values], pattern: str) -> str | None:
    """The first text that matches."""
    texts = (values.array for values in seen if pa.types.is_string(values.array.type))
    found = (text.filter(pc.match_substring_regex(text, pattern)) for text in texts)
    return next((cells[0].as_py() for cells in found if len(cells)), None)
