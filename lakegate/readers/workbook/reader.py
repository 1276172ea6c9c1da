"""Reads the sheets of an Excel workbook, cell by cell as they were stored, so that no type is forced on a column."""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from itertools import chain, islice
from operator import length_hint
from types import NoneType
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError

from lakegate.errors import UnreadableFile
from lakegate.readers.chunks import CHUNK_BYTES, SAMPLE_ROWS, Chunk, Input, Kind, Notes
from lakegate.readers.grid.header import find_header
from lakegate.readers.records import EXACT_IN_DOUBLE
from lakegate.readers.workbook.package import Package

NumberedRow = tuple[int, Sequence[Any]]
_HEAD_ROWS = 200
_CELL_BYTES = 16
_DAMAGE = (BadZipFile, CalamineError, zlib.error, EOFError, OSError, KeyError, ValueError, RuntimeError, SyntaxError)
_TYPED = ({bool}, {date}, {datetime}, {time}, {timedelta})


def parts(source: Input) -> list[str]:
    with _package(source) as package:
        return [name for name, member in package.sheets().items() if package.has_values(member)]


def read(source: Input) -> Iterator[Chunk]:
    sheet, long_texts, uncalculated = _load(
        Input(source.name, source.path, part=source.part), source.path.stat().st_mtime_ns
    )
    if not source.sample:
        _load.cache_clear()
    rows = _numbered_rows(sheet, long_texts, source.settings.skip_rows or 0)
    head: list[NumberedRow] = []
    for number, row in islice(rows, _HEAD_ROWS):
        # One blank row, numbered 0, stands for each run of them: a gap sets a title apart from the table.
        head += [(0, [None] * len(row))] * bool(head and number > head[-1][0] + 1) + [(number, row)]
    texts = [[_text(cell) or "" for cell in row] for _, row in head]
    layout = find_header(texts, source.settings, source.known_columns)
    warnings = layout.warnings
    if uncalculated:
        warnings += (
            f"{uncalculated:,} formula(s) were saved without a result and are null. "
            "Open and save the workbook in a spreadsheet program to have them calculated.",
        )
    notes = Notes(layout.facts([number for number, _ in head], "row"), warnings)
    body = chain((entry for entry in head[layout.first_data_row :] if entry[0]), rows)
    batch: list[NumberedRow] = []
    size = 0
    for number, row in islice(body, SAMPLE_ROWS if source.sample else None):
        if size > CHUNK_BYTES:
            yield _chunk(layout.headers, batch, notes)
            batch, size = [], 0
        batch.append((number, row))
        size += _CELL_BYTES * len(row) + sum(map(length_hint, row))
    yield _chunk(layout.headers, batch, notes)


@contextmanager
def _package(source: Input) -> Iterator[Package]:
    with source.path.open("rb") as file:
        if file.read(4) == b"\xd0\xcf\x11\xe0":
            raise UnreadableFile(source.name, "It is an old .xls workbook, or has a password. Save it as .xlsx.")
    try:
        with ZipFile(source.path) as archive:
            yield Package(source, archive)
    except _DAMAGE as error:
        remedy = "If it was cut off, fetch it again; if it is another format, set `reader: format`."
        raise UnreadableFile(source.name, f"It is not a readable workbook ({error}). {remedy}") from None


@lru_cache(maxsize=1)
def _load(source: Input, _modified: int) -> tuple[CalamineSheet, dict[str, str], int]:
    """A sheet can only be parsed whole, so the last one sampled is kept for the full reading that follows."""
    with _package(source) as package:
        cells, uncalculated = package.survey(source.part)
        file, long_texts = package.with_short_texts(cells)
        with CalamineWorkbook.from_filelike(file) as workbook:
            return workbook.get_sheet_by_name(source.part, load_merged_cells=False), long_texts, uncalculated


def _numbered_rows(sheet: CalamineSheet, long_texts: dict[str, str], skipped: int) -> Iterator[NumberedRow]:
    """The rows that are not blank, from the first filled column on, under the numbers that Excel shows."""
    rows: Iterator[list[Any]] = sheet.iter_rows(preserve_errors=True) if sheet.start else iter(())
    width = sheet.width
    for number, row in enumerate(rows, 1):
        if number > skipped and row.count("") < len(row):
            row = [long_texts.get(cell, cell) if type(cell) is str else cell for cell in row] if long_texts else row
            yield number, row[-width:]


def _chunk(headers: Sequence[str], batch: list[NumberedRow], notes: Notes) -> Chunk:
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
    if found in _TYPED:
        return pa.array(cells), Kind.TYPED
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
