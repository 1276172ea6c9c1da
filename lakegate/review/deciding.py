"""What a person does on the page: accept, decline, ask for feedback, upload and load. Each runs as a task."""

import secrets
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import RedirectResponse
from starlette.datastructures import FormData, UploadFile

from lakegate.automation.decisions import (
    Decision,
    accept,
    dataset_of,
    decline,
    find_refusal,
    judge_again,
    load_followers,
)
from lakegate.automation.feedback.writing import feedback, workbook_name
from lakegate.automation.uploads import Uploads
from lakegate.contracts.files import Dataset
from lakegate.errors import LakegateError, UsageError
from lakegate.lake.failures import explained
from lakegate.lake.scratch import scratch_folder
from lakegate.lake.secrets import redact
from lakegate.lake.workspace import Workspace
from lakegate.limits import MAX_UPLOAD_BYTES
from lakegate.load.refusals import Refusal
from lakegate.load.report import LoadReport
from lakegate.load.request import Observer, Stage
from lakegate.load.run import run_load
from lakegate.load.waiting import Refusals
from lakegate.review.desk import AtDesk, Desk, Opened
from lakegate.review.files import choices_for, chosen, renamed_in, state_for
from lakegate.review.rendering import link, screen
from lakegate.review.tasks import PageTask, await_briefly

router = APIRouter()
_WORKBOOK = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
_FIELDS_BYTES = 2**16
_CHANGED = "has changed since that page was drawn, so nothing was done. Look at it again before you decide."


async def _form(request: Request) -> AsyncIterator[FormData]:
    async with request.form(max_files=1) as form:
        yield form


Posted = Annotated[FormData, Depends(_form)]


@dataclass(frozen=True)
class Ending:
    success: bool
    headline: str
    reports: Sequence[LoadReport] = ()
    workbook: tuple[str, bytes] | None = None
    """Its name and content."""

    @property
    def waiting(self) -> list[Refusal]:
        return [refusal for report in self.reports for refusal in report.waiting]


class _Watching(Observer):
    """Passes a load's progress on, and stops it if the tables are no longer as the person saw them."""

    def __init__(self, task: PageTask[Any], require_seen: Callable[[], None]) -> None:
        self._task, self._require_seen = task, require_seen
        require_seen()

    def stage(self, stage: Stage, table: str | None = None) -> None:
        self._task.stage(stage)

    def progress(self, done: int, total: int) -> None:
        self._task.progress(done, total)

    def approve(self, judged: Any) -> bool:
        self._require_seen()
        return True


def _watching(
    task: PageTask[Any], workspace: Workspace, dataset: Dataset, form: FormData, refusal: Refusal | None
) -> Observer:
    def require_seen() -> None:
        now = dataset_of(workspace, refusal) if refusal else workspace.datasets.get(dataset.name)
        if state_for(workspace, now, refusal) != form.get("seen"):
            raise LakegateError(f"The table or its contract {_CHANGED}")

    if refusal and Refusals(workspace, dataset).has_changed(refusal):
        raise LakegateError(f"{refusal.name} {_CHANGED}")
    return _Watching(task, require_seen)


def _started(desk: Desk, work: Callable[[PageTask[Any]], Ending], back: str) -> Response:
    def run(task: PageTask[Any]) -> tuple[Ending, str]:
        try:
            with explained():
                return work(task), back
        except LakegateError as error:
            return Ending(False, redact(str(error))), back
        finally:
            desk.overviews.forget()

    desk.decisions.start(key := secrets.token_hex(12), run)
    return RedirectResponse(link("outcomes", key), 303)


def _note(form: FormData) -> str | None:
    """A load's user is the server's, so the person's name goes into the note."""
    who, note = (str(form.get(name, "")).strip() for name in ("who", "note"))
    return ": ".join(filter(None, (who, note))) or None


def _outcome(workspace: Workspace, refusal: Refusal, decision: Decision, done: str) -> Ending:
    Uploads(workspace, dataset_of(workspace, refusal)).tidy(refusal.options.get("source", ""))
    headline = f"{refusal.name} is {done}." if decision.success else f"{refusal.name} is not {done}."
    return Ending(decision.success, headline, list(filter(None, (decision.report, decision.followers))))


@router.post("/files/{identity}/accept")
def accept_file(workspace: Opened, desk: AtDesk, identity: str, form: Posted) -> Response:
    refusal = find_refusal(workspace, identity)
    renamed = renamed_in(form.getlist("renamed"))
    options = chosen(refusal, choices_for(refusal, dataset_of(workspace, refusal)), form) | {"note": _note(form)}

    def work(task: PageTask[Any]) -> Ending:
        observer = _watching(task, workspace, dataset_of(workspace, refusal), form, refusal)
        return _outcome(
            workspace, refusal, accept(workspace, refusal.id, observer, False, renamed, **options), "accepted"
        )

    return _started(desk, work, link("files", refusal.id))


@router.post("/files/{identity}/decline")
def decline_file(workspace: Opened, desk: AtDesk, identity: str, form: Posted) -> Response:
    refusal = find_refusal(workspace, identity)

    def work(task: PageTask[Any]) -> Ending:
        _watching(task, workspace, dataset_of(workspace, refusal), form, refusal)
        return _outcome(workspace, refusal, decline(workspace, refusal.id, _note(form)), "declined")

    return _started(desk, work, link("files", refusal.id))


@router.post("/files/{identity}/again")
def judge_file_again(workspace: Opened, desk: AtDesk, identity: str, form: Posted) -> Response:
    refusal = find_refusal(workspace, identity)
    return _started(desk, lambda _: _loaded(refusal.name, judge_again(workspace, refusal, _note(form))), link())


def _loaded(name: str, reports: Sequence[LoadReport]) -> Ending:
    """The first report is the file's own."""
    report = reports[0]
    has_loaded = any(table.status == "loaded" for table in report.tables)
    ending = "is loaded" if has_loaded else "has nothing new" if report.success else "is not loaded"
    return Ending(report.success, f"{name} {'waits in the inbox' if report.waiting else ending}.", reports)


@router.post("/files/{identity}/feedback")
def write_feedback(workspace: Opened, desk: AtDesk, identity: str) -> Response:
    refusal = find_refusal(workspace, identity)

    def work(_: PageTask[Any]) -> Ending:
        with scratch_folder() as folder:
            feedback(workspace, refusal.id, path := folder / "feedback.xlsx")
            workbook = workbook_name(refusal), path.read_bytes()
        return Ending(True, f"The feedback on {refusal.name} is ready.", workbook=workbook)

    return _started(desk, work, link("files", refusal.id))


@router.post("/uploads/{name}", max_body_size=MAX_UPLOAD_BYTES + _FIELDS_BYTES)
def upload_file(workspace: Opened, name: str, form: Posted) -> Response:
    dataset, file = workspace.datasets.get(name), form.get("file")
    if not (isinstance(file, UploadFile) and file.filename):
        raise UsageError("No file was chosen. Go back and choose one.")
    answers = find_refusal(workspace, str(form["answers"])) if form.get("answers") else None
    values = {key.removeprefix("folder_"): str(value) for key, value in form.items() if key.startswith("folder_")}
    upload = Uploads(workspace, dataset).add(file.filename, file.file, values, answers)
    return RedirectResponse(link("uploads", dataset.name, upload.token), 303)


@router.post("/uploads/{name}/{token}/load")
def load_upload(workspace: Opened, desk: AtDesk, name: str, token: str, form: Posted) -> Response:
    uploads = Uploads(workspace, dataset := workspace.datasets.get(name))
    upload = uploads.get(token)

    def work(task: PageTask[Any]) -> Ending:
        observer = _watching(task, workspace, dataset, form, None)
        answered = [one for one in Refusals(workspace, dataset).all() if one.id == upload.request.caller.answers]
        report = run_load(workspace, upload.request.but(note=_note(form)), observer)
        if report.success:
            uploads.tidy(token)
        followers = (load_followers(workspace, one) for one in answered if report.success)
        return _loaded(upload.path, [report, *filter(None, followers)])

    return _started(desk, work, link("uploads", dataset.name, token))


@router.post("/uploads/{name}/{token}/discard")
def discard_upload(workspace: Opened, name: str, token: str) -> Response:
    Uploads(workspace, workspace.datasets.get(name)).tidy(token)
    return RedirectResponse(link(), 303)


@router.get("/outcomes/{key}")
def outcome(request: Request, desk: AtDesk, key: str, download: bool = False) -> Response:
    if not (task := desk.decisions.find(key)):
        raise UsageError("This outcome is no longer kept. The inbox and the table's loads show what was done.")
    await_briefly(task)
    ended, back = task.result or (None, "")
    if download and ended and ended.workbook:
        disposition = f"attachment; filename*=UTF-8''{quote(ended.workbook[0], safe='', errors='replace')}"
        return Response(ended.workbook[1], media_type=_WORKBOOK, headers={"Content-Disposition": disposition})
    return screen(request, "outcome", task=task, outcome=ended, back=back)
