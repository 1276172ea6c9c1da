"""Watches a dataset's source, or the loose files in its staging folder, for what its ledgers do not know."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

from pydantic import BaseModel

from lakegate.automation.holdings import Holdings
from lakegate.automation.sessions.folders import REASON_SUFFIX, StagingFolder
from lakegate.automation.settling import is_settled
from lakegate.contracts.files import Dataset
from lakegate.contracts.model import TableContract
from lakegate.errors import LakegateError, UnreadableFile
from lakegate.lake.scratch import scratch_folder
from lakegate.lake.workspace import Workspace
from lakegate.load.feed import find_feed, list_files
from lakegate.load.report import LoadReport
from lakegate.load.request import LoadRequest, Observer, policies_for
from lakegate.readers.formats import MAPPED, may_declare_tables
from lakegate.sources.bronze import Bronze
from lakegate.sources.listing import SourceFile

Place = Literal["source", "staging"]
_HASHED_BYTES, _HASHED_FILES = 256 * 2**20, 20_000  # a look must be quick; a load hashes whatever is left


class NothingThere(LakegateError):
    """The watched place does not exist. An S3 prefix or a pattern does not, until its first file comes."""


class Memory(BaseModel):
    """By each file's location. It only saves work: without it, files are hashed once more and found in the ledger."""

    hashes: dict[str, tuple[str, str]] = {}
    """A stamp and its SHA-256, which is empty for a file that no table took."""
    ordered: dict[str, str] = {}
    """The stamps of the files that a load was started for, until it ends."""
    refused: dict[str, str] = {}
    attempts: int = 0
    contract: str = ""


def contract_digest(dataset: Dataset) -> str:
    return hashlib.sha256((dataset.text or "").encode()).hexdigest()


def overwrites(dataset: Dataset, request: LoadRequest) -> bool:
    tables = list(dataset.contract.tables.values()) or [TableContract()]
    return any(policies_for(request.policies, table, dataset.contract).mode == "overwrite" for table in tables)


@dataclass(frozen=True)
class Watcher:
    workspace: Workspace
    dataset: Dataset
    place: Place

    def look(self) -> list[SourceFile]:
        """The files to load now. They are noted as ordered, and `load` takes exactly these."""
        memory, files = self.recall(), self._files()
        before, stamps = memory.model_copy(deep=True), {file.location: file.stamp for file in files}
        if not files and memory == Memory(contract=memory.contract):
            return []
        edited = memory.contract != contract_digest(self.dataset)
        memory.hashes = {at: seen for at, seen in memory.hashes.items() if at in stamps and (seen[1] or not edited)}
        if edited or any(stamps.get(at) != stamp for at, stamp in memory.refused.items()):
            memory.refused = {}  # files are refused together, so a change to one may let the others through
        memory.contract = contract_digest(self.dataset)

        changed = [file for file in files if memory.hashes.get(file.location, ("",))[0] != file.stamp]
        writing = {file.location for file in changed if not is_settled(self.workspace.store, file)}
        unknown = self._unknown([file for file in files if file.location not in writing], memory)
        memory.refused = {file.location: file.stamp for file in unknown if file.location in memory.refused}
        due = [file for file in unknown if file.location not in memory.refused]
        if self._takes_all(LoadRequest()):
            due = unknown if due and not writing else []
        memory.ordered = {file.location: file.stamp for file in due}
        memory.attempts = memory.attempts + 1 if due else 0
        self._remember(memory, before)
        return due

    def load(self, request: LoadRequest, observer: Observer) -> LoadReport:
        """Loads the ordered files. A run launched again by hand finds no order, and takes the refused ones."""
        from lakegate.load.run import run_load

        memory = self.recall()
        wanted = memory.ordered or memory.refused
        if not wanted and self.place == "staging":
            raise LakegateError(f"No file in {self._staging.url} is waiting to be loaded.")
        request = replace(self._request(request), admit=self._admission(memory, wanted, request) if wanted else None)
        report = run_load(self.workspace, request, observer)
        if report.success and not report.dry_run:
            strays = {at: why for at, why in report.passed_over if at in wanted and self.place == "staging"}
            self._note_loaded({at: stamp for at, stamp in wanted.items() if at not in strays})
            for at, why in strays.items():
                self.refuse({at: wanted[at]}, f"{at} is not loaded: {why}.")
        elif not report.dry_run:
            self.refuse(wanted, "\n".join(report.errors), {f for t in report.tables for g in t.gates for f in g.files})
        return report

    def refuse(self, stamps: dict[str, str], reason: str, at_fault: set[str] | None = None) -> None:
        """Sets files aside until one of them or the contract changes."""
        before = self.recall()
        if self.place == "staging":  # each loose file is its own delivery, so the innocent ones go again
            named = {at: stamp for at, stamp in stamps.items() if at in reason or at in (at_fault or ())}
            stamps = named or stamps
            for location in stamps:
                self._staging.leave_reason(location.rpartition("/")[2], reason)
        update = {"ordered": {}, "attempts": 0, "refused": before.refused | stamps}
        self._remember(before.model_copy(update=update), before)

    def recall(self) -> Memory:
        with suppress(FileNotFoundError, ValueError):
            return Memory.model_validate_json(self.workspace.store.read(self._memory_url))
        return Memory()

    def _remember(self, memory: Memory, before: Memory) -> None:
        if memory != before:
            self.workspace.store.write(self._memory_url, memory.model_dump_json().encode())
        if self.place == "staging":
            for location in before.refused.keys() - memory.refused.keys():
                self._staging.remove_reason(location.rpartition("/")[2])

    @property
    def _memory_url(self) -> str:
        return self.workspace.store.url("_watch", self.dataset.name, f"{self.place}.json")

    @property
    def _staging(self) -> StagingFolder:
        return StagingFolder.of(self.workspace, self.dataset.name)

    def _request(self, request: LoadRequest) -> LoadRequest:
        source = self._staging.url if self.place == "staging" else None
        return replace(request, dataset=self.dataset.name, source=source, only=(), dates=None, automatic=True)

    def _files(self) -> list[SourceFile]:
        loose = self._staging.entries()[1] if self.place == "staging" else None
        if loose is not None and all(name.endswith(REASON_SUFFIX) for name in loose):
            return []
        request = self._request(LoadRequest())
        feed = find_feed(self.workspace, request)
        try:
            files = list_files(self.workspace, feed, request, self.workspace.folder).files
        except LakegateError as error:
            raise NothingThere(str(error)) from None
        if loose is None:
            return list(files)
        urls = {f"{self._staging.url}/{name}" for name in loose if not name.endswith(REASON_SUFFIX)}
        return [file for file in files if file.url in urls]

    def _given(self) -> tuple[dict[str, set[str]], set[tuple[str, int]]]:
        """From the ledgers: each location's latest hashes, and the sizes that it has had."""
        hashes, sizes = defaultdict(set), set()
        for table in self.workspace.datasets.get(self.dataset.name).contract.tables:
            units = [entry.unit for entry in Holdings.of(self.workspace, self.dataset.identifier(table)).ledger.entries]
            # One table having a file of several tables says nothing of the others, so a load must look at it.
            sizes |= {(u.location, u.size) for u in units if not (u.part or u.member or u.format == MAPPED)}
            for location, sha256 in {unit.location: unit.sha256 for unit in units}.items():
                hashes[location].add(sha256)
        return hashes, sizes

    def _unknown(self, files: Sequence[SourceFile], memory: Memory) -> list[SourceFile]:
        """Those that no ledger has as they are now. Only a file that may be a known one is hashed to find out."""
        given, sizes = self._given()

        def hashed(file: SourceFile) -> bool:
            return file.location in memory.hashes and memory.hashes[file.location][0] == file.stamp

        doubtful, budget = [], _HASHED_BYTES
        for file in files:
            if not hashed(file) and (file.location, file.size) in sizes and file.size <= budget:
                doubtful.append(file)
                budget -= file.size + _HASHED_BYTES // _HASHED_FILES
        if doubtful:
            with scratch_folder() as folder, suppress(UnreadableFile):
                found = Bronze(self.workspace.home(self.dataset), folder).fingerprint(doubtful, sizes)
                memory.hashes |= {f.location: (f.stamp, sha256) for f, (sha256, _) in zip(doubtful, found, strict=True)}
        return [f for f in files if not hashed(f) or memory.hashes[f.location][1] not in {"", *given[f.location]}]

    def _takes_all(self, request: LoadRequest) -> bool:
        """An overwritten partition needs all of its files, not only the new ones."""
        return self.place == "source" and overwrites(self.dataset, request)

    def _admission(self, memory: Memory, wanted: dict[str, str], request: LoadRequest) -> Callable[[SourceFile], bool]:
        takes_all = self._takes_all(request)

        def admit(file: SourceFile) -> bool:
            stamp, sha256 = memory.hashes.get(file.location, (None, ""))
            if wanted.get(file.location) == file.stamp:
                return True
            if takes_all and stamp != file.stamp and (sha256 or file.location in wanted):
                raise LakegateError(f"{file.location} is being changed. It will be loaded once it is complete.")
            declares_tables = not sha256 and may_declare_tables(file.name)
            return stamp == file.stamp and (takes_all or declares_tables)

        return admit

    def _note_loaded(self, stamps: dict[str, str]) -> None:
        before, (given, _) = self.recall(), self._given()
        hashes = before.hashes | {at: (stamp, min(given[at], default="")) for at, stamp in stamps.items()}
        refused = {at: stamp for at, stamp in before.refused.items() if at not in stamps}
        self._remember(Memory(hashes=hashes, refused=refused, contract=before.contract), before)


def load_complete_files(workspace: Workspace, request: LoadRequest, observer: Observer) -> LoadReport:
    """A scheduled load: the whole source, less what is being written just now."""
    from lakegate.load.run import run_load

    takes_all = overwrites(workspace.datasets.get(request.dataset or ""), request)

    def admit(file: SourceFile) -> bool:
        if not (settled := is_settled(workspace.store, file)) and takes_all:
            raise LakegateError(f"{file.location} is still being written. Load again once it is complete.")
        return settled

    return run_load(workspace, replace(request, only=(), automatic=True, admit=admit), observer)
