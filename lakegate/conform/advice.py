"""Warnings about a column's guessed type: why it stays text, or what was assumed."""

from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from lakegate.conform.candidates import texts
from lakegate.conform.column import Column, Values
from lakegate.conform.plain import CODE, UNSURE_YEAR, USUAL_YEARS
from lakegate.conform.spellings import UNUSUAL_NULLS, matches, spelled_twice, without_nulls
from lakegate.readers.chunks import Kind

_NUMBER_OR_DATE = r"^\s*([-+]?[0-9][0-9.,]*|[0-9]+[-/][0-9]+[-/][0-9 :T]+)\s*$"
_MOST_SHOWN = 10
_AMBIGUOUS_ZONE = r"^.{0,25}[0-9]:[0-9]{2}[0-9:. APM]* (CST|IST|BST|AST)( [0-9]{4})?$"
_TWO_DIGIT_YEAR = r"^\s*[0-9]{1,2}[/. -]([0-9]{1,2}|[A-Za-z]+)[/. -][0-9]{2}($|[ T,])"


def advice(
    column: Column, floor: Column, seen: Sequence[Values], new: bool, where: str, semicolons: bool
) -> str | None:
    name, setting = column.name, f"in {where}, then load with --reload"
    if column.undecided == "date_order":
        kind = "timestamp" if _example(seen, "[0-9]:[0-9]") else "date"
        return (
            f"{name} stays text: its dates, such as {_example(seen, '[0-9]')}, could be day-first or "
            f"month-first. Give it `type: {kind}` and `date_order: day-first` (or month-first) {setting}."
        )
    if column.undecided:
        return (
            f"{name} stays text: the mark in {_example(seen, '[0-9][.,][0-9]')} could be for thousands or for "
            f"decimals. Give it `type: double` and `decimal_mark: '.'` (or ',') {setting}."
        )
    if semicolons and may_be_thousands(column, floor, seen):
        return (
            f"{name}: the point in {_example(seen, '[.]')} is read as a decimal point. "
            f"If it marks thousands, give it `decimal_mark: ','` {setting}."
        )
    if new and pa.types.is_temporal(column.dtype) and not column.first_year and _example(seen, _TWO_DIGIT_YEAR):
        return (
            f"{name}: two-digit years are read as {USUAL_YEARS[0]} to {USUAL_YEARS[-1]}. "
            f"For other years, give it a `first_year` {setting}."
        )
    if not pa.types.is_string(column.dtype):
        return None
    if column.dtype != floor.dtype and (unsure := _example(seen, UNSURE_YEAR)):
        return (
            f"{name} stays text: the year of {unsure[:40]!r} could be in the 1900s or the 2000s. "
            f"Give it `type: date` and a `first_year`, such as 1930, {setting}."
        )
    if not new:
        return None
    if padded := next(filter(None, map(spelled_twice, texts(seen))), None):
        return (
            f"{name} stays text: it has both {padded[:-1]} and {padded}, as versions and codes do. If they are the "
            f"same number, give it `type: double` {setting}."
        )
    if unsure := _example(seen, _AMBIGUOUS_ZONE):
        return f"{name} stays text: the zone in {unsure[:40]!r} stands for different offsets in different countries."
    if odd := _odd_one_out(seen):
        return (
            f"{name} stays text: most cells are numbers or dates, but not {odd[:40]!r}. If that means no value, "
            f"add it to `reader: {{nulls: [...]}}`; to reject such rows, declare the column's type. Do so {setting}."
        )
    return None


def null_warnings(read_as_null: Mapping[str, Mapping[str, int]], stated: Sequence[str]) -> list[str]:
    """NA and the contract's own spellings go without saying."""
    unusual = [
        f"{spelling!r} in {column} ({cells:,})"
        for column, spellings in read_as_null.items()
        for spelling, cells in spellings.items()
        if spelling in UNUSUAL_NULLS and spelling not in stated
    ]
    more = f" and {len(unusual) - _MOST_SHOWN:,} more" if len(unusual) > _MOST_SHOWN else ""
    return [f"These cells were read as null: {', '.join(unusual[:_MOST_SHOWN])}{more}."] if unusual else []


def may_be_thousands(column: Column, floor: Column, seen: Sequence[Values]) -> bool:
    """Its numbers are all like 1.234, which is a thousand and more where decimals have commas."""
    newly_double = column.dtype == pa.float64() != floor.dtype
    return newly_double and column.decimal_mark is None and bool(_example(seen, "[.]"))


def _odd_one_out(seen: Sequence[Values]) -> str | None:
    cells = next((values.array.drop_null() for values in seen if values.kind is Kind.CELLS), None)
    if cells is None or not pa.types.is_string(cells.type):
        return None
    odd = cells.filter(pc.invert(matches(without_nulls(cells)[0], _NUMBER_OR_DATE)))
    return odd[0].as_py() if 0 < len(odd) <= len(cells) // 5 and not _example(seen, CODE) else None


def _example(seen: Sequence[Values], pattern: str) -> str | None:
    """The first text that matches."""
    found = (text.filter(matches(text, pattern)) for text in texts(seen))
    return next((cells[0].as_py() for cells in found if len(cells)), None)
