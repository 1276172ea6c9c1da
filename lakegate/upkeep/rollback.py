"""Undoes loads with a new commit to each table that they touched."""

import difflib
import json
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

from lakegate.commit.definition import Definition
from lakegate.commit.ledger import Ledger
from lakegate.commit.live import LiveFiles
from lakegate.commit.other_writers import edited_elsewhere
from lakegate.contracts.columns import ColumnContract
from lakegate.contracts.files import Dataset
from lakegate.contracts.mistakes import validating
from lakegate.contracts.model import Contract, TableContract
from lakegate.errors import LakegateError, StaleCommit
from lakegate.lake.failures import explained
from lakegate.lake.layout import DatasetHome
from lakegate.lake.parts import DataPart
from lakegate.lake.workspace import Workspace
from lakegate.load.open_dataset import dropped_rows_path
from lakegate.load.run import new_load_id
from lakegate.load.views import Displayed
from lakegate.proof.inventory import LedgeredTable, ledgered_tables, require_unerased, with_followers
from lakegate.proof.past import expired_rows
from lakegate.upkeep.revisions import Revisions
from lakegate.upkeep.selection import with_companions
from lakegate.upkeep.targets import Targets, after_load, before_last_load, loads_undone, snapshot_with, undone_entries

_MARKER = "ledger/_rollback.json"
"""Has the id and targets of a rollback that is not finished."""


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


@explained()
def rollback(
    workspace: Workspace,
    name: str,
    to: str | None = None,
    confirm: Callable[[Rollback], bool] = lambda plan: True,
    announce: Callable[[Rollback], None] = lambda done: None,
    only: str | None = None,
) -> Rollback:
    """Undoes a dataset's last load or drop, or returns to the state after the load `to`, even if that was undone.

    A rollback counts as unfinished until `announce` has told the user. Until then, running it again finishes it and
    undoes no further load. With `only`, the other tables stay as they are.
    """
    dataset = workspace.datasets.named(name)
    home, tables = workspace.home(dataset), ledgered_tables(workspace.catalog, dataset.namespace, dropped=True)
    tables = with_followers(tables, [dataset.contract.root_of(only)] if only else [table.name for table in tables])
    targets = before_last_load(tables) if to is None else after_load(tables, to)
    interrupted = _unfinished(home, tables, None if to is None else targets)
    load_id, targets = interrupted or (new_load_id(), targets)
    if not targets:
        raise LakegateError(f"{dataset.namespace} has no load to undo. `lakegate history {dataset.name}` shows why.")
    work = [table for table in tables if table.name in targets and targets[table.name].path != table.ledger.last_load]
    summaries = [_summary(table, targets[table.name]) for table in work]
    contract = _reverted_contract(dataset, [(table, targets[table.name]) for table in work])
    plan = Rollback(dataset.namespace, load_id, summaries, _changed_lines(dataset, contract), bool(interrupted))
    if work and not confirm(plan):
        return plan
    with Revisions(workspace, dataset, load_id) as revisions:
        for table in work:
            _add(workspace, revisions, table, targets[table.name])
        try:
            with explained(), revisions.locked():
                paths = {name: ledger.path for name, ledger in targets.items()}
                home.store.write(home.url(_MARKER), json.dumps({"load_id": load_id, "targets": paths}).encode())
                warnings = revisions.commit(contract)
        except StaleCommit:
            advice = f"See `lakegate history {dataset.name}` before you try again."
            raise LakegateError(f"{dataset.namespace} changed while it was being rolled back. {advice}") from None
        except LakegateError as error:
            raise LakegateError(f"{error}\nThe rollback is not finished. Run it again to finish it.") from None
    announce(done := replace(plan, done=True, warnings=warnings))
    home.store.remove(home.url(_MARKER))
    return done


def _unfinished(home: DatasetHome, tables: list[LedgeredTable], wanted: Targets | None) -> tuple[str, Targets] | None:
    """The id and targets of an interrupted rollback, if it made the dataset's latest commit and is the one `wanted`."""
    if not tables or not home.store.exists(home.url(_MARKER)):
        return None
    marker = json.loads(home.store.read(home.url(_MARKER)))
    latest = max((table.commit for table in tables), key=lambda commit: commit.at)
    targets = {name: Ledger(home.store, path) for name, path in marker["targets"].items()}
    return (latest.load_id, targets) if latest.load_id == marker["load_id"] and wanted in (None, targets) else None


def _summary(table: LedgeredTable, target: Ledger) -> TableRollback:
    require_unerased(table.shown, table.ledger, target)
    snapshot, commit = snapshot_with(table, target), target.commit
    after = LiveFiles(table.table, snapshot).rows if snapshot else commit.rows_total if commit else 0
    undone, returns_to = loads_undone(table.ledger, target), commit.load_id if commit else None
    return TableRollback(table.name, table.shown, undone, returns_to, table.live.rows, after)


def _reverted_contract(dataset: Dataset, targets: Sequence[tuple[LedgeredTable, Ledger]]) -> Contract:
    """Columns, rules and layout go back, or the next load would bring the tables forward again. Other settings stay."""
    tables, dropped = dict(dataset.contract.tables), dict(dataset.contract.dropped)
    for table, target in targets:
        name = table.name
        giver, taker = (tables, dropped) if target.commit and target.commit.dropped == "table" else (dropped, tables)
        if name in giver:
            taker[name] = giver.pop(name)
        if target.commit and name in tables:
            drops = (commit.column for _, commit in table.ledger.standing() if commit.kind == "drop" and commit.column)
            unmasked = {column for dropped in drops for column in with_companions(dropped, tables[name])}
            tables[name] = _reverted(tables[name], target.contract, unmasked)
            where = f"After this rollback a gate of {name} in {dataset.shown_path} would be wrong"
            remedy = "Nothing was rolled back. Remove that gate, then run this again."
            with validating(where, remedy, error=LakegateError):
                TableContract.model_validate(tables[name].model_dump(exclude_defaults=True))
    return dataset.contract.model_copy(update={"tables": tables, "dropped": dropped})


def _reverted(now: TableContract, then: TableContract, unmasked: Collection[str]) -> TableContract:
    """A mask stays, or the next load would store plain values. Only those that `drop` set are `unmasked`."""
    masked = {name: column for name, column in now.columns.items() if column.mask and name not in unmasked}

    def column(name: str, old: ColumnContract) -> ColumnContract:
        new = now.columns.get(name)
        # Only people write these.
        return old.model_copy(update={"description": new.description, "aliases": new.aliases}) if new else old

    columns = {name: column(name, old) for name, old in then.columns.items()} | masked
    key = then.key if any(name in now.columns and name not in columns for name in now.key) else now.key
    layout = {name: getattr(then, name) for name in ("partition_by", "sort_by", "unpivot", "where")} | {"key": key}
    layout |= {"parent": then.parent} if now.parent and then.parent else {}
    return now.model_copy(update={"columns": columns, **layout})


def _changed_lines(dataset: Dataset, contract: Contract) -> list[str]:
    before, after = (dataset.render(version).splitlines() for version in (dataset.contract, contract))
    return [line for line in list(difflib.unified_diff(before, after, n=0))[2:] if line[0] in "+-"]


def _add(workspace: Workspace, revisions: Revisions, table: LedgeredTable, target: Ledger) -> None:
    snapshot, commit = snapshot_with(table, target), target.commit
    definition, parts, staged = table.definition, list[DataPart](), list[DataPart]()
    emptied: dict[str, Any] = {"mask_key": None, "filled": (), "dropped": None, "tombstones": ()}
    emptied["dropped_rows"] = dropped_rows_path(workspace.home(revisions.dataset), table.name, target)
    if snapshot and commit:
        then, parts = target.contract, LiveFiles(table.table, snapshot).parts
        schema = table.table.schemas()[commit.schema_id if snapshot.schema_id is None else snapshot.schema_id]
        definition = Definition(schema, then.partition_fields, then.sort_by).following(table.table, table.commit)
    elif commit:
        definition, staged = expired_rows(workspace, table, target, revisions.folder)
    revisions.add(
        table,
        definition,
        parts,
        staged,
        base=target,
        entries=undone_entries(table.ledger, target),
        edited=bool(snapshot and edited_elsewhere(table.table, snapshot)),
        kind="rollback",
        restores=target.path,
        undoes=loads_undone(table.ledger, target),
        **({} if commit else emptied),
    )
