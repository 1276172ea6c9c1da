"""The third stage: each table's files become staged Parquet, with the held ones that must be read again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow.compute as pc

from lakegate.commit.earlier_rules import read_otherwise
from lakegate.commit.entries import Entry
from lakegate.commit.rejects import ids_of, rejected_rows
from lakegate.commit.row_sets import RowSet
from lakegate.commit.write import Write
from lakegate.conform.accounts import FileCounts
from lakegate.conform.conforming import Mismatch
from lakegate.conform.read_once import ReadOnce
from lakegate.errors import FaultyFile
from lakegate.faults import Fault
from lakegate.load.planning import PlannedCommit
from lakegate.load.rows import FileReading, StagedFiles, require_same_rows, row_source
from lakegate.load.table_load import TableLoad
from lakegate.load.workers import Job, Stager
from lakegate.migration.readings import read_per_cents_as_fractions
from lakegate.readers.formats import FORMATS


@dataclass(frozen=True, eq=False, kw_only=True)
class StagedTable(Write):
    load: TableLoad
    """With the columns that all its rows fit."""
    file_counts: Mapping[int, FileCounts]
    """By the number of each entry that was read."""
    mismatches: Sequence[Mismatch]
    read_as_null: Mapping[str, Mapping[str, int]]
    """For each column, how often each spelling such as NA was read as null."""
    values_changed: Mapping[str, Mapping[str, int]]
    filled: frozenset[str]
    """The columns that have a value in some row that was read."""
    rejected_by_gates: Mapping[int, int] = field(default_factory=dict)

    def held_off(self, number: int) -> int:
        """How many dropped rows an entry's file has brought again."""
        return self.file_counts[number].dropped if number in self.arrived and number in self.file_counts else 0

    @property
    def rows_held_off(self) -> int:
        return sum(map(self.held_off, self.file_counts))

    def not_everywhere(self, columns: Sequence[str]) -> list[str]:
        """The columns that some file lacks."""
        layouts = {counts.columns for counts in self.file_counts.values() if counts.columns}
        return [name for name in columns if not all(name in layout for layout in layouts)]


def stage(planned: PlannedCommit, stager: Stager) -> list[StagedTable]:
    """A list's table waits for its parent, whose columns must be settled first."""
    planned.observer.stage("stage")
    staged: dict[str, StagedTable] = {}
    read_once = None if stager.bronze.faults is None else planned.read_once
    loads = [load for load in planned.tables if not load.parent]
    while loads:
        settled = {table.load.name: table for table in _stage_together(loads, planned.load_id, stager, read_once)}
        below = [load for load in planned.tables if load.parent and load.parent.name in settled]
        loads, staged = [load.below(settled[load.parent.name].load) for load in below if load.parent], staged | settled
    return [staged[load.name] for load in planned.tables if load.name in staged]


def _stage_together(
    loads: Sequence[TableLoad], load_id: str, stager: Stager, read_once: ReadOnce | None
) -> list[StagedTable]:
    tables = []
    for load in loads:
        if load.live.table or load.ledger.path or load.reads:
            entries = load.new_entries(load_id, stager.bronze.read_at)
            follows = (
                load.mode.delivers_whole and bool(load.ledger.held) and not (load.contract.scope or load.rereading)
            )
            reading = FileReading(stager, load, read_once, load.settled if read_once else frozenset(), follows)
            tables.append(_Staging(reading, entries, reading.add([e for e in entries if e.state == "held"])))
    while jobs := [job for table in tables for job in table.due()]:
        stager.run(jobs)
        for table in tables:
            table.reading.learn()
    return [table.staged() for table in tables]


@dataclass(eq=False)
class _Staging:
    reading: FileReading[TableLoad]
    entries: Sequence[Entry]
    jobs: list[Job]
    carried: list[Entry] = field(default_factory=list)
    carried_jobs: list[Job] = field(default_factory=list)

    def due(self) -> list[Job]:
        load = self.reading.table
        if load.rereading.carries and not self.carried and not load.refuses_retyping:
            retiring = {entry.number for step in load.steps for entry in step.retires}
            self.carried = [entry for entry in load.before if entry.rows_held and entry.number not in retiring]
            self.carried_jobs = self.reading.add(self.carried)
        return self.reading.due()

    def staged(self) -> StagedTable:
        load, stager = self.reading.table, self.reading.stager
        own, carried = (
            self.reading.staged(self.entries, self.jobs),
            self.reading.staged(self.carried, self.carried_jobs),
        )
        _require_same_per_cents(load)
        require_same_rows(carried, self.carried, stager.bronze.folder)
        reloaded = (step.retires[0] for step in load.steps if step.action == "reload")
        require_same_rows(
            own, edited := [e for e in reloaded if e.number in load.rereading.edited], stager.bronze.folder
        )
        _require_no_loss(own, edited)
        return StagedTable(
            **vars(row_source(stager, load, load.timed_by)),
            policies=load.policies,
            live=load.live,
            ledger=load.ledger,
            before=load.before,
            steps=load.steps,
            entries=own.entries,
            parts=own.parts,
            rereading=load.rereading,
            carried=self.carried,
            carried_parts=carried.parts,
            history=load.history,
            confirmed=load.flags.on_changed_file == "replace",
            given_columns=frozenset().union(*(counted.columns for counted in own.file_counts.values())),
            delete_files=load.delete_files if load.contract.key and not load.erases else "never",
            load=load,
            file_counts=own.file_counts,
            mismatches=own.mismatches,
            read_as_null=own.read_as_null,
            values_changed=own.changed,
            filled=own.filled,
        )


def _require_same_per_cents(load: TableLoad) -> None:
    """A column that has a sheet's per cents as fractions would now turn to text, and take the held rows along."""
    retiring = {entry.number for step in load.steps for entry in step.retires}
    for entry in (entry for entry in load.ledger.held if entry.rows_read and entry.number not in retiring):
        if read_per_cents_as_fractions([entry.reading_rules]) and FORMATS[entry.unit.format].has_sheets:
            if any(new == "string" for _, new in load.retyped().values()):
                raise read_otherwise(load.dataset, entry)
            return


def _require_no_loss(staged: StagedFiles, edited: Sequence[Entry]) -> None:
    """An edit of a column takes no row from the table unasked."""
    table, before = staged.table, {entry.number: entry for entry in edited if entry.rows_held}
    store, now = table.ledger.store, [entry for entry in staged.entries if entry.number in before]
    held = RowSet(store, table.definition.layout, table.live, list(before.values()))
    for entry, rejected in rejected_rows(store, now):
        for rows in held.scan(among=held.holding([entry])):
            lines = rows.filter(pc.field("_entry") == entry.number)["_line"]
            is_held = pc.or_(pc.is_in(ids_of(rejected), lines), pc.is_in(rejected["line"], lines))
            for row in rejected.filter(is_held)[:1].to_pylist():
                rule = f"{row['reason']}. So the edit of {table.dataset.shown_path} would take it from the table."
                remedy = "Undo the edit, or pass --reload to have the rows that no longer fit counted as rejected."
                raise FaultyFile(Fault(entry.unit.shown, rule, row["line"], remedy=remedy))
