"""Stages a load's tables on an executor, running a task again whenever a guess about its columns proves wrong."""

from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field

from lakegate.commit.definition import Definition
from lakegate.commit.entries import Entry
from lakegate.conform.conforming import Mismatch
from lakegate.conform.task import FileCounts, Outcome, Piece, Task, stage
from lakegate.errors import LakegateError
from lakegate.lake.parts import DataPart
from lakegate.load.request import Observer
from lakegate.load.table_load import TableLoad
from lakegate.load.workers import Workers
from lakegate.readers.formats import FORMATS
from lakegate.sources.archives import is_packed
from lakegate.sources.bronze import Bronze
from lakegate.sources.extents import divisible, extents_of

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


@dataclass(eq=False)
class StagedTable:
    load: TableLoad
    entries: list[Entry]
    definition: Definition
    rebuilt: bool = False
    mismatches: list[Mismatch] = field(default_factory=list)
    carried: list[Entry] = field(default_factory=list)
    jobs: list[_Job] = field(default_factory=list)

    def parts(self, carried: bool = False) -> list[DataPart]:
        return [part for job in self.jobs if job.outcome and job.carried == carried for part in job.outcome.parts]

    def file_counts(self) -> dict[int, FileCounts]:
        file_counts: dict[int, FileCounts] = {}
        for outcome in (job.outcome for job in self.jobs if job.outcome and not job.carried):
            for number, counts in outcome.file_counts.items():
                file_counts.setdefault(number, FileCounts()).add(counts)
        return file_counts


class Stager:
    def __init__(self, bronze: Bronze, workers: Workers, observer: Observer) -> None:
        self._bronze, self._workers, self._observer = bronze, workers, observer
        self._done = self._total = 0

    def stage(self, loads: Sequence[TableLoad], load_id: str) -> list[StagedTable]:
        tables = []
        for load in loads:
            table = StagedTable(load, load.new_entries(load_id), load.definition()[0])
            table.jobs = self._jobs(load, [entry for entry in table.entries if entry.state == "held"], carried=False)
            tables.append(table)
        while jobs := [job for table in tables for job in self._due(table)]:
            self._run(jobs)
            for table in tables:
                _learn(table)
        return tables

    def _due(self, table: StagedTable) -> list[_Job]:
        """Surprised jobs first, until the columns are settled; then those staged under earlier columns."""
        load = table.load
        table.definition, table.rebuilt = load.definition()
        columns, layout = load.draft.columns(), table.definition.layout
        refused = table.rebuilt and load.policies.on_drift == "fail" and load.retyped()
        if table.rebuilt and not table.carried and not refused and not load.replaces_everything:
            retiring = {entry.number for step in load.steps for entry in step.retires}
            table.carried = [entry for entry in load.ledger.held if entry.number not in retiring and entry.rows_held]
            table.jobs += self._jobs(load, table.carried, carried=True)
        due = [job for job in table.jobs if job.outcome is None]
        due = due or [
            job for job in table.jobs if job.task and (job.task.columns, job.task.layout) != (columns, layout)
        ]
        remote = self._workers.cancelled is None
        for job in due:
            task = Task(self._bronze.home.store, self._workers.folder, load.opener, columns, layout, job.pieces, remote)
            if job.outcome is None and job.task and job.task.columns == columns and table.mismatches:
                raise _unfit(load, table.mismatches[-1])
            for part in job.outcome.parts if job.outcome else ():
                task.store.remove(part.url)
            job.task, job.outcome = task, None
        return due

    def _run(self, jobs: list[_Job]) -> None:
        self._total += sum(job.size for job in jobs)
        self._observer.progress(self._done, self._total)
        running: dict[Future[Outcome], _Job] = {
            self._workers.executor.submit(stage, job.task, self._workers.cancelled): job for job in jobs if job.task
        }
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                job = running.pop(future)
                job.outcome = future.result()
                self._done += job.size
            self._observer.progress(self._done, self._total)

    def _jobs(self, load: TableLoad, entries: Sequence[Entry], carried: bool) -> list[_Job]:
        remote = self._workers.cancelled is None
        if remote:
            self._bronze.keep(entry.unit for entry in entries)
        total = sum(entry.unit.size for entry in entries)
        size = min(_MOST_TASK_BYTES, max(_LEAST_TASK_BYTES, total // (self._workers.count * _TASKS_A_WORKER) + 1))
        jobs: list[list[Piece]] = []
        filled = size
        for entry in entries:
            unit, path = entry.unit, self._bronze.path(entry.unit)
            piece = Piece(
                entry.number,
                entry.label,
                unit,
                self._bronze.home.bronze(unit.sha256, unit.name) if remote else str(path),
            )
            spans = []
            if unit.size > size and (not remote or divisible(unit)):
                source = load.opener.input(unit, path)
                spans = FORMATS[unit.format].split(
                    source, size * source.path.stat().st_size // unit.size if is_packed(unit) else size
                )
            if len(spans) > 1:
                jobs += [
                    [piece._replace(span=span, extents=extents_of(unit, path, span) if remote else ())]
                    for span in spans
                ]
                filled = size
                continue
            if filled >= size:
                jobs.append([])
                filled = 0
            jobs[-1].append(piece)
            filled += unit.size
        return [_Job(tuple(pieces), carried) for pieces in jobs]


def _learn(table: StagedTable) -> None:
    draft = table.load.draft
    for job in table.jobs:
        if job.outcome and job.outcome.mismatches:
            draft.learn(job.outcome.mismatches)
            table.mismatches += job.outcome.mismatches
            job.outcome = None


def _unfit(load: TableLoad, mismatch: Mismatch) -> LakegateError:
    return LakegateError(
        f"{mismatch.place}: the values of {mismatch.name} do not fit the type that {load.identifier} has for them. "
        f"Declare the column as string in {load.dataset.shown_path}, or mark it `guessed: true`."
    )
