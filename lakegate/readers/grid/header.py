"""Finds the header, if there is one, among the first rows of a grid of text cells: a CSV file or a sheet."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from lakegate.contracts.reader_settings import ReaderSettings
from lakegate.readers.chunks import DeclaredColumn, DeclaredTable, Notes
from lakegate.readers.grid.evidence import (
    Row,
    filled,
    is_comment,
    is_missing,
    is_rule,
    shown,
    stands_for_a_value,
    starts_plainly,
    usual_kind,
    value_kind,
    values_at,
)
from lakegate.readers.grid.top import Grid, letters
from lakegate.readers.grid.units import bare, is_units
from lakegate.readers.passed_over import LONG_HEADER, PassedOver

_MOST_ROWS = 4
_Comments = tuple[str | None, ...]


@dataclass(frozen=True)
class Layout:
    """Rows are given by their places in the grid."""

    headers: tuple[str, ...]
    """Without a header: the known columns if their number fits, or else empty strings."""
    first_data_row: int
    header_rows: tuple[int, ...] = ()
    passed_over: Mapping[int, str] = field(default_factory=dict)
    """What each row above the data is, unless it is blank or the header."""
    warnings: tuple[str, ...] = ()
    comments: _Comments = ()
    """For a header of several rows, each column's labels and unit."""

    def notes(self, lines: Sequence[int], noun: str) -> Notes:
        """`lines` has the line, or the row in its sheet, of each row above the data."""
        header, passed_over = "none", [PassedOver(lines[at], lines[at], kind) for at, kind in self.passed_over.items()]
        if len(self.header_rows) > 1:
            first, last = lines[self.header_rows[0]], lines[self.header_rows[-1]]
            header = f"{noun}s {first}-{last}"
            passed_over.append(PassedOver(first, last, LONG_HEADER))
        elif self.header_rows:
            header = f"{noun} {lines[self.header_rows[0]]}"
        described = zip(self.headers, self.comments, strict=False)
        columns = [DeclaredColumn(name, None, description=None if text == name else text) for name, text in described]
        declared = DeclaredTable("", tuple(columns)) if columns else None
        return Notes({"header": header}, self.warnings, declared, tuple(passed_over))


def find_header(rows: Sequence[Row], settings: ReaderSettings, known_columns: Sequence[str]) -> Layout:
    """Rows may be ragged or padded, with "" for an empty cell. Those above a stated first row are left out already."""
    if settings.header is not False and starts_plainly(rows):
        return Layout(tuple(rows[0]), 1, (0,))
    grid = Grid(rows, known_columns)
    if not grid.rows:
        return Layout((), len(rows))
    is_stated = settings.area.first_row is not None
    top = 0 if is_stated else grid.past_comments() if settings.header is False else grid.top()
    has_header, doubt = grid.judge(top) if settings.header is None else (settings.header, None)
    warnings, named, first_data_row = [doubt] if doubt else [], range(top, top), grid.positions[top]
    names: Row = known_columns if len(known_columns) == grid.width else ("",) * grid.width
    comments: _Comments = ()
    if has_header:
        named, names, comments = _whole_header(grid, top, may_rise=not is_stated, may_descend=not settings.header)
        end = named.stop
        # A header that is itself a comment may have more comments beneath it, such as the columns' types.
        while is_comment(grid.rows[end - 1]) and grid.names_columns(end) and is_comment(grid.rows[end]):
            end += 1
        if (below := grid.weigh(end)).names and below.typed_columns > 1 and not any(map(value_kind, grid.rows[end])):
            warnings.append(
                f"{shown(grid.rows[end])} is read as a record, though it has words where the others have values. "
                "If it is the header, say so with `reader: skip_rows`."
            )
        first_data_row = grid.positions[end - 1] + 1
        if first_data_row < len(rows) and is_rule(rows[first_data_row]):
            first_data_row += 1
    if doubtful := [grid.rows[at] for at in range(named.start) if grid.might_be_record(at)]:
        warnings.append(
            f"Passed over {len(doubtful)} row(s) as titles, first {shown(doubtful[0])}. "
            "If that is wrong, set `reader: skip_rows`."
        )
    header_rows = tuple(grid.positions[at] for at in named)
    above = {at: _kind(rows[at]) for at in range(first_data_row) if at not in header_rows and "".join(rows[at]).strip()}
    return Layout(tuple(names), first_data_row, header_rows, above, tuple(warnings), comments)


def _kind(row: Row) -> str:
    return "ruled line" if is_rule(row) else "comment" if is_comment(row) else "title"


def _whole_header(grid: Grid, top: int, may_rise: bool, may_descend: bool) -> tuple[range, Row, _Comments]:
    """The rows, names and comments of `top` with the groups above it, and further names and units beneath it."""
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
        return range(first, last), rows[top], ()
    details = [row for row in rows[first + len(levels) : last] if row is not units]
    names = _names(levels)
    # Names that tell the columns apart need no group before them, and a table keeps the names that it has.
    for own in (row for row in reversed(levels) if len(levels) > 1):
        is_known = len(grid.known & letters(own)) > len(grid.known & letters(names))
        if is_known or (own is rows[top] and not grid.known >= letters(names) and _distinct(own) >= _distinct(names)):
            names = tuple(own)
            break
    columns = zip(_paths(levels), units or [""] * len(names), *details, strict=True)
    return range(first, last), names, tuple(_comment([*path, *more], unit) for path, unit, *more in columns)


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
    names_first_column = not names[0].strip() and bool(row[0].strip())
    names_the_values = len(typed) > 1 and all(row[position] for position in typed)
    tells_more_apart = _distinct([after[position] for position in typed]) > _distinct(before)
    return not is_record and (tells_more_apart or (names_first_column and names_the_values))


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
