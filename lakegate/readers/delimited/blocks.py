"""Finds where the records of a piece of delimited text start, and which of them pyarrow would misread.

pyarrow forgives too much: it drops the quotes of `"Big" Joe`, and lets an unclosed quote swallow the rows after it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lakegate.readers.delimited.dialect import Dialect
from lakegate.readers.delimited.grammar import Record, grammar_of
from lakegate.readers.delimited.marks import Bits, Integers, are_sound, bits_of, is_odd_before, line_bounds, line_ends
from lakegate.readers.delimited.text import DAMAGE


@dataclass(frozen=True)
class Block:
    """Whole records. Both arrays have an entry for each record, and a last one for whatever follows."""

    text: bytes
    dialect: Dialect
    offsets: Integers
    lines: Integers
    irregular: Mapping[int, Record] = field(default_factory=dict)
    """The records that had to be read one by one, by their index."""
    rejected: Mapping[int, str] = field(default_factory=dict)
    """The reasons, by index, for those that are rejected whatever their cells are."""
    has_marks: bool = True
    """False if the text has no quote or escape."""

    @property
    def has_quoted_line_breaks(self) -> bool:
        return bool(self.lines[-1] - self.lines[0] >= len(self.lines))

    def record_text(self, index: int) -> str:
        return self.text[self.offsets[index] : self.offsets[index + 1]].decode().rstrip("\r\n")

    def raw(self, line: int) -> str:
        return self.record_text(int(self.lines.searchsorted(line)))

    def text_of(self, indices: Integers) -> bytes:
        """Those records, one after another."""
        taken = _pieces(self.text, self.offsets).take(as_indices(indices))
        return bytes(taken.buffers()[2][: taken.total_values_length])

    def raws(self, indices: Integers) -> pa.Array:
        """The text of each of those records."""
        import pyarrow.compute as pc

        texts = _pieces(self.text, self.offsets).take(as_indices(indices)).cast(pa.string())
        return pc.replace_substring(pc.utf8_rtrim(texts, "\r\n"), DAMAGE, "\ufffd")

    def raws_on(self, lines: Integers) -> pa.Array:
        return self.raws(self.lines.searchsorted(lines))

    def cells(self, index: int) -> list[str]:
        text = self.text[self.offsets[index] : self.offsets[index + 1]]
        record = self.irregular.get(index) or grammar_of(self.dialect).record(text, 0, is_last=True)
        return record.cells if record else []

    def starting_with(self, prefixes: tuple[bytes, ...]) -> set[int]:
        """The indices of such records. Most are ruled out by one look at their first byte."""
        codes, starts = np.frombuffer(self.text, np.uint8), self.offsets[:-1]
        found: set[int] = set()
        candidates = np.flatnonzero(_first_bytes(prefixes).take(codes.take(starts)))
        for prefix in prefixes if len(candidates) else ():
            own = candidates
            for place, code in enumerate(prefix):
                if not len(own := own[codes.take(starts[own] + place, mode="clip") == code]):
                    break
            found.update(own.tolist())
        return found


def as_indices(rows: Integers) -> pa.Array:
    # pyarrow's own conversions import pandas, where it is installed.
    return pa.Array.from_buffers(pa.int64(), len(rows), [None, pa.py_buffer(rows)])


def _pieces(text: bytes, bounds: Integers) -> pa.Array:
    return pa.Array.from_buffers(pa.large_binary(), len(bounds) - 1, [None, pa.py_buffer(bounds), pa.py_buffer(text)])


@lru_cache(maxsize=64)
def _first_bytes(prefixes: tuple[bytes, ...]) -> NDArray[np.bool_]:
    return np.isin(np.arange(256), [prefix[0] for prefix in prefixes])


def find_records(text: bytes, first_line: int, dialect: Dialect, is_last: bool) -> Block:
    """The text must start with a record and end with a line. Its last record is left out if it may go on."""
    starts = line_bounds(text, ends := line_ends(text))
    marks = dialect.marks_in(text)
    if not marks:
        return Block(text, dialect, starts, np.arange(first_line, first_line + len(starts)), has_marks=False)
    is_usual = dialect.is_usual(marks)
    if is_usual and (lines := _by_quote_parity(text, ends, starts, dialect, is_last)) is not None:
        return Block(text, dialect, starts[lines], lines + first_line)
    import pyarrow.compute as pc  # slow to import, and most files never come here

    texts = _pieces(text, starts)
    if is_usual:
        grammar = grammar_of(dialect)
        suspect = pc.invert(pc.match_substring_regex(texts, grammar.plain_line))
        suspect = pc.or_(suspect, pc.match_substring_regex(texts, grammar.late_quote))
    else:
        suspect = pc.match_substring_regex(texts, "|".join(f"\\x{mark.hex()}" for mark in marks))
    lines, irregular = _one_by_one(text, starts, pc.indices_nonzero(suspect).to_pylist(), dialect, is_last)
    return Block(text, dialect, starts[lines], lines + first_line, irregular)


def _by_quote_parity(text: bytes, ends: Bits, starts: Integers, dialect: Dialect, is_last: bool) -> Integers | None:
    """Where the quotes are sound, a record starts after each even number of them."""
    quotes = bits_of(text, dialect.quote)
    if not (dialect.has_sound_quotes or are_sound(text, dialect, quotes, ends)):
        return None
    is_inside = is_odd_before(quotes, starts)
    return None if is_last and is_inside[-1] else np.flatnonzero(~is_inside)


def _one_by_one(
    text: bytes, line_starts: Integers, suspects: list[int], dialect: Dialect, is_last: bool
) -> tuple[Integers, dict[int, Record]]:
    grammar, next_line, by_line = grammar_of(dialect), 0, {}
    starts_record = np.ones(len(line_starts), np.bool_)
    for line in suspects:
        if line < next_line:
            continue
        if (record := grammar.record(text, int(line_starts[line]), is_last)) is None:
            starts_record[line + 1 :] = False
            break
        by_line[line], next_line = record, line + 1
        if record.end > line_starts[next_line]:
            next_line = int(line_starts.searchsorted(record.end))
            starts_record[line + 1 : next_line] = False
    lines = np.flatnonzero(starts_record)
    return lines, dict(zip(lines.searchsorted(list(by_line)).tolist(), by_line.values(), strict=True))
