"""Decides whether each offered unit is new, a copy or a correction. `_RULES` has the cases, and the first one holds."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property

from lakegate.commit.dropped import address_key, content_keys, keys_of
from lakegate.commit.entries import Entry
from lakegate.commit.modes.base import WriteMode
from lakegate.commit.originals import Originals
from lakegate.commit.steps import Known, Offer, Step
from lakegate.errors import LakegateError
from lakegate.readers.formats import FORMATS, MAPPED
from lakegate.sources.discovery import Candidate
from lakegate.sources.units import Unit

_TOO_LATE = "has already replaced the rows with its keys, which only a rollback brings back"


def decide(entries: Sequence[Entry], offer: Offer, mode: WriteMode) -> list[Step]:
    """What to do with each offered unit, given the table's ledger."""
    entries = _without_drops_of([one.unit for one in offer.candidates if offer.names(one.unit)], entries)
    entries = [entry for entry in entries if entry.state != "declined" or not offer.wants_after_all(entry.unit)]
    known = Known([entry for entry in entries if entry.state != "undone" or not offer.insists])
    decision = _Decision(offer, known, mode)
    for rule in _RULES:
        for candidate in offer.candidates:
            if candidate.unit not in decision.steps and (step := rule(decision, candidate)):
                decision.steps[candidate.unit] = step
    steps = [*(decision.steps[candidate.unit] for candidate in offer.candidates), *decision.absent]
    return _unless_outdated(_revised(steps, offer, known) if mode.accumulates else steps, offer, known)


def _without_drops_of(named: Sequence[Unit], entries: Sequence[Entry]) -> Sequence[Entry]:
    """As if the named units, where they were dropped, and the other versions at their addresses had never come."""
    known = Known(entries if named else ())
    keys = {key for unit in named if known.was_dropped(unit) for key in (*content_keys(unit), address_key(unit))}

    def is_concerned(entry: Entry) -> bool:
        return entry.state == "dropped" and not keys.isdisjoint([*keys_of(entry), address_key(entry.unit)])

    return [entry for entry in entries if not is_concerned(entry)] if keys else entries


class _Decision:
    def __init__(self, offer: Offer, known: Known, mode: WriteMode) -> None:
        self.offer, self.known, self.mode = offer, known, mode
        self.steps: dict[Unit, Step] = {}
        self._appends = offer.policies.on_changed_file == "append"

    def dropped(self, candidate: Candidate) -> Step | None:
        unit, known = candidate.unit, self.known
        reason = "was dropped, and only a load that names it takes it again"
        is_renamed = known.was_dropped(unit) and not known.set_aside(unit)
        return Step(unit, "seen", known.slot(unit), skipped=reason) if is_renamed else None

    def seen(self, candidate: Candidate) -> Step | None:
        """The same content at the same address, unless the mode needs it again. A copy's original may have gone."""
        unit, known = candidate.unit, self.known
        entry = known.accepted(unit)
        is_open = entry and (unit in self._needed_again or (entry.state == "copy" and self._skips_copies))
        return Step(unit, "seen", known.slot(unit)) if known.set_aside(unit) or (entry and not is_open) else None

    def declined(self, candidate: Candidate) -> Step | None:
        unit, known = candidate.unit, self.known
        if not unit.matches(*self.offer.skip):
            return None
        return Step(unit, "seen" if known.accepted(unit) else "declined", known.slot(unit))

    def new_version(self, candidate: Candidate) -> Step | None:
        """Other content at a known address."""
        unit = candidate.unit
        is_changed = self.mode.accumulates and not self.known.accepted(unit)
        return self._as_version(candidate, self.known.slot(unit)) if is_changed else None

    def copy(self, candidate: Candidate) -> Step | None:
        """Content that the table holds. One that was skipped is loaded once its original has been corrected."""
        unit, known = candidate.unit, self.known
        skipped = known.accepted(unit)
        # Mappers see paths, and equal pages or increments are still different rows.
        is_exempt = unit.format == MAPPED or unit.is_increment or self._pages[unit.location] > 1
        if not self._skips_copies or (is_exempt and not skipped):
            return None
        original = self._originals.of(unit)
        if original and skipped:
            return Step(unit, "seen", known.slot(unit))
        if original and original not in self._merged_away:
            reason = f"has the same content as {original.shown}"
            return Step(unit, "copy", known.slot(unit), skipped=reason, original=original.shown)
        self._originals.add(unit)
        return Step(unit, "load", known.slot(unit), resumes=skipped) if skipped else None

    def namesake(self, candidate: Candidate) -> Step | None:
        """A file from outside the source that has a known file's name is a new version of that file."""
        unit, mode = candidate.unit, self.mode
        may_correct = mode.accumulates or (mode.delivers_whole and unit.time)
        if not (candidate.one_off and may_correct and (slot := self._namesake(unit))):
            return None
        step = (mode.accumulates and self._as_version(candidate, slot)) or Step(unit, "load", slot)
        is_separate = mode.accumulates and self._appends and step.action == "load" and not unit.part
        return replace(step, slot=self.known.slot(unit)) if is_separate else step

    def new(self, candidate: Candidate) -> Step:
        """A file that overwrites once more takes the place of its own earlier rows."""
        unit, slot = candidate.unit, self.known.slot(candidate.unit)
        earlier = self._earlier[slot, unit.piece] if self.mode.rereads_seen else ()
        return Step(unit, "load", slot, retires=tuple(e for e in earlier if e.stands and e.unit.sha256 == unit.sha256))

    @cached_property
    def absent(self) -> list[Step]:
        """A step for each member, part or page that the table holds, and that a new version of its file lacks."""
        return list(self._absent()) if self.mode.accumulates else []

    def _absent(self) -> Iterator[Step]:
        for container in self.offer.containers:
            given = container.unit
            slot = (container.one_off and self._namesake(given)) or self.known.slot(given)
            versions = self.known.versions.get(slot, ())
            here = (entry for entry in reversed(versions) if entry.unit.location == given.location)
            last = next(here, versions[-1] if versions else None)
            if last is None or (last.unit.sha256 == given.sha256 and not container.paged):
                continue
            for piece in dict.fromkeys(entry.unit.piece for entry in versions if entry.stands):
                (page, member, part), old = piece, self._earlier[slot, piece][-1]
                unit = given._replace(page=page, member=member, part=part, format=old.unit.format)
                if piece in container.pieces or self.known.set_aside(unit) or self.known.was_dropped(unit):
                    continue
                if unit.matches(*self.offer.skip) or container.unopened & {(page, member), (page, "")}:
                    yield Step(unit, "declined", slot)
                elif not (self._appends and old.state == "absent"):
                    yield Step(unit._replace(date=old.unit.date), "absent", slot, old, self._standing(slot, piece))

    def _as_version(self, candidate: Candidate, slot: str) -> Step | None:
        unit, kind = candidate.unit, FORMATS[candidate.unit.format]
        if not (earlier := self._earlier.get((slot, unit.piece))):
            purged = self.known.purged_at(unit)
            return purged and Step(unit, "load", slot, purged)
        last = earlier[-1]
        is_page = candidate.paged and (kind.enveloped or unit.sha256 == last.unit.sha256)
        is_wrapped = (unit.member or kind.is_container or is_page) and last.state not in ("absent", "dropped")
        if is_wrapped and self.offer.same_rows(last.unit, unit):
            return Step(unit, "unchanged", slot)
        return Step(unit, "load", slot, last, self._standing(slot, unit.piece))

    def _standing(self, slot: str, piece: tuple[int, str, str]) -> tuple[Entry, ...]:
        return () if self._appends else tuple(entry for entry in self._earlier[slot, piece] if entry.stands)

    def _namesake(self, unit: Unit) -> str | None:
        if not self.offer.finds_namesakes or self.known.slot(unit) in self.known.versions:
            return None
        slots = self._slots_by_name.get((unit.name, unit.partition, unit.captured), {})
        closest = [slot for slot, relative in slots.items() if relative == unit.relative] or list(slots)
        if len(closest) > 1 and self.offer.policies.on_changed_file == "replace":
            raise LakegateError(
                f"{unit.location} could replace any of {', '.join(closest[:5])}. Put it in the place of the one that "
                "it corrects, or load it as a new delivery with --on-changed-file append."
            )
        return closest[-1] if closest else None

    @property
    def _skips_copies(self) -> bool:
        return self.mode.accumulates and not self.offer.keep_copies

    @cached_property
    def _needed_again(self) -> set[Unit]:
        return set(self.mode.needed_again(self.offer, self.known))

    @cached_property
    def _earlier(self) -> dict[tuple[str, tuple[int, str, str]], list[Entry]]:
        earlier = defaultdict(list)
        for entry in (*self.known.dropped, *self.known.given):  # a longer version of a dropped file must not slip in
            earlier[entry.slot, entry.unit.piece].append(entry)
        return earlier

    @cached_property
    def _slots_by_name(self) -> dict[tuple[object, ...], dict[str, str]]:
        slots: dict[tuple[object, ...], dict[str, str]] = defaultdict(dict)
        for entry in self.known.given:
            slots[entry.unit.name, entry.unit.partition, entry.unit.captured][entry.slot] = entry.unit.relative
        return slots

    @cached_property
    def _pages(self) -> Counter[str]:
        return Counter(candidate.unit.location for candidate in self.offer.candidates if candidate.paged)

    @cached_property
    def _merged_away(self) -> set[Unit]:
        replaced = {entry.unit for entry in self.known.given if entry.state == "replaced"}
        return replaced - {entry.unit for entry in self.known.held} - self.steps.keys()

    @cached_property
    def _originals(self) -> Originals:
        """The files that the table has after the corrections so far, where an undecided unit has their content."""
        offer, steps = self.offer, [*self.steps.values(), *self.absent]
        hashes = {candidate.unit.sha256 for candidate in offer.candidates if candidate.unit not in self.steps}
        retiring = {entry.number for step in steps for entry in step.retires}
        entries = [entry for entry in self.known.given if entry.unit.sha256 in hashes and entry.number not in retiring]
        standing = [entry.unit for entry in sorted(entries, key=lambda entry: entry.state == "held") if entry.stands]
        # Where newer rows replace older ones, a file that repeats an earlier one can still change the table.
        by_time = offer.policies.on_duplicate == "replace"
        originals = Originals([*standing, *(step.unit for step in steps if step.reads)], by_time, offer.in_sequence)
        for entry in (entry for entry in entries if entry.state == "copy"):
            originals.of(entry.unit)
        return originals


_RULES = (
    _Decision.dropped,
    _Decision.seen,
    _Decision.declined,
    _Decision.new_version,
    _Decision.copy,
    _Decision.namesake,
    _Decision.new,
)


def _revised(steps: list[Step], offer: Offer, known: Known) -> list[Step]:
    """A change of mind about duplicates: a file's load is taken back, and made again in its place under `replace`.

    The flag is taken for that only if the load has nothing new that it could be meant for. It then applies to the
    files that were named, or of a whole source to those that its last load read.
    """
    has_news = any(step.reads or step.retires for step in steps)
    if offer.chosen_on_duplicate in (None, "fail") or has_news or not known.held:
        return steps
    held = {(entry.unit.sha256, entry.unit.place, entry.unit.partition): entry for entry in known.held}
    named = {candidate.unit for candidate in offer.candidates if candidate.one_off or len(offer.candidates) == 1}

    def revise(step: Step) -> Step:
        given = (step.unit.sha256, step.unit.place, step.unit.partition)
        entry = held.pop(given, None) if step.action in ("seen", "copy") else None
        if entry is None or not (step.unit in named or entry.load_id == known.held[-1].load_id):
            return step
        if offer.chosen_on_duplicate == "skip":
            return replace(step, skipped=_TOO_LATE) if entry.on_duplicate == "replace" else step
        had_skipped_rows = entry.rows_duplicate and entry.on_duplicate != "replace"
        return Step(entry.unit, "load", entry.slot, retires=(entry,), resumes=entry) if had_skipped_rows else step

    return list(map(revise, steps))


def _unless_outdated(steps: list[Step], offer: Offer, known: Known) -> list[Step]:
    """A rival may have read a file after this load did, and committed first. Its version is the newer one."""
    now = datetime.now(UTC).isoformat(timespec="microseconds")  # a later time comes from a clock that runs ahead
    newest = {entry.slot: entry for entry in known.given if entry.read_at <= now}

    def outdated(step: Step) -> bool:
        last = newest.get(step.slot) if step.action != "seen" else None
        return last is not None and last.unit.sha256 != step.unit.sha256 and last.read_at > offer.read_at(step.unit)

    reason = "was loaded in a newer version while this load ran"
    return [Step(step.unit, "seen", step.slot, skipped=reason) if outdated(step) else step for step in steps]
