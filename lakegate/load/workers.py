"""The executor that a load's staging tasks run on."""

from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Event

from lakegate.cores import core_count
from lakegate.sources.bronze import Bronze
from lakegate.sources.cluster_bronze import ClusterBronze


@dataclass(frozen=True)
class Workers:
    executor: Executor
    count: int
    folder: str
    """Where they write staged files."""
    cancelled: Event | None = None
    """None for workers on other machines, which read from bronze."""


@contextmanager
def open_workers(bronze: Bronze) -> Iterator[Workers]:
    if isinstance(bronze, ClusterBronze):
        yield Workers(bronze.cluster.executor, bronze.cluster.threads, bronze.cluster.folder)
        return
    count = core_count()
    executor, cancelled = ThreadPoolExecutor(count), Event()
    try:
        yield Workers(executor, count, str(bronze.folder), cancelled)
    finally:
        cancelled.set()
        executor.shutdown(cancel_futures=True)
