"""Runs mapping tasks in other processes, since mappers are Python and hold the interpreter's lock."""

import gc
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future
from itertools import chain, islice
from typing import TypeVar

from lakegate.cores import core_count
from lakegate.errors import LakegateError
from lakegate.sources.profiles.mapping import Item, MapResult, MapTask

Result = TypeVar("Result", bound=MapResult)
TASK_BYTES = 8 * 2**20
_TASK_FILES = 1_000
_AHEAD_A_WORKER = 16
_WORKER_VARIABLES = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"), "1"),
    # An XML tree is thousands of small allocations. Keeping a whole tree's worth at hand takes a quarter off parsing.
    "GLIBC_TUNABLES": "glibc.malloc.tcache_count=8192",
}


def batched(items: Iterable[tuple[Item, int]]) -> Iterator[tuple[Item, ...]]:
    """Groups items by their sizes. Never by the number of workers, which must not show in a result."""
    batch: list[Item] = []
    filled = 0
    for item, size in items:
        batch.append(item)
        filled += size
        if filled >= TASK_BYTES or len(batch) >= _TASK_FILES:
            yield tuple(batch)
            batch, filled = [], 0
    if batch:
        yield tuple(batch)


def run_in_order(
    work: Callable[[MapTask], Result], tasks: Iterable[MapTask], workers: int | None = None
) -> Generator[tuple[MapTask, Result], None, None]:
    """Each task with its result. The workers run ahead while the caller deals with one; closing this ends them."""
    tasks = iter(tasks)
    first = list(islice(tasks, 2))
    workers = 1 if len(first) < 2 else workers or core_count()
    if workers == 1:
        yield from ((task, work(task)) for task in chain(first, tasks))
        return
    import loky

    variables = {name: value for name, value in _WORKER_VARIABLES.items() if name not in os.environ}
    pool = loky.ProcessPoolExecutor(workers, initializer=_begin_worker, initargs=(os.getpid(),), env=variables)
    running: deque[tuple[MapTask, Future[Result]]] = deque()
    try:
        waiting = chain(first, tasks)
        while True:
            for task in islice(waiting, workers * _AHEAD_A_WORKER - len(running)):
                running.append((task, pool.submit(work, task)))
            if not running:
                return
            result = running[0][1].result()
            yield running.popleft()[0], result
    except BrokenExecutor:
        where = f" at or after {running[0][0].items[0].location}" if running else ""
        raise LakegateError(
            f"A mapper's process died{where}: it ran out of memory or was ended. Run this again with fewer workers."
        ) from None
    finally:
        pool.shutdown(kill_workers=bool(running))


def _begin_worker(parent: int) -> None:
    def end_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to answer
    threading.Thread(target=end_with_parent, daemon=True).start()
    gc.freeze()
    gc.set_threshold(100_000)  # rows are kept, not garbage; the default would scan them again and again
