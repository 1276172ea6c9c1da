"""The ingest API, with the paths and answers that kdb Insights' users know."""

import hmac
import ipaddress
import socket
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, Literal

import uvicorn
from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from fastapi.security import HTTPBearer
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from lakegate.automation.sessions.folders import MODES, checked_name
from lakegate.automation.sessions.statuses import Sessions, SessionStatus, all_sessions
from lakegate.errors import LakegateError, UsageError
from lakegate.lake.failures import explained
from lakegate.lake.secrets import redact, remember
from lakegate.lake.workspace import Workspace
from lakegate.load.links import PAGE, announced, page_path

TOKEN_VARIABLE = "LAKEGATE_API_TOKEN"
Page = Callable[[Path, str | None], FastAPI]


class IngestRequest(BaseModel, extra="forbid"):  # a misspelt `mode` must not pass for none, which overwrites
    name: str = Field(description="A folder in the staging folder of a dataset.")
    mode: Literal["overwrite", "merge", "append"] | None = Field(
        None, description="overwrite (the default) replaces the dates supplied; merge and append add rows."
    )
    append_copies: bool = Field(False, description="With merge: append a partition even if the table holds its equal.")
    dataset: str | None = Field(None, description="Needed only where two datasets have a folder of this name.")


class RefusedRequest(BaseModel):
    error: str


def ingest_api(project: Path, token: str | None = None, page: Page | None = None) -> FastAPI:
    """`page` makes the review page, which checks its own callers."""
    api = FastAPI(
        title="lakegate ingest API",
        version=version("lakegate"),
        docs_url=None,
        redoc_url=None,
        max_body_size=16_384,
        strict_content_type=False,
        dependencies=[Depends(HTTPBearer(auto_error=False))],
        responses={"4XX": {"model": RefusedRequest}, 503: {"model": RefusedRequest}},
        exception_handlers=dict.fromkeys((LakegateError, RequestValidationError, HTTPException), _explain),
    )
    starting = threading.Lock()

    def open_workspace() -> Iterator[Workspace]:
        with explained():
            yield Workspace.open(project)

    opened = Depends(open_workspace, scope="function")

    @api.middleware("http")
    async def check_caller(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        if page and request.scope["path"] in ("/", PAGE):
            return RedirectResponse(page_path())
        if page and request.scope["path"].startswith(page_path()):
            return await answer(request)
        if refusal := _refuse_caller(request, token):
            return refusal
        # `curl -d` labels its JSON as a form. Without the label, FastAPI reads the body as JSON.
        request.scope["headers"] = [header for header in request.scope["headers"] if header[0] != b"content-type"]
        return await answer(request)

    @api.post("/ingest", operation_id="startSession")
    def start_session(asked: IngestRequest, workspace: Annotated[Workspace, opened]) -> SessionStatus:
        """Answers 404 if there is no such folder, and 409 if a session of that name is running or has completed."""
        with starting:
            return _start(workspace, asked)

    @api.get("/ingest", operation_id="listSessions")
    def list_sessions(workspace: Annotated[Workspace, opened], dataset: str | None = None) -> list[SessionStatus]:
        """Oldest first."""
        return [session for session in all_sessions(workspace.store) if dataset in (None, session.dataset)]

    @api.get("/ingest/{name}", operation_id="getSession")
    def get_session(name: str, workspace: Annotated[Workspace, opened], dataset: str | None = None) -> SessionStatus:
        """Answers 200 for a session that errored too."""
        found = [session for sessions in _sessions_of(workspace, dataset) if (session := sessions.find(name))]
        if not found:
            raise HTTPException(404, f"No session {name} was started. GET /ingest lists those that were.")
        return max(found, key=lambda session: session.requested_at)

    if page:
        api.mount(PAGE, page(project, token))
    return api


def _start(workspace: Workspace, asked: IngestRequest) -> SessionStatus:
    """This only notes the session. A sensor then has it run."""
    name, known = checked_name(asked.name), _sessions_of(workspace, asked.dataset)
    holders = [sessions for sessions in known if sessions.staging.has(name)]
    if len(holders) > 1:
        datasets = " and ".join(sessions.dataset for sessions in holders)
        raise UsageError(f"{datasets} each have a folder {name}. Choose one with `dataset`.")
    for sessions in holders or known:
        if (rival := sessions.find(name)) and rival.status != "errored":
            advice = "Give a new session a new name."
            raise HTTPException(409, f"The session {name} of {rival.dataset} is {rival.status}. {advice}")
    if not holders:
        folder = f"{workspace.settings.staging}/{asked.dataset or '<dataset>'}/{name}"
        raise HTTPException(404, f"There is no folder {folder}.")
    sessions, mode = holders[0], MODES.get(asked.mode or "")
    workspace.datasets.get(sessions.dataset)  # with a broken contract, nothing would ever run it
    return sessions.save(sessions.new(name, started_by="api", mode=mode, append_copies=asked.append_copies))


def _sessions_of(workspace: Workspace, dataset: str | None) -> list[Sessions]:
    """Of every dataset, if none is named."""
    names = workspace.datasets.names()
    if dataset is None:
        return [Sessions(workspace, name) for name in names]
    if (short := dataset.rpartition(".")[2]) not in names:
        raise HTTPException(404, f"There is no dataset {dataset[:80]}. Datasets: {', '.join(names) or 'none yet'}.")
    return [Sessions(workspace, short)]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _refuse_caller(request: Request, token: str | None) -> Response | None:
    headers = request.headers
    if token and not hmac.compare_digest(headers.get("authorization", "").encode(), f"Bearer {token}".encode()):
        return _refusal(401, "Send the header `Authorization: Bearer <token>`.", {"WWW-Authenticate": "Bearer"})
    # A browser names the page that it posts for; and a page that points its own name at loopback shows in Host.
    if "origin" in headers or headers.get("sec-fetch-site", "none") != "none":
        return _refusal(403, "Web pages may not call this API.")
    if not token and not is_loopback(request.url.hostname or ""):
        return _refusal(403, "Call this API as localhost or 127.0.0.1, or give it a token.")
    if headers.get("content-type", "").lower().startswith(("text/plain", "multipart/")):
        return _refusal(415, "Send the body as application/json.")
    return None


async def _explain(_: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        place, problem = ".".join(map(str, error.errors()[0]["loc"])), error.errors()[0]["msg"]
        return _refusal(400, f'{place}: {problem}. Send JSON such as {{"name": "backfill"}}.')
    if isinstance(error, HTTPException):
        return _refusal(error.status_code, redact(error.detail), error.headers)
    return _refusal(400 if isinstance(error, UsageError) else 503, redact(str(error)))


def _refusal(code: int, reason: str, headers: Any = None) -> Response:
    return JSONResponse({"error": reason}, code, headers)


def listen(host: str, port: int, flag: str) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (while")[0]
        raise LakegateError(f"Cannot listen on {host}:{port} ({cause}). Choose another port with {flag}.") from None


@contextmanager
def serving_api(workspace: Workspace, host: str, port: int, flag: str, page: Page) -> Iterator[str]:
    """Serves in a thread, and gives its address."""
    token = workspace.environment.get(TOKEN_VARIABLE) or None
    remember(token)
    if not token and not is_loopback(host):
        raise UsageError(
            f"Other machines can reach {host}, so the API and the review page need a token. Set {TOKEN_VARIABLE}."
        )
    with listen(host, port, flag) as listener:
        settings = uvicorn.Config(
            ingest_api(workspace.folder, token, page), log_level="warning", timeout_graceful_shutdown=5
        )
        server = uvicorn.Server(settings)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        shown_host = f"[{host}]" if ":" in host else host
        shown_host = socket.gethostname() if host in ("0.0.0.0", "::") else shown_host
        address = f"http://{shown_host}:{listener.getsockname()[1]}"
        thread.start()
        try:
            with announced(workspace, address):
                yield address
        finally:
            server.should_exit = True
            thread.join()
