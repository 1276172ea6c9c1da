"""What a load would do to its tables, for someone to see before it is published."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from lakegate.commit.ledger import Ledger
from lakegate.contracts.files import Dataset
from lakegate.lake.workspace import Workspace
from lakegate.load.request import Observer
from lakegate.load.views import Displayed

if TYPE_CHECKING:
    from lakegate.load.judged import JudgedLoad
    from lakegate.proof.diff import Diff


class Effects(Displayed, list["Diff"]):
    """What accepting a file does to each table."""


class Previewing(Observer):
    """`most` bounds the examples of each kind of change."""

    def __init__(self, confirm: Callable[[Effects], bool] | None = None, most: int | None = None) -> None:
        self._confirm, self._most, self.effects = confirm, most, Effects()

    def approve(self, judged: "JudgedLoad") -> bool:
        self.effects = Effects(_effects(judged, self._most))
        return not (self._confirm and self.effects) or self._confirm(self.effects)


def state_of(workspace: Workspace, dataset: Dataset, tables: Iterable[str]) -> str:
    """A digest that changes with the contract, and with each commit to these tables."""
    opened = (workspace.catalog.table(dataset.identifier(name)) for name in sorted(set(tables)))
    state = dataset.text, [Ledger.of(workspace.store, table).path for table in opened]
    return hashlib.sha256(ascii(state).encode()).hexdigest()[:16]


def _effects(judged: "JudgedLoad", most: int | None) -> Iterator["Diff"]:
    from lakegate.gates.rows import Rows
    from lakegate.proof.comparing import EXAMPLES, compare
    from lakegate.proof.diff import Diff

    bronze = judged.planned.opened.bronze
    for table in (table for table in judged.tables if table.load.has_work):
        live, after, key = table.load.live, table.result, table.contract.key
        before = Rows(live.schema, live.parts.copy) if live.table else Rows(after.schema, list)
        difference = compare(bronze.home.store, before, after, key, bronze.folder, table.contract, most or EXAMPLES)
        if most == 0 or table.load.may_show_masked:
            difference = replace(difference, examples=[])
        last = table.load.ledger.commit.load_id if table.load.ledger.commit else None
        yield Diff(table=table.load.identifier, from_load=last, to_load=None, key=key, **vars(difference))
