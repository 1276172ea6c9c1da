"""Surveys a sheet of an .xlsx workbook: its extent, and the cells whose stored value is not what they mean."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from lakegate.contracts.reader_settings import column_number
from lakegate.limits import MAX_SHEET_CELLS
from lakegate.readers.workbook.package import Package, Survey

_VALUE = re.compile(rb"<(?:\w+:)?(?:v|t)(?: [^>]*)?(?<!/)>[^<]")
_FILLED_CELL = rb""" r=["']%b["'][^>]*(?<!/)>"""
_FILLED_COLUMN = re.compile(_FILLED_CELL % rb"([A-Z]{1,8})\d+")
_FILLED_ROW = re.compile(_FILLED_CELL % rb"[A-Z]+(\d+)")
_ADDRESS = re.compile(rb""" r=["']([A-Z]{1,8})(\d+)""")
_FORMULA = rb"<(?:\w+:)?f\b[^>]*?(?:/>|>[^<]*</(?:\w+:)?f>)"
_RESULT = re.compile(rb"<(?:/(?:\w+:)?f>|(?:\w+:)?f [^>]*/>)\s*(?:<(?:\w+:)?v>([^<]*))?")
_DATE_FORMATS = {*range(14, 23), *range(27, 37), 45, 47, *range(50, 59)}
_DATE_CODE = re.compile(r"[dmyhs]", re.IGNORECASE)
_LITERALS = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]')
_ZEROS = re.compile(r"(?:\[[^\]]*\])*(0[0 -]*0)(?:;.*)?")


def has_values(package: Package, sheet: str) -> bool:
    return any(_VALUE.search(block) for block in package.blocks(package.sheets[sheet]))


def survey_sheet(package: Package, sheet: str) -> Survey:
    survey, (masks, dates) = Survey(merges=[]), _styles(package)
    rows: set[int] = set()
    columns: set[int] = set()
    formulas, no_dates = _Formulas(), []
    is_1904 = any(item.get("date1904") in ("1", "true") for item in package.tree(package.main).iter("{*}workbookPr"))
    # A sheet's own statement of its size is often wrong, so the cells are looked at.
    for block in package.blocks(package.sheets[sheet]):
        columns.update(column_number(letters.decode()) for letters in set(_FILLED_COLUMN.findall(block)))
        rows.update(int(cell[1]) for cell in map(_FILLED_ROW.search, block.split(b"row>")) if cell)
        if rows and columns:
            survey.height, survey.width = max(rows) - min(rows) + 1, max(columns) - min(columns) + 1
            if survey.height * survey.width > MAX_SHEET_CELLS:
                break
        survey.merges = None if b"mergeCell" in block else survey.merges
        for row, column, style, number in _styled(block, masks, rb"\d+(?:\.0)?"):
            survey.correct(row, column, _masked(number.removesuffix(".0"), masks[style]))
        for row, column, _, number in _styled(block, dates, rb"-[^<]+" + rb"|60(?:\.\d*)?" * (not is_1904)):
            survey.correct(row, column, number if number[0] == "-" else "1900-02-29")
            no_dates.append(row + 1)
        formulas.count(block)
    survey.is_solid = (len(rows), len(columns)) == (survey.height, survey.width)
    without_result = formulas.without_result
    if formulas.zeros and _was_never_calculated(package):
        without_result += len(formulas.zeros)
        for letters, digits in formulas.zeros:
            survey.correct(int(digits) - 1, column_number(letters.decode()) - 1, "")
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


@dataclass
class _Formulas:
    without_result: int = 0
    zeros: list[tuple[bytes, bytes]] | None = field(default_factory=list)
    """The addresses of those whose result is 0, until one has another result."""

    def count(self, block: bytes) -> None:
        for result in _RESULT.finditer(block) if b"f>" in block else ():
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
    blocks = (block for member in package.sheets.values() for block in package.blocks(member) if b"f>" in block)
    return all(result in (b"", b"0") for block in blocks for result in _RESULT.findall(block))


def _styles(package: Package) -> tuple[dict[int, str], dict[int, str]]:
    """The number formats, by style, that pad with zeros, and those that show a date or a time of day."""
    if not (member := package.member("styles")):
        return {}, {}
    tree = package.tree(member)
    codes = dict.fromkeys(_DATE_FORMATS, "d")
    codes |= {int(item.get("numFmtId")): item.get("formatCode", "") for item in tree.iterfind("{*}numFmts/{*}numFmt")}
    styles = dict(enumerate(codes.get(int(item.get("numFmtId", 0)), "") for item in tree.iterfind("{*}cellXfs/{*}xf")))
    masks, dates = {}, {}
    for style, code in styles.items():
        if zeros := _ZEROS.fullmatch(re.sub(r'[\\"]', "", code)):
            masks[style] = zeros[1]
        if _DATE_CODE.search(_LITERALS.sub("", code)) and not re.search(r"(?i)\[[hms]+\]", code):  # not a duration
            dates[style] = code
    return masks, dates


def _styled(block: bytes, styles: dict[int, str], number: bytes) -> Iterator[tuple[int, int, int, str]]:
    """The row, column, style and value of each cell of these styles that holds such a number."""
    pattern = rb' s="(%b)"(?: t="n")?(?: r="\w+")?>(?:%b)?<(?:\w+:)?v>(%b)<'
    any_style = b"|".join(b"%d" % style for style in styles)
    for cell in re.finditer(pattern % (any_style, _FORMULA, number), block) if styles else ():
        tag = block[block.rfind(b"<", 0, cell.start()) : block.find(b">", cell.start())]
        if (address := _ADDRESS.search(tag)) and b' t="' not in tag.replace(b' t="n"', b""):
            yield int(address[2]) - 1, column_number(address[1].decode()) - 1, int(cell[1]), cell[2].decode()


def _masked(digits: str, mask: str) -> str:
    """As the sheet shows a whole number under a format such as 00000 or 000-00-0000."""
    places = mask.count("0")
    padded = digits.zfill(places)
    return padded[:-places] + mask.replace("0", "{}").format(*padded[-places:])
