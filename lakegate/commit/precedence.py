"""Puts a table's files in order of time: by the dates in their paths, or else by when they arrived."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from lakegate.commit.entries import Entry
from lakegate.contracts.files import Dataset
from lakegate.errors import LakegateError
from lakegate.sources.path_times import PathTime, path_of, readings
from lakegate.sources.units import Unit, first_page_of

_PIECE = re.compile(r"(?<![a-z])(part|chunk|page|shard)[-_ .]?\d[^/]*$|\d+[-_ ]?of[-_ ]?\d+[^/]*$", re.IGNORECASE)
_VALUE_FOLDER = re.compile(r"(?<![^/])[^/=?]+=[^/]*/")


@dataclass(frozen=True)
class Export:
    """The files of one date. Without a date, one archive, the pages of one fetch or the parts of one load."""

    identity: Hashable
    time: datetime
    """From its paths, or else when it arrived. Each export's is later than that of the one before."""
    entries: Sequence[Entry]
    corrected: Sequence[Sequence[Entry]] = ()
    """Its earlier versions that may have a row for a key which it rejects, oldest first."""


def ranks(entries: Sequence[Entry], dataset: Dataset) -> dict[int, int]:
    """Each entry's place by its number, from 0 for the oldest."""
    return {entry.number: rank for rank, (entry, _) in enumerate(_oldest_first(entries, dataset))}


def _oldest_first(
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


def timeline(entries: Sequence[Entry], dataset: Dataset, exact: bool) -> list[Export]:
    """Oldest first. With `exact`, a date that can be read in two ways is refused even where the order is the same."""
    groups: dict[Hashable, tuple[datetime | None, list[Entry]]] = {}
    for entry, stated in _oldest_first(entries, dataset, exact):
        time = stated and (stated.time if stated.within == datetime.min else stated.within).replace(tzinfo=UTC)
        groups.setdefault(stated or (entry.load_id, whole_of(entry.unit)), (time, []))[1].append(entry)
    exports: list[Export] = []
    for identity, (time, members) in groups.items():
        earliest = exports[-1].time + timedelta(microseconds=1) if exports else datetime.min.replace(tzinfo=UTC)
        exports.append(
            Export(identity, time if time and time >= earliest else max(_arrival(members[0]), earliest), members)
        )
    return exports


def whole_of(unit: Unit) -> str:
    """A value that all pieces of one export share, such as `part-1.csv` and `part-2.csv`, or `region=` folders."""
    return _PIECE.sub("*", _VALUE_FOLDER.sub("", first_page_of(unit.location)))


def _arrival(entry: Entry) -> datetime:
    return datetime.fromisoformat(entry.read_at or entry.load_id.partition("-")[0] + "Z")
