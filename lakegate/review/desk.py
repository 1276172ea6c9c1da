"""What the screens share while the server runs."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from fastapi import Depends, Request

from lakegate.lake.failures import explained
from lakegate.lake.workspace import Workspace
from lakegate.review.tasks import PageTasks


class Desk:
    def __init__(self, project: Path) -> None:
        self.project = project
        self.sheets = PageTasks(2, 900)
        """Files that were read. These are large, so few are kept."""
        self.answers = PageTasks(50, 900)
        """Previews and searches, whose keys name the state that they are of."""
        self.overviews = PageTasks(50, 5)
        self.decisions = PageTasks(200, 3600)


def _desk(request: Request) -> Desk:
    desk: Desk = request.app.state.desk
    return desk


def _workspace(request: Request) -> Iterator[Workspace]:
    with explained():
        yield Workspace.open(_desk(request).project)


AtDesk = Annotated[Desk, Depends(_desk)]
Opened = Annotated[Workspace, Depends(_workspace, scope="function")]
