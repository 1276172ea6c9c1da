"""Puts a table's files in order of time: by the dates in their paths, or else by when they arrived."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import pairwise

from lakegate.commit.entries import Entry
from lakegate.commit.scopes import Scope, scope_of
from lakegate.contracts.files import Dataset
from lakegate.errors import LakegateError
from lakegate.sources.path_times import PathTime, readings


@dataclass(frozen=True)
class Delivery:
    """The files of one date. Without a date: one archive, the pages of one fetch, or the pieces of one export."""

    time: datetime
    """From its paths, or else when it arrived. Each is later than the one before it in its scope."""
    versions: Sequence[Sequence[Entry]]
    """Its files, and then those of the earlier versions that may have a row for a key which it rejects."""
    first_number: int
    """Of the entry with which it first came."""
    scope: Scope = ()

    @property
    def entries(self) -> Sequence[Entry]:
        return self.versions[0]

    @property
    def whole(self) -> bool:
        return all(entry.whole for entry in self.entries)


@dataclass(frozen=True)
class Timeline:
    """A table's deliveries, oldest first, and the place of each file among them.

    Dates that can be read in two ways are refused if that changes the order or, with `exact`, a time.
    """

    entries: Sequence[Entry]
    """Those that the table has accepted, in the order of their numbers."""
    dataset: Dataset
    exact: bool = False
    scope: Sequence[str] = ()
    """The contract's."""

    @cached_property
    def _timed(self) -> list[tuple[Entry, PathTime | None]]:
        return _oldest_first(self.entries, self.dataset, self.exact)

    @cached_property
    def ranks(self) -> dict[int, int]:
        return {entry.number: rank for rank, (entry, _) in enumerate(self._timed)}

    @cached_property
    def turns(self) -> dict[int, int]:
        return _turns(self.entries, self.ranks)

    @cached_property
    def deliveries(self) -> list[Delivery]:
        by_scope: dict[Scope, list[tuple[Entry, PathTime | None]]] = defaultdict(list)
        for entry, time in self._timed:
            by_scope[scope_of(entry.unit, self.scope)] += [(entry, time)] if entry.counts else []
        found = [one for scope, timed in by_scope.items() for one in _deliveries(timed, scope)]
        return sorted(found, key=lambda delivery: delivery.time)

    @cached_property
    def _owners(self) -> dict[tuple[str, str], Entry]:
        return {entry.lineage: entry for entry in self.entries if entry.counts}

    def owner(self, entry: Entry) -> Entry:
        """The rows of files with one lineage cannot be told apart. They are read once, and belong to the last."""
        return self._owners[entry.lineage]


def _oldest_first(arrived: Sequence[Entry], dataset: Dataset, exact: bool) -> list[tuple[Entry, PathTime | None]]:
    paths = [entry.unit.path for entry in arrived]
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


def _turns(entries: Sequence[Entry], ranks: dict[int, int]) -> dict[int, int]:
    """The order in which files get to a key under `skip`: load by load, and within a load by time.

    Loads under a contract's `skip` count as one, so it does not matter which of their files came first. A correction
    takes the turn of the version that it corrects.
    """
    files: list[list[Entry]] = []  # the versions of each
    corrected: dict[Hashable, list[Entry]] = {}
    for entry in (entry for entry in entries if entry.counts or entry.corrected):
        if (versions := corrected.pop(address := (entry.slot, entry.unit.piece), None)) is None:
            files.append(versions := [])
        versions.append(entry)
        if entry.corrected:
            corrected[address] = versions
    files, loads = [versions for versions in files if any(entry.counts for entry in versions)], [0]
    for one, other in pairwise(files):
        by_contract = one[-1].skips_by_contract and other[-1].skips_by_contract
        loads.append(loads[-1] + (one[0].load_id != other[0].load_id and not by_contract))
    in_turn = sorted(zip(loads, files, strict=False), key=lambda pair: (pair[0], ranks[pair[1][0].number]))
    return {entry.number: turn for turn, (_, versions) in enumerate(in_turn) for entry in versions}


def _deliveries(timed: Sequence[tuple[Entry, PathTime | None]], scope: Scope) -> list[Delivery]:
    groups: list[tuple[PathTime | None, list[Entry]]] = []
    by_identity: dict[Hashable, list[Entry]] = {}
    for entry, stated in timed:
        members = by_identity.get(identity := stated or (entry.load_id, entry.unit.export))
        if members is None or not (entry.whole or members is groups[-1][1]):
            members = by_identity[identity] = []
            groups.append((stated, members))
        members.append(entry)
    deliveries: list[Delivery] = []
    for stated, members in groups:
        time = stated and (stated.time if stated.within == datetime.min else stated.within).replace(tzinfo=UTC)
        earliest = deliveries[-1].time + timedelta(microseconds=1) if deliveries else datetime.min.replace(tzinfo=UTC)
        if not time or time < earliest:
            time = max(datetime.fromisoformat(members[0].read_at), earliest)
        is_whole = all(entry.whole for entry in members)
        versions = _versions(members, is_scoped=bool(scope)) if is_whole else [members]
        deliveries.append(Delivery(time, versions, min(members).number, scope))
    return deliveries


def _versions(entries: Sequence[Entry], is_scoped: bool) -> list[list[Entry]]:
    files = sorted(entries, key=lambda entry: entry.number)
    versions = [_latest(files, is_scoped)]
    while len(versions[-1]) < len(files) and any(entry.rows_rejected for entry in versions[-1]):
        files = [entry for entry in files if entry.load_id != files[-1].load_id]
        versions.append(_latest(files, is_scoped))
    return list(filter(None, versions))


def _latest(files: Sequence[Entry], is_scoped: bool) -> list[Entry]:
    """Within an export, a later version of a file takes the place of the earlier one, with all its pieces.

    Within a scope, a file of another name is such a version too.
    """
    files = [entry for entry in files if not is_scoped or entry.unit.export == files[-1].unit.export]
    last = {entry.slot: entry for entry in files}
    current = (e for e in files if e.load_id == last[e.slot].load_id or e.unit.sha256 == last[e.slot].unit.sha256)
    return list({(entry.slot, entry.unit.piece): entry for entry in current}.values())
