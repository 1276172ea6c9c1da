"""The ingest API, with the paths and answers that kdb Insights' users know."""

import hmac
import ipaddress
import threading
from collections.abc import Awaitable, Callable, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from lakegate.automation.sessions.folders import MODES
from lakegate.automation.sessions.starting import NameTaken, NoSuchSession, find_session, request_session
from lakegate.automation.sessions.statuses import SessionStatus, Statuses
from lakegate.errors import LakegateError, UsageError
from lakegate.lake.failures import explained
from lakegate.lake.secrets import redact
from lakegate.lake.workspace import Workspace

_CODES: dict[type, int] = {UsageError: 400, NoSuchSession: 404, NameTaken: 409}


class IngestRequest(BaseModel, extra="forbid"):  # a misspelt `mode` must not pass for none, which overwrites
    name: str = Field(description="A folder in the staging folder of a dataset.")
    mode: Literal["overwrite", "merge", "append"] | None = Field(
        None, description="overwrite (the default) replaces the dates supplied; merge and append add rows."
    )
    append_copies: bool = Field(False, description="With merge: append a partition even if the table holds its equal.")
    dataset: str | None = Field(None, description="Needed only where two datasets have a folder of this name.")


class Refusal(BaseModel):
    error: str


def ingest_api(project: Path, token: str | None = None) -> FastAPI:
    api = FastAPI(
        title="lakegate ingest API",
        version=version("lakegate"),
        docs_url=None,
        redoc_url=None,
        max_body_size=16_384,
        strict_content_type=False,
        dependencies=[Depends(HTTPBearer(auto_error=False))],
        responses={"4XX": {"model": Refusal}, 503: {"model": Refusal}},
        exception_handlers=dict.fromkeys((LakegateError, RequestValidationError, HTTPException), _explain),
    )
    starting = threading.Lock()

    def open_workspace() -> Iterator[Workspace]:
        with explained():
            yield Workspace.open(project)

    opened = Depends(open_workspace, scope="function")

    @api.middleware("http")
    async def check_caller(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        if refusal := _refuse_caller(request, token):
            return refusal
        # `curl -d` labels its JSON as a form. Without the label, FastAPI reads the body as JSON.
        request.scope["headers"] = [header for header in request.scope["headers"] if header[0] != b"content-type"]
        return await answer(request)

    @api.post("/ingest", operation_id="startSession")
    def start_session(asked: IngestRequest, workspace: Annotated[Workspace, opened]) -> SessionStatus:
        """Answers 404 if there is no such folder, and 409 if a session of that name is running or has completed."""
        mode = MODES.get(asked.mode or "")
        with starting:
            return request_session(workspace, asked.name, asked.dataset, mode=mode, append_copies=asked.append_copies)

    @api.get("/ingest", operation_id="listSessions")
    def list_sessions(workspace: Annotated[Workspace, opened], dataset: str | None = None) -> list[SessionStatus]:
        """Oldest first."""
        return [session for session in Statuses(workspace.store).all() if dataset in (None, session.dataset)]

    @api.get("/ingest/{name}", operation_id="getSession")
    def get_session(name: str, workspace: Annotated[Workspace, opened], dataset: str | None = None) -> SessionStatus:
        """Answers 200 for a session that errored too."""
        return find_session(workspace, name, dataset)

    return api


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
        return _refusal(error.status_code, error.detail, error.headers)
    return _refusal(_CODES.get(type(error), 503), redact(str(error)))


def _refusal(code: int, reason: str, headers: Any = None) -> Response:
    return JSONResponse({"error": reason}, code, headers)
