"""Worker processes, for work that is Python through and through: threads would only take turns at it."""

import gc
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor
from contextlib import contextmanager

from lakegate.cores import core_count
from lakegate.interpreter import spare_pandas

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"), "1")
_are_cores_taken = threading.Event()


def may_start_processes() -> bool:
    """Not on one core, nor where workers have the cores already. A daemon, such as a Dask worker, may have none."""
    return core_count() > 1 and not (_are_cores_taken.is_set() or multiprocessing.current_process().daemon)


@contextmanager
def worker_processes(count: int, variables: Mapping[str, str] | None = None) -> Iterator[Executor]:
    """They are killed if the block fails. The user's own environment outranks the `variables`."""
    from multiprocessing import resource_tracker

    import loky

    wanted = {name: value for name, value in {**_ONE_THREAD, **(variables or {})}.items() if name not in os.environ}
    pool = loky.ProcessPoolExecutor(count, initializer=_begin_worker, initargs=(os.getpid(),), env=wanted)
    _are_cores_taken.set()
    has_failed = True
    try:
        resource_tracker.ensure_running()  # now, since its start lifts the mask
        # The first call starts them. They inherit the mask, so Ctrl-C cannot reach one that is still starting.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            pool.submit(int)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        yield pool
        has_failed = False
    finally:
        pool.shutdown(kill_workers=has_failed)
        _are_cores_taken.clear()


def _begin_worker(parent: int) -> None:
    def end_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    _are_cores_taken.set()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to answer
    threading.Thread(target=end_with_parent, daemon=True).start()
    spare_pandas()
    gc.freeze()
    gc.set_threshold(100_000)  # rows are kept, not garbage; the default would scan them again and again
