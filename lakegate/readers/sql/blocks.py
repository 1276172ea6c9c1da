"""A dump's rows once they are cut into values, before any type is put on them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Values:
    """One column."""

    data: pa.Array
    """Binary, without quotes or escapes."""
    quoted: Mask
    blobs: Mask


@dataclass(frozen=True)
class Block:
    """Neighbouring records, numbered from 0. Those that have no problem have values."""

    columns: list[Values]
    count: int
    problems: dict[int, str]
    spans: Callable[[], list[tuple[int, int]]] = list
    """Where in the script each record starts and ends. It is asked only when one is rejected."""
    warnings: tuple[str, ...] = ()


def mask_of(condition: pa.Array) -> Mask:
    return np.asarray(pc.fill_null(condition, False), np.bool_)


def patched(array: pa.Array, where: Mask, change: Callable[[bytes], bytes | None], source: pa.Array = None) -> pa.Array:
    """The array with the marked values (of `source`, if given) changed one by one; for what Arrow cannot do."""
    if not where.any():
        return array
    changed = [change(value) for value in (array if source is None else source).filter(where).to_pylist()]
    return pc.replace_with_mask(array, pa.array(where), pa.array(changed, pa.binary()))
