"""Shares a load's files out as jobs, and runs them on the workers of this machine or of a cluster."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from threading import Event, Lock

from lakegate.commit.entries import Entry
from lakegate.commit.reading import ReadWith
from lakegate.conform.staged_once import StagedOnce
from lakegate.conform.task import Outcome, Piece, Task, stage
from lakegate.cores import Workers, core_count, in_batches
from lakegate.durable import flush
from lakegate.errors import LakegateError
from lakegate.lake.memory import release_memory
from lakegate.load.request import Observer
from lakegate.processes import are_worth_starting, worker_processes
from lakegate.readers.formats import FORMATS
from lakegate.sources.bronze import Bronze
from lakegate.sources.cluster_bronze import ClusterBronze
from lakegate.sources.extents import cut, divisible
from lakegate.sources.opening import Opener

_LEAST_TASK_BYTES = 4 * 2**20
_MOST_TASK_BYTES = 256 * 2**20
_TASKS_A_WORKER = 4
_FLUSHED_BYTES = 2**20


@dataclass(eq=False)
class Job:
    opener: Opener
    read_with: ReadWith
    pieces: tuple[Piece, ...]
    task: Task | None = None
    outcome: Outcome | None = None

    @property
    def size(self) -> int:
        return sum(piece.size for piece in self.pieces)


@dataclass
class Stager:
    bronze: Bronze
    observer: Observer
    workers: Workers
    commits: bool = True
    """Whether a table is to get the staged files."""
    staged_once: StagedOnce | None = None
    bytes_done: int = 0
    bytes_due: int = 0

    def run(self, jobs: Sequence[Job]) -> None:
        for job in jobs:
            job.outcome = self.staged_once.take(job.task) if self.staged_once and job.task else None
        jobs = [job for job in jobs if not job.outcome]
        self.bytes_due += sum(job.size for job in jobs)
        self.observer.progress(self.bytes_done, self.bytes_due)
        with self._executor(jobs) as start:
            running = {start(job.task): job for job in jobs if job.task}
            for future in as_completed(running):
                self._finish(running.pop(future), future.result())
        if sum(job.size for job in jobs) > _LEAST_TASK_BYTES:
            release_memory()

    @contextmanager
    def _executor(self, jobs: Sequence[Job]) -> Iterator[Callable[[Task], Future[Outcome]]]:
        executor, cancelled = self.workers.executor, self.workers.cancelled
        if cancelled is None or not _are_worth_processes(jobs):
            yield lambda task: executor.submit(stage, task, cancelled)
            return
        # This process would be idle, and has started already, so it takes one task at a time too.
        is_busy = Lock()

        def stage_anywhere(task: Task) -> Outcome:
            if not is_busy.acquire(blocking=False):
                return pool.submit(stage, replace(task, read_once=None)).result()
            try:
                return stage(task, cancelled)
            finally:
                is_busy.release()

        try:
            with worker_processes(min(self.workers.count, len(jobs)) - 1) as pool:
                yield lambda task: executor.submit(stage_anywhere, task)
        except BrokenExecutor:
            raise LakegateError(
                "A process that was reading files died: it ran out of memory or was ended. Nothing was loaded. "
                "Run this again on fewer cores, as with `taskset`."
            ) from None

    def _finish(self, job: Job, outcome: Outcome) -> None:
        job.outcome = outcome
        if self.staged_once and job.task:
            self.staged_once.add(job.task, outcome)
        if self.bronze.home.store.local:  # while this thread is idle, or the commit would wait for the disk
            flush([part.url for part in outcome.parts if part.size > _FLUSHED_BYTES and not part.is_temporary])
        self.bytes_done += job.size
        self.observer.progress(self.bytes_done, self.bytes_due)

    def jobs(self, opener: Opener, read_with: ReadWith, entries: Sequence[Entry]) -> list[Job]:
        """Large files are cut into several jobs, and small ones share a job."""
        remote = self.workers.cancelled is None
        bronze, units = self.bronze, [entry.unit for entry in entries]
        members = Counter(unit.sha256 for unit in units if unit.member)
        weights = {unit: unit.size // members[unit.sha256] if unit.member else unit.size for unit in units}
        total = sum(weights.values())
        size = min(_MOST_TASK_BYTES, max(_LEAST_TASK_BYTES, total // (self.workers.count * _TASKS_A_WORKER) + 1))
        cuts = self.staged_once.cuts.setdefault((opener, size), {}) if self.staged_once else {}
        large = [
            unit for unit in units if weights[unit] > size and unit not in cuts and (not remote or divisible(unit))
        ]
        found = bronze.examine(partial(cut, size=size, with_extents=remote), opener, large, share=remote)
        cuts.update(zip(large, found, strict=True))
        urls = bronze.share(units)
        pieces = [Piece(entry.number, entry.label, entry.unit, url) for entry, url in zip(entries, urls, strict=True)]
        jobs, job = [], partial(Job, opener, read_with)
        for is_cut, run in groupby(pieces, lambda piece: bool(cuts.get(piece.unit))):
            if is_cut:
                jobs += [job((p._replace(span=span, extents=extents),)) for p in run for span, extents in cuts[p.unit]]
            else:
                jobs += [job(tuple(batch)) for batch in in_batches(run, lambda piece: weights[piece.unit], size)]
        return jobs


def _are_worth_processes(jobs: Sequence[Job]) -> bool:
    units = {(piece.unit.sha256, piece.unit.member): piece.unit for job in jobs for piece in job.pieces}.values()
    members = Counter(unit.sha256 for unit in units)
    seconds = [FORMATS[one.format].python_seconds(one.size / members[one.sha256]) for one in units]
    return len(jobs) > 1 and are_worth_starting(seconds) and not any(job.opener.keeps_state for job in jobs)


@contextmanager
def open_stager(
    bronze: Bronze, observer: Observer, commits: bool = True, staged_once: StagedOnce | None = None
) -> Iterator[Stager]:
    if isinstance(bronze, ClusterBronze):
        yield Stager(bronze, observer, bronze.cluster)
        return
    executor, cancelled = ThreadPoolExecutor(core_count()), Event()
    try:
        yield Stager(
            bronze, observer, Workers(executor, core_count(), str(bronze.folder), cancelled), commits, staged_once
        )
    finally:
        cancelled.set()
        executor.shutdown(cancel_futures=True)
