"""Local writes that a kill, a full disk or a power cut cannot leave half done."""

import fcntl
import os
import uuid
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event

_MANY_FILES = 200  # past this, one sync of the disk beats a sync of each file
_FLUSH_SECONDS = 0.1


def write_atomically(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def append(path: Path, data: bytes) -> None:
    """A full disk must not leave half a line, to which the next would be joined."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab", buffering=0) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        size = path.stat().st_size
        try:
            while data:
                data = data[file.write(data) :]
        except OSError:
            file.truncate(size)
            raise


def flush(paths: Collection[str]) -> None:
    """Waits until the files, and their names in their folders, are on the disk."""
    if len(paths) > _MANY_FILES:
        os.sync()
        return
    for path in (*paths, *{str(Path(path).parent) for path in paths}):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def flushed(path: Path) -> Iterator[None]:
    """The file or folder is on the disk when the block ends. It is flushed meanwhile too, so that little is left."""
    ended = Event()

    def flush_all() -> None:
        flush([str(one) for one in (path, *path.rglob("*")) if one.is_file()])

    def keep_up() -> None:
        while not ended.wait(_FLUSH_SECONDS):
            with suppress(FileNotFoundError):  # a library's temporary file
                flush_all()

    with ThreadPoolExecutor(1) as pool:
        kept_up = pool.submit(keep_up)
        try:
            yield
        finally:
            ended.set()
    kept_up.result()  # the system tells of a failed write only once
    flush_all()
