"""Words a refusal for someone who works in Dagster, where a policy is set in the run config and not by a flag."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace

from lakegate.commit.entries import Commit
from lakegate.gates.results import counted, listed
from lakegate.lake.secrets import redact
from lakegate.lake.workspace import Workspace
from lakegate.load.links import review_link
from lakegate.load.refusals import Refusal
from lakegate.load.report import LoadReport

_FLAG = re.compile(
    r"--(on-drift|on-duplicate|on-changed-file|mode|reload|skip)\b(?: (evolve|replace|append|overwrite|skip|GLOB)\b)?"
)


def as_run_config(message: str) -> str:
    """`--on-drift evolve` becomes `on_drift: evolve`."""
    return _FLAG.sub(lambda flag: f"`{': '.join(filter(None, (flag[1].replace('-', '_'), flag[2])))}`", message)


def taken_back(commit: Commit | None) -> str:
    """Why rows that were loaded are gone. A dropped table has no commit to show."""
    if not commit:
        return "The table was dropped, or made anew."
    done = {"rollback": "Rolled back", "purge": "Purged"}.get(commit.kind, "Dropped")
    who, why = f" by {commit.user}" * bool(commit.user), f": {commit.note}" * bool(commit.note)
    return f"{done}{who} at {commit.shown_time} ({commit.load_id}){why.rstrip('.')}."


def explain(refusal: Refusal) -> str:
    """A cell that looks like a flag stays as it is."""
    refusing = [replace(gate, remedy=as_run_config(gate.remedy)) for gate in refusal.failed]
    return redact("\n".join(gate.message for gate in refusing)) or as_run_config(refusal.reason)


def reasons(refusals: Sequence[Refusal], workspace: Workspace | None = None) -> list[str]:
    """Why each file at fault was refused. With a workspace, each has its link to the review page."""
    at_fault = sorted((refusal for refusal in refusals if not refusal.behind), key=_days)
    return listed([f"{_heading(refusal, workspace)}\n{explain(refusal)}" for refusal in at_fault])


def _days(refusal: Refusal) -> list[str]:
    return sorted({str(part.day) for part in refusal.parts if part.day})


def _heading(refusal: Refusal, workspace: Workspace | None) -> str:
    named = f"{days[0]} ({refusal.file})" if (days := _days(refusal)) else refusal.file
    link = workspace and review_link(workspace, "files", refusal.id)
    return f"{named}: it waits as {refusal.id}." + f" See it and decide at {link}" * bool(link)


def errors_of(workspace: Workspace, report: LoadReport, step: str, job: str) -> list[str]:
    """The paragraphs of a failed run's message: what waits, why, and the run config that goes on from here."""
    errors, refusals = list(map(as_run_config, report.errors)), [one for one in report.waiting if not one.is_stray]
    if not refusals:
        return errors
    days = sorted({day for refusal in refusals if not refusal.behind for day in _days(refusal)})
    named = f"{counted(len(days), 'date')} refused: {', '.join(listed(days, 30))}." if days else "The load is refused."
    if has_loaded := any(table.status == "loaded" for table in report.tables):
        named = named if days else f"{counted(len(refusals), 'file')} refused."
    ending = "The rest is loaded." if has_loaded else "Nothing was loaded."
    # A gate's error, and an unreadable file's, are among the reasons already.
    told = any(table.status == "refused" for table in report.tables) or bool(report.faults)
    why = reasons(refusals, workspace)
    return [f"{named} {ending}", *why, *([] if told else errors), config_to_paste(refusals, step, job)]


def config_to_paste(refusals: Sequence[Refusal], step: str, job: str) -> str:
    """The run config that accepts these deliveries or, where no policy can, declines the files at fault."""
    config: dict[str, object] = {**refusals[0].origin}
    if "session" not in config:
        config["tables"] = sorted({part.table for refusal in refusals for part in refusal.parts})
        config["dates"] = sorted({day for refusal in refusals for day in _days(refusal)})
    at_fault = [refusal for refusal in refusals if not refusal.behind]
    if policies := {name: value for refusal in at_fault for name, value in refusal.policies.items()}:
        purpose, config = "To accept what a policy can accept", config | policies
    else:
        purpose = "Correct the files or the contract. To decline the files instead"
        config["skip"] = sorted(refusal.file for refusal in at_fault)
    lines = [f"      {name}: {json.dumps(value, ensure_ascii=False)}" for name, value in config.items() if value]
    lines = ["ops:", f"  {step}:", "    config:", *lines, "# End of the run config"]  # Dagster appends a colon in logs
    return "\n".join([f"{purpose}, open the Launchpad of the job {job} and launch this run config:", "", *lines])
