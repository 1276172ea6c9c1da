"""Finds the tables on a sheet, which blank rows or columns set apart."""

from collections.abc import Iterable, Iterator
from itertools import groupby, islice

from lakegate.contracts.reader_settings import CellRange
from lakegate.readers.grid.body import Body
from lakegate.readers.grid.tables import OPENING_ROWS, later_tables, table_opened_by
from lakegate.readers.workbook.cells import as_texts
from lakegate.readers.workbook.sheets import NumberedRow, Sheet

_OPENINGS_JUDGED = 500


def find_regions(sheet: Sheet) -> list[CellRange]:
    """From left to right and top to bottom. Together they cover the sheet."""
    return [region for columns in _side_by_side(sheet) for region in _stacked(sheet, columns)]


def with_gaps(rows: Iterable[NumberedRow]) -> list[tuple[int, list[str]]]:
    """The rows as text, with one blank row, numbered 0, for each run of them."""
    grid: list[tuple[int, list[str]]] = []
    for number, row in rows:
        if grid and number > grid[-1][0] + 1:
            grid.append((0, [""] * len(row)))
        grid.append((number, as_texts(row)))
    return grid


def _stacked(sheet: Sheet, area: CellRange) -> list[CellRange]:
    starts = list(later_tables(map(with_gaps, islice(_openings(sheet.rows(area)), _OPENINGS_JUDGED))))
    ends = [start - 1 for start in starts]
    bounds = zip([None, *starts], [*ends, None], strict=True)
    return [area._replace(first_row=first, last_row=last) for first, last in bounds]


def _openings(rows: Iterable[NumberedRow]) -> Iterator[list[NumberedRow]]:
    """The first rows of the sheet and those after each gap, unless they start with numbers other than years."""
    growing: list[list[NumberedRow]] = []
    last = -1
    for number, row in rows:
        if number > last + 1 and not any(type(cell) is float and not 1900 <= cell < 2100 for cell in row):
            growing.append([])
        last = number
        for opening in growing:
            opening.append((number, row))
        if growing and len(growing[0]) == OPENING_ROWS:
            yield growing.pop(0)
    yield from growing


def _side_by_side(sheet: Sheet) -> list[CellRange]:
    whole, top = [CellRange()], with_gaps(islice(sheet.rows(CellRange()), 2 * OPENING_ROWS))
    used = [any(column) for column in zip(*(row for _, row in top), strict=True)]
    starts = [next(run)[0] for is_used, run in groupby(enumerate(used), lambda entry: entry[1]) if is_used]
    cuts, left = [0], None
    for start, end in zip(starts, [*starts[1:], len(used)], strict=True) if starts[1:] else ():
        if not (table := table_opened_by([row[start:end] for _, row in top], None)):
            continue
        area = CellRange(first_column=sheet.left + start, end_column=sheet.left + end)
        numbers = [number for number, row in sheet.rows(area) if len(row) - row.count("") > 1]
        if left and _is_own_table(table, (numbers[0], numbers[-1]), *left):
            cuts.append(sheet.left + start)
        left = table, (numbers[0], numbers[-1])
    ends = [*cuts[1:], None]
    return [CellRange(None, None, start, end) for start, end in zip(cuts, ends, strict=True)] if cuts[1:] else whole


def _is_own_table(table: Body, rows: tuple[int, int], left: Body, left_rows: tuple[int, int]) -> bool:
    """A blank column may only space the groups of one table, whose rows then have one label, on the far left."""
    return table.layout.headers[0] == left.layout.headers[0] or (table.kinds[0] != "number" and rows != left_rows)
