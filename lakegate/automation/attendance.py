"""What has not come: the feeds that are silent, and which sender has sent for which period."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from lakegate.commit.ledger import Ledger
from lakegate.commit.scopes import period_of, scope_of, sender_of
from lakegate.contracts.files import Dataset
from lakegate.contracts.gate_specs import Complete
from lakegate.contracts.model import TableContract
from lakegate.gates.results import GateResult
from lakegate.gates.silence import implied_freshness, implies_freshness
from lakegate.lake.failures import explained
from lakegate.lake.workspace import Workspace
from lakegate.load.refusals import Refusal
from lakegate.load.senders import presumed_for
from lakegate.proof.check import silence_of
from lakegate.sources.path_times import readings
from lakegate.sources.paths import natural_order
from lakegate.sources.units import Unit

_Slot = tuple[str, str]


@dataclass(frozen=True)
class Attendance:
    """Of one table."""

    identifier: str
    silent: Sequence[GateResult]
    """The gates on what has not come that it fails."""
    senders: Sequence[str]
    """Those that have ever sent a file, or that a `complete` gate names."""
    periods: Sequence[str]
    """Oldest first. A table without periods has one, whose name is empty."""
    loaded: set[_Slot]
    waiting: Mapping[_Slot, str]
    """The id of a waiting file, by sender and period."""

    def by_urgency(self) -> list[str]:
        """The senders, with those first whose latest file is missing, and then those whose file waits."""
        slots = {sender: (sender, self.periods[-1]) for sender in self.senders}
        return sorted(slots, key=lambda sender: (slots[sender] in self.loaded, slots[sender] in self.waiting))


@explained()
def attendance(workspace: Workspace, dataset: Dataset, refusals: Sequence[Refusal]) -> list[Attendance]:
    """For the tables that have senders or are silent."""
    results, found = silence_of(workspace, dataset), []
    for name, table in dataset.contract.fed_tables.items():
        ledger = Ledger.of(workspace.store, workspace.catalog.table(dataset.identifier(name)))
        implied = [implied_freshness(dataset, name, ledger)] if implies_freshness(dataset, name) else []
        silent = [gate for gate in (*results.get(name, ()), *implied) if not gate.passed]
        units = [entry.unit for entry in ledger.entries if entry.stands and not entry.purged]
        refused = {presumed_for(p.unit, table): one.id for one in refusals for p in one.parts if p.table == name}
        slots = {unit: slot for unit in (*units, *refused) if (slot := _slot(unit, table))}
        senders = {sender for sender, _ in slots.values()} | set(_expected(table, slots))
        periods = _in_order({period for _, period in slots.values()} or {""})
        loaded = {slots[unit] for unit in units if unit in slots}
        waiting = {slots[unit]: identity for unit, identity in refused.items() if unit in slots}
        if senders or silent:
            senders_in_order = sorted(senders, key=natural_order)
            found.append(Attendance(dataset.identifier(name), silent, senders_in_order, periods, loaded, waiting))
    return found


def _slot(unit: Unit, table: TableContract) -> _Slot | None:
    return (sender, period_of(unit, table.scope)) if (sender := sender_of(unit, table.scope)) else None


def _expected(table: TableContract, slots: Mapping[Unit, _Slot]) -> Iterator[str]:
    """A gate names senders only if its column alone tells them apart."""
    for gate in (gate for gate in table.gates if isinstance(gate, Complete) and gate.column in table.scope):
        if all(scope_of(unit, [gate.column]) == (sender,) for unit, (sender, _) in slots.items()):
            yield from (str(value).casefold() for value in gate.values)


def _in_order(periods: set[str]) -> list[str]:
    named = sorted(periods, key=natural_order)
    times = dict(zip(named, readings(named, None)[0], strict=True))
    dated = {period: time for period, time in times.items() if time}
    return sorted(named, key=dated.__getitem__) if len(dated) == len(named) else named
