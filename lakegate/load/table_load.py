"""One table's share of a load, as planned: its steps, and what must be read again for them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, count
from typing import Any

import pyarrow as pa
from pyiceberg.table import Table

from lakegate.commit.column_edits import ColumnEdits
from lakegate.commit.definition import history_definition
from lakegate.commit.entries import Entry
from lakegate.commit.ledger import Ledger
from lakegate.commit.live import LiveFiles
from lakegate.commit.modes.base import WriteMode
from lakegate.commit.modes.following import Following
from lakegate.commit.modes.register import mode_of
from lakegate.commit.reading import ReadWith
from lakegate.commit.rereading import Rereading
from lakegate.commit.snapshot import MASKED_AT_PROPERTY
from lakegate.commit.steps import Step, from_database
from lakegate.commit.write import HistoryTable
from lakegate.contracts.model import Policies, history_name
from lakegate.contracts.names import fold
from lakegate.lake.settings import DeleteFiles
from lakegate.load.following import resemble_snapshots
from lakegate.load.shaped_columns import require_list
from lakegate.load.table_draft import TableDraft
from lakegate.readers.formats import FORMATS
from lakegate.sources.units import Unit


@dataclass(frozen=True, eq=False, kw_only=True)
class TableLoad(TableDraft):
    policies: Policies
    flags: Policies = field(default_factory=Policies)
    """Those of the policies that were chosen for this load."""
    discards_edits: bool = False
    delete_files: DeleteFiles
    before: Sequence[Entry]
    """The ledger's entries, with what today's contract says of their dates and policies."""
    steps: Sequence[Step]
    planned_rereading: Rereading
    history_table: tuple[Table | None, Ledger] | None
    masks_forerunner: bool = False
    """It is new and has masks, and an earlier table of its name has left records."""

    @property
    def mode(self) -> WriteMode:
        return Following() if self.parent else mode_of(self.policies)

    def below(self, parent: "TableLoad") -> "TableLoad":
        """For a list's table: with the types that the parent's rows have turned out to need."""
        contract = parent.handing_down(self.contract, self.ledger)
        if contract.parent and self.reads and contract.parent != self.ledger.contract.parent:
            require_list(self.dataset, self.name, contract.parent, parent.draft.columns())
        draft = self.draft.stating({name: contract.columns[name] for name in parent.handed_down})
        return replace(self, parent=parent, contract=contract, draft=draft)

    @property
    def timed_by(self) -> str | None:
        return None if self.mode.delivers_whole else self.contract.latest_by

    @property
    def read_as(self) -> dict[str, str]:
        return {"format": self.samples[0].unit.format, **self.samples[0].notes.facts} if self.samples else {}

    @property
    def resembles_snapshots(self) -> bool:
        return self.live.table is None and self.mode.accumulates and resemble_snapshots(self.samples, self.contract)

    @cached_property
    def reads(self) -> list[Step]:
        return [step for step in self.steps if step.reads]

    @property
    def reads_keyed_format(self) -> bool:
        """Its records name their own fields, as in JSON, so it is usual for some to lack one."""
        return any(FORMATS[step.unit.format].keyed for step in self.reads)

    @property
    def has_work(self) -> bool:
        if any(step.action != "seen" for step in self.steps):
            return self.live.table is not None or bool(self.reads)
        table = self.live.table
        if table is None:
            return False
        if isinstance(self.parent, TableLoad) and (self.parent.has_work or any(step.retires for step in self.steps)):
            return True
        behind = bool(self.rereading) or self.erases or (self.history is not None and not self.history.current)
        return bool(self.definition.updates(table.metadata)) or (behind and self.ledger.last_load is not None)

    @cached_property
    def rereading(self) -> Rereading:
        """A value that is read can still call for a wider type than the plan knew of."""
        if self.live.table is None or self.fits or self.replaces_everything:
            return self.planned_rereading
        return self.planned_rereading.carrying(
            "A type or the partitioning changes, so the table's rows are rebuilt from bronze."
        )

    @cached_property
    def edits(self) -> ColumnEdits:
        return ColumnEdits(self.ledger.contract, self.contract)

    @property
    def erases(self) -> bool:
        """Whether the table's past has plain values of a column that is masked now."""
        if (table := self.live.table) is None:
            return self.masks_forerunner
        return bool(self.edits.newly_masked) or MASKED_AT_PROPERTY in table.properties

    @cached_property
    def history(self) -> HistoryTable | None:
        if self.history_table is None:
            return None
        (table, ledger), name = self.history_table, history_name(self.name)
        definition, fits = history_definition(self.definition, self.timed_by, table)
        followed = has_followed(ledger, self.ledger)
        return HistoryTable(
            name, self.dataset.identifier(name), LiveFiles(table), ledger, definition, followed, followed and fits
        )

    @property
    def replaces_everything(self) -> bool:
        return self.mode.replaces_everything(self.contract, self.steps)

    @property
    def refuses_retyping(self) -> bool:
        """A new type that the drift gate is going to refuse is not worth rebuilding the table for."""
        return not self.fits and self.policies.on_drift == "fail" and bool(self.retyped())

    @property
    def settled(self) -> frozenset[str]:
        """The guessed columns for which another type would be refused as drift."""
        if self.policies.on_drift != "fail" or not self.live.table or self.rereading or from_database(self.steps):
            return frozenset()
        return frozenset(name for name, one in self.contract.columns.items() if one.guessed) - set(self.draft.blank)

    def retyped(self) -> dict[str, tuple[str, str]]:
        """The columns whose new type is drift, with their old and new types."""
        drafted = self.draft.contracts()

        def gains_digits(name: str) -> bool:
            """A database's `numeric` need not have a scale, so a longer value is no change of its schema."""
            types = (self.contract.columns[name].dtype, drafted[name].dtype)
            return all(map(pa.types.is_decimal, types)) and from_database(self.steps)

        return {
            name: (old.type, drafted[name].type)
            for name, old in self.contract.columns.items()
            # Until a table exists and the column has had a value, a guess is only a guess.
            if old.type != drafted[name].type
            and not (old.guessed and (not self.live.table or name in self.draft.blank))
            and not gains_digits(name)
        }

    def new_entries(self, load_id: str, read_at: Callable[[Unit], str]) -> list[Entry]:
        """A ledger entry for each step that needs one, in the steps' order. A reload or drop keeps its number."""
        entries, number, today = [], self.ledger.next_number, ReadWith.today(self.contract)
        policy = settling(self.policies) if self.contract.key else ""
        facts: dict[str, Any] = {"read_with": today.text, "on_duplicate": policy, "whole": self.mode.delivers_whole}
        facts["by_flag"] = bool(policy and self.flags.on_duplicate)
        for step in self.steps:
            if step.reads and self.senders.conventions:
                today = self.senders.reading(step.unit)
                facts["read_with"] = today.text
            if step.action == "reload":
                entry, then = step.retires[0], ReadWith.of(step.retires[0], self.contract)
                own = today.model_copy(
                    update={"reader": then.reader, "conventions": today.conventions | then.conventions}
                )
                read_with = today if entry.number in self.rereading.asked and not self.parent else own
                entries.append(entry._replace(state="held", read_with=read_with.text))
            elif step.action == "dropped":
                entries.append(step.retires[0].as_dropped())
            elif step.action == "superseded":
                if not any(entry.unit == step.unit for entry in step.retires):  # it is new, and is never read
                    entry = Entry(number, step.unit, self._label(step.unit), step.slot, load_id, "replaced")
                    entries.append(entry._replace(read_at=read_at(step.unit), corrected=True))
                    number += 1
            elif step.resumes:
                entries.append(step.resumes._replace(state="held", load_id=load_id, **({} if self.parent else facts)))
            elif step.action != "seen":
                state = "held" if step.action == "load" else step.action
                entry = Entry(number, step.unit, self._label(step.unit), step.slot, load_id, state)
                entries.append(entry._replace(read_at=read_at(step.unit), **(facts if step.reads else {})))
                number += 1
        return entries

    def _label(self, unit: Unit) -> str:
        """A file that comes again byte for byte, beside its earlier self, is told from that by a number."""
        label = unit._replace(part="").shown if unit.part == self._own_part else unit.shown
        labels = chain([label], (f"{label} ({number})" for number in count(2)))
        return next(one for one in labels if (one, unit.sha256) not in self._lineages)

    @cached_property
    def _lineages(self) -> set[tuple[str, str]]:
        retiring = {entry.number for step in self.steps if step.action != "reload" for entry in step.retires}
        return {entry.lineage for entry in self.before if entry.counts and entry.number not in retiring}

    @cached_property
    def _own_part(self) -> str:
        """The sheet or database table that has this table's name, and so goes without saying."""
        return next((step.unit.part for step in self.steps if fold(step.unit.part) == self.name), "")


def settling(policies: Policies) -> str:
    """`skip` or `replace`, or nothing where duplicates are refused."""
    return "" if policies.on_duplicate in (None, "fail") else str(policies.on_duplicate)


def has_followed(history: Ledger, table: Ledger) -> bool:
    own, its = table.standing_commit, history.standing_commit
    return bool(own and its and own.load_id == its.load_id)
