"""Each test here follows one tool's user through the installed command: a load, a delivery, a mistake, a correction."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

COMMAND = Path(sys.executable).with_name("lakegate")


class Shell:
    def __init__(self, site):
        self.command = [str(COMMAND), "--project", str(site.folder)]

    def __call__(self, *arguments, status=0):
        """All that the command printed, once its exit status is checked."""
        done = self._run(arguments, status)
        return done.stdout + done.stderr

    def json(self, *arguments, status=0):
        return json.loads(self._run([*arguments, "--json"], status).stdout)

    def sql(self, query):
        return [tuple(row.values()) for row in self.json("sql", query)]

    def _run(self, arguments, status):
        command = [*self.command, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        assert done.returncode == status and "Traceback" not in done.stderr, done.stdout + done.stderr
        return done


@pytest.fixture
def lakegate(site):
    return Shell(site)
