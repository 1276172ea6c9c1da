"""The schema drift gate: how the files' columns differ from the contract's."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from difflib import SequenceMatcher

from lakegate.gates.results import Choice, Evidence, GateResult, counted, listed


@dataclass(frozen=True)
class Drift:
    added: Mapping[str, str] = field(default_factory=dict)
    """Each column's type."""
    missing: Mapping[str, str] = field(default_factory=dict)
    retyped: Mapping[str, tuple[str, str, str]] = field(default_factory=dict)
    """Each column's old type, its new type, and what made it necessary."""
    files: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.added or self.missing or self.retyped)

    @property
    def renamed(self) -> dict[str, str]:
        """For missing columns, the added column that each has probably become."""
        pairs: dict[str, str] = {}
        alone = len(self.added) == len(self.missing) == 1
        for old, old_type in list(self.missing.items())[:100]:
            scores = {
                new: SequenceMatcher(None, old, new).ratio() + (0.6 if alone else 0.15) * (new_type == old_type)
                for new, new_type in list(self.added.items())[:100]
                if new not in pairs.values()
            }
            if scores and max(scores.values()) >= 0.6:
                pairs[old] = max(scores, key=scores.__getitem__)
        return pairs

    @property
    def lines(self) -> list[str]:
        renamed = self.renamed
        rows = [(f"+ {name} ({kind})", "new column") for name, kind in self.added.items()]
        rows += [
            (f"- {name}", f"missing; likely renamed to {renamed[name]}" if name in renamed else "missing")
            for name in self.missing
        ]
        rows += [(f"~ {name} ({old} -> {new})", cause) for name, (old, new, cause) in self.retyped.items()]
        width = min(40, max((len(change) for change, _ in rows), default=0))
        return [f"{change:<{width}}    {note}" for change, note in rows]


def schema_drift(evidence: Evidence) -> GateResult:
    drift, path = evidence.drift, evidence.dataset.shown_path
    figures = {"added": len(drift.added), "missing": len(drift.missing), "retyped": len(drift.retyped)}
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
        advice = f"add `aliases: [{new}]` to {old} in {path} if it is a rename, since evolving keeps both columns"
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
