"""Values that load as they are, but that a person should look at: likely mistakes, and personal data to mask."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakegate.conform.arrow_types import as_text, map_leaves
from lakegate.conform.column import Column, Values
from lakegate.conform.convert import convert
from lakegate.conform.guess import guess
from lakegate.gates.results import counted
from lakegate.readers.chunks import Kind
from lakegate.readers.numerals import NUMBER

_RARE = 0.02
_MOSTLY = 0.8
_PROBED_VALUES = 500
_NULL_LIKE = r"(?i)^\s*(na|n/a|n\.a\.|#n/a|nan|null|\(null\)|none|nil|missing|-+|\?+|\.|\\N)?\s*$"
_TEXT_MARKS = {
    "odd nulls: {} may stand for no value, and will be loaded as text": _NULL_LIKE,
    "encoding: {} may have been decoded wrongly, here or before the file was saved": (
        r"\x{fffd}|[\x{c2}\x{c3}][\x{80}-\x{bf}]|\x{e2}\x{20ac}"
    ),
    "padding: {} with spaces at either end, which are kept": r"^\s+\S|\S\s+$",
}
_ANY_MARK = "|".join(f"(?:{pattern})" for pattern in _TEXT_MARKS.values())
_UNDECIDED = {
    "date_order": "ambiguous dates: they could be day-first or month-first, so they stay text until the contract "
    "gives the column a type and a date_order",
    "decimal_mark": "ambiguous numbers: their commas could mark thousands or decimals, so they stay text until the "
    "contract gives the column a type and a decimal_mark",
}
_NUMBER_STAND_INS = (-99, -999, -9999, -99999, -999999, 999, 9999, 99999, 999999, 9999999, 99999999)
_DATE_STAND_INS = ("0001-01-01", "1753-01-01", "1899-12-30", "1900-01-01", "1970-01-01", "9999-12-31")
# The parsers are slow to say no, so they are asked only about text that could be theirs.
_LOOKS = {"numbers": rf"^\s*{NUMBER}\s*$", "dates": r"[0-9].*[-/. ].*[0-9]{2}"}
_READINGS = (
    ("numbers", Column("", pa.float64(), guessed=False)),
    ("numbers", Column("", pa.float64(), guessed=False, decimal_mark=",")),
    ("dates", Column("", pa.timestamp("us"), guessed=False, date_order="day-first")),
    ("dates", Column("", pa.timestamp("us"), guessed=False, date_order="month-first")),
)
_PROBED_FOR_PERSONAL_DATA = 200
_EMAIL = re.compile(r"(.*<)?[^@\s<>/:]+@[^@\s<>/:]+\.[^\W\d_]{2,}>?")
# A country code, an area code in brackets or with its zero, or the North American groups.
_PHONE = re.compile(
    r"(\+|00)[1-9][0-9 ()./-]+"
    r"|\([0-9]{2,5}\)[0-9 .-]+|0[0-9]{1,4}([ /-][0-9]{2,}){1,4}"
    r"|([0-9]{3}[ .-]){2}[0-9]{4}"
)
_PHONE_NAME = re.compile(r"phone|(^|_)(tel|telefon|mobile|cell|fax|msisdn)(_|$)")


@dataclass
class _Matches:
    count: int = 0
    examples: list[str] = field(default_factory=list)

    def add(self, values: pa.Array, counts: pa.Array, chosen: pa.Array) -> None:
        if chosen.true_count:
            self.count += pc.sum(counts.filter(chosen)).as_py()
            found = values.filter(chosen)
            self.examples = sorted([*self.examples, *found.take(pc.bottom_k_unstable(found, 3)).to_pylist()])[:3]

    def __str__(self) -> str:
        return f"{counted(self.count, 'value')} ({', '.join(repr(example[:30]) for example in self.examples)})"


class AnomalyFinder:
    """Looks through a column's distinct values and their counts, a batch at a time."""

    def __init__(self, column: Column, head: pa.Array) -> None:
        self._is_text = pa.types.is_string(head.type)
        open_text = self._is_text and column.guessed
        # Once a contract calls the column text, a load no longer asks what else it could be.
        afresh = guess(Column("", pa.null()), [Values(head, Kind.CELLS)]) if open_text else column
        self.undecided = column.undecided or afresh.undecided
        self._reading = _likely_reading(head) if open_text and not self.undecided else None
        self._marks = {message: _Matches() for message in _TEXT_MARKS}
        self._strays = _Matches()
        self._stand_ins: Counter[Any] = Counter()
        self._ordinary: list[float] = []

    def add(self, values: pa.Array, counts: pa.Array) -> None:
        if self._is_text and pc.match_substring_regex(values, _ANY_MARK).true_count:
            for message, pattern in _TEXT_MARKS.items():
                self._marks[message].add(values, counts, pc.match_substring_regex(values, pattern))
        if self._reading and (misfits := convert(Values(values, Kind.CELLS), self._reading[1]).misfits) is not None:
            self._strays.add(values, counts, misfits)
        if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
            self._add_numbers(values.to_numpy(), counts.to_numpy())

    def _add_numbers(self, numbers: np.ndarray, counts: np.ndarray) -> None:
        least, greatest = _ends(numbers)
        # Many values come in order, so most batches have no stand-in between their ends.
        if possible := [number for number in _NUMBER_STAND_INS if least <= number <= greatest]:
            suspect = np.isin(numbers, possible)
            self._stand_ins.update(dict(zip(numbers[suspect].tolist(), counts[suspect].tolist(), strict=True)))
            least, greatest = _ends(numbers[~suspect])
        self._ordinary.append(max(-least, greatest))

    def found(self, rows: int, nulls: int, least: Any, greatest: Any) -> Iterator[str]:
        if 0 < nulls == rows:
            yield "odd nulls: it has no value in any row"
        elif 0 < nulls <= _RARE * rows:
            yield f"odd nulls: only {nulls:,} of {counted(rows, 'row')} are null"
        if self.undecided:
            yield _UNDECIDED[self.undecided]
        if self._reading and 0 < self._strays.count <= (1 - _MOSTLY) * (rows - nulls) + 1:
            yield f"mixed types: it holds {self._reading[0]} but for {self._strays}, so it is text"
        yield from (message.format(counts) for message, counts in self._marks.items() if counts.count)
        for number, count in sorted(self._stand_ins.items()):
            if abs(number) > 2 * max(self._ordinary) > 0:
                yield f"odd nulls: {number:.0f}, in {counted(count, 'row')}, is far from the rest and may mean no value"
        for end in dict.fromkeys((least, greatest)):
            if isinstance(end, date) and end.isoformat()[:10] in _DATE_STAND_INS:
                yield f"odd nulls: {end.isoformat()[:10]} often stands for no date"


def _ends(numbers: np.ndarray) -> tuple[float, float]:
    """The least and the greatest, leaving out NaN. Both are zero if there is none."""
    least, greatest = (float(end.reduce(numbers)) if len(numbers) else 0.0 for end in (np.fmin, np.fmax))
    return (least, greatest) if least <= greatest else (0.0, 0.0)


def _likely_reading(head: pa.Array) -> tuple[str, Column] | None:
    """The type that most of a text column's first values have, by the engine's own parsers."""
    probe = as_text(head.drop_null()[:_PROBED_VALUES])
    for noun, column in _READINGS:
        if pc.match_substring_regex(probe, _LOOKS[noun]).true_count <= len(probe) / 2:
            continue
        if convert(Values(probe, Kind.CELLS), column).array.null_count < len(probe) / 2:
            return noun, column
    return None


def personal_data(name: str, head: pa.Array) -> str | None:
    """What most of the column's first values look like, or those of one of its nested fields."""
    found: list[str] = []

    def look(leaf: pa.Array) -> pa.Array:
        if pa.types.is_string(leaf.type) or pa.types.is_integer(leaf.type) or pa.types.is_decimal(leaf.type):
            probed = as_text(leaf.drop_null()[:_PROBED_FOR_PERSONAL_DATA]).to_pylist()
            cells = [cell.strip() for cell in probed if len(cell) < 200]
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
