"""Fits a header to the records beneath it, where a program wrote them with different numbers of fields."""

import re
from collections.abc import Sequence
from itertools import pairwise, starmap
from typing import NamedTuple

from lakegate.readers.chunks import Input
from lakegate.readers.delimited.dialect import NO_SEPARATOR
from lakegate.readers.delimited.grammar import TrialReading
from lakegate.readers.grid.evidence import Look, Row, is_comment, is_missing, look_of, usual_kind, value_kind, values_at
from lakegate.readers.grid.header import Layout

_TIME_WORD = re.compile("date|time|year|month|day|period", re.IGNORECASE)
_TIME = re.compile(r"\d{4}[-/]\d\d|\d\d?[-/.]\d\d?[-/.]\d\d")


class Shape(NamedTuple):
    headers: tuple[str, ...]
    """One for each field of a record."""
    ends_in_separator: bool = False
    """The last field has no name, and is a column only where it has a value."""
    least_fields: int | None = None
    """Of a record that leaves off its empty last fields, if records do."""
    warnings: tuple[str, ...] = ()
    last_looks: frozenset[Look] = frozenset()
    """Of the last column's cells. A short record that ends in such a cell may lack a field in its middle instead."""

    def pads(self, fields: int, last_cell: str) -> bool:
        """Whether a record with another number of fields is to be filled with nulls."""
        is_short = self.least_fields is not None and self.least_fields <= fields < len(self.headers)
        return is_short and not (self.last_looks and last_cell and look_of(last_cell) in self.last_looks)


def find_shape(source: Input, reading: TrialReading, layout: Layout) -> Shape:
    headers, known, settings = layout.headers, source.known_columns, source.settings
    is_even = len(reading.even) == len(reading.records) and len(reading.even[0].cells) == len(headers)
    if is_even and headers[-1] and not settings.range and not settings.pad_rows:
        return Shape(headers)
    records = [record.cells for record in reading.records[layout.first_data_row :]]
    rows = [row for row in records if any(row) and (len(row) > 1 or len(headers) == 1) and not is_comment(row)]
    widths = set(map(len, rows))
    if (columns := settings.area.columns) != slice(None):
        width = max(len(reading.even[0].cells) if reading.even else 0, (columns.start or 0) + len(headers))
        return Shape((("",) * (columns.start or 0) + headers + ("",) * width)[:width], least_fields=1)
    if widths == {len(headers) - 1} and not headers[-1].strip():
        return Shape(headers[:-1])
    if widths == {len(headers) + 1} and reading.dialect.separator != NO_SEPARATOR:
        if not any(row[-1] for row in rows):
            headers = (*headers, "")
        elif _has_row_names(reading, rows) and not _names_first_column(headers[0], rows):
            warning = "The header is one name short, so the first column is taken for row names, as R writes them."
            return Shape(("", *headers), warnings=(f"{warning} If that is wrong, add the missing name to the file.",))
    is_spare = [not name and not values_at(at, rows) for at, name in enumerate(headers[-2:], len(headers) - 2)]
    # A spreadsheet fills blank rows with separators too, and its empty columns are columns.
    is_sheet = any(record.cells[1:] and not any(record.cells) for record in reading.records[: layout.first_data_row])
    if is_spare == [False, True] and not is_sheet and len(known) != len(headers):
        is_known = not layout.header_rows and len(known) == len(headers) - 1
        return Shape((*known, "") if is_known else headers, True, 1 if settings.pad_rows else None)
    if settings.pad_rows is not None:
        return Shape(headers, least_fields=1 if settings.pad_rows else None)
    if widths - {len(headers)} and layout.header_rows and (whole := _whole_among_short(reading, rows, len(headers))):
        lone = sum(len(row) == 1 and bool(row[0].strip()) and not is_comment(row) for row in records)
        # A program that writes empty fields in the middle of a row leaves off only those at its end.
        keeps_places = any(not cell for row in whole for cell in row[1:])
        looks = frozenset() if keeps_places else frozenset(look_of(row[-1]) for row in whole)
        shape = Shape(headers, least_fields=1 if lone > 2 else 2, last_looks=looks)
        if all(shape.pads(len(row), row[-1]) for row in rows if len(row) < len(headers)):
            warning = (
                "Many rows end early, so their last fields are null. To reject them, set `reader: pad_rows: false`."
            )
            return shape._replace(warnings=(warning,))
        warning = "Many rows are short, and may lack a field in their middle, so they are rejected."
        return Shape(headers, warnings=(f"{warning} If they only end early, set `reader: pad_rows: true`.",))
    return Shape(headers)


def _has_row_names(reading: TrialReading, rows: Sequence[Row]) -> bool:
    if len({row[0] for row in rows}) < len(rows) or len(rows) < 2:
        return False
    if reading.dialect.separator != "," or all(reading.text[record.start] == ord('"') for record in reading.table):
        return True
    # A comma in every record may as well be a decimal comma, or part of "Lee, Ann".
    has_cut_text = any(cell.startswith(" ") for row in rows for cell in row)
    columns = list(zip(*rows, strict=True))
    is_counts = all(cell.isdecimal() for cell in columns[0])
    return not (has_cut_text or is_counts or any(starmap(_may_be_one_number, pairwise(columns))))


def _names_first_column(header: str, rows: Sequence[Row]) -> bool:
    """Whether `Date` stands above dates, so that the name which is missing cannot be the first."""
    return bool(_TIME_WORD.search(header)) and all(_TIME.match(row[0]) and not _TIME.match(row[1]) for row in rows)


def _may_be_one_number(left: Sequence[str], right: Sequence[str]) -> bool:
    """Whether two columns may be the halves of amounts such as 12,50 or 1,250."""
    if not all(cell.lstrip("-").isdecimal() for cell in (*left, *right)):
        return False
    is_thousands = all(len(cell) == 3 for cell in right) and all(len(cell.lstrip("-")) <= 3 for cell in left)
    return is_thousands or all(len(cell) <= 2 for cell in right)


def _whole_among_short(reading: TrialReading, rows: Sequence[Row], width: int) -> Sequence[Row]:
    """The whole rows, if none ends in an empty field, and many others are short and line up with them."""
    short = [row for row in rows if len(row) < width]
    whole: Sequence[Row] = [row for row in rows if len(row) == width]
    if not whole:
        later = reading.dialect.strict(reading.text[reading.records[-1].end :]).decode(errors="replace").splitlines()
        whole = [row for row in (line.split(reading.dialect.delimiter) for line in later) if len(row) == width]
    # Rows that are as often too long as too short are damaged.
    least = max(2, len(rows) / 5, sum(len(row) > width for row in rows) + 1)
    if len(short) < least or not whole or not all(row[-1] for row in whole):
        return ()
    kinds = [usual_kind(values_at(at, whole)) for at in range(width)]
    misfits = (
        any(value_kind(cell) != kind for cell, kind in zip(row, kinds, strict=False) if not is_missing(cell))
        for row in short
    )
    return whole if sum(misfits) <= len(short) / 5 else ()
