"""Servers that a test runs as a user would, and stops."""

import os
import signal
import subprocess
import time
from contextlib import contextmanager, suppress

import httpx

_PATIENCE_SECONDS = 240


@contextmanager
def running(command, log, **options):
    with log.open("ab") as output:
        process = subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
            **options,
        )
    try:
        yield process
    finally:
        process.send_signal(signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            process.wait(30)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def eventually(attempt, log, pause=0.5):
    """The first true result of `attempt`, which may fail while a server starts."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with suppress(httpx.HTTPError):
            if result := attempt():
                return result
        time.sleep(pause)
    raise AssertionError(log.read_text()[-5000:])


def ask_dagster(port, query):
    answer = httpx.post(f"http://127.0.0.1:{port}/graphql", json={"query": query}, timeout=30, trust_env=False)
    return answer.raise_for_status().json()["data"]


def asset_keys(port):
    return [node["assetKey"]["path"] for node in ask_dagster(port, "{assetNodes {assetKey {path}}}")["assetNodes"]]
