"""Reads and writes small local files in a third of the system calls that `open` makes.

After each call a thread must wait for its turn, and with thousands of files that is most of a load's time.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

_BLOCK_BYTES = 2**20


def first_bytes(path: Path | str, count: int) -> bytes:
    with _opened(path, os.O_RDONLY) as descriptor:
        return os.read(descriptor, count)


def read_small(path: Path | str) -> bytes:
    with _opened(path, os.O_RDONLY) as descriptor:
        return b"".join(iter(partial(os.read, descriptor, _BLOCK_BYTES), b""))


def write_small(path: Path | str, content: bytes) -> None:
    with _opened(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC) as descriptor:
        while content:
            content = content[os.write(descriptor, content) :]


@contextmanager
def _opened(path: Path | str, flags: int) -> Iterator[int]:
    descriptor = os.open(os.fspath(path), flags, 0o666)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
