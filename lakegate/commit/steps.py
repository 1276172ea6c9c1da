"""What a load can do with a unit that a table is offered, and what the table's ledger knows of such units."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from lakegate.commit.dropped import address_key, is_among, keys_of
from lakegate.commit.entries import Entry
from lakegate.contracts.model import OnDuplicate, Policies
from lakegate.sources.discovery import Candidate, Container
from lakegate.sources.units import Unit

Action = Literal["load", "reload", "seen", "copy", "unchanged", "absent", "declined", "dropped", "superseded"]


@dataclass(frozen=True, slots=True)
class Step:
    unit: Unit
    action: Action
    slot: str
    changes: Entry | None = None
    """The earlier version, where this is a known file with new content."""
    retires: tuple[Entry, ...] = ()
    """Entries whose rows go in the same commit."""
    skipped: str = ""
    """Why it is not loaded, where that deserves a warning."""
    resumes: Entry | None = None
    """For a file that is loaded after all: its entry, whose place in the order of arrival it keeps."""
    original: str = ""
    """For a copy: the file whose content it has."""
    by: Unit | None = None
    """For a superseded file: the newer one of its scope."""

    @property
    def reads(self) -> bool:
        return self.action in ("load", "reload")


def from_database(steps: Sequence[Step]) -> bool:
    return any(step.unit.from_database for step in steps if step.action == "load")


@dataclass(frozen=True)
class Offer:
    """The units that a table is offered, with the load's rules for them."""

    candidates: Sequence[Candidate]
    containers: Sequence[Container]
    """Every archive, workbook and database of the load, whether or not it has anything for this table."""
    same_rows: Callable[[Unit, Unit], bool]
    read_at: Callable[[Unit], str]
    policies: Policies
    skip: tuple[str, ...] = ()
    names: Callable[[Unit], bool] = lambda unit: False
    """Whether a person asked for this very file, which is then taken even if it was dropped."""
    wants_after_all: Callable[[Unit], bool] = lambda unit: False
    """The same for one that was declined, which being the load's source does not undo."""
    insists: bool = True
    """It takes again what a rollback undid, and overwrites with files that are not new. A repeating load must not."""
    finds_namesakes: bool = True
    """A file from outside the source is a version of the known file with its name."""
    keep_copies: bool = False
    in_sequence: bool = False
    """The files are changes that only their order places, so the same change may rightly come twice."""
    chosen_on_duplicate: OnDuplicate | None = None
    """Set where a person chose it for this load, and not through the contract."""


class Known:
    """A ledger's entries, indexed by where their units lie."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.held = [entry for entry in entries if entry.state == "held"]
        self.given = [entry for entry in entries if entry.accepted]
        self.dropped = [entry for entry in entries if entry.state == "dropped"]
        self._dropped_keys = {key for entry in self.dropped for key in keys_of(entry)}
        self._dropped_for: dict[str, set[str]] = defaultdict(set)
        """By what their paths captured. Nothing stands for every sender, as it does for a purged file."""
        for entry in self.dropped:
            self._dropped_for[entry.unit.captured.casefold()].update(keys_of(entry))
        self.versions: dict[str, list[Entry]] = defaultdict(list)
        for entry in self.given:
            self.versions[entry.slot].append(entry)
        self._slots = {entry.unit.location: entry.slot for entry in self.given}
        self._accepted = {entry.unit.address: entry for entry in self.given}
        # For each address, the versions that were declined or undone since the last one that stands.
        self._passed_over: dict[tuple[object, ...], set[str]] = defaultdict(set)
        for entry in entries:
            if entry.accepted:
                self._passed_over.pop(entry.unit.address, None)
            else:
                self._passed_over[entry.unit.address].add(entry.unit.sha256)

    def slot(self, unit: Unit) -> str:
        return self._slots.get(unit.location, unit.location)

    def accepted(self, unit: Unit) -> Entry | None:
        """The unit's entry, if this content is the last that the table accepted from its address."""
        entry = self._accepted.get(unit.address)
        return entry if entry and entry.unit.sha256 == unit.sha256 and entry.state != "absent" else None

    def new_among(self, offer: Offer) -> Iterator[Unit]:
        """The offered units whose content is new at their address, and that nothing holds back."""
        for unit in (candidate.unit for candidate in offer.candidates):
            if not (self.accepted(unit) or self.set_aside(unit) or self.was_dropped(unit) or unit.matches(*offer.skip)):
                yield unit

    def set_aside(self, unit: Unit) -> bool:
        """Whether this content was declined, undone or dropped at this very address."""
        return unit.sha256 in self._passed_over.get(unit.address, ())

    def purged_at(self, unit: Unit) -> Entry | None:
        """The entry of a purged file that had the unit's address."""
        key = address_key(unit) if self._dropped_keys else ""
        return next(e for e in reversed(self.dropped) if key in e.digests) if key in self._dropped_keys else None

    def was_dropped(self, unit: Unit) -> bool:
        """A file that the table still has was not dropped, even if another with the same content was."""
        if not (self._dropped_keys and is_among(unit, self._dropped_keys)) or self.accepted(unit):
            return False
        return not unit.captured or any(
            is_among(unit, self._dropped_for[one]) for one in ("", unit.captured.casefold())
        )
