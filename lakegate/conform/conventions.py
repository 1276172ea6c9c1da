"""How one sender writes dates and numbers. One sender's 13/04/2024 says nothing of another's 04/05/2024."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from lakegate.conform.arrow_types import map_leaves, simplify
from lakegate.conform.column import Values
from lakegate.conform.spellings import matches
from lakegate.sources.opening import Sample

Conventions = Mapping[str, str]
"""A `date_order` and a `decimal_mark`, as far as they are known."""

_DATE = r"^(\s*)([0-9]{1,2})([-/.])([0-9]{1,2})([-/.][0-9]{2})"
_NUMBER = "^[^\\pL0-9]{0,4}[0-9][0-9.,' \xa0\u202f]*[^\\pL0-9]{0,4}$"
_PAST_TWELVE = "(1[3-9]|2[0-9]|3[01])"
_DECIMALS = (
    r"[0-9]{0}([0-9]{{1,2}}|[0-9]{{4,}})[^0-9.,]*$|{1}[0-9]{{3}}({0}|{1}[0-9]{{3}})|(^|[^0-9.,])0{0}|[0-9]{{4}}{0}"
)
_EVIDENCE = {
    ("date_order", "day-first"): rf"^\s*{_PAST_TWELVE}[-/.]",
    ("date_order", "month-first"): rf"^\s*[0-9]+[-/.]{_PAST_TWELVE}[-/.]",
    ("decimal_mark", "."): _DECIMALS.format(r"\.", ","),
    ("decimal_mark", ","): _DECIMALS.format(",", r"\."),
}
_KINDS = {"date_order": re.compile(_DATE), "decimal_mark": re.compile(_NUMBER.replace(r"\pL", r"\w"))}
_USUAL_SHARE, _FIRST_CELLS = 0.9, 30


def shown_in(sample: Sample) -> list[tuple[str, str]]:
    """Each setting with a value that some cell needs. A column's first cells tell whether it has dates or numbers."""
    shown: set[tuple[str, str]] = set()
    for cells in _texts(sample.table):
        first = [cell for cell in cells[:_FIRST_CELLS].to_pylist() if any(map(str.isdigit, cell))]
        least = max(1, _USUAL_SHARE * len(first))
        kinds = (kind for kind, pattern in _KINDS.items() if sum(bool(pattern.match(one)) for one in first) >= least)
        if (setting := next(kinds, None)) and (setting == "date_order" or matches(cells, "[.,]").true_count):
            wanted = ((one, pattern) for one, pattern in _EVIDENCE.items() if one[0] == setting)
            shown |= {one for one, pattern in wanted if matches(cells, pattern).true_count}
    return sorted(shown)


def conventions_in(shown: Iterable[Sequence[str]]) -> dict[str, str]:
    """Those that some of a sender's dates or numbers show, and that none contradicts."""
    found = sorted({(setting, value) for setting, value in shown})
    settings = [setting for setting, _ in found]
    return {setting: value for setting, value in found if settings.count(setting) == 1}


def _texts(table: pa.Table) -> Iterator[pa.Array]:
    """The text of each column and nested field."""
    leaves: list[pa.Array] = []

    def note(leaf: pa.Array) -> pa.Array:
        leaves.append(leaf)
        return leaf

    for column in table.columns:
        map_leaves(simplify(column.combine_chunks()), note, map_keys=False)
    return (leaf.drop_null() if leaf.null_count else leaf for leaf in leaves if pa.types.is_string(leaf.type))


def respelled(values: Values, theirs: Conventions, wanted: Mapping[str, str | None]) -> Values:
    """As they would be written under other conventions, so that one guess can be made from all senders' values."""
    differing = {setting for setting, value in theirs.items() if wanted[setting] not in (None, value)}

    def respell(text: pa.Array) -> pa.Array:
        if not pa.types.is_string(text.type):
            return text
        if "date_order" in differing:
            text = pc.replace_substring_regex(text, _DATE, r"\1\4\3\2\5")
        if "decimal_mark" in differing:
            swapped = text
            for old, new in ((",", "\0"), (".", ","), ("\0", ".")):
                swapped = pc.replace_substring(swapped, old, new)
            text = pc.if_else(pc.and_not(matches(text, _NUMBER), matches(text, _DATE)), swapped, text)
        return text

    return Values(map_leaves(values.array, respell, map_keys=False), values.kind) if differing else values
