"""Undoes loads with a new commit to each table that they touched."""

import difflib
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from lakegate.commit.definition import Definition
from lakegate.commit.entries import Commit, commit_time
from lakegate.commit.journal import Journal, logged_events
from lakegate.commit.ledger import Ledger
from lakegate.commit.live import LiveFiles
from lakegate.commit.other_writers import edited_elsewhere
from lakegate.commit.rivals import unrivalled
from lakegate.commit.snapshot import PendingCommit, commit_all
from lakegate.contracts.files import Dataset
from lakegate.contracts.model import Contract, TableContract
from lakegate.errors import LakegateError, StaleCommit
from lakegate.lake.catalog import COMMITTED_APART
from lakegate.lake.failures import explained
from lakegate.lake.parts import DataPart
from lakegate.lake.workspace import Workspace
from lakegate.load.run import new_load_id
from lakegate.load.views import Displayed
from lakegate.proof.inventory import LedgeredTable, ledgered_tables
from lakegate.upkeep.reverting import reverted_contract, undone_entries
from lakegate.upkeep.targets import (
    Targets,
    after_load,
    before_last_load,
    loads_undone,
    mark_finished,
    mark_unfinished,
    snapshot_with,
    unfinished,
)


@dataclass(frozen=True)
class TableRollback:
    name: str
    identifier: str
    undoes: tuple[str, ...]
    returns_to: str | None
    """The id of a load, or None if the table is left empty."""
    rows_before: int
    rows_after: int


@dataclass(frozen=True, repr=False)
class Rollback(Displayed):
    namespace: str
    load_id: str
    """The id of the rollback itself, as the history shows it."""
    tables: Sequence[TableRollback]
    contract_changes: Sequence[str]
    """Lines that are removed from the contract (-) and added to it (+)."""
    resumed: bool = False
    """It finishes a rollback that was interrupted."""
    done: bool = False
    warnings: Sequence[str] = ()


@dataclass(frozen=True)
class _Restoration:
    table: LedgeredTable
    target: Ledger
    definition: Definition
    parts: Sequence[DataPart]
    edited: bool
    summary: TableRollback


@explained()
def rollback(
    workspace: Workspace,
    name: str,
    to: str | None = None,
    confirm: Callable[[Rollback], bool] = lambda plan: True,
    announce: Callable[[Rollback], None] = lambda done: None,
    only: str | None = None,
) -> Rollback:
    """Undoes a dataset's last load, or returns to the state after the load `to`, even if that load was undone.

    A rollback counts as unfinished until `announce` has told the user. Until then, running it again finishes it and
    undoes no further load. With `only`, the other tables stay as they are.
    """
    dataset = workspace.datasets.named(name)
    home, tables = workspace.home(dataset), ledgered_tables(workspace.catalog, dataset.namespace)
    tables = [table for table in tables if only in (None, table.name)]
    targets = before_last_load(tables) if to is None else after_load(tables, to)
    interrupted = unfinished(home, tables, None if to is None else targets)
    load_id, targets = interrupted or (new_load_id(), targets)
    if not targets:
        raise LakegateError(f"{dataset.namespace} has no load to undo. `lakegate history {dataset.name}` shows why.")
    work = [
        _plan(t, targets[t.name]) for t in tables if t.name in targets and targets[t.name].path != t.ledger.last_load
    ]
    contract = reverted_contract(dataset, {one.table.name: one.target for one in work})
    changes = _changed_lines(dataset, contract)
    plan = Rollback(dataset.namespace, load_id, [one.summary for one in work], changes, bool(interrupted))
    if work and not confirm(plan):
        return plan
    try:
        with explained():
            apart = bool(work) and not _apply(workspace, dataset, contract, load_id, work, targets)
            _log(workspace, dataset, load_id)
    except (StaleCommit, LakegateError) as error:
        cause = f"{dataset.namespace} changed meanwhile." if isinstance(error, StaleCommit) else str(error)
        raise LakegateError(f"{cause}\nThe rollback is not finished. Run it again to finish it.") from None
    announce(done := replace(plan, done=True, warnings=[COMMITTED_APART] if apart else []))
    mark_finished(home)
    return done


def _plan(table: LedgeredTable, target: Ledger) -> _Restoration:
    snapshot, commit = snapshot_with(table, target), target.commit
    definition, parts = Definition.of(table.table), []
    if snapshot and commit:
        then, files = TableContract.model_validate(commit.contract), LiveFiles(table.table, snapshot)
        schema = table.table.schemas()[commit.schema_id if snapshot.schema_id is None else snapshot.schema_id]
        definition, parts = Definition(schema, then.partition_fields, then.sort_by), files.parts
        definition = definition.following(table.table, table.commit)
    rows = LiveFiles(table.table).rows, sum(part.rows for part in parts)
    undone = loads_undone(table.ledger, target)
    summary = TableRollback(table.name, table.identifier, undone, commit.load_id if commit else None, *rows)
    edited = bool(snapshot and edited_elsewhere(table.table, snapshot))
    return _Restoration(table, target, definition, parts, edited, summary)


def _changed_lines(dataset: Dataset, contract: Contract) -> list[str]:
    before, after = (dataset.render(version).splitlines() for version in (dataset.contract, contract))
    return [line for line in list(difflib.unified_diff(before, after, n=0))[2:] if line[0] in "+-"]


def _apply(
    workspace: Workspace,
    dataset: Dataset,
    contract: Contract,
    load_id: str,
    work: Sequence[_Restoration],
    targets: Targets,
) -> bool:
    """Whether the tables were committed together."""
    home = workspace.home(dataset)
    with ExitStack() as stack:
        commits = [_prepare(workspace, dataset, load_id, one, stack) for one in work]
        stack.enter_context(unrivalled(workspace, dataset, {one.table.identifier: one.table.table for one in work}))
        mark_unfinished(home, load_id, targets)
        Journal(home, dataset, load_id, workspace.user).keep_configuration(dataset.save(contract), {})
        return commit_all(commits)


def _log(workspace: Workspace, dataset: Dataset, load_id: str) -> None:
    """Reads the commits and the log back, since an interrupted run may have written some of each."""
    home = workspace.home(dataset)
    logged = {event["table"] for event in logged_events(home) if event["load_id"] == load_id}
    journal = Journal(home, dataset, load_id, workspace.user)
    for table in ledgered_tables(workspace.catalog, dataset.namespace):
        if table.commit.load_id == load_id and table.name not in logged:
            journal.rolled_back(table.name, table.commit.undoes, table.commit.rows_total)


def _prepare(
    workspace: Workspace, dataset: Dataset, load_id: str, one: _Restoration, stack: ExitStack
) -> PendingCommit:
    table, live = one.table, LiveFiles(one.table.table)
    pending = PendingCommit(workspace.catalog, table.identifier, live, one.definition)
    stack.callback(pending.discard)
    staying = {(part.url, part.deleted) for part in live.parts} & {(part.url, part.deleted) for part in one.parts}
    added = pending.restore([part for part in one.parts if (part.url, part.deleted) not in staying])

    then = one.target.commit
    record = Commit(
        kind="rollback",
        load_id=load_id,
        at=commit_time(table.commit),
        snapshot_id=pending.snapshot_id,
        schema_id=pending.schema_id,
        rows_total=one.summary.rows_after,
        contract=(then or table.commit).contract,
        read_with=then.read_with if then else {},
        filled=then.filled if then else (),
        restores=one.target.path,
        undoes=one.summary.undoes,
    )
    folder = workspace.home(dataset).path("ledger", table.name)
    ledger = table.ledger.extended(folder, record, undone_entries(table.ledger, one.target), base=one.target)
    assert ledger.path
    removed = {part.url for part in live.parts if (part.url, part.deleted) not in staying}
    pending.prepare(added, removed, ledger.path, load_id, edited=one.edited)
    return pending
