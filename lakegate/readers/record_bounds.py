"""Finds where the records of a block of delimited text start, and which of them pyarrow would misread.

pyarrow forgives too much: it drops the quotes of `"Big" Joe`, and lets an unclosed quote swallow the rows after it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lakegate.readers.dialect import Dialect, Record, grammar_of
from lakegate.readers.text_blocks import Offsets, line_bounds, pieces


@dataclass(frozen=True)
class Bounds:
    """The whole records of a block. Both arrays have a last entry for whatever follows the last record."""

    offsets: Offsets
    lines: Offsets
    """Counted from 0 at the start of the block."""
    irregular: Mapping[int, Record] = field(default_factory=dict)
    """The records that had to be read one by one, by their index."""

    @property
    def has_quoted_line_breaks(self) -> bool:
        return bool(self.lines[-1] >= len(self.lines))

    def text(self, block: bytes, index: int) -> str:
        return block[self.offsets[index] : self.offsets[index + 1]].decode().rstrip("\r\n")


def find_bounds(block: bytes, dialect: Dialect, is_last_block: bool) -> Bounds:
    """The block must start with a record and end with a line. Its last record is left out if it may go on."""
    line_starts = line_bounds(block)
    marks = [mark for mark in (dialect.quote, dialect.escape) if mark and mark.encode() in block]
    if not marks:
        return Bounds(line_starts, np.arange(len(line_starts)))
    is_usual = marks == [dialect.quote] and not dialect.padded
    if is_usual and (bounds := _by_quote_parity(block, line_starts, dialect, is_last_block)):
        return bounds
    import pyarrow.compute as pc  # slow to import, and most files never come here

    lines = pieces(block, line_starts, pa.large_binary())
    if is_usual:
        suspect = pc.invert(pc.match_substring_regex(lines, grammar_of(dialect).plain_line))
    else:
        suspect = pc.match_substring_regex(lines, "|".join(f"\\x{ord(mark):02x}" for mark in marks))
    return _one_by_one(block, line_starts, pc.indices_nonzero(suspect).to_pylist(), dialect, is_last_block)


def _by_quote_parity(block: bytes, line_starts: Offsets, dialect: Dialect, is_last_block: bool) -> Bounds | None:
    """Where every quote opens a cell, closes one or is doubled, a record starts after each even number of them."""
    quotes = _bits(block, dialect.quote)
    inside = _running_parity(quotes)
    if is_last_block and inside[-1] >> 63:
        return None
    edges = quotes | _bits(block, dialect.separator) | _bits(block, "\n") | _bits(block, "\r")
    edges[-1] |= np.uint64(1 << len(block) % 64)
    follows_edge = edges << 1 | np.append(np.uint64(1), edges[:-1] >> 63)
    precedes_edge = edges >> 1 | np.append(edges[1:] << 63, np.uint64(0))
    if (quotes & ~(inside & follows_edge | ~inside & precedes_edge)).any():
        return None
    last_bytes = line_starts[1:] - 1
    ends_inside = inside.view(np.uint8)[last_bytes >> 3] >> (last_bytes & 7).astype(np.uint8) & 1
    lines = np.flatnonzero(np.append(True, ends_inside == 0))
    return Bounds(line_starts[lines], lines)


def _bits(block: bytes, mark: str) -> NDArray[np.uint64]:
    """A bit for each byte, set where it is the mark, and at least one to spare. Its cost is the same for any text."""
    words = np.zeros(len(block) // 64 + 1, np.uint64)
    if mark.encode() in block:
        packed = np.packbits(np.frombuffer(block, np.uint8) == ord(mark), bitorder="little")
        words.view(np.uint8)[: len(packed)] = packed
    return words


def _running_parity(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Each bit says whether an odd number of bits is set up to it: within each word, and then across them."""
    parity = bits.copy()
    for shift in (1, 2, 4, 8, 16, 32):
        parity ^= parity << shift
    parity[1:] ^= -np.bitwise_xor.accumulate(parity[:-1] >> 63)
    return parity


def _one_by_one(block: bytes, line_starts: Offsets, suspects: list[int], dialect: Dialect, is_last: bool) -> Bounds:
    grammar, next_line = grammar_of(dialect), 0
    starts_record = np.ones(len(line_starts), np.bool_)
    by_line = {}
    for line in suspects:
        if line < next_line:
            continue
        record = grammar.record(block, int(line_starts[line]), is_last)
        if record is None:
            starts_record[line + 1 :] = False
            break
        by_line[line], next_line = record, line + 1
        if record.end > line_starts[next_line]:
            next_line = int(line_starts.searchsorted(record.end))
            starts_record[line + 1 : next_line] = False
    lines = np.flatnonzero(starts_record)
    indices = lines.searchsorted(list(by_line)).tolist()
    return Bounds(line_starts[lines], lines, dict(zip(indices, by_line.values(), strict=True)))
