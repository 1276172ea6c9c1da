"""One load of one dataset, from request to report."""

import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from lakegate.commit.snapshot import StaleCommit
from lakegate.engine.failures import explained
from lakegate.engine.intake import NO_TABLE
from lakegate.engine.judging import JudgedTable, judge
from lakegate.engine.planning import PlannedLoad, plan_load
from lakegate.engine.publishing import commit_table, contract_after, unrivalled
from lakegate.engine.report import DatasetReport, LoadReport, Plan, TableReport
from lakegate.engine.request import LoadRequest, Observer
from lakegate.engine.staging import Stager
from lakegate.engine.subject import as_named, find_subject, list_files
from lakegate.engine.workers import open_workers
from lakegate.errors import LakegateError, UsageError
from lakegate.lake.scratch import scratch_folder
from lakegate.records.journal import Journal
from lakegate.records.resuming import mark_committing, unmark
from lakegate.sources.listing import Listing
from lakegate.sources.vault import Vault
from lakegate.workspace import Workspace

_ATTEMPTS = 50


def new_load_id() -> str:
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{secrets.token_hex(3)}"


def requests_for(workspace: Workspace, request: LoadRequest) -> list[LoadRequest]:
    """One request a dataset: every dataset, if the request names neither one nor a source."""
    if request.source is not None or request.dataset is not None:
        return [as_named(workspace, request)]
    if not (names := workspace.datasets.names()):
        raise UsageError(f"{workspace.folder} has no datasets yet. Make one with `lakegate load SOURCE`.")
    return [replace(request, dataset=name) for name in names]


def run_load(workspace: Workspace, request: LoadRequest, observer: Observer | None = None) -> LoadReport:
    """A refusal or failure is in the report; only a fault of lakegate's own is raised."""
    load = _Load(workspace, request, observer or Observer())
    try:
        with explained(), load.opened() as (vault, listing):
            for _ in range(_ATTEMPTS):
                with suppress(StaleCommit):
                    return load.attempt(vault, listing)
            raise LakegateError("Other loads keep changing this dataset first. Run this one again when they are done.")
    except LakegateError as error:
        return load.report([str(error)], error.exit_code)


def preview(workspace: Workspace, request: LoadRequest) -> Plan:
    load = _Load(workspace, replace(request, dry_run=True), Observer())
    with explained(), load.opened() as (vault, listing):
        return replace(load.plan(vault, listing).plan, dry_run=request.dry_run)


@dataclass
class _Load:
    workspace: Workspace
    request: LoadRequest
    observer: Observer
    load_id: str = field(default_factory=new_load_id)
    started_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    tables: dict[str, TableReport] = field(default_factory=dict)
    planned: PlannedLoad | None = None
    dataset: DatasetReport | None = None
    journal: Journal | None = None

    def attempt(self, vault: Vault, listing: Listing) -> LoadReport:
        first, request, observer = self.planned is None, self.request, self.observer
        planned = self.plan(vault, listing)
        if first and not observer.confirm(planned.plan):
            return self.report(["Cancelled. Nothing was loaded."])
        self._begin_records(planned, vault)

        with open_workers(self.workspace, vault, request.dry_run) as workers:
            observer.stage("stage")
            loads = [load for load in planned.tables if load.live.table or load.reads]
            staged = Stager(vault, workers, observer).stage(loads, planned.load_id)
            observer.stage("gates")
            judged = judge(staged, self.workspace.catalog, workers.folder, vault.folder)
            self._note(planned, vault, judged)
            if refusals := [gate.message for table in judged for gate in table.gates if gate.blocks]:
                return self.report([*refusals[:-1], f"{refusals[-1]}\nNothing was loaded."])
            if not request.dry_run:
                self._publish(planned, vault, [table for table in judged if table.staged.load.has_work])
        return self.report()

    def plan(self, vault: Vault, listing: Listing) -> PlannedLoad:
        self.observer.stage("plan")
        subject = find_subject(self.workspace, self.request)
        planned = plan_load(self.workspace, subject, self.request, listing, vault, self.load_id)
        # Those committed before a rival made this load plan again.
        done = {name for name, report in self.tables.items() if report.status == "loaded"}
        self.planned = replace(planned, tables=[load for load in planned.tables if load.name not in done])
        return self.planned

    def _publish(self, planned: PlannedLoad, vault: Vault, tables: list[JudgedTable]) -> None:
        if not tables or not self.journal or not self.dataset:
            return
        self.observer.stage("bronze")
        schema_files = planned.intake.schema_files
        vault.keep(
            [*schema_files, *(e.unit for table in tables for e in table.changes.entries if e.state != "declined")]
        )
        with unrivalled(self.workspace, planned):
            self.observer.stage("contract")
            dataset = planned.subject.dataset.save(self.dataset.contract)
            self.journal.keep_configuration(dataset, {unit.name: vault.path(unit) for unit in schema_files})
            mark_committing(vault.home, planned.load_id, [table.staged.load.name for table in tables])
            for table in tables:
                name = table.staged.load.name
                self.observer.stage("commit", name)
                self.tables[name] = commit_table(self.workspace, vault.home, planned.load_id, table)
                self.observer.stage("records", name)
                self.journal.complete([self.tables[name]])
            unmark(vault.home)

    @contextmanager
    def opened(self) -> Iterator[tuple[Vault, Listing]]:
        workspace, request = self.workspace, self.request
        subject = find_subject(workspace, request)
        with ExitStack() as stack:
            # Beside a local lake, files are renamed into it and not copied again.
            beside = Path(workspace.store.root) if workspace.store.local else None
            parent = beside and next(folder for folder in (beside, *beside.parents) if folder.exists())
            if not request.dry_run:
                workspace.folder.mkdir(parents=True, exist_ok=True)
            folder = stack.enter_context(scratch_folder(None if request.dry_run else parent))
            self.observer.stage("fingerprint")
            yield Vault(workspace.home(subject.dataset), folder), list_files(workspace, subject, request, folder)

    def _begin_records(self, planned: PlannedLoad, vault: Vault) -> None:
        working = [load.name for load in planned.tables if load.has_work]
        if not self.request.dry_run and working:
            self.journal = Journal(vault.home, planned.subject.dataset, planned.load_id, self.workspace.user)
            self.journal.begin(working)

    def _note(self, planned: PlannedLoad, vault: Vault, judged: list[JudgedTable]) -> None:
        """Reports each table as it stands before any commit."""
        refused = any(table.blocked for table in judged)
        for table in judged:
            waiting = "dry-run" if self.request.dry_run and not refused else "withheld"
            status = "refused" if table.blocked else waiting if table.staged.load.has_work else "unchanged"
            self.tables[table.staged.load.name] = table.report(status)
        dataset, home = planned.subject.dataset, vault.home
        contract = contract_after(planned, judged)
        self.dataset = DatasetReport(
            dataset.namespace, planned.load_id, home.url("files"), home.url(), str(dataset.path), contract
        )

    def report(self, errors: list[str] | None = None, exit_code: int = 1) -> LoadReport:
        plan = self.planned.plan if self.planned else None
        if self.journal and errors:
            with suppress(LakegateError), explained():  # the store may be what failed
                self.journal.fail("\n".join(errors))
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
