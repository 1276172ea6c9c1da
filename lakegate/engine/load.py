"""One load of one dataset, from request to report."""

import random
import secrets
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from lakegate.commit.rivals import require_current
from lakegate.commit.snapshot import StaleCommit
from lakegate.engine.failures import explained
from lakegate.engine.intake import NO_TABLE
from lakegate.engine.judging import JudgedTable, judge
from lakegate.engine.planning import PlannedLoad, plan_load
from lakegate.engine.publishing import Publisher, contract_after, tables_seen
from lakegate.engine.report import DatasetReport, LoadReport, Plan, TableReport
from lakegate.engine.request import LoadRequest, Observer
from lakegate.engine.staging import Stager
from lakegate.engine.subject import as_named, find_subject, list_files
from lakegate.engine.workers import open_workers
from lakegate.errors import LakegateError, UsageError
from lakegate.lake.scratch import scratch_folder
from lakegate.records.journal import Journal
from lakegate.records.resuming import finish_records
from lakegate.sources.listing import Listing
from lakegate.sources.vault import Vault
from lakegate.workspace import Workspace

_ATTEMPTS = 50
_PAUSE_SECONDS = 0.02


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
        with explained():
            return load.run()
    except LakegateError as error:
        return load.report([str(error)], error.exit_code)
    except BaseException as error:
        load.record_failure(f"Interrupted ({type(error).__name__}).")
        raise


def preview(workspace: Workspace, request: LoadRequest) -> Plan:
    load = _Load(workspace, replace(request, dry_run=True), Observer())
    while True:
        with suppress(StaleCommit), explained(), load.opened() as (vault, listing):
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
    confirmed: bool = False
    listed_under: tuple[str, str | None] | None = None
    """The namespace and source that the contract stated when the files were listed."""

    def run(self) -> LoadReport:
        """Plans again whenever a rival commits first."""
        with ExitStack() as stack:
            for attempt in range(_ATTEMPTS):
                if self.listed_under is None:
                    stack.close()
                    vault, listing = stack.enter_context(self.opened())
                with suppress(StaleCommit):
                    planned = self.plan(vault, listing)
                    if not self.confirmed and not self.observer.confirm(planned.plan):
                        return self.report(["Cancelled. Nothing was loaded."])
                    self.confirmed = True
                    with self._unless_overtaken(planned):
                        return self._attempt(planned, vault)
                time.sleep(random.uniform(0, _PAUSE_SECONDS * attempt))
        raise LakegateError("Other loads keep changing this dataset first. Run this one again when they are done.")

    def _attempt(self, planned: PlannedLoad, vault: Vault) -> LoadReport:
        request, observer = self.request, self.observer
        self._begin_records(planned, vault)
        with open_workers(self.workspace, vault, request.dry_run) as workers:
            observer.stage("stage")
            loads = [load for load in planned.tables if load.live.table or load.reads]
            staged = Stager(vault, workers, observer).stage(loads, planned.load_id)
            observer.stage("gates")
            judged = judge(staged, self.workspace.catalog, workers.folder, vault.folder)
            self._note(planned, vault, judged)
            if refusals := [gate.message for table in judged for gate in table.gates if gate.blocks]:
                # What a rival did meanwhile may be the cause, or the cure.
                require_current(self.workspace.catalog, planned.subject.dataset, tables_seen(planned))
                ending = "" if self._loaded else "\nNothing was loaded."
                return self.report([*refusals[:-1], refusals[-1] + ending])
            if self.journal and (working := [table for table in judged if table.staged.load.has_work]):
                Publisher(self.workspace, planned, vault, self.journal, observer).publish(working, self.tables)
        return self.report()

    @contextmanager
    def _unless_overtaken(self, planned: PlannedLoad) -> Iterator[None]:
        """Upkeep can remove a data file that the plan counted on, once a later commit has replaced it."""
        try:
            yield
        except Exception as error:
            if isinstance(error, FileNotFoundError) or "FileNotFoundError" in str(error):  # as DuckDB quotes it
                require_current(self.workspace.catalog, planned.subject.dataset, tables_seen(planned))
            raise

    @property
    def _loaded(self) -> list[str]:
        return [name for name, report in self.tables.items() if report.status == "loaded"]

    def plan(self, vault: Vault, listing: Listing) -> PlannedLoad:
        self.observer.stage("plan")
        subject = find_subject(self.workspace, self.request)
        if self.listed_under != (subject.dataset.namespace, subject.dataset.contract.source):
            self.listed_under = None  # a rival's first load named another source, so the files have other locations
            raise StaleCommit(subject.dataset.shown_path)
        planned = plan_load(self.workspace, subject, self.request, listing, vault, self.load_id)
        # Some may have been committed before a rival made this load plan again.
        self.planned = replace(planned, tables=[load for load in planned.tables if load.name not in self._loaded])
        return self.planned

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
            self.listed_under = subject.dataset.namespace, subject.dataset.contract.source
            yield Vault(workspace.home(subject.dataset), folder), list_files(workspace, subject, request, folder)

    def _begin_records(self, planned: PlannedLoad, vault: Vault) -> None:
        if self.request.dry_run:
            return
        dataset, user = planned.subject.dataset, self.workspace.user
        finish_records(vault.home, dataset, user, planned.tables)
        working = [load.name for load in planned.tables if load.has_work]
        if self.journal:
            self.journal.close_idle(working)
        if working:
            self.load_id = planned.load_id
            self.journal = self.journal or Journal(vault.home, dataset, planned.load_id, user)
            self.journal.begin(working)

    def record_failure(self, reason: str) -> None:
        if self.journal:
            with suppress(LakegateError), explained():  # the store may be what failed
                self.journal.fail(reason)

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
