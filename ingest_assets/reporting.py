"""Tells Dagster what a run did: a materialization and check results for each table, or for each of its dates."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import dagster as dg

from ingest_assets.events import COUNTS, gates_on_record
from ingest_assets.internals import NO_RUN, bare_output, plan_materialization
from ingest_assets.names import DatasetAssets, output_name, partition_key
from ingest_assets.scope import Scope
from ingest_assets.table_view import TableView
from lakegate.automation.refused_dates import RefusedDate, by_date, refused_by_runs
from lakegate.automation.table_state import Day
from lakegate.gates.results import GateResult, listed
from lakegate.lake.workspace import Workspace
from lakegate.load.report import LoadReport, TableReport


class Reporter:
    def __init__(
        self, scope: Scope, workspace: Workspace, report: LoadReport, refused_before: Sequence[RefusedDate]
    ) -> None:
        self.scope, self.workspace, self.report, self.refused_before = scope, workspace, report, refused_before
        self.refused = by_date(report.waiting)
        self.context, self.assets = scope.context, scope.assets
        if report.datasets:  # the load may have changed the contract
            dataset = replace(scope.assets.dataset, contract=report.datasets[0].contract)
            self.assets = DatasetAssets(dataset, scope.assets.days)

    def events(self) -> Iterator[Any]:
        report, waiting = self.report, refused_by_runs(self.workspace, self.assets.dataset)
        tables = {table.name: table for table in report.tables}
        touched = {name for name, table in tables.items() if table.status != "unchanged"}
        touched |= {refusal.table for refusal in self.refused}
        for name in self.assets.tables:
            # Each run of a backfill reports its own share, since Dagster expects nothing else of it.
            if name in self.scope.planned or (name in touched and not self.scope.backfill):
                view = TableView(self.context.instance, self.workspace, self.assets, name, waiting)
                yield from self._table(view, tables.get(name) or TableReport(name, view.state.identifier, "unchanged"))
                if report.success and not report.dry_run and self._takes_output(view):
                    yield bare_output(output_name(name))

    def _takes_output(self, view: TableView) -> bool:
        """Not if the run starts before the first partition, which moves when the first file goes."""
        first = next(iter(self.scope.planned.get(view.name, ())), None)
        defined = not first or not self.assets.days or self.assets.days.has_partition_key(str(first))
        return defined and view.key in self.context.selected_asset_keys

    def _table(self, view: TableView, table: TableReport) -> Iterator[Any]:
        report, judged = self.report, self._judged(view, table)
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
        for events in view.loaded(green, load_id, judged, whole_load):
            yield from events
        yield from self._not_loaded(view, sorted(set(days) - set(green), key=str), judged)
        if not report.dry_run:
            view.summarize()

    def _judged(self, view: TableView, table: TableReport) -> dict[Day, Sequence[GateResult]]:
        """The results of the gates for each date that had something new."""
        judged = dict(table.gates_by_date)
        if not view.state.dated and any(file.action != "seen" for file in table.files):
            judged[None] = table.gates
        return judged | {one.day: one.gates for one in self.refused if one.table == table.name and one.gates}

    def _not_loaded(self, view: TableView, days: list[Day], judged: dict[Day, Sequence[GateResult]]) -> Iterator[Any]:
        """Left alone, Dagster would show all the dates of a failed run as failed."""
        checks = [check.name for check in self.context.selected_asset_check_keys if check.asset_key == view.key]
        gates: dict[Day, Iterable[GateResult]] = {}
        earlier = {}
        for day in days:
            refusal = view.refused.get(day)
            run_id = refusal.run_id if refusal else NO_RUN
            plan_materialization(self.context.instance, view.key, partition_key(day), run_id)
            if judged.get(day):
                continue
            if refusal:
                earlier[day] = refusal.gates
            elif day in view.state.files:
                gates[day] = gates_on_record(self.assets.dataset, view.state, day)
            elif self.refused:  # or the failed run would show these checks as having crashed
                gates[day] = [GateResult(name, True, "There are no rows to check.") for name in checks]
        view.store(view.checked(earlier))  # an earlier run's refusal must not fail this one
        yield from view.checked(gates)
        yield from view.checked({day: judged[day] for day in days if judged.get(day)}, self.report.dry_run)


def _whole_load(table: TableReport) -> dict[str, Any]:
    touched = {"partitions_touched": ", ".join(listed(table.partitions, 100))} if table.partitions else {}
    return {"rows_written": table.rows_written, "rows_replaced": table.rows_replaced, "status": table.status, **touched}
