"""Pairs off the rows that an export has just as the table holds them, so that only the others become events."""

from collections.abc import Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lakegate.commit.row_sets import Chosen, RowSet, key_hashes, row_hashes
from lakegate.cores import core_count
from lakegate.lake.memory import release_memory

_Hashes = NDArray[np.uint64]
_OTHER_BITS = 44
_FEW_RUNS = 100
_SHARE_BITS = 3  # to sort a share of the hashes at a time takes less memory


class Unchanged(NamedTuple):
    pairs: int = 0
    other_new: Sequence[Chosen] = ()
    other_held: Sequence[Chosen] = ()
    """The rows without a partner, if any were paired."""


class _Hashed(NamedTuple):
    """For each part, the hashes of its rows, and the lower halves of those of their keys."""

    rows: list[_Hashes]
    keys: list[NDArray[np.uint32]]

    def sum_of_keys(self, left_out: Sequence[Chosen]) -> int:
        return sum(
            int(keys.sum(dtype=np.uint64)) - int(keys[one.mask].sum(dtype=np.uint64))
            for keys, one in zip(self.keys, left_out, strict=True)
        )


def pair_off(new: RowSet, held: RowSet, key: Sequence[str], values: Sequence[str]) -> Unchanged:
    """It pairs nothing unless the keys on each side are sure to be distinct."""
    if not (new.is_whole and held.is_whole and new.parts and held.parts and new.has_exact(key)):
        return Unchanged()
    with ThreadPoolExecutor(core_count()) as pool:
        ours, ours_distinct = _hashed(new, key, values, pool)
        theirs, theirs_distinct = _hashed(held, key, values, pool)
        lone = np.concatenate(list(pool.map(partial(_lone, [*ours.rows, *theirs.rows]), range(2**_SHARE_BITS))))
        if not (ours_distinct.result() and theirs_distinct.result()):
            return Unchanged()
    buckets = np.zeros(2 ** (64 - _OTHER_BITS), bool)
    buckets[lone >> _OTHER_BITS] = True
    is_lone = partial(_among, lone=lone, buckets=buckets)
    with ThreadPoolExecutor(core_count()) as pool:
        other_new, other_held = (list(pool.map(is_lone, side.rows)) for side in (ours, theirs))
    # Rows of different keys may have one hash by chance, and this shows it.
    if ours.sum_of_keys(other_new) != theirs.sum_of_keys(other_held):
        return Unchanged()
    return Unchanged(sum(len(one.mask) - int(one.mask.sum()) for one in other_new), other_new, other_held)


def has_distinct_keys(rows: RowSet, key: Sequence[str]) -> bool:
    """Of all its parts' rows. False where it cannot tell."""
    with ThreadPoolExecutor(core_count()) as pool:
        return rows.has_exact(key) and _are_distinct(_hashes(rows, key, (), pool)[1])


def _hashed(rows: RowSet, key: Sequence[str], values: Sequence[str], pool: Executor) -> tuple[_Hashed, Future[bool]]:
    """With whether no two keys have one hash."""
    of_rows, of_keys = _hashes(rows, key, values, pool)
    release_memory()
    ends = np.cumsum([part.rows for part in rows.parts])[:-1]
    found = _Hashed(np.split(of_rows, ends), np.split(of_keys.astype(np.uint32), ends))
    return found, pool.submit(_are_distinct, of_keys)


def _hashes(rows: RowSet, key: Sequence[str], values: Sequence[str], pool: Executor) -> tuple[_Hashes, _Hashes]:
    """Of the rows, if they have `values`, and of their keys."""
    ends = np.cumsum([0, *(part.rows for part in rows.parts)])
    of_rows, of_keys = np.empty(ends[-1] if values else 0, np.uint64), np.empty(ends[-1], np.uint64)

    def fill(index: int) -> None:
        start = ends[index]
        for table in rows.columns_of(index, list(dict.fromkeys([*values, *key]))):
            if values:
                of_rows[start : start + len(table)] = row_hashes(table)
            of_keys[start : start + len(table)] = key_hashes(table.select(key))
            start += len(table)

    list(pool.map(fill, range(len(rows.parts))))
    return of_rows, of_keys


def _are_distinct(hashes: _Hashes) -> bool:
    """It sorts them. A few runs that are in order need only be merged, which the stable sort does."""
    hashes.sort(kind="stable" if np.count_nonzero(hashes[1:] < hashes[:-1]) < _FEW_RUNS else None)
    return not (hashes[1:] == hashes[:-1]).any()


def _lone(parts: Sequence[_Hashes], share: int) -> _Hashes:
    """Of the hashes that start with these bits, those that occur only once, in order."""
    hashes = np.concatenate([part[part >> (64 - _SHARE_BITS) == share] for part in parts])
    hashes.sort()
    differs = np.concatenate([[True], hashes[1:] != hashes[:-1], [True]])
    lone: _Hashes = hashes[differs[1:] & differs[:-1]] if len(hashes) else hashes
    return lone


def _among(hashes: _Hashes, lone: _Hashes, buckets: NDArray[np.bool_]) -> Chosen:
    """`buckets` has the first bits of the `lone` ones, which rule most hashes out without a search."""
    found = buckets[hashes >> _OTHER_BITS]
    suspects = hashes[found]
    order = suspects.argsort()
    is_lone = np.empty(len(suspects), bool)
    is_lone[order] = lone.take(lone.searchsorted(suspects[order]), mode="clip") == suspects[order]
    found[found] = is_lone
    return Chosen(found, hashes[found])
