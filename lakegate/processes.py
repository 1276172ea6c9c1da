"""Worker processes, for work that is Python through and through: threads would only take turns at it."""

import gc
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import TYPE_CHECKING

from lakegate.cores import core_count
from lakegate.interpreter import spare_frames

if TYPE_CHECKING:
    from loky import ProcessPoolExecutor

_LEAST_SECONDS = 1.2  # they take half a second to start
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"), "1")
_are_cores_taken = threading.Event()
_spares: list["ProcessPoolExecutor"] = []


def may_start_processes() -> bool:
    """Not on one core, nor where workers have the cores already. A daemon, such as a Dask worker, may have none."""
    return core_count() > 1 and not (_are_cores_taken.is_set() or multiprocessing.current_process().daemon)


def are_worth_starting(seconds: Sequence[float]) -> bool:
    """For files that take Python so long each. One that is most of the work is better read where it was sampled."""
    return sum(seconds) >= max(_LEAST_SECONDS, 2 * max(seconds, default=0)) and may_start_processes()


@contextmanager
def worker_processes(count: int, variables: Mapping[str, str] | None = None) -> Iterator[Executor]:
    """They are killed if the block fails. The user's own environment outranks the `variables`."""
    pool = (None if variables else _spare()) or _started(count, variables or {})
    _are_cores_taken.set()
    has_failed = True
    try:
        yield pool
        has_failed = False
    finally:
        pool.shutdown(kill_workers=has_failed)
        _are_cores_taken.clear()


@contextmanager
def started_ahead(modules: Sequence[str]) -> Iterator[None]:
    """Processes import these on the idle cores, and `worker_processes` then finds them ready."""
    _spares.append(pool := _started(core_count() - 1, {}, modules))
    try:
        yield
    finally:
        with suppress(ValueError):  # they were used
            _spares.remove(pool)
            pool.shutdown(kill_workers=True)


def _spare() -> "ProcessPoolExecutor | None":
    with suppress(IndexError):
        return _spares.pop()
    return None


def _started(count: int, variables: Mapping[str, str], modules: Sequence[str] = ()) -> "ProcessPoolExecutor":
    from multiprocessing import resource_tracker

    import loky

    wanted = {name: value for name, value in {**_ONE_THREAD, **variables}.items() if name not in os.environ}
    pool = loky.ProcessPoolExecutor(count, initializer=_begin_worker, initargs=(os.getpid(), modules), env=wanted)
    resource_tracker.ensure_running()  # now, since its start lifts the mask
    # The first call starts them. They inherit the mask, so Ctrl-C cannot reach one that is still starting.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        try:
            pool.submit(int)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    except BaseException:
        pool.shutdown(kill_workers=True)
        raise
    return pool


def _begin_worker(parent: int, modules: Sequence[str]) -> None:
    def end_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    _are_cores_taken.set()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to answer
    threading.Thread(target=end_with_parent, daemon=True).start()
    spare_frames()
    gc.set_threshold(100_000)  # rows are kept, not garbage; the default would scan them again and again
    for module in modules:
        import_module(module)
    gc.freeze()
