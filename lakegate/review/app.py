"""Puts the screens together, behind the check of who is asking."""

from collections.abc import Awaitable, Callable
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from lakegate.errors import LakegateError, UsageError
from lakegate.lake.secrets import redact
from lakegate.limits import MAX_UPLOAD_BYTES
from lakegate.load.links import PAGE
from lakegate.review import deciding, files, inbox, tables
from lakegate.review.access import COOKIE, HEADERS, SESSION_SECONDS, SignIns
from lakegate.review.desk import Desk
from lakegate.review.rendering import link, screen

_FORM_BYTES = 2**18
_OPEN = (link("sign-in"), link("static", "page.css"), link("static", "page.js"), link("static", "icon.svg"))


def review_page(project: Path, token: str | None = None) -> FastAPI:
    errors = (LakegateError, RequestValidationError, HTTPException)
    app = FastAPI(openapi_url=None, max_body_size=_FORM_BYTES, exception_handlers=dict.fromkeys(errors, _explain))
    app.state.desk, access = Desk(project), SignIns(token)

    @app.middleware("http")
    async def check_caller(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        request.state.signed_in = bool(token) and access.admits(request)
        if objection := access.objection_to(request):
            response: Response = PlainTextResponse(objection, 403)
        elif access.admits(request) or request.scope["path"] in _OPEN:
            response = await answer(request)
        else:
            wanted = request.url.path + f"?{request.url.query}" * bool(request.url.query)
            response = screen(request, "sign_in", 401, wanted=wanted if request.method == "GET" else "", is_wrong=False)
        response.headers.update(HEADERS)
        return response

    @app.post("/sign-in")
    def sign_in(request: Request, form: deciding.Posted) -> Response:
        wanted = str(form.get("wanted", ""))
        if not (session := access.sign_in(str(form.get("token", "")))):
            return screen(request, "sign_in", 401, wanted=wanted, is_wrong=True)
        response = RedirectResponse(wanted if wanted.startswith(link()) else link(), 303)
        response.set_cookie(
            COOKIE, session, SESSION_SECONDS, path=PAGE, secure=request.url.scheme == "https", httponly=True
        )
        return response

    @app.post("/sign-out")
    def sign_out(request: Request) -> Response:
        access.sign_out(request)
        return RedirectResponse(link(), 303)

    for screens in (inbox, files, deciding, tables):
        app.include_router(screens.router)
    app.mount("/static", StaticFiles(packages=[("lakegate.review", "static")]))
    return app


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, LakegateError):
        return screen(request, "error", 400 if isinstance(error, UsageError) else 503, message=redact(str(error)))
    status = error.status_code if isinstance(error, HTTPException) else 400
    too_large = f"That is too large. An upload can have at most {MAX_UPLOAD_BYTES // 2**20} MB, and nothing was kept."
    return screen(request, "error", status, message=too_large if status == 413 else "There is no such page.")
