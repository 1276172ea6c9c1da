"""Points out columns that look like personal data, so that they can be masked before their first load."""

import re
from collections.abc import Callable

import pyarrow as pa

from lakegate.conform.arrow_types import as_text, map_leaves

_PROBED_VALUES = 200
_EMAIL = re.compile(r"(.*<)?[^@\s<>/:]+@[^@\s<>/:]+\.[^\W\d_]{2,}>?")
# A country code, an area code in brackets or with its zero, or the North American groups.
_PHONE = re.compile(
    r"(\+|00)[1-9][0-9 ()./-]+"
    r"|\([0-9]{2,5}\)[0-9 .-]+|0[0-9]{1,4}([ /-][0-9]{2,}){1,4}"
    r"|([0-9]{3}[ .-]){2}[0-9]{4}"
)
_PHONE_NAME = re.compile(r"phone|(^|_)(tel|telefon|mobile|cell|fax|msisdn)(_|$)")


def personal_data(name: str, head: pa.Array) -> str | None:
    """What most of the column's first values look like, or those of one of its nested fields."""
    found: list[str] = []

    def look(leaf: pa.Array) -> pa.Array:
        if pa.types.is_string(leaf.type) or pa.types.is_integer(leaf.type) or pa.types.is_decimal(leaf.type):
            cells = [cell.strip() for cell in as_text(leaf.drop_null()[:_PROBED_VALUES]).to_pylist() if len(cell) < 200]
            found.extend(kind for kind, test in _KINDS.items() if sum(test(c, name) for c in cells) > len(cells) / 2)
        return leaf

    map_leaves(head, look)
    if not found:
        return None
    return f"personal data: it looks like {found[0]}; `mask: hash` or `mask: drop` keeps them out of the table"


def _is_card(cell: str, _: str) -> bool:
    """By its length, its issuer's first digit, and Luhn's check digit."""
    digits = re.sub("[ -]", "", cell)
    if not re.fullmatch("[2-6][0-9]{12,18}", digits):
        return False
    return sum(sum(divmod(int(digit) * (1 + place % 2), 10)) for place, digit in enumerate(digits[::-1])) % 10 == 0


def _is_phone(cell: str, name: str) -> bool:
    """Bare digits count only under a name that says so."""
    named = _PHONE_NAME.search(name) and re.fullmatch("[0-9 ()./+-]+", cell)
    least = 7 if named else 9  # a date has eight digits
    return bool(named or _PHONE.fullmatch(cell)) and least <= sum(map(str.isdigit, cell)) <= 15


_KINDS: dict[str, Callable[[str, str], bool]] = {
    "e-mail addresses": lambda cell, _: bool(_EMAIL.fullmatch(cell)),
    "card numbers": _is_card,
    "phone numbers": _is_phone,
}
