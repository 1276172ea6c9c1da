"""Keeps a load's journal as its stages go by, and makes its report, however far it came."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from lakegate.commit.journal import Journal, finish_records
from lakegate.commit.metadata import SourceMetadata
from lakegate.errors import FaultyFile, LakegateError
from lakegate.faults import Fault
from lakegate.gates.results import listed
from lakegate.lake.catalog import COMMITTED_APART
from lakegate.lake.failures import explained
from lakegate.lake.secrets import redact
from lakegate.load.intake import NO_TABLE
from lakegate.load.report import NOTHING_LOADED, DatasetReport, LoadReport, Plan, TableReport
from lakegate.sources.discovery import unread_data
from lakegate.sources.kinds import kind_of

if TYPE_CHECKING:
    from lakegate.load.judged import JudgedLoad
    from lakegate.load.planning import PlannedCommit, PlannedLoad


class Recorder:
    """It outlives an attempt that a rival overtakes, which the stages' results do not."""

    def __init__(self, load_id: str, dry_run: bool = False) -> None:
        self.load_id, self.dry_run = load_id, dry_run
        self.journal: Journal | None = None
        self.committed_apart = False
        self.tables: dict[str, TableReport] = {}
        self._started_at = datetime.now(UTC)
        self._plan: Plan | None = None
        self._dataset: DatasetReport | None = None

    @property
    def loaded(self) -> list[str]:
        return [name for name, report in self.tables.items() if report.status == "loaded"]

    def begin(self, planned: "PlannedLoad") -> bool:
        """Whether the load may go on. Its caller is asked about the first plan only."""
        supply, confirmed, beside = planned.supply, self._plan is not None, _metadata_beside(planned)
        self._plan = replace(planned.plan, notes=[*planned.plan.notes, *beside.warnings, *_no_files(planned)])
        if not (confirmed or supply.observer.confirm(planned.plan)):
            return False
        if not self.dry_run:
            self.open_journal(planned, beside)
        return True

    def open_journal(self, planned: "PlannedCommit", beside: SourceMetadata | None = None) -> None:
        workspace, home = planned.opened.workspace, planned.opened.bronze.home
        finish_records(workspace, planned.dataset)
        working = [load.name for load in planned.tables if load.has_work]
        if self.journal:
            self.journal.close_idle(working)
        journal = self.journal or Journal(home, planned.dataset, planned.load_id, workspace.user, beside)
        journal.copy_metadata(planned.dataset.contract.tables.keys() - working)
        if working:
            self.journal = journal
            journal.begin(working)

    def note(self, judged: "JudgedLoad") -> None:
        """Reports each table as it stands before any commit."""
        waiting = "dry-run" if self.dry_run and not judged.refusals else "withheld"
        for table in judged.tables:
            status = "refused" if table.blocked else waiting if table.load.has_work else "unchanged"
            self.tables |= {report.name: report for report in table.reports(status)}
        planned = judged.planned
        dataset, home = planned.dataset, planned.opened.bronze.home
        places = home.url("files"), home.url(), str(dataset.path)
        drafted = dataset.shown_path if dataset.text is None else ""
        self._dataset = DatasetReport(dataset.namespace, planned.load_id, *places, judged.contract, drafted)

    def fail(self, reason: str) -> None:
        if self.journal:
            with suppress(LakegateError), explained():  # the store may be what failed
                self.journal.fail(reason)

    def start_again(self) -> None:
        """Forgets a try whose files at fault are now left out."""
        self.fail("Some files are refused, and wait.")
        self.tables = {name: report for name, report in self.tables.items() if report.status == "loaded"}

    def refusal(self, reasons: Sequence[str]) -> LoadReport:
        gates = (gate for table in self.tables.values() for gate in table.gates if gate.blocks)
        drafted = self._dataset.drafted if self._dataset and not self.loaded else ""
        unwritten = f"\nThere is no {drafted} yet. `lakegate onboard SOURCE` writes it for you to edit."
        hint = unwritten if drafted and any(drafted in reason for reason in reasons) else ""
        errors = [*reasons[:-1], reasons[-1] + hint + ("" if self.loaded else NOTHING_LOADED)]
        return self.report(errors, faults=[fault for gate in gates for fault in gate.faults])

    def failure(self, error: LakegateError) -> LoadReport:
        faults = error.faults[:1] if isinstance(error, FaultyFile) else ()
        return self.report([str(error)], error.exit_code, [replace(one, rule=redact(one.rule)) for one in faults])

    def report(self, errors: Sequence[str] = (), exit_code: int = 1, faults: Sequence[Fault] = ()) -> LoadReport:
        notes, passed_over = (self._plan.notes, self._plan.passed_over) if self._plan else ((), ())
        if errors:
            self.fail("\n".join(errors))
        if errors and self.loaded:
            left = [name for name, table in self.tables.items() if table.status in ("withheld", "refused")]
            rest = f"Not loaded: {', '.join(left)}." if left else "Only records are lacking."
            rest += " Run this again to finish." * any(self.tables[name].status == "withheld" for name in left)
            errors = [*errors, f"Loaded before that: {', '.join(self.loaded)}. {rest}"]
        strays = [f"{path} {NO_TABLE}, so it is not loaded." for path, why in passed_over if why == NO_TABLE]
        unread = listed(unread_data(passed_over), 20)
        return LoadReport.ending_now(
            self._started_at,
            errors,
            tables=list(self.tables.values()),
            warnings=[*notes, *([COMMITTED_APART] if self.committed_apart else []), *strays[:20], *unread],
            passed_over=passed_over,
            datasets=[self._dataset] if self._dataset else [],
            dry_run=self.dry_run,
            faults=faults,
            exit_code=exit_code if errors else 0,
        )


def _metadata_beside(planned: "PlannedLoad") -> SourceMetadata:
    source, home = planned.supply.feed.source, planned.supply.bronze.home
    return SourceMetadata() if kind_of(source).fetched else SourceMetadata.beside(source, home)


def _no_files(planned: "PlannedLoad") -> list[str]:
    dates = planned.supply.request.bounds.dates
    if not dates or any(table.files for table in planned.plan.tables):
        return []
    return [f"{planned.plan.source} has no files dated {' to '.join(map(str, dict.fromkeys(dates)))}."]
