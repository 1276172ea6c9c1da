"""Writes tables as the sheets of a workbook. A value that Excel would change is written as text."""

import math
import re
from collections.abc import Iterable, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa

from lakegate.conform.arrow_types import python_values
from lakegate.errors import LakegateError
from lakegate.export.files import as_cells
from lakegate.export.state import TableToExport

MOST_ROWS, MOST_COLUMNS, LONGEST_CELL = 1_048_576, 16_384, 32_767
_DIGITS = 15
_WAY_ON = "Nothing was written. Export it as CSV, Parquet or DuckDB"
_FORMATS = {
    "text": "@",
    "whole": "0",
    date: "yyyy-mm-dd",
    datetime: "yyyy-mm-dd hh:mm:ss",
    time: "hh:mm:ss",
}


class _Exact(float):
    """XlsxWriter formats a number with 16 digits, and some doubles need 17."""

    def __format__(self, _: str) -> str:
        return repr(float(self))


def require_room(table: TableToExport) -> None:
    for count, most, unit in ((table.row_count, MOST_ROWS - 1, "rows"), (len(table.schema), MOST_COLUMNS, "columns")):
        if count > most:
            raise LakegateError(
                f"{table.table.shown} has {count:,} {unit}, and a sheet holds {most:,}. {_WAY_ON}, or name a smaller "
                "table."
            )


def write_workbook(path: Path, tables: Sequence[tuple[TableToExport, Iterable[pa.Table]]]) -> None:
    import xlsxwriter

    options = {"constant_memory": True, "tmpdir": str(path.parent), "use_zip64": True}
    with xlsxwriter.Workbook(path, options) as book:
        _write_sheets(book, tables)


def _write_sheets(book: Any, tables: Sequence[tuple[TableToExport, Iterable[pa.Table]]]) -> None:
    book.set_properties({"created": datetime(2000, 1, 1)})  # or each export would have other bytes
    styles = {kind: book.add_format({"num_format": code}) for kind, code in _FORMATS.items()}
    heading = book.add_format({"bold": True, "num_format": "@"})
    wanted = (table.name + "_" * (table.name == "history") for table, _ in tables)  # Excel keeps that name
    for name, (table, batches) in zip(sheet_names(wanted), tables, strict=True):
        sheet = book.add_worksheet(name)
        sheet.freeze_panes(1, 0)
        sheet.set_column(0, len(table.schema) - 1, 19)
        for place, column in enumerate(table.schema.names):
            write_text(sheet, 0, place, column, heading)
            if note := table.contract.columns[column].meaning:
                sheet.write_comment(0, place, note[:LONGEST_CELL], {"width": 280, "height": 110})
        records = (cells for rows in batches for cells in zip(*map(_values, rows.columns), strict=True))
        for row, cells in enumerate(records, 1):
            for place, cell in enumerate(cells):
                if isinstance(cell, str) and len(cell) > LONGEST_CELL // 2 and _is_too_long(cell):
                    raise LakegateError(
                        f"{table.table.shown}, row {row:,}: {table.schema.names[place]} has {len(cell):,} characters, "
                        f"and a cell holds {LONGEST_CELL:,}. {_WAY_ON}."
                    )
                if cell is not None:
                    _write(sheet, row, place, cell, styles)


def _is_too_long(text: str) -> bool:
    return len(text.encode("utf-16-le")) > 2 * LONGEST_CELL  # Excel counts an emoji twice


def _values(column: pa.ChunkedArray) -> list[Any]:
    if pa.types.is_float32(column.type):  # as the 0.1 that it shows
        column = column.cast(pa.string()).cast(pa.float64())
    try:
        return list(as_cells(column).to_pylist())
    except (OverflowError, ValueError):  # a year that Python does not have
        return python_values(column.combine_chunks())


def _write(sheet: Any, row: int, column: int, cell: Any, styles: dict[Any, Any]) -> None:
    kind = type(cell)
    if kind is bool:
        sheet.write_boolean(row, column, cell)
    elif kind is int and abs(cell) < 10**_DIGITS:
        sheet.write_number(row, column, cell, styles["whole"])
    elif kind in (float, Decimal) and _is_excels_number(cell):
        sheet.write_number(row, column, _Exact(cell))
    elif kind in (date, datetime, time) and _is_excels_time(cell):
        sheet.write_datetime(row, column, cell, styles[kind])
    else:
        text = cell.isoformat() if kind in (date, datetime, time) else f"{cell:f}" if kind is Decimal else str(cell)
        write_text(sheet, row, column, text, styles["text"])


def _is_excels_number(number: float | Decimal) -> bool:
    if isinstance(number, Decimal):
        return len("".join(map(str, number.as_tuple().digits)).rstrip("0")) <= _DIGITS and abs(number) < 10**_DIGITS
    return 1e-307 < abs(number) < 1e308 or (number == 0 and math.copysign(1, number) > 0)


def _is_excels_time(moment: date | time) -> bool:
    """Excel has no zones, shows no fractions of a second, and begins its calendar in 1900 with a mistake."""
    is_early = isinstance(moment, date) and moment.year < 1901
    return not (is_early or getattr(moment, "tzinfo", None) or getattr(moment, "microsecond", 0))


def write_text(sheet: Any, row: int, column: int, text: str, style: Any) -> None:
    """Never as a formula or link. XlsxWriter would take a text in <r> for its own markup, unless it comes in pieces."""
    if text.startswith("<r>") and text.endswith("</r>"):
        sheet.write_rich_string(row, column, text[:1], text[1:2], text[2:], *filter(None, [style]))
    else:
        sheet.write_string(row, column, text, style)


def sheet_names(wanted: Iterable[str]) -> list[str]:
    """As near as Excel allows."""
    taken, names = set[str](), []
    for number, text in enumerate(wanted, 1):
        name = re.sub(r"[\[\]:*?/\\\x00-\x1f]", "_", text)[:31].strip("'") or "Sheet1"
        names.append(f"{name[:24]} ({number})" if name.casefold() in taken else name)
        taken.add(names[-1].casefold())
    return names
