"""Gives each cell of an .xlsx sheet its address, which a writer may leave out or put after other attributes."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lakegate.contracts.reader_settings import column_number
from lakegate.readers.encoding import has_match

_Numbers = NDArray[np.int64]
_LONGEST = 12
"""More letters or digits than any sheet within the limits has."""
_IRREGULAR_CELL = r'[<:]c[\t-\r >/](?:(?:r(?:="?)?)?$|[^r]|r[^=]|r=[^"]|r="[^A-Z])'
"""The start of a cell that does not go on as `r="A` does."""
_ROW_OR_CELL = re.compile(rb"<(?:\w+:)?(row|c)(?=[\s>/])([^>]*)>")
_ADDRESS = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]*)(\d+)["']""")


@lru_cache(maxsize=2**14)
def column_letters(number: int) -> str:
    """A for 1, AA for 27."""
    return column_letters((number - 1) // 26) + chr(ord("A") + (number - 1) % 26) if number else ""


def with_addresses(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """The sheet's markup, in which every cell begins as `<c r="B7"` does."""
    row = column = 0

    def addressed(tag: re.Match[bytes]) -> bytes:
        nonlocal row, column
        stated = _ADDRESS.search(tag[2])
        if tag[1] == b"row":
            row, column = int(stated[2]) if stated else row + 1, 0
            return tag[0]
        column = column_number(stated[1].decode().upper()) if stated else column + 1
        others = re.sub(rb"\s+", b" ", _ADDRESS.sub(b"", tag[2]))
        return b'<c r="%b%d"%b>' % (column_letters(column).encode(), int(stated[2]) if stated else row, others)

    for block in blocks:
        if has_match(block, _IRREGULAR_CELL):
            yield _ROW_OR_CELL.sub(addressed, block)
        else:  # only its last rows matter, for the next block to count on from
            last_numbered = block.rfind(b"<", 0, block.rfind(b'row r="') + 1)
            _ROW_OR_CELL.sub(addressed, block[max(last_numbered, 0) :])
            yield block


def filled_cells(block: bytes) -> tuple[list[int], list[int]]:
    """The rows and the columns, from 1, of the cells that are not empty in a block of `with_addresses`."""
    codes = np.frombuffer(block + b">" + bytes(2 * _LONGEST), np.uint8)
    places = np.flatnonzero(codes == ord("r")) + 3
    is_cell = codes.take(places) - ord("A") < 26
    for offset, sign in zip((-4, -2, -1), b' ="', strict=True):
        is_cell &= codes.take(places + offset) == sign
    places = places[is_cell]
    ends = (all_ends := np.flatnonzero(codes == ord(">")))[all_ends.searchsorted(places)]
    places = places[(codes[ends - 1] != ord("/")) & ((codes[ends + 1] != ord("<")) | (codes[ends + 2] != ord("/")))]
    columns, places = _numerals(codes, places, "A", 26, 1)
    rows, after = _numerals(codes, places, "0", 10, 0)
    is_address = after > places
    return _distinct(rows[is_address]), _distinct(columns[is_address])


def _numerals(
    codes: NDArray[np.uint8], places: _Numbers, first_sign: str, base: int, least: int
) -> tuple[_Numbers, _Numbers]:
    """The numbers that are written at these places, and the places after them."""
    numbers = np.zeros(len(places), np.int64)
    for _ in range(_LONGEST):
        digits = codes.take(places) - ord(first_sign)
        if not (goes_on := digits < base).any():
            break
        numbers, places = np.where(goes_on, numbers * base + digits + least, numbers), places + goes_on
    return numbers, places


def _distinct(numbers: _Numbers) -> list[int]:
    found: list[int] = pa.array(numbers).unique().to_pylist()
    return found
