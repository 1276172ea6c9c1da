"""One table's staged rows beside the rows that it holds, for a write mode to choose from."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from lakegate.commit.changes import Changes, totals
from lakegate.commit.entries import Entry, State
from lakegate.commit.held_lines import keep_survivors, strike_rejected
from lakegate.commit.ledger import Ledger
from lakegate.commit.removal import Removal, remove_struck
from lakegate.commit.rereading import Rereading
from lakegate.commit.row_sets import RowSet
from lakegate.commit.steps import Step
from lakegate.contracts.files import Dataset
from lakegate.contracts.model import Policies, TableContract
from lakegate.errors import LakegateError
from lakegate.lake.parts import DataPart
from lakegate.lake.settings import DeleteFiles
from lakegate.lake.store import Store
from lakegate.lake.writer import FileLayout

if TYPE_CHECKING:  # Dagster asks the modes for their traits as it starts, and should not wait for pyiceberg
    from lakegate.commit.definition import Definition
    from lakegate.commit.live import LiveFiles

_UNREAD = ("copy", "unchanged")


@dataclass(frozen=True)
class HistoryTable:
    """A table's history table, as a load finds it."""

    name: str
    identifier: str
    live: "LiveFiles"
    ledger: Ledger
    definition: "Definition"
    followed: bool
    """It has followed every load of its table."""
    current: bool
    """Besides, its data files fit `definition`."""


@dataclass(frozen=True)
class ParentRows:
    """For a list's table: its parent as this load leaves it. Files are given by their lineage."""

    layout: FileLayout
    parts: Callable[[], Sequence[DataPart]]
    positions: Mapping[str, str]
    """The columns that tell the parent's rows of one line apart, each with its name there."""
    thinned: Collection[tuple[str, str]]
    """The files of which it does not hold every row."""
    losing: Collection[tuple[str, str]]
    gaining: Collection[tuple[str, str]]
    """The earlier files that get rows back."""


@dataclass(frozen=True, eq=False)
class RowSource:
    """Gives the rows of a table's files."""

    dataset: Dataset
    identifier: str
    contract: TableContract
    definition: "Definition"
    timed_by: str | None
    """The column that orders a key's rows in time, where the times of their files do not."""
    store: Store
    folder: str
    """For new data files."""
    spill: Path
    reread: Callable[[Sequence[Entry]], Sequence[DataPart]]
    """Stages earlier files from bronze."""

    def rows_of(self, entries: Sequence[Entry]) -> RowSet:
        """Every good row of these files, whether or not the table holds it."""
        return self._without_rejected(self.rows_in(self.reread(entries) if entries else [], entries), entries)

    def rows_in(self, files: "LiveFiles | Sequence[DataPart]", entries: Sequence[Entry]) -> RowSet:
        return RowSet(self.store, self.definition.layout, files, entries)

    def _without_rejected(self, rows: RowSet, entries: Iterable[Entry]) -> RowSet:
        """Gates reject rows after staging. Those rows are already counted as rejected, and must not count as struck."""
        strike_rejected(rows, entries)
        rows.struck.clear()
        return rows


@dataclass(frozen=True, eq=False)
class Write(RowSource):
    """One table's staged rows, and the table that they are to join. A write mode makes `Changes` of it."""

    policies: Policies
    live: "LiveFiles"
    ledger: Ledger
    before: Sequence[Entry]
    """The ledger's entries, with what today's contract says of their dates and policies."""
    steps: Sequence[Step]
    entries: Sequence[Entry]
    """Of this load's files, counted as if every good row were written."""
    parts: Sequence[DataPart]
    rereading: Rereading
    carried: Sequence[Entry]
    """The held files that were read again because the table's data files do not fit `definition`."""
    carried_parts: Sequence[DataPart]
    history: HistoryTable | None
    confirmed: bool
    """A flag or an answer, and not just the contract, says that changed files replace their earlier versions."""
    given_columns: frozenset[str]
    """Those that this load's files have."""
    delete_files: DeleteFiles
    parent_rows: ParentRows | None = None

    @cached_property
    def read(self) -> dict[int, Entry]:
        """The entries whose files this load has staged."""
        return {entry.number: entry for entry in self.entries if entry.state == "held"}

    @cached_property
    def reloaded(self) -> list[Entry]:
        """Those of them that the table had, as they were then."""
        return [step.retires[0] for step in self.steps if step.action == "reload"]

    @cached_property
    def arrived(self) -> set[int]:
        """The numbers of the others."""
        return self.read.keys() - {entry.number for entry in self.reloaded}

    @cached_property
    def retiring(self) -> dict[int, Entry]:
        return {entry.number: entry for step in self.steps for entry in step.retires}

    @cached_property
    def withdrawn(self) -> list[Entry]:
        """The files that are corrected or dropped."""
        return [entry for number, entry in self.retiring.items() if number not in self.read]

    @cached_property
    def known(self) -> list[Entry]:
        """Each file that the table has accepted and not dropped, once this load is committed."""
        entries = {entry.number: entry for entry in (*self.before, *map(_corrected, self.withdrawn), *self.entries)}
        return [entry for entry in entries.values() if entry.accepted]

    @cached_property
    def rivals(self) -> list[Entry]:
        """The files that have rows which lost, and which may yet win."""
        doubtful = None if self.rereading.chooses_again else False
        thinned = {
            e.number for e in self.before if e.overwritten in (False, doubtful) and (not e.intact or e.state in _UNREAD)
        }
        owners = {entry.lineage: entry for entry in self.known if entry.counts}.values()
        # Without a key, an increment's rows that are not held are repeats.
        found = (entry for entry in owners if self.contract.key or not entry.unit.is_increment)
        return [entry for entry in found if entry.number in thinned and entry.number not in self.arrived]

    @property
    def chooses_again(self) -> bool:
        """Whether all rows of every key compete again, since what this load takes out may matter to any key."""
        if self.rereading.chooses_again or not self.contract.key:
            return self.rereading.chooses_again
        if self.contract.applies_changes:
            return self.rereading.carries or bool(self.retiring)
        # The loads under a contract's `skip` take their turns together, unless another comes between them.
        policies = {entry.skips_by_contract for entry in (*self.before, *self.entries) if entry.counts}
        rejects_more = any(self.read[entry.number].rows_rejected > entry.rows_rejected for entry in self.reloaded)
        return rejects_more or (bool(self.withdrawn) and len(policies) > 1)

    @property
    def rereads(self) -> bool:
        """Whether the load does more than add files."""
        return bool(self.rereading or self.retiring)

    @property
    def refuses_duplicates(self) -> bool:
        return self.policies.on_duplicate == "fail" and not self.contract.latest_by

    @property
    def is_unsettled(self) -> str:
        """In SQL, whether a row's file is one whose duplicates need a policy from this load."""
        numbers = [number for number, entry in self.read.items() if number in self.arrived or not entry.on_duplicate]
        return f"_entry IN ({', '.join(map(str, numbers))})" if numbers else "false"

    def rows_of(self, entries: Sequence[Entry]) -> RowSet:
        earlier = [entry for entry in entries if entry.number not in self.read]
        if len(earlier) == len(entries):
            return super().rows_of(entries)
        rows = self.rows_in([*self.parts, *(self.reread(earlier) if earlier else ())], [*self.read.values(), *earlier])
        rows.strike_files(set(self.read.values()) - set(entries))
        return self._without_rejected(rows, entries)

    def staged_rows(self) -> RowSet:
        rows = self.rows_in(self.parts, list(self.read.values()))
        return self._without_rejected(rows, self.read.values()) if self.contract.rejects_by_gate else rows

    def incoming_rows(self) -> RowSet:
        """The staged rows. Of a reloaded file, those that had left the table stay out."""
        rows = self.staged_rows()
        keep_survivors(rows, self.live_rows(), [entry for entry in self.reloaded if not entry.intact], True)
        return rows

    def live_rows(self) -> RowSet:
        return self.rows_in(self.live, self.ledger.held)

    def rows_before(self, withdrawn: Sequence[Entry], every_row: bool = False) -> RowSet:
        """Includes the held rows of the withdrawn files, or `every_row` of them, under today's columns."""
        rereads = self.rereading.carries or (every_row and not all(entry.intact for entry in withdrawn))
        return super().rows_of(withdrawn) if rereads else self.live_rows()

    def no_rows(self) -> RowSet:
        """Stands for the held rows where none of them stays."""
        rows = self.rows_in([], [])
        rows.struck.update({entry.number: entry.rows_held for entry in self.ledger.held})
        return rows

    def staying_rows(self) -> RowSet:
        """The table's rows, less those of the files that this load withdraws or reads again."""
        if self.rereading.carries:
            return self._carried_rows()
        (rows := self.live_rows()).strike_files(self.retiring.values())
        return rows

    def settled(self, incoming: RowSet, held: RowSet, returning: RowSet | None = None) -> Changes:
        """Takes the struck rows out of their files, and counts. `returning` are rows of earlier files."""
        if held.is_live:
            removal, replaced = remove_struck(held, self.live, self.folder, self.delete_files), held.struck.total()
        else:
            removal = Removal(frozenset(part.url for part in self.live.parts), held.parts_left(self.folder))
            replaced = self.live.rows - sum(part.rows for part in removal.rewritten)
        returning = returning or self.rows_in([], [])
        gained = Counter(number for rows in returning.scan() for number in rows["_entry"].to_pylist())
        entries = [self._counted(entry, incoming.struck[entry.number], gained[entry.number]) for entry in self.entries]
        returned = returning.parts_left(self.folder)
        return Changes(
            entries=entries,
            counts=totals(entries, replaced, gained.total()),
            incoming=[*incoming.parts_left(self.folder), *returned],
            removal=removal,
            reduced=self._reduced(held.struck, gained),
            returned=returned,
        )

    def _counted(self, entry: Entry, duplicates: int, returned: int) -> Entry:
        if not duplicates:
            return entry
        written, was = entry.rows_written - duplicates, self.retiring.get(entry.number, entry)
        state = entry.state if written + returned or (entry.rows_rejected and not entry.whole) else was.state
        return entry._replace(
            rows_written=written, rows_held=written + returned, rows_duplicate=duplicates, state=state
        )

    def _reduced(self, lost: Counter[int], gained: Counter[int]) -> list[Entry]:
        reduced = list(map(_corrected, self.withdrawn))
        for entry in self.before:
            if (entry.number in lost or entry.number in gained) and entry.number not in self.retiring:
                left = entry.rows_held - lost[entry.number] + gained[entry.number]
                state: State = "held" if left else "replaced"
                reduced.append(entry._replace(rows_held=left, state=state))
        return reduced

    def _carried_rows(self) -> RowSet:
        """Exactly those of the rows read again from bronze that the table keeps."""
        if (others := self.live.rows - sum(entry.rows_held for entry in self.ledger.held)) > 0:
            raise LakegateError(
                f"{self.identifier} must be rebuilt from bronze for its new types or partitions, and bronze lacks the "
                f"{others:,} of its rows that another program added. Move those rows to another table first."
            )
        rows = self.rows_in(self.carried_parts, self.carried)
        unsure = [entry for entry in self.carried if entry.rows_held != entry.rows_read]
        keep_survivors(rows, self.live_rows(), unsure)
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


def _corrected(entry: Entry) -> Entry:
    return entry._replace(state="replaced", rows_held=0, corrected=True, whole=False)
