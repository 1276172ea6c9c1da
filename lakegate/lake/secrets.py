"""Keeps credentials out of everything that is shown or stored."""

import os
import re
from collections.abc import Mapping
from urllib.parse import quote, quote_plus, unquote, urlsplit, urlunsplit

MASK = "***"
_SECRET_NAME = re.compile(
    r"token|secret|passw|pwd|credential|signature|auth|session|jwt|apikey|(^|[-_.])(key|sig|code|pass)$|^x-(amz|goog)-",
    re.IGNORECASE,
)
_SECRET_VARIABLE = re.compile(r"(TOKEN|SECRET|PASSWORD|CREDENTIAL|_KEY|_KEY_ID)$")
_TOKEN_SHAPED = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w%.~+/=-]{20,}")
_URL = re.compile(r"\b[a-z][a-z0-9+]{1,30}://[^\s\"'<>]+")
_SHORTEST_SECRET = 6  # masking shorter values would garble ordinary words
_known: set[str] = set()


def remember(secret: str | None) -> None:
    """Mask this value wherever it turns up from now on."""
    if secret and len(secret) >= _SHORTEST_SECRET:
        _known.update((secret, quote(secret, safe=""), quote_plus(secret), unquote(secret)))


def remember_variables(variables: Mapping[str, str]) -> None:
    for name, value in variables.items():
        if _SECRET_VARIABLE.search(name):
            remember(value)


def remember_settings(settings: Mapping[str, str]) -> None:
    for name, value in settings.items():
        if _SECRET_NAME.search(name) and "://" not in value:
            remember(value)
            remember(value.partition(":")[2])  # of `client_id:client_secret`


def public_url(url: str) -> str:
    """A URL without its user, password and secret parameters. Anything else is returned as it is."""
    if "://" not in url:
        return url
    try:
        parts = urlsplit(url)
    except ValueError:
        return url.partition("://")[0] + "://" + MASK
    if "@" not in parts.netloc and not parts.query:
        return url
    remember(parts.password)
    kept = []
    for parameter in filter(None, parts.query.split("&")):
        name, equals, value = parameter.partition("=")
        if value.startswith("${") or not (
            _SECRET_NAME.search(name) or _TOKEN_SHAPED.fullmatch(value if equals else name)
        ):
            kept.append(parameter)
        elif _SECRET_NAME.search(name) and len(value) > 8:  # short ones are dates and expiry times
            remember(value)
    return urlunsplit(parts._replace(netloc=parts.netloc.rpartition("@")[2], query="&".join(kept)))


def redact(text: str) -> str:
    """The text with credentials taken out of its URLs and every known secret masked."""
    text = _URL.sub(lambda match: public_url(match[0]), text)
    remember_variables(os.environ)
    for secret in sorted(_known.copy(), key=len, reverse=True):
        text = text.replace(secret, MASK)
    return text
