"""Plans a load: which files go where, and what a sample says about their columns."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import pyarrow as pa
from pyiceberg.table import Table

from lakegate.commit.decisions import Rules, Step, decide
from lakegate.commit.ledger import Ledger
from lakegate.commit.live import LiveFiles
from lakegate.contracts.model import ColumnContract, PartitionField, TableContract
from lakegate.contracts.names import fold
from lakegate.contracts.types import spell
from lakegate.errors import UsageError
from lakegate.lake.workspace import Workspace
from lakegate.load.drafting import drafted_layout, spread, start_draft, with_table_columns, without_key
from lakegate.load.feed import Feed
from lakegate.load.intake import Intake, selected_tables, take_in
from lakegate.load.report import FileReport, Plan, TablePlan
from lakegate.load.request import LoadRequest, policies_for
from lakegate.load.resuming import resume
from lakegate.load.table_load import TableLoad
from lakegate.readers.chunks import DeclaredTable
from lakegate.sources.bronze import Bronze
from lakegate.sources.discovery import Candidate
from lakegate.sources.listing import Listing
from lakegate.sources.opening import Opener
from lakegate.sources.units import Unit

_READING_SETTINGS = {"aliases", "date_order", "decimal_mark", "format", "guessed", "type"}


@dataclass(frozen=True)
class PlannedLoad:
    feed: Feed
    load_id: str
    intake: Intake
    tables: list[TableLoad]
    plan: Plan


def plan_load(
    workspace: Workspace, feed: Feed, request: LoadRequest, listing: Listing, bronze: Bronze, load_id: str
) -> PlannedLoad:
    dataset = feed.dataset

    @cache
    def current(name: str) -> tuple[Table | None, Ledger]:
        table = workspace.catalog.table(dataset.identifier(name))
        return table, Ledger.of(workspace.store, table)

    intake = take_in(feed, request, listing, bronze, lambda name: current(name)[1])
    whole = selected_tables(feed, request) or (dataset.contract.tables if feed.own or request.reload else ())
    names = dict.fromkeys([*(name for name in dataset.contract.tables if name in whole), *intake.offered])
    tables = [_plan_table(feed, request, intake, bronze, name, *current(name)) for name in names]
    _check_flags(request, tables)
    load_id, notes = resume(bronze.home, load_id, tables)
    undecided = [c.unit.shown for offered in intake.offered.values() for c in offered if c.undecided_date]
    if undecided:
        notes.append(
            f"The date in {undecided[0]} could be day-first or month-first, so it is not used. Set path_date_order in "
            f"{dataset.shown_path}."
        )
    target = workspace.catalog.warehouse.removeprefix("file://")
    shown = list(map(_table_plan, tables))
    plan = Plan(dataset.namespace, feed.shown_source, target, shown, intake.passed_over, notes, request.dry_run)
    return PlannedLoad(feed, load_id, intake, tables, plan)


def _plan_table(
    feed: Feed, request: LoadRequest, intake: Intake, bronze: Bronze, name: str, table: Table | None, ledger: Ledger
) -> TableLoad:
    dataset = feed.dataset
    stated = dataset.contract.tables.get(name)
    if stated is None and ledger.commit:  # the contract is lost, but the table remembers its own
        stated = TableContract.model_validate(ledger.commit.contract)
    contract = with_table_columns(stated or TableContract(files=intake.patterns.get(name, ())), table)
    policies = policies_for(request.policies, contract, dataset.contract)
    offered = intake.offered.get(name, [])
    may_become_dated = not contract.columns and all(c.unit.date for c in offered)
    if not (contract.dated_by_path or may_become_dated):
        offered = [replace(c, unit=c.unit._replace(date=None)) if c.unit.date else c for c in offered]

    declared = intake.declared.get(name) or _declared_for(offered, intake)
    expected = [fold(column.header or known) for known, column in contract.columns.items() if not column.sparse]
    expected = expected or [fold(column.name) for column in (declared.columns if declared else ())]
    opener = Opener(bronze.folder, contract.reader, tuple(expected), intake.mappers)

    def same_rows(old: Unit, new: Unit) -> bool:
        return opener.digest(old, bronze.path(old)) == opener.digest(new, bronze.path(new))

    assert policies.mode and policies.on_changed_file
    rules = Rules(
        policies.mode, policies.on_changed_file, request.reload, request.skip, request.automatic, request.session
    )
    steps = decide(ledger.entries, offered, rules, same_rows)
    if request.dates and name not in request.undated:
        first, last = request.dates
        steps = [step for step in steps if step.unit.date and first <= step.unit.date <= last]
    units = [step.unit for step in steps if step.reads]
    samples = [opener.sample(unit, bronze.path(unit)) for unit in spread(units)]

    required = request.key or (declared.key if declared else ())
    if declared is None and samples:  # one file's own key says nothing about several files together
        declared = samples[0].notes.declared if len(units) == 1 else without_key(samples[0].notes.declared)
    draft = start_draft(
        contract, declared, request.key, table, ledger, samples, lambda unit: opener.sample(unit, bronze.path(unit))
    )
    if not contract.columns and samples:
        contract = drafted_layout(contract, draft.columns(), units, declared, request)
        if not contract.dated_by_path:
            steps = [replace(step, unit=step.unit._replace(date=None)) for step in steps]
    load = TableLoad(dataset, name, contract, policies, LiveFiles(table), ledger, steps, opener, draft, declared)
    load.required = contract.key if required or (stated and stated.key) else ()
    load.read_as = {"format": samples[0].unit.format, **samples[0].notes.facts} if samples else {}
    durations = [f.name for sample in samples[:1] for f in sample.table.schema if pa.types.is_duration(f.type)]
    load.notes = _notes(load, request)
    if durations and load.drafting:
        load.notes.append(f"Iceberg has no durations, so these are counts of nanoseconds: {', '.join(durations)}.")
    return load


def _declared_for(offered: list[Candidate], intake: Intake) -> DeclaredTable | None:
    names = (name for candidate in offered[:1] for name in reversed(candidate.names))
    return next((intake.declared[name] for name in names if name in intake.declared), None)


def reading_of(reader: Any, columns: dict[str, ColumnContract]) -> dict[str, Any]:
    """The settings that decide how a table's files are read."""
    by_column = {name: column.model_dump(mode="json", include=_READING_SETTINGS) for name, column in columns.items()}
    return {"reader": reader.model_dump(mode="json", exclude_defaults=True), "columns": by_column}


def needs_reload(load: TableLoad) -> bool:
    """Whether the held files would be read otherwise under today's contract."""
    before = load.ledger.commit.read_with if load.ledger.commit and load.ledger.held else None
    if not before:
        return False
    now = reading_of(load.contract.reader, load.contract.columns)
    # A new type takes effect by itself; only rows that it once rejected need a reload.
    ignored = set() if any(entry.rows_rejected for entry in load.ledger.held) else {"type", "guessed"}
    return now["reader"] != before["reader"] or any(
        settings[key] != old[key]
        for name, settings in now["columns"].items()
        if (old := before["columns"].get(name))
        for key in _READING_SETTINGS - {"aliases"} - ignored
    )


def _notes(load: TableLoad, request: LoadRequest) -> list[str]:
    notes = []
    if load.live.table is not None and load.definition()[1] and not load.replaces_everything:
        notes.append("A type or the partitioning changes, so the table's rows are rebuilt from bronze.")
    elif needs_reload(load) and not request.reload and not load.replaces_everything:
        notes.append(
            "The contract reads files otherwise than when the held ones were loaded. --reload applies it to them."
        )
    if load.contract.dated_by_path and (undated := [step.unit.shown for step in load.reads if not step.unit.date]):
        notes.append(f"{undated[0]} has no date in its path, so its _source_date is null.")
    return notes


def _check_flags(request: LoadRequest, tables: list[TableLoad]) -> None:
    """A flag that no table took would otherwise be lost in silence."""
    partitions = [PartitionField.parse(text).column for text in request.partition_by]
    for flag, wanted, taken in (
        ("--key", list(request.key), [list(load.contract.key) for load in tables]),
        ("--partition-by", partitions, [[field.column for field in load.contract.partition_fields] for load in tables]),
    ):
        if wanted and tables and wanted not in taken:
            load = tables[0]
            columns = ", ".join(column.name for column in load.draft.columns())
            remedy = f"Its columns are {columns}." if load.drafting else f"Edit {load.dataset.shown_path} to change it."
            problem = "has no such column" if load.drafting else "has its contract already"
            raise UsageError(f"{flag} {','.join(wanted)}: {load.identifier} {problem}. {remedy}")


def file_report(step: Step) -> FileReport:
    note = f"same content as {step.copy_of}" if step.copy_of else "changed since it was loaded" if step.changes else ""
    return FileReport(step.unit.shown, step.unit.sha256, step.unit.size, step.unit.date, step.action, note)


def _table_plan(load: TableLoad) -> TablePlan:
    return TablePlan(
        load.name,
        load.identifier,
        load.live.table is None,
        load.policies.mode or "",
        list(map(file_report, load.steps)),
        {column.name: spell(column.dtype) for column in load.draft.columns()},
        load.contract.key,
        load.contract.partition_by,
        load.read_as,
        load.notes,
        load.has_work,
    )
