"""The schema drift gate: how the files' columns differ from the contract's."""

import json

from lakegate.gates.results import Choice, GateResult, counted, listed
from lakegate.gates.rows import Evidence


def schema_drift(evidence: Evidence) -> GateResult:
    drift, path = evidence.drift, evidence.dataset.shown_path
    figures = {"added": len(drift.added), "missing": len(drift.missing), "retyped": len(drift.retyped)}
    if drift.exposed:
        masked, others = next(iter(drift.exposed.items()))
        summary = (
            f"{evidence.identifier}: {' or '.join(listed(others))} is new, and may hold the values of the masked column"
        )
        remedy = f"In {path}, add the header to the `aliases` of {masked}, or declare the new columns."
        return GateResult(
            "schema_drift", False, f"{summary} {masked}.", figures, listed(drift.lines, 50), remedy=remedy
        )
    if not drift:
        return GateResult("schema_drift", True, "The columns match the contract.", figures)
    details = listed(drift.lines, 50)
    if evidence.policies.on_drift == "evolve":
        return GateResult("schema_drift", True, f"{evidence.identifier} and its contract evolve:", figures, details)
    first, *others = drift.files or ("The delivery",)
    subject = f"{first} and {counted(len(others), 'other file')} do" if others else f"{first} does"
    recommended: str | None = None
    if renamed := drift.renamed:
        old, new = next(iter(renamed.items()))
        alias = json.dumps(drift.headers[new], ensure_ascii=False) if new in drift.headers else new
        advice = f"add `aliases: [{alias}]` to {old} in {path} if it is a rename, since evolving keeps both columns"
    elif any(new == "string" for _, new, _ in drift.retyped.values()):
        advice = f"check the value first; to reject such rows instead, remove `guessed` from the column in {path}"
    elif drift.missing:
        advice = "ask why the column is missing; evolving keeps it, with null in the new rows"
    else:
        recommended, advice = "evolve", "evolve, which loses nothing"
    return GateResult(
        "schema_drift",
        False,
        f"{subject} not match {evidence.identifier}:",
        figures,
        details,
        remedy=f"Accept with --on-drift evolve, or edit {path}. Recommended: {advice}.",
        choice=Choice("on_drift", ("evolve",), recommended, advice),
        files=drift.files,
    )
