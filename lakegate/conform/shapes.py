"""Gives nested values the shape of their column, where the format cannot tell one shape from another."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakegate.conform.arrow_types import as_map, list_lengths, map_entries, relist, restruct
from lakegate.conform.column import Column, Values
from lakegate.readers.chunks import Kind

types = pa.types


def as_shape(values: Values, shape: pa.DataType) -> pa.Array:
    """An object may be a map. In XML, a lone element may be a list of one, and bare text an element's `text`."""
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
    names = pa.array(structs.type.names, pa.string()).take(keys)
    entries = pa.StructArray.from_arrays([names, items], ["key", "value"])
    return relist(structs, entries.take(rows.argsort(kind="stable")), pa.array(present.sum(axis=0)))


def _sorted_map(entries: pa.Array) -> pa.Array:
    """By key, since the order in which a reader gives an object's keys depends on the records around it."""
    pairs = entries.flatten()
    places = pa.table({"row": np.arange(len(entries)).repeat(list_lengths(entries)), "key": pairs.field(0)})
    return as_map(relist(entries, pairs.take(pc.sort_indices(places, [("row", "ascending"), ("key", "ascending")]))))
