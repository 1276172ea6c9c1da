"""Which of two files is the newer: the one with the later date in its path, or else the one that arrived later."""

from collections.abc import Sequence
from datetime import datetime

from lakegate.commit.entries import Entry
from lakegate.contracts.files import Dataset
from lakegate.errors import LakegateError
from lakegate.sources.path_times import PathTime, path_of, readings


def ranks(entries: Sequence[Entry], dataset: Dataset) -> dict[int, int]:
    """Each entry's place by its number, from 0 for the oldest."""
    return {entry.number: rank for rank, (entry, _) in enumerate(oldest_first(entries, dataset))}


def oldest_first(
    entries: Sequence[Entry], dataset: Dataset, exact: bool = False
) -> list[tuple[Entry, PathTime | None]]:
    """Each entry with the time in its path.

    Dates that can be read in two ways are refused if that changes the order or, with `exact`, a time.
    """
    arrived = sorted(entries, key=lambda entry: entry.number)
    paths = [path_of(entry.unit) for entry in arrived]
    first, *others = (_ordered(arrived, times) for times in readings(paths, dataset.contract.path_date_order))
    for other in others:
        for one, another in zip(first, other, strict=True):
            if one[0] != another[0] or (exact and one != another):
                raise LakegateError(
                    f"The date in {one[0].unit.shown} can be read in two ways, so its place among the table's files is "
                    f"unclear. Set path_date_order (day-first or month-first) in {dataset.shown_path}, or name the "
                    "files with dates such as 2024-01-31."
                )
    return first


def _ordered(arrived: Sequence[Entry], times: Sequence[PathTime | None]) -> list[tuple[Entry, PathTime | None]]:
    """A file without a date is newer than all that arrived before it."""
    latest, keys = PathTime(datetime.min), {}
    for entry, time in zip(arrived, times, strict=True):
        latest = max(latest, time or latest)
        keys[entry.number] = time or latest
    return sorted(zip(arrived, times, strict=True), key=lambda pair: keys[pair[0].number])
