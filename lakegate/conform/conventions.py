"""How one sender writes dates and numbers. One sender's 13/04/2024 says nothing of another's 04/05/2024."""

from collections.abc import Iterable, Iterator, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from lakegate.conform.arrow_types import map_leaves, simplify
from lakegate.conform.column import Values
from lakegate.conform.spellings import matches, without_nulls
from lakegate.sources.opening import Sample

Conventions = Mapping[str, str]
"""A `date_order` and a `decimal_mark`, as far as they are known."""

_DATE = r"^(\s*)([0-9]{1,2})([-/.])([0-9]{1,2})([-/.][0-9]{2})"
_NUMBER = r"^[^\pL0-9]{0,4}[0-9][0-9.,' \x{a0}\x{202f}]*[^\pL0-9]{0,4}$"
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
_USUAL_SHARE = 0.9


def conventions_in(samples: Iterable[Sample]) -> dict[str, str]:
    """Those that some of the files' dates or numbers show, and that none contradicts."""
    shown = set()
    for cells in (cells for sample in samples for cells in _texts(sample.table)):
        is_dates, is_numbers = (matches(cells[:100], pattern).true_count for pattern in (_DATE, _NUMBER))
        least = max(1, _USUAL_SHARE * len(cells[:100]))
        setting = "date_order" if is_dates >= least else "decimal_mark" if is_numbers >= least else None
        shown |= {one for one, pattern in _EVIDENCE.items() if one[0] == setting and matches(cells, pattern).true_count}
    settings = [setting for setting, _ in shown]
    return {setting: value for setting, value in sorted(shown) if settings.count(setting) == 1}


def _texts(table: pa.Table) -> Iterator[pa.Array]:
    """The text of each column and nested field that has a date's or a number's sign between digits."""
    leaves: list[pa.Array] = []

    def note(leaf: pa.Array) -> pa.Array:
        leaves.append(leaf)
        return leaf

    for column in table.columns:
        map_leaves(simplify(column.combine_chunks()), note, map_keys=False)
    texts = (leaf for leaf in leaves if pa.types.is_string(leaf.type) and matches(leaf, "[0-9][-/.,][0-9]").true_count)
    return (without_nulls(text)[0].drop_null() for text in texts)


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
