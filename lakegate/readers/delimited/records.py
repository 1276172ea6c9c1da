"""Goes through a delimited file's records a block at a time."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from lakegate import limits
from lakegate.errors import UnreadableFile
from lakegate.readers.delimited.blocks import Block, find_records
from lakegate.readers.delimited.head import Head
from lakegate.readers.delimited.marks import line_bounds
from lakegate.readers.delimited.quoting import settled
from lakegate.readers.delimited.text import DAMAGE, TextFile, record_too_long

Read = Callable[[int], bytes]


def past_head(file: TextFile, read_more: Read, head: Head) -> bytes:
    """Reads a file from its start to its first record, and gives what has been read beyond that."""
    text = read_more(2**16)
    while len(bounds := line_bounds(text)) < head.first_line and not file.exhausted:
        text += read_more(len(text))
    return text[bounds[: head.first_line][-1] :]


def whole_records(file: TextFile, read_more: Read, size: int, head: Head, text: bytes, line: int) -> Iterator[Block]:
    """Blocks that start with a record; one that is cut inside its quotes is carried over to the next."""
    dialect = head.dialect
    while True:
        if not file.exhausted:
            # Doubling keeps the rescans of a very long record in proportion to its length.
            text += read_more(max(size, len(text)))
        if dialect.is_open and any(mark in text for mark in dialect.marks):
            dialect = settled(head.source, dialect)
        block = find_records(text, line, dialect, file.exhausted)
        if len(text) > limits.MAX_RECORD_BYTES:
            for first in block.lines[np.diff(block.offsets, append=len(text)) > limits.MAX_RECORD_BYTES]:
                raise record_too_long(file.source, f"The record on line {first}")
        if len(block.offsets) > 1 or file.exhausted:
            yield _with_damage(file, block) if file.is_damaged else block
        if file.exhausted:
            return
        text, line = text[block.offsets[-1] :], int(block.lines[-1])


def _with_damage(file: TextFile, block: Block) -> Block:
    places = [found.start() for found in re.finditer(DAMAGE.encode(), block.text[: block.offsets[-1]])]
    indices, codec = (block.offsets.searchsorted(places, side="right") - 1).tolist(), file.encoding.name
    if indices and file.encoding.is_guessed:
        raise UnreadableFile(
            file.source.name,
            f"It mixes encodings, or is damaged: line {block.lines[indices[0]]} is not {codec}, as other lines are. "
            f"Save it in one encoding, or set `reader: encoding: {codec}` to reject the lines that do not decode.",
        )
    reason = f"bytes that are not {codec}; set `reader: encoding` if that is the wrong one"
    return replace(block, rejected=dict.fromkeys(indices, reason))
