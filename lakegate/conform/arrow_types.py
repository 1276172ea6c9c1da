"""Brings any Arrow array to the types that Iceberg has, without loss."""

import base64
import json
import uuid
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lakegate.contracts.names import ATTRIBUTE, with_bare_keys
from lakegate.contracts.types import MAX_PRECISION

types = pa.types
_LISTS = pa.ListType | pa.LargeListType | pa.FixedSizeListType | pa.ListViewType | pa.LargeListViewType
_WIDER = {
    pa.int8(): pa.int32(),
    pa.int16(): pa.int32(),
    pa.uint8(): pa.int32(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
    pa.large_string(): pa.string(),
    pa.string_view(): pa.string(),
    pa.large_binary(): pa.binary(),
    pa.binary_view(): pa.binary(),
    pa.time32("s"): pa.time64("us"),
    pa.time32("ms"): pa.time64("us"),
}


def is_number(dtype: pa.DataType) -> bool:
    return bool(types.is_integer(dtype) or types.is_floating(dtype) or types.is_decimal(dtype))


def simplify(array: pa.Array) -> pa.Array:
    """One Arrow type for each Iceberg type. Nanoseconds and the spelling of nested names are left as they are."""
    return map_leaves(array, _simple_leaf)


def _simple_leaf(array: pa.Array) -> pa.Array:
    dtype = array.type
    if dtype in _WIDER:
        return array.cast(_WIDER[dtype])
    if types.is_dictionary(dtype):
        return simplify(array.dictionary).take(array.indices)
    if isinstance(dtype, pa.UuidType):
        return pa.array([raw and str(uuid.UUID(bytes=raw)) for raw in array.storage.to_pylist()], pa.string())
    if isinstance(dtype, pa.BaseExtensionType):
        return simplify(array.storage)
    if types.is_timestamp(dtype):
        return array.cast(pa.timestamp("ns" if dtype.unit == "ns" else "us", dtype.tz and "UTC"))
    if types.is_duration(dtype):
        return array.cast(pa.duration("ns")).cast(pa.int64())
    if types.is_fixed_size_binary(dtype):
        return array.cast(pa.binary())
    if types.is_decimal(dtype):
        scale = max(dtype.scale, 0)
        precision = max(dtype.precision - dtype.scale, 0) + scale
        return array.cast(pa.decimal128(precision, scale) if precision <= MAX_PRECISION else pa.string())
    return as_text(array) if types.is_union(dtype) or types.is_interval(dtype) else array


def storable(array: pa.Array) -> pa.Array:
    """With text wherever no value has shown what belongs there: for nulls alone, and for empty objects."""
    return map_leaves(array, lambda leaf: as_text(leaf) if leaf.type in (pa.null(), pa.struct([])) else leaf)


def map_leaves(array: pa.Array, change: Callable[[pa.Array], pa.Array], map_keys: bool = True) -> pa.Array:
    dtype = array.type
    if types.is_map(dtype):
        entries = map_entries(array)
        keys, items = (pairs := entries.flatten()).flatten()
        changed = [map_leaves(keys, change) if map_keys else keys, map_leaves(items, change, map_keys)]
        return as_map(relist(entries, restruct(pairs, ["key", "value"], changed)))
    if isinstance(dtype, _LISTS):
        return relist(array, map_leaves(array.flatten(), change, map_keys))
    if types.is_struct(dtype) and dtype.num_fields:
        return restruct(array, dtype.names, [map_leaves(child, change, map_keys) for child in array.flatten()])
    return change(array)


def _null_mask(array: pa.Array) -> pa.Array | None:
    return array.is_null() if array.null_count else None


def list_lengths(lists: pa.Array) -> pa.Array:
    return pc.list_value_length(lists).fill_null(0).cast(pa.int32())


def relist(rows: pa.Array, items: pa.Array, lengths: pa.Array | None = None) -> pa.Array:
    """Lists of the items, null where `rows` is, and by default as long as its own lists."""
    ends = pc.cumulative_sum_checked(list_lengths(rows) if lengths is None else lengths.cast(pa.int32()))
    return pa.ListArray.from_arrays(pa.concat_arrays([pa.array([0], pa.int32()), ends]), items, mask=_null_mask(rows))


def restruct(rows: pa.Array, names: list[str], children: list[pa.Array]) -> pa.Array:
    return pa.StructArray.from_arrays(children, names, mask=_null_mask(rows))


def map_entries(maps: pa.Array) -> pa.Array:
    """A map array as lists of (key, value) structs."""
    return pa.ListArray.from_arrays(pa.array(maps.offsets.to_numpy()), maps.values, mask=_null_mask(maps))


def as_map(entries: pa.Array) -> pa.Array:
    """The reverse of `map_entries`, for lists that `relist` made."""
    return pa.MapArray.from_arrays(entries.offsets, *entries.values.flatten(), mask=_null_mask(entries))


def struct_fields(dtype: pa.DataType) -> list[pa.Field]:
    """The fields of the struct that the type is, or that its lists or maps hold."""
    while isinstance(dtype, _LISTS):
        dtype = dtype.item_type if types.is_map(dtype) else dtype.value_type
    return list(dtype) if types.is_struct(dtype) else []


def as_text(array: pa.Array) -> pa.Array:
    """Values as text: JSON for nested ones, and bytes that are not UTF-8 in hexadecimal."""
    dtype = array.type
    if types.is_nested(dtype) or types.is_interval(dtype):
        values = map_leaves(array, _moment_as_text).to_pylist()
        return pa.array(list(map(_json, with_bare_keys(values) if ATTRIBUTE in str(dtype) else values)), pa.string())
    try:
        return array.cast(pa.string())
    except pa.ArrowInvalid:
        return pa.array([None if raw is None else f"\\x{raw.hex()}" for raw in array.to_pylist()], pa.string())


def python_values(array: pa.Array) -> list[Any]:
    """Text where Python has no value for it, such as the year 290000."""
    if not pa.types.is_interval(array.type):
        with suppress(OverflowError, ValueError):
            return list(array.to_pylist(maps_as_pydicts="lossy"))
    return list(as_text(array).to_pylist())


def _moment_as_text(array: pa.Array) -> pa.Array:
    """Python's own dates hold neither far years nor nanoseconds."""
    is_moment = types.is_timestamp(array.type) or types.is_date(array.type) or types.is_time(array.type)
    return array.cast(pa.string()) if is_moment else array


def _json(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=_json_scalar)


def _json_scalar(value: Any) -> Any:
    if isinstance(value, Decimal) and value == value.to_integral_value():
        return int(value)
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return str(value)
