"""How people write nulls, negatives and units. Each spelling is a row here, which `convert` verifies on every cell."""

import re
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from lakegate.conform.arrow_types import is_number, map_leaves
from lakegate.conform.column import Column, Values
from lakegate.contracts.columns import Negative

UNUSUAL_NULLS = (
    *("\\N", ".", ".."),  # database dumps; SAS, Stata and statistics offices
    *("#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"),  # a spreadsheet's errors
    *("#NV", "#WERT!", "#BEZUG!", "#ZAHL!", "#VALEUR!", "#NOMBRE!", "#N/D", "#¡DIV/0!", "#¡VALOR!", "#VALORE!"),
)
_NULLS = ("", "NA", "N/A", "n/a", "#N/A", "NULL", "null", *UNUSUAL_NULLS)
_AMOUNT = r"([0-9.,][0-9.,'’ \x{a0}\x{202f}\x{2009}]*?)"
_GAP = r"[\s\x{a0}\x{202f}]"
_NEGATIVES: dict[Negative, str] = {
    "brackets": rf"^\({_GAP}*{_AMOUNT}{_GAP}*\)$",
    "trailing-minus": rf"^{_AMOUNT}{_GAP}?[-−]$",
}
_POINT_CURRENCIES = ("$", "US$", "£", "¥", "₹")
_SHARES = ("%", "‰")
# These are units only with a space between them and the number: EUR100 may well be a product's code.
_CURRENCY_WORDS = r"USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|BRL|MXN|ZAR|kr\.?|zł|Kč"
_UNIT = (
    rf"(?P<sign>[A-Z]{{0,2}}\p{{Sc}}|[{''.join(_SHARES)}])"
    rf"|^[-+−(]?(?P<before>{_CURRENCY_WORDS}){_GAP}|{_GAP}(?P<after>{_CURRENCY_WORDS})[-)]?$"
)
_MORE_THAN_A_NUMBER = rf"{_UNIT}|^\(|[-−]$"
_YEAR = r"^\(?(19|20)[0-9]{2}\)?-?$"
_SECTION = r"^[0-9]{1,3}(\.(0|[1-9][0-9]?))?$"
_MOST_SECTIONS = 200


def without_nulls(text: pa.Array, spellings: Sequence[str] = _NULLS) -> tuple[pa.Array, pa.Array]:
    """The text with null for each of the spellings, and the cells that were taken for null."""
    trimmed = pc.utf8_trim_whitespace(text)
    found = pc.is_in(trimmed, pa.array(spellings, pa.string()))
    return (pc.if_else(found, None, text), trimmed.filter(found)) if found.true_count else (text, trimmed[:0])


def with_stated_nulls(values: Values, spellings: Sequence[str]) -> tuple[Values, list[pa.Array]]:
    """The values with null for each of `reader.nulls`, and the cells that were so spelled."""
    if not spellings:
        return values, []
    # -999 also stands for -999.0, and for that number in a typed file.
    whole = [spelling for spelling in spellings if re.fullmatch("-?[0-9]+", spelling)]
    spellings = [*spellings, *(number + zeros for number in whole for zeros in (".0", ".00", ",0", ",00"))]
    nulled = []

    def change(leaf: pa.Array) -> pa.Array:
        if not (pa.types.is_string(leaf.type) or is_number(leaf.type)):
            return leaf
        text, found = without_nulls(leaf.cast(pa.string()), spellings)
        nulled.append(found)
        return pc.if_else(text.is_null(), None, leaf) if is_number(leaf.type) else text

    return Values(map_leaves(values.array, change, map_keys=False), values.kind), nulled


def bare_numbers(text: pa.Array, column: Column) -> pa.Array:
    """The cells without the column's unit, and with a minus in front for a negative. Null where the unit is lacking."""
    negatives = [column.negative] if column.negative else [] if column.guessed else list(_NEGATIVES)
    if not (column.unit or negatives):
        return text
    cells = pc.utf8_trim_whitespace(text)
    if column.unit:
        unit, given = re.escape(column.unit), cells
        either_end = rf"^([-+−(]?){_GAP}*{unit}{_GAP}*(.*)$|^(.*?){_GAP}*{unit}{_GAP}?([-−)]?)$"
        cells = pc.replace_substring_regex(given, either_end, r"\1\2\3\4")
        if is_money(column):  # a spreadsheet's accounting format shows zero as `$ -`
            cells = pc.if_else(pc.and_(pc.equal(cells, "-"), pc.not_equal(given, "-")), "0", cells)
        # Beside $5, a bare 7 may be in another currency, and beside 5% a bare 0.07 may be 7%. Only zero is safe.
        if column.guessed or column.unit in _SHARES:
            cells = pc.if_else(pc.or_(pc.not_equal(cells, given), matches(given, "^0([.,]0+)?$")), cells, None)
    for negative in negatives:
        cells = pc.replace_substring_regex(cells, _NEGATIVES[negative], r"-\1")
    return cells


def is_money(column: Column) -> bool:
    return column.unit not in (None, *_SHARES)


def groups_by_comma(column: Column) -> bool:
    """Whether its way of writing amounts shows that 1,234 is a thousand and more."""
    return column.unit in _POINT_CURRENCIES or (column.negative == "brackets" and not column.unit)


def spelled_as(floor: Column, text: Sequence[pa.Array]) -> Column:
    """The column with the unit and the way of writing negatives that the cells show, where it is free to take them."""
    texts = [cells for cells in map(pc.utf8_trim_whitespace, text) if matches(cells, _MORE_THAN_A_NUMBER).true_count]
    if not texts or floor.key:
        return floor
    new = pa.types.is_null(floor.dtype)
    if (new or floor.settling) and not floor.unit and len(units := pc.extract_regex(texts[0], _UNIT).drop_null()):
        floor = replace(floor, unit="".join(units[0].as_py().values()))
    if floor.negative or not floor.guessed:
        return floor
    cells = bare_numbers(pa.concat_arrays(list(map(pc.utf8_trim_whitespace, text))), floor).drop_null()
    for negative, pattern in _NEGATIVES.items():
        marked = cells.filter(matches(cells, pattern))
        # Brackets also hold footnote numbers, years and, where negatives have a minus, standard errors.
        amounts = floor.unit or matches(marked, "[.,]").true_count
        likely = amounts or ((len(marked) < len(cells) or not new) and matches(marked, _YEAR).false_count)
        if len(marked) and likely and not matches(cells, "^[-−]").true_count:
            return replace(floor, negative=negative)
    return floor


def twins(text: pa.Array) -> tuple[str, ...]:
    """For each fraction, the spellings of the same number with a zero more or less: 1.10 for 1.1, and 1.1 for 1.10."""
    # Only cells that are few and short, with none like 1.05, could be versions or section numbers.
    if matches(text[:200], _SECTION).false_count or len(distinct := pc.unique(text)) > _MOST_SECTIONS:
        return ()
    fractions = distinct.filter(matches(distinct, r"^[0-9]+\.[0-9]+$")).to_pylist()
    return (*(cell + "0" for cell in fractions), *(cell[:-1] for cell in fractions if re.search("[0-9]0$", cell)))


def spelled_twice(text: pa.Array) -> str | None:
    """A cell such as 1.10 that stands beside 1.1, which shows that they are codes and not numbers."""
    padded = text.filter(matches(text, r"^[0-9]+\.[0-9]+0$"))
    both = padded.filter(pc.is_in(pc.utf8_slice_codeunits(padded, 0, -1), text)) if len(padded) else padded
    return both[0].as_py() if len(both) else None


def matches(text: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(text, pattern)
