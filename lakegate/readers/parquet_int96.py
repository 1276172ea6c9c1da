"""INT96 timestamps, which hold more than any Arrow unit: nanoseconds, in any year.

They are read twice. Microseconds have the range. Nanoseconds wrap around outside the years 1677 to 2262, but even then
their difference from the microseconds is exact.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lakegate.columns.names import NANOS_SUFFIX

_NANOSECOND_REACH = (2**63 - 1000) // 1000


def merge_readings(coarse: pa.Table, fine: pa.Table) -> tuple[pa.Table, tuple[str, ...]]:
    """One table that loses nothing, from the same rows read in microseconds and in nanoseconds; and warnings."""
    merged, warnings = coarse, []
    for index, field in reversed(list(enumerate(coarse.schema))):
        if field.type == fine.field(index).type:
            continue
        pairs = list(_timestamp_leaves(coarse.column(index).chunk(0), fine.column(index).chunk(0)))
        micros = np.concatenate([_ticks(leaf) for leaf, _ in pairs])
        nanos = np.concatenate([_ticks(leaf) for _, leaf in pairs]) - micros * 1000
        if not nanos.any():
            continue
        if (np.abs(micros) <= _NANOSECOND_REACH).all():
            merged = merged.set_column(index, fine.field(index), fine.column(index))
        elif pa.types.is_timestamp(field.type):
            absent = coarse.column(index).is_null().to_numpy()
            merged = merged.add_column(index + 1, field.name + NANOS_SUFFIX, pa.array(nanos, pa.int32(), mask=absent))
        else:
            warnings.append(
                f"{field.name}: nested timestamps outside the years 1677 to 2262 leave no room for nanoseconds, "
                "so digits below a microsecond are left out."
            )
    return merged, tuple(warnings)


def _timestamp_leaves(coarse: pa.Array, fine: pa.Array) -> Iterator[tuple[pa.Array, pa.Array]]:
    if coarse.type == fine.type:
        return
    if pa.types.is_timestamp(coarse.type):
        yield coarse, fine
    elif pa.types.is_struct(coarse.type):
        for coarse_child, fine_child in zip(coarse.flatten(), fine.flatten(), strict=True):
            yield from _timestamp_leaves(coarse_child, fine_child)
    else:
        yield from _timestamp_leaves(coarse.values, fine.values)


def _ticks(timestamps: pa.Array) -> NDArray[np.int64]:
    return np.asarray(pc.fill_null(timestamps.cast(pa.int64()), 0), np.int64)
