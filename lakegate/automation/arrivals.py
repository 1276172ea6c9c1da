"""Watches a dataset's source, or the loose files in its staging folder, for files that no load has looked at."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Literal

from pydantic import BaseModel

from lakegate.automation.dates import listable_source
from lakegate.automation.forecast import forecast, listed_files
from lakegate.automation.loader import Loader
from lakegate.automation.refused_dates import LOOSE
from lakegate.automation.sessions.folders import REASON_SUFFIX, StagingFolder
from lakegate.automation.settling import is_settled
from lakegate.automation.wording import as_run_config, explain
from lakegate.commit.modes.register import mode_of
from lakegate.contracts.files import Dataset
from lakegate.contracts.model import Policies, TableContract
from lakegate.errors import LakegateError
from lakegate.lake.workspace import Workspace
from lakegate.load.intake import NO_TABLE
from lakegate.load.refusals import Refusal
from lakegate.load.report import LoadReport, Plan
from lakegate.load.request import LoadRequest, Observer, policies_for
from lakegate.load.waiting import Refusals
from lakegate.readers.formats import may_declare_tables
from lakegate.sources.discovery import unread_data
from lakegate.sources.listing import SourceFile

Place = Literal["source", "staging"]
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


class NothingThere(LakegateError):
    """The watched place does not exist. An S3 prefix or a pattern does not exist until its first file comes."""


class Watcher:
    def __init__(self, workspace: Workspace, dataset: Dataset, place: Place) -> None:
        self.workspace, self.dataset, self.place = workspace, dataset, place
        self.refusals = Refusals(workspace, dataset)
        self._staging = StagingFolder(workspace, dataset.name) if place == "staging" else None
        self._origin = LOOSE if self._staging else {}
        self._source = self._staging.url if self._staging else None
        self._state_url = workspace.store.url("_watch", dataset.name, f"{place}.json")

    def state(self) -> WatchState:
        with suppress(FileNotFoundError, ValueError):
            return WatchState.model_validate_json(self.workspace.store.read(self._state_url))
        return WatchState()

    def look(self) -> tuple[Stamps, Plan | None]:
        """The files to load now, and that load's plan if it is known. `load` takes exactly these files."""
        files = self._files()
        stamps = {file.location: file.stamp for file in files}
        contract = hashlib.sha256((self.dataset.text or "").encode()).hexdigest() if files else ""
        with self._changing() as state:  # saved before planning, which is not repeated if it outlasts the tick
            state.catch_up(stamps, contract, self._judged() if state.judged else set())
            waiting = [file for file in files if file.location not in state.known and file.location not in state.unused]
            due = [file for file in waiting if file.location not in state.refused]
            complete = [file for file in due if is_settled(self.workspace.store, file)]
            if self._takes_all(LoadRequest()):
                complete = waiting if due and complete == due else []
            state.ordered = {file.location: file.stamp for file in complete}
            state.attempts = state.attempts + 1 if complete else 0
        if state.attempts != 1:
            return state.ordered, None
        request = self._request(LoadRequest.of(unattended=True), state, state.ordered)
        plan = forecast(self.workspace, self.dataset, request, complete)
        if plan and not (plan.has_work or self._has_news_for_the_list(plan, state.ordered)):
            self._settle(state.ordered, plan)
            return {}, plan
        return state.ordered, plan

    def _has_news_for_the_list(self, plan: Plan, ordered: Stamps) -> bool:
        """A load is what adds a file that no table takes to the waiting ones, or takes one off their list."""
        strays = (path for path, why in plan.passed_over if why == NO_TABLE or unread_data([(path, why)]))
        is_stray = self.dataset.contract.other_files == "load" and any(strays)
        return is_stray or any(refusal.location in ordered for refusal in self.refusals.all())

    def load(self, loader: Loader, request: LoadRequest, observer: Observer) -> LoadReport:
        """Loads the ordered files. A run launched by hand takes the refused files of its tables and dates."""
        state = self.state()
        # A policy that someone has set must apply only to files that they have seen refused.
        ordered = state.ordered and not request.skip and request.policies == Policies()
        if ordered:
            request = request.but(only=(), dates=None, other_dates=frozenset())
        if not (wanted := state.ordered if ordered else state.refused):
            raise LakegateError(f"No file in the {self.place} of {self.dataset.name} is waiting to be loaded.")
        report = loader.load(self._request(request, state, wanted), observer, self._origin, "files")
        if not request.dry_run:
            why = self._reasons(wanted, report)
            if report.success:
                taken, judged = _taken(report), self._judged()
                done = {at: wanted[at] for at in wanted.keys() - judged - why.keys() if ordered or at in taken}
                self._settle(done, report)
                why |= _for_senders(self.refusals.all(), wanted)
            self.refuse(wanted, why)
        return report

    def refuse(self, order: Stamps, why: Mapping[str, str]) -> None:
        """Ends an order. The files that have a reason are set aside until one of them or the contract changes."""
        with self._changing() as state:
            state.end_order(order)
            for location, reason in why.items():
                state.refused[location] = order[location]
                if self._staging:
                    self._staging.leave_reason(location.rpartition("/")[2], reason)
            state.judged = state.refused.keys() & self._judged()

    def _reasons(self, wanted: Stamps, report: LoadReport) -> dict[str, str]:
        """If the whole load fails, all its files wait. A sender may read a reason, so it quotes no other file."""
        why = _for_senders(report.waiting, wanted)
        if report.success:
            return why
        is_own = len(wanted) == 1 or not report.faults
        reason = as_run_config("\n".join(report.errors)) if is_own else "The load that it was in failed. See its run."
        return dict.fromkeys(wanted, reason) | why

    def _judged(self) -> set[str]:
        """A file that waits for another is looked at again once that one is settled."""
        waiting = {refusal.file: refusal for refusal in self.refusals.all()}
        return {one.location for one in waiting.values() if not one.behind or one.behind in waiting}

    def _settle(self, stamps: Stamps, outcome: Plan | LoadReport) -> None:
        """Notes that a load has looked at these files, and has nothing more to do with them."""
        taken = _taken(outcome)
        with self._changing() as state:
            state.end_order(stamps)
            for location, stamp in stamps.items():
                (state.known if location in taken else state.unused)[location] = stamp
                state.refused.pop(location, None)
        if self._staging:
            self.refuse(stamps, {at: f"{at} is not loaded: {why}." for at, why in outcome.passed_over if at in stamps})

    @contextmanager
    def _changing(self) -> Iterator[WatchState]:
        """Saves the state afterwards. A loose file that is no longer refused loses its `.error`."""
        before = self.state()
        yield (state := before.model_copy(deep=True))
        if state != before:
            self.workspace.store.write(self._state_url, state.model_dump_json().encode())
        if self._staging:
            for location in before.refused.keys() - state.refused.keys():
                self._staging.remove_reason(location.rpartition("/")[2])

    def _files(self) -> Sequence[SourceFile]:
        loose = set()
        if self._staging:
            names = self._staging.entries()[1]
            if not (loose := {f"{self._staging.url}/{name}" for name in names if not name.endswith(REASON_SUFFIX)}):
                return []
        elif not listable_source(self.workspace, self.dataset):
            raise LakegateError(f"{self.dataset.shown_path}: on-arrival needs a folder or S3 prefix as its source.")
        try:
            files = listed_files(self.workspace, LoadRequest(self._source, self.dataset.name))
        except LakegateError as error:
            raise NothingThere(str(error)) from None
        return [file for file in files if self.place == "source" or file.url in loose]

    def _takes_all(self, request: LoadRequest) -> bool:
        return self.place == "source" and _overwrites(self.dataset, request)

    def _request(self, request: LoadRequest, state: WatchState, wanted: Stamps) -> LoadRequest:
        """The ordinary load, limited to the wanted files and those that it cannot do without."""
        takes_all, seen = self._takes_all(request), state.known | state.unused | wanted

        def admit(file: SourceFile) -> bool:
            unchanged = seen.get(file.location) == file.stamp
            if takes_all and file.location in seen and not unchanged:
                raise LakegateError(f"{file.location} is being changed. It will be loaded once it is complete.")
            declares_tables = file.location in state.unused and may_declare_tables(file.name)
            return unchanged and (takes_all or file.location in wanted or declares_tables)

        return request.but(source=self._source, dataset=self.dataset.name, automatic=True, admit=admit)


def _for_senders(refusals: Sequence[Refusal], wanted: Stamps) -> dict[str, str]:
    reasons = defaultdict(list)
    for refusal in (refusal for refusal in refusals if refusal.location in wanted):
        reasons[refusal.location].append(_for_its_sender(refusal))
    return {location: "\n".join(own) for location, own in reasons.items()}


def _for_its_sender(refusal: Refusal) -> str:
    if refusal.behind:
        return f"{refusal.file} waits for another file, which must be settled first. Its id is {refusal.id}."
    return f"{explain(refusal)}\nIt waits as {refusal.id}: see `lakegate accept`, `decline` and `feedback`."


def _taken(outcome: Plan | LoadReport) -> set[str]:
    return {file.location for table in outcome.tables for file in table.files}


def _overwrites(dataset: Dataset, request: LoadRequest) -> bool:
    """An overwritten partition needs all of its files, not only the new ones."""
    tables = list(dataset.contract.fed_tables.values()) or [TableContract()]
    return any(mode_of(policies_for(request.policies, table, dataset.contract)).rereads_seen for table in tables)


def complete_files(workspace: Workspace, dataset: Dataset, request: LoadRequest) -> LoadRequest:
    """A scheduled load: the whole source, except for files that are still being written."""
    takes_all = _overwrites(dataset, request)

    def admit(file: SourceFile) -> bool:
        if not (settled := is_settled(workspace.store, file)) and takes_all:
            raise LakegateError(f"{file.location} is still being written. Load again once it is complete.")
        return settled

    return request.but(only=(), automatic=True, admit=admit)
