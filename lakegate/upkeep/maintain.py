"""Compacts small files, expires old snapshots and removes orphans. Bronze, ledgers and rejected rows are never touched.

It takes no lock. Its commits hold only if the table is as it found it, and it removes no file that is young enough
to belong to a running load.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import pairwise, takewhile
from pathlib import Path

from pyiceberg.exceptions import CommitFailedException
from pyiceberg.table import Table, update
from pyiceberg.table.refs import MAIN_BRANCH

from lakegate.errors import StaleCommit, UsageError
from lakegate.lake.catalog import Catalog
from lakegate.lake.failures import explained
from lakegate.lake.layout import WORKERS_FOLDER
from lakegate.lake.scratch import scratch_folder
from lakegate.lake.workspace import Workspace
from lakegate.proof.inventory import LedgeredTable, ledgered, ledgered_tables
from lakegate.upkeep import compaction, orphans

KEEP_DAYS = 30
ORPHAN_AGE = timedelta(days=3)
_ATTEMPTS = 3


@dataclass
class TableUpkeep:
    identifier: str
    files_compacted: int = 0
    files_written: int = 0
    snapshots_expired: int = 0
    orphans_removed: int = 0
    bytes_freed: int = 0
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Upkeep:
    tables: Sequence[TableUpkeep]
    staged_files_removed: int
    dry_run: bool


def maintain(
    workspace: Workspace,
    dataset: str | None = None,
    keep_days: float = KEEP_DAYS,
    dry_run: bool = False,
    now: datetime | None = None,
) -> Upkeep:
    """For one dataset, or all of the project's. A snapshot expires `keep_days` after it stopped being the current one.

    Ages are counted up to `now`.
    """
    if not 0 <= keep_days <= 36_500:
        raise UsageError(f"--keep-days {keep_days:g}: give a number of days from 0 to 36500.")
    store, done, staged = workspace.store, [], 0
    with explained():
        for found in [workspace.datasets.get(dataset)] if dataset else workspace.datasets.all():
            for table in ledgered_tables(workspace.catalog, found.namespace):
                done.append(_Keeper(workspace.catalog, TableUpkeep(table.identifier), dry_run, now).run(keep_days))
            old = (now or datetime.now(UTC)) - ORPHAN_AGE
            left = orphans.older_files(store, workspace.home(found).url(WORKERS_FOLDER, ""), old)
            staged += len(left)
            for url in () if dry_run else left:
                store.remove(url)
        if store.local and Path(store.root).is_dir() and not dry_run:
            with scratch_folder(Path(store.root)):  # making one clears those of killed loads
                pass
    return Upkeep(done, staged, dry_run)


@dataclass(frozen=True)
class _Keeper:
    catalog: Catalog
    report: TableUpkeep
    dry_run: bool
    now: datetime | None

    def run(self, keep_days: float) -> TableUpkeep:
        self._compact()
        now = self.now or datetime.now(UTC)
        expired = self._expire(now - timedelta(days=keep_days))
        self._remove_orphans(now - ORPHAN_AGE, expired)
        return self.report

    def _current(self) -> LedgeredTable:
        return ledgered(self.catalog, [self.report.identifier])[0]

    def _compact(self) -> None:
        report = self.report
        for _ in range(_ATTEMPTS):
            table = self._current()
            if obstacle := compaction.obstacle(table):
                report.notes.append(f"Not compacted: {obstacle}.")
                return
            groups = compaction.small_files(table)
            with suppress(StaleCommit):
                planned = sum(map(len, groups)), len(groups)
                counts = planned if self.dry_run or not groups else compaction.compact(self.catalog, table, groups)
                report.files_compacted, report.files_written = counts
                return
        report.notes.append("Not compacted: loads kept coming first.")

    def _expire(self, before: datetime) -> list[int]:
        for _ in range(_ATTEMPTS):
            table = self._current().table
            expired = _superseded(table, before)
            unchanged = update.AssertRefSnapshotId(ref=MAIN_BRANCH, snapshot_id=table.metadata.current_snapshot_id)
            # A ValueError says that a rival expired one of them first.
            with suppress(CommitFailedException, ValueError):
                if expired and not self.dry_run:
                    removal = update.RemoveSnapshotsUpdate.model_validate({"snapshot-ids": expired})
                    table.catalog.commit_table(table, (unchanged,), (removal,))
                self.report.snapshots_expired = len(expired)
                return expired
        self.report.notes.append("No snapshot expired: loads kept coming first.")
        return []

    def _remove_orphans(self, before: datetime, expired: Collection[int]) -> None:
        store = self.catalog.store
        files = orphans.table_files(store, self._current().table, before)
        # Read after the listing, so that whatever was committed meanwhile counts.
        table = self._current().table
        found = orphans.unreferenced(table, files, expired) if files else {}
        if other := orphans.other_tables_file(store, table, found):
            self.report.notes.append(
                f"No orphan removed: {other} belongs to another table in the same folder. If no other catalog uses "
                "this store, delete that file."
            )
            return
        self.report.orphans_removed, self.report.bytes_freed = len(found), sum(found.values())
        for url in () if self.dry_run else found:
            store.remove(url)


def _superseded(table: Table, before: datetime) -> list[int]:
    """The snapshots that a later one replaced before a time, and that no tag or branch names."""
    named = {ref.snapshot_id for ref in table.refs().values()}
    in_order = sorted(table.snapshots(), key=lambda snapshot: snapshot.sequence_number or 0)
    old = takewhile(lambda pair: pair[1].timestamp_ms <= before.timestamp() * 1000, pairwise(in_order))
    return [snapshot.snapshot_id for snapshot, _ in old if snapshot.snapshot_id not in named]
