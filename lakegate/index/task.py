"""A worker's task for an index: mapping, then giving the rows their declared types."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lakegate.conform.column import Column, Values
from lakegate.conform.convert import Misfit, convert, fits
from lakegate.contracts.types import parse_type
from lakegate.readers.chunks import DeclaredTable, Kind
from lakegate.readers.records import json_text
from lakegate.sources.profiles.mapping import MapResult, MapTask, map_files, read_piece, write_piece
from lakegate.sources.profiles.rows import ITEM, RECORD


class Rejected(NamedTuple):
    line: int
    table: str | None
    """None for a record that never reached its mapper."""
    reason: str
    raw: str


@dataclass
class TypedResult(MapResult):
    rejected: dict[int, list[Rejected]] = field(default_factory=dict)
    """By item."""


def map_and_type(task: MapTask) -> TypedResult:
    mapped = map_files(task)
    result = TypedResult(mapped.files)
    for table, path in mapped.pieces:
        if table in task.tables:
            typed = _typed(read_piece(path), task.tables[table], result.rejected)
            path.unlink()
            path = write_piece(typed, task.folder)
        result.pieces.append((table, path))
    return result


def _typed(rows: pa.Table, table: DeclaredTable, rejected: dict[int, list[Rejected]]) -> pa.Table:
    typed = rows
    reasons: dict[int, str] = {}
    for place, declared in enumerate(table.columns):
        given = rows[declared.name].combine_chunks()
        values, misfits = _converted(given, Column(declared.name, parse_type(declared.type or "string"), guessed=False))
        for row in misfits.tolist():
            reasons.setdefault(row, f"{declared.name}: {str(given[row].as_py())[:60]!r} is not a {declared.type}")
        if declared.required and values.null_count:
            for row in pc.indices_nonzero(values.is_null()).to_pylist():
                reasons.setdefault(row, f"{declared.name} is null, but it is a key or NOT NULL")
        typed = typed.set_column(place, declared.name, values)
    if not reasons:
        return typed
    places = sorted(reasons)
    for row, cells in zip(places, rows.take(places).to_pylist(), strict=True):
        item, line = cells.pop(ITEM), cells.pop(RECORD)
        rejected.setdefault(item, []).append(Rejected(line, table.name, reasons[row], json_text(cells)))
    return typed.filter(np.isin(np.arange(len(rows)), places, invert=True))


def _converted(given: pa.Array, column: Column) -> tuple[pa.Array, NDArray[np.int64]]:
    """The values in the column's type, and the positions of those that it would change."""
    try:
        converted = convert(Values(given, Kind.TYPED), column)
    except Misfit:  # for nested values, which are not told apart
        fitting = np.array([fits(Values(given[row : row + 1], Kind.TYPED), column) for row in range(len(given))])
        kept = given.take(pa.array(np.arange(len(given)), mask=~fitting))
        return convert(Values(kept, Kind.TYPED), column).array, np.flatnonzero(~fitting)
    changed = np.zeros(len(given), bool)
    for marks in (converted.misfits, converted.nanos):
        if marks is not None:
            changed |= marks.cast(pa.bool_()).fill_null(False).to_numpy(zero_copy_only=False)
    return converted.array, np.flatnonzero(changed)
