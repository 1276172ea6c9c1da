"""Gives mapped rows their declared types and their lineage. It runs in the workers."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lakegate.conform.column import Column, Values
from lakegate.conform.convert import Misfit, convert, fits
from lakegate.contracts.columns import ColumnContract
from lakegate.contracts.reader_settings import ReaderSettings
from lakegate.errors import LakegateError
from lakegate.readers.chunks import DeclaredColumn, DeclaredTable, Kind, Reject
from lakegate.readers.records import json_text
from lakegate.sources.profiles.mapping import CorpusFile, within
from lakegate.sources.profiles.rows import FILE_NUMBER, PART, RECORD


def index_rows(rows: pa.Table, table: DeclaredTable, files: Mapping[int, CorpusFile]) -> pa.Table:
    """A row with a value that its type would change is left out, and added to its file's rejects."""
    if len(set(map(str.lower, rows.column_names))) < rows.num_columns:
        raise LakegateError(f"Two keys of {table.name}'s rows differ only in case. Correct the mapper or TABLES.")
    typed, reasons = rows, dict[int, str]()
    for place, declared in enumerate(table.columns):
        given = rows[declared.name].combine_chunks()
        values, misfits = _converted(given, declared)
        for row in np.flatnonzero(misfits).tolist():
            reasons.setdefault(row, f"{declared.name}: {str(given[row].as_py())[:60]!r} is not a {declared.type}")
        if declared.required and values.null_count:
            for row in pc.indices_nonzero(values.is_null()).to_pylist():
                reasons.setdefault(row, f"{declared.name} is null, but it is a key or NOT NULL")
        typed = typed.set_column(place, declared.name, values)
    if rejected := sorted(reasons):
        for row, cells in zip(rejected, rows.take(rejected).to_pylist(), strict=True):
            number, line = cells.pop(FILE_NUMBER), cells.pop(RECORD)
            reason = within(cells.pop(PART, ""), reasons[row])
            files[number].rejects.append((table.name, Reject(line, reason, json_text(cells))))
        typed = typed.filter(np.isin(np.arange(len(rows)), rejected, invert=True))
    origins = pc.index_in(typed[FILE_NUMBER], pa.array(files))
    typed = typed.append_column("_source_id", pa.array([file.source for file in files.values()]).take(origins))
    return typed.append_column("_source_file", pa.array([file.location for file in files.values()]).take(origins))


def _converted(given: pa.Array, declared: DeclaredColumn) -> tuple[pa.Array, NDArray[np.bool_]]:
    """The values in the column's type, and which of them it would change."""
    column = Column.of(declared.name, ColumnContract(type=declared.type or "string"), ReaderSettings())
    unfit = np.zeros(len(given), bool)
    try:
        converted = convert(Values(given, Kind.TYPED), column)
    except Misfit:  # which does not say which of the nested values is at fault
        unfit[:] = [not fits(Values(given[row : row + 1], Kind.TYPED), column) for row in range(len(given))]
        converted = convert(Values(given.take(pa.array(np.arange(len(given)), mask=unfit)), Kind.TYPED), column)
    for marks in (converted.misfits, converted.nanos):
        if marks is not None:
            unfit[pc.indices_nonzero(marks)] = True
    return converted.array, unfit
