"""A delivery speaks only for its scope, and a newer one for the same scope takes its place, whatever its name."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

from lakegate.commit.entries import Entry
from lakegate.commit.steps import Step
from lakegate.contracts.model import TableContract
from lakegate.contracts.names import SOURCE_DATE, fold
from lakegate.sources.captures import without_remark
from lakegate.sources.path_times import PathTime, readings, without_time
from lakegate.sources.paths import natural_order, split_name
from lakegate.sources.units import Unit

Scope = tuple[str | None, ...]


def scope_of(unit: Unit, names: Sequence[str]) -> Scope:
    """None for a value that its path lacks. Letter case does not make another sender."""
    if not names:
        return ()
    values = {fold(name): value.casefold() for name, value in unit.path_values}
    values |= {SOURCE_DATE: str(unit.date)} if unit.date else {}
    return tuple(map(values.get, names))


def sender_of(unit: Unit, names: Sequence[str]) -> str | None:
    """Its scope, less the values that are times. None where the scope has nothing else."""
    return "/".join(value for value in scope_of(unit, names) if value and not _is_time(value)) or None


def period_of(unit: Unit, names: Sequence[str]) -> str:
    """The rest of its scope, or else its date, or else nothing."""
    return "/".join(value for value in scope_of(unit, names) if value and _is_time(value)) or str(unit.date or "")


@lru_cache(maxsize=4096)
def _is_time(value: str) -> bool:
    return readings([value], None)[0][0] is not None and (value.isdigit() or not fold(without_time(value)))


def by_name(unit: Unit) -> tuple[str, str]:
    """For files that come together: `clay` is older than `clay (corrected)`, and `clay_v9` than `clay_v10`."""
    return natural_order(fold(split_name(unit.location)[0]))


def plain_name(unit: Unit) -> str:
    """Equal for `part-2.csv` and `part-2 (corrected).xlsx`."""
    folder, _, name = unit.file.rpartition("/")
    return f"{folder}/{without_remark(split_name(name)[0])}".casefold()


def superseding(
    steps: Sequence[Step], entries: Sequence[Entry], contract: TableContract, is_edited: bool
) -> list[Step]:
    """Leaves each scope that has something new its newest delivery, or every scope if the setting `is_edited`.

    Change files add up, so only another version of one takes its place.
    """

    def scope(unit: Unit) -> Scope:
        return (*scope_of(unit, contract.scope), *([plain_name(unit)] if contract.applies_changes else ()))

    # A copy stays one when its original goes, or it would take the place of the correction.
    steps = [Step(s.unit, "seen", s.slot) if s.resumes and s.resumes.state == "copy" else s for s in steps]
    retiring = {entry.number for step in steps for entry in step.retires}
    new, held = defaultdict[Scope, list[Step]](list), defaultdict[Scope, list[Entry]](list)
    for step in (step for step in steps if step.action == "load"):
        new[scope(step.unit)].append(step)
    for entry in (entry for entry in entries if entry.stands and entry.number not in retiring):
        held[scope(entry.unit)].append(entry)
    outdated: dict[Unit, Step] = {}
    for one in (one for one in {**new, **held} if None not in one and (is_edited or one in new)):
        arrived = sorted((step.unit for step in new[one]), key=by_name)
        newer = _newer_ones([*(entry.unit for entry in held[one]), *arrived])
        for entry in (entry for entry in held[one] if entry.unit in newer):
            earlier = outdated[entry.unit].retires if entry.unit in outdated else ()
            by = newer[entry.unit]
            outdated[entry.unit] = Step(entry.unit, "superseded", entry.slot, entry, (*earlier, entry), by=by)
        for step in (step for step in new[one] if step.unit in newer):
            # One that comes after a newer one changes nothing, so nobody need be asked.
            is_late = (by := newer[step.unit]) not in arrived
            itself = None if is_late else Entry(-1, step.unit, "", step.slot, "", "replaced")
            skipped = f"is older than {by.shown}, which speaks for the same scope" * is_late
            outdated[step.unit] = replace(step, action="superseded", changes=itself, skipped=skipped, by=by)
    return [*(step for step in steps if step.unit not in outdated), *outdated.values()]


def _newer_ones(in_order: Sequence[Unit]) -> dict[Unit, Unit]:
    """For the units of one scope that are outdated, the one that takes the place of each."""
    if len(in_order) == 1:
        return {}
    newest = newest_of(in_order)
    versions = {plain_name(unit): unit for unit in in_order if unit.export == newest.export}
    takers = {unit: versions[plain_name(unit)] if unit.export == newest.export else newest for unit in in_order}
    return {unit: taker for unit, taker in takers.items() if taker.file != unit.file}


def correcting(steps: Sequence[Step], entries: Sequence[Entry], corrections: Mapping[str, str]) -> list[Step]:
    """A returned feedback workbook takes the place of the version that the table holds of the file that it corrects."""
    new = {corrections.get(step.unit.file): step.unit for step in steps if step.action == "load"}
    retiring = {entry.number for step in steps for entry in step.retires}
    held = (e for e in entries if e.stands and e.unit.file in new and e.number not in retiring)
    return [*steps, *(Step(e.unit, "superseded", e.slot, e, (e,), by=new[e.unit.file]) for e in held)]


def newest_of(in_order: Sequence[Unit]) -> Unit:
    """By the times in their paths. A file without one is newer than all before it."""
    newest, latest = in_order[0], None
    for unit in in_order:
        time: PathTime | None = unit.time
        if not (time and latest and time < latest):
            newest, latest = unit, time or latest
    return newest
