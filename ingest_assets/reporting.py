"""Tells Dagster what a run did: a materialization for each table or date that has changed, and its checks' results."""

from collections.abc import Generator, Iterator
from dataclasses import replace
from typing import Any

import dagster as dg

from ingest_assets.checks import TableChecks
from ingest_assets.events import COUNTS
from ingest_assets.internals import bare_output
from ingest_assets.names import DatasetAssets, output_name
from ingest_assets.notices import notice_given, withdrawal
from ingest_assets.scope import Scope
from ingest_assets.table_view import TableView
from lakegate.automation.refused_dates import by_date
from lakegate.automation.table_state import Day
from lakegate.gates.results import GateResult, listed
from lakegate.lake.workspace import Workspace
from lakegate.load.report import LoadReport, TableReport
from lakegate.load.waiting import Refusals


class Reporter:
    def __init__(self, scope: Scope, workspace: Workspace, report: LoadReport, run_fails: bool) -> None:
        self.scope, self.workspace, self.report, self.run_fails = scope, workspace, report, run_fails
        self.context, self.assets = scope.context, scope.assets
        self.refused = by_date(report.waiting)
        if report.datasets and not report.dry_run:  # the load may have changed the contract
            dataset = replace(scope.assets.dataset, contract=report.datasets[0].contract)
            self.assets = DatasetAssets(dataset, scope.assets.days)

    def events(self) -> Iterator[Any]:
        report, scope = self.report, self.scope
        tables = {table.name: table for table in report.tables}
        touched = {name for name, table in tables.items() if table.status != "unchanged"}
        touched |= {refusal.table for refusal in self.refused}
        waiting = Refusals(self.workspace, self.assets.dataset).waiting()
        for name in self.assets.tables:
            # Each run of a backfill reports its own share, since Dagster expects nothing else of it.
            if name in scope.planned or (name in touched and not scope.backfill):
                run = self.context.run_id, scope.planned.get(name, ())
                view = TableView(self.context.instance, self.workspace, self.assets, name, waiting, *run)
                table = tables.get(name) or TableReport(name, view.state.identifier, "unchanged")
                yield from self._dry_run(view, table) if report.dry_run else self._load(view, table)
                view.paint(self._red(view), self.run_fails, view.planned if scope.backfill else None)
                if not (self.run_fails or report.dry_run) and self._takes_output(view):
                    yield bare_output(output_name(name))

    def _takes_output(self, view: TableView) -> bool:
        """Not if the run reaches past the partitions, whose ends move when their files go."""
        days, known = sorted(filter(None, view.planned)), self.assets.dates
        return (not days or {days[0], days[-1]} <= set(known)) and view.key in self.context.selected_asset_keys

    def _dry_run(self, view: TableView, table: TableReport) -> Iterator[Any]:
        figures = {f"dry_run_{name}": getattr(table, name) for name in (*COUNTS, "rows_replaced", "status")}
        yield dg.AssetObservation(view.key, "A dry run: nothing was written.", figures)
        refusing = {gate.name: gate for one in self.refused if one.table == table.name for gate in one.failed}
        checks = TableChecks(view)
        yield from checks.of_dry_run(checks.names, _verdicts(table) | refusing)

    def _load(self, view: TableView, table: TableReport) -> Iterator[Any]:
        days, is_loaded = view.stale(), table.status == "loaded"
        if self.scope.backfill:
            days &= view.planned
            if self.report.success or self.refused:  # Dagster takes a date that it does not hear of for failed
                answered = view.planned - view.refused.keys() - view.withdrawn.keys()
                days |= {day for day in answered if day in view.state.files or (day and view.state.table)}
        touched = {"partitions_touched": ", ".join(listed(table.partitions, 100))} if table.partitions else {}
        yield from view.materializations(days, touched if is_loaded and not view.state.dated else {})

        checks, loaded = TableChecks(view), _verdicts(table) if is_loaded else {}
        names = checks.names if days or view.refused else self.scope.checks(table.name)
        names = [name for name in checks.names if name in names]
        yield from checks.results(names, loaded, checks.on_held_rows(checks.in_need_of_rows(names, loaded)))

    def _red(self, view: TableView) -> dict[Day, str]:
        """A date that was taken back is left to the sensor until that has given notice of it."""
        reasons = {why: withdrawal(view.state.identifier, why) for why in view.withdrawn.values()}
        runs = {why: notice_given(view.instance, reason) for why, reason in reasons.items()}
        withdrawn = {day: run_id for day, why in view.withdrawn.items() if (run_id := runs[why])}
        return withdrawn | {day: refusal.run_id for day, refusal in view.refused.items()}


def check_held_rows(scope: Scope, workspace: Workspace) -> Generator[dg.AssetCheckEvaluation, None, list[str]]:
    """For a run of checks alone. It reads no source, and returns what `lakegate check` would fail for."""
    assets = DatasetAssets(workspace.datasets.get(scope.assets.dataset.name), scope.assets.days)
    waiting, failures = Refusals(workspace, assets.dataset).waiting(), []
    for table in (table for table in assets.contract.tables if scope.checks(table)):
        checks = TableChecks(TableView(scope.context.instance, workspace, assets, table, waiting))
        held = checks.on_held_rows(names := [name for name in checks.names if name in scope.checks(table)])
        yield from checks.results(list(dict.fromkeys([*names, *held])), {}, held)
        failures += [gate.message for gate in held.values() if not gate.passed and gate.severity != "warn"]
    return failures


def _verdicts(table: TableReport) -> dict[str, GateResult]:
    """A load that passes a gate as a whole is still warned of a date that would not pass it alone."""
    by_date = [gate for gates in table.gates_by_date.values() for gate in gates if not gate.passed]
    whole = [gate for gate in table.gates if not gate.passed]
    return {gate.name: gate for gate in (*table.gates, *by_date, *whole)}
