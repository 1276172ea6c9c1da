"""A profile's figures as short texts, for the terminal, plots and the data dictionary."""

import json
from typing import Any

from lakegate.onboarding.inspection.profile import ColumnProfile, TableProfile

_CELL_WIDTH = 24


def short(value: Any, width: int = _CELL_WIDTH) -> str:
    if isinstance(value, float):
        text = f"{value:.10g}"
    else:
        text = json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else str(value)
    text = text.replace("\n", "\\n")
    return text if len(text) <= width else f"{text[: width - 1]}…"


def share(rate: float) -> str:
    """Never rounded to none or all."""
    if rate in (0, 1):
        return f"{rate:.0%}"
    return "<0.1%" if rate < 0.001 else ">99.9%" if rate > 0.999 else f"{rate:.1%}"


def value_range(column: ColumnProfile, width: int = _CELL_WIDTH) -> str:
    ends = dict.fromkeys(short(end, width) for end in (column.min, column.max) if end is not None)
    return " to ".join(ends)


def read_as(table: TableProfile) -> str:
    return ", ".join(value if name == "format" else f"{name} {value}" for name, value in table.read_as.items())
