"""Gets one http(s) address into a file, with retries. Credentials go only to the source's own host."""

import base64
import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from pathlib import Path
from urllib.parse import urlsplit, urlunsplit

import httpx
import stamina

from lakegate.contracts.api_settings import ApiSettings
from lakegate.errors import LakegateError
from lakegate.lake.secrets import public_url, redact, remember
from lakegate.lake.settings import expand
from lakegate.sources.paths import split_name

LONGEST_WAIT = 900
"""Seconds. A server that asks for more is left for a later load."""
_PASSING = (408, 429, 500, 502, 503, 504)


def _without_secrets(record: logging.LogRecord) -> bool:
    record.msg, record.args = redact(record.getMessage()), ()
    return True


stamina.instrumentation.set_on_retry_hooks([])  # its log lines would show the URL
logging.getLogger("httpx").addFilter(_without_secrets)


class FetchFailed(LakegateError):
    def __init__(self, url: str, problem: str, status: int | None = None) -> None:
        super().__init__(redact(f"{public_url(url)}: {problem}"))
        self.status = status


@dataclass(frozen=True)
class Answer:
    url: str
    """After redirects."""
    headers: httpx.Headers
    next_link: str | None


class Fetcher:
    def __init__(self, source: str, api: ApiSettings, environment: Mapping[str, str]) -> None:
        try:
            self._home, self._parts = httpx.URL(source), urlsplit(source)
        except (httpx.InvalidURL, ValueError):
            raise FetchFailed(source, "this is not a valid address. Correct it.") from None
        self._attempts = api.attempts
        self._credentials = _credentials(self._home, api, environment)
        public = urlsplit(public_url(source)).query.split("&")
        self._secrets = [parameter for parameter in self._parts.query.split("&") if parameter not in ("", *public)]
        # Uncompressed, since only a stated length or chunking shows that the body is whole.
        self.client = httpx.Client(
            headers={"Accept-Encoding": "identity"},
            follow_redirects=True,
            timeout=60,
            event_hooks={"request": [self._authorize]},
        )

    def _is_home(self, url: httpx.URL) -> bool:
        home = self._home
        secured = url.scheme == "https" and url.port is None and home.port is None
        return url.host == home.host and (secured or (url.scheme, url.port) == (home.scheme, home.port))

    def _authorize(self, request: httpx.Request) -> None:
        """Runs for each redirect too, which would otherwise carry the headers along."""
        for header, value in self._credentials.items():
            request.headers.pop(header, None)
            if self._is_home(request.url):
                request.headers[header] = value

    def bare(self, url: str) -> str:
        """The address without the source's credentials, which `get` adds where they belong."""
        parts = urlsplit(url)
        query = "&".join(parameter for parameter in parts.query.split("&") if parameter not in self._secrets)
        return urlunsplit(parts._replace(netloc=parts.netloc.rpartition("@")[2], query=query))

    def _whole(self, url: str) -> str:
        if url == self.bare(self._parts.geturl()):  # a signature may depend on the order
            return self._parts._replace(netloc=urlsplit(url).netloc).geturl()
        parts = urlsplit(url)
        given = [parameter for parameter in parts.query.split("&") if parameter]
        names = {parameter.partition("=")[0] for parameter in given}
        lacking = [secret for secret in self._secrets if secret.partition("=")[0] not in names]
        return parts._replace(query="&".join(given + lacking)).geturl() if self._is_home(httpx.URL(url)) else url

    def scrub(self, path: Path) -> None:
        """Masks the source's credentials where a page's links repeat them."""
        content = original = path.read_bytes()
        for name, _, value in (secret.partition("=") for secret in self._secrets):
            if redact(value) != value:  # a known secret, and not an id that merely looks like one
                content = content.replace(f"{name}={value}".encode(), f"{name}=***".encode())
        if content != original:
            path.write_bytes(content)

    def get(self, url: str, path: Path) -> Answer:
        retries = stamina.retry_context(
            on=_wait, attempts=self._attempts, timeout=None, wait_initial=0.25, wait_max=60, wait_jitter=0.25
        )
        try:
            for attempt in retries:
                with attempt:
                    answer = self._once(self._whole(url), path)
        except httpx.HTTPStatusError as error:
            raise FetchFailed(url, self._refusal(error.response), error.response.status_code) from None
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            cause = str(error).rstrip(".") or type(error).__name__
            raise FetchFailed(url, f"the download failed or was cut off ({cause}). Try again later.") from None
        return answer

    def _once(self, url: str, path: Path) -> Answer:
        with self.client.stream("GET", url) as response:
            if response.raise_for_status().status_code == httpx.codes.PARTIAL_CONTENT:
                raise httpx.RemoteProtocolError("the server sent only a part")
            # Servers call a .gz file gzip-encoded; unpacked, it would no longer be what its name says.
            packed = split_name(response.url.path)[2]
            with path.open("wb") as file:
                file.writelines(response.iter_raw() if packed else response.iter_bytes())
        return Answer(str(response.url), response.headers, response.links.get("next", {}).get("url"))

    def _refusal(self, response: httpx.Response) -> str:
        if (wait := _retry_after(response)) and wait > LONGEST_WAIT:
            remedy = f"It asks for a pause of {wait:,.0f} seconds; try again then."
        elif response.status_code in _PASSING:
            remedy = f"It was tried {self._attempts} times; try again later."
        elif response.status_code not in (401, 403):
            remedy = "Check the address."
        elif self._is_home(response.url):
            remedy = (
                "Check the token. A contract holds none: name its variable in api.token_env, or as ${NAME} in source."
            )
        else:
            remedy = f"It led to {response.url.netloc.decode()}, and a token is sent only to the source's own host."
        return f"the server answered {response.status_code} {response.reason_phrase}. {remedy}"


def _credentials(source: httpx.URL, api: ApiSettings, environment: Mapping[str, str]) -> dict[str, str]:
    headers = {}
    if source.userinfo:
        login = base64.b64encode(f"{source.username}:{source.password}".encode()).decode()
        headers["authorization"] = f"Basic {login}"
        remember(login)
    if api.token_env:
        token, header = expand(f"${{{api.token_env}}}", environment).strip(), api.token_header.lower()
        remember(token)
        if not (token and token.isascii() and token.isprintable()):
            raise LakegateError(
                f"The variable {api.token_env} is empty, or not one line of ASCII. Set it to the token."
            )
        scheme = "Bearer" if api.token_scheme is None and header == "authorization" else api.token_scheme
        headers[header] = f"{scheme} {token}" if scheme else token
    return headers


def _wait(error: BaseException) -> bool | float:
    """Whether to try again, or after how many seconds if the server says."""
    if not isinstance(error, httpx.HTTPStatusError):
        return isinstance(error, httpx.TransportError) and not isinstance(error, httpx.UnsupportedProtocol)
    status, asked = error.response.status_code, _retry_after(error.response)
    if status not in _PASSING and not (status == httpx.codes.FORBIDDEN and asked):  # some throttle with 403
        return False
    return True if not asked else asked <= LONGEST_WAIT and asked


def _retry_after(response: httpx.Response) -> float | None:
    asked = response.headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0.0, float(asked))
    with suppress(ValueError, TypeError):
        return max(0.0, (parsedate_to_datetime(asked) - datetime.now(UTC)).total_seconds())
    return None
