"""Local writes that a kill, a full disk or a power cut cannot leave half done."""

import fcntl
import os
import uuid
from collections.abc import Collection
from pathlib import Path

_MANY_FILES = 200  # past this, one sync of the disk beats a sync of each file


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
