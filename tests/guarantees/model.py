"""What a keyed table should hold, in plain Python and with nothing of the engine."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

TYPES = {"long": int, "double": float, "string": str}


class Row(NamedTuple):
    file: str
    line: int
    cells: dict[str, str]


@dataclass(frozen=True)
class Delivery:
    name: str
    columns: tuple[str, ...]
    rows: tuple[Row, ...]
    ragged: bool
    """It ends in a row with a field too many."""

    @property
    def text(self):
        lines = [self.columns, *([row.cells[name] for name in self.columns] for row in self.rows)]
        return "".join(",".join(line) + "\n" for line in [*lines, *[["1"] * (len(self.columns) + 1)] * self.ragged])

    @property
    def amount_type(self):
        amounts = "".join(row.cells["amount"] for row in self.rows)
        return "string" if "x" in amounts else "double" if "." in amounts else "long"


@dataclass(frozen=True, eq=False)
class State:
    rows: tuple[Row, ...] = ()
    columns: tuple[str, ...] = ()
    optional: frozenset[str] = frozenset()
    amount_type: str = "long"
    files: dict[str, Delivery] = field(default_factory=dict)
    """The last version of each that was loaded."""
    previous: "State | None" = None

    def drifts(self, delivery):
        added, missing = set(delivery.columns) - set(self.columns), set(self.columns) - set(delivery.columns)
        return bool(self.columns) and bool(
            added or missing - self.optional or self._widened(delivery) != self.amount_type
        )

    def _widened(self, delivery):
        return max(self.amount_type, delivery.amount_type, key=list(TYPES).index)

    def given(self, delivery, staying, on_duplicate):
        """The load's counts and the next state, where `staying` are the rows that no correction or overwrite takes."""
        by_key = {row.cells["id"]: row for row in staying}
        for row in delivery.rows:
            if on_duplicate == "replace" or row.cells["id"] not in by_key:
                by_key[row.cells["id"]] = row
        written = sum(any(row is new for new in delivery.rows) for row in by_key.values())
        counts = {
            "rows_read": len(delivery.rows) + delivery.ragged,
            "rows_written": written,
            "rows_rejected": int(delivery.ragged),
            "rows_duplicate": len(delivery.rows) - written,
            "rows_replaced": len(self.rows) + written - len(by_key),
        }
        return counts, State(
            tuple(by_key.values()),
            tuple(dict.fromkeys((*self.columns, *delivery.columns))),
            self.optional | (set(self.columns) - set(delivery.columns)),
            self._widened(delivery),
            self.files | {delivery.name: delivery},
            self,
        )

    def undone(self):
        """A first load leaves its columns behind."""
        before = self.previous
        return before if before.previous else replace(self, rows=(), files={}, previous=None)

    def expected(self):
        types = {"id": int, "amount": TYPES[self.amount_type]}
        return {
            (row.file, row.line, *(types.get(n, str)(row.cells[n]) if n in row.cells else None for n in self.columns))
            for row in self.rows
        }
