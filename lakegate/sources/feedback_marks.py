"""What a feedback workbook is known by when its sender returns it."""

import re
from collections.abc import Iterable

LEFT_OUT = "(left out for privacy)"
"""Stands in a cell for a masked value."""
_SHEET = re.compile(r"Faults \(([0-9a-f]{8})\)(:\d+)?")


def faults_sheet(refusal_id: str) -> str:
    return f"Faults ({refusal_id})"


def refusal_named_in(sheets: Iterable[str]) -> str:
    """The id of the refusal whose faults one of the sheets lists, or nothing."""
    return next((found[1] for sheet in sheets if (found := _SHEET.fullmatch(sheet))), "")
