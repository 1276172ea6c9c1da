"""Starts sessions, by their marker or on request. Starting only notes them; a sensor then has them run."""

import hashlib
import json
from typing import Any

from lakegate.automation.refusals import Refusals
from lakegate.automation.sessions.folders import Inventory, StagingFolder, changed_since, checked_name
from lakegate.automation.sessions.statuses import Session, Statuses
from lakegate.automation.settling import paths_settled
from lakegate.contracts.files import Dataset
from lakegate.errors import LakegateError, UsageError
from lakegate.lake.store import is_local
from lakegate.lake.workspace import Workspace


class NoSuchSession(LakegateError):
    pass


class NameTaken(LakegateError):
    pass


def request_session(workspace: Workspace, name: str, dataset: str | None, **asked: Any) -> Session:
    checked_name(name)
    statuses, known = Statuses(workspace.store), _datasets_called(workspace, dataset)
    taken = {found.dataset: found for one in known if (found := statuses.find(one, name)) and found.status != "errored"}
    holders = [one for one in known if StagingFolder.of(workspace, one).has(name)]
    if len(holders) > 1:
        raise UsageError(f"{' and '.join(holders)} each have a folder {name}. Choose one with `dataset`.")
    if rival := next((taken[one] for one in holders or taken if one in taken), None):
        raise NameTaken(f"The session {name} of {rival.dataset} is {rival.status}. Give a new session a new name.")
    if not holders:
        raise NoSuchSession(f"There is no folder {workspace.settings.staging}/{dataset or '<dataset>'}/{name}.")
    workspace.datasets.get(holders[0])  # with a broken contract, nothing would ever run it
    return statuses.save(new_session(workspace, holders[0], name, started_by="api", **asked))


def find_session(workspace: Workspace, name: str, dataset: str | None) -> Session:
    """The latest of that name."""
    found = filter(None, (Statuses(workspace.store).find(one, name) for one in _datasets_called(workspace, dataset)))
    if not (latest := max(found, key=lambda session: session.requested_at, default=None)):
        raise NoSuchSession(f"No session {name} was started. GET /ingest lists those that were.")
    return latest


def new_session(workspace: Workspace, dataset: str, name: str, **asked: Any) -> Session:
    """The rest of a half-cleared folder is only cleared. Loading it would overwrite dates with a part of them."""
    earlier = Statuses(workspace.store).find(dataset, name)
    if (
        earlier
        and earlier.kept
        and not changed_since(earlier.kept, StagingFolder.of(workspace, dataset).inventory(name))
    ):
        asked |= earlier.model_dump(include={"kept", "hashes", "rows_written", "warnings", "skipped"})
    return Session(name=name, dataset=dataset, **asked)


def _datasets_called(workspace: Workspace, dataset: str | None) -> list[str]:
    """Every dataset, if none is named."""
    names = workspace.datasets.names()
    if dataset is None:
        return names
    if (short := dataset.rpartition(".")[2]) not in names:
        raise NoSuchSession(f"There is no dataset {dataset[:80]}. Datasets: {', '.join(names) or 'none yet'}.")
    return [short]


def start_marked(workspace: Workspace, dataset: Dataset) -> None:
    """One that failed starts again only when its own files change: it may be old, and would overwrite newer rows."""
    staging, statuses = StagingFolder.of(workspace, dataset.name), Statuses(workspace.store)
    for name in filter(staging.is_ready, staging.entries()[0]):
        earlier = statuses.find(dataset.name, name)
        if earlier and earlier.is_open:
            continue
        inventory = staging.inventory(name)
        if earlier and earlier.status == "errored" and not earlier.files_tried:  # its record has no digest yet
            earlier = statuses.save(earlier.model_copy(update={"files_tried": digest(inventory)}))
        if earlier and earlier.status == "errored" and earlier.files_tried == digest(inventory):
            continue
        # Copying a folder can bring the marker before the files.
        if not is_local(staging.url) or paths_settled(f"{staging.session(name)}/{path}" for path in inventory):
            statuses.save(new_session(workspace, dataset.name, name))


def errored_sessions(workspace: Workspace, dataset: Dataset) -> list[str]:
    """Those whose folders are still there. The refusals of the others are withdrawn."""
    folders, statuses = StagingFolder.of(workspace, dataset.name).entries()[0], Statuses(workspace.store)
    Refusals(workspace, dataset).withdraw(lambda refusal: refusal.origin.get("session") not in (None, *folders))
    return [name for name in folders if (found := statuses.find(dataset.name, name)) and found.status == "errored"]


def digest(inventory: Inventory) -> str:
    return hashlib.sha256(json.dumps(inventory, sort_keys=True).encode()).hexdigest()
