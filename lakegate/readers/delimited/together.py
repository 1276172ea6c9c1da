"""Parses small files as one text, since numpy and pyarrow are slow to start. Only plain records are read so."""

from collections.abc import Hashable, Sequence
from functools import partial
from itertools import accumulate, pairwise

from lakegate.errors import UnreadableFile
from lakegate.readers.chunks import Chunk
from lakegate.readers.delimited.blocks import Block, find_records
from lakegate.readers.delimited.head import Head
from lakegate.readers.delimited.parsing import parse


def likeness(head: Head) -> Hashable:
    """Equal for files that can be parsed together."""
    return head.dialect, head.shape, head.suspects, bool(head.left_out)


def parse_together(heads: Sequence[Head], texts: Sequence[bytes]) -> list[Chunk] | None:
    """A chunk for each file's text below its head. None if some line needs its own file's judgement."""
    head = heads[0]
    # An LF after a final CR is no new line, and keeps the next text's leading LF from joining it.
    texts = [text + b"\n" * (text[-1:] not in (b"", b"\n")) for text in texts]
    text, ends = b"".join(texts), list(accumulate(map(len, texts), initial=0))
    if len(heads) == 1 or head.left_out or (head.dialect.is_open and any(mark in text for mark in head.dialect.marks)):
        return None
    block = find_records(text, 0, head.dialect, is_last=True)
    firsts = block.offsets.searchsorted(ends)
    if block.irregular or (block.offsets[firsts] != ends).any() or block.starting_with(head.suspects):
        return None
    try:
        whole = parse(block, head)
    except UnreadableFile:  # it must name its own file and line
        return None
    has_spare_values = head.shape.ends_in_separator and whole.table.num_columns == len(head.shape.headers)
    if len(whole.lines) < len(block.lines) - 1 or whole.notes.warnings or has_spare_values:
        return None
    shifts = [own.first_line - int(block.lines[first]) for own, first in zip(heads, firsts, strict=False)]
    return [
        Chunk(whole.table[first:end], block.lines[first:end] + shift, raw=partial(_raw, block, shift))
        for (first, end), shift in zip(pairwise(firsts.tolist()), shifts, strict=True)
    ]


def _raw(block: Block, shift: int, line: int) -> str:
    return block.raw(line - shift)
