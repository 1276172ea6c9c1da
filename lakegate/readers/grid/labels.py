"""Makes one name and one comment for each column from a header of several rows."""

from collections.abc import Sequence
from dataclasses import dataclass

from lakegate.readers.grid.evidence import (
    Row,
    filled,
    is_comment,
    is_missing,
    stands_for_a_value,
    usual_kind,
    value_kind,
    values_at,
)
from lakegate.readers.grid.top import Grid, letters
from lakegate.readers.grid.units import bare, is_units

_MOST_ROWS = 4


@dataclass(frozen=True)
class Header:
    rows: range
    """Its places among the grid's rows."""
    names: tuple[str, ...]
    comments: tuple[str | None, ...] = ()


def whole_header(grid: Grid, top: int, may_rise: bool, may_descend: bool) -> Header:
    """The row `top` with the groups above it, and the further names and the units beneath it."""
    rows, first, last = grid.rows, top, top + 1
    while may_rise and first and last - first < _MOST_ROWS and _is_groups(grid, first - 1):
        first -= 1
    end = len(rows) if may_descend else last
    while last < end and last - first < _MOST_ROWS and _completes(grid, rows[first:last], last):
        last += 1
    levels, units = rows[first:last], None
    while last < end and last - top < _MOST_ROWS and len(rows[last]) == len(rows[top]):
        if units is None and not is_comment(rows[last]) and is_units(_own(grid, last), grid.beneath(last)):
            units = rows[last]
        elif not _adds_details(grid, last, after_units=units is not None):
            break
        last += 1
    if last - first == 1:
        return Header(range(first, last), tuple(rows[top]))
    details = [row for row in rows[first + len(levels) : last] if row is not units]
    names = _names(levels)
    # Names that tell the columns apart need no group before them, and a table keeps the names that it has.
    for own in (row for row in reversed(levels) if len(levels) > 1):
        is_known = len(grid.known & letters(own)) > len(grid.known & letters(names))
        if is_known or (own is rows[top] and not grid.known >= letters(names) and _distinct(own) >= _distinct(names)):
            names = tuple(own)
            break
    columns = zip(_paths(levels), units or [""] * len(names), *details, strict=True)
    return Header(range(first, last), names, tuple(_comment([*path, *more], unit) for path, unit, *more in columns))


def _is_groups(grid: Grid, at: int) -> bool:
    """Whether a row has labels that each stand above some columns. A title stands alone in the first."""
    row, below = grid.rows[at], grid.rows[at + 1]
    if len(row) != len(below) or is_comment(row) or is_comment(below) or grid.is_set_apart(at) or not filled(row[1:]):
        return False
    if any(cell.strip().endswith(":") for cell in row):
        return False
    has_repeats = _distinct(below) < filled(below)
    is_pair = filled(row) == filled(row[:2]) == 2  # such as "Owner, Ann"
    is_spaced = not is_pair and 1 < filled(row) < len(row)
    names_first_column = bool(row[0].strip()) and not below[0].strip()
    return has_repeats or ((is_spaced or names_first_column) and not any(map(value_kind, row)))


def _completes(grid: Grid, levels: Sequence[Row], at: int) -> bool:
    """Whether a row tells apart columns of values that the rows above it leave unnamed or name alike."""
    row, names, beneath = grid.rows[at], _names(levels) if levels[1:] else levels[0], grid.beneath(at)
    if len(row) != len(names) or is_comment(row) or not grid.names_columns(at):
        return False
    typed = [position for position in range(len(row)) if usual_kind(values_at(position, beneath))]
    before, after = [names[position] for position in typed], _names([*levels, row])
    is_record = all(stands_for_a_value(row[position]) for position in typed)
    names_first_column = (
        len(typed) > 1 and not names[0].strip() and bool(row[0].strip()) and all(map(row.__getitem__, typed))
    )
    return not is_record and (
        names_first_column or _distinct([after[position] for position in typed]) > _distinct(before)
    )


def _adds_details(grid: Grid, at: int, after_units: bool) -> bool:
    """Whether a row has other words above the values, and lacks the first cell, which every record has."""
    row, beneath, weight = _own(grid, at), grid.beneath(at), grid.weigh(at)
    words = [cell for cell in row if not is_missing(cell)]
    if row[0].strip() or len(values_at(0, beneath)) < len(beneath) or any(map(value_kind, words)):
        return False
    is_above_values = weight.names == len(words) > 0 and not any(map(stands_for_a_value, words))
    return is_above_values and (after_units or len(words) > 1)


def _own(grid: Grid, at: int) -> list[str]:
    """A row without the names that reach down into it from the row above, as merged cells do."""
    above = grid.rows[at - 1]
    return [cell if cell != name else "" for cell, name in zip(grid.rows[at], above, strict=True)]


def _paths(levels: Sequence[Row]) -> list[list[str]]:
    """Each column's labels from the top down. A group's label reaches right, to the next one at its level or above."""
    paths: list[list[str]] = []
    reaching = [""] * len(levels)
    for column in zip(*levels, strict=True):
        labels = [cell.strip() for cell in column]
        own = next((level for level, label in enumerate(labels) if label), 0)
        reaching[own:] = labels[own:]
        paths.append(list(reaching))
        if not any(labels[own + 1 :]):  # with nothing beneath it, a label names its column alone
            reaching[own] = ""
    return [list(dict.fromkeys(filter(None, path))) for path in paths]


def _names(levels: Sequence[Row]) -> tuple[str, ...]:
    return tuple(map(" ".join, _paths(levels))) if levels[1:] else tuple(levels[0])


def _distinct(names: Row) -> int:
    return len({name.strip() for name in names} - {""})


def _comment(labels: Sequence[str], unit: str) -> str | None:
    text = " / ".join(dict.fromkeys(label.strip() for label in labels if label.strip()))
    return (text if is_missing(bare(unit.strip())) else f"{text} ({bare(unit.strip())})".strip()) or None
