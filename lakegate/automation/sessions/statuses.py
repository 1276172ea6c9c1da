"""Each session's status. It lies in the store, where the API and Dagster both find it after any restart."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from lakegate.automation.sessions.folders import Inventory, StagingFolder, changed_since, checked_name
from lakegate.contracts.model import Mode
from lakegate.lake.secrets import redact
from lakegate.lake.store import Store
from lakegate.lake.workspace import Workspace


class SessionStatus(BaseModel):
    """What the ingest API says of a session."""

    name: str
    dataset: str
    status: Literal["pending", "processing", "completed", "errored"] = "pending"
    stage: str = Field("", description="While processing: fingerprint, plan, stage, gates, commit, clear and others.")
    error: str = ""
    warnings: list[str] = []
    skipped: list[str] = Field([], description="What was not appended, since its table holds the same content.")
    append_copies: bool = False
    mode: Mode | None = Field(None, description="Null where none was stated.")
    rows_written: dict[str, int] = Field({}, description="By table.")
    run_id: str | None = Field(None, description="Its latest run in Dagster.")
    requested_at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    ended_at: datetime | None = None


class Session(SessionStatus):
    started_by: Literal["api", "marker"] = "marker"
    attempts: int = 0
    files_tried: str = ""
    """A digest of the folder as it was when it failed."""
    kept: Inventory = {}
    """Set once the load is committed and bronze has these files, so that only clearing is left to do."""
    hashes: dict[str, str] = {}
    """Where each of its files is in bronze."""

    @property
    def is_open(self) -> bool:
        return self.status in ("pending", "processing")


@dataclass(frozen=True)
class Sessions:
    """Those of one dataset. Open sessions lie apart from ended ones, so that a sensor never reads the history."""

    workspace: Workspace
    dataset: str

    @property
    def staging(self) -> StagingFolder:
        return StagingFolder(self.workspace, self.dataset)

    def find(self, name: str) -> Session | None:
        store = self.workspace.store
        return _read(store, self._url("open", name)) or _read(store, self._url("ended", name))

    def open(self) -> list[Session]:
        return _under(self.workspace.store, "open", self.dataset)

    def save(self, session: Session, **changes: Any) -> Session:
        store, session = self.workspace.store, session.model_copy(update=changes)
        store.write(self._url("open" if session.is_open else "ended", session.name), session.model_dump_json().encode())
        if not session.is_open:
            store.remove(self._url("open", session.name))
        return session

    def new(self, name: str, **asked: Any) -> Session:
        """The rest of a half-cleared folder is only cleared. Loading it would overwrite dates with a part of them."""
        earlier = self.find(name)
        if earlier and earlier.kept and not changed_since(earlier.kept, self.staging.inventory(name)):
            asked |= earlier.model_dump(include={"kept", "hashes", "rows_written", "warnings", "skipped"})
        return Session(name=name, dataset=self.dataset, **asked)

    def fail(self, session: Session, reason: str, seen: Inventory | None = None) -> None:
        self.staging.leave_reason(session.name, reason)
        tried, now = _digest(seen or self.staging.inventory(session.name)), datetime.now(UTC)
        self.save(session, status="errored", stage="", error=redact(reason), ended_at=now, files_tried=tried)

    def start_marked(self) -> None:
        """Notes each folder that has the marker as a pending session, for a sensor to run.

        One that failed starts again only when its own files change: it may be old, and would overwrite newer rows.
        """
        staging = self.staging
        for name in filter(staging.is_ready, staging.entries()[0]):
            earlier = self.find(name)
            if earlier and earlier.is_open:
                continue
            inventory = staging.inventory(name)
            if earlier and earlier.status == "errored":
                if not earlier.files_tried:
                    earlier = self.save(earlier, files_tried=_digest(inventory))
                if earlier.files_tried == _digest(inventory):
                    continue
            # Copying a folder can bring the marker before the files.
            if not staging.unsettled(name):
                self.save(self.new(name))

    def errored(self) -> list[str]:
        """Those whose folders are still there."""
        folders = self.staging.entries()[0]
        return [name for name in folders if (found := self.find(name)) and found.status == "errored"]

    def _url(self, shelf: str, name: str) -> str:
        # Any other name could be taken for a pattern, or for the query of a URL.
        legible = checked_name(name).isascii() and name.replace("-", "").replace("_", "").replace(".", "").isalnum()
        stem = name if legible else "=" + hashlib.sha256(name.encode()).hexdigest()
        return self.workspace.store.url("_sessions", shelf, self.dataset, f"{stem}.json")


def all_sessions(store: Store) -> list[Session]:
    # Ending writes one record and then removes the other, so in this order none is missed.
    running = _under(store, "open")
    latest = {(session.dataset, session.name): session for session in (*_under(store, "ended"), *running)}
    return sorted(latest.values(), key=lambda session: session.requested_at)


def _under(store: Store, *parts: str) -> list[Session]:
    found = (_read(store, url) for url, _ in store.find(store.url("_sessions", *parts) + "/") if url.endswith(".json"))
    return sorted(filter(None, found), key=lambda session: session.requested_at)


def _read(store: Store, url: str) -> Session | None:
    with suppress(FileNotFoundError):
        return Session.model_validate_json(store.read(url))
    return None


def _digest(inventory: Inventory) -> str:
    return hashlib.sha256(json.dumps(inventory, sort_keys=True).encode()).hexdigest()
