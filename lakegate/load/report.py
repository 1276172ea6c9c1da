"""What a load is about to do, and what it did."""

import datetime
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from lakegate.contracts.model import Contract
from lakegate.errors import LakegateError
from lakegate.faults import Fault
from lakegate.gates.results import GateResult
from lakegate.lake.secrets import redact
from lakegate.load.refusals import Refusal
from lakegate.load.views import UNLISTED, Displayed, to_plain

NOTHING_LOADED = "\nNothing was loaded."
CANCELLED = "Cancelled. Nothing was loaded."


@dataclass(frozen=True, slots=True)
class FileReport:
    file: str
    sha256: str
    size: int
    date: datetime.date | None
    action: str
    """load, reload, seen, copy, unchanged, absent, declined, dropped or superseded. The first two have counts."""
    note: str = ""
    rows_read: int = 0
    rows_written: int = 0
    rows_rejected: int = 0
    rows_duplicate: int = 0
    lines_skipped: int = 0
    location: str = field(default="", metadata=UNLISTED)
    """The listed file that it is, or is a part of."""

    @property
    def read(self) -> bool:
        return self.action in ("load", "reload")


@dataclass(frozen=True)
class TablePlan:
    name: str
    identifier: str
    new: bool
    mode: str
    files: Sequence[FileReport]
    columns: Mapping[str, str]
    """Each column's type, as far as a sample shows."""
    key: Sequence[str]
    partition_by: Sequence[str]
    read_as: Mapping[str, str]
    notes: Sequence[str]
    has_work: bool


@dataclass(frozen=True, repr=False)
class Plan(Displayed):
    namespace: str
    source: str
    target: str
    tables: Sequence[TablePlan]
    passed_over: Sequence[tuple[str, str]]
    notes: Sequence[str]
    dry_run: bool = False
    verbose: bool = field(default=False, metadata=UNLISTED)
    """It is to be shown in full."""

    @property
    def has_work(self) -> bool:
        return any(table.has_work for table in self.tables)


@dataclass(frozen=True)
class TableReport:
    name: str
    identifier: str
    status: str
    """loaded, unchanged, refused (by a gate of its own), withheld (by another table's), or dry-run."""
    metadata_location: str | None = None
    snapshot_id: int | None = None
    rows_read: int = 0
    rows_written: int = 0
    """In a dry run, those that would be; 0 for a refused load."""
    rows_rejected: int = 0
    rows_duplicate: int = 0
    rows_replaced: int = 0
    lines_skipped: int = 0
    data_quality_alert: int = 0
    rows_total: int = 0
    partitions: Sequence[str] = ()
    warnings: Sequence[str] = ()
    gates: Sequence[GateResult] = ()
    files: Sequence[FileReport] = ()
    ledger: str | None = None
    gates_by_date: Mapping[datetime.date | None, Sequence[GateResult]] = field(default_factory=dict, metadata=UNLISTED)
    """For a request `by_date`, and a table that is dated by its paths: each date that has something new."""
    read_as_null: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    rows_held_off: int = 0
    """Rows that `drop --where` took, and that came again. They are among the skipped lines."""
    rows_unmatched: int = 0
    """Rows that the contract's `where` does not keep. They are among the skipped lines too."""
    values_changed: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    """For each column, how many values its `trim`, `map` and `expression` changed in the files that were read."""


@dataclass(frozen=True)
class DatasetReport:
    namespace: str
    load_id: str
    bronze: str
    records: str
    contract_path: str
    contract: Contract = field(metadata=UNLISTED)
    """As the load leaves it, or would."""
    drafted: str = field(default="", metadata=UNLISTED)
    """The contract's path in the project, if this load writes its first version."""


@dataclass(frozen=True, repr=False)
class LoadReport(Displayed):
    success: bool
    started_at: datetime.datetime
    ended_at: datetime.datetime
    duration_sec: float
    errors: Sequence[str] = ()
    tables: Sequence[TableReport] = ()
    warnings: Sequence[str] = ()
    passed_over: Sequence[tuple[str, str]] = ()
    datasets: Sequence[DatasetReport] = ()
    dry_run: bool = False
    faults: Sequence[Fault] = ()
    """The places in the files that the errors are about, where they are about some."""
    waiting: Sequence[Refusal] = ()
    """The files that it refused, or that wait for those."""
    exit_code: int = field(default=0, metadata=UNLISTED)
    verbose: bool = field(default=False, metadata=UNLISTED)

    @classmethod
    def ending_now(cls, started_at: datetime.datetime, errors: Sequence[str] = (), **rest: Any) -> "LoadReport":
        ended_at = datetime.datetime.now(datetime.UTC)
        seconds = round((ended_at - started_at).total_seconds(), 3)
        rest.setdefault("exit_code", 1 if errors else 0)
        return cls(not errors, started_at, ended_at, seconds, [redact(error) for error in errors], **rest)

    @classmethod
    def joined(cls, reports: Sequence["LoadReport"]) -> "LoadReport":
        lists = ("errors", "tables", "warnings", "passed_over", "datasets", "faults", "waiting")
        merged = {name: [item for report in reports for item in getattr(report, name)] for name in lists}
        code = max(report.exit_code for report in reports)
        return cls.ending_now(reports[0].started_at, **merged, dry_run=reports[0].dry_run, exit_code=code)

    def __getitem__(self, key: str) -> Any:
        return to_plain(getattr(self, key))


class LoadRefused(LakegateError):
    """A load did not go through. `report` has the facts."""

    def __init__(self, report: LoadReport) -> None:
        super().__init__("\n".join(report.errors))
        self.report = report
        self.exit_code = report.exit_code
