"""Has Dagster load its definitions again when what they are made of changes."""

import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import httpx

from lakegate.automation.forecast import date_span
from lakegate.errors import LakegateError
from lakegate.lake.settings import SETTINGS_FILE
from lakegate.lake.workspace import Workspace

_RELOAD = "mutation { reloadWorkspace { __typename } }"
_DATES_SECONDS = 15
_RELOAD_SECONDS = 180


class Reloader:
    def __init__(self, project: Path, dagster_url: str) -> None:
        self._project, self._url = project, f"{dagster_url.rstrip('/')}/graphql"
        self._dates_read_at = time.monotonic()
        self._dates = self._date_spans()
        self._loaded = self._texts(), self._dates

    def reload_if_stale(self) -> bool:
        """Whether it reloaded. If Dagster does not answer, the next call tries again."""
        texts = self._texts()
        if texts != self._loaded[0] or time.monotonic() - self._dates_read_at > _DATES_SECONDS:
            self._dates, self._dates_read_at = self._date_spans(), time.monotonic()
        if (texts, self._dates) == self._loaded:
            return False
        try:
            httpx.post(self._url, json={"query": _RELOAD}, timeout=_RELOAD_SECONDS, trust_env=False).raise_for_status()
        except httpx.HTTPError:
            return False
        self._loaded = texts, self._dates
        return True

    def _texts(self) -> dict[Path, bytes]:
        texts = {}
        for path in (self._project / SETTINGS_FILE, *self._project.glob("datasets/*.yaml")):
            with suppress(OSError):
                texts[path] = path.read_bytes()
        return texts

    def _date_spans(self) -> dict[str, tuple[str, str]]:
        """Partitions reach today by themselves, so a last date matters only if it lies ahead."""
        spans, today = {}, datetime.now(UTC).date()
        with suppress(LakegateError):
            workspace = Workspace.open(self._project)
            for name in workspace.datasets.names():
                with suppress(LakegateError):
                    dataset = workspace.datasets.get(name)
                    dated = any(table.dated_by_path for table in dataset.contract.tables.values())
                    if dated and (span := date_span(workspace, dataset)):
                        spans[name] = str(span[0]), str(span[1]) if span[1] > today else ""
        return spans
