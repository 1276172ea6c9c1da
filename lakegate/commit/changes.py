"""What a table's commit would change: files in, files out, and the ledger's new entries."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lakegate.commit.entries import Counts, Entry
from lakegate.commit.removal import Removal
from lakegate.lake.parts import DataPart


class Repeat(NamedTuple):
    """A new row whose key an earlier row has."""

    key: dict[str, Any]
    entry: int
    line: int
    first_entry: int
    first_line: int
    in_its_file: int
    """How many such rows its entry has."""


@dataclass(frozen=True)
class Duplicates:
    within_load: int = 0
    """Incoming rows whose key another incoming row has, not counting one of each."""
    with_table: int = 0
    """Incoming keys that the table has."""
    examples: list[tuple[dict[str, Any], list[tuple[int, int]]]] = field(default_factory=list)
    """Some keys, each with the entries and lines that have it."""
    repeats: list[Repeat] = field(default_factory=list)
    """Where they refuse the load: the first ones of each file."""


@dataclass(frozen=True)
class Comparison:
    """What one delivery does to the keys that the table held before it."""

    files: Sequence[str]
    held: int
    removed: int
    added: int = 0
    changed: int = 0
    unchanged: int = 0
    spared: int = 0
    """Not removed, since their rows were rejected."""
    unreadable: tuple[str, int] | None = None
    """The file and line of a rejected row whose key cannot be read, and so may be one of the removed ones."""

    @property
    def shown(self) -> str:
        return and_more(self.files) if self.files else "The new rules"


@dataclass(frozen=True)
class Changes:
    entries: Sequence[Entry]
    """For the files of this load."""
    counts: Counts
    incoming: Sequence[DataPart] = ()
    removal: Removal = field(default_factory=Removal)
    reduced: Sequence[Entry] = ()
    """Earlier entries that lose rows, or get some back."""
    returned: Sequence[DataPart] = ()
    """Rows of earlier files among the `incoming`. They count as read and written."""
    duplicates: Duplicates = field(default_factory=Duplicates)
    comparisons: Sequence[Comparison] = ()
    judged: Sequence[DataPart] | None = None
    """The rows for the gates to judge, where those are not just the `incoming`."""
    tombstones: Sequence[DataPart] | None = None
    """All the rows that have deleted a key, where they differ from the last commit's."""
    history: "Changes | None" = None

    @property
    def rows_returned(self) -> int:
        return sum(part.rows for part in self.returned)


def totals(entries: Sequence[Entry], replaced: int = 0, restored: int = 0) -> Counts:
    names = ("rows_read", "rows_written", "rows_rejected", "rows_duplicate")
    read, written, rejected, duplicate = (sum(getattr(entry, name) for entry in entries) for name in names)
    return Counts(
        read + restored,
        written + restored,
        rejected,
        duplicate,
        replaced,
        sum(entry.lines_skipped for entry in entries),
    )


def and_more(files: Sequence[str]) -> str:
    return f"{files[0]} and {len(files) - 1:,} more" if files[1:] else files[0]
