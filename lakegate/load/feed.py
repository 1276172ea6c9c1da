"""Works out which dataset a request is about, and which files it supplies."""

import re
from collections.abc import Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lakegate.commit.ledger import Ledger
from lakegate.contracts.api_settings import ApiSettings, Incremental
from lakegate.contracts.files import Dataset
from lakegate.contracts.mistakes import validating
from lakegate.contracts.model import Contract, Policies
from lakegate.contracts.names import fold
from lakegate.errors import LakegateError, UsageError
from lakegate.interpreter import importing
from lakegate.lake.catalog import Catalog
from lakegate.lake.secrets import public_url, redact, with_variables
from lakegate.lake.settings import expand
from lakegate.lake.store import is_local, resolve
from lakegate.lake.workspace import Workspace
from lakegate.load.request import LoadRequest, Observer, policies_for
from lakegate.sources.kinds import WEB, SourceRequest, kind_of
from lakegate.sources.listing import Listing, source_root
from lakegate.sources.paths import path_facts
from lakegate.sources.units import Unit

if TYPE_CHECKING:
    from lakegate.sources.profiles.feeding import Mappers


@dataclass(frozen=True)
class Feed:
    dataset: Dataset
    source: Any
    """An absolute path, a URL or a data frame; None if there is nothing to list."""
    own: bool
    """The source is the contract's."""
    written: str = ""
    """The source before its variables were filled in."""
    mappers: "Mappers | None" = None

    @property
    def shown_source(self) -> str:
        if not isinstance(self.source, str):
            return "bronze" if self.source is None else "a data frame"
        return redact(public_url(self.written if kind_of(self.source).fetched else self.source))


def as_named(workspace: Workspace, request: LoadRequest) -> LoadRequest:
    """Finds the dataset that a person means. A SOURCE that is the name of one stands for it."""
    datasets, source, tenant = workspace.datasets, request.source, request.tenant
    is_name = isinstance(source, str) and re.fullmatch(r"(\w+\.)?[\w-]+", source)
    found = None
    if request.dataset:
        found = datasets.find(datasets.name_for(request.dataset, tenant))
    elif is_name and datasets.namesakes(fold(source.rpartition(".")[2])):
        found = datasets.find(datasets.name_for(source, tenant)) or datasets.find(datasets.name_for(source))
        source = None
    if found is None:
        return request
    return replace(request, source=source, dataset=found.name, tenant=tenant or found.contract.tenant)


def find_feed(workspace: Workspace, request: LoadRequest) -> Feed:
    feed = _named_feed(workspace, request)
    if request.contract:
        feed = replace(feed, dataset=replace(feed.dataset, contract=request.contract))
    stated = feed.dataset.contract.profile
    if request.new.profile and (
        not stated or workspace.locate(stated) != resolve(str(request.new.profile), Path.cwd())
    ):
        raise UsageError(f"--profile is for a new dataset. Set `profile` in {feed.dataset.shown_path}.")
    if kind_of(feed.source) != WEB and (
        request.fetching.paging or request.fetching.token_env or request.fetching.resume_from
    ):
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

    if not contract.source or kind_of(contract.source).fetched:
        raise UsageError(f"A profile's globs need a folder to start in. Give {dataset.name} one as its source.")
    root = source_root(workspace.store, workspace.locate(contract.source))
    return Mappers(ProfileCode.read(Path(workspace.locate(contract.profile))), Path(root))


def _as_stated(workspace: Workspace, place: str) -> str:
    """A path or URL as a contract writes it."""
    inside = is_local(place) and Path(place).is_relative_to(workspace.folder)
    stated = str(Path(place).relative_to(workspace.folder)) if inside else public_url(place)
    return f"./{stated}" if stated.startswith("~") else stated  # or it would be read as a home folder


def _own_source(workspace: Workspace, dataset: Dataset) -> str:
    """As a load would have written it, where a person may have written `../exports` or `./exports/`."""
    source = dataset.contract.source or ""
    return source and _as_stated(workspace, resolve(source, workspace.folder))


def _api_flags(request: LoadRequest) -> ApiSettings:
    flags = {name: value for name in ("paging", "token_env") if (value := getattr(request.fetching, name))}
    with validating(flags=True):
        return ApiSettings(**flags)


def _named_feed(workspace: Workspace, request: LoadRequest) -> Feed:
    if request.source is None:
        dataset = workspace.datasets.get(request.dataset or "")
        source = dataset.contract.source
        return Feed(_checked(dataset, request), source and workspace.locate(source), True, source or "")
    source, written, stated = request.source, "", None
    if isinstance(source, str | Path):
        source = written = resolve(str(source), Path.cwd())
        stated = _as_stated(workspace, source)
        source = source if is_local(source) else expand(source, workspace.environment)
    name = _dataset_name(workspace, request, stated)
    if found := workspace.datasets.find(name):
        own = _own_source(workspace, found) == stated
        return Feed(_checked(found, request), source, own, written)
    draft = request.new.draft or Contract()
    flags = {
        "source": stated if is_local(written) else with_variables(written, fold(f"lakegate_{name}")),
        "tenant": name.rpartition(".")[0] or request.tenant,
        "frequency": request.new.frequency,
        "profile": request.new.profile and _as_stated(workspace, resolve(str(request.new.profile), Path.cwd())),
        "api": draft.api.overridden(_api_flags(request)),
    }
    settings = draft.model_dump(exclude_defaults=True) | {name: value for name, value in flags.items() if value}
    with validating(flags=True):
        contract = Contract(**settings)
    return Feed(Dataset(name, contract, workspace.datasets.path(name), None), source, stated is not None, written)


def _dataset_name(workspace: Workspace, request: LoadRequest, stated: str | None) -> str:
    if request.dataset is not None:
        if not fold(request.dataset):
            raise UsageError(f"--dataset {request.dataset!r} has no letter or digit to make a name of.")
        exact = request.tenant is None and request.dataset in workspace.datasets.names()
        return request.dataset if exact else workspace.datasets.name_for(request.dataset, request.tenant)
    if stated is None:
        raise UsageError("A data frame needs a dataset: pass dataset='name', and table='name' if you like.")
    owners = [
        dataset.name
        for dataset in workspace.datasets.all()
        if request.tenant in (None, dataset.contract.tenant)
        and (own := _own_source(workspace, dataset))
        and (stated == own or stated.startswith(own.rstrip("/") + "/"))
    ]
    if len(owners) > 1:
        raise UsageError(f"{stated} is a source of {' and '.join(owners)}. Choose one with --dataset.")
    path = re.split(r"[*?\[]", stated)[0].rstrip("/")
    whole = path.rpartition("/")[2] if path != "." else workspace.folder.name
    name = path_facts(whole).stem or fold(whole) or "data"
    return owners[0] if owners else workspace.datasets.name_for(name, request.tenant)


def _checked(dataset: Dataset, request: LoadRequest) -> Dataset:
    for flag, given in (("tenant", request.tenant), ("frequency", request.new.frequency)):
        if given and given != (stated := getattr(dataset.contract, flag)):
            raise UsageError(
                f"--{flag} {given}: {dataset.shown_path} says {stated}. Edit the contract, or name another dataset."
            )
    return dataset


def importing_stages(catalog: Catalog, readers: Collection[str] = ()) -> AbstractContextManager[None]:
    """Imports what the plan needs meanwhile, which is slow."""
    return importing(["lakegate.load.stages", *([] if catalog.absent else [catalog.module]), *readers])


def list_files(
    workspace: Workspace, feed: Feed, request: LoadRequest, folder: Path, observer: Observer | None = None
) -> Listing:
    """What has to be fetched is written into `folder`."""
    if feed.source is None:
        return Listing()

    def loaded(table: str) -> list[Unit]:
        ledger = Ledger.of(workspace.store, workspace.catalog.table(feed.dataset.identifier(table)))
        return [entry.unit for entry in ledger.entries if entry.accepted]

    kind = kind_of(feed.source)
    asked = SourceRequest(
        workspace=workspace,
        dataset=replace(feed.dataset, contract=feed.dataset.contract.as_fed),
        source=feed.source,
        written=feed.written,
        own=feed.own,
        folder=folder,
        is_named=request.source is not None,
        tables=request.bounds.only or ((request.table,) if request.table else ()),
        incremental=partial(_incremental, feed.dataset, request.policies),
        overwrites=bool(request.policies.mode) and not _accumulates(request.policies),
        loaded=loaded,
        dry_run=request.dry_run,
        api_flags=_api_flags(request),
        resume_from=request.fetching.resume_from,
        check_url=request.fetching.check_url,
        waiting=(observer or Observer()).waiting,
        meanwhile=partial(importing_stages, workspace.catalog),
    )
    try:
        listing = kind.list_files(asked)
    except UsageError as error:
        if request.source is not None or kind.fetched:
            raise
        if request.reload:
            return Listing()
        raise LakegateError(f"{error} It is the source in {feed.dataset.shown_path}.") from None
    admit = None if kind.fetched else request.bounds.admit
    return replace(listing, files=tuple(filter(admit, listing.files))) if admit else listing


def _accumulates(policies: Policies) -> bool:
    from lakegate.commit.modes.register import mode_of

    return mode_of(policies).accumulates


def _incremental(dataset: Dataset, flags: Policies, name: str) -> Incremental | None:
    """A flag may ask for the whole table once, in a mode that replaces the held rows. The contract may not."""
    table = dataset.contract.tables.get(name)
    if table is None or table.incremental is None:
        return None
    if not flags.mode and not _accumulates(policies := policies_for(table, dataset.contract)):
        raise LakegateError(
            f"{dataset.shown_path}: {name} is incremental, and `mode: {policies.mode}` would remove the rows that are "
            "not fetched again. Set `mode: append` for it, or remove `incremental`."
        )
    return table.incremental
