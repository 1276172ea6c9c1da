"""Words a refusal for someone who works in Dagster, where a policy is set in the run config and not by a flag."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace

from lakegate.automation.refusals import Refusal
from lakegate.faults import Fault
from lakegate.gates.results import GateResult, counted, listed
from lakegate.lake.secrets import redact
from lakegate.load.report import LoadReport

_FLAG = re.compile(
    r"--(on-drift|on-duplicate|on-changed-file|mode|reload|skip)\b(?: (evolve|replace|append|overwrite|skip|GLOB)\b)?"
)


def as_run_config(message: str) -> str:
    """`--on-drift evolve` becomes `on_drift: evolve`."""
    return _FLAG.sub(lambda flag: f"`{': '.join(filter(None, (flag[1].replace('-', '_'), flag[2])))}`", message)


def explain(gates: Sequence[GateResult]) -> str:
    """Empty if no gate refuses."""
    refusing = [replace(gate, remedy=as_run_config(gate.remedy)) for gate in gates if gate.blocks]
    return redact("\n".join(gate.message for gate in refusing))


def reasons(refusals: Sequence[Refusal]) -> list[str]:
    """Why each date at fault was refused."""
    at_fault = sorted((refusal for refusal in refusals if refusal.reason), key=lambda refusal: str(refusal.day))
    return listed([f"{_heading(refusal)}{refusal.reason}" for refusal in at_fault])


def _heading(refusal: Refusal) -> str:
    return f"{refusal.day} ({', '.join(listed(refusal.files, 3))}):\n" if refusal.day else ""


def errors_of(report: LoadReport, refusals: Sequence[Refusal], step: str, job: str) -> list[str]:
    """The paragraphs of a failed run's message: the dates, their reasons, and the run config that goes on from here."""
    errors = list(map(as_run_config, report.errors))
    if not any(refusal.files for refusal in refusals) and all(
        gate.choice is None for r in refusals for gate in r.failed
    ):
        return errors  # no file is at fault, as when a feed has gone silent
    days = sorted({str(refusal.day) for refusal in refusals if refusal.day and refusal.reason})
    named = f"{counted(len(days), 'date')} refused: {', '.join(listed(days, 30))}." if days else "The load is refused."
    ending = "The rest is loaded." if report.success and not report.dry_run else "Nothing was loaded."
    # A gate's error, and an unreadable file's, are among the reasons already.
    told = any(table.status == "refused" for table in report.tables)
    told |= any(fault.is_in(file) for fault in report.faults for refusal in refusals for file in refusal.files)
    return [f"{named} {ending}", *reasons(refusals), *([] if told else errors), config_to_paste(refusals, step, job)]


def config_to_paste(refusals: Sequence[Refusal], step: str, job: str) -> str:
    """The run config that accepts these deliveries or, where no policy can, declines the files at fault."""
    config: dict[str, object] = {**refusals[0].origin}
    if "session" not in config:
        config["tables"] = sorted({refusal.table for refusal in refusals})
        config["dates"] = sorted({str(refusal.day) for refusal in refusals if refusal.day})
    at_fault = [refusal for refusal in refusals if refusal.reason]
    acceptable = [refusal for refusal in at_fault if refusal.failed and all(gate.choice for gate in refusal.failed)]
    for choice in (gate.choice for refusal in acceptable for gate in refusal.failed if gate.choice):
        config[choice.policy] = choice.recommended or choice.options[0]
    if acceptable:
        purpose = "To accept what a policy can accept"
    else:
        purpose = "Correct the files or the contract. To decline the files instead"
        config["skip"] = sorted({file for refusal in at_fault for file in _files_at_fault(refusal)})
    lines = [f"      {name}: {json.dumps(value, ensure_ascii=False)}" for name, value in config.items() if value]
    lines = ["ops:", f"  {step}:", "    config:", *lines, "# End of the run config"]  # Dagster appends a colon in logs
    return "\n".join([f"{purpose}, open the Launchpad of the job {job} and launch this run config:", "", *lines])


def _files_at_fault(refusal: Refusal) -> list[str]:
    named = [fault for gate in refusal.failed for fault in (*gate.faults, *(Fault(file, "") for file in gate.files))]
    return [file for file in refusal.files if any(fault.is_in(file) for fault in named)] or refusal.files
