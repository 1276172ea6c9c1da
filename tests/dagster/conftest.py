import json
import threading
import warnings
from http.server import BaseHTTPRequestHandler, HTTPServer

import dagster as dg
import pytest

from lakegate.automation import settling
from tests.dagster.room import Room, write_contract


@pytest.fixture(autouse=True)
def without_dagsters_warnings_to_itself():
    warnings.filterwarnings("ignore", module=r"dagster\._core")


@pytest.fixture
def room(site, monkeypatch):
    monkeypatch.setattr(settling, "QUIET_SECONDS", 0)
    write_contract(site)
    with dg.DagsterInstance.ephemeral() as instance:
        yield Room(site, instance)


@pytest.fixture
def listener():
    """A server's address, and the JSON bodies that were posted to it."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(404 if "gone" in self.path else 200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", received
        server.shutdown()
