"""Sorts a load's files into those that go on and those that wait. The stages run again without the latter."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from lakegate.commit.rivals import require_current
from lakegate.errors import FaultyFile, LakegateError
from lakegate.faults import Fault
from lakegate.load.blame import Blame, blame_in, located, location_among, surely_at_fault
from lakegate.load.companions import Companions, presumed_parts, superseded
from lakegate.load.judged import JudgedLoad
from lakegate.load.judging import judge_trial
from lakegate.load.planning import PlannedLoad
from lakegate.load.refusals import Part, Refusal, refusal_id
from lakegate.load.shares import with_dates, with_deliveries_apart
from lakegate.load.supply import Supply
from lakegate.load.waiting import Refusals
from lakegate.sources.kinds import kind_of
from lakegate.sources.units import Unit


class TryAgain(Exception):
    """The plan has files that must wait. No user meets this one."""


class HoldingBack:
    """A load that is all or nothing has one too, which only finds the files at fault."""

    def __init__(self, supply: Supply) -> None:
        self.supply, self.store = supply, Refusals(supply.workspace, supply.feed.dataset)
        self.files = {file.location: file for file in supply.listing.files}
        """By their locations. The members of archives join them once a plan has shown those."""
        self.is_fetched = kind_of(supply.feed.source).fetched
        self.kind = None if self.is_fetched else supply.request.holds_back  # one fetch is one delivery
        earlier, self._marks = self.store.read()
        self.earlier = {refusal.file: refusal for refusal in earlier}
        self.at_fault: dict[str, Blame] = {}
        self.behind: dict[str, tuple[str, bool]] = {}
        """For the files that wait for another: that one, and whether they come after it and not with it."""
        self.left_out: dict[str, str] = self._set_aside(self.files)
        """The files that are neither loaded nor refused, each with a reason if that is worth telling."""
        self.parts: dict[str, list[Part]] = {}
        """Of every file that a plan had something to do with."""
        self.held_already: set[str] = set()
        self.corrections: dict[str, str] = {}
        """As an intake has them."""
        self.rules: dict[str, Companions] = {}
        self.planned: PlannedLoad | None = None
        self._excluded: set[str] = set()
        self._location_of = partial(location_among, self.files)

    @property
    def out(self) -> set[str]:
        return {*self.at_fault, *self.behind, *self.left_out}

    def rest(self) -> Supply:
        self.supply.bronze.faults, self._excluded = [] if self.kind else None, self.out
        return self.supply.without(self._excluded) if self._excluded else self.supply

    def sha256(self, location: str) -> str:
        found = None if self.is_fetched else self.supply.bronze.fingerprints.get(self.files[location])
        return found.sha256 if found else ""

    def identity(self, location: str) -> str:
        return refusal_id(self.supply.feed.dataset.namespace, location, self.sha256(location))

    def _set_aside(self, names: Collection[str]) -> dict[str, str]:
        marked = self.store.marked(self._marks, () if self.is_fetched else names)
        self.supply.bronze.fingerprint(list({self.files[name] for name in marked}))
        return {at: why for at in marked if (why := self.store.why_set_aside(self._marks, at, self.sha256(at)))}

    def review_plan(self, planned: PlannedLoad) -> None:
        """A plan with unreadable files is still staged, which finds the other faults in the same pass."""
        self.planned, self.rules = planned, self.rules | {load.name: Companions(load) for load in planned.tables}
        units = (step.unit for load in planned.tables for step in load.steps if step.unit.member)
        members = {unit.file: self.files[unit.location] for unit in units if unit.location in self.files}
        self.files |= members
        self.corrections |= planned.intake.corrections
        self.left_out |= self._set_aside(members)
        offered: dict[str, list[Part]] = defaultdict(list)
        for load in planned.tables:
            known = {(entry.unit.address, entry.unit.sha256) for entry in load.ledger.entries if entry.accepted}
            for step in (step for step in load.steps if step.action not in ("seen", "reload")):
                is_new = (step.unit.address, step.unit.sha256) not in known
                if step.unit.file in self.files and (is_new or step.reads):
                    day = step.unit.date if load.contract.dated_by_path else None
                    offered[step.unit.file] += [Part(load.name, step.unit, day)] * (step.action != "declined")
                    self.held_already |= set() if is_new else {step.unit.file}
        self.parts |= offered
        self._take(self.supply.bronze.faults or ())
        self._leave_out_unwanted()
        self.left_out |= {one.file: "" for one, _ in self.outdated(offered, False) if self._is_unchanged(one)}
        self._hold_companions()
        if ((self.out - self._excluded) & offered.keys()) - self.at_fault.keys() and not (
            self.at_fault and self._is_stuck
        ):
            raise TryAgain

    def outdated(self, by: Collection[str], is_decided: bool) -> Iterator[tuple[Refusal, str]]:
        """The earlier refusals whose place one of these files takes, each with that file."""
        if self.earlier and self.planned:
            new = [(part, self.identity(at)) for at in by if at not in self.held_already for part in self.parts[at]]
            yield from superseded(list(self.earlier.values()), new, self.rules, is_decided)
            for at, original in (pair for pair in self.corrections.items() if pair[1] and pair[0] in by):
                own = self.earlier.get(at)
                since = own.at if own and self._is_unchanged(own) else "later"
                answers = (one for one in self.earlier.values() if one.corrects == original and one.at < since)
                yield from ((one, at) for one in (self.earlier.get(original), *answers) if one and one.file != at)

    def _is_unchanged(self, refusal: Refusal) -> bool:
        return refusal.file not in self.files or self.identity(refusal.file) == refusal.id

    def _leave_out_unwanted(self) -> None:
        if (wanted := self.supply.request.bounds.files) is None or self.is_fetched:
            return
        for location, sha256 in wanted.items():
            if location not in self.files or sha256 not in ("", self.sha256(location)):
                raise LakegateError(
                    f"{location} has changed or gone since it was refused, so nothing was done. Load it again."
                )
        needed = self._with_companions(wanted, by_date=False)
        self.left_out |= {at: "" for at in (*self.parts, *self.at_fault) if at not in needed}
        self.at_fault = {at: blame for at, blame in self.at_fault.items() if at in needed}

    def reviewed(self, judged: JudgedLoad) -> JudgedLoad:
        """With the verdicts on each delivery and date, where those are wanted. Raises TryAgain if some files wait."""
        tables = list(judged.tables)
        if self.kind:
            apart = (self.kind == "files" or table.contract.dated_by_path for table in tables)
            tables = [
                with_deliveries_apart(table, self._delivery_in(table.load.name)) if is_apart else table
                for table, is_apart in zip(tables, apart, strict=True)
            ]
        judged = replace(judged, tables=tables)
        self._blame(judged)
        planned = (step.unit.file for table in tables for step in table.load.steps if step.action != "seen")
        if not ((self.out - self._excluded).isdisjoint(planned) or self._is_stuck):
            raise TryAgain
        if self.kind and self.at_fault and self._is_stuck and not judged.refusals:
            raise FaultyFile(*next(iter(self.at_fault.values())).faults)
        return replace(judged, tables=list(map(with_dates, tables))) if self.supply.request.caller.by_date else judged

    def _delivery_in(self, table: str) -> Callable[[Unit], Hashable]:
        return partial(_delivery, self.rules[table], self.kind)

    def _blame(self, judged: JudgedLoad) -> None:
        bronze, found = self.supply.bronze, dict[str, Blame]()
        self._take(bronze.faults or ())
        if judged.refusals:  # what a rival did meanwhile may be the cause
            require_current(self.supply.workspace.catalog, judged.planned.dataset, judged.planned.seen)
        if not (self.kind or self.supply.request.dry_run) and any(t.load.refuses_retyping for t in judged.tables):
            bronze.faults = []  # so that no column widens, and every value that does not fit shows
            with suppress(LakegateError):
                judged = closer if (closer := judge_trial(judged.planned)).refusals else judged
        for table in (table for table in judged.tables if table.blocked):
            blame_in(table, self._delivery_in(table.load.name), found)
        found = {at: blame for at, blame in found.items() if self.parts.get(at) and at not in self.out}
        unreadable = dict.fromkeys(self.at_fault.keys() - self._excluded, Blame(is_sure=True))
        for location in surely_at_fault(unreadable | found, self._location_of) if self.kind else found:
            self.at_fault.setdefault(location, found.get(location, Blame()))
        self._hold_companions()

    def goes_on_after(self, error: LakegateError) -> bool:
        """Whether the error, or what came before it, shows files that another try can do without."""
        with suppress(FaultyFile):
            self._take([*(self.supply.bronze.faults or ()), *(error.faults if isinstance(error, FaultyFile) else ())])
            self._hold_companions()
            return bool(self.at_fault.keys() - self._excluded) and not self._is_stuck
        return False

    def _take(self, faults: Sequence[Fault]) -> None:
        for location, blame in located(faults, self._location_of).items():
            if location is None or location in self._excluded or self._is_held(location):
                raise FaultyFile(*blame.faults)
            if location not in self.left_out and location not in self.behind:
                self.at_fault.setdefault(location, blame)

    def _is_held(self, location: str) -> bool:
        """A file that is read again from bronze cannot be left out."""
        steps = (step for load in (self.planned.tables if self.planned else ()) for step in load.steps)
        return location not in self.parts and any(step.unit.file == location for step in steps)

    def parts_of(self, location: str) -> list[Part]:
        if location in self.parts:
            return self.parts[location]
        order = self.planned.intake.date_order if self.planned else self.supply.feed.dataset.contract.path_date_order
        return presumed_parts(self.supply, self.files[location], self.sha256(location), order)

    def _wholes(self, location: str, by_date: bool) -> set[Hashable]:
        parts = self.parts_of(location)
        wholes = {self.rules[part.table].whole_of(part.unit) for part in parts if part.table in self.rules}
        wholes |= {part.day for part in parts if by_date}
        return (wholes | ({"session"} if self.supply.request.caller.session else set())) - {None}

    def _with_companions(self, locations: Collection[str], by_date: bool) -> dict[str, str]:
        """These files and all that cannot do without them, each with the one of them that it goes with."""
        wholes = {at: self._wholes(at, by_date) for at in {*self.parts, *self.at_fault, *locations}}
        members: dict[Hashable, list[str]] = defaultdict(list)
        for location, own in wholes.items():
            for whole in own:
                members[whole].append(location)
        found, due = {location: location for location in locations}, list(locations)
        while due:
            for other in (other for whole in wholes[due[-1]] for other in members.pop(whole, ())):
                if other not in found:
                    found[other] = found[due[-1]]
                    due.insert(0, other)
            due.pop()
        return found

    def _hold_companions(self) -> None:
        if not (self.kind or self.supply.request.caller.session):
            return
        while True:
            out, waiting = self.out, [*self.at_fault, *self.behind]
            for location, first in self._with_companions(waiting, self.kind == "dates").items() if waiting else ():
                if location not in out:
                    self.behind[location] = self.behind.get(first, (first, False))
            if self.kind == "dates" and (undated := self._undated_at_fault()):
                self.behind |= dict.fromkeys(self.parts.keys() - self.out, (undated, False))
            for location, first in self._followers() if self.kind else ():
                if location not in out:
                    self.behind.setdefault(location, (first, True))
            if self.out == out:
                return

    def _followers(self) -> Iterator[tuple[str, str]]:
        """Files that an earlier load refused, and that this one does not take, still hold their places."""
        outdated = {refusal.file for refusal, _ in self.outdated(self.parts.keys() - self.left_out.keys(), False)}
        absent = [
            refusal
            for at, refusal in self.earlier.items()
            if at not in outdated and not refusal.behind and (at not in self.files or self.left_out.get(at) == "")
        ]
        since = {location: refusal.since for location, refusal in self.earlier.items()}
        waiting = [part for at in self.at_fault for part in self.parts_of(at)]
        waiting += [part for refusal in absent if not self.store.is_gone(refusal) for part in refusal.parts]
        offered = [part for parts in self.parts.values() for part in parts] if waiting else []
        for name, rules in self.rules.items():
            ahead, own = ([part.unit for part in parts if part.table == name] for parts in (waiting, offered))
            yield from ((unit.file, first.file) for unit, first in rules.following(ahead, own, since))

    def _undated_at_fault(self) -> str | None:
        return next((at for at in self.at_fault if not any(part.day for part in self.parts_of(at))), None)

    @property
    def _is_stuck(self) -> bool:
        """Where dates are held back, an undated fault refuses all, and so does a run whose dates all wait."""
        if self.kind != "dates":
            return not self.kind
        out = self.out
        if self._undated_at_fault():
            return True
        days = (part.day for at, parts in self.parts.items() if at not in out for part in parts)
        seen = (step.unit for load in (self.planned.tables if self.planned else ()) for step in load.steps)
        is_any_left = any(days) or any(unit.date and unit.file not in out for unit in seen)
        return bool(self.supply.request.bounds.dates and self.planned and self.at_fault and not is_any_left)


def _delivery(rules: Companions, kind: str | None, unit: Unit) -> Hashable:
    """A load that is all or nothing is one delivery."""
    if kind == "files":
        return rules.delivery_of(unit)
    return unit.date if kind and rules.load.contract.dated_by_path else None
