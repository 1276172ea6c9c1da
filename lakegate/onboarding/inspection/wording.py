"""A profile's figures as short texts, for the terminal, plots and the data dictionary."""

import json
from typing import Any

from lakegate.onboarding.inspection.profile import ColumnProfile, TableProfile

_CELL_WIDTH = 24
_FEW_VALUES = 8


def short(value: Any, width: int = _CELL_WIDTH) -> str:
    if isinstance(value, float):
        text = f"{value:.10g}"
    else:
        text = json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else str(value)
    text = text.replace("\n", "\\n")
    return text if len(text) <= width else f"{text[: width - 1]}…"


def share(rate: float) -> str:
    """A percentage, which is 0% or 100% only if it is exactly that."""
    if rate in (0, 1):
        return f"{rate:.0%}"
    return "<0.1%" if rate < 0.001 else ">99.9%" if rate > 0.999 else f"{rate:.1%}"


def value_range(column: ColumnProfile, width: int = _CELL_WIDTH) -> str:
    ends = dict.fromkeys(short(end, width) for end in (column.min, column.max) if end is not None)
    return " to ".join(ends)


def typical_values(column: ColumnProfile, width: int = 40) -> str:
    """The range of numbers and dates, all of a few texts, or examples of many."""
    if column.distinct is None or column.type not in ("string", "boolean", "binary"):
        return value_range(column, width)
    if column.distinct <= _FEW_VALUES:
        return "; ".join(short(value, width) for value, _ in column.commonest)
    return "such as " + "; ".join(short(example, width) for example in column.examples)


def read_as(table: TableProfile) -> str:
    return ", ".join(value if name == "format" else f"{name} {value}" for name, value in table.read_as.items())
