"""Makes a load that passed its gates real: the contract first, then one commit a table."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime

from lakegate.commit.snapshot import PendingCommit, StaleCommit
from lakegate.contracts.model import Contract
from lakegate.engine.judging import JudgedTable
from lakegate.engine.planning import PlannedLoad, needs_reload, reading_of
from lakegate.engine.report import TableReport
from lakegate.lake.layout import DatasetHome
from lakegate.lake.scratch import locked
from lakegate.ledger.entries import Commit
from lakegate.workspace import Workspace
from lakegate.yaml_files import read_yaml_text


def contract_after(planned: PlannedLoad, tables: Sequence[JudgedTable]) -> Contract:
    contract = planned.subject.dataset.contract
    settled = {table.staged.load.name: table.contract for table in tables if table.staged.load.has_work}
    merged = contract.tables | settled
    order = (
        planned.intake.date_order if any(table.dated_by_path for table in merged.values()) else contract.path_date_order
    )
    return contract.model_copy(update={"tables": merged, "path_date_order": order})


@contextmanager
def unrivalled(workspace: Workspace, planned: PlannedLoad) -> Iterator[None]:
    """Keeps this machine's other loads from committing, having checked that none did since the plan.

    A load on another machine is caught by the commit itself.
    """
    dataset = planned.subject.dataset
    with locked(workspace.folder):
        if read_yaml_text(dataset.path) != dataset.text:
            raise StaleCommit(dataset.shown_path)
        for load in planned.tables:
            now, then = workspace.catalog.table(load.identifier), load.live.table
            if (now and now.metadata_location) != (then and then.metadata_location):
                raise StaleCommit(load.identifier)
        yield


def commit_table(workspace: Workspace, home: DatasetHome, load_id: str, table: JudgedTable) -> TableReport:
    load, changes, store = table.staged.load, table.changes, workspace.store
    report = table.report("loaded")
    pending = PendingCommit(workspace.catalog, load.identifier, load.live, table.staged.definition)
    added = pending.adopt([*changes.rewritten, *changes.incoming])

    staged_rejects = {url for tally in table.tallies.values() for url in tally.rejects}
    rejects = {url: home.path("rejects", load.name, url.rpartition("/")[2]) for url in staged_rejects}
    store.place([(url, store.url(path)) for url, path in rejects.items()])
    entries = [entry._replace(rejects=tuple(rejects[url] for url in entry.rejects)) for entry in changes.entries]

    record = _record(table, load_id, pending)
    ledger = load.ledger.extended(home.path("ledger", load.name), record, [*changes.reduced, *entries])
    assert ledger.path
    committed = pending.publish(added, changes.removed, ledger.path, load_id)
    return replace(
        report,
        metadata_location=committed.metadata_location,
        snapshot_id=pending.snapshot_id,
        ledger=store.url(ledger.path),
    )


def _record(table: JudgedTable, load_id: str, pending: PendingCommit) -> Commit:
    load, contract, before = table.staged.load, table.contract, table.staged.load.ledger.commit
    reread = {entry.number for entry in (*table.staged.carried, *(e for step in load.steps for e in step.retires))}
    all_current = load.replaces_everything or all(entry.number in reread for entry in load.ledger.held)
    stale = before is not None and needs_reload(load) and not all_current
    filled = {name for name in contract.columns if table.nulls[name] < table.changes.counts.rows_written}
    return Commit(
        load_id=load_id,
        at=datetime.now(UTC).isoformat(timespec="seconds"),
        snapshot_id=pending.snapshot_id,
        schema_id=pending.schema_id,
        counts=table.changes.counts,
        files=len(table.tallies),
        reloaded=any(step.action == "reload" for step in load.steps),
        contract=contract.model_dump(mode="json", exclude_defaults=True),
        read_with=before.read_with if before and stale else reading_of(contract.reader, contract.columns),
        filled=tuple(sorted(filled.union(before.filled if before else ()))),
    )
