"""Runs an assistant's SQL in a process of its own, which is ended if it takes too long or too much memory.

DuckDB's own limits are not enough: one call of a function, such as `repeat`, can pass both.
"""

import json
import os
import signal
import time
from concurrent.futures import BrokenExecutor, wait
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

import loky
import psutil

from lakegate.display.rows import json_rows
from lakegate.errors import LakegateError
from lakegate.lake.failures import explained
from lakegate.lake.workspace import Workspace
from lakegate.proof.query import run_query

MOST_ROWS = 200
_MOST_CHARACTERS = 100_000
_IDLE_SECONDS = 600
_POLL_SECONDS = 0.02
_REMEDY = "Narrow it, or run it with `lakegate sql`, which has no limit."


@dataclass(frozen=True)
class QueryLimits:
    seconds: int = 30
    megabytes: int = 2048


def limited_query(project: Path, sql: str, aliases: dict[str, str], limits: QueryLimits) -> dict[str, Any]:
    worker = loky.get_reusable_executor(1, timeout=_IDLE_SECONDS)
    try:
        process = psutil.Process(worker.submit(_ready).result())
        running, deadline = worker.submit(_query, project, sql, aliases, limits), time.monotonic() + limits.seconds
        while not wait([running], _POLL_SECONDS).done:
            if time.monotonic() > deadline:
                problem = f"after {limits.seconds} s (--sql-seconds)"
            elif process.memory_info().rss > limits.megabytes * 2**20:
                problem = f"at {limits.megabytes:,} MB of memory (--sql-memory)"
            else:
                continue
            worker.shutdown(kill_workers=True)
            raise LakegateError(f"The query was stopped {problem}. {_REMEDY}")
        return dict(running.result())
    except (BrokenExecutor, psutil.NoSuchProcess):
        raise LakegateError(f"The query's process died, probably for lack of memory. {_REMEDY}") from None


def _ready() -> int:
    """The worker's id, once it has imported what a query needs, so that this does not count as the query's time."""
    import polars  # noqa: F401

    return os.getpid()


def _query(project: Path, sql: str, aliases: dict[str, str], limits: QueryLimits) -> dict[str, Any]:
    signal.alarm(limits.seconds + 10)  # ends this process even if the server has been killed
    # With half of the memory, DuckDB spills to disk before the process is stopped.
    memory = f"{limits.megabytes // 2}MB"
    try:
        with explained(), run_query(Workspace.open(project).catalog, sql, True, aliases, memory=memory) as reader:
            names = reader.schema.names
            found = list(islice((row for batch in reader for row in json_rows(batch[: MOST_ROWS + 1])), MOST_ROWS + 1))
    finally:
        signal.alarm(0)
    rows, room = [], _MOST_CHARACTERS
    for row in found[:MOST_ROWS]:
        if (room := room - len(row)) < 0:
            break
        rows.append(json.loads(row, parse_float=_exact))
    return {"columns": names, "rows": rows, "truncated": len(rows) < len(found)}


def _exact(digits: str) -> float | str:
    """Text for a decimal that a float would round."""
    return number if Decimal(repr(number := float(digits))) == Decimal(digits) else digits
