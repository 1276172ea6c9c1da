"""The one way from a contract and ledger entries to rows. Files are staged again until their columns are settled."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Generic, TypeVar

from lakegate.commit.column_edits import ColumnEdits
from lakegate.commit.earlier_rules import read_by_earlier_rules, read_otherwise, require_same_values
from lakegate.commit.entries import READING_RULES, Entry
from lakegate.commit.reading import ReadWith, by_reading
from lakegate.commit.row_sets import RowSet
from lakegate.commit.write import RowSource
from lakegate.conform.accounts import FileCounts
from lakegate.conform.conforming import Mismatch
from lakegate.conform.read_once import ReadOnce
from lakegate.conform.task import Task
from lakegate.errors import FaultyFile, LakegateError
from lakegate.faults import Fault
from lakegate.lake.parts import DataPart
from lakegate.lake.writer import Temporary
from lakegate.load.table_draft import TableDraft
from lakegate.load.workers import Job, Stager

Drafted = TypeVar("Drafted", bound=TableDraft)


@dataclass(frozen=True)
class StagedFiles:
    table: TableDraft
    """With the columns that all the rows fit."""
    entries: Sequence[Entry]
    """With the counts of this reading."""
    parts: Sequence[DataPart]
    file_counts: Mapping[int, FileCounts]
    read_as_null: Mapping[str, Mapping[str, int]]
    """For each column, how often each spelling such as NA was read as null."""
    changed: Mapping[str, Mapping[str, int]]
    """For each column, how many values each of its rules changed."""
    filled: frozenset[str]
    mismatches: Sequence[Mismatch]

    @property
    def rows(self) -> RowSet:
        return RowSet(self.table.ledger.store, self.table.definition.layout, self.parts, self.entries)


@dataclass(eq=False)
class FileReading(Generic[Drafted]):
    """Some of a table's files while they are being staged."""

    stager: Stager
    table: Drafted
    read_once: ReadOnce | None = None
    """With it, faulty files are added to bronze's `faults`, and the others are staged."""
    settled: frozenset[str] = frozenset()
    """As in a recipe."""
    is_mostly_held: bool = False
    """The table probably has most of these rows, so that few will be kept."""
    jobs: list[Job] = field(default_factory=list)
    mismatches: list[Mismatch] = field(default_factory=list)

    def add(self, entries: Sequence[Entry]) -> list[Job]:
        """Each file is read with the reader settings that its entry has."""
        added = []
        for read_with, group in by_reading(entries, self.table.contract):
            added += self.stager.jobs(replace(self.table.opener, settings=read_with.reader), read_with, group)
        self.jobs += added
        return added

    def due(self) -> list[Job]:
        """Jobs with mismatches first, until the columns are settled; then those staged under earlier columns."""
        table, workers, store = self.table, self.stager.workers, self.table.ledger.store
        readings = {id(job.read_with): job.read_with for job in self.jobs}
        recipes = {identity: replace(table.recipe(one), settled=self.settled) for identity, one in readings.items()}
        layout, root = table.definition.layout, table.root
        keys = table.mask_key or root.mask_key, table.contract.key_labels, root.dropped_rows
        due = [job for job in self.jobs if job.outcome is None] or [
            job
            for job in self.jobs
            if job.task and (job.task.recipe, job.task.layout) != (recipes[id(job.read_with)], layout)
        ]
        for job in due:
            own = recipes[id(job.read_with)]
            if job.outcome is None and job.task and job.task.recipe == own and self.mismatches:
                raise _unfit(table, self.mismatches[-1])
            for part in job.outcome.parts if job.outcome else ():
                store.remove(part.url)
            remote = workers.cancelled is None
            going_on = bool(self.read_once), None if remote else self.read_once
            is_temporary = (self.is_mostly_held or not self.stager.commits) and not remote
            job.task = replace(
                Task(store, workers.folder, job.opener, own, layout, job.pieces, remote, *keys, *going_on),
                temporary=Temporary(tuple(table.contract.key)) if is_temporary else None,
            )
            job.outcome = None
        return due

    def learn(self) -> None:
        """Widens the columns for the values that did not fit, whose jobs are then due again."""
        found: list[Mismatch] = []
        for job in self.jobs:
            if job.outcome and self.stager.bronze.faults is not None:
                self.stager.bronze.faults += job.outcome.faults
            if job.outcome and job.outcome.mismatches:
                found += job.outcome.mismatches
                job.outcome = None
        if found:
            draft = self.table.draft.copy()
            draft.learn(found)
            self.table = replace(self.table, draft=draft)
            self.mismatches += found

    def staged(self, entries: Sequence[Entry], jobs: Sequence[Job]) -> StagedFiles:
        outcomes, counts = [job.outcome for job in jobs if job.outcome], dict[int, FileCounts]()
        for outcome in outcomes:
            for number, counted in outcome.file_counts.items():
                counts.setdefault(number, FileCounts()).add(counted)
        nulled, changed = _by_column(one.nulled for one in outcomes), _by_column(one.changed for one in outcomes)
        parts = [part for outcome in outcomes for part in outcome.parts]
        counted_entries = [_counted(entry, counts.get(entry.number)) for entry in entries]
        filled = frozenset[str]().union(*(outcome.filled for outcome in outcomes))
        return StagedFiles(self.table, counted_entries, parts, counts, nulled, changed, filled, self.mismatches)


def read_rows(stager: Stager, table: TableDraft, entries: Sequence[Entry]) -> StagedFiles:
    reading = FileReading(stager, table)
    jobs = reading.add(entries)
    while due := reading.due():
        stager.run(due)
        reading.learn()
    return reading.staged(entries, jobs)


def row_source(stager: Stager, table: TableDraft, timed_by: str | None) -> RowSource:
    """It reads earlier files under the columns that `table` has settled on, and they must give what they gave."""

    def reread(entries: Sequence[Entry]) -> Sequence[DataPart]:
        staged = read_rows(stager, table, entries)
        if staged.table.definition.schema != table.definition.schema:
            raise _unfit(table, staged.mismatches[0])
        require_same_rows(staged, entries, stager.bronze.folder)
        for before, now in zip(entries, staged.entries, strict=True):
            if before.rows_read and now.rows_rejected > before.rows_rejected:
                raise LakegateError(
                    f"{before.unit.shown} must be read again from bronze for {table.identifier}, and under "
                    f"{table.dataset.shown_path} it now has rows that do not fit. Undo the edit to the contract, or "
                    "load with --reload to have them rejected."
                )
        return staged.parts

    place = table.ledger.store, stager.workers.folder, stager.bronze.folder
    return RowSource(table.dataset, table.identifier, table.contract, table.definition, timed_by, *place, reread)


def require_same_rows(staged: StagedFiles, entries: Sequence[Entry], folder: Path) -> None:
    """Only `--reload` lets better reading rules change the rows of a file."""
    table, earlier = staged.table, read_by_earlier_rules(entries)
    for entry in earlier:
        if staged.file_counts.get(entry.number, FileCounts()).read != entry.rows_read:
            raise read_otherwise(table.dataset, entry)
    if earlier and table.live.table:
        edits = ColumnEdits(table.ledger.contract, table.contract)
        overdue = {name for entry in earlier for name in ReadWith.of(entry, table.contract).columns}
        edited = {*edits.remasked, *edits.read_otherwise, *overdue}
        require_same_values(table.dataset, staged.rows, table.live, earlier, folder, ignored=edited)


def _by_column(counters: Iterable[Counter[tuple[str, str]]]) -> dict[str, dict[str, int]]:
    found: dict[str, dict[str, int]] = {}
    for (column, what), count in sorted(sum(counters, Counter()).items()):
        found.setdefault(column, {})[what] = count
    return found


def _counted(entry: Entry, counts: FileCounts | None) -> Entry:
    if counts is None:
        return entry
    good = counts.read - counts.rejected
    return entry._replace(
        rows_read=counts.read,
        rows_written=good,
        rows_rejected=counts.rejected,
        rows_duplicate=0,
        rows_held=good,
        rejects=counts.rejects,
        lines_skipped=counts.skipped,
        reading_rules=READING_RULES,
    )


def _unfit(table: TableDraft, mismatch: Mismatch) -> LakegateError:
    rule = f"the values of {mismatch.name} do not fit the type that {table.identifier} has for them."
    remedy = f"Declare the column as string in {table.dataset.shown_path}, or mark it `guessed: true`."
    return FaultyFile(Fault(mismatch.file, rule, mismatch.line, mismatch.name, mismatch.example, remedy))
