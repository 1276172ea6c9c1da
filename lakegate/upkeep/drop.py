"""Removes a dataset, a table, a column, some files or some rows, with a commit that a rollback can undo."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

from pyiceberg.schema import Schema

from lakegate.commit.entries import Counts
from lakegate.commit.rivals import blaming_rivals
from lakegate.contracts.model import TableContract
from lakegate.errors import LakegateError
from lakegate.lake.failures import explained
from lakegate.lake.workspace import Workspace
from lakegate.load.list_planning import with_lists
from lakegate.load.planning import PlannedCommit
from lakegate.load.recording import Recorder
from lakegate.load.report import LoadRefused
from lakegate.load.request import Observer
from lakegate.load.run import new_load_id
from lakegate.load.stages import carry_out
from lakegate.load.table_planning import plan_held
from lakegate.load.views import Displayed
from lakegate.proof.from_bronze import FromBronze
from lakegate.proof.inventory import LedgeredTable
from lakegate.upkeep.drop_rows import FoundRows, drop_rows, find_rows
from lakegate.upkeep.purge import purge, tags_ended, unreached
from lakegate.upkeep.referring import referring_to
from lakegate.upkeep.revisions import Revisions, despite_rivals
from lakegate.upkeep.selection import DropRequest, DropSelection, select


@dataclass(frozen=True)
class TableDrop:
    identifier: str
    rows: int
    """Those that go, or that lose the column."""
    files: Sequence[str]


@dataclass(frozen=True, repr=False)
class Drop(Displayed):
    namespace: str
    what: str
    purge: bool
    tables: Sequence[TableDrop]
    unreached: Sequence[str] = ()
    """Where the values may still be after a purge."""
    tags_ended: Sequence[str] = ()
    notes: Sequence[str] = ()
    """What follows from a drop of rows."""
    warnings: Sequence[str] = ()
    done: bool = False


@explained()
def drop(workspace: Workspace, request: DropRequest, confirm: Callable[[Drop], bool] = lambda plan: True) -> Drop:
    """If it is interrupted, running it again does what is left."""
    selected = partial(select, workspace, request)
    first = selected()
    if request.where:
        return _drop_where(workspace, selected, first, confirm)
    if not confirm(plan := _plan(workspace, first, [_summary(first, table) for table in first.tables])):
        return plan
    remove = _drop_files if request.file else _drop_column if request.column else _drop_tables
    warnings = despite_rivals(lambda: remove(workspace, selected()))
    if request.purging:
        warnings += despite_rivals(lambda: purge(workspace, selected()))
    return replace(plan, warnings=warnings, done=True)


def _plan(workspace: Workspace, selection: DropSelection, tables: Sequence[TableDrop]) -> Drop:
    of_purge = (unreached(workspace, selection), tags_ended(workspace, selection)) if selection.purging else ((), ())
    return Drop(selection.dataset.namespace, selection.what, selection.purging, tables, *of_purge)


def _summary(selection: DropSelection, table: LedgeredTable) -> TableDrop:
    entries = [entry for entry in selection.entries_of(table) if selection.concerns(entry) and not entry.purged]
    rows = sum(entry.rows_held for entry in entries) if selection.file else table.live.rows
    return TableDrop(table.shown, rows, list(dict.fromkeys(entry.unit.shown for entry in entries)))


def _drop_where(
    workspace: Workspace, selected: Callable[[], DropSelection], first: DropSelection, confirm: Callable[[Drop], bool]
) -> Drop:
    """Finding the rows reads all the table's files, so it is done again only if a rival commits first."""
    selections, plans = chain([first], iter(selected, None)), list[Drop]()

    def attempt() -> tuple[FoundRows, list[str] | None]:
        selection = next(selections)
        with selection.opened(workspace) as opened, blaming_rivals(workspace, selection.dataset, selection.seen):
            found = find_rows(opened, selection)
            files = [entry.unit.shown for entry, one in found.files.items() if any(one.lines) or one.is_obscure]
            table = TableDrop(found.table.shown, found.held.struck.total(), list(dict.fromkeys(files)))
            notes = [*found.matches.consequences(), *referring_to(workspace, table.identifier)]
            lists = [TableDrop(one.table.shown, one.held.struck.total(), ()) for one in found.lists]
            plans.append(replace(_plan(workspace, selection, [table, *lists]), notes=notes))
            return found, drop_rows(found, selection) if plans[1:] or confirm(plans[0]) else None

    found, warnings = despite_rivals(attempt)
    if warnings is None:
        return plans[-1]
    if first.purging:
        warnings += despite_rivals(lambda: purge(workspace, selected(), found))
    return replace(plans[-1], warnings=warnings, done=True)


def _drop_files(workspace: Workspace, selection: DropSelection) -> list[str]:
    """Each table's write mode says what follows from the files' going, and its gates judge the rows that come back."""
    tables = [table for table in selection.tables if not (table.commit.follows or table.commit.dropped == "table")]
    recorder = Recorder(new_load_id())
    with selection.opened(workspace) as opened:
        loads = with_lists(opened, [plan_held(opened, table.name, selection.concerns) for table in tables])
        recorder.open_journal(planned := PlannedCommit(opened, Observer(), recorder.load_id, loads))
        try:
            report = carry_out(planned, recorder)
        except BaseException as error:
            recorder.fail(str(error) if isinstance(error, LakegateError) else f"Interrupted ({type(error).__name__}).")
            raise
    if not report.success:
        raise LoadRefused(report)
    return list(report.warnings)


def _drop_tables(workspace: Workspace, selection: DropSelection) -> list[str]:
    dataset = selection.dataset
    tables, dropped = dict(dataset.contract.tables), dict(dataset.contract.dropped)
    for name in (name for table in selection.tables for name in dataset.contract.descendants(table.name)):
        dropped[name] = tables.pop(name, dataset.contract.tables[name])  # it may not be loaded yet
    with Revisions(workspace, dataset) as revisions:
        for table in selection.tables:
            if not table.commit.history_of:
                dropped[table.name] = tables.pop(table.name, dropped.get(table.name, table.contract))
            if table.commit.dropped != "table":
                entries, counts = [entry.as_dropped() for entry in table.given], Counts(rows_replaced=table.live.rows)
                facts: dict[str, Any] = {
                    "kind": "drop",
                    "dropped": "table",
                    "column": None,
                    "counts": counts,
                    "tombstones": (),
                }
                revisions.add(table, table.definition, entries=entries, **facts)
        with revisions.locked():
            return revisions.commit(dataset.contract.model_copy(update={"tables": tables, "dropped": dropped}))


def _drop_column(workspace: Workspace, selection: DropSelection) -> list[str]:
    """Only the schema changes. The values stay in the data files, where no reader sees them, until a purge."""
    dataset, ledgers = selection.dataset, {table.name: table.ledger for table in selection.tables}
    blocks = {"tables": dict(dataset.contract.tables), "dropped": dict(dataset.contract.dropped)}
    with Revisions(workspace, dataset) as revisions:
        for table in sorted(selection.tables, key=lambda table: bool(table.commit.history_of)):
            definition, facts, columns = table.definition, selection.facts(table, "drop"), selection.columns_of(table)
            for block in (block for block in blocks.values() if table.name in block):
                block[table.name] = _without(block[table.name], columns, table)
            fields = [field for field in definition.schema.fields if field.name not in columns]
            if len(fields) == len(definition.schema.fields):
                continue
            if main := table.commit.history_of:  # versions that differed only in this column become one
                history = FromBronze(workspace, dataset, main, ledgers[main], table.table)
                definition, staged = history.history(revisions.folder)
                revisions.add(table, definition, staged=staged, **facts)
            else:
                definition = replace(definition, schema=Schema(*fields), sets_spec=False, sets_order=False)
                contract = _without(table.contract, columns, table).model_dump(mode="json", exclude_defaults=True)
                ledgers[table.name] = revisions.add(table, definition, table.live.parts, contract=contract, **facts)
        with revisions.locked():
            return revisions.commit(dataset.contract.model_copy(update=blocks))


def _without(contract: TableContract, columns: Sequence[str], table: LedgeredTable) -> TableContract:
    """They stay in the contract with `mask: drop`, so that later files may have them and they are not loaded."""
    known, dropped = table.contract.columns | contract.columns, {"mask": "drop", "required": False}
    masked = {name: known[name].model_copy(update=dropped) for name in columns if name in known}
    return contract.model_copy(update={"columns": contract.columns | masked})
