"""Reads delimited text: CSV, TSV and their kin."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import BinaryIO

import pyarrow as pa

from lakegate import limits
from lakegate.errors import UnreadableFile
from lakegate.readers.chunks import CHUNK_BYTES, Chunk, Input, Notes, Span
from lakegate.readers.delimited_block import Block, parse_block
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


def read(source: Input) -> Iterator[Chunk]:
    """Every chunk has the facts as known so far: an encoding may show itself only in the last."""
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
        warned_of_quotes = False
        for block in _whole_records(blocks, blocks.read, size, head, text, first_line):
            try:
                chunk = parse_block(block, head.dialect, head.headers, blocks.encoding if blocks.damaged else None)
            except pa.ArrowInvalid as error:
                problem = f"The text from line {block.first_line} on cannot be parsed ({error}). Export it again."
                raise UnreadableFile(source.name, problem) from None
            warnings = () if warned_of_quotes else chunk.notes.warnings
            warned_of_quotes = warned_of_quotes or bool(warnings)
            if blocks.exhausted:
                warnings += _totals_row(chunk, block)
            if blocks.guessed_words:
                warnings += (
                    f"It is read as {blocks.describe_encoding()}. If that is garbled, set `reader: encoding`.",
                )
            facts = {"encoding": blocks.describe_encoding(), **head.facts}
            yield replace(chunk, notes=Notes(facts, head.warnings + warnings))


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
        for block in _whole_records(blocks, blocks.read_raw, step, head, text[position:], cuts[0][1]):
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
