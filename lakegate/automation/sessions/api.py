"""The ingest API, with the paths and answers that kdb Insights' users know."""

import hmac
import ipaddress
import threading
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from lakegate.automation.sessions.folders import MODES
from lakegate.automation.sessions.openapi import describe_api
from lakegate.automation.sessions.starting import NameTaken, NoSuchSession, datasets_called, request_session
from lakegate.automation.sessions.statuses import Session, SessionStatus, Statuses
from lakegate.contracts.mistakes import validating
from lakegate.errors import LakegateError, UsageError
from lakegate.lake.failures import explained
from lakegate.lake.secrets import redact
from lakegate.lake.workspace import Workspace

_LONGEST_BODY = 16_384
_CODES = {UsageError: 400, NoSuchSession: 404, NameTaken: 409}


class IngestRequest(BaseModel):
    # A misspelt `mode` must not pass for none, which overwrites.
    model_config = ConfigDict(extra="forbid")

    name: str = Field(description="A folder in the staging folder of a dataset.")
    mode: Literal["overwrite", "merge", "append"] | None = Field(
        None, description="overwrite (the default) replaces the dates supplied; merge and append add rows."
    )
    dataset: str | None = Field(None, description="Needed only where two datasets have a folder of this name.")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def ingest_api(project: Path, token: str | None = None) -> Starlette:
    starting = threading.Lock()

    def start(workspace: Workspace, _: Request, body: bytes) -> Any:
        with validating("The body", 'Send JSON such as {"name": "backfill"}.'):
            asked = IngestRequest.model_validate_json(body)
        with starting:
            return _shown(request_session(workspace, asked.name, asked.dataset, MODES.get(asked.mode or "")))

    def route(path: str, method: str, answer: Callable[[Workspace, Request, bytes], Any]) -> Route:
        return Route(path, _endpoint(project, token, answer), methods=[method])

    routes = [
        route("/ingest", "POST", start),
        route("/ingest", "GET", _list),
        route("/ingest/{name}", "GET", _status),
        route("/openapi.json", "GET", lambda *_: describe_api(IngestRequest, SessionStatus)),
    ]
    return Starlette(routes=routes, exception_handlers={HTTPException: _refusal, LakegateError: _refusal})


def _list(workspace: Workspace, request: Request, _: bytes) -> Any:
    dataset = request.query_params.get("dataset")
    return [_shown(session) for session in Statuses(workspace.store).all() if dataset in (None, session.dataset)]


def _status(workspace: Workspace, request: Request, _: bytes) -> Any:
    name, statuses = request.path_params["name"], Statuses(workspace.store)
    datasets = datasets_called(workspace, request.query_params.get("dataset"))
    found = [session for dataset in datasets if (session := statuses.find(dataset, name))]
    if not found:
        raise NoSuchSession(f"No session {name} was started. GET /ingest lists those that were.")
    return _shown(max(found, key=lambda session: session.requested_at))


def _shown(session: Session) -> dict[str, Any]:
    return session.model_dump(mode="json", include=set(SessionStatus.model_fields))


def _endpoint(
    project: Path, token: str | None, answer: Callable[[Workspace, Request, bytes], Any]
) -> Callable[[Request], Awaitable[JSONResponse]]:
    def answered(request: Request, body: bytes) -> Any:
        with explained():
            return answer(Workspace.open(project), request, body)

    async def endpoint(request: Request) -> JSONResponse:
        _check_caller(request, token)
        body = b""
        async for piece in request.stream():
            if len(body := body + piece) > _LONGEST_BODY:
                raise HTTPException(413, "The body is too long. It names a folder; the files go in that folder.")
        return JSONResponse(await run_in_threadpool(answered, request, body))

    return endpoint


def _check_caller(request: Request, token: str | None) -> None:
    headers = request.headers
    if token and not hmac.compare_digest(headers.get("authorization", "").encode(), f"Bearer {token}".encode()):
        raise HTTPException(401, "Send the header `Authorization: Bearer <token>`.", {"WWW-Authenticate": "Bearer"})
    # A browser names the page that it posts for; and a page that points its own name at loopback shows in Host.
    if "origin" in headers or headers.get("sec-fetch-site", "none") != "none":
        raise HTTPException(403, "Web pages may not call this API.")
    if not token and not is_loopback(request.url.hostname or ""):
        raise HTTPException(403, "Call this API as localhost or 127.0.0.1, or give it a token.")
    if headers.get("content-type", "").lower().startswith(("text/plain", "multipart/")):
        raise HTTPException(415, "Send the body as application/json.")


def _refusal(_: Request, error: Exception) -> JSONResponse:
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)
    code = _CODES.get(type(error), 503) if isinstance(error, LakegateError) else 503
    return JSONResponse({"error": redact(str(error))}, code)
