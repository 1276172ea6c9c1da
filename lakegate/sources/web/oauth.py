"""OAuth2's client credentials grant: gets a token, and a new one when that expires."""

import math
import time
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import quote_plus

import httpx

from lakegate.contracts.api_settings import OAuthSettings
from lakegate.errors import LakegateError
from lakegate.lake.secrets import public_url, redact, remember
from lakegate.lake.settings import expand

_SHARE_USED = 0.9  # of a token's life, so that it does not expire on the way


class OAuthClient:
    def __init__(self, settings: OAuthSettings, environment: Mapping[str, str]) -> None:
        form = {name: expand(value, environment) for name, value in settings.model_dump(exclude_none=True).items()}
        self._url = form.pop("token_url")
        self._login = {name: form.pop(name) for name in ("client_id", "client_secret")}
        self._form = {"grant_type": "client_credentials", **form}
        self._expires = -math.inf
        remember(self._login["client_secret"])

    @property
    def has_expired(self) -> bool:
        return time.monotonic() >= self._expires

    def new_token(self) -> str:
        """Raises httpx's errors where a later attempt may succeed."""
        user, password = map(quote_plus, self._login.values())
        reply = httpx.post(self._url, data=self._form, auth=(user, password), timeout=60)
        if reply.status_code in (400, 401):  # the standard lets a server want the login in the form
            reply = httpx.post(self._url, data=self._form | self._login, timeout=60)
        if reply.is_server_error or reply.status_code == 429:
            raise httpx.ConnectError(f"its token server answered {reply.status_code}")
        answer = {}
        with suppress(ValueError, TypeError):
            answer = dict(reply.json())
        if not (reply.is_success and isinstance(token := answer.get("access_token"), str)):
            cause = redact(f"{reply.status_code} {str(answer.get('error', reply.reason_phrase))[:100]}")
            raise LakegateError(f"{public_url(self._url)} gave no token ({cause}). Check api.oauth in the contract.")
        life = str(answer.get("expires_in"))
        self._expires = time.monotonic() + (_SHARE_USED * int(life) if life.isdecimal() else math.inf)
        return token
