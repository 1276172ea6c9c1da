"""Copies and hashes small local files. Processes do so for hundreds, since threads would only take turns at them.

This module imports no large library, so such a process starts in a few hundredths of a second.
"""

import hashlib
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from stat import S_ISREG
from typing import NamedTuple

from lakegate.readers.journals import SQLITE_MAGIC
from lakegate.small_files import read_small, write_small
from lakegate.sources.stamps import local_identity, local_stamp

SMALL_BYTES = 4 * 2**20
_PROGRAM = f"from {__name__} import serve; serve()"
Order = tuple[str, str]
"""The path of a file, and of its copy."""


class SmallCopy(NamedTuple):
    sha256: str
    size: int
    identity: str
    read_at: float


def copy_small(source: str, copy: str) -> SmallCopy | None:
    """None for a file that needs more care, or an explanation: it is large, a database, changing or unreadable."""
    with suppress(OSError):
        read_at, status = time.time(), os.stat(source)  # noqa: PTH116
        if S_ISREG(status.st_mode) and status.st_size <= SMALL_BYTES:
            identity, content = local_identity([status]), read_small(source)
            if not content.startswith(SQLITE_MAGIC) and local_stamp(os.stat(source)) == local_stamp(status):  # noqa: PTH116
                write_small(copy, content)
                return SmallCopy(hashlib.sha256(content).hexdigest(), len(content), identity, read_at)
    return None


def copy_in_processes(orders: Sequence[Order], count: int) -> list[SmallCopy | None]:
    """As `copy_small` for each. A process that fails leaves its files to the caller too."""
    copies: list[SmallCopy | None] = [None] * len(orders)
    with ExitStack() as stack, suppress(OSError):
        processes = [_start(orders[first::count], stack) for first in range(count)]
        for first, process in enumerate(processes):
            answer, _ = process.communicate()
            if process.returncode == 0:
                copies[first::count] = pickle.loads(answer)
    return copies


def _start(orders: Sequence[Order], stack: ExitStack) -> "subprocess.Popen[bytes]":
    with tempfile.TemporaryFile() as file:
        pickle.dump(orders, file)
        file.seek(0)
        command = [sys.executable, "-P", "-c", _PROGRAM]
        process = subprocess.Popen(command, stdin=file, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    stack.enter_context(process)
    stack.callback(process.kill)
    return process


def serve() -> None:
    pickle.dump([copy_small(*order) for order in pickle.load(sys.stdin.buffer)], sys.stdout.buffer)
