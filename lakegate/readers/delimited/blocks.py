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

Integers = NDArray[np.int64]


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

    def cells(self, index: int) -> list[str]:
        text = self.text[self.offsets[index] : self.offsets[index + 1]]
        record = self.irregular.get(index) or grammar_of(self.dialect).record(text, 0, is_last=True)
        return record.cells if record else []

    def starting_with(self, prefixes: tuple[bytes, ...]) -> set[int]:
        """The indices of such records. Most are ruled out by one look at their first byte."""
        codes, starts = np.frombuffer(self.text, np.uint8), self.offsets[:-1]
        found: set[int] = set()
        candidates = np.flatnonzero(_first_bytes(prefixes)[codes[starts]])
        for prefix in prefixes if len(candidates) else ():
            own = candidates
            for place, code in enumerate(prefix):
                if not len(own := own[codes.take(starts[own] + place, mode="clip") == code]):
                    break
            found.update(own.tolist())
        return found


@lru_cache(maxsize=64)
def _first_bytes(prefixes: tuple[bytes, ...]) -> NDArray[np.bool_]:
    return np.isin(np.arange(256), [prefix[0] for prefix in prefixes])


def line_bounds(text: bytes) -> Integers:
    """Where each line starts, and then the text's length. LF, CRLF and CR all end a line, as they do for pyarrow."""
    codes = np.frombuffer(text, np.uint8)
    ends = np.flatnonzero(codes == ord("\n"))
    if b"\r" in text:
        returns = np.flatnonzero(codes == ord("\r"))
        if len(lone_returns := returns[codes.take(returns + 1, mode="clip") != ord("\n")]):
            ends = np.union1d(ends, lone_returns)
    is_cut_short = bool(text) and text[-1] not in b"\r\n"
    bounds = np.empty(len(ends) + 1 + is_cut_short, np.int64)
    bounds[0], bounds[-1] = 0, len(text)
    np.add(ends, 1, out=bounds[1 : len(ends) + 1])
    return bounds


def find_records(text: bytes, first_line: int, dialect: Dialect, is_last: bool) -> Block:
    """The text must start with a record and end with a line. Its last record is left out if it may go on."""
    starts = line_bounds(text)
    marks = [mark for mark in dialect.marks if mark in text]
    if not marks:
        return Block(text, dialect, starts, np.arange(first_line, first_line + len(starts)), has_marks=False)
    is_usual = marks == [dialect.quote.encode()] and dialect.is_strict
    if is_usual and (lines := _by_quote_parity(text, starts, dialect, is_last)) is not None:
        return Block(text, dialect, starts[lines], lines + first_line)
    import pyarrow.compute as pc  # slow to import, and most files never come here

    texts = pa.Array.from_buffers(pa.large_binary(), len(starts) - 1, [None, pa.py_buffer(starts), pa.py_buffer(text)])
    if is_usual:
        grammar = grammar_of(dialect)
        suspect = pc.invert(pc.match_substring_regex(texts, grammar.plain_line))
        suspect = pc.or_(suspect, pc.match_substring_regex(texts, grammar.late_quote))
    else:
        suspect = pc.match_substring_regex(texts, "|".join(f"\\x{mark.hex()}" for mark in marks))
    lines, irregular = _one_by_one(text, starts, pc.indices_nonzero(suspect).to_pylist(), dialect, is_last)
    return Block(text, dialect, starts[lines], lines + first_line, irregular)


def _by_quote_parity(text: bytes, line_starts: Integers, dialect: Dialect, is_last: bool) -> Integers | None:
    """Where every quote opens a cell, closes one or is doubled, a record starts after each even number of them."""
    quotes = _bits(text, dialect.quote)
    inside = _running_parity(quotes)
    if is_last and inside[-1] >> 63:
        return None
    edges = quotes | _bits(text, dialect.separator) | _bits(text, "\n") | _bits(text, "\r")
    edges[-1] |= np.uint64(1 << len(text) % 64)
    follows_edge = edges << 1 | np.append(np.uint64(1), edges[:-1] >> 63)
    precedes_edge = edges >> 1 | np.append(edges[1:] << 63, np.uint64(0))
    if (quotes & ~(inside & follows_edge | ~inside & precedes_edge)).any():
        return None
    last_bytes = line_starts[1:] - 1
    ends_inside = inside.view(np.uint8)[last_bytes >> 3] >> (last_bytes & 7).astype(np.uint8) & 1
    return np.flatnonzero(np.append(True, ends_inside == 0))


def _bits(text: bytes, mark: str) -> NDArray[np.uint64]:
    """A bit for each byte, set where it is the mark, and at least one to spare. Its cost is the same for any text."""
    words = np.zeros(len(text) // 64 + 1, np.uint64)
    if mark.encode() in text:
        packed = np.packbits(np.frombuffer(text, np.uint8) == ord(mark), bitorder="little")
        words.view(np.uint8)[: len(packed)] = packed
    return words


def _running_parity(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Each bit says whether an odd number of bits is set up to it: within each word, and then across them."""
    parity = bits.copy()
    for shift in (1, 2, 4, 8, 16, 32):
        parity ^= parity << shift
    parity[1:] ^= -np.bitwise_xor.accumulate(parity[:-1] >> 63)
    return parity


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
