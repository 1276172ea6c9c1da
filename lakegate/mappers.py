"""Small functions for a profile's mappers. Each takes None or blank text for no value, and never guesses at another."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from datetime import date, datetime
from decimal import Decimal
from typing import Any, TypeVar

__all__ = ["child_id", "day", "fields", "filled", "flag", "integer", "moment", "money", "number", "strip", "text"]

Row = TypeVar("Row", bound=Mapping[str, Any])
_AMOUNT = re.compile(r"(\()?([+-])?[$€£]? ?(-)?((?:[0-9]{1,3}(?:,[0-9]{3})+|[0-9]+)(?:\.[0-9]*)?|\.[0-9]+)(?(1)\))")
_FLAGS = dict.fromkeys(("y", "yes", "t", "true", "1"), True) | dict.fromkeys(("n", "no", "f", "false", "0"), False)


def strip(value: Any) -> str | None:
    """A value as text without the white space around it."""
    return None if value is None else str(value).strip() or None


def text(element: Any, path: str = ".") -> str | None:
    """The stripped text of the first XML element at a path, with that of any markup inside it."""
    found = None if element is None else element.find(path)
    return None if found is None else strip("".join(found.itertext()) if len(found) else found.text)


def fields(element: Any) -> dict[str, str]:
    """The stripped text of an XML element's children by tag, for those that begin with some. The first of a tag counts.

    Much quicker than one `text` a field.
    """
    return {
        child.tag: (text(child) or cell) if len(child) else cell
        for child in reversed(element)
        if (raw := child.text) and (cell := raw.strip())
    }


def money(value: Any) -> Decimal | None:
    """An exact amount from such as `$1,200`, `-3.50` or `(40)`, which is negative."""
    if (cell := strip(value)) is None:
        return None
    if isinstance(value, float):
        return Decimal(cell)
    found = _AMOUNT.fullmatch(cell)
    if not found or sum(map(bool, found.groups()[:3])) > 1:
        raise ValueError(f"{cell[:60]!r} is not an amount")
    return Decimal(("-" if found[1] or found[3] or found[2] == "-" else "") + found[4].replace(",", ""))


def number(value: Any) -> float | None:
    """As `money`, for a DOUBLE."""
    return None if (amount := money(value)) is None else float(amount)


def integer(value: Any) -> int | None:
    """As `money`, where there is no fraction."""
    if (amount := money(value)) is None:
        return None
    if amount != int(amount):
        raise ValueError(f"{value!r} is not a whole number")
    return int(amount)


def flag(value: Any) -> bool | None:
    """True or false from Y, N, yes, no, true, false, 1 or 0."""
    if (cell := strip(value)) is not None and cell.lower() not in _FLAGS:
        raise ValueError(f"{cell[:60]!r} is neither yes nor no")
    return None if cell is None else _FLAGS[cell.lower()]


def moment(value: Any, *formats: str) -> datetime | None:
    """By the first of the `strptime` formats that fits; ISO 8601 if there are none."""
    if (cell := strip(value)) is None:
        return None
    for spelling in formats:
        try:
            return datetime.strptime(cell, spelling)
        except ValueError:
            continue
    if formats:
        raise ValueError(f"{cell[:60]!r} is not written as {' or '.join(formats)}")
    return datetime.fromisoformat(cell)


def day(value: Any, *formats: str) -> date | None:
    """The date of a `moment`."""
    return None if (found := moment(value, *formats)) is None else found.date()


def child_id(*parts: Any) -> str:
    """An id that is the same on every run and machine, such as `child_id(filing_id, "activity", position)`."""
    spelled = json.dumps([None if part is None else str(part) for part in parts])
    return hashlib.sha256(spelled.encode()).hexdigest()[:24]


def filled(rows: Iterable[Row], *keys: str) -> list[Row]:
    """The rows that are no empty placeholders: those with a value under any of the keys, or under any key at all."""
    return [row for row in rows if any(strip(row.get(key)) is not None for key in keys or row)]
