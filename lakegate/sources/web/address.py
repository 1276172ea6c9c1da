"""An http(s) source's credentials: where they are sent, and how they are kept out of what is stored."""

import base64
import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import quote, quote_plus, unquote, urlsplit

import httpx

from lakegate.contracts.api_settings import ApiSettings
from lakegate.errors import LakegateError
from lakegate.lake.secrets import LOGIN, credentials_in, is_secret, public_url, redact, remember
from lakegate.lake.settings import VARIABLE, expand

_SHORTEST_KEY = 10  # a shorter value, as in `appid=440`, may be an id that records and file names also hold
_SHARE_USED = 0.9  # of a token's life, so that it does not expire on the way


class Address:
    def __init__(self, written: str, api: ApiSettings, environment: Mapping[str, str]) -> None:
        whole = expand(written, environment)
        self.url = LOGIN.sub("", whole, 1)
        try:
            self._home, self.path = httpx.URL(self.url), unquote(urlsplit(self.url).path)
        except (httpx.InvalidURL, ValueError):
            raise LakegateError(f"{public_url(written)} is not a valid address. Correct it.") from None
        variables = {name: environment[name] for name in VARIABLE.findall(written)}
        given = {f"?{name}": value for name, value in credentials_in(whole).items()}
        self.secrets = {name: value for name, value in given.items() if len(value) >= _SHORTEST_KEY}
        self.secrets |= {name: value for name, value in variables.items() if is_secret(name, value)}
        self.headers: dict[str, str] = {}
        if login := LOGIN.search(whole):
            encoded = base64.b64encode(unquote(login[1] if ":" in login[1] else f"{login[1]}:").encode()).decode()
            self.headers["authorization"], self.secrets["?login"] = f"Basic {encoded}", encoded
        self._api, self._token_expires = api, -math.inf
        if api.token_env:
            self._use_token(expand(f"${{{api.token_env}}}", environment).strip())
        oauth = api.oauth.model_dump(exclude_none=True) if api.oauth else {}
        self._oauth = {name: expand(value, environment) for name, value in oauth.items()}
        remember(self._oauth.get("client_secret"))
        self._others = given | variables
        for secret in self.secrets.values():
            remember(secret)
        self._keys = [
            parameter
            for parameter in self.url.partition("?")[2].split("&")
            if (pair := parameter.partition("="))[2] in self.secrets.values() or f"?{pair[0]}" in given
        ]

    def renew_token(self, if_expired: bool) -> bool:
        """Asks for a new token, and says whether it got one."""
        if not self._oauth or (if_expired and time.monotonic() < self._token_expires):
            return False
        token, seconds = _oauth_token(**self._oauth)
        self._token_expires = time.monotonic() + _SHARE_USED * seconds
        self._use_token(token)
        return True

    def _use_token(self, token: str) -> None:
        api = self._api
        remember(token)
        if not (token and token.isascii() and token.isprintable()):
            raise LakegateError(
                f"The token of {api.token_env or 'api.oauth'} is empty, or not one line of ASCII. Correct it."
            )
        header = api.token_header.lower()
        scheme = "Bearer" if api.token_scheme is None and header == "authorization" else api.token_scheme
        self.headers[header], self.secrets["token"] = f"{scheme or ''} {token}".lstrip(), quote(token, safe="")

    @property
    def hidden(self) -> dict[str, str]:
        """What is not stored, by name. Any variable may be a secret, whatever it is called."""
        return {name: value for name, value in (self._others | self.secrets).items() if value}

    def is_home(self, url: httpx.URL) -> bool:
        home = self._home
        secured = url.scheme == "https" and url.port is None and home.port is None
        return url.host == home.host and (secured or (url.scheme, url.port) == (home.scheme, home.port))

    def with_keys(self, link: str) -> str:
        """The link with the source's secret parameters if it leads to the source's host, and otherwise without."""
        place, _, query = link.partition("#")[0].partition("?")
        given = list(filter(None, query.split("&")))
        if self.is_home(httpx.URL(link)):
            names = {parameter.partition("=")[0] for parameter in given}
            wanted = given + [key for key in self._keys if key.partition("=")[0] not in names]
        else:
            wanted = [parameter for parameter in given if parameter not in self._keys]
        return link if wanted == given else f"{place}?{'&'.join(wanted)}"

    def conceal(self, link: str) -> str:
        for name, value in self.hidden.items():
            link = spellings(value).sub(f"${{{name}}}", link)
        return link

    def reveal(self, link: str) -> str:
        """Undoes `conceal`. A server wrote the link, so no other variable is filled in."""
        return re.sub(r"\$\{([^}]+)\}", lambda found: self.hidden.get(found[1], found[0]), link)


def _oauth_token(token_url: str, client_id: str, client_secret: str, **options: str) -> tuple[str, float]:
    """A token by OAuth2's client credentials grant, and its life. Raises httpx's errors where a retry may succeed."""
    form = {"grant_type": "client_credentials", **options}
    reply = httpx.post(token_url, data=form, auth=(quote_plus(client_id), quote_plus(client_secret)), timeout=60)
    if reply.status_code in (400, 401):  # the standard lets a server want the login in the form
        reply = httpx.post(token_url, data=form | {"client_id": client_id, "client_secret": client_secret}, timeout=60)
    if reply.is_server_error or reply.status_code == 429:
        raise httpx.ConnectError(f"its token server answered {reply.status_code}")
    answer = {}
    with suppress(ValueError, TypeError):
        answer = dict(reply.json())
    if not (reply.is_success and isinstance(token := answer.get("access_token"), str)):
        cause = redact(f"{reply.status_code} {str(answer.get('error', reply.reason_phrase))[:100]}")
        raise LakegateError(f"{public_url(token_url)} gave no token ({cause}). Check api.oauth in the contract.")
    life = str(answer.get("expires_in"))
    return token, int(life) if life.isdecimal() else math.inf


def spellings(value: str) -> re.Pattern[str]:
    """Finds a value as a whole word, however a URL, JSON or XML escapes its signs."""
    signs = (
        sign if sign.isalnum() else rf"(?i:\\?{re.escape(sign)}|%(25)?{ord(sign):02x}|\\u{ord(sign):04x})"
        for sign in unquote(value)
    )
    return re.compile(rf"(?:(?<![A-Za-z0-9%])|(?<=%3[Dd])|(?<=%2[Ff])){''.join(signs)}(?![A-Za-z0-9])")
