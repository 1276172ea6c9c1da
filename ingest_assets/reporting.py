"""Tells Dagster what a run did: a materialization and check results for each table, or for each of its dates."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import dagster as dg

from ingest_assets.checks import gates_on_record
from ingest_assets.internals import NO_RUN, bare_output, plan_materialization
from ingest_assets.manifests import COUNTS
from ingest_assets.names import asset_tables, output_name, partition_key, table_key
from ingest_assets.scope import Scope
from ingest_assets.table_view import TableView
from lakegate.automation.holding_back import Outcome
from lakegate.automation.refusals import Refusal, Refusals
from lakegate.automation.table_state import Day
from lakegate.contracts.files import Dataset
from lakegate.gates.results import GateResult, listed
from lakegate.lake.workspace import Workspace
from lakegate.load.report import TableReport


@dataclass(frozen=True)
class Reporter:
    context: dg.OpExecutionContext
    workspace: Workspace
    dataset: Dataset
    """As the load left it."""
    scope: Scope
    outcome: Outcome
    refused_before: Sequence[Refusal]

    def events(self) -> Iterator[Any]:
        report, waiting = self.outcome.report, Refusals(self.workspace, self.dataset).waiting()
        tables = {table.name: table for table in report.tables}
        touched = {name for name, table in tables.items() if table.status != "unchanged"}
        touched |= {refusal.table for refusal in self.outcome.refusals}
        for name in asset_tables(self.dataset):
            # Each run of a backfill reports its own share, since Dagster expects nothing else of it.
            if name in self.scope.planned or (name in touched and not self.scope.backfill):
                view = TableView(self.context.instance, self.workspace, self.dataset, name, self.scope.days, waiting)
                yield from self._table(view, tables.get(name) or TableReport(name, view.state.identifier, "unchanged"))
                if report.success and not report.dry_run and self._takes_output(view):
                    yield bare_output(output_name(name))

    def _takes_output(self, view: TableView) -> bool:
        """Not if the run starts before the first partition, which moves when the first file goes."""
        first = next(iter(self.scope.planned.get(view.name, ())), None)
        defined = not first or not view.days or view.days.has_partition_key(str(first))
        return defined and view.key in self.context.selected_asset_keys

    def _table(self, view: TableView, table: TableReport) -> Iterator[Any]:
        report, judged = self.outcome.report, self._judged(view, table)
        planned = self.scope.planned.get(table.name, [])
        days = sorted({*planned, *(() if self.scope.backfill else judged)}, key=str)
        days = [day for day in days if day or not view.state.dated]
        committed = not report.dry_run and (report.success or table.status == "loaded")
        were_red = {refusal.day for refusal in self.refused_before if refusal.table == table.name}
        if report.dry_run:
            figures = {f"dry_run_{name}": getattr(table, name) for name in (*COUNTS, "rows_replaced", "status")}
            yield dg.AssetObservation(view.key, "A dry run: nothing was written.", figures)
        elif table.rows_replaced or were_red - view.refused.keys() - view.state.files.keys():
            list(view.repair(days, were_red))

        green = [day for day in days if committed and day in view.state.files and day not in view.refused]
        load_id = report.datasets[0].load_id if report.datasets and not self.scope.backfill else None
        whole_load = _whole_load(table) if not view.state.dated or days == green[:1] else {}
        yield from view.loaded(green, load_id, judged, whole_load)
        yield from self._not_loaded(view, sorted(set(days) - set(green), key=str), judged)
        if not report.dry_run:
            view.summarize()

    def _judged(self, view: TableView, table: TableReport) -> dict[Day, Sequence[GateResult]]:
        """The results of the gates for each date that had something new."""
        judged = dict(table.gates_by_date)
        if not view.state.dated and any(file.action != "seen" for file in table.files):
            judged[None] = table.gates
        return judged | {refusal.day: refusal.gates for refusal in self.outcome.refusals if refusal.table == table.name}

    def _not_loaded(self, view: TableView, days: list[Day], judged: dict[Day, Sequence[GateResult]]) -> Iterator[Any]:
        """Left alone, Dagster would show all the dates of a failed run as failed."""
        context, dry_run = self.context, self.outcome.report.dry_run
        checks = [check.name for check in context.selected_asset_check_keys if check.asset_key == view.key]
        for day in days:
            refusal = view.refused.get(day)
            run_id = refusal.run_id if refusal else NO_RUN
            plan_materialization(context.instance, view.key, partition_key(day), run_id)
            if judged.get(day):
                yield from view.checked(day, judged[day], dry_run)
            elif refusal and refusal.gates:
                view.store(view.checked(day, refusal.gates))  # an earlier run's refusal must not fail this one
            elif not refusal and day in view.state.files:
                yield from view.checked(day, gates_on_record(self.dataset, view.state, day))
            elif not refusal and self.outcome.refusals:  # or the failed run would show these checks as having crashed
                yield from view.checked(day, [GateResult(name, True, "There are no rows to check.") for name in checks])


def leave_unchanged(context: dg.OpExecutionContext, dataset: Dataset, scope: Scope) -> None:
    """For a run that fails without knowing the lake: its dates keep the colours that they had."""
    for name, days in scope.planned.items():
        for day in days:
            plan_materialization(context.instance, table_key(dataset, name), partition_key(day), NO_RUN)


def _whole_load(table: TableReport) -> dict[str, Any]:
    touched = {"partitions_touched": ", ".join(listed(table.partitions, 100))} if table.partitions else {}
    return {"rows_written": table.rows_written, "rows_replaced": table.rows_replaced, "status": table.status, **touched}
