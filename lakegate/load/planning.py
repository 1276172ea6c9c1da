"""The second stage: which files go where, what a sample says about their columns, and the plan that shows this."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import pyarrow as pa

from lakegate.commit.rivals import Seen
from lakegate.commit.steps import Step
from lakegate.conform.read_once import ReadOnce
from lakegate.conform.staged_once import StagedOnce
from lakegate.contracts.files import Dataset
from lakegate.contracts.model import Contract, PartitionField, TableContract
from lakegate.contracts.reader_settings import ReaderSettings
from lakegate.contracts.types import spell
from lakegate.errors import UsageError
from lakegate.gates.results import counted, listed
from lakegate.gates.silence import overdue
from lakegate.load.intake import Intake, take_in
from lakegate.load.list_planning import with_lists
from lakegate.load.mapped_intake import take_in_mapped
from lakegate.load.open_dataset import OpenDataset
from lakegate.load.report import FileReport, Plan, TablePlan
from lakegate.load.request import LoadRequest, Observer
from lakegate.load.senders import hints_of_senders
from lakegate.load.supply import Supply
from lakegate.load.table_load import TableLoad
from lakegate.load.table_planning import plan_table
from lakegate.sources.units import Unit

_EDITED = {"reader": "reading settings", "gates": "gates that reject rows", "on_duplicate": "rules for duplicates"}


@dataclass(frozen=True)
class PlannedCommit:
    """What the stages after the plan work on, for a load or for a drop of files."""

    opened: OpenDataset
    observer: Observer
    load_id: str
    tables: Sequence[TableLoad]

    @property
    def dataset(self) -> Dataset:
        return self.opened.dataset

    @property
    def seen(self) -> Seen:
        return {one.identifier: one.live.table for load in self.tables for one in (load, load.history) if one}

    @property
    def schema_files(self) -> Sequence[Unit]:
        return ()

    @property
    def finds_nothing_new(self) -> bool:
        """Whether it has asked the dataset's whole source, and has nothing to do."""
        return False

    @property
    def decision(self) -> Literal["accept", "decline"] | None:
        return None

    @property
    def read_once(self) -> ReadOnce:
        return ReadOnce()

    @property
    def staged_once(self) -> StagedOnce | None:
        return None

    def contract_with(self, tables: Mapping[str, TableContract]) -> Contract:
        """The dataset's contract once these tables are committed."""
        stated = {
            name: t.model_copy(update={"reader": ReaderSettings()}) if t.parent else t for name, t in tables.items()
        }
        return self.dataset.contract.model_copy(update={"tables": self.dataset.contract.tables | stated})


@dataclass(frozen=True)
class PlannedLoad(PlannedCommit):
    supply: Supply
    intake: Intake
    plan: Plan

    @property
    def schema_files(self) -> Sequence[Unit]:
        return self.intake.schema_files

    @property
    def staged_once(self) -> StagedOnce | None:
        return self.supply.staged_once

    @property
    def finds_nothing_new(self) -> bool:
        bounds = self.supply.request.bounds
        return self.supply.feed.own and not (bounds.dates or bounds.files or self.plan.has_work)

    @property
    def decision(self) -> Literal["accept", "decline"] | None:
        return self.supply.request.caller.decision

    @property
    def read_once(self) -> ReadOnce:
        return self.supply.read_once

    def contract_with(self, tables: Mapping[str, TableContract]) -> Contract:
        contract = super().contract_with(tables)
        dated = any(table.needs_dates for table in contract.tables.values())
        order = self.intake.date_order if dated else contract.path_date_order
        api = contract.api.overridden(self.supply.listing.api)
        return contract.model_copy(update={"api": api, "path_date_order": order})


def plan_load(supply: Supply, load_id: str, committed: Collection[str] = ()) -> PlannedLoad:
    """`committed` are the tables that this load finished before a rival made it plan again."""
    supply.observer.stage("plan")
    workspace, request, feed, dataset = supply.workspace, supply.request, supply.feed, supply.feed.dataset
    opened = OpenDataset(workspace, dataset, supply.bronze, feed.mappers)
    if unknown := [name for name in request.selected_tables if name not in dataset.contract.tables]:
        known = ", ".join(dataset.contract.tables)
        raise UsageError(f"{dataset.shown_path} has no table {unknown[0]}. Its tables: {known}.")
    intake = (take_in_mapped if feed.mappers else take_in)(supply, lambda name: opened.current(name)[1])
    intake.pass_over_dropped(dataset, request.table)
    wanted = request.selected_tables or (dataset.contract.tables if feed.own or request.reload else ())
    # A one-off archive or workbook also concerns the tables that an earlier version of it fed.
    others = dataset.contract.tables if intake.containers and not request.table else ()
    names = dict.fromkeys(
        [*(name for name in dataset.contract.fed_tables if name in (wanted or others)), *intake.offered]
    )
    tables = [plan_table(supply, opened, intake, name) for name in names]
    tables = [load for load in tables if wanted or load.steps]
    _check_flags(request, tables)
    tables = with_lists(opened, tables)
    notes = []
    if undecided := [c.unit.shown for offered in intake.offered.values() for c in offered if c.undecided_date]:
        notes.append(
            f"The date in {undecided[0]} could be day-first or month-first, so it is not used. Set path_date_order in "
            f"{dataset.shown_path}."
        )
    target = workspace.catalog.warehouse.removeprefix("file://")
    shown = list(map(_table_plan, tables))
    notes += hints_of_senders(shown, dataset.shown_path)
    idle = (load for load in tables if feed.own and not (load.reads or request.bounds.dates))
    notes += [note for load in idle for note in overdue(dataset, load.name, load.ledger)]
    plan = Plan(dataset.namespace, feed.shown_source, target, shown, intake.passed_over, notes, request.dry_run)
    # A list's table is judged by its parent, which then has nothing left to do.
    tables = [load for load in tables if load.name not in committed or dataset.contract.descendants(load.name)]
    return PlannedLoad(opened, supply.observer, load_id, tables, supply, intake, plan)


def _check_flags(request: LoadRequest, tables: Sequence[TableLoad]) -> None:
    """A flag that no table took would otherwise be lost in silence."""
    partitions = [PartitionField.parse(text).column for text in request.new.partition_by]
    for flag, wanted, taken in (
        ("--key", request.new.key, [load.contract.key for load in tables]),
        ("--partition-by", partitions, [tuple(f.column for f in load.contract.partition_fields) for load in tables]),
    ):
        if wanted and tables and all(load.draft.named(wanted) != own for load, own in zip(tables, taken, strict=True)):
            load = tables[0]
            columns = ", ".join(column.name for column in load.draft.columns())
            remedy = f"Its columns are {columns}." if load.drafting else f"Edit {load.dataset.shown_path} to change it."
            problem = "has no such column" if load.drafting else "has its contract already"
            raise UsageError(f"{flag} {','.join(wanted)}: {load.identifier} {problem}. {remedy}")


def _table_plan(load: TableLoad) -> TablePlan:
    overwrites = load.replaces_everything and load.live.rows > 0
    return TablePlan(
        load.name,
        load.identifier,
        load.live.table is None,
        f"follows {load.parent.name}" if load.parent else load.policies.mode or "",
        list(map(file_report, load.steps)),
        {c.name: spell(c.dtype) + (f" (mask: {c.mask})" if c.mask else "") for c in load.draft.columns()},
        load.contract.key,
        load.contract.partition_by,
        load.read_as,
        table_notes(load) + [f"This replaces the table's {counted(load.live.rows, 'row')}."] * overwrites,
        load.has_work,
    )


def file_report(step: Step, **numbers: Any) -> FileReport:
    changed = "no longer in its file" if step.action == "absent" else "changed since it was loaded"
    note = f"same content as {step.original}" if step.original else step.skipped or (changed if step.changes else "")
    unit, note = step.unit, f"superseded by {step.by.shown}" if step.by else note
    return FileReport(
        unit.shown, unit.sha256, unit.size, unit.date, step.action, note, location=unit.location, **numbers
    )


def table_notes(load: TableLoad) -> list[str]:
    notes = list(load.rereading.reasons) if load.live.table is not None else []
    if waiting := load.rereading.waiting:
        settings = " and ".join(_EDITED[name] for name in waiting)
        notes.append(
            f"The {settings} have changed since the held files were loaded, which keep the old ones. "
            "If those were a mistake, --reload applies the new ones."
        )
    stated = load.dataset.contract.tables.get(load.name)
    if gone := [name for name in (stated.columns if stated else ()) if name not in load.contract.columns]:
        notes.append(f"These columns {'become rows' if load.contract.unpivot else 'go'}: {', '.join(listed(gone, 6))}.")
    if (rows := load.contract.reader.header_rows) and not (stated and (stated.reader.header_rows or stated.parent)):
        notes.append(f"The header is taken to be {rows} rows, and the contract gets `reader: header_rows: {rows}`.")
    if load.live.table is not None and load.history and not load.history.current:
        notes.append(f"{load.history.name} is made from all the table's files in bronze.")
    if load.resembles_snapshots:
        notes.append(
            "These files look like snapshots of one table, since they repeat many rows or keys. They are being "
            "appended. To keep the table equal to the newest, load with --mode snapshot and a --key."
        )
    if load.contract.needs_dates and (undated := [step.unit.shown for step in load.reads if not step.unit.date]):
        notes.append(f"{undated[0]} has no date in its path, so its _source_date is null.")
    fields = load.samples[0].table.schema if load.samples and load.drafting else ()
    if durations := [field.name for field in fields if pa.types.is_duration(field.type)]:
        notes.append(f"Iceberg has no durations, so these are counts of nanoseconds: {', '.join(durations)}.")
    return notes
