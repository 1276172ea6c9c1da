"""kdb+'s simple types as Arrow arrays. The least integer is null, the next and the greatest are infinite."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

CHAR = 10
_EPOCH_DAYS = 10_957  # kdb+ counts from 2000-01-01.
_DAY_MILLIS = 86_400_000
_EPOCH_NANOS = _EPOCH_DAYS * _DAY_MILLIS * 10**6
_MAX_DAYS = 100_000_000  # About as far as microseconds reach.


@dataclass(frozen=True)
class SimpleType:
    name: str
    item: str
    millis: int = 0
    """For times of day, the milliseconds in a unit."""


SIMPLE_TYPES = {
    1: SimpleType("boolean", "u1"),
    2: SimpleType("guid", "V16"),
    4: SimpleType("byte", "u1"),
    5: SimpleType("short", "<i2"),
    6: SimpleType("int", "<i4"),
    7: SimpleType("long", "<i8"),
    8: SimpleType("real", "<f4"),
    9: SimpleType("float", "<f8"),
    CHAR: SimpleType("char", "V1"),
    12: SimpleType("timestamp", "<i8"),
    13: SimpleType("month", "<i4"),
    14: SimpleType("date", "<i4"),
    15: SimpleType("datetime", "<f8"),
    16: SimpleType("timespan", "<i8"),
    17: SimpleType("minute", "<i4", 60_000),
    18: SimpleType("second", "<i4", 1000),
    19: SimpleType("time", "<i4", 1),
}


@dataclass(frozen=True)
class Decoded:
    array: pa.Array
    """Text is still binary, in `large_binary`."""
    warning: str = ""
    unfit: list[int] = field(default_factory=list)
    """Positions of moments that no Arrow value holds."""
    infinite: pa.Array | None = None
    """1 or -1 for each infinite moment, if there is any."""


def is_within_day(kind: SimpleType, items: NDArray[Any]) -> bool:
    """kdb+ lets a time of day be negative or pass 24:00."""
    finite = items[~np.logical_or(*_absent_and_infinite(items))].astype(np.int64) * kind.millis
    return bool(((finite >= 0) & (finite < _DAY_MILLIS)).all())


def decode(kind: SimpleType, items: NDArray[Any], as_duration: bool = False) -> Decoded:
    match kind.name:
        case "boolean":
            return Decoded(pa.array(items != 0))
        case "byte":
            return Decoded(pa.array(items))
        case "char":
            return Decoded(byte_strings(np.arange(len(items) + 1), items.tobytes()))
        case "guid":
            return Decoded(_guids(items.view(np.uint8).reshape(-1, 16)))
    absent, infinite = _absent_and_infinite(items)
    if kind.name in ("real", "float"):
        return Decoded(pa.array(items, mask=absent))
    if kind.name in ("short", "int", "long"):
        kept = f"kdb+'s infinity (0W) is loaded as the number that stands for it, ±{np.iinfo(items.dtype).max}"
        return Decoded(pa.array(items, mask=absent), kept if infinite.any() else "")
    ticks, dtype, unfit = _ticks(kind, np.where(absent | infinite, 0, items), as_duration)
    array = pa.array(ticks, mask=absent | infinite | unfit).cast(dtype)
    if not infinite.any():
        return Decoded(array, unfit=np.flatnonzero(unfit).tolist())
    warning = f"kdb+'s infinite {kind.name} (0W) is loaded as null, with its sign in a column that ends in _infinite"
    signs = pa.array(np.where(items > 0, 1, -1), pa.int32(), mask=~infinite)
    return Decoded(array, warning, np.flatnonzero(unfit).tolist(), signs)


def byte_strings(offsets: NDArray[Any], content: bytes) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets.astype(np.int64)), pa.py_buffer(content)]
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)


def _absent_and_infinite(items: NDArray[Any]) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    if items.dtype.kind == "f":
        return np.isnan(items), np.isinf(items)
    greatest = np.iinfo(items.dtype).max
    return items == -greatest - 1, (items == greatest) | (items == -greatest)


def _ticks(kind: SimpleType, items: NDArray[Any], as_duration: bool) -> tuple[NDArray[Any], pa.DataType, NDArray[Any]]:
    """Counted from 1970; their type; and which lie out of its reach."""
    if kind.name == "datetime":
        unfit = np.abs(items) > _MAX_DAYS
        millis = np.rint(np.where(unfit, 0, items) * _DAY_MILLIS).astype(np.int64)
        return millis + _EPOCH_DAYS * _DAY_MILLIS, pa.timestamp("ms"), unfit
    whole, none = items.astype(np.int64), np.zeros(len(items), np.bool_)
    if kind.name == "timestamp":
        return whole + _EPOCH_NANOS, pa.timestamp("ns"), whole > np.iinfo(np.int64).max - _EPOCH_NANOS
    if kind.name == "timespan" or as_duration:
        return whole * (kind.millis * 1000 or 1), pa.duration("us" if kind.millis else "ns"), none
    if kind.millis:
        return whole * kind.millis * 1000, pa.time64("us"), none
    origin = np.datetime64("2000-01" if kind.name == "month" else "2000-01-01")
    days = (origin + whole).astype("datetime64[D]").astype(np.int64)
    return days.astype(np.int32), pa.date32(), np.abs(days) > _MAX_DAYS


def _guids(octets: NDArray[np.uint8]) -> pa.Array:
    digits = np.frombuffer(octets.tobytes().hex().encode(), np.uint8).reshape(-1, 32)
    spelled = np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1)
    return pa.array(np.ascontiguousarray(spelled).view("S36").ravel(), mask=~octets.any(axis=1)).cast(pa.string())
