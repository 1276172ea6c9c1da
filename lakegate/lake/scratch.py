"""A load's temporary folder. It goes when the load ends; one left by a killed load goes with the next."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PREFIX = ".lakegate-scratch-"


@contextmanager
def locked(folder: Path, wait: bool = True) -> Iterator[None]:
    """Holds a folder against other processes and threads. The system lets go if the holder dies."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        os.close(descriptor)


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """A folder in `parent`, so that its files can be renamed into place, or else among the system's."""
    parent = parent or Path(tempfile.gettempdir())
    for other in parent.glob(f"{_PREFIX}*/work"):  # `work` appears only once its folder is locked
        with suppress(OSError), locked(other.parent, wait=False):
            shutil.rmtree(other.parent)
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
    with locked(folder):
        try:
            (folder / "work").mkdir()
            yield folder / "work"
        finally:
            shutil.rmtree(folder, ignore_errors=True)
