"""Times whole processes."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

LAKEGATE = str(Path(sys.executable).with_name("lakegate"))
_QUIET = {"RUNTIME__DLTHUB_TELEMETRY": "false", "DAGSTER_DISABLE_TELEMETRY": "1", "AWS_EC2_METADATA_DISABLED": "true"}
# A child starts with its parent's peak memory, so a small process stands between.
_STOPWATCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
code = subprocess.call(sys.argv[1:], stdout=sys.stderr, stdin=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(code if code >= 0 else 128 - code)
"""


class Crashed(SystemExit):
    """A signal ended the process."""


class Run(NamedTuple):
    seconds: float
    peak_mb: float


def timed(command: Sequence[object], status: int = 0, **environment: str) -> Run:
    """The command must end with that exit status."""
    os.sync()  # so that no run pays for the writes of the one before
    arguments = [sys.executable, "-S", "-c", _STOPWATCH, *map(str, command)]
    with tempfile.TemporaryFile("w+") as log:
        done = subprocess.run(arguments, stdout=subprocess.PIPE, stderr=log, env=os.environ | _QUIET | environment)
        if done.returncode != status:
            log.seek(0)
            failure = Crashed if done.returncode > 128 else SystemExit
            raise failure(f"{' '.join(arguments[4:])} ended with {done.returncode}:\n{log.read()[-3000:]}")
    seconds, peak = map(float, done.stdout.split())
    return Run(seconds, peak / (10**6 if sys.platform == "darwin" else 10**6 / 1024))


def load(project: Path, source: object, *options: object) -> list[object]:
    return [LAKEGATE, "--project", project, "load", source, "--dataset", "bench", "--yes", *options]
