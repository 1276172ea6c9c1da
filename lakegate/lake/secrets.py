"""Recognises credentials by their names, and keeps them out of addresses and messages."""

import os
import re
from collections.abc import Mapping
from urllib.parse import quote, quote_plus, unquote

MASK = "***"
LOGIN = re.compile(r"(?<=://)([^/?#]*|[^/:@\[]*:(?![\d${][^/@]*/).*?)@(?![^/?#]*@)")
"""The `user:password@` of a URL. People leave the `@` or `/` in a password unescaped."""
_PARAMETER = re.compile(r"(?<=[?&])([^=&#]*)=([^&#]*)")
_LOGIN_IS_A_KEY = ("http", "s3", "gs")  # in other schemes, the user's name is no secret
_SECRET_NAME = re.compile(
    r"((?<!page)(?<!next)(?<!continuation)(?<!resumption)token|secret|password|passwd|passphrase|pwd|credentials?"
    r"|connectionstring|signature|jwt|authorization|appid|sessionid|(api|access|account|app|application|auth|client"
    r"|consumer|developer|licen[cs]e|mask|private|registration|secret|security|service|subscription|user)key(id)?)\d*$"
    r"|^(auth|pass|sig)$"
)
_AMBIGUOUS_NAME = re.compile(r"(key|code|session|auth|pass|^k|^sid)$")
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w%.~+/=-]{20,}")
_URL = re.compile(r"\b[a-z][a-z0-9+]{1,30}://[^\s\"'<>]+")
_SHORTEST_MASKED = 6  # masking shorter values would garble ordinary words
_known: set[str] = set()


def is_secret(name: str, value: str) -> bool:
    """Whether a parameter, variable or setting is a credential: `apiKey=x` is one, and `key=customers` is not."""
    if re.search("(^|_)(TOKEN|SECRET|PASS|PASSWORD)(_|$)", name) and not name.endswith(("_FILE", "_URL", "_TYPE")):
        return True
    name = re.sub("[^a-z0-9]", "", name.lower())
    return bool(_SECRET_NAME.search(name) or (_AMBIGUOUS_NAME.search(name) and _RANDOM.fullmatch(value)))


def remember(secret: str | None) -> None:
    """Masks this value in every message from now on."""
    if secret and len(secret) >= _SHORTEST_MASKED:
        _known.update((secret, quote(secret, safe=""), quote_plus(secret), unquote(secret)))


def remember_settings(settings: Mapping[str, str]) -> None:
    for name, value in settings.items():
        if is_secret(name, value) and not value.startswith("/"):  # as with PWD, which is a folder
            remember(value)
            remember(value.partition(":")[2])  # of `client_id:client_secret`


def credentials_in(url: str) -> dict[str, str]:
    """The secret parts of a URL's login, as `user` and `password`, and its secret parameters."""
    user, _, password = login[1].partition(":") if (login := LOGIN.search(url)) else ("", "", "")
    found = {"user": user if url.startswith(_LOGIN_IS_A_KEY) else "", "password": password}
    found |= {name: value for name, value in _PARAMETER.findall(url) if is_secret(name, value)}
    return {name: value for name, value in found.items() if value}


def with_variables(url: str, prefix: str) -> str:
    """The URL with `${PREFIX_NAME}` for each credential, so that a load that lacks one refuses to go without it."""
    written = {name: value for name, value in credentials_in(url).items() if "${" not in value}

    def variable(name: str, value: str) -> str:
        return "${" + re.sub(r"\W", "_", f"{prefix}_{name}").upper() + "}" if written.get(name) == value else value

    url = LOGIN.sub(lambda login: ":".join(map(variable, ("user", "password"), login[1].split(":", 1))) + "@", url, 1)
    return _PARAMETER.sub(lambda found: f"{found[1]}={variable(found[1], found[2])}", url)


def with_quoted_login(url: str) -> str:
    return LOGIN.sub(lambda login: quote(unquote(login[1]), safe=":${}") + "@", url, 1)


def public_url(url: str) -> str:
    """A URL without its credentials. A path is returned as it is."""
    if "://" not in url:
        return url
    secrets = credentials_in(url)
    if "${" not in (password := secrets.get("password", "")):
        remember(password)
    keeps_user = not url.startswith(_LOGIN_IS_A_KEY)
    place, _, query = LOGIN.sub(lambda login: f"{login[1].partition(':')[0]}@" * keeps_user, url, 1).partition("?")
    kept = [parameter for parameter in query.split("&") if parameter.partition("=")[0] not in secrets]
    return place if secrets and not any(kept) else f"{place}{'?' * ('?' in url)}{'&'.join(kept)}"


def hide_credentials(text: str) -> str:
    """The text with the credentials that are written out in its URLs replaced by variables."""
    return _URL.sub(lambda url: with_variables(url[0], "hidden"), text)


def redact(message: str) -> str:
    """For what is shown, never for names or data: takes credentials out of URLs, and masks every known secret."""
    message = _URL.sub(lambda url: public_url(url[0]), message)
    remember_settings(os.environ)
    for secret in sorted(_known.copy(), key=len, reverse=True):
        message = message.replace(secret, MASK)
    return message
