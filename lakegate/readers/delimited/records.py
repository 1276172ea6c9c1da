"""Goes through a delimited file's records a block at a time, and finds where they end."""

import re
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from lakegate import limits
from lakegate.errors import UnreadableFile
from lakegate.readers.chunks import CHUNK_BYTES, Chunk
from lakegate.readers.delimited.blocks import Block, find_records
from lakegate.readers.delimited.grammar import grammar_of
from lakegate.readers.delimited.head import Head
from lakegate.readers.delimited.marks import line_bounds
from lakegate.readers.delimited.parsing import parse
from lakegate.readers.delimited.quoting import settled
from lakegate.readers.delimited.text import DAMAGE, TextFile, record_too_long, whole_file
from lakegate.readers.grid.footer import TAIL_ROWS, TailRow, find_footer, may_end_in_footer
from lakegate.readers.passed_over import LAST_LINE, OUTSIDE, PassedOver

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
        if dialect.is_open and dialect.marks_in(text):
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


def with_footer(head: Head, last_line: bytes) -> Head:
    """Only a file whose last line is no plain record is read ahead to find what lies beneath its records."""
    settings = head.source.settings
    if settings.area.last_row:
        return _ending(head, settings.area.last_row + 1, LAST_LINE, OUTSIDE)
    if settings.skip_footer == 0 or (settings.exact and not settings.skip_footer):
        return head
    if settings.skip_footer:
        last = max((row.last_line for row in _last_rows(head)), default=0)
        return _ending(head, max(head.first_line, last - settings.skip_footer + 1), last, OUTSIDE)
    if settings.format == "gff":
        return head if b"\t" in last_line else _with_sequences(head)
    record = grammar_of(head.dialect).record(last_line.decode(errors="replace").encode(), 0, is_last=True)
    is_empty = not last_line or (last_line == b'""' and len(head.shape.headers) > 1)
    if record and not is_empty and not may_end_in_footer(record.cells[settings.area.columns], head.body):
        return head

    def rows_before(line: int) -> Iterator[Chunk]:
        above = _ending(head, line, LAST_LINE, "total")
        return (parse(block, above) for block in _blocks(head))

    footer = find_footer(_last_rows(head), head.body, rows_before)
    notes = replace(head.notes, warnings=head.notes.warnings + footer.warnings)
    return replace(head, left_out=footer.lines, notes=notes)


def _ending(head: Head, first: int, last: int, kind: str) -> Head:
    return replace(head, left_out=(PassedOver(first, last, kind),))


def _blocks(head: Head) -> Iterator[Block]:
    with head.source.path.open("rb") as stream:
        file = whole_file(head.source, stream)
        yield from whole_records(file, file.read, CHUNK_BYTES, head, past_head(file, file.read, head), head.first_line)


def _last_rows(head: Head) -> list[TailRow]:
    rows: list[TailRow] = []
    for block in reversed(deque(_blocks(head), maxlen=2)):
        for index in reversed(range(len(block.lines) - 1)):
            if "".join(cells := block.cells(index)[head.source.settings.area.columns]).strip():
                rows.append(TailRow(int(block.lines[index]), int(block.lines[index + 1]) - 1, cells))
            if len(rows) == TAIL_ROWS:
                return rows[::-1]
    return rows[::-1]


def _with_sequences(head: Head) -> Head:
    """A GFF3 file may end in the sequences that its features lie on."""
    for block in _blocks(head):
        if starts := block.starting_with((b"##FASTA", b">")):
            return _ending(head, int(block.lines[min(starts)]), LAST_LINE, "sequences")
    return head
