"""What a write mode decides: which units are read, and which rows the table then gains and loses."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from lakegate.commit.changes import Changes
from lakegate.commit.entries import Entry
from lakegate.commit.steps import Known, Offer, Step
from lakegate.commit.write import Write
from lakegate.contracts.model import Policies, TableContract
from lakegate.sources.units import Unit


class WriteMode(ABC):
    """The rest of lakegate asks a mode for these traits, and never for its name."""

    accumulates = False
    """A new file adds to the held rows, and `on_changed_file` says what a changed file does."""
    removes_absent_keys = False
    """A key that a delivery lacks leaves the table, so the table always has the `deletions` gate."""
    rereads_seen = False
    """A load by hand reads every supplied file, even one that was loaded before."""
    needs_rows = False
    """A delivery without rows is refused, since it would only remove some."""
    is_exclusive = False
    """A table in this mode takes no other, so a first load writes it into the contract."""
    partitions_by_date = True
    """A new table is partitioned by the dates in its files' paths."""
    times_versions_by_column = True
    """In a history, `latest_by` says when a version began. Otherwise the time of its file does."""

    @abstractmethod
    def decide(self, steps: list[Step], offer: Offer, known: Known) -> list[Step]:
        """Revises the steps. As given, they load each unit whose content is new at its address."""

    @abstractmethod
    def changes(self, write: Write) -> Changes:
        """Works out the commit from the staged rows."""

    @abstractmethod
    def mistake_in(self, contract: TableContract, policies: Policies) -> str | None:
        """Which of the table's settings does not go with this mode, and what to do about it."""

    def rules(self, contract: TableContract) -> dict[str, Any]:
        """The settings that choose the rows, as a commit records them. When they change, bronze is read again."""
        rules = {name: rule for name in ("latest_by", "deleted_when") if (rule := getattr(contract, name))}
        if self.removes_absent_keys:
            rules = {"snapshot": True, **rules}
        masks = {"masks": contract.masks} if contract.masks else {}
        return rules | {"key": list(contract.key), **masks} if rules else {}

    def replaces_everything(self, contract: TableContract, steps: Sequence[Step]) -> bool:
        """Whether none of the held rows will stay, so that a new type or layout need not rebuild them."""
        return False

    def steps(self, entries: Sequence[Entry], offer: Offer) -> list[Step]:
        """What to do with each offered unit, given the table's ledger."""
        known = Known([entry for entry in entries if offer.automatic or entry.state != "undone"])
        if offer.drops:
            return [Step(e.unit, "dropped", e.slot, retires=(e,)) for e in known.given if offer.drops(e)]
        steps = [_first_step(candidate.unit, offer, known) for candidate in offer.candidates]
        steps = _unless_outdated(self.decide(steps, offer, known), offer, known)
        # A file is never held twice: given again, it takes the place of its own earlier rows.
        held = {(entry.unit.shown, entry.unit.sha256): entry for entry in known.held}
        for place, step in enumerate(steps):
            if step.reads and (same := held.get((step.unit.shown, step.unit.sha256))) and same not in step.retires:
                steps[place] = replace(step, retires=(*step.retires, same))
        retiring = {entry.number for step in steps for entry in step.retires}
        reloaded = [entry for entry in known.held if entry.number not in retiring and offer.reloads(entry)]
        return [*(Step(entry.unit, "reload", entry.slot, retires=(entry,)) for entry in reloaded), *steps]


def updating_settings(contract: TableContract) -> list[str]:
    """Those of the table's settings that need later rows to change earlier ones."""
    return [name for name in ("history", "latest_by", "deleted_when") if getattr(contract, name)]


def _first_step(unit: Unit, offer: Offer, known: Known) -> Step:
    if known.was_dropped(unit) and not known.set_aside(unit):
        return Step(unit, "seen", known.slot(unit), skipped="was dropped")
    seen = known.accepted(unit) or known.passes_over(unit)
    return Step(unit, "seen" if seen else "declined" if unit.matches(*offer.skip) else "load", known.slot(unit))


def _unless_outdated(steps: list[Step], offer: Offer, known: Known) -> list[Step]:
    """A rival may have read a file after this load did, and committed first. Its version is the newer one."""
    now = datetime.now(UTC).isoformat(timespec="microseconds")  # a later time comes from a clock that runs ahead
    newest = {entry.slot: entry for entry in known.given if entry.read_at <= now}

    def outdated(step: Step) -> bool:
        last = newest.get(step.slot) if step.action != "seen" else None
        return last is not None and last.unit.sha256 != step.unit.sha256 and last.read_at > offer.read_at(step.unit)

    reason = "was loaded in a newer version while this load ran"
    return [Step(step.unit, "seen", step.slot, skipped=reason) if outdated(step) else step for step in steps]
