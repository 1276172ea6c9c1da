"""Each session's status. It lies in the store, where the API and Dagster both find it after any restart."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel, Field

from lakegate.automation.sessions.folders import Inventory, checked_name
from lakegate.contracts.model import Mode
from lakegate.lake.store import Store

Status = Literal["pending", "processing", "completed", "errored"]


def now() -> datetime:
    return datetime.now(UTC)


class SessionStatus(BaseModel):
    """What the ingest API says of a session."""

    name: str
    dataset: str
    status: Status = "pending"
    stage: str = Field("", description="While processing: fingerprint, plan, stage, gates, commit, clear and others.")
    error: str = ""
    warnings: list[str] = []
    skipped: list[str] = Field([], description="What was not appended, since its table holds the same content.")
    append_copies: bool = False
    mode: Mode | None = Field(None, description="Null where none was stated.")
    rows_written: dict[str, int] = Field({}, description="By table.")
    run_id: str | None = Field(None, description="Its latest run in Dagster.")
    requested_at: datetime = Field(default_factory=now)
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
class Statuses:
    """Open sessions lie apart from ended ones, so that a sensor never reads the history."""

    store: Store

    def find(self, dataset: str, name: str) -> Session | None:
        return self._read(self._url("open", dataset, name)) or self._read(self._url("ended", dataset, name))

    def open(self, dataset: str) -> list[Session]:
        return self._under("open", dataset)

    def all(self) -> list[Session]:
        # Ending writes one record and then removes the other, so in this order none is missed.
        running = self._under("open")
        latest = {(session.dataset, session.name): session for session in (*self._under("ended"), *running)}
        return sorted(latest.values(), key=lambda session: session.requested_at)

    def save(self, session: Session) -> Session:
        content = session.model_dump_json().encode()
        self.store.write(self._url("open" if session.is_open else "ended", session.dataset, session.name), content)
        if not session.is_open:
            self.store.remove(self._url("open", session.dataset, session.name))
        return session

    def _url(self, shelf: str, dataset: str, name: str) -> str:
        # Any other name could be taken for a pattern, or for the query of a URL.
        legible = checked_name(name).isascii() and name.replace("-", "").replace("_", "").replace(".", "").isalnum()
        return self.store.url("_sessions", shelf, dataset, f"{name if legible else _digest(name)}.json")

    def _under(self, *parts: str) -> list[Session]:
        urls = [url for url, _ in self.store.find(self.store.url("_sessions", *parts) + "/") if url.endswith(".json")]
        return sorted(filter(None, map(self._read, urls)), key=lambda session: session.requested_at)

    def _read(self, url: str) -> Session | None:
        with suppress(FileNotFoundError):
            return Session.model_validate_json(self.store.read(url))
        return None


def _digest(name: str) -> str:
    return "=" + hashlib.sha256(name.encode()).hexdigest()
