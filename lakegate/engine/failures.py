"""Says what went wrong around a command (disk, store, catalog) in terms of what to do about it."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from lakegate.errors import LakegateError
from lakegate.secrets import redact

_STORE = "The object store failed: {}. Check its address and keys (`lakegate doctor` does), then run this again."
_CATALOG = "The catalog failed: {}. Check its address and credentials (`lakegate doctor` does), then run this again."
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
        yield
    except LakegateError:
        raise
    except Exception as error:
        if (message := _explanation(error)) is None:
            raise
        raise LakegateError(redact(message)) from None


def _explanation(error: Exception) -> str | None:
    cause = (str(error).splitlines() or [type(error).__name__])[0].rstrip(".")
    if (
        getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        or "disk is full" in cause
        or "No space left" in cause
    ):
        return f"The disk is full ({cause}). Free some space, then run this again; every table is whole."
    for raised in (error, error.__cause__):
        if template := _BY_LIBRARY.get(type(raised).__module__.partition(".")[0]):
            return template.format(cause)
    if isinstance(error, OSError) and not isinstance(error, BrokenPipeError):
        return (
            f"A file could not be read or written: {cause}. Check that it is there and permitted, then run this again."
        )
    return None
