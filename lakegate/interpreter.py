"""Sets Python up for a job that makes many lasting objects, and runs libraries in threads."""

import ctypes
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Lock
from traceback import walk_stack

_YOUNG_OBJECTS = 600_000
_TURN_SECONDS = 0.001
_GO_BETWEENS = ("importlib", "_frozen_importlib", "pyarrow", "pyiceberg", "adbc_driver")
_MALLOC_OPTIONS = {-1: 64 * 2**20, -3: 32 * 2**20}  # M_TRIM_THRESHOLD and M_MMAP_THRESHOLD
_is_tuned = Lock()


def tune() -> None:
    # To look through those objects again and again is slow, and so is a thread that waits long after each system call.
    gc.set_threshold(_YOUNG_OBJECTS)
    sys.setswitchinterval(_TURN_SECONDS)


@contextmanager
def tuned() -> Iterator[None]:
    """For a job in somebody else's program, which gets its own settings back when the first of such jobs ends."""
    if not _is_tuned.acquire(blocking=False):
        yield
        return
    threshold, interval = gc.get_threshold(), sys.getswitchinterval()
    try:
        tune()
        yield
    finally:
        gc.set_threshold(*threshold)
        sys.setswitchinterval(interval)
        _is_tuned.release()


class _PandasOnRequest:
    """Arrow and DuckDB import pandas wherever it is installed, only to see that a value is not one of its own."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(sys._getframe(1)))
            callers = (module for module in modules if not module.startswith(_GO_BETWEENS))
            if next(callers, "").startswith("lakegate."):
                raise ModuleNotFoundError(name=name)


def spare_pandas() -> None:
    """Saves a fifth of a second in a process that is lakegate's alone. A profile or a driver can still import it."""
    sys.meta_path.insert(0, _PandasOnRequest)


def reuse_memory() -> None:
    """glibc would give each block of text back to the system, and pay to have it cleared again for the next."""
    with suppress(AttributeError):  # another C library
        for option, size in _MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, size)
