"""Parses JSON with Arrow, many times faster than record by record, where that gives the very same values.

Arrow is only ever given the schema of records that were already read exactly, and fails on anything else. So it
guesses no timestamps, and no run of new keys can make it build a million columns.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.json
from numpy.typing import NDArray

from lakegate.readers.chunks import Chunk, Kind
from lakegate.readers.encoding import has_match
from lakegate.readers.json.values import exact_number
from lakegate.readers.records import EXACT_IN_DOUBLE, MAX_STRUCT_FIELDS, records_to_table

LESSON_BYTES = 2**17
"""How much is read record by record before Arrow is tried again."""
_CACHED_BYTES = 2**18
_FEW_LEAVES = 32
_MAX_CELLS = 8_000_000
_LINES_STEP = 2**20
_LONG_NUMBER = r"[:,\[][ \t\r\n]*-?(?:[0-9.]{16,}(?:[eE][-+]?[0-9]+)?|[0-9.]+[eE]-[0-9]{3,})"


class ColumnarParser:
    """Each way to parse gives None where the text must be read record by record."""

    def __init__(self) -> None:
        self._schema: pa.Schema | None = None
        self._leaves = 0

    @property
    def is_untaught(self) -> bool:
        return not self._leaves

    def learn(self, chunk: Chunk) -> Chunk:
        """Turns a chunk's records into columns, and expects such records from now on."""
        table = records_to_table(chunk.data, Kind.QUOTED)
        schema = table.schema
        if self._schema is not None:
            with suppress(pa.ArrowException):
                schema = pa.unify_schemas([self._schema, schema], promote_options="permissive")
        leaves = [leaf for column in schema for leaf in _leaf_types(column.type)]
        is_plain = not any(pa.types.is_decimal(leaf) or pa.types.is_map(leaf) for leaf in leaves)
        self._schema = schema if is_plain and 0 < len(leaves) <= MAX_STRUCT_FIELDS else None
        self._leaves = len(leaves)
        return replace(chunk, data=table)

    def lines(self, text: bytes) -> pa.Table | None:
        """Objects one after another."""
        # Each record gets a cell for every key that any has had, so short ones can take vastly more than their text.
        is_sparse = self._leaves > _FEW_LEAVES and self._leaves * text.count(b"\n") > _MAX_CELLS
        return None if self._schema is None or is_sparse else _parse(text, self._schema, _LINES_STEP)

    def elements(self, text: str) -> pa.Table | None:
        """Objects with commas between them."""
        if self._schema is None:
            return None
        table = _parse(b'{"":[%b]}' % text.encode(), pa.schema({"": pa.list_(pa.struct(self._schema))}))
        if table is None or table.num_rows != 1:
            return None
        rows = table.column(0).chunk(0).flatten()
        return None if rows.null_count else pa.Table.from_arrays(rows.flatten(), schema=self._schema)


def _parse(text: bytes, schema: pa.Schema, step: int = 0) -> pa.Table | None:
    """With a `step`, Arrow cuts the text at line ends, into blocks that fit the processor's cache."""
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(text),
            pyarrow.json.ReadOptions(use_threads=False, block_size=step or len(text) + 1),
            pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
        )
        table.validate()
    except pa.ArrowException:
        return None
    doubles = [leaf for column in table.columns for part in column.chunks for leaf in _doubles(part)]
    if any((np.abs(leaf.to_numpy(zero_copy_only=False)) >= EXACT_IN_DOUBLE).any() for leaf in doubles):
        return None
    if doubles and _has_longer_fraction_than_a_double(text):
        return None
    return pa.Table.from_arrays(table.columns, schema=schema)


def _leaf_types(dtype: pa.DataType) -> Iterator[pa.DataType]:
    if pa.types.is_struct(dtype) or pa.types.is_list(dtype):
        for position in range(dtype.num_fields):
            yield from _leaf_types(dtype.field(position).type)
    else:
        yield dtype


def _doubles(array: pa.Array) -> Iterator[pa.Array]:
    if pa.types.is_struct(array.type):
        for position in range(array.type.num_fields):
            yield from _doubles(array.field(position))
    elif pa.types.is_list(array.type):
        yield from _doubles(array.values)
    elif pa.types.is_floating(array.type):
        yield array


def _may_have_long_number(codes: NDArray[np.uint8]) -> bool:
    """Sixteen digits or points in a row, or an exponent's minus: quicker to rule out than by pattern."""
    for start in range(0, len(codes), _CACHED_BYTES):
        block = codes[max(0, start - 16) : start + _CACHED_BYTES]
        run = block - np.uint8(ord(".")) <= ord("9") - ord(".")
        for width in (1, 2, 4, 8):
            run = run[:-width] & run[width:]
        if run.any() or ((block[1:] == ord("-")) & (block[:-1] | 32 == ord("e"))).any():
            return True
    return False


def _has_longer_fraction_than_a_double(text: bytes) -> bool:
    if not (_may_have_long_number(np.frombuffer(text, np.uint8)) and has_match(text, _LONG_NUMBER)):
        return False
    import polars as pl  # slow to import; Arrow cannot list all of a pattern's matches

    found = (
        pl.Series(pa.array([text], pa.large_string()))
        .str.extract_all(_LONG_NUMBER)[0]
        .str.strip_chars_start(":,[ \t\r\n")
    )
    fractions = found.filter(found.str.contains("[.eE]"))
    # A null comparison drops what is no number at all, such as `1.2.3` inside a string.
    doubtful = fractions.filter(fractions.cast(pl.Float64, strict=False).cast(pl.String) != fractions)
    try:
        return not all(isinstance(exact_number(number), float) for number in doubtful)
    except ValueError:
        return True
