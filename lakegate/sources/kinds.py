"""The register of kinds of source. Each is a module with `list_files(request: SourceRequest) -> Listing`.

A module is imported only when a source needs it.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from lakegate.contracts.api_settings import ApiSettings, Incremental
from lakegate.contracts.files import Dataset
from lakegate.lake.settings import VARIABLE
from lakegate.lake.store import FILE_SCHEMES
from lakegate.lake.workspace import Workspace
from lakegate.sources.listing import Listing
from lakegate.sources.units import Unit

CheckUrl = Callable[[str, str | None], object]
"""May refuse a URL. It is called before each request, and again with the address that a connection reached."""


@dataclass(frozen=True)
class SourceRequest:
    workspace: Workspace
    dataset: Dataset
    source: Any
    """An absolute path, a URL with its variables filled in, or a data frame."""
    written: str
    """The path or URL as its user wrote it, with each `${NAME}`."""
    own: bool
    """The source is the contract's, and not a one-off delivery."""
    folder: Path
    """Temporary. What is fetched is written here."""
    is_named: bool
    """The call names the source, and not only its dataset."""
    tables: tuple[str, ...]
    """Those that the call names."""
    incremental: Callable[[str], Incremental | None]
    """A table's `incremental`."""
    overwrites: bool
    """The call replaces the held rows, so an incremental table is fetched whole and starts afresh."""
    loaded: Callable[[str], Sequence[Unit]]
    """What a table of the contract has accepted, from first to last."""
    dry_run: bool
    api_flags: ApiSettings
    resume_from: str | None
    check_url: CheckUrl | None
    waiting: Callable[[str], None]
    """Tells the user why the load pauses."""
    meanwhile: Callable[[], AbstractContextManager[None]]
    """The load prepares its next stages during this block, which should mostly wait for a server."""


@dataclass(frozen=True)
class SourceKind:
    module_name: str
    fetched: bool = True
    """Its files do not exist until they are fetched, so no sensor can watch them and `verify` cannot hash them."""

    def list_files(self, request: SourceRequest) -> Listing:
        listing: Listing = import_module(f"lakegate.sources.{self.module_name}").list_files(request)
        return listing


FOLDER = SourceKind("folders", fetched=False)
FRAME = SourceKind("frames")
WEB = SourceKind("web.downloads")
DATABASE = SourceKind("databases.tables")
_BY_SCHEME = {"http": WEB, "https": WEB, "frame": FRAME, "database": DATABASE, **dict.fromkeys(FILE_SCHEMES, FOLDER)}


def kind_of(source: Any) -> SourceKind:
    """The kind of a source, or of a location in a ledger."""
    if not isinstance(source, str):
        return FRAME
    scheme, colon, rest = source.partition(":")
    return _BY_SCHEME.get(scheme, DATABASE if rest.startswith("//") else FOLDER) if colon else FOLDER


def is_fetched(workspace: Workspace, written: str | None) -> bool:
    """Whether a contract's source is fetched. It may be `${DATABASE_URL}`, and its variables need not be set."""
    start = VARIABLE.match(written or "")
    return kind_of(workspace.environment.get(start[1], "") if start else written or "").fetched
