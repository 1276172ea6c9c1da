"""The addresses of the review page's screens, for messages that are read elsewhere."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import quote

from lakegate.durable import write_atomically
from lakegate.lake.workspace import Workspace

PAGE = "/review"
_SERVED_AT = ".review-url"


def page_path(*parts: str) -> str:
    return "/".join([PAGE, *(quote(part, safe="") for part in parts or [""])])


def review_link(workspace: Workspace, *parts: str) -> str | None:
    """None unless the settings give the page's address, or this project's folder is being served."""
    address = workspace.settings.review_url
    with suppress(OSError):
        address = address or (workspace.folder / _SERVED_AT).read_text()
    return address.rstrip("/").removesuffix(PAGE) + page_path(*parts) if address else None


@contextmanager
def announced(workspace: Workspace, address: str) -> Iterator[None]:
    path = workspace.folder / _SERVED_AT
    with suppress(OSError):
        write_atomically(path, address.encode())
    try:
        yield
    finally:
        with suppress(OSError):
            if path.read_text() == address:
                path.unlink()
