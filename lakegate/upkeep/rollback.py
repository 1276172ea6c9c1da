"""Takes loads back with a new commit to each table that they touched."""

import difflib
import uuid
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from lakegate.commit.definition import Definition
from lakegate.commit.entries import Commit, commit_time
from lakegate.commit.journal import Journal
from lakegate.commit.ledger import Ledger
from lakegate.commit.live import LiveFiles
from lakegate.commit.rivals import unrivalled
from lakegate.commit.snapshot import PendingCommit
from lakegate.contracts.files import Dataset
from lakegate.contracts.model import Contract, TableContract
from lakegate.errors import LakegateError, StaleCommit
from lakegate.lake.failures import explained
from lakegate.lake.parts import DataPart
from lakegate.lake.scratch import scratch_folder
from lakegate.lake.store import Store, is_local
from lakegate.lake.workspace import Workspace
from lakegate.load.resuming import read_marker, unmark
from lakegate.load.run import new_load_id
from lakegate.proof.inventory import LedgeredTable, ledgered_tables
from lakegate.upkeep.reverting import reverted_contract, undone_entries
from lakegate.upkeep.targets import after_load, before_last_load, loads_undone, snapshot_with


@dataclass(frozen=True)
class TableRollback:
    name: str
    identifier: str
    undoes: tuple[str, ...]
    returns_to: str | None
    """A load; None where the table is left empty."""
    rows_before: int
    rows_after: int


@dataclass(frozen=True)
class Rollback:
    namespace: str
    load_id: str
    """The rollback's own place in the history."""
    tables: Sequence[TableRollback]
    contract_changes: Sequence[str]
    """Lines of the contract that go (-) and come (+)."""
    done: bool = False


@dataclass(frozen=True)
class _Restoration:
    table: LedgeredTable
    target: Ledger
    definition: Definition
    parts: Sequence[DataPart]
    summary: TableRollback


def rollback(
    workspace: Workspace, dataset: str, to: str | None = None, confirm: Callable[[Rollback], bool] | None = None
) -> Rollback:
    """Undoes the last load that stands, or returns to the state after the load `to`, even if that was undone.

    `confirm` is shown what would change. A rollback that was cut short is finished by running it again.
    """
    with explained():
        found = workspace.datasets.get(dataset)
        tables = ledgered_tables(workspace.catalog, found.namespace)
        targets = before_last_load(tables) if to is None else after_load(tables, to)
        if not targets:
            raise LakegateError(f"{found.namespace} has no load to undo. `lakegate history {found.name}` shows why.")
        work = [_plan(t, targets[t.name]) for t in tables if targets[t.name].path != t.ledger.last_load]
        contract = reverted_contract(found, {one.table.name: one.target for one in work})
        plan = Rollback(found.namespace, new_load_id(), [one.summary for one in work], _changed_lines(found, contract))
        if work and confirm and not confirm(plan):
            return plan
        if work:
            _apply(workspace, found, contract, plan.load_id, work)
        return replace(plan, done=True)


def _plan(table: LedgeredTable, target: Ledger) -> _Restoration:
    snapshot, commit = snapshot_with(table, target), target.commit
    definition, parts = Definition.of(table.table), []
    if snapshot and commit:
        then, files = TableContract.model_validate(commit.contract), LiveFiles(table.table, snapshot)
        schema = table.table.schemas()[commit.schema_id if snapshot.schema_id is None else snapshot.schema_id]
        definition, parts = Definition(schema, then.partition_fields, then.sort_by), files.parts
        if files.spec_ids - {definition.spec_in(table.table.metadata).spec_id}:
            raise LakegateError(f"Another program repartitioned {table.identifier}. Roll it back with that program.")
    rows = LiveFiles(table.table).rows, sum(part.rows for part in parts)
    undone = loads_undone(table.ledger, target)
    summary = TableRollback(table.name, table.identifier, undone, commit.load_id if commit else None, *rows)
    return _Restoration(table, target, definition, parts, summary)


def _changed_lines(dataset: Dataset, contract: Contract) -> list[str]:
    before, after = (dataset.render(version).splitlines() for version in (dataset.contract, contract))
    return [line for line in list(difflib.unified_diff(before, after, n=0))[2:] if line[0] in "+-"]


def _apply(
    workspace: Workspace, dataset: Dataset, contract: Contract, load_id: str, work: Sequence[_Restoration]
) -> None:
    home, finished = workspace.home(dataset), []
    journal = Journal(home, dataset, load_id, workspace.user)
    try:
        with explained(), ExitStack() as stack:
            commits = [_prepare(workspace, dataset, load_id, one, stack) for one in work]
            stack.enter_context(unrivalled(workspace, dataset, {one.table.identifier: one.table.table for one in work}))
            if marker := read_marker(home):  # a half-finished load is not to be resumed after this
                unmark(home, marker.load_id)
            # The contract first: once the last table is back, a second run would undo one more load.
            journal.keep_configuration(dataset.save(contract), {})
            for one, pending in zip(work, commits, strict=True):
                pending.publish()
                finished.append(one.table.name)
                journal.rolled_back(one.table.name, one.summary.undoes, one.summary.rows_after)
    except (StaleCommit, LakegateError) as error:
        cause = f"{dataset.namespace} changed meanwhile." if isinstance(error, StaleCommit) else str(error)
        state = f"Rolled back before that: {', '.join(finished)}." if finished else "No table was rolled back."
        raise LakegateError(f"{cause}\n{state} See `lakegate history {dataset.name}` before you try again.") from None


def _prepare(
    workspace: Workspace, dataset: Dataset, load_id: str, one: _Restoration, stack: ExitStack
) -> PendingCommit:
    table, live = one.table, LiveFiles(one.table.table)
    pending = PendingCommit(workspace.catalog, table.identifier, live, one.definition)
    stack.callback(pending.discard)
    held = {part.url for part in live.parts}
    added = _copies(workspace.store, pending, [part for part in one.parts if part.url not in held])

    assert table.ledger.commit
    then = one.target.commit
    record = Commit(
        kind="rollback",
        load_id=load_id,
        at=commit_time(table.ledger.commit),
        snapshot_id=pending.snapshot_id,
        schema_id=pending.schema_id,
        rows_total=one.summary.rows_after,
        contract=(then or table.ledger.commit).contract,
        read_with=then.read_with if then else {},
        filled=then.filled if then else (),
        restores=one.target.path,
        undoes=one.summary.undoes,
    )
    folder = workspace.home(dataset).path("ledger", table.name)
    ledger = table.ledger.extended(folder, record, undone_entries(table.ledger, one.target), base=one.target)
    assert ledger.path
    pending.prepare(added, held - {part.url for part in one.parts}, ledger.path, load_id)
    return pending


def _copies(store: Store, pending: PendingCommit, parts: Sequence[DataPart]) -> list[DataPart]:
    """Files come back under new names: whoever expires the snapshot that removed one may delete it."""
    adopted = pending.adopt([part for part in parts if not is_local(part.url)])
    if local := [part for part in parts if is_local(part.url)]:
        with scratch_folder(Path(store.root) if store.local else None) as folder:
            copies = [replace(part, url=str(folder / uuid.uuid4().hex)) for part in local]
            for part, copy in zip(local, copies, strict=True):
                store.download(part.url, Path(copy.url))
            adopted += pending.adopt(copies)
    return adopted
