"""Makes a load that passed its gates real: its files first, then the contract, then one commit a table.

All that takes time or space comes before the first commit, so a full disk or a lost store seldom parts the tables.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace

from lakegate.commit.entries import Commit, commit_time
from lakegate.commit.journal import Journal
from lakegate.commit.ledger import Ledger
from lakegate.commit.rivals import Seen, unrivalled
from lakegate.commit.snapshot import PendingCommit
from lakegate.contracts.files import Dataset
from lakegate.contracts.model import Contract
from lakegate.contracts.yaml_files import read_yaml_text
from lakegate.durable import write_atomically
from lakegate.lake.workspace import Workspace
from lakegate.load.judging import JudgedTable
from lakegate.load.planning import PlannedLoad, needs_reload, reading_of
from lakegate.load.report import TableReport
from lakegate.load.request import Observer
from lakegate.load.resuming import mark_committing, unmark
from lakegate.sources.bronze import Bronze


def contract_after(planned: PlannedLoad, tables: Sequence[JudgedTable]) -> Contract:
    contract = planned.feed.dataset.contract
    settled = {table.staged.load.name: table.contract for table in tables if table.staged.load.has_work}
    merged = contract.tables | settled
    order = (
        planned.intake.date_order if any(table.dated_by_path for table in merged.values()) else contract.path_date_order
    )
    return contract.model_copy(update={"tables": merged, "path_date_order": order})


def tables_seen(planned: PlannedLoad) -> Seen:
    return {load.identifier: load.live.table for load in planned.tables}


@dataclass(frozen=True)
class Publisher:
    workspace: Workspace
    planned: PlannedLoad
    bronze: Bronze
    journal: Journal
    observer: Observer

    def publish(self, tables: Sequence[JudgedTable], reports: dict[str, TableReport]) -> None:
        """Each table's report goes into `reports` as it commits, so that a later failure cannot hide it."""
        planned, home, schema_files = self.planned, self.bronze.home, self.planned.intake.schema_files
        self.observer.stage("bronze")
        given = (entry.unit for table in tables for entry in table.changes.entries if entry.state != "declined")
        self.bronze.keep([*schema_files, *given])
        with ExitStack() as stack:
            prepared = [(table, *self._prepare(table, stack)) for table in tables]
            stack.enter_context(unrivalled(self.workspace, planned.feed.dataset, tables_seen(planned)))
            self.observer.stage("contract")
            commits = [pending for _, pending, _ in prepared]
            dataset = stack.enter_context(self._announced(tables, commits))
            for table, pending, ledger in prepared:
                name = table.staged.load.name
                self.observer.stage("commit", name)
                location = pending.publish().metadata_location
                assert ledger.path and ledger.commit
                reports[name] = replace(
                    table.report("loaded"),
                    metadata_location=location,
                    snapshot_id=pending.snapshot_id,
                    ledger=home.store.url(ledger.path),
                )
                self.observer.stage("records", name)
                if pending is commits[0]:
                    self.journal.keep_configuration(dataset, {u.name: self.bronze.path(u) for u in schema_files})
                self.journal.complete(name, ledger.commit)
            unmark(home, planned.load_id)

    def _prepare(self, table: JudgedTable, stack: ExitStack) -> tuple[PendingCommit, Ledger]:
        """Writes all that the table's commit refers to."""
        load, changes, load_id = table.staged.load, table.changes, self.planned.load_id
        home, store = self.bronze.home, self.workspace.store
        pending = PendingCommit(self.workspace.catalog, load.identifier, load.live, table.staged.definition)
        stack.callback(pending.discard)
        added = pending.adopt([*changes.rewritten, *changes.incoming])

        staged_rejects = {url for counts in table.file_counts.values() for url in counts.rejects}
        rejects = {url: home.path("rejects", load.name, url.rpartition("/")[2]) for url in staged_rejects}
        store.place([(url, store.url(path)) for url, path in rejects.items()])
        entries = [entry._replace(rejects=tuple(rejects[url] for url in entry.rejects)) for entry in changes.entries]

        record = _record(table, load_id, pending)
        ledger = load.ledger.extended(home.path("ledger", load.name), record, [*changes.reduced, *entries])
        assert ledger.path and ledger.commit  # read back now, while a failure still commits nothing
        pending.prepare(added, changes.removed, ledger.path, load_id)
        return pending, ledger

    @contextmanager
    def _announced(self, tables: Sequence[JudgedTable], commits: Sequence[PendingCommit]) -> Iterator[Dataset]:
        """Saves the contract and marks the load as committing. Both are taken back if no table follows them."""
        planned, before = self.planned, self.planned.feed.dataset
        fresh = mark_committing(self.bronze.home, planned.load_id, [table.staged.load for table in tables])
        try:
            yield before.save(contract_after(planned, tables))
        except BaseException:
            if not any(pending.may_have_landed for pending in commits):
                with suppress(Exception):  # the first failure is the one to report
                    _put_back(before)
                    if fresh:
                        unmark(self.bronze.home, planned.load_id)
            raise


def _put_back(dataset: Dataset) -> None:
    if dataset.text is None:
        dataset.path.unlink(missing_ok=True)
    elif read_yaml_text(dataset.path) != dataset.text:
        write_atomically(dataset.path, dataset.text.encode())


def _record(table: JudgedTable, load_id: str, pending: PendingCommit) -> Commit:
    load, contract, before = table.staged.load, table.contract, table.staged.load.ledger.commit
    reread = {entry.number for entry in (*table.staged.carried, *(e for step in load.steps for e in step.retires))}
    all_current = load.replaces_everything or all(entry.number in reread for entry in load.ledger.held)
    stale = before is not None and needs_reload(load) and not all_current
    filled = {name for name in contract.columns if table.nulls[name] < table.changes.counts.rows_written}
    return Commit(
        load_id=load_id,
        at=commit_time(before),
        snapshot_id=pending.snapshot_id,
        schema_id=pending.schema_id,
        counts=table.changes.counts,
        rows_total=load.live.rows + table.changes.counts.rows_written - table.changes.counts.rows_replaced,
        files=len(table.file_counts),
        reloaded=any(step.action == "reload" for step in load.steps),
        contract=contract.model_dump(mode="json", exclude_defaults=True),
        read_with=before.read_with if before and stale else reading_of(contract.reader, contract.columns),
        filled=tuple(sorted(filled.union(before.filled if before else ()))),
    )
