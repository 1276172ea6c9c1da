"""The part of a file's grid that one screen shows."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xlsxwriter.utility import xl_col_to_name

from lakegate.automation.grids.layout import SentSheet, grid_of
from lakegate.automation.grids.marks import Mark, cell_text, marks_of
from lakegate.automation.grids.reading import ReadSheet
from lakegate.faults import Fault
from lakegate.sources.feedback_marks import LEFT_OUT

_STRETCH_LINES = 1_100_000
_RECORDS, _MOST_ROWS, _COLUMNS, _LONGEST = 40, 200, 60, 300


class Cell(NamedTuple):
    text: str
    needs: Sequence[str]
    is_here: bool
    is_hidden: bool


class Row(NamedTuple):
    line: int | None
    kind: str
    """header, record, or what a skipped line is."""
    cells: Sequence[Cell]
    needs: Sequence[str]
    """Of the faults that are in no one cell."""
    is_here: bool


@dataclass(frozen=True)
class Window:
    letters: Sequence[str]
    rows: Sequence[Row]
    earlier: int | None
    later: int | None
    """A line of the screens before and after it."""
    left: int | None
    right: int | None
    """Likewise a column."""
    hidden: Sequence[str]


def stretch_of(line: int) -> range:
    """The lines that are kept in memory together with this one."""
    start = line // _STRETCH_LINES * _STRETCH_LINES
    return range(start, start + _STRETCH_LINES)


def window_of(
    sheet: ReadSheet, faults: Sequence[Fault], line: int, column: int | None, here: Fault | int | None
) -> Window:
    """Around a line. `here` is the fault or the line to point out."""
    lines, has_later = _lines_around(sheet, line)
    units = {one.unit.shown for one in sheet.units}
    faults = [fault for fault in faults if fault.file in units and (not fault.line or fault.line in lines)]
    grid = grid_of(sheet, faults, lines)
    marks = list(marks_of(faults, [grid], True))
    current = next((mark for mark, fault in zip(marks, faults, strict=True) if fault is here), None)
    shown = list(_rows_in(grid, lines))[:_MOST_ROWS]
    width = max((len(grid.rows.get(row, ())) for row, _ in shown), default=0)
    first = (column if column is not None else (current and current.column) or 0) // _COLUMNS * _COLUMNS
    columns = range(first, min(first + _COLUMNS, width))
    return Window(
        [xl_col_to_name(place) for place in columns],
        [_row(grid, row, own, columns, marks, current, here) for row, own in shown],
        lines.start - 1 if lines.start > 1 else None,
        lines.stop if has_later else None,
        first - 1 if first else None,
        columns.stop if columns.stop < width else None,
        sorted(grid.left_out),
    )


def _lines_around(sheet: ReadSheet, line: int) -> tuple[range, bool]:
    stretch, starts = stretch_of(line), sheet.lines
    low, high = starts.searchsorted([stretch.start, stretch.stop])
    own = starts[low:high]
    first = max(0, int(own.searchsorted(line, "right")) - 1) // _RECORDS * _RECORDS
    has_more = first + _RECORDS < len(own)
    start, stop = own[first] if first else stretch.start, own[first + _RECORDS] if has_more else stretch.stop
    return range(int(start), max(int(stop), int(start) + 1)), has_more or bool(high < len(starts))


def _rows_in(grid: SentSheet, lines: range) -> Iterator[tuple[int, int | None]]:
    """Each row with its line. The header is on every screen, and has no line in a format without one."""
    line_of = {row: line for placed in grid.units.values() for line, row in placed.rows.items()}
    headings, keeps_lines = grid.headings, all(row == line for row, line in line_of.items())
    for row in sorted(grid.rows.keys() | grid.skipped.keys()):
        if row in headings:
            yield row, row if keeps_lines else None
        elif line_of.get(row, row) in lines:
            yield row, line_of.get(row, row)


def _row(
    grid: SentSheet,
    row: int,
    line: int | None,
    columns: range,
    marks: Sequence[Mark],
    current: Mark | None,
    here: object,
) -> Row:
    needs, values = defaultdict[int | None, list[str]](list), grid.rows.get(row, [])
    for mark in (mark for mark in marks if mark.row == row):
        needs[mark.column].append(mark.needed)
    is_current, cells = bool(current and current.row == row), []
    for place in columns:
        text = cell_text(values[place]) if place < len(values) else ""
        is_here = bool(is_current and current and current.column == place)
        cells.append(Cell(text[:_LONGEST] + "…" * (len(text) > _LONGEST), needs[place], is_here, text == LEFT_OUT))
    kind = "header" if row in grid.headings else grid.skipped.get(row, "record")
    is_here = (is_current and not any(cell.is_here for cell in cells)) or (line is not None and here == line)
    return Row(line, kind, cells, needs[None], is_here)
