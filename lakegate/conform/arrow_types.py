"""Brings any Arrow array to the types that Iceberg has, without loss."""

import base64
import json
import uuid
from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lakegate.contracts.names import column_names
from lakegate.contracts.types import MAX_PRECISION

types = pa.types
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


def is_list_like(dtype: pa.DataType) -> bool:
    return isinstance(
        dtype, pa.ListType | pa.LargeListType | pa.FixedSizeListType | pa.ListViewType | pa.LargeListViewType
    )


def simplify(array: pa.Array) -> pa.Array:
    """One Arrow type for each Iceberg type. Nanoseconds and the spelling of nested names are left as they are."""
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
    if types.is_union(dtype) or types.is_interval(dtype):
        return as_text(array)
    if types.is_map(dtype):
        return remap(array, simplify, simplify)
    if is_list_like(dtype):
        return relist(array, simplify)
    if types.is_struct(dtype) and dtype.num_fields:
        return restruct(array, [(field.name, simplify(array.field(place))) for place, field in enumerate(dtype)])
    return array


def _null_mask(array: pa.Array) -> pa.Array | None:
    return array.is_null() if array.null_count else None


def _offsets(lists: pa.Array) -> pa.Array:
    lengths = pc.list_value_length(lists).fill_null(0).cast(pa.int32())
    return pa.concat_arrays([pa.array([0], pa.int32()), pc.cumulative_sum_checked(lengths)])


def relist(lists: pa.Array, change: Callable[[pa.Array], pa.Array]) -> pa.Array:
    return pa.ListArray.from_arrays(_offsets(lists), change(lists.flatten()), mask=_null_mask(lists))


def map_entries(maps: pa.Array) -> pa.Array:
    """A map array as lists of (key, value) structs."""
    return pa.ListArray.from_arrays(pa.array(maps.offsets.to_numpy()), maps.values, mask=_null_mask(maps))


def remap(maps: pa.Array, keys: Callable[[pa.Array], pa.Array], items: Callable[[pa.Array], pa.Array]) -> pa.Array:
    entries = map_entries(maps)
    old_keys, old_items = entries.flatten().flatten()
    return pa.MapArray.from_arrays(_offsets(entries), keys(old_keys), items(old_items), mask=_null_mask(maps))


def restruct(structs: pa.Array, fields: list[tuple[str, pa.Array]]) -> pa.Array:
    return pa.StructArray.from_arrays(
        [child for _, child in fields], [name for name, _ in fields], mask=_null_mask(structs)
    )


def children(structs: pa.Array) -> dict[str, pa.Array]:
    """A struct's fields under the names that the table gives them."""
    return dict(zip(_field_names(tuple(field.name for field in structs.type)), structs.flatten(), strict=True))


@lru_cache(maxsize=4096)
def _field_names(keys: tuple[str, ...]) -> list[str]:
    # Sorted, so that keys which fold together get the same names in whatever order a file has them.
    order = sorted(range(len(keys)), key=lambda place: keys[place].swapcase())
    names = dict(zip(order, column_names([keys[place] for place in order]), strict=True))
    return [names[place] for place in range(len(keys))]


def storable(dtype: pa.DataType) -> pa.DataType:
    """The type with text wherever no value has shown what belongs there."""
    if types.is_map(dtype):
        return pa.map_(storable(dtype.key_type), storable(dtype.item_type))
    if types.is_list(dtype):
        return pa.list_(storable(dtype.value_type))
    if types.is_struct(dtype) and dtype.num_fields:
        return pa.struct([(field.name, storable(field.type)) for field in dtype])
    return pa.string() if types.is_null(dtype) or types.is_struct(dtype) else dtype


def as_text(array: pa.Array) -> pa.Array:
    """Values as text: JSON for nested ones, and bytes that are not UTF-8 in hexadecimal."""
    dtype = array.type
    if types.is_nested(dtype) or types.is_interval(dtype):
        return pa.array([_json(value) for value in _moments_as_text(array).to_pylist()], pa.string())
    try:
        return array.cast(pa.string())
    except pa.ArrowInvalid:
        return pa.array([None if raw is None else f"\\x{raw.hex()}" for raw in array.to_pylist()], pa.string())


def python_values(array: pa.Array) -> list[Any]:
    """Text where Python has no value for it, such as the year 290000."""
    if not pa.types.is_interval(array.type):
        try:
            return list(array.to_pylist(maps_as_pydicts="lossy"))
        except (OverflowError, ValueError):
            pass
    return list(as_text(array).to_pylist())


def _moments_as_text(array: pa.Array) -> pa.Array:
    """Python's own dates hold neither far years nor nanoseconds."""
    dtype = array.type
    if types.is_map(dtype):
        return remap(array, _moments_as_text, _moments_as_text)
    if is_list_like(dtype):
        return relist(array, _moments_as_text)
    if types.is_struct(dtype) and dtype.num_fields:
        return restruct(array, [(f.name, _moments_as_text(array.field(place))) for place, f in enumerate(dtype)])
    return (
        array.cast(pa.string()) if types.is_timestamp(dtype) or types.is_date(dtype) or types.is_time(dtype) else array
    )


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
