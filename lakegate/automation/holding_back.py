"""A load that holds back the dates at fault, for all tables, and commits the rest. It repeats the ordinary load."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from lakegate.automation.refusals import Origin, Refusal, Refusals
from lakegate.automation.table_state import Day
from lakegate.automation.wording import as_run_config, explain
from lakegate.contracts.files import Dataset
from lakegate.lake.workspace import Workspace
from lakegate.load.report import LoadReport
from lakegate.load.request import LoadRequest, Observer
from lakegate.load.run import run_load
from lakegate.sources.bronze import Bronze
from lakegate.sources.discovery import Discovery
from lakegate.sources.listing import SourceFile
from lakegate.sources.path_times import date_order_of
from lakegate.sources.paths import path_date
from lakegate.sources.routing import Router


@dataclass(frozen=True)
class LoadOutcome:
    report: LoadReport
    """Of the last try, which succeeds if it loads what was not held back."""
    refusals: Sequence[Refusal] = ()


@dataclass(frozen=True)
class Loader:
    workspace: Workspace
    dataset: Dataset
    run_id: str
    listed: dict[str, SourceFile] = field(default_factory=dict)
    admitted: dict[str, bool] = field(default_factory=dict)
    unreadable: set[str] = field(default_factory=set)

    def load(self, request: LoadRequest, observer: Observer, origin: Origin) -> LoadOutcome:
        """A session, and a fault that no date can be blamed for, refuse the whole load."""
        refusals: list[Refusal] = []
        while True:
            report = run_load(self.workspace, self._without(request, refusals), observer)
            found = [*self._refused_by_gates(report, origin)] if report.tables else []
            if not report.success and not report.tables:
                found = [*self._unreadable(report, request, origin)]
                self.unreadable.update(*(refusal.files for refusal in found))
            at_fault = {refusal.day for refusal in found if refusal.reason}
            # Files that must be read again for an edit of the contract are not held back with their date.
            is_stuck = None in at_fault or not at_fault.isdisjoint(refusal.day for refusal in refusals)
            if not at_fault or is_stuck or request.caller.session or self._none_left(request, report, at_fault):
                refusals += found if at_fault else []
                break
            refusals += [refusal for refusal in found if refusal.day in at_fault]
        if not request.dry_run:
            self._record(report, refusals, origin)
        return LoadOutcome(report, refusals)

    def _without(self, request: LoadRequest, refusals: Sequence[Refusal]) -> LoadRequest:
        def admit(file: SourceFile) -> bool:
            self.listed[file.location] = file
            self.admitted[file.location] = file.location not in self.unreadable and (
                not request.bounds.admit or request.bounds.admit(file)
            )
            return self.admitted[file.location]

        held_back = request.bounds.held_back.union(refusal.day for refusal in refusals if refusal.day)
        return request.but(by_date=True, admit=admit, held_back=held_back)

    def _none_left(self, request: LoadRequest, report: LoadReport, at_fault: Collection[Day]) -> bool:
        """A run that was launched for dates, all of which are at fault, does not load its undated tables either."""
        if not report.tables:
            return not any(admitted and at not in self.unreadable for at, admitted in self.admitted.items())
        offered = {
            file.date for table in report.tables for file in table.files if file.date or not request.bounds.dates
        }
        return all(day in at_fault for day in offered)

    def _refused_by_gates(self, report: LoadReport, origin: Origin) -> Iterator[Refusal]:
        """One for each table and date that had something new. Only those at fault have a reason."""
        for table in (table for table in report.tables if table.gates and table.status in ("refused", "withheld")):
            new: dict[Day, list[str]] = {}
            for file in (file for file in table.files if file.action != "seen"):
                new.setdefault(file.date if table.gates_by_date else None, []).append(file.location)
            for day, gates in (table.gates_by_date or {None: table.gates}).items():
                files = list(dict.fromkeys(new.get(day, ())))
                yield Refusal(table.name, day, files, origin, explain(gates), list(gates), self.run_id)

    def _unreadable(self, report: LoadReport, request: LoadRequest, origin: Origin) -> Iterator[Refusal]:
        contract, error = self.dataset.contract.as_fed, report.errors[0]
        named = [file for at, file in self.listed.items() if any(fault.is_in(at) for fault in report.faults)]
        order = contract.path_date_order or date_order_of([file.relative for file in self.listed.values()])
        for file in named[:1]:
            bronze = Bronze(self.workspace.home(self.dataset), self.workspace.folder)
            candidate = Discovery(contract, bronze, order, lone=False).preview(file)
            day = path_date(file.relative, order)
            # Which tables a workbook or archive feeds is known only by opening it.
            tables = (candidate and Router(contract).by_path(candidate)) or [
                name for name, table in contract.tables.items() if table.dated_by_path == bool(day)
            ]
            for name in (name for name in tables if name in (request.bounds.only or tables)):
                own_day = day if contract.tables[name].dated_by_path else None
                yield Refusal(name, own_day, [file.location], origin, as_run_config(error), [], self.run_id)

    def _record(self, report: LoadReport, refusals: Sequence[Refusal], origin: Origin) -> None:
        """This load's answer replaces earlier ones for the same files, and for files that have gone."""
        answered = {(refusal.table, refusal.day, file) for refusal in refusals for file in refusal.files}
        answered |= {(t.name, f.date, f.location) for t in report.tables if report.success for f in t.files}

        def ended(earlier: Refusal) -> bool:
            gone = (report.success or bool(refusals)) and self.listed.keys().isdisjoint(earlier.files)
            again = any((earlier.table, earlier.day, file) in answered for file in earlier.files)
            return earlier.origin == origin and (gone or again)

        stored = Refusals(self.workspace, self.dataset)
        stored.withdraw(ended)
        stored.add(refusals)
