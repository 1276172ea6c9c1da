"""Sets Python up for a job that makes many lasting objects, and runs libraries in threads."""

import ctypes
import gc
import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from importlib import import_module
from threading import Lock
from traceback import walk_stack

_YOUNG_OBJECTS = 600_000
_TURN_SECONDS = 0.001
_GO_BETWEENS = ("pyarrow", "pyiceberg", "adbc_driver")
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


@contextmanager
def importing(modules: Iterable[str]) -> Iterator[None]:
    """Another thread imports them meanwhile. The block should not import their parts: that might cross it."""
    with ThreadPoolExecutor(1) as pool:
        imports = pool.submit(list, map(import_module, modules))
        yield
    imports.result()


class _FramesOnRequest:
    """Arrow, ADBC and DuckDB import these wherever they are installed, only to see that a value is no data frame."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name not in ("pandas", "polars"):
            return
        modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(sys._getframe(1)))
        callers = [module for module in modules if not module.startswith(("importlib", "_frozen_importlib"))]
        origin = next((module for module in callers if not module.startswith(_GO_BETWEENS)), "")
        if origin.startswith("lakegate.") and (name == "pandas" or callers[0].startswith("adbc_driver")):
            raise ModuleNotFoundError(name=name)


def spare_frames() -> None:
    """Saves a fifth of a second in a process that is lakegate's alone. A profile or a driver can still import them."""
    sys.meta_path.insert(0, _FramesOnRequest)


def reuse_memory() -> None:
    """glibc would give each block of text back to the system, and pay to have it cleared again for the next."""
    with suppress(AttributeError):  # another C library
        for option, size in _MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, size)
