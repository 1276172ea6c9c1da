"""The waiting files as Dagster shows them: by table and date."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from lakegate.automation.table_state import Day, TableState
from lakegate.gates.results import GateResult
from lakegate.load.refusals import Refusal

LOOSE = {"watch": "staging"}
"""The origin of a loose file in a staging folder."""


@dataclass(frozen=True)
class RefusedDate:
    table: str
    day: Day
    refusals: Sequence[Refusal]
    """The latest last."""
    gates: Sequence[GateResult]
    """For each gate, the first result that fails, or else the first."""

    @property
    def failed(self) -> list[GateResult]:
        return [gate for gate in self.gates if gate.blocks]

    @property
    def run_id(self) -> str:
        return self.refusals[-1].run_id

    @property
    def at(self) -> str:
        return self.refusals[-1].run_at


def by_date(refusals: Iterable[Refusal]) -> list[RefusedDate]:
    files: dict[tuple[str, Day], dict[str, Refusal]] = defaultdict(dict)
    gates: dict[tuple[str, Day], dict[str, GateResult]] = defaultdict(dict)
    for refusal in sorted(refusals, key=lambda refusal: refusal.run_at):
        for part in refusal.parts:
            files[part.table, part.day][refusal.file], known = refusal, gates[part.table, part.day]
            known |= {g.name: g for g in part.gates if g.name not in known or (g.blocks and not known[g.name].blocks)}
    return [RefusedDate(*key, list(own.values()), list(gates[key].values())) for key, own in files.items()]


def by_runs(refusals: Iterable[Refusal]) -> list[RefusedDate]:
    """Only a failed run can turn a date red, so this leaves out what the shell alone has refused."""
    return by_date(refusal for refusal in refusals if refusal.run_id)


def latest_refused(refused: Iterable[RefusedDate], table: str, state: TableState) -> dict[Day, RefusedDate]:
    """The table's dates whose latest delivery was refused."""
    latest = {one.day: one for one in refused if one.table == table}
    for entry in state.ledger.entries if latest else ():
        day = entry.unit.date if state.dated else None
        if entry.accepted and day in latest and entry.read_at > latest[day].at:
            del latest[day]
    return {day: one for day, one in latest.items() if day or not state.dated}
