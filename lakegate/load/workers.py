"""Shares a load's files out as jobs, and runs them on the workers of this machine or of a cluster."""

from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from threading import Event

from lakegate.commit.entries import Entry
from lakegate.commit.reading import ReadWith
from lakegate.conform.task import Outcome, Piece, Task, stage
from lakegate.conform.trial import Trial
from lakegate.cores import Workers, core_count, in_batches
from lakegate.durable import flush
from lakegate.lake.memory import release_memory
from lakegate.lake.store import is_local
from lakegate.load.request import Observer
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
    trial: Trial | None = None
    bytes_done: int = 0
    bytes_due: int = 0

    def run(self, jobs: Sequence[Job]) -> None:
        for job in jobs:
            job.outcome = self.trial and job.task and self.trial.take(job.task)
        jobs = [job for job in jobs if not job.outcome]
        self.bytes_due += sum(job.size for job in jobs)
        self.observer.progress(self.bytes_done, self.bytes_due)
        running = {self.workers.executor.submit(stage, j.task, self.workers.cancelled): j for j in jobs if j.task}
        for future in as_completed(running):
            job = running.pop(future)
            job.outcome = future.result()
            if self.trial and job.task:
                self.trial.add(job.task, job.outcome)
            large = (part.url for part in job.outcome.parts if part.size > _FLUSHED_BYTES and not part.is_temporary)
            flush(list(filter(is_local, large)))  # while this thread is idle, or the commit would wait for the disk
            self.bytes_done += job.size
            self.observer.progress(self.bytes_done, self.bytes_due)
        if sum(job.size for job in jobs) > _LEAST_TASK_BYTES:
            release_memory()

    def jobs(self, opener: Opener, read_with: ReadWith, entries: Sequence[Entry]) -> list[Job]:
        """Large files are cut into several jobs, and small ones share a job."""
        remote = self.workers.cancelled is None
        bronze, units = self.bronze, [entry.unit for entry in entries]
        members = Counter(unit.sha256 for unit in units if unit.member)
        weights = {unit: unit.size // members[unit.sha256] if unit.member else unit.size for unit in units}
        total = sum(weights.values())
        size = min(_MOST_TASK_BYTES, max(_LEAST_TASK_BYTES, total // (self.workers.count * _TASKS_A_WORKER) + 1))
        cuts = self.trial.cuts.setdefault((opener, size), {}) if self.trial else {}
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


@contextmanager
def open_stager(
    bronze: Bronze, observer: Observer, commits: bool = True, trial: Trial | None = None
) -> Iterator[Stager]:
    if isinstance(bronze, ClusterBronze):
        yield Stager(bronze, observer, bronze.cluster)
        return
    executor, cancelled = ThreadPoolExecutor(core_count()), Event()
    try:
        yield Stager(bronze, observer, Workers(executor, core_count(), str(bronze.folder), cancelled), commits, trial)
    finally:
        cancelled.set()
        executor.shutdown(cancel_futures=True)
