"""Reads delimited text: CSV, TSV and their kin."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from lakegate import limits
from lakegate.errors import UnreadableFile
from lakegate.readers.chunks import CHUNK_BYTES, Chunk, Input, Notes, Span
from lakegate.readers.delimited_block import Block, parse_block, parse_together
from lakegate.readers.delimited_head import Head, read_head
from lakegate.readers.disguises import refuse_other_formats
from lakegate.readers.encoding import evident_encoding
from lakegate.readers.record_bounds import find_bounds
from lakegate.readers.text_blocks import TextBlocks, line_bounds, record_too_long

_SAMPLE_BYTES = 2**20
_SPLIT_BYTES = 2**20
"""Small enough to stay in the processor's cache."""
_TOTALS = re.compile(r'"?(?:grand )?totals?:?"?[,;|\t]', re.IGNORECASE)


@dataclass(frozen=True)
class _Learned:
    head: Head
    encoding: str | None
    guessed_words: str


@dataclass(frozen=True)
class _Found:
    """A block of a file, with what was known of the file by then."""

    source: Input
    head: Head
    block: Block
    encoding: str
    is_guessed: bool
    failed_encoding: str | None
    is_last: bool

    def parsed(self) -> Chunk:
        try:
            return parse_block(self.block, self.head.dialect, self.head.headers, self.failed_encoding)
        except pa.ArrowInvalid as error:
            problem = f"The text from line {self.block.first_line} on cannot be parsed ({error}). Export it again."
            raise UnreadableFile(self.source.name, problem) from None

    def noted(self, chunk: Chunk, warns_of_quotes: bool = True) -> Chunk:
        warnings = self.head.warnings + (chunk.notes.warnings if warns_of_quotes else ())
        if self.is_last:
            warnings += _totals_row(chunk, self.block)
        if self.is_guessed:
            warnings += (f"It is read as {self.encoding}. If that is garbled, set `reader: encoding`.",)
        return replace(chunk, notes=Notes({"encoding": self.encoding, **self.head.facts}, warnings))


def read(source: Input) -> Iterator[Chunk]:
    """Every chunk has the facts as known so far: an encoding may show itself only in the last."""
    warned_of_quotes = False
    for found in _blocks_of(source):
        chunk = found.parsed()
        yield found.noted(chunk, not warned_of_quotes)
        warned_of_quotes = warned_of_quotes or bool(chunk.notes.warnings)


def read_small(sources: Sequence[Input]) -> Iterator[tuple[int, Chunk]]:
    """Each file is understood on its own; neighbours that turn out alike are parsed at once."""

    def likeness(numbered: tuple[int, _Found]) -> object:
        found = numbered[1]
        return (
            object()
            if found.block.bounds.irregular or found.failed_encoding
            else (found.head.dialect, found.head.headers)
        )

    blocks = ((place, found) for place, source in enumerate(sources) for found in _blocks_of(source))
    for _, alike in groupby(blocks, likeness):
        places, group = zip(*alike, strict=True)
        chunks = []
        if len(group) > 1:
            with suppress(pa.ArrowInvalid):  # one by one, the error names its file
                chunks = parse_together([found.block for found in group], group[0].head.dialect, group[0].head.headers)
        chunks = chunks or [found.parsed() for found in group]
        yield from zip(places, map(_Found.noted, group, chunks), strict=True)


def _blocks_of(source: Input) -> Iterator[_Found]:
    with source.path.open("rb") as file:
        if (span := source.span) and span.context:
            head, text, first_line = span.context.head, b"", span.first_line
            blocks = TextBlocks(source, file, span.context.encoding, span.start, span.end)
            blocks.guessed_words = span.context.guessed_words
        else:
            blocks = _whole_file(source, file)
            head, text = read_head(source, blocks)
            first_line = head.lines_above_data + 1
        size = _SAMPLE_BYTES if source.sample else CHUNK_BYTES
        for block in _whole_records(blocks, blocks.read, size, head, text, first_line):
            failed = blocks.encoding if blocks.damaged else None
            yield _Found(
                source, head, block, blocks.describe_encoding(), bool(blocks.guessed_words), failed, blocks.exhausted
            )


def split(source: Input, size: int) -> list[Span]:
    """Cuts where `read` itself would start a record, by finding the same bounds without parsing."""
    with source.path.open("rb") as file:
        blocks = _whole_file(source, file)
        whole = [Span(0, blocks.end, 1)]
        if blocks.end <= size or not blocks.extends_ascii:
            return whole
        head, _ = read_head(source, blocks)
        file.seek(0)
        text = file.read(blocks.offset)
        position = int(line_bounds(text)[head.lines_above_data]) or 3 * (blocks.encoding == "utf-8-sig")
        cuts = [(position, head.lines_above_data + 1)]
        step = min(size, _SPLIT_BYTES)
        blocks.offset, blocks.exhausted, line = position, position >= blocks.end, cuts[0][1]
        # Until the first quote, every line is a record, and counting lines is much quicker than finding them.
        while not blocks.exhausted and (lines := _plain_lines(text := blocks.read_raw(step), head)) is not None:
            blocks.settle_encoding(text)
            position, line, text = blocks.offset, line + lines, b""
            if position - cuts[-1][0] >= size:
                cuts.append((position, line))
        for block in _whole_records(blocks, blocks.read_raw, step, head, text[: blocks.offset - position], line):
            blocks.settle_encoding(block.text)
            offsets = block.bounds.offsets
            while (index := int(offsets.searchsorted(cuts[-1][0] + size - position))) < len(offsets):
                cuts.append((position + int(offsets[index]), block.line(index)))
            position += int(offsets[-1])
        if not blocks.extends_ascii:
            return whole
    learned = _Learned(head, blocks.encoding, blocks.guessed_words)
    ends = [start for start, _ in cuts[1:]] + [blocks.end]
    spans = [Span(start, end, line, learned) for (start, line), end in zip(cuts, ends, strict=True) if start < end]
    return spans or whole


def _plain_lines(text: bytes, head: Head) -> int | None:
    """How many lines end in the text; None if it has a quote, an escape or a lone CR."""
    if any(mark and mark.encode() in text for mark in (head.dialect.quote, head.dialect.escape)):
        return None
    codes = np.frombuffer(text, np.uint8)
    feeds = codes == ord("\n")
    if b"\r" in text and (text.endswith(b"\r") or ((codes[:-1] == ord("\r")) > feeds[1:]).any()):
        return None
    return int(np.count_nonzero(feeds))


def _totals_row(chunk: Chunk, block: Block) -> tuple[str, ...]:
    line = int(chunk.lines[-1]) if len(chunk.lines) > 1 else None
    if line and (label := _TOTALS.match(block.raw(line))) and block.text.count(label[0].encode()) == 1:
        return (f"Line {line} looks like a row of totals. It is read as a record, so sums will count it too.",)
    return ()


def _whole_file(source: Input, file: BinaryIO) -> TextBlocks:
    start = file.read(4096)
    refuse_other_formats(source, start)
    return TextBlocks(source, file, evident_encoding(source, start), 0, file.seek(0, 2))


def _whole_records(
    blocks: TextBlocks, read_more: Callable[[int], bytes], size: int, head: Head, text: bytes, line: int
) -> Iterator[Block]:
    """Blocks that start with a record; one that is cut inside its quotes is carried over to the next."""
    while True:
        if not blocks.exhausted:
            # Doubling keeps the rescans of a very long record in proportion to its length.
            text += read_more(max(size, len(text)))
        bounds = find_bounds(text, head.dialect, blocks.exhausted)
        if len(text) > limits.MAX_RECORD_BYTES:
            _refuse_long_records(blocks.source, Block(text, bounds, line))
        if len(bounds.offsets) > 1 or blocks.exhausted:
            yield Block(text, bounds, line)
        if blocks.exhausted:
            return
        text, line = text[bounds.offsets[-1] :], line + int(bounds.lines[-1])


def _refuse_long_records(source: Input, block: Block) -> None:
    starts = block.bounds.offsets.tolist()
    for index, (start, end) in enumerate(zip(starts, [*starts[1:], len(block.text)], strict=True)):
        if end - start > limits.MAX_RECORD_BYTES:
            raise record_too_long(source, f"The record on line {block.line(index)}")
