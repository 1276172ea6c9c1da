"""Recognises the row of units beneath a header."""

import re
from collections.abc import Sequence

from lakegate.readers.grid.evidence import Row, is_missing, stands_for_a_value, usual_kind, value_kind, values_at

_SYMBOL = re.compile(
    r"[kMGTcdhmnpuµμ]?(?:[mgslLAVWJNKTSB]|Pa|Hz|Wh|VA|Ah|eV|mol|M|bar|rad|Ohm|Ω|cal|Bq|Sv|Gy|lx|t)"
    r"|(?i:[%‰°#$€£¥]|[°º] ?[cfknesw]|deg(?:rees?)?[ _]?[cfknesw]?|celsius|kelvin|pct|percent|per ?cent|pp[mbt]v?"
    r"|sec(?:ond)?s?|min(?:ute)?s?|h(?:rs?|ours?)?|d(?:ays?)?|weeks?|months?|y(?:rs?|ears?)?|in|ft|mi|lbs?|oz|gal|ha"
    r"|mph|kph|kts?|knots|rpm|bpm|psi|atm|mmhg|torr|db[am]?|ntu|psu|cfs|au|a\.u\.|volts|amps|watts|met(?:er|re)s"
    r"|tonnes|tons|lit(?:er|re)s|counts?|number|pcs|units|persons|thousands?|millions?|'?000s?|usd|eur|gbp|chf|jpy"
    r"|c|f|rn|ts|utc|gmt|index|ratio|unitless|int|integer|float|double|real|numeric|decimal|datetime|timestamp)"
)
_FORMAT = re.compile(r"(?:yy|mm|dd|hh|ss|[-/:. T])+", re.IGNORECASE)
_RDB_FORMAT = re.compile(r"\d+[sdn]")
"""The width and type of a column, as the US Geological Survey writes them beneath a header."""
_BRACKETED = re.compile(r"\[[^\]]*\]|\([^)]*\)")
_JOINTS = re.compile(r"[/·*^ ]+|(?<=[a-zA-Z])[-⁻]?[1-3¹²³]|\bper\b")
_OF_TEXT = re.compile(r"(?i:units?|einheit|unité|unidad|text|string|str|char|categorical|none|id):?")


def is_units(row: Row, beneath: Sequence[Row]) -> bool:
    """Whether a row has units above the numbers, and nothing that a record would have above the texts."""
    if len(set(row)) > 1 and all(map(_RDB_FORMAT.fullmatch, row)):
        return True
    over_values: list[str] = []
    over_texts: list[str] = []
    for position, cell in enumerate(map(str.strip, row)):
        if not is_missing(cell):
            column = values_at(position, beneath)
            if cell in column and not value_kind(cell):
                return False
            (over_values if usual_kind(column) else over_texts).append(cell)
    if not all(_OF_TEXT.fullmatch(cell) or _is_bracketed(cell) for cell in over_texts):
        return False
    units = [cell for cell in over_values if _is_unit(cell)]
    others = [cell for cell in over_values if not _is_unit(cell) and not _OF_TEXT.fullmatch(cell) and cell != "1"]
    # No list has every unit, so half is enough.
    is_record = any(value_kind(cell) or stands_for_a_value(cell) for cell in others)
    return not is_record and len(units) >= len(others) and not all(map(stands_for_a_value, units))


def bare(unit: str) -> str:
    return unit[1:-1].strip() if _is_bracketed(unit) else unit


def _is_bracketed(cell: str) -> bool:
    """`(1,234)` is an amount, and `[x]` a statistician's mark for a missing one."""
    inner = cell[1:-1]
    return cell == "[1]" or bool(_BRACKETED.fullmatch(cell) and not value_kind(inner) and inner not in ("x", "c", "D"))


def _is_unit(cell: str) -> bool:
    if _is_bracketed(cell):
        return is_missing(cell[1:-1]) or not stands_for_a_value(cell[1:-1]) or cell[1:-1] in ("C", "t", "T", "#")
    parts = [part for part in _JOINTS.split(cell.removeprefix("1/")) if part] if len(cell) < 40 else []
    is_symbols = bool(parts) and all(map(_SYMBOL.fullmatch, parts[:2] if "/" in cell else parts))
    return is_symbols or bool(_SYMBOL.fullmatch(cell) or _FORMAT.fullmatch(cell)) or cell.lower() in ("date", "time")
