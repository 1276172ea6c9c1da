"""Decides, from a table's ledger, what to do with each unit that it is offered."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from lakegate.commit.entries import Entry
from lakegate.contracts.model import Mode, OnChangedFile
from lakegate.errors import LakegateError
from lakegate.readers.formats import FORMATS, MAPPED
from lakegate.sources.discovery import Candidate, matches
from lakegate.sources.units import Unit
from lakegate.sources.web.pages import first_page_of

Action = Literal["load", "reload", "seen", "copy", "unchanged", "declined"]


@dataclass(frozen=True, slots=True)
class Step:
    unit: Unit
    action: Action
    slot: str
    changes: Entry | None = None
    """The earlier version, where this is a known file with new content."""
    retires: tuple[Entry, ...] = ()
    """Entries whose rows go in the same commit."""
    copy_of: str | None = None

    @property
    def reads(self) -> bool:
        return self.action in ("load", "reload")


@dataclass(frozen=True)
class Rules:
    mode: Mode
    on_changed_file: OnChangedFile
    reload: str | None = None
    skip: tuple[str, ...] = ()
    automatic: bool = False
    """Started by a sensor or schedule, which pass over what a rollback undid."""
    session: bool = False


def decide(
    entries: Sequence[Entry], offered: Sequence[Candidate], rules: Rules, same_rows: Callable[[Unit, Unit], bool]
) -> list[Step]:
    known = _Known([entry for entry in entries if rules.automatic or entry.state != "undone"])
    files: dict[str, list[Candidate]] = defaultdict(list)
    for candidate in offered:
        files[candidate.unit.location].append(candidate)
    steps = [step for file in files.values() for step in _by_location(file, known, rules, same_rows)]
    if rules.mode == "overwrite":
        steps = _overwriting(steps, known, rules)
    else:
        pages = {c.unit.location for c in offered if c.paged}
        later_pages = {location for location in pages if first_page_of(location) != location}
        steps = _with_vanished_pages(steps, pages, known, rules)
        steps = _by_content(steps, known, exempt=pages if later_pages else set())
        if not rules.session:
            one_offs = {c.unit.location for c in offered if c.one_off} - later_pages
            steps = _by_name(steps, one_offs, known, rules, same_rows)
    steps = [replace(step, retires=known.with_own_past(step)) if step.reads else step for step in steps]
    retiring = {entry.number for step in steps for entry in step.retires}
    again = [
        Step(entry.unit, "reload", entry.slot, retires=(entry,))
        for entry in (known.held if rules.reload else ())
        if entry.number not in retiring and matches(entry.unit.shown, rules.reload or "")
    ]
    return [*again, *steps]


class _Known:
    def __init__(self, entries: Sequence[Entry]) -> None:
        self.held = [entry for entry in entries if entry.state == "held"]
        self.latest = {(entry.unit.location, *entry.unit.place): entry for entry in entries}
        given = [entry for entry in entries if entry.state not in ("declined", "undone")]
        self.accepted = {(entry.unit.location, *entry.unit.place): entry for entry in given}
        self.undone = {
            (*key, entry.unit.sha256)
            for entry in entries
            if entry.state == "undone"
            and (
                (key := (entry.unit.location, *entry.unit.place)) not in self.accepted
                or entry.number > self.accepted[key].number
            )
        }
        """Every version taken back since the last one that stands."""
        self.slots = {entry.unit.location: entry.slot for entry in given}
        self.versions: dict[str, list[Entry]] = defaultdict(list)
        for entry in given:
            self.versions[entry.slot].append(entry)
        self._identical = {(entry.unit.shown, entry.unit.sha256): entry for entry in self.held}

    def has_vanished(self, page: str) -> bool:
        """Its rows went when the API had fewer pages, so whatever it holds now is new."""
        states = {entry.state for entry in self.versions.get(page, ())}
        return first_page_of(page) != page and "replaced" in states and "held" not in states

    def with_own_past(self, step: Step) -> tuple[Entry, ...]:
        """A file is never held twice: given again, it takes the place of its own earlier rows."""
        same = self._identical.get((step.unit.shown, step.unit.sha256))
        return (*step.retires, same) if same and same not in step.retires else step.retires


def _by_location(
    file: list[Candidate], known: _Known, rules: Rules, same_rows: Callable[[Unit, Unit], bool]
) -> list[Step]:
    units = [candidate.unit for candidate in file]
    slot = known.slots.get(units[0].location, units[0].location)
    returned = file[0].paged and rules.on_changed_file != "append" and known.has_vanished(units[0].location)
    settled, fresh = [], []
    for unit in units:
        key = (unit.location, *unit.place)
        hashes = [entry.unit.sha256 for entry in (known.latest.get(key), known.accepted.get(key)) if entry]
        if (unit.sha256 in hashes and not returned) or (*key, unit.sha256) in known.undone:
            settled.append(Step(unit, "seen", slot))
        elif any(matches(unit.shown, pattern) for pattern in rules.skip):
            settled.append(Step(unit, "declined", slot))
        else:
            fresh.append(unit)
    if returned:
        versions = []
    elif settled or rules.mode == "overwrite":  # the file itself is not new, so nothing in it has vanished
        places = {unit.place for unit in fresh} if rules.mode == "append" else set()
        versions = [entry for entry in known.versions.get(slot, ()) if entry.unit.place in places]
    else:
        versions = known.versions.get(slot, [])
    return settled + _as_new_version(fresh, slot, versions, rules, same_rows, file[0].paged)


def _as_new_version(
    units: list[Unit],
    slot: str,
    versions: list[Entry],
    rules: Rules,
    same_rows: Callable[[Unit, Unit], bool],
    paged: bool = False,
) -> list[Step]:
    by_place: dict[tuple[str, str], list[Entry]] = defaultdict(list)
    for entry in versions:
        by_place[entry.unit.place].append(entry)
    offered = {unit.place for unit in units}
    vanished = [entry for entry in versions if entry.unit.place not in offered and entry.state == "held"]
    steps = []
    for unit in units:
        earlier = by_place.get(unit.place, [])
        kind = FORMATS[unit.format]
        container = unit.member or kind.is_container or (paged and kind.enveloped)
        if earlier and container and same_rows(earlier[-1].unit, unit):
            steps.append(Step(unit, "unchanged", slot))
            continue
        earlier, vanished = [*vanished, *earlier], []
        held = tuple(entry for entry in earlier if entry.state == "held" and rules.on_changed_file != "append")
        steps.append(Step(unit, "load", slot, earlier[-1] if earlier else None, held))
    return steps


def _with_vanished_pages(steps: list[Step], pages: set[str], known: _Known, rules: Rules) -> list[Step]:
    """When an API shrinks, the rows of its last pages move to earlier ones, so they go with those pages' old rows."""
    changed = next((step for step in steps if step.changes and step.unit.location in pages), None)
    if changed is None or rules.on_changed_file == "append":
        return steps
    first = first_page_of(changed.unit.location)
    vanished = [e for e in known.held if e.unit.location not in pages and first_page_of(e.unit.location) == first]
    return [replace(step, retires=(*step.retires, *vanished)) if step is changed else step for step in steps]


def _by_content(steps: list[Step], known: _Known, exempt: set[str]) -> list[Step]:
    def content(unit: Unit) -> tuple[object, ...]:
        return unit.sha256, unit.place, unit.partition

    if not any(step.action == "load" for step in steps):
        return steps
    retiring = {entry.number for step in steps for entry in step.retires}
    holders = {content(entry.unit): entry.unit.shown for entry in known.held if entry.number not in retiring}
    holders |= {content(step.unit): step.unit.shown for step in steps if step.changes}
    decided = []
    for step in steps:
        # Mappers see paths, so the same content can give other rows.
        if step.action == "load" and not (step.changes or step.unit.format == MAPPED or step.unit.location in exempt):
            holder = holders.setdefault(content(step.unit), step.unit.shown)
            step = step if holder == step.unit.shown else replace(step, action="copy", copy_of=holder)
        decided.append(step)
    return decided


def _by_name(
    steps: list[Step], one_offs: set[str], known: _Known, rules: Rules, same_rows: Callable[[Unit, Unit], bool]
) -> list[Step]:
    """A one-off file with the name of a known one is taken for a new version of it."""
    unknown: dict[str, list[Unit]] = defaultdict(list)
    for step in steps:
        if step.action == "load" and step.unit.location in one_offs and step.slot not in known.versions:
            unknown[step.unit.location].append(step.unit)
    if not unknown:
        return steps
    namesakes: dict[tuple[object, ...], dict[str, str]] = defaultdict(dict)
    for entry in known.accepted.values():
        namesakes[entry.unit.name, entry.unit.partition][entry.slot] = entry.unit.relative
    revised: dict[Unit, Step] = {}
    for location, units in unknown.items():
        slots = namesakes.get((units[0].name, units[0].partition), {})
        closest = [slot for slot, relative in slots.items() if relative == units[0].relative] or list(slots)
        if len(closest) > 1 and rules.on_changed_file == "replace":
            raise LakegateError(
                f"{location} could replace any of {', '.join(closest[:5])}. Put it in the place of the one that it "
                "corrects, or load it as a new delivery with --on-changed-file append."
            )
        if closest:
            for step in _as_new_version(units, closest[-1], known.versions[closest[-1]], rules, same_rows):
                separate = step.action == "load" and rules.on_changed_file == "append" and not step.unit.part
                revised[step.unit] = replace(step, slot=location) if separate else step
    return [revised.get(step.unit, step) for step in steps]


def _overwriting(steps: list[Step], known: _Known, rules: Rules) -> list[Step]:
    """Files are read whether seen or not; a sensor or schedule supplies only partitions with something new."""
    new = {step.unit.partition for step in steps if step.action == "load"}

    def wanted(step: Step) -> bool:
        latest = known.latest.get((step.unit.location, *step.unit.place))
        passed_over = latest and latest.state in ("declined", "undone") and latest.unit.sha256 == step.unit.sha256
        passed_over = passed_over or (step.unit.location, *step.unit.place, step.unit.sha256) in known.undone
        return step.action == "seen" and not passed_over and (not rules.automatic or step.unit.partition in new)

    steps = [replace(step, action="load") if wanted(step) else step for step in steps]
    return [
        replace(step, action="seen")
        if step.action == "load" and any(matches(step.unit.shown, pattern) for pattern in rules.skip)
        else step
        for step in steps
    ]
