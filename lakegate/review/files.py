"""The screens of a file that waits, and of one that was just uploaded."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Annotated, Any, NamedTuple

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from lakegate.automation.decisions import Decision, accept, dataset_of, find_refusal, refusal_ahead, request_for
from lakegate.automation.effects import Effects, Previewing, state_of
from lakegate.automation.grids.reading import ReadSheet, sheets_of_delivery
from lakegate.automation.renaming import drift_of
from lakegate.automation.uploads import Uploads
from lakegate.contracts.files import Dataset
from lakegate.errors import LakegateError, UsageError
from lakegate.faults import Fault
from lakegate.gates.deliveries import APPROVAL
from lakegate.lake.workspace import Workspace
from lakegate.load.refusals import Refusal
from lakegate.load.report import LoadReport
from lakegate.load.run import run_load
from lakegate.load.waiting import Refusals
from lakegate.review.desk import AtDesk, Desk, Opened
from lakegate.review.rendering import screen
from lakegate.review.tasks import PageTask, await_briefly
from lakegate.review.window import stretch_of, window_of

router = APIRouter()
EXAMPLES = 30
_LISTED_FAULTS = 10


class Place(BaseModel):
    """Where in a file the screen is. A `line` goes before the line of the `fault`."""

    fault: int = Field(1, ge=1)
    sheet: int | None = Field(None, ge=0)
    line: int | None = Field(None, ge=0, le=10**12)
    column: int | None = Field(None, ge=0)


Asked = Annotated[Place, Query()]


class Trial(NamedTuple):
    report: LoadReport
    effects: Effects


def state_for(workspace: Workspace, dataset: Dataset, refusal: Refusal | None = None) -> str:
    """Of the tables that a decision is about."""
    tables = [part.table for part in refusal.parts] if refusal else []
    return state_of(workspace, dataset, tables or dataset.contract.tables)


def choices_for(refusal: Refusal, dataset: Dataset) -> dict[str, Sequence[str]]:
    """The options of `accept` that are open, each with its values. An empty `table` is a new one, without masks."""
    if refusal.is_stray:
        return {"table": [*[""] * (not dataset.contract.has_masks), *dataset.contract.fed_tables]}
    offered = (gate.choice for gate in refusal.failed if gate.choice)
    return {choice.policy: choice.options for choice in offered if choice.policy in refusal.policies}


def chosen(refusal: Refusal, choices: Mapping[str, Sequence[str]], given: Mapping[str, Any]) -> dict[str, str]:
    return {
        name: given[name] if given.get(name) in own else refusal.policies.get(name, own[0])
        for name, own in choices.items()
    }


def renamed_in(answers: Sequence[object]) -> dict[str, str]:
    """Each answer is `new`, or an old column and the new one that it has become."""
    pairs = [str(answer).partition(" ")[::2] for answer in answers if " " in str(answer)]
    if len(renamed := dict(pairs)) < len(pairs):
        raise UsageError("Two new columns cannot both be the same old one. Go back and choose again.")
    return renamed


@router.get("/files/{identity}")
def waiting_file(request: Request, workspace: Opened, desk: AtDesk, identity: str, place: Asked) -> Response:
    refusal = find_refusal(workspace, identity)
    choices = choices_for(refusal, dataset := dataset_of(workspace, refusal))
    if Refusals(workspace, dataset).has_changed(refusal):
        return screen(request, "changed", 200, refusal=refusal)
    policies, answers = chosen(refusal, choices, request.query_params), request.query_params.getlist("renamed")
    seen, effects = state_for(workspace, dataset, refusal), None

    def read(lines: range) -> list[ReadSheet]:
        alone = request_for([refusal]).but(admit=lambda file: file.location == refusal.location)
        sheets = [] if refusal.is_stray else sheets_of_delivery(workspace, alone, refusal.file, lines)
        _require_unchanged(refusal, sheets)
        return sheets

    def preview(_: PageTask[Decision]) -> Decision:
        most = 0 if refusal.is_stray and dataset.contract.has_masks else EXAMPLES
        return accept(workspace, refusal.id, Previewing(most=most), True, renamed_in(answers), **policies)

    if policies or (any(drift_of(refusal).values()) and not refusal.behind):
        effects = desk.answers.start((refusal.id, seen, *policies.values(), *answers), preview)
    values = grid_values(desk, (refusal.id, dataset.text), read, _to_correct(refusal), place, effects)
    values |= {"refusal": refusal, "dataset": dataset, "drift": drift_of(refusal), "policies": policies, "seen": seen}
    values |= {"choices": choices, "answers": answers}
    return screen(request, "file", 200, **values, effects=effects, ahead=refusal_ahead(workspace, refusal))


def _to_correct(refusal: Refusal) -> list[Fault]:
    """Less what only tells a sender that the file awaits approval."""
    return [fault for fault in refusal.faults if fault.wanted != APPROVAL]


def _require_unchanged(refusal: Refusal, sheets: Sequence[ReadSheet]) -> None:
    if any(refusal.sha256 not in ("", one.unit.sha256) for sheet in sheets for one in sheet.units):
        raise LakegateError("The file has changed since it was refused. Its next load judges it anew.")


@router.get("/uploads/{name}/{token}")
def uploaded_file(request: Request, workspace: Opened, desk: AtDesk, name: str, token: str, place: Asked) -> Response:
    dataset = workspace.datasets.get(name)
    upload, seen = Uploads(workspace, dataset).get(token), state_for(workspace, dataset)

    def try_out(_: PageTask[Trial]) -> Trial:
        observer = Previewing(most=EXAMPLES)
        return Trial(run_load(workspace, upload.request.but(dry_run=True), observer), observer.effects)

    def read(lines: range) -> list[ReadSheet]:
        return sheets_of_delivery(workspace, upload.request, None, lines)

    await_briefly(trial := desk.answers.start((token, seen), try_out), seconds=0.3)
    values: dict[str, Any] = {"upload": upload, "dataset": dataset, "seen": seen, "trial": trial}
    if judged := trial.result:
        report, refusals = judged.report, judged.report.waiting
        faults = [fault for one in refusals for fault in _to_correct(one)]
        rejecting = (gate for table in report.tables for gate in table.gates if gate.name == "rejected_rows")
        faults = faults or [fault for gate in rejecting for fault in gate.faults]
        values |= grid_values(desk, (token, dataset.text), read, faults, place)
        values["drift"] = {table: changes for one in refusals for table, changes in drift_of(one).items()}
    return screen(request, "upload", 200, **values, judged=judged)


def grid_values(
    desk: Desk,
    key: Hashable,
    read: Callable[[range], list[ReadSheet]],
    faults: Sequence[Fault],
    place: Place,
    beside: PageTask[Any] | None = None,
    wanted: int | None = None,
) -> dict[str, Any]:
    """What the templates need to show a file's faults and grid. `wanted` is a line to point out."""
    number = min(place.fault, len(faults))
    fault = faults[number - 1] if faults else None
    follows_fault = fault and place.line is None and place.sheet is None
    line = place.line if place.line is not None else (fault.line if fault and follows_fault else wanted) or 0
    reading = desk.sheets.start((key, stretch_of(line)), lambda _: read(stretch_of(line)))
    await_briefly(reading, beside, seconds=0.3)
    sheets, window = reading.result, None
    of_fault = (at for at, one in enumerate(sheets or ()) if fault and fault.file in (u.unit.shown for u in one.units))
    sheet = min(next(of_fault, 0) if place.sheet is None else place.sheet, len(sheets or ()) - 1)
    if sheets:
        window = window_of(sheets[sheet], faults, line, place.column, fault or wanted)
    first = max(0, number - 1) // _LISTED_FAULTS * _LISTED_FAULTS
    listed = list(enumerate(faults[first : first + _LISTED_FAULTS], first + 1))
    names = [(one.units[0].unit.member.rpartition("/")[2], one.part) for one in sheets or ()]
    tabs = [": ".join(filter(None, name)) or f"Part {number}" for number, name in enumerate(names, 1)]
    steps = {"fault": number, "faults": len(faults), "listed_faults": listed, "line": line}
    return steps | {
        "reading": reading,
        "window": window,
        "sheets": tabs,
        "sheet": sheet,
        "is_read": sheets is not None,
    }
