"""`lakegate dev` as a user runs it: the real webserver, daemon and API."""

import os
import signal
import subprocess
import time
from contextlib import suppress

import httpx

from tests.dagster_ui import DagsterUI
from tests.servers import free_port

PATIENCE_SECONDS = 300


class DevServer:
    def __init__(self, site, command=None):
        self.site, self.log = site, site.root / "dev.log"
        self.command, self.process = command or site.command(), None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.process.terminate()
        try:
            self.process.wait(80)
        finally:
            self.kill()

    def start(self):
        port, api_port = free_port(), free_port()
        self.ui, self.api = DagsterUI(f"http://127.0.0.1:{port}", self.wait_for), f"http://127.0.0.1:{api_port}/ingest"
        environment = {name: value for name, value in os.environ.items() if name != "DAGSTER_HOME"}
        command = [*self.command, "dev", "--port", str(port), "--api-port", str(api_port)]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                command, stdout=log, stderr=log, cwd=self.site.folder, env=environment, start_new_session=True
            )
        self.wait_for(lambda: httpx.get(self.api, trust_env=False).is_success)

    def kill(self):
        """It and everything that it started, as a power cut would."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def wait_for(self, condition):
        """A condition may also say why it does not hold yet, by failing an assertion."""
        deadline, cause = time.monotonic() + PATIENCE_SECONDS, None
        while time.monotonic() < deadline and self.process.poll() is None:
            try:
                if answer := condition():
                    return answer
            except (httpx.TransportError, AssertionError) as error:
                cause = error
            time.sleep(1)
        raise AssertionError(f"Waited in vain. The log ends:\n{self.log.read_text()[-3000:]}") from cause

    def post(self, name, **body):
        return httpx.post(self.api, json={"name": name, **body}, timeout=60, trust_env=False).status_code

    def status(self, name):
        return httpx.get(f"{self.api}/{name}", timeout=60, trust_env=False).json()

    def ending(self, name):
        self.wait_for(lambda: self.status(name).get("status") in ("completed", "errored"))
        return self.status(name)
