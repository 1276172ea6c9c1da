"""Has Dagster load its definitions again when what they are made of changes."""

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import httpx

from lakegate.automation.dates import date_span
from lakegate.errors import LakegateError
from lakegate.lake.settings import SETTINGS_FILE
from lakegate.lake.workspace import Workspace

_RELOAD = {"query": "mutation { reloadWorkspace { __typename } }"}
_DATES_SECONDS = 15  # finding the dates lists each source, so it is done less often than reading the contracts
_RELOAD_SECONDS = 180


class Reloader:
    def __init__(self, project: Path, dagster_url: str) -> None:
        self._project, self._url = project, f"{dagster_url.rstrip('/')}/graphql"
        self._texts, self._dates, self._dates_read_at = [*_texts(project)], [*_dates(project)], time.monotonic()

    def reload_if_stale(self) -> bool:
        """Whether it reloaded. If Dagster does not answer, a later call tries again."""
        texts, dates = [*_texts(self._project)], self._dates
        if texts != self._texts or time.monotonic() - self._dates_read_at > _DATES_SECONDS:
            dates, self._dates_read_at = [*_dates(self._project)], time.monotonic()
        if (texts, dates) != (self._texts, self._dates):
            with suppress(httpx.HTTPError):
                httpx.post(self._url, json=_RELOAD, timeout=_RELOAD_SECONDS, trust_env=False).raise_for_status()
                self._texts, self._dates = texts, dates
                return True
        return False


def _texts(project: Path) -> Iterator[tuple[Path, bytes]]:
    for path in (project / SETTINGS_FILE, *sorted(project.glob("datasets/*.yaml"))):
        with suppress(OSError):
            yield path, path.read_bytes()


def _dates(project: Path) -> Iterator[object]:
    with suppress(LakegateError):
        workspace = Workspace.open(project)
        for name in workspace.datasets.names():
            with suppress(LakegateError):
                yield date_span(workspace, workspace.datasets.get(name))
