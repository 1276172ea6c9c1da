"""A load as its stages: plan, stage, gate, publish, report."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from threading import Thread

from lakegate.commit.journal import Journal
from lakegate.commit.rivals import require_current
from lakegate.errors import LakegateError, StaleCommit
from lakegate.lake.failures import explained
from lakegate.lake.workspace import Workspace
from lakegate.load.delivery import Delivery
from lakegate.load.feed import find_feed
from lakegate.load.intake import NO_TABLE
from lakegate.load.judging import JudgedTable, judge
from lakegate.load.planning import PlannedLoad, plan_load
from lakegate.load.publishing import Publisher, contract_after, tables_seen
from lakegate.load.report import DatasetReport, LoadReport, TableReport
from lakegate.load.request import LoadRequest, Observer
from lakegate.load.resuming import finish_records
from lakegate.load.staging import Stager
from lakegate.load.workers import open_workers
from lakegate.sources.bronze import Bronze


@dataclass
class Load:
    workspace: Workspace
    request: LoadRequest
    observer: Observer
    load_id: str
    started_at: datetime
    tables: dict[str, TableReport] = field(default_factory=dict)
    planned: PlannedLoad | None = None
    dataset: DatasetReport | None = None
    journal: Journal | None = None
    confirmed: bool = False

    def run(self, delivery: Delivery) -> LoadReport:
        """Raises StaleCommit if a rival commits first; the load can then be run again."""
        planned = self.plan(delivery)
        if not self.confirmed and not self.observer.confirm(planned.plan):
            return self.report(["Cancelled. Nothing was loaded."])
        self.confirmed = True
        with self._unless_overtaken(planned):
            return self._attempt(planned, delivery.bronze)

    def _attempt(self, planned: PlannedLoad, bronze: Bronze) -> LoadReport:
        request, observer = self.request, self.observer
        self._begin_records(planned, bronze)
        if self.journal:
            Thread(target=bronze.flush_copies).start()
        with open_workers(self.workspace, bronze, request.dry_run) as workers:
            observer.stage("stage")
            loads = [load for load in planned.tables if load.live.table or load.reads]
            staged = Stager(bronze, workers, observer).stage(loads, planned.load_id)
            observer.stage("gates")
            judged = judge(staged, self.workspace.catalog, workers.folder, bronze.folder)
            self._note(planned, bronze, judged)
            if refusals := [gate.message for table in judged for gate in table.gates if gate.blocks]:
                # What a rival did meanwhile may be the cause, or the cure.
                require_current(self.workspace.catalog, planned.feed.dataset, tables_seen(planned))
                ending = "" if self._loaded else "\nNothing was loaded."
                return self.report([*refusals[:-1], refusals[-1] + ending])
            if self.journal and (working := [table for table in judged if table.staged.load.has_work]):
                Publisher(self.workspace, planned, bronze, self.journal, observer).publish(working, self.tables)
        return self.report()

    @contextmanager
    def _unless_overtaken(self, planned: PlannedLoad) -> Iterator[None]:
        """Upkeep can remove a data file that the plan counted on, once a later commit has replaced it."""
        try:
            yield
        except Exception as error:
            if isinstance(error, FileNotFoundError) or "FileNotFoundError" in str(error):  # as DuckDB quotes it
                require_current(self.workspace.catalog, planned.feed.dataset, tables_seen(planned))
            raise

    @property
    def _loaded(self) -> list[str]:
        return [name for name, report in self.tables.items() if report.status == "loaded"]

    def plan(self, delivery: Delivery) -> PlannedLoad:
        self.observer.stage("plan")
        feed = find_feed(self.workspace, self.request)
        if not delivery.listed_for(feed):
            raise StaleCommit(feed.dataset.shown_path)
        planned = plan_load(self.workspace, feed, self.request, delivery.listing, delivery.bronze, self.load_id)
        # Some may have been committed before a rival made this load plan again.
        self.planned = replace(planned, tables=[load for load in planned.tables if load.name not in self._loaded])
        return self.planned

    def _begin_records(self, planned: PlannedLoad, bronze: Bronze) -> None:
        if self.request.dry_run:
            return
        dataset, user = planned.feed.dataset, self.workspace.user
        finish_records(bronze.home, dataset, user, planned.tables)
        working = [load.name for load in planned.tables if load.has_work]
        if self.journal:
            self.journal.close_idle(working)
        if working:
            self.load_id = planned.load_id
            self.journal = self.journal or Journal(bronze.home, dataset, planned.load_id, user)
            self.journal.begin(working)

    def record_failure(self, reason: str) -> None:
        if self.journal:
            with suppress(LakegateError), explained():  # the store may be what failed
                self.journal.fail(reason)

    def _note(self, planned: PlannedLoad, bronze: Bronze, judged: list[JudgedTable]) -> None:
        """Reports each table as it stands before any commit."""
        refused = any(table.blocked for table in judged)
        for table in judged:
            waiting = "dry-run" if self.request.dry_run and not refused else "withheld"
            status = "refused" if table.blocked else waiting if table.staged.load.has_work else "unchanged"
            self.tables[table.staged.load.name] = table.report(status)
        dataset, home = planned.feed.dataset, bronze.home
        contract = contract_after(planned, judged)
        self.dataset = DatasetReport(
            dataset.namespace, planned.load_id, home.url("files"), home.url(), str(dataset.path), contract
        )

    def report(self, errors: list[str] | None = None, exit_code: int = 1) -> LoadReport:
        plan = self.planned.plan if self.planned else None
        if errors:
            self.record_failure("\n".join(errors))
        if errors and self._loaded:
            left = [name for name, table in self.tables.items() if table.status in ("withheld", "refused")]
            rest = f"Not loaded: {', '.join(left)}. Run this again to finish." if left else "Only records are lacking."
            errors = [*errors, f"Loaded before that: {', '.join(self._loaded)}. {rest}"]
        strays = [
            f"{path} {NO_TABLE}, so it is not loaded."
            for path, why in (plan.passed_over if plan else ())
            if why == NO_TABLE
        ]
        return LoadReport.ending_now(
            self.started_at,
            errors or (),
            tables=list(self.tables.values()),
            warnings=[*(plan.notes if plan else ()), *strays[:20]],
            passed_over=plan.passed_over if plan else (),
            datasets=[self.dataset] if self.dataset else [],
            dry_run=self.request.dry_run,
            exit_code=exit_code if errors else 0,
        )
