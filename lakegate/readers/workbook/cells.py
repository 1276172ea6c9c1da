"""Turns a sheet's cells into columns, as they were stored, so that no type is forced on a column."""

from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CellError

from lakegate.readers.chunks import Chunk, Kind
from lakegate.readers.records import EXACT_IN_DOUBLE
from lakegate.readers.workbook.sheets import NumberedRow

_TYPED = ({bool}, {date}, {datetime}, {time}, {timedelta})


def as_texts(row: Sequence[Any]) -> list[str]:
    return [_text(cell.date() if type(cell) is datetime and cell.time() == time() else cell) or "" for cell in row]


def as_chunk(headers: Sequence[str], batch: list[NumberedRow]) -> Chunk:
    cells = zip(*(row for _, row in batch), strict=True) if batch else [()] * len(headers)
    columns = list(map(_column, cells))
    schema = pa.schema(kind.field(header, array.type) for header, (array, kind) in zip(headers, columns, strict=True))
    lines = np.array([number for number, _ in batch], np.int64)
    return Chunk(pa.Table.from_arrays([array for array, _ in columns], schema=schema), lines)


def _column(cells: Sequence[Any]) -> tuple[pa.Array, Kind]:
    found: set[type] = set(map(type, cells))
    if str in found and "" in cells:
        cells = [None if cell == "" else cell for cell in cells]
        found = set(map(type, cells))
    found.discard(NoneType)
    if not found:
        return pa.nulls(len(cells)), Kind.CELLS
    if found == {str}:
        return pa.array(cells, pa.string()), Kind.CELLS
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
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, date | time):
        return cell.isoformat()
    if isinstance(cell, timedelta):
        hours, rest = divmod(abs(cell), timedelta(hours=1))
        return f"{'-' if cell < timedelta() else ''}{hours}:{str(rest).partition(':')[2]}"
    return repr(cell)
