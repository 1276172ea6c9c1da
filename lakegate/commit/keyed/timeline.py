"""Puts a table's files in order of time, with the files that were delivered together as one."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from lakegate.commit.entries import Entry
from lakegate.commit.precedence import oldest_first
from lakegate.contracts.files import Dataset
from lakegate.sources.units import Unit
from lakegate.sources.web.pages import first_page_of

_PIECE = re.compile(r"(?<![a-z])(part|chunk|page|shard)[-_ .]?\d[^/]*$|\d+[-_ ]?of[-_ ]?\d+[^/]*$", re.IGNORECASE)
_VALUE_FOLDER = re.compile(r"(?<![^/])[^/=?]+=[^/]*/")


@dataclass(frozen=True)
class Export:
    """The files of one date. Without a date, one archive, the pages of one fetch or the parts of one load."""

    identity: Hashable
    time: datetime
    """From its paths, or else when it arrived. Each export's is later than that of the one before."""
    entries: Sequence[Entry]


def timeline(entries: Sequence[Entry], dataset: Dataset, exact: bool) -> list[Export]:
    """Oldest first. With `exact`, a date that can be read in two ways is refused even where the order is the same."""
    groups: dict[Hashable, tuple[datetime | None, list[Entry]]] = {}
    for entry, stated in oldest_first(entries, dataset, exact):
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
