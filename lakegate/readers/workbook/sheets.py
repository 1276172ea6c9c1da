"""Opens a workbook of any kind, and gives a sheet's rows as Python values."""

import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import dropwhile, islice
from threading import Lock
from typing import Any, BinaryIO
from zipfile import BadZipFile, ZipFile

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, PasswordError

from lakegate.contracts.reader_settings import CellRange
from lakegate.errors import UnreadableFile
from lakegate.readers.workbook import ods, xls, xlsb, xlsx
from lakegate.readers.workbook.addresses import column_letters
from lakegate.readers.workbook.merges import Merges
from lakegate.readers.workbook.package import LONG_TEXT, Package, Survey, Workbook
from lakegate.readers.workbook.size import TooLarge

NumberedRow = tuple[int, list[Any]]
_DAMAGE = (BadZipFile, CalamineError, zlib.error, EOFError, OSError, KeyError, ValueError, RuntimeError, SyntaxError)
_CUT_RECORDS = (IndexError, struct.error)
_WHOLE_WORKBOOK = Lock()
"""Or each thread that wants one sheet of an .xls or .ods would hold all of them at the same time."""


@dataclass(frozen=True)
class Sheet:
    cells: CalamineSheet
    survey: Survey
    long_texts: dict[str, str]
    """What the keys in its cells stand for."""
    has_short_texts: bool
    """Its rows need not be measured."""
    merges: Merges

    @property
    def left(self) -> int:
        """The first column that has a value, from 0."""
        return self.cells.start[1] if self.cells.start else 0

    def rows(self, area: CellRange) -> Iterator[NumberedRow]:
        """Those that are not blank, under the numbers that Excel shows, with "" for an empty cell."""
        left, width = self.left, self.cells.width
        rows: Iterator[list[Any]] = self.cells.iter_rows(preserve_errors=True) if self.cells.start else iter(())
        filled = (
            (number, row[-width:] if left else row)
            for number, row in islice(enumerate(rows, 1), area.last_row)
            if row[-1] != "" or row.count("") < len(row)
        )
        if not (self.long_texts or self.survey.corrections or self.merges or area.first_column or area.end_column):
            return dropwhile(lambda entry: entry[0] < (area.first_row or 0), filled)
        columns = slice(max((area.first_column or 0) - left, 0), area.end_column and max(area.end_column - left, 0))
        mended = ((number, row[columns]) for number, row in self.merges.filled(self._corrected(filled)))
        return ((number, row) for number, row in mended if number >= (area.first_row or 0) and row.count("") < len(row))

    def _corrected(self, rows: Iterator[NumberedRow]) -> Iterator[NumberedRow]:
        left, texts = self.left, self.long_texts
        for number, row in rows:
            row = [texts.get(cell, cell) if type(cell) is str else cell for cell in row] if texts else row
            self.survey.corrections.apply(number - 1, row, left)
            yield number, row


def sheet_names(book: Workbook) -> list[str]:
    """Of the sheets that have values."""
    with _opened(book) as package:
        if not package or package.kind == "ods":
            return [name for name, survey in _whole_surveys(book).items() if survey.height]
        if package.kind == "xlsx":
            return [name for name in package.sheets if xlsx.has_values(package, name)]
        return [name for name in xlsb.sheets(package) if xlsb.has_values(package, name)]


@lru_cache(maxsize=4096)
def survey_of(book: Workbook, name: str) -> Survey:
    with _opened(book) as package:
        if not package or package.kind == "ods":
            return _whole_surveys(book)[name]
        try:
            return xlsx.survey_sheet(package, name) if package.kind == "xlsx" else xlsb.survey_sheet(package, name)
        except TooLarge as error:
            # It is listed as one table and refused only when it is read, so the other sheets can still be loaded.
            return Survey(is_solid=True, refusal=error.problem)


@lru_cache(maxsize=1)
def load_sheet(book: Workbook, name: str) -> Sheet:
    load_sheet.cache_clear()  # or the last sheet would be held beside this one
    survey = survey_of(book, name)
    if survey.refusal:
        raise TooLarge(book.name, survey.refusal)
    with _opened(book) as package:
        if package and package.kind == "xlsx":
            file, texts = package.with_short_texts(survey.cells)
            has_short_texts = not texts and package.longest_text < 2 * LONG_TEXT
            sheet = Sheet(_cells(file, name, survey), survey, texts, has_short_texts, Merges())
        else:
            with nullcontext() if package and package.kind == "xlsb" else _WHOLE_WORKBOOK:
                sheet = Sheet(_cells(book.path.open("rb"), name, survey), survey, {}, False, Merges())
    ranges = sheet.cells.merged_cell_ranges if survey.merges is None else survey.merges
    if not (merges := Merges.of(ranges, sheet.left, sheet.cells.width)):
        return sheet
    amounts = merges.amounts(lambda: sheet.rows(CellRange()), {column - sheet.left for column in survey.amount_columns})
    if amounts:
        row, column = min((row, sheet.left + column) for column, row in amounts.items())
        warning = (
            f"Sheet {name!r} has numbers that are merged over several rows, the first in {column_letters(column + 1)}"
            f"{row}. Each is counted once: it is in the first of its rows, and the others are null."
        )
        survey = replace(survey, warnings=[*survey.warnings, warning])
    # A label of any length may fill many rows.
    return replace(sheet, survey=survey, has_short_texts=False, merges=replace(merges, counted_once=frozenset(amounts)))


def _cells(file: BinaryIO, name: str, survey: Survey) -> CalamineSheet:
    with file, CalamineWorkbook.from_filelike(file) as workbook:
        return workbook.get_sheet_by_name(name, load_merged_cells=survey.merges is None)


@lru_cache(maxsize=1)
def _whole_surveys(book: Workbook) -> dict[str, Survey]:
    """Of an .xls or .ods, whose sheets calamine loads all at once."""
    with _opened(book) as package:
        if package:
            return ods.survey_sheets(package)
        surveys = xls.survey_sheets(book)
        with _WHOLE_WORKBOOK, book.path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            return dict(zip(workbook.sheet_names, surveys, strict=True))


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
        if not isinstance(error, _DAMAGE + _CUT_RECORDS) and type(error).__name__ != "PanicException":
            raise
        remedy = "If it was cut off, fetch it again; if it is text under a workbook's name, set `reader: format`."
        raise UnreadableFile(book.name, f"It is not a readable workbook ({error}). {remedy}") from None
