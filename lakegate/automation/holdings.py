"""What a table holds as of one commit, as a whole and date by date."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import TYPE_CHECKING

from lakegate.commit.entries import Entry
from lakegate.commit.ledger import Ledger
from lakegate.lake.workspace import Workspace

if TYPE_CHECKING:
    from pyiceberg.table import Table


@dataclass(frozen=True)
class Holdings:
    identifier: str
    table: "Table | None"
    ledger: Ledger

    @classmethod
    def of(cls, workspace: Workspace, identifier: str) -> "Holdings":
        table = workspace.catalog.table(identifier)
        return cls(identifier, table, Ledger.of(workspace.store, table))

    @cached_property
    def by_date(self) -> dict[date, list[Entry]]:
        return _by_date(self.ledger.held)

    def held(self, day: date | None = None) -> Sequence[Entry]:
        return self.by_date.get(day, []) if day else self.ledger.held

    def rows(self, day: date | None = None) -> int:
        return sum(entry.rows_held for entry in self.held(day)) if day else self._rows

    @cached_property
    def _rows(self) -> int:
        return sum(entry.rows_held for entry in self.ledger.held)

    @property
    def columns(self) -> list[tuple[str, str, str | None]]:
        """Each column's name, type and description."""
        from lakegate.lake.schemas import spell_iceberg  # definitions load sooner without pyiceberg

        fields = self.table.schema().fields if self.table else ()
        return [(field.name, spell_iceberg(field.field_type), field.doc) for field in fields]

    def dates_changed_since(self, earlier: Ledger) -> list[date]:
        before = _by_date(earlier.held)
        return sorted(day for day in {*before, *self.by_date} if before.get(day) != self.by_date.get(day))


def _by_date(entries: Sequence[Entry]) -> dict[date, list[Entry]]:
    grouped = defaultdict(list)
    for entry in entries:
        if entry.unit.date:
            grouped[entry.unit.date].append(entry)
    return dict(grouped)
