"""The gates on what a delivery means for rows that are there already: changed files, duplicates, deletions."""

from lakegate.commit.changes import Comparison
from lakegate.commit.modes.register import mode_of
from lakegate.contracts.gate_specs import Deletions
from lakegate.gates.results import Choice, GateResult, counted, listed
from lakegate.gates.rows import Evidence


def changed_files(evidence: Evidence) -> GateResult:
    if refusal := _unconfirmed_overwrite(evidence):
        return refusal
    changed = [(step, step.changes) for step in evidence.steps if step.changes]
    figures = {"changed_files": len(changed)}
    details = listed(
        [
            f"{step.unit.shown}: {old.unit.sha256[:12]} -> "
            + ("no longer in the file" if step.action == "absent" else step.unit.sha256[:12])
            + f", {counted(old.rows_held + sum(e.rows_held for e in step.retires if e != old), 'row')} held"
            + (f" from {old.unit.shown}" if old.unit.shown != step.unit.shown else "")
            for step, old in changed
        ]
    )
    if not changed:
        return GateResult("changed_files", True, "No known file has changed.", figures)
    summary = f"{evidence.identifier} was given other content before for {counted(len(changed), 'file')}"
    if evidence.policies.on_changed_file != "fail":
        taken = "a correction" if evidence.policies.on_changed_file == "replace" else "a new delivery"
        return GateResult("changed_files", True, f"{summary}; each is taken as {taken}:", figures, details)
    advice = "replace if the file was corrected or has grown, append only if it holds nothing but new rows"
    return GateResult(
        "changed_files",
        False,
        f"{summary}:",
        figures,
        details,
        remedy="Pass --on-changed-file replace for a correction (the old version's rows go), or --on-changed-file "
        f"append for a new delivery. Recommended: {advice}.",
        choice=Choice("on_changed_file", ("replace", "append"), "replace", advice),
        files=[step.unit.shown for step, _ in changed],
    )


def _unconfirmed_overwrite(evidence: Evidence) -> GateResult | None:
    """An overwriting table that itself states `on_changed_file: fail` loses no rows unasked."""
    is_stated = evidence.contract.on_changed_file == evidence.policies.on_changed_file == "fail"
    if not (is_stated and mode_of(evidence.policies).rereads_seen):
        return None
    read_again = sum(
        old.rows_held for step in evidence.steps for old in step.retires if old.unit.sha256 == step.unit.sha256
    )
    if (going := evidence.counts.rows_replaced - read_again) <= 0:
        return None
    return GateResult(
        "changed_files",
        False,
        f"{evidence.identifier} is overwritten: it would lose {counted(going, 'row')}, and get "
        f"{counted(evidence.counts.rows_written - read_again, 'row')} in their place.",
        {"changed_files": len(evidence.entries), "rows_going": going},
        remedy=f"Pass --on-changed-file replace to go ahead, or set that in {evidence.dataset.shown_path}.",
        choice=Choice("on_changed_file", ("replace",), "replace", "replace if the files are the whole table"),
    )


def duplicates(evidence: Evidence) -> GateResult:
    found, key = evidence.duplicates, ", ".join(evidence.contract.key)
    figures = {"within_load": found.within_load, "with_table": found.with_table}
    if not found.within_load and not found.with_table:
        return GateResult("duplicates", True, f"No two rows share the key ({key}).", figures)
    files = {entry.number: entry.unit.shown for entry in (*evidence.ledger.entries, *evidence.entries)}
    examples = [
        {**values, "found_in": "; ".join(f"{files.get(entry, 'the table')} line {line}" for entry, line in places)}
        for values, places in found.examples
    ]
    details = [
        ", ".join(f"{name}={value}" for name, value in values.items()) + f": {example['found_in']}"
        for (values, _), example in zip(found.examples, examples, strict=True)
    ]
    summary = (
        f"{evidence.identifier} has duplicates of the key ({key}): {found.within_load:,} within the load, "
        f"{found.with_table:,} already in the table"
    )
    if latest_by := evidence.contract.latest_by:
        return GateResult("duplicates", True, f"{summary}; the latest by {latest_by} wins:", figures, details, examples)
    if evidence.policies.on_duplicate != "fail":
        winner = (
            "the row of the newer file wins" if evidence.policies.on_duplicate == "replace" else "the earlier row stays"
        )
        return GateResult("duplicates", True, f"{summary}; {winner}:", figures, details, examples)
    advice = "skip if the rows were sent again, replace if they are updates"
    return GateResult(
        "duplicates",
        False,
        f"{summary}:",
        figures,
        details,
        examples,
        "Pass --on-duplicate skip to keep the earlier rows or --on-duplicate replace to keep the later ones, or "
        f"leave a file out with --skip GLOB. Recommended: {advice}.",
        choice=Choice("on_duplicate", ("skip", "replace"), "skip", advice),
    )


def deletions(evidence: Evidence, gate: Deletions) -> GateResult:
    found = evidence.comparisons
    figures = {name: sum(getattr(one, name) for one in found) for name in ("added", "changed", "removed", "unchanged")}
    corrects = mode_of(evidence.policies).accumulates and not evidence.contract.deleted_when
    asked_for = any(step.action == "dropped" for step in evidence.steps)
    excessive = [one for one in found if one.removed > gate.max_share * one.held and not asked_for]
    if not excessive:
        summary = f"{evidence.identifier} loses {counted(figures['removed'], 'key')}" + (":" if found else ".")
        return GateResult(gate.title, True, summary, figures, listed(list(map(_compared, found))))
    return GateResult(
        gate.title,
        False,
        f"{evidence.identifier} would lose more than {gate.max_share:.0%} of its rows:",
        figures,
        listed([f"{one.shown} removes {one.removed:,} of {counted(one.held, 'row')}" for one in excessive]),
        remedy="Deliver the file whole, or pass --on-changed-file replace if those rows are meant to go."
        if corrects
        else "If the export was cut short, deliver it whole, or leave it out with --skip. If it is one piece of an "
        "export, name the pieces part-1, part-2 and so on. If the rows are meant to go, allow that in "
        f"{evidence.dataset.shown_path} with the gate {{check: deletions, max_share: 1}}.",
        severity=gate.severity,
        choice=Choice("on_changed_file", ("replace",), None, "replace if those rows are meant to go")
        if corrects
        else None,
        files=[file for one in excessive for file in one.files],
    )


def _compared(one: Comparison) -> str:
    figures = {"added": one.added, "changed": one.changed, "removed": one.removed, "unchanged": one.unchanged}
    figures["kept since their rows were rejected"] = one.spared
    return f"{one.shown}: " + (", ".join(f"{count:,} {name}" for name, count in figures.items() if count) or "no rows")
