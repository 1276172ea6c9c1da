"""What a session's plan and report say about its files: which would be lost, replaced or passed over."""

from lakegate.contracts.model import PartitionField
from lakegate.contracts.names import SOURCE_DATE
from lakegate.gates.results import listed
from lakegate.lake.secrets import redact
from lakegate.load.intake import NO_TABLE
from lakegate.load.report import LoadReport, TablePlan
from lakegate.sources.discovery import UNKNOWN_FORMAT

_SKIPPED = {"declined": "declined with `skip`"}
_NO_DATA = ("a marker", "a read-me", "hidden")


def warnings_of(report: LoadReport) -> list[str]:
    """The folder is about to go, so whatever in it might have been meant as data is named."""
    unread = [f"{path} is not loaded: {why}." for path, why in report.passed_over if why not in _NO_DATA]
    unread = [line for line in unread if line not in report.warnings]
    return [*report.warnings, *listed(unread, 20), *(text for table in report.tables for text in table.warnings)]


def skipped_in(report: LoadReport, resumed: bool) -> list[str]:
    """A resumed session has seen the files that it committed itself."""
    files = (file for table in report.tables for file in table.files)
    passed = (file for file in files if not file.read and not (resumed and file.action == "seen"))
    return [redact(f"{file.file}: {file.note or _SKIPPED.get(file.action, 'loaded before')}") for file in passed]


def is_unknown_table(path: str, why: str) -> bool:
    """kdb+ gives its tables and columns no suffix, so a file without one is data even if it cannot be read."""
    name = path.rpartition("/")[2]
    return why == NO_TABLE or (why == UNKNOWN_FORMAT and "." not in name and name != "sym")


def supplied_by_date(table: TablePlan) -> bool:
    """Whether overwriting replaces only the dates that the files have rows in."""
    fields = list(map(PartitionField.parse, table.partition_by))
    by_path = any(field.column == SOURCE_DATE for field in fields) and all(file.date for file in table.files)
    return by_path or any(
        transform in ("day", "hour") or (transform == "identity" and table.columns.get(column) == "date")
        for column, transform in fields
    )
