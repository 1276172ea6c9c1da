"""Writes the workbook: a sheet that lists the faults, and then the sender's own sheets with each fault marked."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Any

import xlsxwriter
from xlsxwriter.utility import xl_rowcol_to_cell

from lakegate.automation.grids.layout import SentSheet
from lakegate.automation.grids.marks import Mark, cell_text
from lakegate.export.workbook import LONGEST_CELL, MOST_COLUMNS, MOST_ROWS, write_text
from lakegate.sources.feedback_marks import LEFT_OUT

_FORMATS = {str: "@", date: "yyyy-mm-dd", datetime: "yyyy-mm-dd hh:mm:ss", time: "hh:mm:ss", timedelta: "[h]:mm:ss"}
_MARKED = {"bg_color": "#FFC7CE", "bold": True, "border": 2}
_HEADINGS = {"Sheet": 16, "Cell": 8, "Row": 7, "Column": 22, "You sent": 26, "What is needed": 80}


def fits(grid: SentSheet) -> bool:
    cells = (cell for row in grid.rows.values() for cell in row if isinstance(cell, str))
    is_small = max(grid.rows, default=0) <= MOST_ROWS and all(len(row) <= MOST_COLUMNS for row in grid.rows.values())
    return is_small and all(len(cell) <= LONGEST_CELL for cell in cells)


def write_workbook(
    path: Path, name: str, notes: Sequence[str], marks: Sequence[Mark], grids: Sequence[SentSheet]
) -> None:
    with xlsxwriter.Workbook(path, {"constant_memory": True, "nan_inf_to_errors": True}) as book:
        writer = _Writer(book)
        writer.list_faults(name, notes, marks)
        for grid in grids:
            writer.copy(grid, [mark for mark in marks if mark.grid is grid and mark.row in grid.rows])


class _Writer:
    def __init__(self, book: Any) -> None:
        self._book, self._bold = book, book.add_format({"bold": True})
        self._styles = {
            (kind, is_marked): book.add_format(
                {"num_format": _FORMATS.get(kind, "General")} | (_MARKED if is_marked else {})
            )
            for kind in (*_FORMATS, float)
            for is_marked in (False, True)
        }

    def list_faults(self, name: str, notes: Sequence[str], marks: Sequence[Mark]) -> None:
        sheet = self._book.add_worksheet(name)
        for row, note in enumerate(notes):
            write_text(sheet, row, 0, note, None if row else self._bold)
        for column, (heading, width) in enumerate(_HEADINGS.items()):
            sheet.set_column(column, column, width)
            write_text(sheet, len(notes) + 1, column, heading, self._bold)
        for row, mark in enumerate(marks, len(notes) + 2):
            cell = xl_rowcol_to_cell(mark.row - 1, mark.column) if mark.row and mark.column is not None else ""
            texts = (mark.grid.name if mark.grid else "", cell, "", mark.header, mark.sent, mark.needed)
            for column, text in enumerate(texts):
                if column == 2 and mark.row:
                    sheet.write_number(row, column, mark.row)
                elif text:
                    write_text(sheet, row, column, text[:LONGEST_CELL], None)

    def copy(self, grid: SentSheet, marks: Sequence[Mark]) -> None:
        sheet, needs = self._book.add_worksheet(grid.name), defaultdict[int, dict[int, list[str]]](dict)
        left = min((place for placed in grid.units.values() for place in placed.headers), default=0)
        for mark in marks:
            needs[mark.row or 0].setdefault(left if mark.column is None else mark.column, []).append(mark.needed)
        sheet.set_column(0, max(max(map(len, grid.rows.values()), default=1), 1) - 1, 16)
        for number in sorted(grid.rows):
            cells = dict.fromkeys(needs[number], "") | dict(enumerate(grid.rows[number]))
            for column, cell in cells.items():
                self._write(sheet, number - 1, column, cell, column in needs[number])
            for column, texts in needs.pop(number).items():
                sheet.write_comment(number - 1, column, "\n".join(dict.fromkeys(texts)), {"width": 280, "height": 110})

    def _write(self, sheet: Any, row: int, column: int, cell: Any, is_marked: bool) -> None:
        is_early = isinstance(cell, date) and cell.year < 1901  # Excel's calendar begins in 1900, and with a mistake
        if type(cell) in (date, datetime, time, timedelta) and not is_early:
            sheet.write_datetime(row, column, cell, self._styles[type(cell), is_marked])
        elif type(cell) is bool:
            sheet.write_boolean(row, column, cell, self._styles[float, is_marked])
        elif type(cell) in (int, float) and float(f"{cell:.16G}") == cell:  # XlsxWriter keeps 16 digits
            sheet.write_number(row, column, cell, self._styles[float, is_marked])
        elif text := cell_text(cell):
            write_text(sheet, row, column, text, self._styles[str, is_marked])
        elif is_marked:
            sheet.write_blank(row, column, None, self._styles[str, True])


def notes_for(file: str, count: int, more: int, grids: Sequence[SentSheet]) -> list[str]:
    notes = [f"{file}: {count + more:,} thing{'s' * (count + more != 1)} to correct"]
    if grids:
        notes.append(
            "Your rows are on the sheets that follow. Each faulty cell is framed, and its note says what is needed."
        )
        notes.append("Please correct them there, and send this workbook back. You can leave this sheet as it is.")
    else:
        notes.append("Please correct your own file, and send it again.")
    if hidden := sorted({header for grid in grids for header in grid.left_out}):
        notes.append(f"Where a cell says {LEFT_OUT}, please copy it back in from your own file: {', '.join(hidden)}.")
    return notes + [f"The first {count:,} are listed. The others are of the same kinds."] * bool(more)
