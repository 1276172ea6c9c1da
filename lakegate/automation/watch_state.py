"""What a watcher remembers of the files in a source or staging folder, from one look to the next."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from pydantic import BaseModel

from lakegate.automation.sessions.folders import StagingFolder
from lakegate.lake.store import Store

Stamps = dict[str, str]
"""Each file's size and times, or its ETag, by its location."""


class WatchState(BaseModel):
    """This only saves work. If it is lost, the files are offered to a load again, and the ledger knows them."""

    known: Stamps = {}
    """Files that a table's ledger has."""
    unused: Stamps = {}
    """Files that no table takes."""
    ordered: Stamps = {}
    """Files that a run was started for, until it ends."""
    refused: Stamps = {}
    judged: set[str] = set()
    """The refused files that have a `Refusal`. They are looked at again once it is withdrawn."""
    attempts: int = 0
    contract: str = ""

    def catch_up(self, present: Stamps, contract: str, judged: set[str]) -> None:
        """Forgets what no longer holds, given the files that are there, the contract's digest and the refusals."""
        if self.contract != contract:
            self.contract, self.unused, self.refused = contract, {}, {}
        if not self.refused.items() <= present.items():
            self.refused = {}  # files are refused together, so a change to one may let the others through
        self.refused = {at: stamp for at, stamp in self.refused.items() if at in judged or at not in self.judged}
        self.judged &= self.refused.keys()
        self.known, self.unused = (dict(seen.items() & present.items()) for seen in (self.known, self.unused))

    def end_order(self, files: Stamps) -> None:
        if not self.ordered.keys().isdisjoint(files):
            self.ordered, self.attempts = {}, 0


@dataclass(frozen=True)
class WatchFile:
    store: Store
    url: str
    staging: StagingFolder | None
    """Where the files that are no longer refused lose their `.error`."""

    def read(self) -> WatchState:
        with suppress(FileNotFoundError, ValueError):
            return WatchState.model_validate_json(self.store.read(self.url))
        return WatchState()

    @contextmanager
    def changing(self) -> Iterator[WatchState]:
        before = self.read()
        yield (state := before.model_copy(deep=True))
        if state != before:
            self.store.write(self.url, state.model_dump_json().encode())
        for location in before.refused.keys() - state.refused.keys():
            if self.staging:
                self.staging.remove_reason(location.rpartition("/")[2])
