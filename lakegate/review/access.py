"""Who may see the page and act on it: no other site's page, and on an open address only whoever has signed in."""

import hmac
import secrets
import time
from urllib.parse import urlsplit

from fastapi import Request

from lakegate.automation.serving.api import is_loopback

COOKIE = "lakegate_review"
SESSION_SECONDS = 12 * 3600
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class SignIns:
    def __init__(self, token: str | None) -> None:
        self._token, self._sessions = token, dict[str, float]()

    def objection_to(self, request: Request) -> str | None:
        """Why a request is refused, whoever has made it."""
        headers = request.headers
        # A page that points its own name at loopback shows in Host. With a token, that name has no cookie.
        if not self._token and not is_loopback(request.url.hostname or ""):
            return "Open this page as localhost or 127.0.0.1, or start it with a token."
        if site := headers.get("sec-fetch-site"):
            is_own = site in ("same-origin", "none")
        else:  # browsers leave that header out on plain HTTP to another machine
            is_own = "origin" not in headers or urlsplit(headers["origin"]).netloc == headers.get("host")
        is_link = request.method == "GET" and headers.get("sec-fetch-dest") == "document"
        return None if is_own or is_link else "Another site's page cannot use this one."

    def admits(self, request: Request) -> bool:
        return not self._token or self._sessions.get(request.cookies.get(COOKIE, ""), 0) > time.time()

    def sign_in(self, token: str) -> str | None:
        """The cookie for a right token. It is no copy of the token, and ends when the server stops."""
        if not (self._token and hmac.compare_digest(token.strip().encode(errors="replace"), self._token.encode())):
            return None
        live = {session: end for session, end in self._sessions.items() if end > time.time()}
        self._sessions = live | {(session := secrets.token_urlsafe()): time.time() + SESSION_SECONDS}
        return session

    def sign_out(self, request: Request) -> None:
        self._sessions.pop(request.cookies.get(COOKIE, ""), None)
