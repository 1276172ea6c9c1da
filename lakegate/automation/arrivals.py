"""Watches a dataset's source, or the loose files in its staging folder, for files that no load has looked at."""

import hashlib
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

from pydantic import BaseModel

from lakegate.automation.dates import listable_source
from lakegate.automation.forecast import forecast, listed_files
from lakegate.automation.sessions.folders import REASON_SUFFIX, StagingFolder
from lakegate.automation.settling import is_settled
from lakegate.contracts.files import Dataset
from lakegate.contracts.model import TableContract
from lakegate.errors import LakegateError
from lakegate.lake.workspace import Workspace
from lakegate.load.report import LoadReport, Plan
from lakegate.load.request import LoadRequest, Observer, policies_for
from lakegate.load.run import run_load
from lakegate.readers.formats import may_declare_tables
from lakegate.sources.listing import SourceFile

Place = Literal["source", "staging"]
Stamps = dict[str, str]
"""Each file's size and times, or its ETag, by its location."""


class NothingThere(LakegateError):
    """The watched place does not exist. An S3 prefix or a pattern does not exist until its first file comes."""


class WatchState(BaseModel):
    """This only saves work. If it is lost, the files are offered to a load again, and the ledger knows them."""

    known: Stamps = {}
    """Files that a table's ledger has."""
    unused: Stamps = {}
    """Files that no table takes."""
    ordered: Stamps = {}
    """Files that a run was started for, until it ends."""
    refused: Stamps = {}
    attempts: int = 0
    contract: str = ""


@dataclass(frozen=True)
class Watcher:
    workspace: Workspace
    dataset: Dataset
    place: Place

    def look(self) -> tuple[Stamps, Plan | None]:
        """The files to load now, and that load's plan if it is known. `load` takes exactly these files."""
        state, files = self.state(), self._files()
        stamps = {file.location: file.stamp for file in files}
        contract = hashlib.sha256((self.dataset.text or "").encode()).hexdigest() if files else ""
        if state.contract != contract:
            state.contract, state.unused, state.refused = contract, {}, {}
        if not state.refused.items() <= stamps.items():
            state.refused = {}  # files are refused together, so a change to one may let the others through
        state.known, state.unused = (dict(seen.items() & stamps.items()) for seen in (state.known, state.unused))

        waiting = [file for file in files if file.location not in state.known and file.location not in state.unused]
        due = [file for file in waiting if file.location not in state.refused]
        complete = [file for file in due if is_settled(self.workspace.store, file)]
        if self._takes_all(LoadRequest()):
            complete = waiting if due and complete == due else []
        state.ordered = {file.location: file.stamp for file in complete}
        state.attempts = state.attempts + 1 if complete else 0
        self._save(state)  # before planning, so that a plan which outlasts the sensor's tick is not tried again
        if state.attempts != 1:
            return state.ordered, None
        request = self._request(LoadRequest(unattended=True), state, state.ordered)
        plan = forecast(self.workspace, self.dataset, request, complete)
        if plan and not plan.has_work:
            self._settle(state.ordered, plan)
            return {}, plan
        return state.ordered, plan

    def load(self, request: LoadRequest, observer: Observer) -> LoadReport:
        """Loads the ordered files. A run launched again by hand finds no order, and takes the refused ones."""
        state = self.state()
        wanted = state.ordered or state.refused
        if not wanted:
            raise LakegateError(f"No file in the {self.place} of {self.dataset.name} is waiting to be loaded.")
        report = run_load(self.workspace, self._request(request, state, wanted), observer)
        if report.success and not report.dry_run:
            self._settle(wanted, report)
        elif not report.dry_run:
            self.refuse(wanted, "\n".join(report.errors), {f for t in report.tables for g in t.gates for f in g.files})
        return report

    def refuse(self, stamps: Stamps, reason: str, at_fault: Collection[str] = ()) -> None:
        """Sets files aside until one of them or the contract changes."""
        if self.place == "staging":  # each loose file is its own delivery, so the innocent ones go again
            stamps = {at: stamp for at, stamp in stamps.items() if at in reason or at in at_fault} or stamps
            for location in stamps:
                self._staging.leave_reason(location.rpartition("/")[2], reason)
        state = self.state()
        state.ordered, state.attempts, state.refused = {}, 0, state.refused | stamps
        self._save(state)

    def state(self) -> WatchState:
        with suppress(FileNotFoundError, ValueError):
            return WatchState.model_validate_json(self.workspace.store.read(self._state_url))
        return WatchState()

    def _settle(self, stamps: Stamps, outcome: Plan | LoadReport) -> None:
        """Notes that a load has looked at these files, and has nothing more to do with them."""
        state, reasons = self.state(), dict(outcome.passed_over)
        taken = {file.file.partition("#")[0] for table in outcome.tables for file in table.files}
        for location, stamp in stamps.items():
            (state.known if location in taken else state.unused)[location] = stamp
            state.refused.pop(location, None)
        state.ordered, state.attempts = {}, 0
        self._save(state)
        for location in stamps.keys() & reasons.keys() if self.place == "staging" else ():
            self.refuse({location: stamps[location]}, f"{location} is not loaded: {reasons[location]}.")

    def _save(self, state: WatchState) -> None:
        if state != (before := self.state()):
            self.workspace.store.write(self._state_url, state.model_dump_json().encode())
        for location in before.refused.keys() - state.refused.keys() if self.place == "staging" else ():
            self._staging.remove_reason(location.rpartition("/")[2])

    @property
    def _state_url(self) -> str:
        return self.workspace.store.url("_watch", self.dataset.name, f"{self.place}.json")

    @property
    def _staging(self) -> StagingFolder:
        return StagingFolder.of(self.workspace, self.dataset.name)

    @property
    def _everything(self) -> LoadRequest:
        return LoadRequest(self._staging.url if self.place == "staging" else None, self.dataset.name)

    def _files(self) -> Sequence[SourceFile]:
        loose = set()
        if self.place == "source" and not listable_source(self.workspace, self.dataset):
            raise LakegateError(f"{self.dataset.shown_path}: on-arrival needs a folder or S3 prefix as its source.")
        if self.place == "staging":
            names = self._staging.entries()[1]
            if not (loose := {f"{self._staging.url}/{name}" for name in names if not name.endswith(REASON_SUFFIX)}):
                return []
        try:
            files = listed_files(self.workspace, self._everything)
        except LakegateError as error:
            raise NothingThere(str(error)) from None
        return [file for file in files if self.place == "source" or file.url in loose]

    def _takes_all(self, request: LoadRequest) -> bool:
        return self.place == "source" and overwrites(self.dataset, request)

    def _request(self, request: LoadRequest, state: WatchState, wanted: Stamps) -> LoadRequest:
        """The ordinary load, limited to the wanted files and those that it cannot do without."""
        takes_all, seen = self._takes_all(request), state.known | state.unused | wanted

        def admit(file: SourceFile) -> bool:
            unchanged = seen.get(file.location) == file.stamp
            if takes_all and file.location in seen and not unchanged:
                raise LakegateError(f"{file.location} is being changed. It will be loaded once it is complete.")
            declares_tables = file.location in state.unused and may_declare_tables(file.name)
            return unchanged and (takes_all or file.location in wanted or declares_tables)

        source, dataset = self._everything.source, self.dataset.name
        return replace(request, source=source, dataset=dataset, only=(), dates=None, automatic=True, admit=admit)


def overwrites(dataset: Dataset, request: LoadRequest) -> bool:
    """An overwritten partition needs all of its files, not only the new ones."""
    tables = list(dataset.contract.tables.values()) or [TableContract()]
    return any(policies_for(request.policies, table, dataset.contract).mode == "overwrite" for table in tables)


def load_complete_files(workspace: Workspace, request: LoadRequest, observer: Observer) -> LoadReport:
    """A scheduled load: the whole source, except for files that are still being written."""
    takes_all = overwrites(workspace.datasets.get(request.dataset or ""), request)

    def admit(file: SourceFile) -> bool:
        if not (settled := is_settled(workspace.store, file)) and takes_all:
            raise LakegateError(f"{file.location} is still being written. Load again once it is complete.")
        return settled

    return run_load(workspace, replace(request, only=(), automatic=True, admit=admit), observer)
