"""The lines of a file that are not records, so that the plan and the report can name them."""

from collections.abc import Iterable
from typing import NamedTuple

LAST_LINE = 2**62
"""Stands for a file's last line where that is not known yet."""
LONG_HEADER = "header of several rows"
_RUNS_NAMED = 12


class PassedOver(NamedTuple):
    first: int
    last: int
    kind: str
    """Such as "title" or "total"."""


def describe(passed_over: Iterable[PassedOver]) -> str:
    """Such as "line 1 (title), lines 8-9 (footnote)". Of a kind that is very common, only the first are named."""
    runs: dict[str, list[list[int]]] = {}
    for first, last, kind in sorted(passed_over):
        own = runs.setdefault(kind, [])
        if own and own[-1][1] + 1 >= first:
            own[-1][1] = max(own[-1][1], last)
        else:
            own.append([first, last])
    return ", ".join(f"{_lines(own)} ({kind})" for kind, own in runs.items())


def as_facts(passed_over: Iterable[PassedOver]) -> dict[str, str]:
    """For the plan, which has the header's lines already."""
    named = describe(lines for lines in passed_over if lines.kind != LONG_HEADER and lines.last != LAST_LINE)
    return {"passed over": named} if named else {}


def _lines(runs: list[list[int]]) -> str:
    named = ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in runs[:_RUNS_NAMED])
    more = sum(last - first + 1 for first, last in runs[_RUNS_NAMED:])
    return f"line{'s' * (not named.isdecimal())} {named}" + f" and {more:,} more" * bool(more)
