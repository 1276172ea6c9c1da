"""Says in plain words what the shell says with flags and names."""

from datetime import UTC, datetime

from lakegate.automation.grids.marks import needed_for
from lakegate.automation.renaming import drift_of
from lakegate.gates.results import counted, listed
from lakegate.load.refusals import Refusal

_POLICIES = {
    ("on_changed_file", "replace"): "As a correction, whose rows take the place of the earlier version's",
    ("on_changed_file", "append"): "As a new delivery, whose rows are added to the earlier version's",
    ("on_duplicate", "skip"): "Keeping the earlier row where two have the same key",
    ("on_duplicate", "replace"): "Keeping the later row where two have the same key",
    ("on_drift", "evolve"): "With its changed columns",
    ("table", ""): "As a new table",
}
STAGES = {
    None: "Starting",
    "fingerprint": "Looking at the file",
    "plan": "Looking at the file",
    "stage": "Reading its rows",
    "gates": "Checking its rows",
}
EVENTS = {
    "load": "Loaded",
    "accept": "Accepted",
    "decline": "Declined",
    "reload": "Read again",
    "rollback": "Rolled back",
    "drop": "Dropped",
    "purge": "Purged",
}
_AGES = (("day", 86_400), ("hour", 3_600), ("minute", 60))


def option(name: str, value: str) -> str:
    """How a file would be accepted."""
    return _POLICIES.get((name, value), f"Into the table {value}")


def why(refusal: Refusal) -> str:
    """One sentence."""
    failed, placed = {gate.name for gate in refusal.failed}, [fault for fault in refusal.faults if fault.line]
    if refusal.behind:
        return f"It waits for {refusal.behind.rpartition('/')[2]}, which must be settled first."
    if refusal.is_stray:
        return "No table takes a file of this name or kind."
    if changes := [one for table in drift_of(refusal).values() for one in table.values()]:
        told = {"new": "is new", "missing": "is missing", "retyped": "has values of another type"}
        differences = listed([f"{one['header']} {told[one['change']]}" for one in changes], 3)
        replaces = ", and it would take the place of loaded rows" * ("changed_files" in failed)
        return f"Its columns differ from the usual ones: {', '.join(differences)}{replaces}."
    if placed and failed != {"changed_files"}:
        first, need = placed[0], f"needs {placed[0].wanted}" if placed[0].wanted else "cannot be read"
        place = f"In line {first.line:,}, {first.column}" if first.column else f"Line {first.line:,}"
        return f"{place} {need}" + f"; the file has {len(refusal.faults):,} faults" * (len(refusal.faults) > 1) + "."
    if "changed_files" in failed:
        return "It would take the place of rows that are loaded already."
    return needed_for(refusal.faults[0]).replace("This", "It", 1) if refusal.faults else refusal.headline


def age(moment: str) -> str:
    seconds = (datetime.now(UTC) - datetime.fromisoformat(moment)).total_seconds()
    return next((counted(int(seconds // size), unit) for unit, size in _AGES if seconds >= size), "under a minute")


def when(moment: str) -> str:
    return f"{datetime.fromisoformat(moment):%Y-%m-%d %H:%M} UTC"
