"""Which files and rows a table holds, in all and for each date."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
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
        """The files held for each date that is loaded. A date stays loaded if later files replace all of its rows."""
        if self.rows and not self.ledger.entries and not self.dated:
            return {None: []}  # a history, which has no files of its own
        held = {day: [entry for entry in own if entry.state == "held"] for day, own in self._given.items()}
        emptied = self.withdrawals([day for day in held if day and not count_rows(held[day])])
        return {day: own for day, own in held.items() if day not in emptied}

    @cached_property
    def _given(self) -> dict[Day, list[Entry]]:
        return self._by_date(self.ledger)

    def _by_date(self, ledger: Ledger) -> dict[Day, list[Entry]]:
        grouped = defaultdict(list)
        for entry in (entry for entry in ledger.entries if entry.stands or entry.state == "held"):
            grouped[entry.unit.date if self.dated else None].append(entry)
        return {day: own for day, own in grouped.items() if day or not self.dated}

    def withdrawals(self, days: Iterable[Day]) -> dict[Day, Commit]:
        """Of these dates without rows, those that lost them to a rollback or drop, each with that commit."""
        open_days, found = set(days), dict[Day, Commit]()
        last_loads = {day: _newest(self._given[day]).load_id for day in open_days & self._given.keys()}
        for _, commit in self.ledger.history():
            if not (open_days := {day for day in open_days if last_loads.get(day) != commit.load_id}):
                break
            if commit.kind != "load":
                before = Ledger(self.ledger.store, commit.previous)
                rows = {day: count_rows(own) for day, own in self._by_date(before).items()}
                rows[None] = before.commit.rows_total if before.commit else 0  # a history has rows, and no files
                found |= {day: commit for day in open_days if rows.get(day)}
                open_days -= found.keys()
        return found

    @cached_property
    def loads(self) -> dict[str, Commit]:
        """By id, with those that were rolled back. This reads the whole history."""
        return {commit.load_id: commit for _, commit in self.ledger.history()}

    def last_load(self, day: Day = None) -> Commit | None:
        """The last that brought the date files or, for the whole table, that read files or took rows out."""
        if day:
            return self.loads.get(_newest(self._given[day]).load_id)
        commits = (commit for _, commit in self.ledger.standing())
        return next((commit for commit in commits if commit.files or commit.history_of or commit.kind != "load"), None)

    def version(self, day: Day) -> str:
        """A digest that changes whenever the date's rows do."""
        held = [(entry.number, entry.load_id, entry.rows_held) for entry in self.files[day]]
        return hashlib.sha256(repr(held or day or self.ledger.last_load).encode()).hexdigest()


def count_rows(entries: list[Entry]) -> int:
    return sum(entry.rows_held for entry in entries)


def _newest(entries: list[Entry]) -> Entry:
    return max(entries, key=lambda entry: (entry.read_at, entry.number))
