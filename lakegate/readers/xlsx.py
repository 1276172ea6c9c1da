"""Reads the sheets of an Excel workbook, cell by cell as they were stored, so that no type is forced on a column."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from itertools import chain, islice
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError

from lakegate.readers.chunks import SAMPLE_ROWS, Chunk, Input, Kind, Notes
from lakegate.readers.header import find_header
from lakegate.readers.records import EXACT_IN_DOUBLE
from lakegate.readers.xlsx_package import damaged, open_package

_HEAD_ROWS = 200
_CHUNK_CELLS = 500_000
_TYPES = {
    bool: pa.bool_(),
    date: pa.date32(),
    datetime: pa.timestamp("us"),
    time: pa.time64("us"),
    timedelta: pa.duration("us"),
}


@dataclass(frozen=True)
class _Sheet:
    cells: CalamineSheet
    uncalculated: int


# A sheet can only be parsed whole, so the last one sampled is kept for the full reading that follows.
_sampled: dict[tuple[object, ...], _Sheet] = {}


def parts(source: Input) -> list[str]:
    with open_package(source) as package:
        return [name for name, member in package.sheets().items() if package.has_values(member)]


def read(source: Input) -> Iterator[Chunk]:
    sheet = _load(source)
    rows = _numbered_rows(sheet.cells)
    skipped = source.settings.skip_rows or 0
    head = list(islice(((number, row) for number, row in rows if number > skipped), _HEAD_ROWS))
    grid = _with_gaps(head)
    settings = source.settings.model_copy(update={"skip_rows": 0}) if skipped else source.settings
    layout = find_header([[_text(cell) or "" for cell in row] for _, row in grid], settings, source.known_columns)

    facts = {"header": "none" if layout.header_row is None else f"row {grid[layout.header_row][0]}"}
    if layout.passed_over:
        facts["rows passed over"] = ", ".join(str(grid[at][0]) for at in layout.passed_over)
    warnings = layout.warnings
    if sheet.uncalculated:
        warnings += (
            f"{sheet.uncalculated:,} formula(s) were saved without a result and are null. "
            "Open and save the workbook in a spreadsheet program to have them calculated.",
        )
    body = chain((entry for entry in grid[layout.first_data_row :] if entry[0]), rows)
    if source.sample:
        body = chain(islice(body, SAMPLE_ROWS))
    size = max(1, _CHUNK_CELLS // max(1, len(layout.headers)))
    yield _chunk(layout.headers, list(islice(body, size)), Notes(facts, warnings))
    while batch := list(islice(body, size)):
        yield _chunk(layout.headers, batch, Notes(facts, warnings))


def _load(source: Input) -> _Sheet:
    status = source.path.stat()
    key = (source.path, status.st_size, status.st_mtime_ns, source.part)
    sheet = _sampled.pop(key, None)
    if sheet is None:
        _sampled.clear()
        with open_package(source) as package:
            uncalculated = package.survey(source.part)
        try:
            with source.path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
                sheet = _Sheet(workbook.get_sheet_by_name(source.part, load_merged_cells=False), uncalculated)
        except (CalamineError, OSError) as error:
            raise damaged(source, error) from None
    if source.sample:
        _sampled[key] = sheet
    return sheet


def _numbered_rows(cells: CalamineSheet) -> Iterator[tuple[int, Sequence[Any]]]:
    """The rows that are not blank, from the first filled column on, under the numbers that Excel shows."""
    if cells.start is None:
        return
    width = cells.width
    rows: Iterator[list[Any]] = cells.iter_rows(preserve_errors=True)
    for number, row in enumerate(rows, 1):
        if row.count("") < len(row):
            yield number, row[-width:]


def _with_gaps(rows: list[tuple[int, Sequence[Any]]]) -> list[tuple[int, Sequence[Any]]]:
    """One blank row, numbered 0, for each run of them: a gap sets a title apart from the table."""
    grid: list[tuple[int, Sequence[Any]]] = []
    for number, row in rows:
        if grid and number > grid[-1][0] + 1:
            grid.append((0, [""] * len(row)))
        grid.append((number, row))
    return grid


def _chunk(headers: Sequence[str], batch: list[tuple[int, Sequence[Any]]], notes: Notes) -> Chunk:
    cells = zip(*(row for _, row in batch), strict=True) if batch else [()] * len(headers)
    columns = [_column([None if cell == "" else cell for cell in column]) for column in cells]
    schema = pa.schema(kind.field(header, array.type) for header, (array, kind) in zip(headers, columns, strict=True))
    lines = np.array([number for number, _ in batch], np.int64)
    return Chunk(pa.Table.from_arrays([array for array, _ in columns], schema=schema), lines, notes=notes)


def _column(cells: list[Any]) -> tuple[pa.Array, Kind]:
    found: set[type] = set(map(type, cells)) - {NoneType}
    if not found:
        return pa.nulls(len(cells)), Kind.CELLS
    if found == {str}:
        return pa.array(cells, pa.string()), Kind.QUOTED
    if found <= {float, int}:
        numbers = pa.array(cells, pa.float64())
        is_whole = pc.all(pc.equal(pc.floor(numbers), numbers)).as_py()
        fits = is_whole and pc.max(pc.abs(numbers)).as_py() <= EXACT_IN_DOUBLE
        return numbers.cast(pa.int64()) if fits else numbers, Kind.TYPED
    if date in found and found & {datetime, time, timedelta}:
        # Excel stores a date as its midnight, which matters where other cells tell the time.
        cells = [datetime.combine(cell, time()) if type(cell) is date else cell for cell in cells]
        found = found - {date} | {datetime}
    if len(found) == 1 and (dtype := _TYPES.get(found.pop())):
        return pa.array(cells, dtype), Kind.TYPED
    return pa.array(map(_text, cells), pa.string()), Kind.CELLS


def _text(cell: Any) -> str | None:
    if cell is None or isinstance(cell, str):
        return cell
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, date | time):
        return cell.isoformat()
    if isinstance(cell, timedelta):
        hours, rest = divmod(abs(cell), timedelta(hours=1))
        return f"{'-' if cell < timedelta() else ''}{hours}:{str(rest).partition(':')[2]}"
    return repr(cell).removesuffix(".0")
