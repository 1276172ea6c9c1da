"""Works out which dataset a request is about, and which files it supplies."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from lakegate.columns.names import fold
from lakegate.contracts.files import Dataset
from lakegate.contracts.model import Contract
from lakegate.engine.request import LoadRequest
from lakegate.errors import LakegateError, UsageError
from lakegate.lake.store import is_local, resolve
from lakegate.secrets import public_url
from lakegate.settings import SETTINGS_FILE
from lakegate.sources.listing import Listing, list_source
from lakegate.sources.paths import path_facts
from lakegate.workspace import Workspace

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


@dataclass(frozen=True)
class Subject:
    dataset: Dataset
    source: Any
    """An absolute path, a URL or a data frame; None if there is nothing to list."""
    own: bool
    """The source is the contract's."""

    @property
    def shown_source(self) -> str:
        return (
            public_url(self.source)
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


def find_subject(workspace: Workspace, request: LoadRequest) -> Subject:
    if request.source is None:
        dataset = workspace.datasets.get(request.dataset or "")
        source = dataset.contract.source
        return Subject(_checked(dataset, request), source and workspace.locate(source), own=True)
    source, stated = request.source, None
    if isinstance(source, str | Path):
        source = resolve(str(source), Path.cwd())
        inside = is_local(source) and Path(source).is_relative_to(workspace.folder)
        stated = str(Path(source).relative_to(workspace.folder)) if inside else public_url(source)
    name = _dataset_name(workspace, request, stated)
    if found := workspace.datasets.find(name):
        return Subject(_checked(found, request), source, stated is not None and found.contract.source == stated)
    settings = {"source": stated, "tenant": request.tenant, "frequency": request.frequency}
    settings = (request.draft or Contract()).model_dump(exclude_defaults=True) | {
        k: v for k, v in settings.items() if v
    }
    try:
        contract = Contract(**settings)
    except ValidationError as error:
        mistake = error.errors()[0]
        raise UsageError(f"--{mistake['loc'][0]}: {mistake['msg'].removeprefix('Value error, ')}.") from None
    return Subject(Dataset(name, contract, workspace.datasets.path(name), None), source, own=stated is not None)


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


def list_files(workspace: Workspace, subject: Subject, request: LoadRequest, folder: Path) -> Listing:
    """Downloads and frames are written into `folder`."""
    source, own_source = subject.source, subject.dataset.contract.source
    if source is None:
        return Listing()
    if not isinstance(source, str):
        from lakegate.sources.frames import list_frame

        return list_frame(source, subject.dataset.name, folder)
    if source.startswith(("http://", "https://")):
        from lakegate.sources.downloads import list_download

        return list_download(source, not subject.own, folder)
    own = source if subject.own else _own_folder(workspace, own_source)
    excluded = [workspace.store.root, workspace.staging, *(str(workspace.folder / name) for name in _GENERATED)]
    try:
        return list_source(workspace.store, source, own, excluded)
    except UsageError as error:
        if request.source is not None:
            raise
        if request.reload:
            return Listing()
        raise LakegateError(f"{error} It is the source in {subject.dataset.shown_path}.") from None


def _own_folder(workspace: Workspace, source: str | None) -> str | None:
    return workspace.locate(source) if source and not source.startswith(("http://", "https://")) else None
