"""Finds where a text column writes one value in several ways. Where two could differ in meaning, it finds nothing."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import accumulate

import pyarrow as pa
import pyarrow.compute as pc

_MOST_DISTINCT = 5000
_FEW_ROWS = 50
_LEAST_LETTERS = 4
_LONGEST_NAME = 60
_PROSE = re.compile(r"[!?]|(\S+\s+){6}")
_BETWEEN_WORDS = re.compile(r"[\s_.,'’()]+|(?<=\w)[-–](?=\w)|(?<=\s)[-–](?=\s+\w)")
_CASE_OF_A_CODE = re.compile(r"[a-z][A-Z](?![a-z]{2})|[A-Z]{2}[a-z]")  # as in mmHg and MBit, but not in PayPal
# In other scripts a mark makes another letter.
_ACCENT = re.compile(r"(?<=[a-z])[\u0300-\u036f]+")


class TextTally:
    """Takes a column's distinct values with their counts, a batch at a time."""

    def __init__(self) -> None:
        self.padded: str | None = None
        """A value with white space at either end."""
        self._batches: list[tuple[pa.Array, pa.Array]] = []
        self._distinct = 0

    def add(self, values: pa.Array, counts: pa.Array) -> None:
        trimmed = pc.utf8_trim_whitespace(values)
        if len(padded := values.filter(pc.not_equal(trimmed, values))):
            self.padded = max(self.padded or "", pc.max(padded).as_py())
        self._distinct += len(values)
        self._batches = [*self._batches, (trimmed, counts)] if self._distinct <= _MOST_DISTINCT else []

    def counts(self) -> Counter[str]:
        """Of the trimmed values. It is empty for a column with too many to compare."""
        found = Counter[str]()
        for values, counts in self._batches:
            for value, count in zip(values.to_pylist(), counts.to_pylist(), strict=True):
                found[value] += count
        return found


def respellings(counts: Mapping[str, int]) -> dict[str, str]:
    """For each rarer spelling of a name, the commonest. Free text and values that seldom repeat have none."""
    if len(counts) > max(_FEW_ROWS, sum(counts.values()) / 2):
        return {}
    if sum(len(value) > _LONGEST_NAME or bool(_PROSE.search(value)) for value in counts) > len(counts) / 10:
        return {}
    words = {value: found for value in counts if (found := _words(value))}
    straight = {_letters(found) for value, found in words.items() if "," not in value}
    groups = defaultdict(list)
    for value in sorted(words):
        before, comma, after = value.partition(",")
        turned = _words(f"{after} {before}") if comma and "," not in after else []  # Korea, South
        if _letters(turned) in straight and _letters(words[value]) not in straight:
            words[value] = turned
        groups[_letters(words[value])].append(value)
    meant: dict[str, str] = {}
    for group in groups.values():
        usual = max(group, key=lambda v: (counts[v], not (v.isupper() or v.islower()), not v.isascii(), -len(v)))
        meant |= {value: usual for value in group if value != usual and _agree(words[value], words[usual])}
    return meant


def _words(value: str) -> list[str]:
    """In lower case. There are none for what may be a code: a short value, or one with a digit or a sign."""
    if len(value) > _LONGEST_NAME or _CASE_OF_A_CODE.search(value) or value.startswith((".", "_", "-", ",")):
        return []
    words = _BETWEEN_WORDS.sub(" ", unicodedata.normalize("NFC", value.lower())).split()
    letters = "".join(words).replace("&", "")
    return words if letters.isalpha() and len(letters) >= _LEAST_LETTERS else []


def _letters(words: list[str]) -> str:
    return _ACCENT.sub("", unicodedata.normalize("NFD", "".join(words)))


def _agree(one: list[str], other: list[str]) -> bool:
    """One may lack the other's accents and breaks. It may not have others, as pêche and péché, or AB-CD and A-BCD."""
    first, second = (set(accumulate(map(len, words))) for words in (one, other))
    spellings = {"".join(one), "".join(other)}
    return (first <= second or second <= first) and (len(spellings) == 1 or _letters(one) in spellings)


def lost_zeros(counts: Mapping[str, int]) -> tuple[str, str] | None:
    """A code without and with its leading zeros, where all are digits and those with a zero have the greatest width."""
    if not all(value.isascii() and value.isdigit() for value in counts):
        return None
    padded = sorted(value for value in counts if value.startswith("0"))
    if set(map(len, padded)) != {max(map(len, counts), default=0)}:
        return None
    return next(((code.lstrip("0"), code) for code in padded if code.lstrip("0") in counts), None)
