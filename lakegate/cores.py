"""Work side by side: how many threads or processes, how much they take at a time, and how far they run ahead."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import islice, repeat
from pathlib import Path
from threading import Event
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
_QUOTA = Path("/sys/fs/cgroup/cpu.max")


@dataclass(frozen=True)
class Workers:
    executor: Executor
    count: int
    folder: str
    """Where they write staged files."""
    cancelled: Event | None = None
    """None for workers on other machines, which read from bronze."""


@cache
def core_count() -> int:
    """The cores that this process may use: fewer than the machine has under `taskset` or a container's CPU limit."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # no container, or a quota of "max"
        quota, period = map(int, _QUOTA.read_text().split())
        cores = min(cores, math.ceil(quota / period))
    return cores


def in_batches(
    items: Iterable[Item],
    weigh: Callable[[Item], float],
    full: float,
    alike: Callable[[Item, Item], bool] | None = None,
) -> Iterator[list[Item]]:
    """The items in order. A batch ends once it weighs `full`, or before an item that is not like its first."""
    batch: list[Item] = []
    weight = 0.0
    for item in items:
        if batch and alike and not alike(batch[0], item):
            yield batch
            batch, weight = [], 0.0
        batch.append(item)
        weight += weigh(item)
        if weight >= full:
            yield batch
            batch, weight = [], 0.0
    if batch:
        yield batch


def run_ahead(
    pool: Executor, work: Callable[[Item], Result], items: Iterable[Item], most: int
) -> Iterator[tuple[Item, Future[Result]]]:
    """Each item with its future, in order. Unlike `Executor.map`, it holds at most `most` items at a time."""
    started = ((item, pool.submit(work, item)) for item in items)
    running = deque(islice(started, most))
    while running:
        yield running.popleft()
        running += islice(started, 1)


def made_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """The same items. Another thread makes the next one meanwhile."""
    with ThreadPoolExecutor(1) as pool:
        for _, made in run_ahead(pool, lambda _: list(islice(items, 1)), repeat(None), 2):
            if not made.result():
                return
            yield from made.result()
