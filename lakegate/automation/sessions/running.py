"""Runs a session: one load, every file into bronze, and only then the folder's removal."""

import time
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from lakegate.automation import settling
from lakegate.automation.forecast import listed_files
from lakegate.automation.loader import Loader
from lakegate.automation.sessions.folders import READY, ChangedAfterReading, Inventory
from lakegate.automation.sessions.statuses import Sessions
from lakegate.automation.table_state import TableState
from lakegate.automation.wording import as_run_config, reasons
from lakegate.contracts.model import PartitionField
from lakegate.contracts.names import SOURCE_DATE
from lakegate.errors import LakegateError
from lakegate.gates.results import listed
from lakegate.lake.failures import explained
from lakegate.lake.scratch import scratch_folder
from lakegate.lake.secrets import redact
from lakegate.lake.store import is_local
from lakegate.load.intake import NO_TABLE
from lakegate.load.open_dataset import OpenDataset
from lakegate.load.report import LoadReport, Plan, TablePlan
from lakegate.load.request import LoadRequest, Observer, Stage
from lakegate.sources.bronze import Bronze
from lakegate.sources.discovery import UNKNOWN_FORMAT
from lakegate.sources.listing import SourceFile
from lakegate.sources.units import Unit

_ASKED = {"mode", "append_copies", "started_by"}
_SKIPPED = {"declined": "declined with `skip`"}
_NO_DATA = ("a marker", "a read-me", "hidden")


class SessionRun(Observer):
    """After a kill, running a session again finishes the work."""

    def __init__(self, loader: Loader, name: str, request: LoadRequest, observer: Observer) -> None:
        """The request gives any policies."""
        self.loader, self.request, self.observer = loader, request, observer
        self.workspace, self.dataset = loader.workspace, loader.dataset
        self.sessions = Sessions(self.workspace, self.dataset.name)
        self.staging = self.sessions.staging
        self.unstated_overwrite = False
        self.inventory: Inventory = {}
        earlier = self.sessions.find(name)
        if earlier and earlier.is_open:
            self.session = earlier
        elif not self.staging.has(name):
            raise LakegateError(f"There is no folder {self.staging.session(name)}.")
        else:  # launched by hand
            asked = earlier.model_dump(include=_ASKED) if earlier and earlier.status == "errored" else {}
            self.session = self.sessions.new(name, **asked)

    def run(self) -> LoadReport:
        report = LoadReport.ending_now(datetime.now(UTC))
        try:
            with explained():
                self._note(status="processing", run_id=self.loader.run_id or None)
                if not self.session.kept:
                    self._await_writers()
                    report = self.loader.load(self._request(), self, {"session": self.session.name}, None)
                    if self.request.dry_run:
                        return report
                    if not report.success:
                        refused = [refusal for refusal in report.waiting if not refusal.is_stray]
                        raise LakegateError("\n".join(reasons(refused) or map(as_run_config, report.errors)))
                    self._keep(report)
                self._clear()
        except LakegateError as error:
            if not self.request.dry_run:
                self.sessions.fail(self.session, str(error), self.inventory)
            return replace(report, success=False, errors=[redact(str(error))], exit_code=1)
        return report

    def _await_writers(self) -> None:
        """The sensor has waited already, but not for a run that was launched by hand or a file that came since."""
        deadline = time.monotonic() + 2 * settling.QUIET_SECONDS
        while not self.request.dry_run and self.staging.unsettled(self.session.name) and time.monotonic() < deadline:
            time.sleep(0.5)
        self.inventory = self.staging.inventory(self.session.name)
        if not self.request.dry_run:
            self._require_at_rest("Nothing was loaded.")

    def _require_at_rest(self, outcome: str) -> None:
        name = self.session.name
        changed = sorted({path for path, _ in self.staging.inventory(name).items() ^ self.inventory.items()})
        if paths := changed or self.staging.unsettled(name):
            raise LakegateError(
                f"{self.staging.session(name)} is still being written ({', '.join(listed(paths, 5))}), so it is left "
                f"in place. {outcome} Start the session again once it is complete."
            )

    def _request(self) -> LoadRequest:
        session, request = self.session, self.request
        mode = request.policies.mode or session.mode or self.staging.marked_mode(session.name)
        self.unstated_overwrite = mode is None and session.started_by == "api"
        policies = request.policies.model_copy(update={"mode": "overwrite" if self.unstated_overwrite else mode})
        return LoadRequest().but(
            source=self.staging.session(session.name),
            dataset=self.dataset.name,
            policies=policies,
            reload=request.reload,
            skip=request.skip,
            note=request.note,
            decision=request.caller.decision,
            dry_run=request.dry_run,
            unattended=True,
            session=True,
            keep_copies=session.append_copies,
            automatic=session.attempts > 1,  # after a kill, this passes over the tables that were committed before it
        )

    def confirm(self, plan: Plan) -> bool:
        if unknown := [path for path, why in plan.passed_over if _is_unknown_table(path, why)]:
            raise LakegateError(
                f"{self.dataset.shown_path} has no table for {', '.join(listed(unknown, 5))}. Nothing was loaded. Add "
                "the table to the contract, or take it out of the session, and start the session again."
            )
        for table in plan.tables if self.unstated_overwrite else ():
            if table.has_work and not _supplied_by_date(table) and TableState(self.workspace, table.identifier).rows:
                raise LakegateError(
                    f"{table.identifier} has rows, and this session does not supply it by date, so overwriting could "
                    'replace them all. Nothing was loaded. Start the session with "mode": "merge" or "overwrite".'
                )
        return True

    def approve(self, judged: Any) -> bool:
        return self.observer.approve(judged)

    def stage(self, stage: Stage, table: str | None = None) -> None:
        self.observer.stage(stage, table)
        if stage == "bronze":  # everything has been read, and nothing is published yet
            self._require_at_rest("Nothing was loaded.")
        if stage != self.session.stage:
            self._note(stage=stage)

    def _keep(self, report: LoadReport) -> None:
        """Puts in bronze what the load did not: read-me files, strays, copies."""
        self._note(stage="keep")
        home, top = self.workspace.home(self.dataset), self.staging.session(self.session.name)
        loaded = {file.file: file.sha256 for table in report.tables for file in table.files}
        files = listed_files(self.workspace, LoadRequest(top, self.dataset.name))
        known = {f"{top}/{READY}", *(url for file in files for _, url in (("", file.url), *file.members))}
        strays = [url for path in self.inventory if (url := f"{top}/{path}") not in known]
        others = [SourceFile(url, url, url, "", self.staging.store.size(url) or 0) for url in strays]
        files = [f for f in (*files, *others) if f.members or not is_local(f.url) or Path(f.url).is_file()]

        hashes = {file: loaded[file.location] for file in files if file.location in loaded}
        missing = [f for f in files if f not in hashes or not home.store.exists(home.bronze(hashes[f], f.name))]
        with scratch_folder() as folder:
            bronze = Bronze(home, folder)
            found = dict(zip(missing, bronze.fingerprint(missing), strict=True))
            ledgers = OpenDataset(self.workspace, self.dataset, bronze, None).ledgers().values() if found else ()
            purged = {entry.unit.sha256 for ledger in ledgers for entry in ledger.entries if entry.purged}
            units = (Unit(file.location, file.relative, sha256, size, "") for file, (sha256, size) in found.items())
            bronze.keep(unit for unit in units if unit.sha256 not in purged)
        self._require_at_rest("What was there at the start is loaded.")
        hashes |= {file: sha256 for file, (sha256, _) in found.items()}
        self._note(
            stage="clear",
            kept=self.inventory,
            hashes={file.url.removeprefix(f"{top}/"): sha256 for file, sha256 in hashes.items()},
            rows_written={table.name: table.rows_written for table in report.tables},
            warnings=list(map(redact, _warnings_of(report))),
            skipped=_skipped_in(report, resumed=self.session.attempts > 1),
        )

    def _clear(self) -> None:
        name, kept = self.session.name, self.session.kept
        try:
            left = self.staging.clear(name, kept, self.session.hashes)
        except ChangedAfterReading as error:
            self._note(kept={})
            self.inventory = self.staging.inventory(name)
            gone = ", ".join(listed(sorted(kept.keys() - self.inventory.keys() - {READY}), 5))
            raise LakegateError(
                f"{self.staging.session(name)}/{error} has changed since it was loaded, so it is left in place. "
                + (f"Put back the files that were cleared already ({gone}), which bronze has. " if gone else "")
                + "Start the session again once it is complete."
            ) from None
        late = [f"{path} arrived after the load, and is left in the folder." for path in left[:20]]
        self.staging.remove_reason(self.session.name)
        warnings = [*self.session.warnings, *late]
        self._note(status="completed", stage="", kept={}, ended_at=datetime.now(UTC), warnings=warnings)

    def _note(self, **changes: Any) -> None:
        self.session = self.session.model_copy(update=changes)
        if not self.request.dry_run:
            self.sessions.save(self.session)


def _warnings_of(report: LoadReport) -> list[str]:
    """The folder is about to go, so whatever in it might have been meant as data is named."""
    unread = [f"{path} is not loaded: {why}." for path, why in report.passed_over if why not in _NO_DATA]
    unread = [line for line in unread if line not in report.warnings]
    return [*report.warnings, *listed(unread, 20), *(text for table in report.tables for text in table.warnings)]


def _skipped_in(report: LoadReport, resumed: bool) -> list[str]:
    """A resumed session has seen the files that it committed itself."""
    files = (file for table in report.tables for file in table.files)
    passed = (file for file in files if not file.read and not (resumed and file.action == "seen"))
    return [redact(f"{file.file}: {file.note or _SKIPPED.get(file.action, 'loaded before')}") for file in passed]


def _is_unknown_table(path: str, why: str) -> bool:
    """kdb+ gives its tables and columns no suffix, so a file without one is data even if it cannot be read."""
    name = path.rpartition("/")[2]
    return why == NO_TABLE or (why == UNKNOWN_FORMAT and "." not in name and name != "sym")


def _supplied_by_date(table: TablePlan) -> bool:
    """Whether overwriting replaces only the dates that the files have rows in."""
    fields = list(map(PartitionField.parse, table.partition_by))
    by_path = any(field.column == SOURCE_DATE for field in fields) and all(file.date for file in table.files)
    return by_path or any(
        transform in ("day", "hour") or (transform == "identity" and table.columns.get(column) == "date")
        for column, transform in fields
    )
