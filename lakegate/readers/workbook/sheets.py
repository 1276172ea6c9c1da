"""Opens a workbook of any kind, and gives a sheet's rows as Python values."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import dropwhile, islice
from typing import Any, BinaryIO
from zipfile import BadZipFile, ZipFile

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, PasswordError

from lakegate.contracts.reader_settings import CellRange
from lakegate.errors import UnreadableFile
from lakegate.limits import MAX_SHEET_CELLS
from lakegate.readers.workbook import ods, xlsx
from lakegate.readers.workbook.package import LONG_TEXT, Package, Place, Survey, Workbook

NumberedRow = tuple[int, list[Any]]
_DAMAGE = (BadZipFile, CalamineError, zlib.error, EOFError, OSError, KeyError, ValueError, RuntimeError, SyntaxError)


@dataclass(frozen=True)
class Sheet:
    cells: CalamineSheet
    survey: Survey
    long_texts: dict[str, str]
    """What the keys in its cells stand for."""
    has_short_texts: bool
    """Its rows need not be measured."""

    @property
    def left(self) -> int:
        """The first column that has a value, from 0."""
        return self.cells.start[1] if self.cells.start else 0

    def rows(self, area: CellRange) -> Iterator[NumberedRow]:
        """Those that are not blank, under the numbers that Excel shows, with "" for an empty cell."""
        left, width = self.left, self.cells.width
        rows: Iterator[list[Any]] = self.cells.iter_rows(preserve_errors=True) if self.cells.start else iter(())
        filled = (
            (number, row[-width:])
            for number, row in islice(enumerate(rows, 1), area.last_row)
            if row[-1] != "" or row.count("") < len(row)
        )
        merges = self.cells.merged_cell_ranges if self.survey.merges is None else self.survey.merges
        if not (self.long_texts or self.survey.corrections or merges or area.first_column or area.end_column):
            return dropwhile(lambda entry: entry[0] < (area.first_row or 0), filled)
        columns = slice(max((area.first_column or 0) - left, 0), area.end_column and max(area.end_column - left, 0))
        mended = ((number, row[columns]) for number, row in self._mended(filled, merges))
        return ((number, row) for number, row in mended if number >= (area.first_row or 0) and row.count("") < len(row))

    def _mended(self, rows: Iterator[NumberedRow], merges: list[tuple[Place, Place]]) -> Iterator[NumberedRow]:
        """Each row that a merged cell spans gets its value once, in the first of the merged columns."""
        left, texts = self.left, self.long_texts
        starting: dict[int, list[tuple[int, int]]] = {}
        for (top, column), (bottom, _) in merges:
            if bottom > top and 0 <= column - left < self.cells.width:
                starting.setdefault(top + 1, []).append((column - left, bottom + 1))
        spanning: dict[int, tuple[int, Any]] = {}
        for number, row in rows:
            row = [texts.get(cell, cell) if type(cell) is str else cell for cell in row] if texts else row
            for column, text in self.survey.corrections.get(number - 1, {}).items():
                row[column - left] = text
            spanning = {column: (last, value) for column, (last, value) in spanning.items() if last >= number}
            spanning |= {column: (last, row[column]) for column, last in starting.get(number, ())}
            for column, (_, value) in spanning.items():
                row[column] = value if row[column] == "" else row[column]
            yield number, row


def sheet_names(book: Workbook) -> list[str]:
    """Of the sheets that have values."""
    with _opened(book) as package:
        if package and package.kind == "ods":
            return [name for name, survey in _ods_surveys(book).items() if survey.height]
        if package and package.kind == "xlsx":
            return [name for name in package.sheets if xlsx.has_values(package, name)]
        with book.path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            sheets = (workbook.get_sheet_by_name(name, load_merged_cells=False) for name in workbook.sheet_names)
            return [sheet.name for sheet in sheets if sheet.start]


@lru_cache(maxsize=4)
def survey_of(book: Workbook, name: str) -> Survey:
    with _opened(book) as package:
        if package and package.kind == "ods":
            return _ods_surveys(book)[name]
        return xlsx.survey_sheet(package, name) if package and package.kind == "xlsx" else Survey()


@lru_cache(maxsize=1)
def load_sheet(book: Workbook, name: str) -> Sheet:
    survey = survey_of(book, name)
    with _opened(book) as package:
        # calamine loads all the sheets of an OpenDocument workbook at once.
        for own, extent in _ods_surveys(book).items() if package and package.kind == "ods" else [(name, survey)]:
            if extent.height * extent.width > MAX_SHEET_CELLS:
                raise UnreadableFile(
                    book.name,
                    f"Sheet {own!r} spans at least {extent.height:,} rows by {extent.width:,} columns, past the limit "
                    f"of {MAX_SHEET_CELLS:,} cells. Delete any stray cells far from the table, or save it as CSV.",
                )
        if not package or package.kind != "xlsx":
            return Sheet(_cells(book.path.open("rb"), name, survey), survey, {}, has_short_texts=False)
        file, texts = package.with_short_texts(survey.height * survey.width)
        return Sheet(_cells(file, name, survey), survey, texts, package.longest_text < 2 * LONG_TEXT)


def _cells(file: BinaryIO, name: str, survey: Survey) -> CalamineSheet:
    with file, CalamineWorkbook.from_filelike(file) as workbook:
        return workbook.get_sheet_by_name(name, load_merged_cells=survey.merges is None)


@lru_cache(maxsize=1)
def _ods_surveys(book: Workbook) -> dict[str, Survey]:
    with _opened(book) as package:
        return ods.survey_sheets(package) if package else {}


@contextmanager
def _opened(book: Workbook) -> Iterator[Package | None]:
    """The workbook's archive, or None for the binary format of Excel 97. Whatever fails inside is named as damage."""
    try:
        with book.path.open("rb") as file:
            if file.read(4) == b"\xd0\xcf\x11\xe0":
                yield None
            else:
                with ZipFile(file) as archive:
                    yield Package(book, archive)
    except PasswordError:
        raise UnreadableFile(book.name, "It has a password. Save it without one.") from None
    except BaseException as error:
        # On some damaged files calamine panics, which is no Exception and has no class to import.
        if not isinstance(error, _DAMAGE) and type(error).__name__ != "PanicException":
            raise
        remedy = "If it was cut off, fetch it again; if it is text under a workbook's name, set `reader: format`."
        raise UnreadableFile(book.name, f"It is not a readable workbook ({error}). {remedy}") from None
