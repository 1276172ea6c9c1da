"""Finds line ends and quoted stretches with a bit for each byte of a text, so that no text is slow."""

import numpy as np
from numpy.typing import NDArray

from lakegate.readers.delimited.dialect import Dialect

Integers = NDArray[np.int64]
Bits = NDArray[np.uint64]
_CACHED_BYTES = 2**20


def bits_of(text: bytes, mark: str) -> Bits:
    """Set for each byte that is the mark. There is at least one bit to spare."""
    codes, words = np.frombuffer(text, np.uint8), np.zeros(len(text) // 64 + 1, np.uint64)
    for start in range(0, len(text), _CACHED_BYTES) if mark.encode() in text else ():
        packed = np.packbits(codes[start : start + _CACHED_BYTES] == ord(mark), bitorder="little")
        words.view(np.uint8)[start // 8 :][: len(packed)] = packed
    return words


def line_ends(text: bytes) -> Bits:
    """The last byte of each. LF, CRLF and CR all end a line, as they do for pyarrow."""
    feeds = bits_of(text, "\n")
    return feeds | bits_of(text, "\r") & ~_one_earlier(feeds) if b"\r" in text else feeds


def line_bounds(text: bytes, ends: Bits | None = None) -> Integers:
    """Where each line starts, and then the text's length."""
    eights = (line_ends(text) if ends is None else ends).view(np.uint8)
    filled = np.flatnonzero(eights != 0)
    # Unless lines are very short, a byte has one bit set, whose place is the number of bits below it.
    if (np.bitwise_count(own := eights[filled]) == 1).all():
        places = filled * 8 + np.bitwise_count(own - 1)
    else:
        places = np.flatnonzero(np.unpackbits(eights, bitorder="little").view(np.bool_))
    is_cut_short = bool(text) and text[-1] not in b"\r\n"
    return np.concatenate([[0], places + 1, np.full(int(is_cut_short), len(text))])


def are_sound(text: bytes, dialect: Dialect, quotes: Bits, ends: Bits) -> bool:
    """Whether every quote opens a cell, closes one or is doubled. Only the words that have a quote are looked at."""
    edges = quotes | ends | bits_of(text, dialect.separator)
    if b"\r" in text:
        edges |= bits_of(text, "\r")
    edges[-1] |= np.uint64(1 << len(text) % 64)
    edges = np.concatenate([[np.uint64(1 << 63)], edges, [np.uint64(0)]])  # the text starts after an edge
    words = np.flatnonzero(quotes != 0)
    before, own, after = (edges[shift:].take(words) for shift in range(3))
    inside = _running_parity(quotes := quotes.take(words))
    return not (quotes & ~(inside & (own << 1 | before >> 63) | ~inside & (own >> 1 | after << 63))).any()


def is_odd_before(bits: Bits, places: Integers) -> NDArray[np.bool_]:
    """Whether an odd number of bits is set before each place."""
    words, shifts = places >> 6, (places & 63).astype(np.uint64)
    to_word_end = np.bitwise_count(np.bitwise_xor.accumulate(bits).take(words))
    is_odd: NDArray[np.bool_] = ((to_word_end - np.bitwise_count(bits.take(words) >> shifts)) & 1).view(np.bool_)
    return is_odd


def _one_earlier(bits: Bits) -> Bits:
    shifted: Bits = bits >> 1 | np.append(bits[1:] << 63, np.uint64(0))
    return shifted


def _running_parity(bits: Bits) -> Bits:
    """Each bit says whether an odd number of bits is set up to it: within each word, and then across them."""
    parity = bits.copy()
    for shift in (1, 2, 4, 8, 16, 32):
        parity ^= parity << shift
    parity[1:] ^= -np.bitwise_xor.accumulate(parity[:-1] >> 63)
    return parity
