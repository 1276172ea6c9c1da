"""The executor that a load's staging tasks run on."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

from lakegate.cores import Workers, core_count
from lakegate.sources.bronze import Bronze
from lakegate.sources.cluster_bronze import ClusterBronze


@contextmanager
def open_workers(bronze: Bronze) -> Iterator[Workers]:
    if isinstance(bronze, ClusterBronze):
        yield bronze.cluster
        return
    count = core_count()
    executor, cancelled = ThreadPoolExecutor(count), Event()
    try:
        yield Workers(executor, count, str(bronze.folder), cancelled)
    finally:
        cancelled.set()
        executor.shutdown(cancel_futures=True)
