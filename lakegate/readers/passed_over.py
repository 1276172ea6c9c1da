"""The lines of a file that are neither header nor record, such as titles and totals. They are kept as skipped lines."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa

LAST_LINE = 2**62
"""Stands for a file's last line where that is not known yet."""
EMPTY_ROW = "empty row"
DROPPED_ROW = "dropped row"
"""By `drop --where`."""
UNMATCHED = "does not match `where`"
NO_ROW = "its mapper gives no row"
OUTSIDE = "outside the table"
"""By the contract's `skip_rows`, `skip_footer` or `range`."""
SKIPPED_SCHEMA = pa.schema({"line": pa.int64(), "reason": pa.string(), "raw": pa.string()})
_RUNS_NAMED = 12
_UNREMARKED = (EMPTY_ROW, DROPPED_ROW, NO_ROW)


class PassedOver(NamedTuple):
    first: int
    last: int
    kind: str
    """Such as "title" or "total"."""


def skipped_lines(lines: Sequence[tuple[int, str, str]]) -> pa.Table | None:
    """From the number, kind and text of each."""
    return pa.table(list(map(list, zip(*sorted(lines), strict=True))), schema=SKIPPED_SCHEMA) if lines else None


def runs_of(skipped: pa.Table | None) -> list[PassedOver]:
    if skipped is None:
        return []
    runs, start, lines = [], 0, skipped["line"].to_numpy()
    for kind, alike in groupby(skipped["reason"].to_pylist()):
        own = lines[start : (start := start + len(list(alike)))]
        runs += [
            PassedOver(int(run[0]), int(run[-1]), kind) for run in np.split(own, np.flatnonzero(np.diff(own) > 1) + 1)
        ]
    return runs


def describe(passed_over: Iterable[PassedOver]) -> str:
    """Such as "line 1 (title), lines 8-9 (footnote)". Empty rows go without saying, and of a common kind most lines."""
    runs: dict[str, list[list[int]]] = {}
    for first, last, kind in sorted(lines for lines in passed_over if not lines.kind.startswith(_UNREMARKED)):
        own = runs.setdefault(kind, [])
        if own and own[-1][1] + 1 >= first:
            own[-1][1] = max(own[-1][1], last)
        else:
            own.append([first, last])
    return ", ".join(f"{_lines(own)} ({kind})" for kind, own in runs.items())


def as_facts(passed_over: Iterable[PassedOver]) -> dict[str, str]:
    """For the plan."""
    named = describe(lines for lines in passed_over if lines.last != LAST_LINE)
    return {"passed over": named} if named else {}


def _lines(runs: list[list[int]]) -> str:
    named = ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in runs[:_RUNS_NAMED])
    more = sum(last - first + 1 for first, last in runs[_RUNS_NAMED:])
    return f"line{'s' * (not named.isdecimal())} {named}" + f" and {more:,} more" * bool(more)
