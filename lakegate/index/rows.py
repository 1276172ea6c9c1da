"""Gives mapped rows their declared types and their lineage. It runs in the workers."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lakegate.conform.column import Column, Values
from lakegate.conform.convert import Misfit, convert, fits
from lakegate.contracts.types import parse_type
from lakegate.errors import LakegateError
from lakegate.readers.chunks import DeclaredTable, Kind, Reject
from lakegate.readers.records import json_text
from lakegate.sources.profiles.rows import FILE_NUMBER, RECORD
from lakegate.sources.profiles.tasks import CorpusFile


def index_rows(rows: pa.Table, table: DeclaredTable, files: Mapping[int, CorpusFile]) -> pa.Table:
    """A row with a value that its type would change is left out, and added to its file's rejects."""
    if len(set(map(str.lower, rows.column_names))) < rows.num_columns:
        raise LakegateError(f"Two keys of {table.name}'s rows differ only in case. Correct the mapper or TABLES.")
    typed, reasons = rows, dict[int, str]()
    for place, declared in enumerate(table.columns):
        given = rows[declared.name].combine_chunks()
        values, misfits = _converted(given, Column(declared.name, parse_type(declared.type or "string"), guessed=False))
        for row in misfits.tolist():
            reasons.setdefault(row, f"{declared.name}: {str(given[row].as_py())[:60]!r} is not a {declared.type}")
        if declared.required and values.null_count:
            for row in pc.indices_nonzero(values.is_null()).to_pylist():
                reasons.setdefault(row, f"{declared.name} is null, but it is a key or NOT NULL")
        typed = typed.set_column(place, declared.name, values)
    if rejected := sorted(reasons):
        for row, cells in zip(rejected, rows.take(rejected).to_pylist(), strict=True):
            number, line = cells.pop(FILE_NUMBER), cells.pop(RECORD)
            files[number].rejects.append((table.name, Reject(line, reasons[row], json_text(cells))))
        typed = typed.filter(np.isin(np.arange(len(rows)), rejected, invert=True))
    origins = pc.index_in(typed[FILE_NUMBER], pa.array(files))
    typed = typed.append_column("_source_id", pa.array([file.source for file in files.values()]).take(origins))
    return typed.append_column("_source_file", pa.array([file.location for file in files.values()]).take(origins))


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
