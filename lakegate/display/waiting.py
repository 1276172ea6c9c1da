"""How the waiting files look, and what is decided about one."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from rich.console import RenderableType

from lakegate.display.load import report_view
from lakegate.display.proof import difference_view
from lakegate.display.text import Facts, grid, notice, plain
from lakegate.gates.results import counted

if TYPE_CHECKING:
    from lakegate.automation.decisions import Decision, Waiting
    from lakegate.automation.effects import Effects
    from lakegate.automation.feedback.writing import Feedback
    from lakegate.load.refusals import Refusal

_MOST_FAULTS = 200


def waiting_view(waiting: "Waiting") -> Iterator[RenderableType]:
    if not waiting:
        yield plain("No file is waiting.", "green")
    for refusal in waiting:
        yield plain(f"{refusal.id}  {refusal.dataset}  {refusal.file}", "bold")
        since = f"{refusal.since[:16].replace('T', ' ')} UTC"
        count = f"{len(refusal.faults):,}" if refusal.faults else ""
        yield Facts({"since": since, "reason": refusal.headline, "faults": count, "next": _way_on(refusal)})
    if len(waiting) == 1 and len(faults := waiting[0].faults) > 1:
        rows = (
            [f.line or "", f.column or "", f.cell or "", f.wanted or f.rule, f.rival] for f in faults[:_MOST_FAULTS]
        )
        yield from ("", grid(["line", "column", "cell", "wanted", "also in"], rows, separators=False))
        yield from [plain(f"--json lists all {len(faults):,}.")] * (len(faults) > _MOST_FAULTS)


def _way_on(refusal: "Refusal") -> str:
    if refusal.behind:
        return ""
    if refusal.is_stray:
        return f"lakegate accept {refusal.id} [--table NAME], or lakegate decline {refusal.id}"
    return (
        f"lakegate accept {refusal.id} ({_flags(refusal.policies)})"
        if refusal.policies
        else f"lakegate feedback {refusal.id}"
    )


def _flags(policies: Mapping[str, str]) -> str:
    return " ".join(f"--{name.replace('_', '-')} {value}" for name, value in policies.items())


def effects_view(effects: "Effects") -> Iterator[RenderableType]:
    for effect in effects:
        yield plain(f"{effect.table} would have:", "bold")
        yield from difference_view(effect)


def decision_view(decision: "Decision") -> Iterator[RenderableType]:
    report, flags = decision.report, _flags(decision.policies)
    if decision.success and report.dry_run:
        yield from effects_view(decision.effects)
        yield plain(f"Dry run: {decision.file} would be accepted{f' with {flags}' * bool(flags)}. Nothing was written.")
    elif decision.success and decision.decision == "decline":
        yield plain(f"Declined {decision.file}. Loads pass it over until it changes.", "green")
    else:
        if decision.success:
            yield plain(f"Accepted {decision.file}{f' with {flags}' * bool(flags)}.", "green")
        yield from report_view(report)
    if followers := decision.followers:
        yield plain("The files that waited for it:", "bold")
        yield from report_view(followers)
        yield from (notice(f"{one.file} waits, as {one.id}: {one.headline}", "yellow") for one in followers.waiting)


def feedback_view(feedback: "Feedback") -> Iterator[RenderableType]:
    yield plain(f"Wrote {feedback.workbook}: {counted(feedback.faults, 'fault')} of {feedback.file}.")
    if not feedback.has_rows:
        yield notice(
            "It has no rows, since the file cannot be read into a workbook. Its sender must correct their own."
        )
