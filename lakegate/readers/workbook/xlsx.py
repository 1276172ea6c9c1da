"""Surveys a sheet of an .xlsx workbook: its extent, and the cells whose stored value is not what they mean."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import groupby
from operator import itemgetter

from lakegate.contracts.reader_settings import column_number
from lakegate.cores import made_ahead
from lakegate.readers.encoding import has_match
from lakegate.readers.workbook.addresses import filled_cells, with_addresses
from lakegate.readers.workbook.corrections import (
    BUILT_IN_FORMATS,
    CorrectedColumns,
    Correction,
    correction_for,
    shows_amount,
    shows_date,
)
from lakegate.readers.workbook.package import Package, Survey
from lakegate.readers.workbook.size import Held

_FIRST_BYTES = 2**14
_FEW_LETTERS = 200
_VALUE = re.compile(rb"<(?:\w+:)?(?:v|t)(?: [^>]*)?(?<!/)>[^<]")
_STYLED_NUMBER = rb"""c r="([A-Z]+)(\d+)"(?![^>]* t=["'][^n])[^>]*? s=["'](%b)["'][^>]*(?<!/)>(?!</)"""
_ADDRESS = re.compile(rb""" r=["']([A-Z]{1,8})(\d+)""")
_FORMULA = rb"<(?:\w+:)?f\b[^>]*?(?:/>|>[^<]*</(?:\w+:)?f>)"
_RESULT = re.compile(rb"<(?:/(?:\w+:)?f>|(?:\w+:)?f [^>]*/>)\s*(?:<(?:\w+:)?v>([^<]*))?")


def has_values(package: Package, sheet: str) -> bool:
    return any(_VALUE.search(block) for block in package.blocks(package.sheets[sheet], _FIRST_BYTES))


def survey_sheet(package: Package, sheet: str) -> Survey:
    survey, held, formats = Survey(merges=[]), Held(package.book), _formats(package)
    corrections = {style: correction for style, code in formats.items() if (correction := correction_for(code))}
    dates = [style for style, code in formats.items() if shows_date(code)]
    rows: set[int] = set()
    columns: set[int] = set()
    formulas, no_dates, first, last = _Formulas(), [], 2**63, 0
    is_1904 = any(item.get("date1904") in ("1", "true") for item in package.tree(package.main).iter("{*}workbookPr"))
    # A sheet's own statement of its size is often wrong, so the cells are looked at.
    for block in made_ahead(with_addresses(package.blocks(package.sheets[sheet]))):
        filled_rows, filled_columns = filled_cells(block)
        rows.update(filled_rows)
        columns.update(filled_columns)
        if rows and columns:
            first, last = min([first, *filled_rows]), max([last, *filled_rows])
            survey.height, survey.width = last - first + 1, max(columns) - min(columns) + 1
            held.check(sheet, survey)
            held.check(sheet, Survey(height=last, width=1))  # the rows above the first are counted through
        survey.merges = None if _has(block, b"mergeCell") else survey.merges
        for row, corrected in _corrected_rows(block, corrections):
            survey.corrections.add(range(row, row + 1), corrected)
        unreal = list(_styled(block, dates, rb"-[^<]+" + rb"|60(?:\.\d*)?" * (not is_1904)))
        survey.corrections.replace((row, at, text if text[0] == "-" else "1900-02-29") for row, at, text in unreal)
        no_dates += [row + 1 for row, _, _ in unreal]
        formulas.count(block)
    survey.is_solid = (len(rows), len(columns)) == (survey.height, survey.width)
    if survey.merges is None and (amounts := [style for style, code in formats.items() if shows_amount(code)]):
        blocks = with_addresses(package.blocks(package.sheets[sheet]))
        found = {letters for block in blocks for letters, _, _ in _styled_numbers(block, amounts)}
        survey.amount_columns = {column_number(letters.decode()) - 1 for letters in found}
    without_result = formulas.without_result
    if formulas.zeros and _was_never_calculated(package):
        without_result += len(formulas.zeros)
        survey.corrections.replace(
            (int(digits) - 1, column_number(letters.decode()) - 1, "") for letters, digits in formulas.zeros
        )
    if without_result:
        survey.warnings.append(
            f"{without_result:,} formula(s) were never calculated and are null. "
            "Open and save the workbook in a spreadsheet program to have them calculated."
        )
    if no_dates:
        survey.warnings.append(
            f"{len(no_dates):,} cell(s) in a date's format hold no real date, the first in row {no_dates[0]}: a "
            "negative number, or Excel's 29 February 1900. They are kept as text."
        )
    return survey


def _has(block: bytes, text: bytes) -> bool:
    """One byte is found many times faster than several, and outside its ends a sheet's markup has few letters."""
    place = -1
    for _ in range(_FEW_LETTERS):
        if (place := block.find(text[:1], place + 1)) < 0 or block.startswith(text, place):
            return place >= 0
    return block.find(text, place) >= 0


@dataclass
class _Formulas:
    without_result: int = 0
    zeros: list[tuple[bytes, bytes]] | None = field(default_factory=list)
    """The addresses of those whose result is 0, until one has another result."""

    def count(self, block: bytes) -> None:
        for result in _RESULT.finditer(block) if _has(block, b"f>") else ():
            if result[1] and (result[1] != b"0" or self.zeros is None):
                self.zeros = None
                continue
            cell = block[block.rfind(b" r=", 0, result.start()) : result.start()]
            if not result[1]:
                self.without_result += b't="str"' not in cell and b't="inlineStr"' not in cell
            elif self.zeros is not None:
                self.zeros += _ADDRESS.findall(cell)


def _was_never_calculated(package: Package) -> bool:
    """Programs that cannot calculate write 0 for every result, and ask Excel to calculate on opening."""
    if not any(item.get("fullCalcOnLoad") in ("1", "true") for item in package.tree(package.main).iter("{*}calcPr")):
        return False
    blocks = (block for member in package.sheets.values() for block in package.blocks(member) if _has(block, b"f>"))
    return all(result in (b"", b"0") for block in blocks for result in _RESULT.findall(block))


def _formats(package: Package) -> dict[bytes, str]:
    """The number format of each style."""
    if not (member := package.member("styles")):
        return {}
    tree = package.tree(member)
    own = {int(item.get("numFmtId")): item.get("formatCode", "") for item in tree.iterfind("{*}numFmts/{*}numFmt")}
    codes, styles = BUILT_IN_FORMATS | own, tree.iterfind("{*}cellXfs/{*}xf")
    return {b"%d" % style: codes.get(int(item.get("numFmtId", 0)), "") for style, item in enumerate(styles)}


def _styled_numbers(block: bytes, styles: Iterable[bytes]) -> list[tuple[bytes, bytes, bytes]]:
    """The column's letters, the row's digits and the style of each number that has one of these styles."""
    return re.findall(_STYLED_NUMBER % b"|".join(styles), block) if styles else []


def _corrected_rows(block: bytes, corrections: dict[bytes, Correction]) -> Iterator[tuple[int, list[CorrectedColumns]]]:
    @cache
    def corrected(letters: bytes, style: bytes) -> CorrectedColumns:
        number = column_number(letters.decode())
        return range(number - 1, number), corrections[style]

    for digits, cells in groupby(_styled_numbers(block, corrections), itemgetter(1)):
        yield int(digits) - 1, [corrected(letters, style) for letters, _, style in cells]


def _styled(block: bytes, styles: list[bytes], number: bytes) -> Iterator[tuple[int, int, str]]:
    """The row, column and value of each cell of these styles that holds such a number."""
    pattern = rb' s="(?:%b)"(?: t="n")?>(?:%b)?<(?:\w+:)?v>(%b)<' % (b"|".join(styles), _FORMULA, number)
    for cell in re.finditer(pattern, block) if styles and has_match(block, pattern.decode()) else ():
        tag = block[block.rfind(b"<", 0, cell.start()) : block.find(b">", cell.start())]
        if (address := _ADDRESS.search(tag)) and b' t="' not in tag.replace(b' t="n"', b""):
            yield int(address[2]) - 1, column_number(address[1].decode()) - 1, cell[1].decode()
