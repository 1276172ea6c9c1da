"""Runs Dagster's webserver and daemon for a project."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from lakegate.automation.serving.api_server import listen
from lakegate.errors import LakegateError
from lakegate.lake.scratch import locked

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
