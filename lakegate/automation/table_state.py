"""Which files and rows a table holds, in all and for each date."""

import hashlib
from collections import defaultdict
from datetime import date
from functools import cached_property

from lakegate.commit.entries import Commit, Entry
from lakegate.commit.ledger import Ledger
from lakegate.lake.workspace import Workspace

Day = date | None
"""A date of a table that is dated by its paths, or None for the whole of any other table."""


class TableState:
    def __init__(self, workspace: Workspace, identifier: str, dated: bool = False) -> None:
        self.identifier, self.dated = identifier, dated
        self.table = workspace.catalog.table(identifier)
        self.ledger = Ledger.of(workspace.store, self.table)
        self.rows = self.ledger.commit.rows_total if self.ledger.commit else 0

    @cached_property
    def files(self) -> dict[Day, list[Entry]]:
        """The files held for each date that has rows."""
        if self.rows and not self.ledger.entries and not self.dated:
            return {None: []}  # a history, which has no files of its own
        grouped = defaultdict(list)
        for entry in self.ledger.held:
            grouped[entry.unit.date if self.dated else None].append(entry)
        return {day: held for day, held in grouped.items() if not self.dated or (day and count_rows(held))}

    @cached_property
    def loads(self) -> dict[str, Commit]:
        """By id. This reads the whole history."""
        return {commit.load_id: commit for _, commit in self.ledger.standing()}

    def last_load(self, day: Day) -> str:
        if not self.files[day]:
            return next(self.ledger.standing())[1].load_id
        return max(self.files[day], key=lambda entry: (entry.read_at, entry.number)).load_id

    def version(self, day: Day) -> str:
        """A digest that changes whenever the date's rows do."""
        held = [(entry.number, entry.load_id, entry.rows_held) for entry in self.files[day]]
        return hashlib.sha256(repr(held or self.ledger.last_load).encode()).hexdigest()


def count_rows(entries: list[Entry]) -> int:
    return sum(entry.rows_held for entry in entries)
