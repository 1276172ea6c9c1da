"""Surveys a sheet of an OpenDocument workbook: its extent, its merged cells, and numbers shown with leading zeros."""

import re

from lxml import etree

from lakegate.limits import MAX_SHEET_CELLS
from lakegate.readers.workbook.package import Package, Survey

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
_PADDED = re.compile(r"0[\d -]*\d")


def survey_sheets(package: Package) -> dict[str, Survey]:
    """All of them, since one member holds them all. The extent is counted from A1."""
    surveys: dict[str, Survey] = {}
    survey, row = Survey(merges=[]), 0
    with package.archive.open("content.xml") as file:
        tags = (f"{_TABLE}table", f"{_TABLE}table-row")
        for _, element in etree.iterparse(file, tag=tags, resolve_entities=False):
            if element.tag == tags[0]:
                surveys[element.get(f"{_TABLE}name")], survey, row = survey, Survey(merges=[]), 0
            else:
                rows = range(row, row := row + int(element.get(f"{_TABLE}number-rows-repeated", 1)))
                _survey_rows(element, rows, survey)
            element.clear()
    return surveys


def _survey_rows(cells: etree._Element, rows: range, survey: Survey) -> None:
    column = 0
    for cell in cells:
        columns = range(column, column := column + int(cell.get(f"{_TABLE}number-columns-repeated", 1)))
        if (kind := cell.get(f"{_OFFICE}value-type")) is None and not len(cell):
            continue
        survey.height, survey.width = rows.stop, max(survey.width, columns.stop)
        if (spanned := int(cell.get(f"{_TABLE}number-rows-spanned", 1))) > 1 and survey.merges is not None:
            survey.merges.append(((rows.start, columns.start), (rows.start + spanned - 1, columns.start)))
        shown = cell.findtext("{*}p") or ""
        is_padded = kind == "float" and _PADDED.fullmatch(shown) and survey.height * survey.width <= MAX_SHEET_CELLS
        if is_padded and float(re.sub(r"\D", "", shown)) == float(cell.get(f"{_OFFICE}value", "nan")):
            for row in rows:
                survey.corrections.setdefault(row, {}).update(dict.fromkeys(columns, shown))
