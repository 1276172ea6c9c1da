"""Work side by side: how many threads or processes, and how far they run ahead."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
_QUOTA = Path("/sys/fs/cgroup/cpu.max")


@cache
def core_count() -> int:
    """The cores that this process may use: fewer than the machine has under `taskset` or a container's CPU limit."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # no container, or a quota of "max"
        quota, period = map(int, _QUOTA.read_text().split())
        cores = min(cores, math.ceil(quota / period))
    return cores


def run_ahead(
    pool: Executor, work: Callable[[Item], Result], items: Iterable[Item], most: int
) -> Iterator[tuple[Item, Future[Result]]]:
    """Each item with its future, in order. Unlike `Executor.map`, it holds at most `most` items at a time."""
    started = ((item, pool.submit(work, item)) for item in items)
    running = deque(islice(started, most))
    while running:
        yield running.popleft()
        running += islice(started, 1)
