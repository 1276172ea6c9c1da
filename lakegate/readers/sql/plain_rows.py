"""Cuts many rows of an INSERT into literals at once, where all are plain. No value becomes a Python object."""

import re
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lakegate.readers.sql.dialects import Dialect
from lakegate.readers.sql.literals import plain_pattern

_IS_MARK = np.isin(np.arange(256), list(b"(),;'"))


def plain_rows(
    text: bytes, head: bytes, width: int, dialect: Dialect
) -> tuple[list[pa.Array], NDArray[np.int64]] | None:
    """The columns of the whole rows that `text` starts with, and each row's start and end. None if any is not plain."""
    if re.search(rb"[';]", head):  # In a quoted name, these would upset the count of marks.
        return None
    masked = text.replace(b"\\\\", b"..").replace(b"\\'", b"..") if dialect.backslash_escapes else text
    places, marks = _marks(masked)
    # The brackets and commas in the head of a following statement are not those of a row.
    in_heads = np.flatnonzero(marks == ord(";"))[:, None] + np.arange(len(_marks(head)[0]) + 1)
    in_heads = in_heads[in_heads < len(marks)]
    places, marks = np.delete(places, in_heads), np.delete(marks, in_heads)
    closes = np.flatnonzero(marks == ord(")"))
    opens = np.flatnonzero(marks == ord("("))[: len(closes)]
    if not len(closes) or not np.array_equal(opens + width, closes):
        return None
    whole_rows = pa.array([text[: places[closes[-1]] + 1]], pa.binary())
    if not pc.match_substring_regex(whole_rows, _rows_pattern(head, dialect))[0].as_py():
        return None
    buffers = [None, pa.py_buffer((places + 1).astype(np.int32)), pa.py_buffer(text)]
    pieces = pa.Array.from_buffers(pa.string(), len(places) - 1, buffers)
    columns = [pc.ascii_trim(pieces.take(opens + place), " \t\r\n,)").view(pa.binary()) for place in range(width)]
    return columns, np.column_stack((places[opens], places[closes] + 1))


def _marks(text: bytes) -> tuple[NDArray[np.int64], NDArray[np.uint8]]:
    """The brackets, commas and semicolons outside strings, with their positions."""
    codes = np.frombuffer(text, np.uint8)
    places = np.flatnonzero(_IS_MARK[codes])
    marks = codes[places]
    is_quote = marks == ord("'")
    outside = ~(is_quote | np.logical_xor.accumulate(is_quote))
    return places[outside], marks[outside]


@lru_cache(maxsize=64)
def _rows_pattern(head: bytes, dialect: Dialect) -> str:
    """For Arrow's RE2, which neither has nor needs possessive repeats."""
    literal = re.sub(r"(?<=[*+])\+", "", plain_pattern(dialect).decode())
    space, spelled_head = r"[ \t\r\n]*", "".join(f"\\x{code:02x}" for code in head)
    row = rf"\({space}{literal}{space}(?:,{space}{literal}{space})*\)"
    return rf"(?s)\A{row}(?:{space}(?:,|;{space}{spelled_head}){space}{row})*\z"
