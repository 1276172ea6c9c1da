"""Commits a correction, such as a rollback, drop or rebuild, to several tables of a dataset at once."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from lakegate.commit.definition import Definition
from lakegate.commit.entries import Commit, Entry, commit_time
from lakegate.commit.journal import Journal, finish_records, logged_events
from lakegate.commit.ledger import Ledger
from lakegate.commit.live import LiveFiles
from lakegate.commit.rivals import unrivalled
from lakegate.commit.snapshot import PendingCommit, commit_all
from lakegate.contracts.files import Dataset
from lakegate.contracts.model import Contract
from lakegate.errors import LakegateError, StaleCommit
from lakegate.lake.catalog import COMMITTED_APART, DROPPED_PREFIX
from lakegate.lake.parts import DataPart
from lakegate.lake.workspace import Workspace
from lakegate.load.run import new_load_id
from lakegate.proof.inventory import LedgeredTable, ledgered_tables

Result = TypeVar("Result")
_ATTEMPTS = 20
_STATUSES = {"rollback": "rolled_back", "drop": "dropped", "purge": "purged"}
_OF_ONE_LOAD = ("counts", "files", "arrived", "reloaded", "restores", "undoes", "part", "decision")
"""What a commit record says about its own load, and not about its table."""


class Revisions(ExitStack):
    """`add` each table, parents first, then `commit` them. What is not committed is removed when the block ends."""

    def __init__(self, workspace: Workspace, dataset: Dataset, load_id: str | None = None) -> None:
        super().__init__()
        self._workspace, self.dataset, self.load_id = workspace, dataset, load_id or new_load_id()
        self._tables: list[LedgeredTable] = []
        self._ledgers: dict[str, Ledger] = {}
        self._commits: list[PendingCommit] = []
        self.folder: Path = self.enter_context(workspace.store.scratch())
        """For staged files."""

    def begin(self, identifier: str, live: LiveFiles, definition: Definition) -> PendingCommit:
        """A table's share of the commit, for the caller to prepare. Unlike `add`, it writes no new ledger."""
        pending = PendingCommit(self._workspace.catalog, identifier, live, definition)
        self.callback(pending.discard)
        self._commits.append(pending)
        return pending

    def add(
        self,
        table: LedgeredTable,
        definition: Definition,
        parts: Sequence[DataPart] = (),
        staged: Sequence[DataPart] = (),
        *,
        base: Ledger | None = None,
        entries: Sequence[Entry] = (),
        edited: bool | None = None,
        **facts: Any,
    ) -> Ledger:
        """The table is to consist of `parts`, from any of its snapshots, and the `staged` files.

        Its ledger is to have the entries of `base` (by default its own) and then `entries`. The commit record is that
        of `base`, with `facts` changed. It returns that ledger.
        """
        purge, live = facts["kind"] == "purge", table.live
        if purge:  # old manifests keep the least and greatest values of removed files, so all files are listed anew
            live = LiveFiles(table.table)
            live.manifests = []
        pending = self.begin(table.identifier, live, definition)
        spec_id, wanted = definition.spec_id_in(table.table), {(part.url, part.deleted) for part in parts}
        relisted = [part for part in parts if purge and part.spec_id == spec_id and not part.deleted]
        staying = wanted & {(part.url, part.deleted) for part in (*live.parts, *relisted)}
        added = pending.restore([part for part in parts if (part.url, part.deleted) not in staying])
        added += [*relisted, *pending.adopt(staged)]
        own: dict[str, Any] = {
            "load_id": self.load_id,
            "snapshot_id": pending.snapshot_id,
            "schema_id": pending.schema_id,
        }
        own |= {"at": commit_time(table.commit), "rows_total": sum(part.rows for part in (*parts, *staged))}
        own |= {"user": self._workspace.user, "note": self._workspace.note}
        blank = {name: Commit.model_fields[name].default for name in _OF_ONE_LOAD}
        if table.commit.parent in self._ledgers:
            own["parent_ledger"] = self._ledgers[table.commit.parent].path
        record = ((base and base.commit) or table.commit).model_copy(update=blank | own | facts)
        folder = self._workspace.home(self.dataset).path("ledger", table.name)
        ledger = table.ledger.extended(folder, record, entries, base)
        assert ledger.path
        removed = {part.url for part in live.parts if (part.url, part.deleted) not in staying}
        pending.prepare(added, removed, ledger.path, self.load_id, edited=edited)
        self._tables.append(table)
        self._ledgers[table.name] = ledger
        return ledger

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Raises StaleCommit if the contract or one of the tables has changed."""
        finish_records(self._workspace, self.dataset)
        with unrivalled(self._workspace, self.dataset, {table.identifier: table.table for table in self._tables}):
            yield

    def commit(self, contract: Contract | None) -> list[str]:
        """Saves the contract, if there is one, and commits the tables, while `locked`. It returns any warning."""
        workspace, dataset, home = self._workspace, self.dataset, self._workspace.home(self.dataset)
        if contract:
            Journal(home, dataset, self.load_id, workspace.user).keep_configuration(dataset.save(contract), {})
        together = not self._commits or commit_all(self._commits)
        # The rest is also done for the commit of an earlier run, which was interrupted before it got here.
        logged = {(event["table"], event["load_id"]) for event in logged_events(home)}
        for table in ledgered_tables(workspace.catalog, dataset.namespace, dropped=True):
            if table.commit.kind in _STATUSES and (table.name, table.commit.load_id) not in logged:
                journal = Journal(home, dataset, table.commit.load_id, workspace.user)
                journal.revised(table.name, _STATUSES[table.commit.kind], table.commit)
            name = DROPPED_PREFIX + table.name if table.commit.dropped == "table" else table.name
            if table.identifier != dataset.identifier(name):
                if table.commit.dropped == "table":
                    workspace.catalog.drop(dataset.identifier(name))  # an earlier table of this name
                workspace.catalog.rename(table.identifier, dataset.identifier(name))
        return [] if together else [COMMITTED_APART]


def despite_rivals(attempt: Callable[[], Result]) -> Result:
    for _ in range(_ATTEMPTS):
        with suppress(StaleCommit):
            return attempt()
    raise LakegateError("Loads keep changing this dataset first. Run this again when they are done.")
