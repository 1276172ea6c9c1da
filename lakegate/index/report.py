"""What a run of `lakegate index` did."""

from dataclasses import dataclass, field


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


@dataclass
class IndexReport:
    database: str
    manifest: str
    success: bool = True
    sources: dict[str, SourceCounts] = field(default_factory=dict)
    tables: dict[str, TableCounts] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    def table(self, name: str) -> TableCounts:
        return self.tables.setdefault(name, TableCounts(name))

    def fail(self, error: str) -> None:
        self.success = False
        self.errors.append(error)
