"""Works out what a staged table's commit would change: files in, files out, and the ledger's new entries."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from lakegate.commit.definition import Definition
from lakegate.commit.entries import Counts, Entry
from lakegate.commit.ledger import Ledger
from lakegate.commit.live import LiveFiles
from lakegate.commit.merging import Duplicates, merge
from lakegate.commit.precedence import ranks
from lakegate.commit.row_sets import RowSet
from lakegate.commit.steps import Step
from lakegate.commit.survivors import keep_survivors
from lakegate.contracts.files import Dataset
from lakegate.contracts.model import Policies, TableContract
from lakegate.errors import LakegateError
from lakegate.lake.parts import DataPart


@dataclass(frozen=True)
class Changes:
    entries: Sequence[Entry]
    """For the files of this load."""
    counts: Counts
    incoming: Sequence[DataPart] = ()
    rewritten: Sequence[DataPart] = ()
    """New files of rows that the table had already."""
    removed: frozenset[str] = frozenset()
    reduced: Sequence[Entry] = ()
    """Earlier entries that lose rows."""
    duplicates: Duplicates = field(default_factory=Duplicates)


@dataclass(frozen=True)
class Write:
    """One table's staged rows, and the table that they are to join. A write mode makes `Changes` of it."""

    dataset: Dataset
    identifier: str
    contract: TableContract
    policies: Policies
    definition: Definition
    live: LiveFiles
    ledger: Ledger
    steps: Sequence[Step]
    entries: Sequence[Entry]
    """Of this load's files, counted as if every good row were written."""
    parts: Sequence[DataPart]
    rebuilt: bool
    """The table's data files do not fit `definition`, so its rows were read again from bronze."""
    carried: Sequence[Entry]
    carried_parts: Sequence[DataPart]
    folder: str
    """For new data files."""
    spill: Path

    @property
    def retiring(self) -> dict[int, Entry]:
        return {entry.number: entry for step in self.steps for entry in step.retires}

    def incoming_rows(self) -> RowSet:
        """The staged rows. Of a reloaded file, those that had left the table stay out."""
        rows = self._rows(self.parts, [entry for entry in self.entries if entry.state == "held"])
        thinned = [step.retires[0] for step in self.steps if step.action == "reload" and not step.retires[0].intact]
        keep_survivors(rows, self.live_rows(), thinned, self.spill, with_rejected=True)
        return rows

    def live_rows(self) -> RowSet:
        return self._rows(self.live, self.ledger.held)

    def no_rows(self) -> RowSet:
        """Stands for the held rows where none of them stays."""
        rows = self._rows([], [])
        rows.struck.update({entry.number: entry.rows_held for entry in self.ledger.held})
        return rows

    def staying_rows(self) -> RowSet:
        """The table's rows, less those of the files that this load corrects or reads again."""
        if self.rebuilt:
            return self._restored_rows()
        rows, retiring = self.live_rows(), self.retiring
        for found in rows.scan(among=rows.holding(entry.unit.sha256 for entry in retiring.values())):
            rows.strike(found.filter(np.isin(found["_entry"].to_numpy(), list(retiring))))
        return rows

    def merged(self, incoming: RowSet, held: RowSet) -> Changes:
        """The changes, once rows that share a key have met `on_duplicate`."""
        key, policy = self.contract.key, self.policies.on_duplicate
        if not (key and policy and incoming.parts):
            return self.settled(incoming, held)
        entries = {entry.number: entry for entry in (*self.ledger.entries, *self.entries) if entry.accepted}

        def order() -> dict[int, int]:
            return ranks(list(entries.values()), self.dataset)

        return self.settled(
            incoming, held, merge(incoming, held, self.definition.schema, key, policy, order, self.spill)
        )

    def settled(self, incoming: RowSet, held: RowSet, duplicates: Duplicates | None = None) -> Changes:
        """Writes the data files that lose a row again, and counts."""
        thinned, thinner = incoming.rewrite(self.folder)
        touched, rewritten = held.rewrite(self.folder)
        entries = [_without(entry, incoming.struck[entry.number]) for entry in self.entries]
        replaced = held.struck.total()
        if not held.is_live:
            rewritten += [part for part in held.parts if part.url not in touched]
            touched, replaced = {part.url for part in self.live.parts}, self.live.rows - sum(p.rows for p in rewritten)
        return Changes(
            entries,
            totals(entries, replaced),
            [*(part for part in incoming.parts if part.url not in thinned), *thinner],
            rewritten,
            frozenset(touched),
            self._reduced(held.struck),
            duplicates or Duplicates(),
        )

    def _reduced(self, lost: Counter[int]) -> list[Entry]:
        retiring, renewed = self.retiring, {entry.number for entry in self.entries}
        reduced = []
        for entry in self.ledger.held:
            corrected = entry.number in retiring
            if (corrected or entry.number in lost) and entry.number not in renewed:
                left = 0 if corrected else entry.rows_held - lost[entry.number]
                reduced.append(
                    entry._replace(rows_held=left, state="held" if left else "replaced", corrected=corrected)
                )
        return reduced

    def _restored_rows(self) -> RowSet:
        """Exactly those of the rows read again from bronze that the table keeps."""
        if (others := self.live.rows - sum(entry.rows_held for entry in self.ledger.held)) > 0:
            raise LakegateError(
                f"{self.identifier} must be rebuilt from bronze for its new types or partitions, and bronze lacks the "
                f"{others:,} of its rows that another program added. Move those rows to another table first."
            )
        rows = self._rows(self.carried_parts, self.carried)
        unsure = [entry for entry in self.carried if entry.rows_held != entry.rows_read]
        keep_survivors(rows, self.live_rows(), unsure, self.spill)
        restored = sum(part.rows for part in rows.parts) - rows.struck.total()
        staying = self.live.rows - sum(entry.rows_held for entry in self.retiring.values())
        if restored != staying:
            raise LakegateError(
                f"{self.identifier} must be rebuilt from bronze to follow {self.dataset.shown_path}, and that gives "
                f"{restored:,} of its {staying:,} rows. Undo the edit, or pass --reload to read the files "
                "under the new contract, with the rows that no longer fit counted as rejected."
            )
        rows.struck.clear()  # they had left the table before this load
        return rows

    def _rows(self, files: LiveFiles | Sequence[DataPart], entries: Sequence[Entry]) -> RowSet:
        numbers = {entry.lineage: entry.number for entry in entries}
        return RowSet(self.ledger.store, self.definition.layout, files, numbers)


def totals(entries: Sequence[Entry], replaced: int = 0) -> Counts:
    names = ("rows_read", "rows_written", "rows_rejected", "rows_duplicate")
    return Counts(**{name: sum(getattr(entry, name) for entry in entries) for name in names}, rows_replaced=replaced)


def _without(entry: Entry, duplicates: int) -> Entry:
    written = entry.rows_written - duplicates
    return entry._replace(rows_written=written, rows_held=written, rows_duplicate=duplicates) if duplicates else entry
