"""Turns a batch into rows of the table: columns matched, values typed, lineage added."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakegate.conform.arrow_types import as_text, simplify
from lakegate.conform.batches import Batch, SourceChunk
from lakegate.conform.column import Column, Values, match_headers
from lakegate.conform.convert import Converted, Misfit, convert, convert_inner
from lakegate.conform.guess import guess
from lakegate.contracts.names import NANOS_SUFFIX, SOURCE_DATE, SOURCE_FILE, SOURCE_ROW, SOURCE_SHA256
from lakegate.contracts.types import spell
from lakegate.errors import UnreadableFile
from lakegate.readers.chunks import SAMPLE_ROWS, Kind, Reject

_WITNESSES = 500


@dataclass(frozen=True)
class Mismatch:
    """Values that the columns, as guessed so far, have no place for."""

    name: str
    header: str | None
    values: Values
    place: str
    example: str | None = None


@dataclass
class Conformed:
    rows: pa.Table | None = None
    rejects: list[tuple[SourceChunk, Reject]] = field(default_factory=list)
    mismatches: list[Mismatch] = field(default_factory=list)


def columns_of(table: pa.Table, shown: str) -> list[Values]:
    try:
        return [
            Values(simplify(cells.combine_chunks()), Kind.of(column))
            for column, cells in zip(table.schema, table.columns, strict=True)
        ]
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise UnreadableFile(
            shown, f"a value has no Iceberg type that holds it ({error}). Export it as text."
        ) from None


def is_padding(header: str, values: Values) -> bool:
    """A separator at the end of each line makes a column with neither name nor values, which is no drift."""
    return not header and values.array.null_count == len(values.array)


class Conformer:
    def __init__(self, columns: Sequence[Column], schema: pa.Schema) -> None:
        self._columns = {column.name: column for column in columns}
        self._schema = schema
        self._matches: dict[tuple[str, ...], list[str]] = {}

    def names(self, headers: tuple[str, ...]) -> list[str]:
        if headers not in self._matches:
            self._matches[headers] = match_headers(headers, list(self._columns.values()))
        return self._matches[headers]

    def conform(self, batch: Batch) -> Conformed:
        result, arrays = Conformed(), {}
        reasons: dict[int, str] = {}
        headers = tuple(batch.table.column_names)
        names = self.names(headers)
        for name, header, values in zip(names, headers, columns_of(batch.table, batch.place(0)), strict=True):
            if name not in self._columns and is_padding(header, values):
                continue
            converted = self._convert(name, header, values, batch, result.mismatches)
            if converted is None:
                continue
            arrays[name] = converted.array
            if converted.misfits is not None:
                reasons = _reasons(self._columns[name], values, converted.misfits) | reasons
            finer = name + NANOS_SUFFIX
            if finer in self._columns and finer not in names and pa.types.is_temporal(converted.array.type):
                zeros = pc.if_else(converted.array.is_valid(), pa.scalar(0, pa.int32()), None)
                arrays[finer] = zeros if converted.nanos is None else converted.nanos
            elif converted.nanos is not None and finer in names:
                raise UnreadableFile(
                    batch.place(0), f"{name} has nanoseconds, and {finer} is taken. Rename that column."
                )
            elif converted.nanos is not None:
                result.mismatches.append(Mismatch(finer, None, Values(converted.nanos[:1], Kind.TYPED), batch.place(0)))
        if result.mismatches:
            return result
        result.rows = self._assemble(arrays | _lineage(batch), len(batch.lines))
        if reasons:
            result.rejects = [_reject(batch, row, reason) for row, reason in sorted(reasons.items())]
            result.rows = result.rows.filter(np.isin(np.arange(len(batch.lines)), list(reasons), invert=True))
        return result

    def _convert(
        self, name: str, header: str, values: Values, batch: Batch, mismatches: list[Mismatch]
    ) -> Converted | None:
        column, array = self._columns.get(name), values.array
        try:
            converted = convert(values, column) if column else None
        except Misfit:
            converted = None
        if column is None or converted is None:
            # Only the whole of a nested column is sure to hold the misfit.
            shown = array if column else array.take(np.arange(min(len(array), SAMPLE_ROWS)))
            mismatches.append(Mismatch(name, header, Values(shown, values.kind), batch.place(len(array))))
            return None
        if converted.misfits is not None and column.settling and guess(column, [values]) != column:
            mismatches.append(Mismatch(name, header, values, batch.place(len(array))))
            return None
        if converted.misfits is None or not column.guessed:
            return converted
        rows = pc.indices_nonzero(converted.misfits).to_numpy()
        spread = rows[:: max(1, len(rows) // _WITNESSES)]
        if pa.types.is_string(array.type):  # the longest tells how many digits are needed
            spread = np.append(spread, rows[np.argmax(pc.binary_length(array.take(rows)).to_numpy())])
        misfits = array.take(spread)
        example = as_text(misfits[:1])[0].as_py()
        mismatches.append(Mismatch(name, header, Values(misfits, values.kind), batch.place(int(rows[0])), example[:60]))
        return None

    def _assemble(self, arrays: dict[str, pa.Array], length: int) -> pa.Table:
        stored = []
        for column in self._schema:
            array = arrays.get(column.name)
            if array is None:
                array = pa.nulls(length, column.type)
            stored.append(array if array.type == column.type else convert_inner(array, column.type))
        return pa.Table.from_arrays(stored, schema=self._schema)


def _lineage(batch: Batch) -> dict[str, pa.Array]:
    origins = pa.array(batch.origins)

    def repeated(texts: list[str]) -> pa.Array:
        encoded = pa.array(texts).dictionary_encode()
        indices = origins if len(encoded.dictionary) == len(texts) else encoded.indices.take(origins)
        return pa.DictionaryArray.from_arrays(indices, encoded.dictionary, safe=False)

    lineage = {
        SOURCE_FILE: repeated([sourced.label for sourced in batch.chunks]),
        SOURCE_SHA256: repeated([sourced.unit.sha256 for sourced in batch.chunks]),
        SOURCE_ROW: pa.array(batch.lines),
    }
    if any(dates := [sourced.unit.date for sourced in batch.chunks]):
        lineage[SOURCE_DATE] = pa.array(dates, pa.date32()).take(origins)
    return lineage


def _reasons(column: Column, values: Values, misfits: pa.Array) -> dict[int, str]:
    rows = pc.indices_nonzero(misfits)
    wanted = spell(column.dtype) + (f" as {column.format}" if column.format else "")
    if pa.types.is_temporal(column.dtype) and not (column.format or column.date_order):
        wanted += " (for dates such as 31/12/2024, set date_order)"
    cells = as_text(values.array.take(rows)).to_pylist()
    return {
        row: f"{column.name}: {cell[:60]!r} is not a {wanted}"
        for row, cell in zip(rows.to_pylist(), cells, strict=True)
    }


def _reject(batch: Batch, row: int, reason: str) -> tuple[SourceChunk, Reject]:
    sourced, line = batch.chunks[batch.origins[row]], int(batch.lines[row])
    if sourced.chunk.raw:
        return sourced, Reject(line, reason, sourced.chunk.raw(line))
    cells = [as_text(values.array)[0].as_py() for values in columns_of(batch.table.slice(row, 1), batch.place(row))]
    return sourced, Reject(
        line, reason, json.dumps(dict(zip(batch.table.column_names, cells, strict=True)), ensure_ascii=False)
    )
