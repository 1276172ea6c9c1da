"""Finds the files that a refused load has to blame, and all the faults of each."""

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from lakegate.contracts.gate_specs import OF_SILENCE
from lakegate.faults import Fault
from lakegate.gates.results import GateResult
from lakegate.limits import MAX_FAULTS_OF_A_FILE
from lakegate.load.judged import JudgedTable
from lakegate.load.refusals import Part
from lakegate.load.shares import OF_ONE_DELIVERY, Shares
from lakegate.sources.units import Unit

_OF_SEVERAL_FILES = ("unique", "sql", "deletions")
"""What these say of a file may be due to another."""


@dataclass
class Blame:
    """Of one file."""

    parts: list[Part] = field(default_factory=list)
    reasons: list[str] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    is_sure: bool = False
    """It would be refused whatever became of the load's other files."""
    rivals: set[str] = field(default_factory=set)
    """The files with which it shares keys."""


def blame_in(table: JudgedTable, delivery_of: Callable[[Unit], Hashable], found: dict[str, Blame]) -> None:
    """Adds to what is `found`, by location. A gate that fails no file alone is held against them all."""
    files, deliveries = Shares(table, lambda unit: unit, MAX_FAULTS_OF_A_FILE), Shares(table, delivery_of)
    blocking = [gate for gate in table.gates if gate.blocks and table.check_of(gate) not in OF_SILENCE]
    verdicts = {gate.name: _verdicts(table, gate, files, deliveries, delivery_of) for gate in blocking}
    for unit in files.steps:
        own = {name: failing[unit] for name, (failing, _) in verdicts.items() if unit in failing}
        if not own:
            continue
        gates = [own.get(gate.name) or _passed(files, gate, unit) for gate in table.gates]
        blame, day = found.setdefault(unit.file, Blame()), unit.date if table.contract.dated_by_path else None
        blame.parts.append(Part(table.load.name, unit, day, [replace(gate, faults=()) for gate in gates]))
        blame.reasons += [gate.message for gate in own.values()]
        blame.faults += (fault for gate in gates for fault in _faults(table, gate, unit))
        for gate in own.values():
            blame.rivals |= (rivals := {fault.rival for fault in gate.faults} - {""})
            is_alone = not rivals or not all(fault.rival for fault in gate.faults)
            blame.is_sure |= verdicts[gate.name][1] and is_alone and table.check_of(gate) not in _OF_SEVERAL_FILES


def _verdicts(
    table: JudgedTable,
    whole: GateResult,
    files: Shares[Unit],
    deliveries: Shares[Hashable],
    delivery_of: Callable[[Unit], Hashable],
) -> tuple[dict[Unit, GateResult], bool]:
    """Those of the units that fail a gate, and whether they do so by themselves."""
    if table.check_of(whole) in OF_ONE_DELIVERY:
        failed = {key for key in deliveries.steps if deliveries.verdict(whole, key).blocks}
        units = [unit for unit in files.steps if delivery_of(unit) in failed]
        alone = {unit: files.verdict(whole, unit) for unit in units}
        together = (_unquoted(deliveries.verdict(whole, delivery_of(unit))) for unit in units)
        found = {unit: own if own.blocks else its for (unit, own), its in zip(alone.items(), together, strict=True)}
    else:
        found = {unit: own for unit in files.steps if (own := files.verdict(whole, unit)).blocks}
    is_lone = len({unit.file for unit in files.steps}) == 1
    return found or dict.fromkeys(files.steps, whole if is_lone else _unquoted(whole)), bool(found)


def _unquoted(gate: GateResult) -> GateResult:
    summary = f"Taken together, the new files fail the {gate.name} gate." if gate.details else gate.summary
    return replace(gate, summary=summary, details=(), examples=(), faults=(), files=())


def _passed(files: Shares[Unit], whole: GateResult, unit: Unit) -> GateResult:
    """A gate that does not refuse the file, though it may warn."""
    own = files.verdict(whole, unit)
    return replace(own, severity="warn") if own.blocks else own


def _faults(table: JudgedTable, gate: GateResult, unit: Unit) -> Iterator[Fault]:
    """Rejected rows are faults even where there are too few to refuse the file."""
    if gate.blocks or table.check_of(gate) == "rejected_rows":
        yield from (replace(fault, file=unit.shown) for fault in gate.faults)
    if gate.blocks and not gate.faults and not (gate.name == "schema_drift" and gate.figures["retyped"]):
        yield Fault(unit.shown, gate.summary.rstrip(":"), remedy=gate.remedy.partition("\n")[0], wanted=gate.wanted)


def surely_at_fault(found: dict[str, Blame], location_of: Callable[[str], str | None]) -> list[str]:
    """The others may pass once these are left out. If none is sure, all are taken."""
    sure = {location for location, blame in found.items() if blame.is_sure}
    for location, blame in found.items():  # in the order in which files get to a key
        if any(location_of(rival) not in sure for rival in blame.rivals):
            sure.add(location)
    return [location for location in found if location in sure or not sure]


def located(faults: Sequence[Fault], location_of: Callable[[str], str | None]) -> dict[str | None, Blame]:
    """For the faults that stop a file from being read or planned."""
    found: dict[str | None, Blame] = {}
    for fault in dict.fromkeys(faults):
        blame = found.setdefault(location_of(fault.file), Blame(reasons=[str(fault)], is_sure=True))
        blame.faults.append(fault)
    return found


def location_among(locations: Collection[str], shown: str) -> str | None:
    """The listed file that a member, sheet or page is of."""
    ends = [len(shown), *(at for at in range(len(shown) - 1, 0, -1) if shown[at] in "/# ")]
    return next((shown[:end] for end in ends if shown[:end] in locations), None)
