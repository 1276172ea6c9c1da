"""Says what went wrong around a command (disk, store, catalog) in terms of what to do about it."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager

from lakegate.errors import LakegateError
from lakegate.lake.secrets import redact

_STORE = "The object store failed: {}. Check storage.url, and the MINIO_ or AWS_ variables; then run this again."
_CATALOG = "The catalog failed: {}. Check that it is running, and catalog.uri; then run this again."
_LOGIN = "The catalog refused the login: {}. Set catalog.token (or KBASE_AUTH_TOKEN), or catalog.credential."
_LONGEST_CAUSE = 500  # a server may answer with a whole page
_NO_ROOM = ("disk is full", "No space left", "File too large", "Disk quota exceeded")
_BY_NAME = {
    "UnauthorizedError": _LOGIN,
    "AuthorizationExpiredError": _LOGIN,
    "OAuthError": "The catalog gave no token: {}. Check catalog.credential, catalog.scope and catalog.oauth_url.",
    "ForbiddenError": "The catalog does not allow this: {}. Ask for the grant, or check catalog.warehouse.",
    "RESTError": "The catalog refused a call: {}. Check catalog.uri (without /v1) and catalog.warehouse.",
    "BadRequestError": "The catalog refused a call: {}. Check catalog.uri and catalog.warehouse.",
    "CommitStateUnknownException": (
        "The catalog did not say whether a commit went through: {}. Run this again; no file is loaded twice."
    ),
    "ProfileNotFound": "{}. Correct AWS_PROFILE, or set the store's keys.",
}
_BY_LIBRARY = {
    "botocore": _STORE,
    "aiobotocore": _STORE,
    "aiohttp": _STORE,
    "fsspec": _STORE,
    "gcsfs": _STORE,
    "sqlalchemy": _CATALOG,
    "sqlite3": _CATALOG,
    "pyiceberg": _CATALOG,
    "requests": _CATALOG,
}


@contextmanager
def explained() -> Iterator[None]:
    """Turns a failure of the surroundings into a LakegateError. A fault of lakegate's own passes through."""
    try:
        try:
            yield
        except LakegateError:
            raise
        except Exception as error:
            if (message := _explanation(error)) is None:
                raise
            raise LakegateError(redact(message)) from None
    except LakegateError as error:
        # Dagster records even an error that `from None` hides, and a library's own words may hold a secret.
        error.__context__ = None
        raise


def _explanation(error: Exception) -> str | None:
    cause = (redact(str(error)).splitlines() or [type(error).__name__])[0].rstrip(".")
    if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) or any(
        words in cause for words in _NO_ROOM
    ):
        return f"The disk is full ({cause}). Free some space, then run this again; every table is whole."
    for raised in (error, error.__cause__):
        if template := _BY_LIBRARY.get(type(raised).__module__.partition(".")[0]):
            return _BY_NAME.get(type(raised).__name__, template).format(_unwrapped(cause))
    from_duckdb = type(error).__name__ == "IOException"
    if from_duckdb or (isinstance(error, OSError) and not isinstance(error, BrokenPipeError)):
        return (
            f"A file could not be read or written: {cause}. Check that it is there and permitted, then run this again."
        )
    return None


def _unwrapped(cause: str) -> str:
    """Without the name of the driver's class, which SQLAlchemy puts first."""
    return re.sub(r"^\([\w.]+\) ", "", cause)[:_LONGEST_CAUSE]
