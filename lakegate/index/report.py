"""What a run of `lakegate index` did."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

from lakegate.lake.secrets import redact
from lakegate.load.views import Displayed


@dataclass
class SourceCounts:
    source_id: str
    files_matched: int = 0
    files_ingested: int = 0
    files_replaced: int = 0
    """Those of the ingested that had rows in the index before."""
    files_unchanged: int = 0
    files_failed: int = 0
    records_read: int = 0
    records_skipped: int = 0
    """The mapper gave them no row."""
    records_rejected: int = 0
    """They could not be parsed."""
    lines_skipped: int = 0
    """They are neither header nor record, as titles and totals are."""
    rows_emitted: int = 0


@dataclass
class TableCounts:
    name: str
    rows_read: int = 0
    rows_written: int = 0
    rows_rejected: int = 0
    rows_duplicate: int = 0
    rows_replaced: int = 0
    rows_total: int = 0


@dataclass(repr=False)
class IndexReport(Displayed):
    database: str
    manifest: str
    success: bool = True
    sources: dict[str, SourceCounts] = field(default_factory=dict)
    tables: dict[str, TableCounts] = field(default_factory=dict)
    added: list[str] = field(default_factory=list)
    """The files that are new since the last run, or since the manifest was written. The next two are alike."""
    changed: list[str] = field(default_factory=list)
    gone: list[str] = field(default_factory=list)
    earlier_manifest: str | None = None
    """Where the earlier manifest is kept, if the sources had drifted from it."""
    warnings: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    def table(self, name: str) -> TableCounts:
        return self.tables.setdefault(name, TableCounts(name))

    def add(self, written: Iterable[TableCounts]) -> None:
        for more in written:
            counts = self.table(more.name)
            counts.rows_read += more.rows_written + more.rows_rejected + more.rows_duplicate
            counts.rows_written += more.rows_written
            counts.rows_rejected += more.rows_rejected
            counts.rows_duplicate += more.rows_duplicate
            counts.rows_replaced += more.rows_replaced

    def fail(self, error: str) -> Self:
        self.success = False
        self.errors.append(redact(error))
        return self

    def to_dict(self) -> dict[str, Any]:
        tables = [self.tables[name] for name in sorted(self.tables)]
        return vars(self) | {"sources": list(self.sources.values()), "tables": tables}
