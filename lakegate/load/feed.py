"""Works out which dataset a request is about, and which files it supplies."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from lakegate.contracts.api_settings import ApiSettings
from lakegate.contracts.files import Dataset
from lakegate.contracts.mistakes import validating
from lakegate.contracts.model import Contract
from lakegate.contracts.names import fold
from lakegate.contracts.reader_settings import ReaderSettings
from lakegate.errors import LakegateError, UsageError
from lakegate.lake.layout import WORKERS_FOLDER
from lakegate.lake.secrets import public_url, redact
from lakegate.lake.settings import SETTINGS_FILE, expand
from lakegate.lake.store import is_local, resolve
from lakegate.lake.workspace import Workspace
from lakegate.load.request import LoadRequest
from lakegate.sources.listing import Listing, list_source, source_root
from lakegate.sources.paths import path_facts

if TYPE_CHECKING:
    from lakegate.sources.profiles.feeding import Mappers

# A project's own files, which a load of the project folder must not take for data.
_GENERATED = (
    "datasets",
    "lake",
    "manifests",
    "docs/data-dictionary",
    "notebooks/profiling",
    "skills",
    "tests",
    SETTINGS_FILE,
)
# Likewise in a dataset's own place in the store, which may be its source.
_RECORDS = (
    "files",
    "ledger",
    "rejects",
    "metadata",
    "config",
    "manifests",
    "checkpoints",
    "_ingest_progress.jsonl",
    "_committing.json",
    WORKERS_FOLDER,
)


@dataclass(frozen=True)
class Feed:
    dataset: Dataset
    source: Any
    """An absolute path, a URL or a data frame; None if there is nothing to list."""
    own: bool
    """The source is the contract's."""
    mappers: "Mappers | None" = None

    @property
    def shown_source(self) -> str:
        return (
            redact(public_url(self.source))
            if isinstance(self.source, str)
            else "bronze"
            if self.source is None
            else "a data frame"
        )


def as_named(workspace: Workspace, request: LoadRequest) -> LoadRequest:
    """Takes a SOURCE that is the name of a dataset for that dataset."""
    name = request.source
    if not isinstance(name, str) or request.dataset or not re.fullmatch(r"(\w+\.)?[\w-]+", name):
        return request
    tenant, _, short = name.rpartition(".")
    dataset = workspace.datasets.find(fold(short))
    if dataset is None or tenant not in ("", dataset.contract.tenant):
        return request
    return replace(request, source=None, dataset=dataset.name)


def find_feed(workspace: Workspace, request: LoadRequest) -> Feed:
    feed = _named_feed(workspace, request)
    stated = feed.dataset.contract.profile
    if request.profile and (not stated or workspace.locate(stated) != resolve(request.profile, Path.cwd())):
        raise UsageError(f"--profile is for a new dataset. Set `profile` in {feed.dataset.shown_path}.")
    if not _is_address(feed.source) and (request.paging or request.token_env or request.resume_from):
        raise UsageError(
            "--paging, --token-env and --resume-from are for a dataset whose source is an http(s) address."
        )
    return replace(feed, mappers=mappers_of(workspace, feed.dataset))


def mappers_of(workspace: Workspace, dataset: Dataset) -> "Mappers | None":
    """The contract's profile, if it names one."""
    contract = dataset.contract
    if not contract.profile:
        return None
    from lakegate.sources.profiles.feeding import Mappers
    from lakegate.sources.profiles.profile import ProfileCode

    if not contract.source or _is_address(contract.source):
        raise UsageError(f"A profile's globs need a folder to start in. Give {dataset.name} one as its source.")
    root = source_root(workspace.store, workspace.locate(contract.source))
    return Mappers(ProfileCode.read(Path(workspace.locate(contract.profile))), Path(root))


def _is_address(source: Any) -> bool:
    return isinstance(source, str) and source.startswith(("http://", "https://"))


def _as_stated(workspace: Workspace, place: str) -> str:
    """A path or URL as a contract writes it."""
    inside = is_local(place) and Path(place).is_relative_to(workspace.folder)
    return str(Path(place).relative_to(workspace.folder)) if inside else public_url(place)


def _api_settings(stated: ApiSettings, request: LoadRequest) -> ApiSettings:
    flags = {name: value for name in ("paging", "token_env") if (value := getattr(request, name))}
    with validating(flags=True):
        return ApiSettings(**stated.model_dump() | flags)


def _named_feed(workspace: Workspace, request: LoadRequest) -> Feed:
    if request.source is None:
        dataset = workspace.datasets.get(request.dataset or "")
        source = dataset.contract.source
        return Feed(_checked(dataset, request), source and workspace.locate(source), own=True)
    source, stated = request.source, None
    if isinstance(source, str | Path):
        source = resolve(str(source), Path.cwd())
        stated = _as_stated(workspace, source)
        source = expand(source, workspace.environment) if _is_address(source) else source
    name = _dataset_name(workspace, request, stated)
    if found := workspace.datasets.find(name):
        return Feed(_checked(found, request), source, stated is not None and found.contract.source == stated)
    draft = request.draft or Contract()
    flags = {
        "source": stated,
        "tenant": request.tenant,
        "frequency": request.frequency,
        "profile": request.profile and _as_stated(workspace, resolve(request.profile, Path.cwd())),
        "api": _api_settings(draft.api, request),
    }
    settings = draft.model_dump(exclude_defaults=True) | {name: value for name, value in flags.items() if value}
    with validating(flags=True):
        contract = Contract(**settings)
    return Feed(Dataset(name, contract, workspace.datasets.path(name), None), source, own=stated is not None)


def _dataset_name(workspace: Workspace, request: LoadRequest, stated: str | None) -> str:
    if request.dataset is not None:
        if not fold(request.dataset):
            raise UsageError(f"--dataset {request.dataset!r} has no letter or digit to make a name of.")
        return fold(request.dataset)
    if stated is None:
        raise UsageError("A data frame needs a dataset: pass dataset='name', and table='name' if you like.")
    owners = [
        dataset.name
        for dataset in workspace.datasets.all()
        if (own := dataset.contract.source) and (stated == own or stated.startswith(own.rstrip("/") + "/"))
    ]
    if len(owners) > 1:
        raise UsageError(f"{stated} is a source of {' and '.join(owners)}. Choose one with --dataset.")
    path = re.split(r"[*?\[]", stated)[0].rstrip("/")
    whole = path.rpartition("/")[2] if path != "." else workspace.folder.name
    return owners[0] if owners else path_facts(whole, None).stem or fold(whole) or "data"


def _checked(dataset: Dataset, request: LoadRequest) -> Dataset:
    for flag in ("tenant", "frequency"):
        given, stated = getattr(request, flag), getattr(dataset.contract, flag)
        if given and given != stated:
            raise UsageError(
                f"--{flag} {given}: {dataset.shown_path} says {stated}. Edit the contract, or name another dataset."
            )
    return dataset


def list_files(workspace: Workspace, feed: Feed, request: LoadRequest, folder: Path) -> Listing:
    """Downloads and frames are written into `folder`."""
    source, own_source = feed.source, feed.dataset.contract.source
    if source is None:
        return Listing()
    if not isinstance(source, str):
        from lakegate.sources.frames import list_frame

        return list_frame(source, feed.dataset.name, folder)
    if _is_address(source):
        return _list_address(workspace, feed, request, folder)
    own = source if feed.own else _own_folder(workspace, own_source)
    excluded = [workspace.store.root, workspace.staging, *(str(workspace.folder / name) for name in _GENERATED)]
    excluded += map(workspace.home(feed.dataset).url, _RECORDS)
    try:
        listing = list_source(workspace.store, source, own, excluded)
    except UsageError as error:
        if request.source is not None:
            raise
        if request.reload:
            return Listing()
        raise LakegateError(f"{error} It is the source in {feed.dataset.shown_path}.") from None
    return replace(listing, files=tuple(filter(request.admit, listing.files))) if request.admit else listing


def _list_address(workspace: Workspace, feed: Feed, request: LoadRequest, folder: Path) -> Listing:
    from lakegate.sources.web.downloads import Download, list_download

    contract, environment = feed.dataset.contract, workspace.environment
    # A one-off address elsewhere gets neither the contract's token nor its way of paging.
    at_home = feed.own or urlsplit(feed.source)[:2] == urlsplit(contract.source or "")[:2]
    api = _api_settings(contract.api if at_home else ApiSettings(), request)
    table = contract.tables.get(request.table or "") or next(iter(contract.tables.values()), None)
    reader = table.reader if table else ReaderSettings()
    home = workspace.home(feed.dataset)
    return list_download(
        Download(feed.source, not feed.own, api, reader, environment, home, request.dry_run, request.resume_from),
        folder,
    )


def _own_folder(workspace: Workspace, source: str | None) -> str | None:
    return workspace.locate(source) if source and not _is_address(source) else None
