"""The second stage: which files go where, and what a sample says about their columns."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from pyiceberg.table import Table

from lakegate.commit.ledger import Ledger
from lakegate.commit.rivals import Seen
from lakegate.contracts.files import Dataset
from lakegate.contracts.model import PartitionField
from lakegate.errors import UsageError
from lakegate.load.delivery import Delivery
from lakegate.load.describing import table_plan
from lakegate.load.intake import Intake, selected_tables, take_in
from lakegate.load.mapped_intake import take_in_mapped
from lakegate.load.report import Plan
from lakegate.load.request import LoadRequest
from lakegate.load.table_load import TableLoad
from lakegate.load.table_planning import plan_table


@dataclass(frozen=True)
class PlannedLoad:
    delivery: Delivery
    load_id: str
    intake: Intake
    tables: Sequence[TableLoad]
    plan: Plan

    @property
    def dataset(self) -> Dataset:
        return self.delivery.feed.dataset

    @property
    def seen(self) -> Seen:
        return {one.identifier: one.live.table for load in self.tables for one in (load, load.history) if one}


def plan_load(
    delivery: Delivery, load_id: str, committed: Collection[str] = (), ledgers: Mapping[str, Ledger] | None = None
) -> PlannedLoad:
    """`committed` are the tables that this load finished before a rival made it plan again.

    Given `ledgers`, it plans from those alone, as if the catalog had no tables.
    """
    delivery.observer.stage("plan")
    workspace, request, feed, dataset = delivery.workspace, delivery.request, delivery.feed, delivery.feed.dataset

    @cache
    def current(name: str) -> tuple[Table | None, Ledger]:
        if ledgers is not None:
            return None, ledgers.get(name) or Ledger(workspace.store)
        table = workspace.catalog.table(dataset.identifier(name))
        return table, Ledger.of(workspace.store, table)

    intake = (take_in_mapped if feed.mappers else take_in)(delivery, lambda name: current(name)[1])
    intake.pass_over_dropped(dataset, request.table)
    wanted = selected_tables(feed, request) or (dataset.contract.tables if feed.own or request.reload else ())
    # A one-off archive or workbook also concerns the tables that an earlier version of it fed.
    others = dataset.contract.tables if intake.containers and not request.table else ()
    names = dict.fromkeys([*(name for name in dataset.contract.tables if name in (wanted or others)), *intake.offered])
    tables = [plan_table(delivery, intake, name, current) for name in names]
    tables = [load for load in tables if wanted or load.steps]
    _check_flags(request, tables)
    notes = []
    if undecided := [c.unit.shown for offered in intake.offered.values() for c in offered if c.undecided_date]:
        notes.append(
            f"The date in {undecided[0]} could be day-first or month-first, so it is not used. Set path_date_order in "
            f"{dataset.shown_path}."
        )
    target = workspace.catalog.warehouse.removeprefix("file://")
    shown = list(map(table_plan, tables))
    plan = Plan(dataset.namespace, feed.shown_source, target, shown, intake.passed_over, notes, request.dry_run)
    return PlannedLoad(delivery, load_id, intake, [load for load in tables if load.name not in committed], plan)


def _check_flags(request: LoadRequest, tables: Sequence[TableLoad]) -> None:
    """A flag that no table took would otherwise be lost in silence."""
    partitions = [PartitionField.parse(text).column for text in request.partition_by]
    for flag, wanted, taken in (
        ("--key", request.key, [load.contract.key for load in tables]),
        ("--partition-by", partitions, [tuple(f.column for f in load.contract.partition_fields) for load in tables]),
    ):
        if wanted and tables and all(load.draft.named(wanted) != own for load, own in zip(tables, taken, strict=True)):
            load = tables[0]
            columns = ", ".join(column.name for column in load.draft.columns())
            remedy = f"Its columns are {columns}." if load.drafting else f"Edit {load.dataset.shown_path} to change it."
            problem = "has no such column" if load.drafting else "has its contract already"
            raise UsageError(f"{flag} {','.join(wanted)}: {load.identifier} {problem}. {remedy}")
