"""Serves the ingest API."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from lakegate.automation.sessions.api import ingest_api, is_loopback
from lakegate.errors import LakegateError, UsageError
from lakegate.lake.secrets import remember
from lakegate.lake.workspace import Workspace

TOKEN_VARIABLE = "LAKEGATE_API_TOKEN"


def listen(host: str, port: int, flag: str) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (while")[0]
        raise LakegateError(f"Cannot listen on {host}:{port} ({cause}). Choose another port with {flag}.") from None


def http_url(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@contextmanager
def serving_api(workspace: Workspace, host: str, port: int, flag: str) -> Iterator[str]:
    """Serves in a thread, and gives its address."""
    token = workspace.environment.get(TOKEN_VARIABLE) or None
    remember(token)
    if not token and not is_loopback(host):
        raise UsageError(f"Other machines can reach {host}, so the API needs a token. Set {TOKEN_VARIABLE}.")
    with listen(host, port, flag) as listener:
        settings = uvicorn.Config(ingest_api(workspace.folder, token), log_level="warning", timeout_graceful_shutdown=5)
        server = uvicorn.Server(settings)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        address = http_url(host, listener.getsockname()[1])
        thread.start()
        try:
            yield address
        finally:
            server.should_exit = True
            thread.join()
