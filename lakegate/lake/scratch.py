"""Temporary folders. One is removed when its command ends; one left by a killed command is removed by the next."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_PREFIX = ".lakegate-scratch-"


@contextmanager
def locked(folder: Path, wait: bool = True) -> Iterator[None]:
    """Locks a folder against other processes and threads. The system releases the lock if its holder dies."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        os.close(descriptor)


def remove_abandoned(near: Path) -> None:
    """Looks in the folders above too, since a first load makes its scratch folder before there is a lake."""
    for other in (other for folder in (near, *near.parents) for other in folder.glob(f"{_PREFIX}*")):
        with suppress(OSError), locked(other, wait=False):
            shutil.rmtree(other)


@contextmanager
def scratch_folder(near: Path | None = None) -> Iterator[Path]:
    """A folder on the file system of `near`, so that its files can be renamed there. `near` need not exist yet."""
    near = near or Path(tempfile.gettempdir())
    remove_abandoned(near)
    parent = next(folder for folder in (near, *near.parents) if folder.exists())
    with ExitStack() as stack:
        while True:
            folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
            with suppress(FileNotFoundError):  # another command removed it before it was locked
                stack.enter_context(locked(folder))
                stack.callback(shutil.rmtree, folder, ignore_errors=True)
                (folder / "work").mkdir()
                break
        yield folder / "work"
