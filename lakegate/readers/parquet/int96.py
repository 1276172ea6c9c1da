"""INT96 timestamps, which hold more than any Arrow unit: nanoseconds, in any year.

They are read twice. Seconds have the range. Nanoseconds wrap around outside the years 1677 to 2262, but even then
their difference from the seconds is exact.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lakegate.contracts.names import NANOS_SUFFIX

_DAY_NANOS = 86_400 * 10**9
_EPOCH_JULIAN_DAY = 2_440_588
_NEGATIVE_DAY_SECONDS = (2**31 - _EPOCH_JULIAN_DAY) * 86_400
"""Arrow takes the day for unsigned, so from here on it was negative."""

Ticks = NDArray[np.int64]


def merge_readings(coarse: pa.RecordBatch, fine: pa.RecordBatch) -> pa.RecordBatch:
    """One batch that loses nothing, from the same rows read in seconds and in nanoseconds."""
    merged = fine
    for index, field in reversed(list(enumerate(fine.schema))):
        leaves: list[tuple[Ticks, Ticks]] = []
        column = _in_micros(coarse.column(index), fine.column(index), leaves)
        has_nanos = any(nanos.any() for _, nanos in leaves)
        if not leaves or (has_nanos and all((np.abs(micros) < 2**63 // 1000).all() for micros, _ in leaves)):
            continue
        merged = merged.set_column(index, field.with_type(column.type), column)
        if has_nanos and not pa.types.is_timestamp(field.type):
            raise ValueError(f"{field.name} nests timestamps that have nanoseconds and lie outside 1677 to 2262")
        if has_nanos:
            nanos = pa.array(leaves[0][1], pa.int32(), mask=np.asarray(column.is_null()))
            merged = merged.add_column(index + 1, field.name + NANOS_SUFFIX, nanos)
    return merged


def _micros_and_nanos(coarse: pa.Array, fine: pa.Array) -> tuple[Ticks, Ticks]:
    seconds, wrapped = (np.asarray(pc.fill_null(array.cast(pa.int64()), 0), np.int64) for array in (coarse, fine))
    fraction = wrapped - seconds * 10**9
    micros, nanos = seconds * 10**6 + fraction // 1000, fraction % 1000
    is_negative = seconds >= _NEGATIVE_DAY_SECONDS
    if ((seconds >= 2**63 // 10**6) & ~is_negative).any():
        raise ValueError("an INT96 timestamp lies past the year 294,000")
    for row in np.flatnonzero(is_negative):
        # Spark counts microseconds from Julian day 0 in 64 bits, which wrap; day and time are then both negative.
        total = int(seconds[row]) * 10**9 + int(fraction[row]) - 2**32 * _DAY_NANOS
        total -= 2**64 if total % _DAY_NANOS else 0
        micros[row], nanos[row] = (total // 1000 + 2**63) % 2**64 - 2**63, total % 1000
    return micros, nanos


def _children(array: pa.Array) -> list[pa.Array]:
    return [array.field(n) for n in range(array.type.num_fields)] if pa.types.is_struct(array.type) else [array.values]


def _in_micros(coarse: pa.Array, fine: pa.Array, leaves: list[tuple[Ticks, Ticks]]) -> pa.Array:
    """The same nesting, with its timestamps in microseconds. Their microseconds and nanoseconds go to `leaves`."""
    if coarse.type == fine.type:
        return fine
    absent = fine.is_null()
    if pa.types.is_timestamp(fine.type):
        leaves.append(_micros_and_nanos(coarse, fine))
        return pa.array(leaves[-1][0], pa.timestamp("us", fine.type.tz), mask=np.asarray(absent))
    children = [_in_micros(*pair, leaves) for pair in zip(_children(coarse), _children(fine), strict=True)]
    if pa.types.is_struct(fine.type):
        return pa.StructArray.from_arrays(children, [member.name for member in fine.type], mask=absent)
    if pa.types.is_map(fine.type):
        return pa.MapArray.from_arrays(fine.offsets, *_children(children[0]), mask=absent)
    if pa.types.is_fixed_size_list(fine.type):
        return pa.FixedSizeListArray.from_arrays(children[0], fine.type.list_size, mask=absent)
    return type(fine).from_arrays(fine.offsets, children[0], mask=absent)
