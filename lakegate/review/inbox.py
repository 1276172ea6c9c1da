"""The inbox: the waiting files of all datasets, and what has not come."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from lakegate.automation.attendance import attendance
from lakegate.automation.decisions import readable_datasets
from lakegate.load.waiting import Refusals
from lakegate.review.desk import AtDesk, Opened
from lakegate.review.rendering import screen
from lakegate.review.tasks import await_briefly

router = APIRouter()
_FILES = 100


@router.get("/")
def inbox(
    request: Request, workspace: Opened, desk: AtDesk, dataset: str = "", page: Annotated[int, Query(ge=1)] = 1
) -> Response:
    datasets, mistakes = readable_datasets(workspace)
    waiting = {one.name: Refusals(workspace, one).waiting() for one in datasets}
    chosen = [one for one in datasets if dataset in ("", one.name)]
    files = sorted((refusal for one in chosen for refusal in waiting[one.name]), key=lambda refusal: refusal.since)
    absent = desk.overviews.start(
        dataset, lambda _: [table for one in chosen for table in attendance(workspace, one, waiting[one.name])]
    )
    await_briefly(absent, seconds=0.3)
    pages = max(1, -(-len(files) // _FILES))
    page = min(page, pages)
    values = {"files": files[(page - 1) * _FILES : page * _FILES], "count": len(files), "page": page, "pages": pages}
    return screen(request, "inbox", 200, **values, waiting=waiting, dataset=dataset, mistakes=mistakes, absent=absent)
