"""Opens a workbook of any kind, and gives a sheet's rows as Python values."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile, ZipFile

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, PasswordError

from lakegate.contracts.reader_settings import CellRange
from lakegate.errors import UnreadableFile
from lakegate.limits import MAX_SHEET_CELLS
from lakegate.readers.chunks import Input
from lakegate.readers.workbook import ods, xlsx
from lakegate.readers.workbook.package import LONG_TEXT, Package
from lakegate.readers.workbook.survey import Survey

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
        left, width, texts, corrections = self.left, self.cells.width, self.long_texts, self.survey.corrections
        columns = slice(max((area.first_column or 0) - left, 0), area.end_column and max(area.end_column - left, 0))
        merges: dict[int, list[tuple[int, int]]] = {}
        for (top, column), (bottom, _) in (
            self.cells.merged_cell_ranges if self.survey.merges is None else self.survey.merges
        ):
            if bottom > top and left <= column < left + width:
                merges.setdefault(top, []).append((column - left, bottom))
        merged: dict[int, tuple[int, Any]] = {}
        rows: Iterator[list[Any]] = self.cells.iter_rows(preserve_errors=True) if self.cells.start else iter(())
        if not (texts or corrections or merges or area.first_column or area.end_column):
            numbered = islice(enumerate(rows, 1), (area.first_row or 1) - 1, area.last_row)
            yield from ((number, row[-width:]) for number, row in numbered if row[-1] != "" or row.count("") < len(row))
            return
        for index, row in enumerate(rows):
            if index == area.last_row:
                return
            if row.count("") == len(row):
                continue
            row = [texts.get(cell, cell) if type(cell) is str else cell for cell in row] if texts else row
            for column, text in corrections.get(index, {}).items():
                row[column - left - width] = text
            if merges:
                # Each row gets the value once, in the first of the merged columns.
                merged = {column: kept for column, kept in merged.items() if kept[0] >= index}
                merged |= {column: (bottom, row[column - width]) for column, bottom in merges.get(index, ())}
                for column, (_, value) in merged.items():
                    row[column - width] = value if row[column - width] == "" else row[column - width]
            if index + 1 >= (area.first_row or 0) and (own := row[-width:][columns]).count("") < len(own):
                yield index + 1, own


class Workbook(NamedTuple):
    """Known by its file, so that what was learned while it was listed and sampled serves its full reading."""

    name: str
    path: Path
    stamp: tuple[int, int]

    @classmethod
    def of(cls, source: Input) -> "Workbook":
        status = source.path.stat()
        return cls(source.name, source.path, (status.st_size, status.st_mtime_ns))


def sheet_names(book: Workbook) -> list[str]:
    """Of the sheets that have values."""
    with _opened(book) as package:
        if package and ods.CONTENT in package.archive.namelist():
            return [name for name, survey in _ods_surveys(book).items() if survey.height]
        if package and package.main.endswith(".xml"):
            return [name for name in package.sheets if xlsx.has_values(package, name)]
        with book.path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            return [
                name for name in workbook.sheet_names if workbook.get_sheet_by_name(name, load_merged_cells=False).start
            ]


@lru_cache(maxsize=4)
def survey_of(book: Workbook, name: str) -> Survey:
    with _opened(book) as package:
        if package and ods.CONTENT in package.archive.namelist():
            return _ods_surveys(book)[name]
        return xlsx.survey_sheet(package, name) if package and package.main.endswith(".xml") else Survey()


@lru_cache(maxsize=1)
def load_sheet(book: Workbook, name: str) -> Sheet:
    survey = survey_of(book, name)
    with _opened(book) as package:
        is_ods = package and ods.CONTENT in package.archive.namelist()
        # calamine loads all the sheets of an OpenDocument workbook at once.
        for own, extent in _ods_surveys(book).items() if is_ods else [(name, survey)]:
            if extent.height * extent.width > MAX_SHEET_CELLS:
                raise UnreadableFile(
                    book.name,
                    f"Sheet {own!r} spans at least {extent.height:,} rows by {extent.width:,} columns, past the limit "
                    f"of {MAX_SHEET_CELLS:,} cells. Delete any stray cells far from the table, or save it as CSV.",
                )
        is_xlsx = package and not is_ods and package.main.endswith(".xml")
        file, texts = (
            package.with_short_texts(survey.height * survey.width)
            if package and is_xlsx
            else (book.path.open("rb"), {})
        )
        is_short = bool(package and is_xlsx and package.longest_text < 2 * LONG_TEXT)
        with file, CalamineWorkbook.from_filelike(file) as workbook:
            return Sheet(
                workbook.get_sheet_by_name(name, load_merged_cells=survey.merges is None), survey, texts, is_short
            )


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
                    yield Package(Input(book.name, book.path), archive)
    except PasswordError:
        raise UnreadableFile(book.name, "It has a password. Save it without one.") from None
    except BaseException as error:
        # On some damaged files calamine panics, which is no Exception and has no class to import.
        if not isinstance(error, _DAMAGE) and type(error).__name__ != "PanicException":
            raise
        remedy = "If it was cut off, fetch it again; if it is text under a workbook's name, set `reader: format`."
        raise UnreadableFile(book.name, f"It is not a readable workbook ({error}). {remedy}") from None
