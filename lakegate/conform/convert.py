"""Converts values to a column's type and says which do not fit. Guessing and verifying both ask this."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakegate.conform.arrow_types import as_map, as_text, is_number, list_lengths, map_entries, relist, restruct
from lakegate.conform.column import Column, Values
from lakegate.conform.matching import match_fields
from lakegate.conform.plain import parse_plain
from lakegate.conform.spellings import bare_numbers, without_nulls
from lakegate.contracts.names import bare_keys
from lakegate.readers.chunks import Kind

types = pa.types
UNTYPED = (Kind.CELLS, Kind.MARKUP)
_TRUE, _FALSE = ("true", "t", "yes", "y", "1"), ("false", "f", "no", "n", "0")
_EXACT_CASTS = {
    (pa.int32(), pa.int64()),
    (pa.int32(), pa.float64()),
    (pa.int64(), pa.int32()),
    (pa.int64(), pa.float64()),
    (pa.float32(), pa.float64()),
    (pa.date32(), pa.timestamp("us")),
    (pa.string(), pa.binary()),
}


class Misfit(Exception):
    """The values have another shape than the type, or a field that it lacks."""


@dataclass(frozen=True)
class Converted:
    array: pa.Array
    misfits: pa.Array | None = None
    """True for each value that the type would change; None where all fit."""
    nanos: pa.Array | None = None
    """The digits below a microsecond; None where all are zero."""
    nulled: tuple[pa.Array, ...] = ()
    """The cells, such as NA, that were read as null."""
    is_respelled: bool = False
    """Its numbers were not all written plainly, as those of a key must be."""


def convert(values: Values, column: Column) -> Converted:
    array, dtype = values.array, column.dtype
    if array.type == dtype and not (column.undecided or types.is_nested(dtype) or _needs_unit(column)):
        return Converted(array)
    if array.null_count == len(array):
        return Converted(pa.nulls(len(array), dtype))
    if types.is_nested(dtype):
        return _convert_nested(Values(as_shape(values, dtype), values.kind), column)
    if column.undecided:
        meant = pa.timestamp("us") if column.undecided == "date_order" else pa.float64()
        readings = replace(column, undecided=None, dtype=meant).open_readings()
        settling = [found for reading in readings if (found := convert(values, reading).misfits) is not None]
        return Converted(as_text(array), pc.or_(settling[0], settling[-1]) if settling else None)
    if values.kind is Kind.MARKUP and types.is_nested(array.type) and column.guessed and not column.mixed:
        raise Misfit  # an element repeats or has children for the first time
    if types.is_string(dtype) and types.is_time(array.type) and column.guessed:
        return Converted(pc.replace_substring_regex(as_text(array), r"\.0+$", ""))
    if types.is_string(dtype):
        return Converted(as_text(array))
    if types.is_string(array.type) and not types.is_binary(dtype):
        if column.telling_versions and (found := pc.is_in(array, pa.array(column.telling_versions))).true_count:
            return Converted(pa.nulls(len(array), dtype), found)
        return _convert_text(values, column)
    return _convert_typed(array, column)


def fits(values: Values, column: Column) -> bool:
    try:
        return convert(values, column).misfits is None
    except Misfit:
        return False


def _convert_text(values: Values, column: Column) -> Converted:
    text, dtype = values.array, column.dtype
    # JSON has numbers of its own, so its strings are numbers only in a spelling that those cannot have.
    spelled = column.unit or column.negative or (column.decimal_mark and is_number(dtype))
    untyped = values.kind in UNTYPED or not column.guessed or (values.kind is Kind.QUOTED and spelled)
    if not untyped and not (values.kind is Kind.QUOTED and types.is_temporal(dtype)):
        return Converted(pa.nulls(len(text), dtype), text.is_valid())
    parse = _parse_booleans if types.is_boolean(dtype) else parse_plain
    if not column.unit and (parsed := parse(text, column)) is not None and parsed.null_count == text.null_count:
        return Converted(parsed)
    cells, nulled = without_nulls(text) if untyped else (text, text[:0])
    if types.is_null(dtype):  # until a number, date or boolean turns up, NA is text
        return Converted(text, cells.is_valid() if cells.null_count < len(cells) else None)
    bare = bare_numbers(cells, column) if is_number(dtype) else cells
    parsed, nanos = parse(bare, column) if bare is not text or types.is_boolean(dtype) else None, None
    is_respelled = parsed is None and is_number(dtype)
    if parsed is None and types.is_temporal(dtype):
        from lakegate.conform.dates import parse_moments

        parsed, nanos = parse_moments(cells, column)
    elif parsed is None:
        from lakegate.conform.numbers import parse_numbers

        parsed = parse_numbers(bare, column)
    misfits = pc.and_(parsed.is_null(), cells.is_valid()) if parsed.null_count > cells.null_count else None
    return Converted(parsed, misfits, nanos, (nulled,) if len(nulled) else (), is_respelled)


def _needs_unit(column: Column) -> bool:
    """A number that a file states, such as a workbook's 0.125, does not say that it is in the column's unit."""
    return column.guessed and column.unit is not None


def _parse_booleans(text: pa.Array, column: Column) -> pa.Array:
    if (spelled_out := parse_plain(text, column)) is not None:
        return spelled_out
    true, false = (_TRUE[:1], _FALSE[:1]) if column.guessed else (_TRUE, _FALSE)
    distinct = text.dictionary_encode()
    words = pc.ascii_lower(pc.utf8_trim_whitespace(distinct.dictionary))
    return pc.less(pc.index_in(words, pa.array(true + false)), len(true)).take(distinct.indices)


def _convert_typed(array: pa.Array, column: Column) -> Converted:
    source, dtype = array.type, column.dtype
    if types.is_nested(source) or types.is_null(dtype) or (types.is_binary(dtype) and not types.is_string(source)):
        return Converted(pa.nulls(len(array), dtype), array.is_valid())
    exact = (source, dtype) in _EXACT_CASTS or (types.is_floating(source) and types.is_integer(dtype))
    if exact and not _needs_unit(column):
        with suppress(pa.ArrowInvalid):
            return Converted(array.cast(dtype))
    if getattr(source, "unit", None) == "ns" and in_microseconds(source) == dtype:
        micros, nanos = np.divmod(array.cast(pa.int64()).fill_null(0).to_numpy(), 1000)
        absent = array.is_null().to_numpy(zero_copy_only=False) if array.null_count else None
        rest = pa.array(nanos.astype(np.int32), mask=absent) if nanos.any() else None
        return Converted(pa.array(micros, mask=absent).cast(dtype), nanos=rest)
    # Through text, whose parsers already know what each type can hold.
    neutral = replace(column, decimal_mark=None, date_order=None, format=None)
    return _convert_text(Values(as_text(array), Kind.CELLS), neutral)


def in_microseconds(dtype: pa.DataType) -> pa.DataType:
    if types.is_timestamp(dtype):
        return pa.timestamp("us", dtype.tz)
    return pa.time64("us") if types.is_time(dtype) else dtype


def _convert_nested(values: Values, column: Column) -> Converted:
    """A row is a misfit if any value inside it is."""
    (array, kind), dtype = values, column.dtype
    if array.type.id != dtype.id:
        raise Misfit
    if types.is_map(dtype):
        entries = _convert_nested(Values(map_entries(array), kind), entry_column(column))
        if entries.array.values.field(0).null_count:
            raise Misfit
        return replace(entries, array=as_map(entries.array))
    if types.is_list(dtype):
        items = convert(Values(array.flatten(), kind), replace(column, dtype=dtype.value_type))
        rows, unfit = np.arange(len(array)), inner_misfits(items)
        wrong = np.isin(rows, rows.repeat(list_lengths(array))[unfit]) if unfit.any() else unfit
        return Converted(relist(array, items.array), pa.array(wrong) if wrong.any() else None, nulled=items.nulled)
    children = {field.name: pa.nulls(len(array), field.dtype) for field in column.fields}
    known, wrong = set(column.fields), np.zeros(len(array), bool)
    nulled: list[pa.Array] = []
    for field, _, given in match_fields(values, column.fields):
        if field not in known:
            raise Misfit
        child = convert(given, field)
        children[field.name] = child.array
        wrong |= inner_misfits(child)
        nulled += child.nulled
    structs = restruct(array, list(children), list(children.values())) if children else array
    return Converted(structs, pa.array(wrong) if wrong.any() else None, nulled=tuple(nulled))


def inner_misfits(converted: Converted) -> np.ndarray:
    """Nested values have no column for their nanoseconds, so those with any do not fit either."""
    unfit = np.zeros(len(converted.array), bool)
    for flags in (converted.misfits, converted.nanos):
        if flags is not None:
            unfit[pc.indices_nonzero(flags)] = True
    return unfit


def as_shape(values: Values, shape: pa.DataType) -> pa.Array:
    """Nested values in their column's shape, where the format cannot tell one shape from another.

    An object may be a map. In XML, a lone element may be a list of one, and bare text an element's `text`.
    """
    array, kind = values
    if types.is_map(shape) and types.is_struct(array.type):
        return _sorted_map(_struct_entries(array, kind))
    if types.is_map(shape) and types.is_map(array.type) and kind is not Kind.TYPED:
        return _sorted_map(map_entries(array))
    if kind is not Kind.MARKUP or array.type.id == shape.id:
        return array
    if types.is_list(shape):
        return relist(array, array.drop_null(), array.is_valid())
    return restruct(array, ["text"], [array]) if types.is_struct(shape) and types.is_string(array.type) else array


def entry_column(column: Column) -> Column:
    """A map column as the list of key and value structs that it is stored as."""
    key = Column("key", column.dtype.key_type, column.guessed)
    value = replace(column, name="value", header=None, dtype=column.dtype.item_type)
    return replace(column, dtype=pa.list_(pa.struct({"key": key.dtype, "value": value.dtype})), fields=(key, value))


def _struct_entries(structs: pa.Array, kind: Kind) -> pa.Array:
    from lakegate.readers.records import to_array

    children = structs.flatten()
    present = np.array([child.is_valid() for child in children], bool).reshape(len(children), len(structs))
    filled = [child.drop_null() for child in children if child.null_count < len(child)]
    if len({child.type for child in filled}) == 1:
        items = pa.concat_arrays(filled)
    else:
        items = to_array([item for child in filled for item in child.to_pylist()], kind)
    keys, rows = present.nonzero()
    names = pa.array(bare_keys(structs.type.names), pa.string()).take(keys)
    entries = pa.StructArray.from_arrays([names, items], ["key", "value"])
    return relist(structs, entries.take(rows.argsort(kind="stable")), pa.array(present.sum(axis=0)))


def _sorted_map(entries: pa.Array) -> pa.Array:
    """By key, since the order in which a reader gives an object's keys depends on the records around it."""
    pairs = entries.flatten()
    places = pa.table({"row": np.arange(len(entries)).repeat(list_lengths(entries)), "key": pairs.field(0)})
    return as_map(relist(entries, pairs.take(pc.sort_indices(places, [("row", "ascending"), ("key", "ascending")]))))
