"""The executor that a load's staging tasks run on."""

import uuid
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Event

from lakegate.cores import core_count
from lakegate.lake.layout import WORKERS_FOLDER
from lakegate.lake.workspace import Workspace
from lakegate.load.cluster import open_cluster
from lakegate.sources.bronze import Bronze


@dataclass(frozen=True)
class Workers:
    executor: Executor
    count: int
    folder: str
    """Where they write staged files."""
    cancelled: Event | None = None
    """None for workers on other machines, which read from bronze."""


@contextmanager
def open_workers(workspace: Workspace, bronze: Bronze, dry_run: bool) -> Iterator[Workers]:
    # A cluster works through the store, to which a dry run must not write.
    if workspace.scheduler and not dry_run:
        folder = bronze.home.url(WORKERS_FOLDER, uuid.uuid4().hex)
        patience = workspace.settings.cluster.patience
        with open_cluster(workspace.scheduler, patience, workspace.store, folder) as (remote, threads):
            yield Workers(remote, max(1, sum(threads)), folder)
        return
    count = core_count()
    executor, cancelled = ThreadPoolExecutor(count), Event()
    try:
        yield Workers(executor, count, str(bronze.folder), cancelled)
    finally:
        cancelled.set()
        executor.shutdown(cancel_futures=True)
