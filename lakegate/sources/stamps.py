"""What a local file's size and times show of whether it has changed."""

import os
import time
from collections.abc import Sequence

_CLOCK_TICK_NS = 20_000_000
"""Two writes that are closer together than this can leave a file with the same times."""
_COARSE_NS = 10_000_000


def local_stamp(status: os.stat_result) -> str:
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def local_identity(statuses: Sequence[os.stat_result]) -> str:
    age = time.time_ns() - max(max(status.st_mtime_ns, status.st_ctime_ns) for status in statuses)
    # File systems with coarse times (FAT, sshfs, mounted buckets) seldom have a change time that programs cannot set.
    if age < 0 or any(status.st_ctime_ns % _COARSE_NS == 0 for status in statuses):
        return ""
    if age < _CLOCK_TICK_NS:
        time.sleep((_CLOCK_TICK_NS - age) / 1e9)
    return "|".join(f"{local_stamp(status)}:{status.st_ino}" for status in statuses)
