"""The third stage: files become staged Parquet. A task runs again if a guess about its columns proves wrong."""

from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field, replace
from functools import partial

from lakegate.commit.entries import READING_RULES, Entry
from lakegate.conform.conforming import Mismatch
from lakegate.conform.task import FileCounts, Outcome, Piece, Task
from lakegate.conform.task import stage as run_task
from lakegate.cores import Workers
from lakegate.errors import LakegateError
from lakegate.lake.parts import DataPart
from lakegate.load.planning import PlannedLoad
from lakegate.load.request import Observer
from lakegate.load.table_load import TableLoad
from lakegate.sources.bronze import Bronze
from lakegate.sources.extents import cut, divisible

_LEAST_TASK_BYTES = 4 * 2**20
_MOST_TASK_BYTES = 256 * 2**20
_TASKS_A_WORKER = 4


@dataclass(eq=False)
class _Job:
    pieces: tuple[Piece, ...]
    carried: bool
    """Rows that the table holds, read again only because it is being rebuilt."""
    task: Task | None = None
    outcome: Outcome | None = None

    @property
    def size(self) -> int:
        return sum(piece.size for piece in self.pieces)


@dataclass(frozen=True, eq=False)
class StagedTable:
    load: TableLoad
    """With the columns that all its rows fit."""
    entries: Sequence[Entry]
    """Of this load's files, counted as if every good row were written."""
    parts: Sequence[DataPart]
    file_counts: Mapping[int, FileCounts]
    """By the number of each entry that was read."""
    mismatches: Sequence[Mismatch]
    carried: Sequence[Entry]
    """Held files that were read again to rebuild the table."""
    carried_parts: Sequence[DataPart]
    read_as_null: Mapping[str, Mapping[str, int]]
    """For each column, how often each spelling such as NA was read as null."""
    rejected_by_gates: Mapping[int, int] = field(default_factory=dict)

    def not_everywhere(self, columns: Sequence[str]) -> list[str]:
        """The columns that some file lacks."""
        layouts = {counts.columns for counts in self.file_counts.values() if counts.columns}
        return [name for name in columns if not all(name in layout for layout in layouts)]


@dataclass(eq=False)
class _Table:
    """A table while it is being staged."""

    load: TableLoad
    entries: list[Entry]
    jobs: list[_Job]
    mismatches: list[Mismatch] = field(default_factory=list)
    carried: list[Entry] = field(default_factory=list)

    def learn(self) -> None:
        """Widens the columns for the values that did not fit, whose jobs are then due again."""
        found = [mismatch for job in self.jobs if job.outcome for mismatch in job.outcome.mismatches]
        if found:
            draft = self.load.draft.copy()
            draft.learn(found)
            self.load = replace(self.load, draft=draft)
            self.mismatches += found
        for job in self.jobs:
            job.outcome = None if job.outcome and job.outcome.mismatches else job.outcome

    def staged(self) -> StagedTable:
        own, carried = ([j.outcome for j in self.jobs if j.outcome and j.carried is wanted] for wanted in (False, True))
        counts: dict[int, FileCounts] = {}
        for outcome in own:
            for number, counted in outcome.file_counts.items():
                counts.setdefault(number, FileCounts()).add(counted)
        entries = [_counted(entry, counts.get(entry.number)) for entry in self.entries]
        parts, carried_parts = ([part for one in outcomes for part in one.parts] for outcomes in (own, carried))
        nulled: dict[str, dict[str, int]] = {}
        for (column, spelling), cells in sorted(sum((one.nulled for one in own), Counter()).items()):
            nulled.setdefault(column, {})[spelling] = cells
        return StagedTable(self.load, entries, parts, counts, self.mismatches, self.carried, carried_parts, nulled)


def stage(planned: PlannedLoad, workers: Workers) -> list[StagedTable]:
    delivery = planned.delivery
    delivery.observer.stage("stage")
    loads = [load for load in planned.tables if load.live.table or load.ledger.path or load.reads]
    return _Stager(delivery.bronze, workers, delivery.observer).stage(loads, planned.load_id)


def reread(planned: PlannedLoad, workers: Workers, load: TableLoad, entries: Sequence[Entry]) -> list[DataPart]:
    """Stages earlier files under the columns that `load` has settled on."""
    stager = _Stager(planned.delivery.bronze, workers, planned.delivery.observer)
    table = _Table(load, list(entries), stager.jobs(load, entries, carried=False))
    stager.run(stager.assigned(table, table.jobs))
    table.learn()
    if table.mismatches:
        raise _unfit(load, table.mismatches[0])
    staged = table.staged()
    for before, now in zip(entries, staged.entries, strict=True):
        if before.rows_read and now.rows_rejected > before.rows_rejected:
            raise LakegateError(
                f"{before.unit.shown} must be read again from bronze for {load.identifier}, and under "
                f"{load.dataset.shown_path} it now has rows that do not fit. Undo the edit to the contract."
            )
    return list(staged.parts)


class _Stager:
    def __init__(self, bronze: Bronze, workers: Workers, observer: Observer) -> None:
        self._bronze, self._workers, self._observer = bronze, workers, observer
        self._done = self._total = 0

    def stage(self, loads: Sequence[TableLoad], load_id: str) -> list[StagedTable]:
        tables = []
        for load in loads:
            entries = load.new_entries(load_id, self._bronze.read_at)
            read = [entry for entry in entries if entry.state == "held"]
            tables.append(_Table(load, entries, self.jobs(load, read, carried=False)))
        while jobs := [job for table in tables for job in self._due(table)]:
            self.run(jobs)
            for table in tables:
                table.learn()
        return [table.staged() for table in tables]

    def _due(self, table: _Table) -> list[_Job]:
        """Jobs with mismatches first, until the columns are settled; then those staged under earlier columns."""
        load = table.load
        columns, layout = load.draft.columns(), load.definition.layout
        if load.rebuilt and not table.carried and not load.refuses_retyping:
            retiring = {entry.number for step in load.steps for entry in step.retires}
            table.carried = [entry for entry in load.ledger.held if entry.number not in retiring and entry.rows_held]
            table.jobs += self.jobs(load, table.carried, carried=True)
        due = [job for job in table.jobs if job.outcome is None]
        due = due or [
            job for job in table.jobs if job.task and (job.task.columns, job.task.layout) != (columns, layout)
        ]
        return self.assigned(table, due)

    def assigned(self, table: _Table, due: list[_Job]) -> list[_Job]:
        """Gives each job its task, under the table's columns as they are now."""
        load, remote = table.load, self._workers.cancelled is None
        store, columns, layout = self._bronze.home.store, load.draft.columns(), load.definition.layout
        keys = load.mask_key, load.contract.key_labels
        for job in due:
            task = Task(store, self._workers.folder, load.opener, columns, layout, job.pieces, remote, *keys)
            if job.outcome is None and job.task and job.task.columns == columns and table.mismatches:
                raise _unfit(load, table.mismatches[-1])
            for part in job.outcome.parts if job.outcome else ():
                task.store.remove(part.url)
            job.task, job.outcome = task, None
        return due

    def run(self, jobs: list[_Job]) -> None:
        self._total += sum(job.size for job in jobs)
        self._observer.progress(self._done, self._total)
        running: dict[Future[Outcome], _Job] = {
            self._workers.executor.submit(run_task, job.task, self._workers.cancelled): job for job in jobs if job.task
        }
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                job = running.pop(future)
                job.outcome = future.result()
                self._done += job.size
            self._observer.progress(self._done, self._total)

    def jobs(self, load: TableLoad, entries: Sequence[Entry], carried: bool) -> list[_Job]:
        remote = self._workers.cancelled is None
        bronze, units = self._bronze, [entry.unit for entry in entries]
        members = Counter(unit.sha256 for unit in units if unit.member)
        weights = {unit: unit.size // members[unit.sha256] if unit.member else unit.size for unit in units}
        total = sum(weights.values())
        size = min(_MOST_TASK_BYTES, max(_LEAST_TASK_BYTES, total // (self._workers.count * _TASKS_A_WORKER) + 1))
        large = [unit for unit in units if weights[unit] > size and (not remote or divisible(unit))]
        found = bronze.examine(partial(cut, size=size, with_extents=remote), load.opener, large, keep=remote)
        cuts = dict(zip(large, found, strict=True))
        if remote:
            bronze.keep(units)
        urls = map(bronze.url, units) if remote else map(str, bronze.paths(units))
        jobs: list[list[Piece]] = []
        filled = size
        for entry, unit, url in zip(entries, units, urls, strict=True):
            piece = Piece(entry.number, entry.label, unit, url)
            if spans := cuts.get(unit):
                jobs += [[piece._replace(span=span, extents=extents)] for span, extents in spans]
                filled = size
                continue
            if filled >= size:
                jobs.append([])
                filled = 0
            jobs[-1].append(piece)
            filled += weights[unit]
        return [_Job(tuple(pieces), carried) for pieces in jobs]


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
        reading_rules=READING_RULES,
    )


def _unfit(load: TableLoad, mismatch: Mismatch) -> LakegateError:
    return LakegateError(
        f"{mismatch.place}: the values of {mismatch.name} do not fit the type that {load.identifier} has for them. "
        f"Declare the column as string in {load.dataset.shown_path}, or mark it `guessed: true`."
    )
