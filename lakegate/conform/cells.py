"""A few columns of a chunk, typed as the table has them, for choosing rows before the rest is conformed."""

import json
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lakegate.conform.arrow_types import as_text, storable
from lakegate.conform.batches import Batch
from lakegate.conform.column import Column, Values
from lakegate.conform.conforming import lineage_of, match_table
from lakegate.conform.convert import Converted, Misfit, convert
from lakegate.conform.masks import MaskKey
from lakegate.conform.rules import cleaned, computed, computed_columns
from lakegate.conform.spellings import with_stated_nulls
from lakegate.contracts.names import LINEAGE, SOURCE_DATE


class Cells(NamedTuple):
    typed: pa.Array
    """Null where a value does not fit."""
    written: pa.Array
    """As the file has them."""
    header: str | None = None
    """None where the file lacks the column."""
    misfits: pa.Array | None = None

    @property
    def text(self) -> pa.Array:
        """The same for one value, however a file spells it."""
        typed = as_text(self.typed)
        if pa.types.is_nested(self.typed.type):  # a struct may gain fields
            values = (json.loads(text or "null", object_hook=_filled) for text in typed.to_pylist())
            typed = pa.array([None if one is None else json.dumps(one, sort_keys=True) for one in values], pa.string())
        return typed if self.misfits is None else pc.if_else(self.misfits, as_text(self.written), typed)

    def at(self, name: str) -> "Cells":
        """`name` is the column's, or the dotted path of one of its fields."""
        _, *path = name.split(".")
        if not path:
            return self
        try:
            field = pc.struct_field(self.typed, path)
        except pa.ArrowException:  # the column has another type by now
            field = pa.nulls(len(self.typed), pa.string())
        return Cells(field, field, self.header and path[-1], self.misfits)

    def filter(self, kept: NDArray[np.bool_]) -> "Cells":
        misfits = None if self.misfits is None else self.misfits.filter(kept)
        return Cells(self.typed.filter(kept), self.written.filter(kept), self.header, misfits)


def _filled(record: dict[str, object]) -> dict[str, object]:
    return {name: value for name, value in record.items() if value is not None}


def columns_in(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(name.partition(".")[0] for name in names))


def held_cells(rows: pa.Table, names: Iterable[str]) -> dict[str, Cells]:
    """For rows of a table."""
    return {name: Cells(one := rows[name.partition(".")[0]].combine_chunks(), one).at(name) for name in names}


def cells_of(
    batch: Batch, columns: Sequence[Column], names: Collection[str], nulls: Sequence[str], key: MaskKey | None
) -> dict[str, Cells]:
    """The `names` are those of columns, of their fields, or of the lineage."""
    length, computing = len(batch.lines), computed_columns(columns)
    wanted, own = set(columns_in(names)), dict[str, Values]()
    for column in reversed(computing):
        wanted |= column.inputs if column.name in wanted else set()
    found = {SOURCE_DATE: Cells(blank := pa.nulls(length, pa.date32()), blank)}
    found |= {name: Cells(array, array) for name, array in lineage_of(batch).items()}
    for column in (column for column in columns if column.name in wanted):
        found[column.name] = Cells(blank := pa.nulls(length, column.dtype), storable(blank))

    def typed(column: Column, values: Values, written: pa.Array, header: str | None) -> Cells:
        try:
            converted = convert(values, column)
        except Misfit:
            converted = Converted(pa.nulls(length, column.dtype), values.array.is_valid())
        return Cells(converted.array, written, header, converted.misfits)

    for column, header, given in match_table(batch.table, columns, batch.chunks[0].unit):
        if column.name in wanted and column.name in found:
            values, _ = with_stated_nulls(given, nulls)
            own[column.name], _ = cleaned(values, column)
            found[column.name] = typed(column, own[column.name], values.array, header)
    for column in (column for column in computing if column.name in wanted):
        values, _ = computed(column, {name: one.typed for name, one in found.items()}, own.get(column.name), length)
        was = found[column.name]
        has_inputs = all(found[name].header is not None for name in column.inputs - set(LINEAGE))
        written = was.written if column.is_read else values.array
        found[column.name] = typed(column, values, written, (was.header or column.name) if has_inputs else None)
    hashed = {column.name for column in columns if column.mask == "hash"}
    stored = {
        name: one._replace(typed=key.hashes(one.typed) if key and name in hashed else storable(one.typed))
        for name, one in found.items()
        if name in columns_in(names)
    }
    return {name: stored[name.partition(".")[0]].at(name) for name in names}


def identities(texts: Iterable[pa.Array]) -> pa.Array:
    """One text for each row of the columns. The lengths keep `a`, `bc` apart from `ab`, `c`."""
    parts = [part for text in texts for part in (pc.binary_length(text).cast(pa.string()), text)]
    return pc.binary_join_element_wise(*parts, ":", null_handling="replace", null_replacement="")
