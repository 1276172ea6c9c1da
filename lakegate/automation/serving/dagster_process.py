"""Runs Dagster's webserver and daemon for a project, and has them reload its definitions when those change."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import httpx

from lakegate.automation.dates import dates_of
from lakegate.automation.serving.api import listen
from lakegate.contracts.files import Datasets
from lakegate.errors import LakegateError
from lakegate.lake.scratch import locked
from lakegate.lake.settings import SETTINGS_FILE
from lakegate.lake.workspace import Workspace

HOME = ".dagster"
_SETTINGS = """telemetry: {enabled: false}
nux: {enabled: false}
retention:
  sensor: {purge_after_days: {skipped: 1}}
"""
_WORKSPACE = """load_from:
  - python_module: {module_name: ingest_assets.location, working_directory: ., location_name: lakegate}
"""
_INTERRUPTED_SECONDS, _STOP_SECONDS = 15, 90
_RELOAD = {"query": "mutation { reloadWorkspace { __typename } }"}
_DATES_SECONDS = 15  # finding the dates lists each source, so it is done less often than reading the contracts
_RELOAD_SECONDS = 180


@contextmanager
def running_dagster(project: Path, host: str, port: int) -> Iterator["subprocess.Popen[bytes]"]:
    listen(host, port, "--port").close()
    own = dagster_folder(project)
    # It starts in a folder of its own, where no resources.py or definitions.py of the project hides lakegate's.
    environment = {**os.environ, "LAKEGATE_PROJECT": str(project)}
    environment["DAGSTER_HOME"] = os.environ.get("DAGSTER_HOME") or str(own)
    environment.setdefault("PYTHONWARNINGS", "ignore:Function `dev_command`")  # it advertises another command
    command = [sys.executable, "-m", "dagster", "dev", "-w", "workspace.yaml", "--host", host, "--port", str(port)]
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(own, wait=False))
        except BlockingIOError:
            raise LakegateError(f"`lakegate dev` is already running for {project}. Stop that one first.") from None
        # A background job inherits an ignored SIGINT, and Dagster would then ignore SIGTERM too.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        process = subprocess.Popen([*command, "--log-level", "warning"], cwd=own, env=environment, stdout=sys.stderr)
        try:
            yield process
        except KeyboardInterrupt:
            with suppress(subprocess.TimeoutExpired):  # Ctrl-C reached it as well, and a second signal cuts it short
                process.wait(_INTERRUPTED_SECONDS)
            raise
        finally:
            process.terminate()
            try:
                process.wait(_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()


def dagster_folder(project: Path) -> Path:
    """Where Dagster keeps its history, unless DAGSTER_HOME names another place."""
    folder = project / HOME
    folder.mkdir(parents=True, exist_ok=True)
    (folder / ".gitignore").write_text("*\n")
    (folder / "workspace.yaml").write_text(_WORKSPACE)
    if not (folder / "dagster.yaml").exists():
        (folder / "dagster.yaml").write_text(_SETTINGS)
    return folder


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
    for path in (project / SETTINGS_FILE, *Datasets(project / "datasets").files()):
        with suppress(OSError):
            yield path, path.read_bytes()


def _dates(project: Path) -> Iterator[object]:
    with suppress(LakegateError):
        workspace = Workspace.open(project)
        for name in workspace.datasets.names():
            with suppress(LakegateError):
                if dates := dates_of(workspace, workspace.datasets.get(name)):
                    yield list(dates), datetime.now(UTC).date()  # a day that ends without files is no partition
