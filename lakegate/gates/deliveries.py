"""The gates that compare a delivery with its table: changed files, duplicates, deletions and schema drift."""

import json
from functools import partial

from lakegate.commit.changes import Comparison
from lakegate.commit.entries import Entry
from lakegate.commit.modes.register import mode_of
from lakegate.commit.steps import Step, from_database
from lakegate.conform.suggestions import Suggestion, suggest, text_columns, to_paste
from lakegate.conform.variants import TextTally
from lakegate.contracts.gate_specs import Deletions
from lakegate.faults import Fault
from lakegate.gates.results import Choice, GateResult, counted, listed
from lakegate.gates.rows import Evidence
from lakegate.readers.chunks import SAMPLE_ROWS
from lakegate.sources.units import PURGED

_WINNERS = {"replace": "the row of the newer file wins", "skip": "the earlier row stays"}

APPROVAL = "our approval to take the place of the earlier version, for which you need do nothing"


def changed_files(evidence: Evidence) -> GateResult:
    if refusal := _unconfirmed_overwrite(evidence):
        return refusal
    changed = [(step, step.changes) for step in evidence.steps if step.changes]
    details = listed([_new_version(step, old) for step, old in changed])
    result = partial(GateResult, "changed_files", figures={"changed_files": len(changed)}, details=details)
    if not changed:
        return result(True, "No known file has changed.")
    have = "has" if len(changed) == 1 else "have"
    summary = f"{counted(len(changed), 'file')} of {evidence.identifier} {have} changed since being loaded"
    if evidence.policies.on_changed_file != "fail":
        taken = "a correction" if evidence.policies.on_changed_file == "replace" else "a new delivery"
        return result(True, f"{summary}; each is taken as {taken}:")
    advice = "replace if the file was corrected or has grown, append only if it holds nothing but new rows"
    remedy = (
        "Pass --on-changed-file replace for a correction (the old version's rows go), or --on-changed-file "
        f"append for a new delivery. Recommended: {advice}."
    )
    choice = Choice("on_changed_file", ("replace", "append"), "replace", advice)
    files = list(dict.fromkeys((step.by or step.unit).shown for step, _ in changed))
    return result(False, f"{summary}:", remedy=remedy, choice=choice, files=files, wanted=APPROVAL)


def _new_version(step: Step, old: Entry) -> str:
    if step.by:
        return f"{step.by.shown} takes the place of {old.unit.shown}, {counted(old.rows_held, 'row')} held"
    new = "no longer in the file" if step.action == "absent" else step.unit.sha256[:12]
    held = old.rows_held + sum(entry.rows_held for entry in step.retires if entry != old)
    origin = f" from {old.unit.shown}" if old.unit.shown not in (step.unit.shown, PURGED) else ""
    origin += " (it was dropped)" * (old.state == "dropped")
    return f"{step.unit.shown}: {old.unit.sha256[:12]} -> {new}, {counted(held, 'row')} held{origin}"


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
    known = (*evidence.ledger.entries, *evidence.entries) if found.examples else ()
    files = {entry.number: entry.unit.shown for entry in known}
    examples, details, faults = [], [], []
    for values, places in found.examples:
        found_in = "; ".join(f"{files.get(entry, 'the table')} line {line}" for entry, line in places)
        shown = ", ".join(f"{name}={value}" for name, value in values.items())
        examples.append({**values, "found_in": found_in})
        details.append(f"{shown}: {found_in}")
        faults += [Fault(files[entry], f"another row has {shown}", line) for entry, line in places if entry in files]
    figures = {"within_load": found.within_load, "with_table": found.with_table}
    result = partial(GateResult, "duplicates", figures=figures, details=details, examples=examples, faults=faults)
    if not found.within_load and not found.with_table:
        return result(True, f"No two rows share the key ({key}).")
    summary = (
        f"{evidence.identifier} has duplicates of the key ({key}): {found.within_load:,} within the load, "
        f"{found.with_table:,} already in the table"
    )
    if latest_by := evidence.contract.latest_by:
        return result(True, f"{summary}; the latest by {latest_by} wins:")
    if winner := _WINNERS.get(evidence.policies.on_duplicate or ""):
        return result(True, f"{summary}; {winner}:")
    advice = "skip if the rows were sent again, replace if they are updates"
    remedy = (
        "Pass --on-duplicate skip to keep the earlier rows or --on-duplicate replace to keep the later ones, or "
        f"leave a file out with --skip GLOB. Recommended: {advice}."
    )
    choice = Choice("on_duplicate", ("skip", "replace"), "skip", advice)
    return result(False, f"{summary}:", remedy=remedy, choice=choice)


def deletions(evidence: Evidence, gate: Deletions) -> GateResult:
    found = evidence.comparisons
    figures = {name: sum(getattr(one, name) for one in found) for name in ("added", "changed", "removed", "unchanged")}
    asked_for = any(step.action == "dropped" for step in evidence.steps)
    for one in found:
        if one.removed and one.unreadable and not asked_for:
            lost = f"{counted(one.removed, 'key')} that {evidence.identifier} would lose"
            rule = f"the row is rejected and its key cannot be read, so it may be among the {lost}."
            (file, line), remedy = one.unreadable, "Correct that row, or leave the file out with --skip."
            faults = [Fault(file, rule, line, remedy=remedy, wanted="a row that can be read")]
            summary = f"{faults[0].place}: {rule}"
            return GateResult(gate.title, False, summary, figures, remedy=remedy, files=[file], faults=faults)
    excessive = [one for one in found if one.removed > gate.max_share * one.held and not asked_for]
    if not excessive:
        # No sum, which would count a key that one export adds and the next removes.
        summary = f"The rows of {evidence.identifier}, file by file:" if found else "No row is removed."
        return GateResult(gate.title, True, summary, figures, listed(list(map(_compared, found))))
    summary = f"{evidence.identifier} would lose more than {gate.max_share:.0%} of its rows:"
    details = listed([f"{one.shown} removes {one.removed:,} of {counted(one.held, 'row')}" for one in excessive])
    files = [file for one in excessive for file in one.files]
    failure = partial(GateResult, gate.title, False, summary, figures, details, severity=gate.severity, files=files)
    lacking = f"this lacks {excessive[0].removed:,} of the {excessive[0].held:,} that were sent before"
    failure = partial(failure, wanted=f"all rows, and not only new ones; {lacking}")
    refill = "Load again once the database's table is whole." if from_database(evidence.steps) else ""
    if mode_of(evidence.policies).accumulates and not evidence.contract.deleted_when:  # so a file was corrected
        remedy = f"{refill or 'Deliver the file whole.'} If those rows are meant to go, pass --on-changed-file replace."
        choice = Choice("on_changed_file", ("replace",), None, "replace if those rows are meant to go")
        return failure(remedy=remedy, choice=choice)
    deliver = refill or (
        "If the export was cut short, deliver it whole, or leave it out with --skip. If it is one piece of an export, "
        "name the pieces part-1, part-2 and so on."
    )
    return failure(
        remedy=f"{deliver} If the rows are meant to go, allow that in {evidence.dataset.shown_path} with the gate "
        "{check: deletions, max_share: 1}."
    )


def _compared(one: Comparison) -> str:
    figures = {"added": one.added, "changed": one.changed, "removed": one.removed, "unchanged": one.unchanged}
    figures["kept since their rows were rejected"] = one.spared
    return f"{one.shown}: " + (", ".join(f"{count:,} {name}" for name, count in figures.items() if count) or "no rows")


def schema_drift(evidence: Evidence) -> GateResult:
    drift, path = evidence.drift, evidence.dataset.shown_path
    figures = {"added": len(drift.added), "missing": len(drift.missing), "retyped": len(drift.retyped)}
    headers = {name: column.header for name, column in evidence.contract.columns.items() if column.header}
    changes = [one | {"header": headers.get(one["column"], one["column"])} for one in drift.changes]
    result = partial(GateResult, "schema_drift", figures=figures, examples=changes, faults=_drifting(evidence))
    result = partial(result, details=listed(drift.lines, 50))
    if drift.exposed:
        masked, others = next(iter(drift.exposed.items()))
        new = " or ".join(listed(others))
        summary = f"{evidence.identifier}: {new} is new, and may hold the values of the masked column {masked}."
        remedy = f"In {path}, add the header to the `aliases` of {masked}, or declare the new columns."
        return result(False, summary, remedy=remedy)
    if not drift:
        return result(True, "The columns match the contract.")
    if evidence.policies.on_drift == "evolve":
        return result(True, f"{evidence.identifier} and its contract evolve:")
    first, *others = drift.files or ("The delivery",)
    subject = f"{first} and {counted(len(others), 'other file')} do" if others else f"{first} does"
    recommended: str | None = None
    suggestions = _suggestions(evidence)
    if any("unpivot" in one.rules for one in suggestions):
        advice = f"add `unpivot` in {path}, since evolving adds a column for each new date"
    elif renamed := drift.renamed:
        old, new = next(iter(renamed.items()))
        alias = json.dumps(drift.headers[new], ensure_ascii=False) if new in drift.headers else new
        advice = f"add `aliases: [{alias}]` to {old} in {path} if it is a rename, since evolving keeps both columns"
    elif any(new == "string" for _, new, _ in drift.retyped.values()):
        advice = f"check the value first; to reject such rows instead, remove `guessed` from the column in {path}"
    elif drift.missing and not evidence.ledger.commit:
        advice = "check the column's name, or give it its `header`; evolving makes it, with null in every row"
    elif drift.missing:
        advice = "ask why the column is missing; evolving keeps it, with null in the new rows"
    else:
        recommended, advice = "evolve", "evolve, which loses nothing"
    remedy = f"Accept with --on-drift evolve, or edit {path}. Recommended: {advice}."
    if suggestions and not any("unpivot" in one.rules for one in suggestions):
        remedy += " The lines below are optional, and do not accept the drift."
    remedy = "\n".join([remedy, *(one.why for one in suggestions), *to_paste(suggestions, evidence.dataset)])
    choice = Choice("on_drift", ("evolve",), recommended, advice)
    return result(False, f"{subject} not match {evidence.identifier}:", remedy=remedy, choice=choice, files=drift.files)


def _drifting(evidence: Evidence) -> list[Fault]:
    """The faults in the header, where the drift is one file's."""
    drift, columns, renamed = evidence.drift, evidence.contract.columns, evidence.drift.renamed
    if len(drift.files) != 1 or evidence.policies.on_drift == "evolve":
        return []
    headers = {name: columns[name].header or name for name in (*drift.added, *drift.missing)}
    usual = {new: f"the usual heading, which is probably {headers[old]!r}" for old, new in renamed.items()}
    fault, unknown = partial(Fault, drift.files[0]), "only the usual columns; remove this one, or ask us to add it"
    faults = [fault(f"{new} is a new column", column=new, wanted=usual.get(new, unknown)) for new in drift.added]
    missing = (old for old in drift.missing if old not in renamed)
    return faults + [
        fault(f"{old} is missing", wanted=f"a column with the heading {headers[old]!r}") for old in missing
    ]


def _suggestions(evidence: Evidence) -> list[Suggestion]:
    """For the text in a refused delivery's first rows, and for the shape of its new columns."""
    tallies = {name: TextTally() for name in text_columns(evidence.contract)}
    rows = evidence.rows.first(list(tallies), SAMPLE_ROWS)
    for name, tally in tallies.items():
        tally.add(*rows[name].drop_null().value_counts().flatten())
    units = [step.unit for step in evidence.steps]
    found = suggest(evidence.dataset, evidence.name, evidence.contract, tallies, units, set())
    reshaping, added = {"unpivot", "parent"}, evidence.drift.added.keys()
    return [one for one in found if reshaping.isdisjoint(one.rules) or not added.isdisjoint(one.columns)]
