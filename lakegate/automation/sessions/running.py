"""Runs a session: one load, every file into bronze, and only then the folder's removal."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lakegate.automation.forecast import forecast, listed_files
from lakegate.automation.holding_back import Loader, Outcome
from lakegate.automation.sessions.findings import is_unknown_table, skipped_in, supplied_by_date, warnings_of
from lakegate.automation.sessions.folders import READY, Inventory, StagingFolder
from lakegate.automation.sessions.starting import digest, new_session
from lakegate.automation.sessions.statuses import Session, Statuses, now
from lakegate.automation.table_state import TableState
from lakegate.automation.wording import as_run_config, reasons
from lakegate.contracts.files import Dataset
from lakegate.errors import LakegateError
from lakegate.gates.results import listed
from lakegate.lake.failures import explained
from lakegate.lake.scratch import scratch_folder
from lakegate.lake.secrets import redact
from lakegate.lake.store import is_local
from lakegate.lake.workspace import Workspace
from lakegate.load.report import LoadReport, Plan
from lakegate.load.request import LoadRequest, Observer, Stage
from lakegate.sources.bronze import Bronze
from lakegate.sources.listing import SourceFile
from lakegate.sources.units import Unit

_ASKED = {"mode", "append_copies", "started_by"}


def run_session(loader: Loader, name: str, request: LoadRequest, observer: Observer) -> Outcome:
    """The request gives the dataset and any policies. After a kill, running it again finishes the work."""
    workspace, dataset = loader.workspace, loader.dataset
    staging, earlier = StagingFolder.of(workspace, dataset.name), Statuses(workspace.store).find(dataset.name, name)
    if earlier and earlier.is_open:
        session = earlier
    elif not staging.has(name):
        raise LakegateError(f"There is no folder {staging.session(name)}.")
    else:  # launched by hand
        asked = earlier.model_dump(include=_ASKED) if earlier and earlier.status == "errored" else {}
        session = new_session(workspace, dataset.name, name, **asked)
    return _Run(workspace, dataset, staging, session, observer, request.dry_run).run(loader, request)


def session_plan(workspace: Workspace, dataset: Dataset, name: str) -> Plan | None:
    source = StagingFolder.of(workspace, dataset.name).session(name)
    request = LoadRequest(source, dataset.name, session=True, unattended=True)
    with suppress(LakegateError):  # the run will say what is wrong with the folder
        return forecast(workspace, dataset, request, listed_files(workspace, request))
    return None


def fail_session(
    workspace: Workspace, dataset: Dataset, session: Session, reason: str, seen: Inventory | None = None
) -> None:
    staging = StagingFolder.of(workspace, dataset.name)
    staging.leave_reason(session.name, reason)
    seen = seen or staging.inventory(session.name)
    ending = {"status": "errored", "stage": "", "error": redact(reason), "ended_at": now()}
    Statuses(workspace.store).save(session.model_copy(update={**ending, "files_tried": digest(seen)}))


@dataclass
class _Run(Observer):
    workspace: Workspace
    dataset: Dataset
    staging: StagingFolder
    session: Session
    observer: Observer
    dry_run: bool
    unstated_overwrite: bool = False

    def run(self, loader: Loader, request: LoadRequest) -> Outcome:
        outcome, inventory = Outcome(LoadReport.ending_now(now())), self.staging.inventory(self.session.name)
        try:
            with explained():
                self._note(status="processing", run_id=loader.run_id)
                if not self.session.kept:
                    outcome = loader.load(self._request(request), self, {"session": self.session.name})
                    if self.dry_run:
                        return outcome
                    if not outcome.success:
                        errors = reasons(outcome.refusals) or map(as_run_config, outcome.report.errors)
                        raise LakegateError("\n".join(errors))
                    self._keep(outcome.report, inventory)
                self._clear()
        except LakegateError as error:
            if not self.dry_run:
                fail_session(self.workspace, self.dataset, self.session, str(error), inventory)
            return replace(outcome, report=replace(outcome.report, success=False, errors=[redact(str(error))]))
        return outcome

    def _request(self, request: LoadRequest) -> LoadRequest:
        session = self.session
        mode = request.policies.mode or session.mode or self.staging.marked_mode(session.name)
        self.unstated_overwrite = mode is None and session.started_by == "api"
        policies = request.policies.model_copy(update={"mode": "overwrite" if self.unstated_overwrite else mode})
        return LoadRequest(
            source=self.staging.session(session.name),
            dataset=self.dataset.name,
            policies=policies,
            reload=request.reload,
            skip=request.skip,
            dry_run=request.dry_run,
            unattended=True,
            session=True,
            keep_copies=session.append_copies,
            automatic=session.attempts > 1,  # after a kill, this passes over the tables that were committed before it
        )

    def confirm(self, plan: Plan) -> bool:
        if unknown := [path for path, why in plan.passed_over if is_unknown_table(path, why)]:
            raise LakegateError(
                f"{self.dataset.shown_path} has no table for {', '.join(listed(unknown, 5))}. Nothing was loaded. Add "
                "the table to the contract, or take it out of the session, and start the session again."
            )
        for table in plan.tables if self.unstated_overwrite else ():
            if table.has_work and not supplied_by_date(table) and TableState.of(self.workspace, table.identifier).rows:
                raise LakegateError(
                    f"{table.identifier} has rows, and this session does not supply it by date, so overwriting could "
                    'replace them all. Nothing was loaded. Start the session with "mode": "merge" or "overwrite".'
                )
        return True

    def stage(self, stage: Stage, table: str | None = None) -> None:
        self.observer.stage(stage, table)
        if stage != self.session.stage:
            self._note(stage=stage)

    def _keep(self, report: LoadReport, inventory: Inventory) -> None:
        """Puts in bronze what the load did not: read-me files, strays, copies."""
        self._note(stage="keep")
        home, top = self.workspace.home(self.dataset), self.staging.session(self.session.name)
        loaded = {file.file: file.sha256 for table in report.tables for file in table.files}
        files = listed_files(self.workspace, LoadRequest(top, self.dataset.name))
        known = {f"{top}/{READY}", *(url for file in files for _, url in (("", file.url), *file.members))}
        others = [SourceFile(url, url, url, "", 0) for path in inventory if (url := f"{top}/{path}") not in known]
        files = [f for f in (*files, *others) if f.members or not is_local(f.url) or Path(f.url).is_file()]

        hashes = {file: loaded[file.location] for file in files if file.location in loaded}
        missing = [f for f in files if f not in hashes or not home.store.exists(home.bronze(hashes[f], f.name))]
        with scratch_folder() as folder:
            bronze = Bronze(home, folder)
            found = dict(zip(missing, bronze.fingerprint(missing), strict=True))
            bronze.keep(Unit(file.location, file.relative, sha256, size, "") for file, (sha256, size) in found.items())
        if self.staging.inventory(self.session.name) != inventory:
            raise LakegateError(
                f"{top} changed while it was being loaded, so it is left in place. What was there at the start is "
                "loaded. Start the session again once it is complete."
            )
        hashes |= {file: sha256 for file, (sha256, _) in found.items()}
        self._note(
            stage="clear",
            kept=inventory,
            hashes={file.url.removeprefix(f"{top}/"): sha256 for file, sha256 in hashes.items()},
            rows_written={table.name: table.rows_written for table in report.tables},
            warnings=list(map(redact, warnings_of(report))),
            skipped=skipped_in(report, resumed=self.session.attempts > 1),
        )

    def _clear(self) -> None:
        left = self.staging.clear(self.session.name, self.session.kept)
        late = [f"{path} arrived after the load, and is left in the folder." for path in left[:20]]
        self.staging.remove_reason(self.session.name)
        self._note(status="completed", stage="", kept={}, ended_at=now(), warnings=[*self.session.warnings, *late])

    def _note(self, **changes: Any) -> None:
        self.session = self.session.model_copy(update=changes)
        if not self.dry_run:
            Statuses(self.workspace.store).save(self.session)
