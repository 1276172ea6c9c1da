"""Reads delimited text: whole, in spans, or many small files at once."""

import codecs
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from lakegate import limits
from lakegate.errors import UnreadableFile
from lakegate.readers.chunks import CHUNK_BYTES, Chunk, Input, Notes, Span
from lakegate.readers.delimited.blocks import Block, find_records, line_bounds
from lakegate.readers.delimited.disguises import refuse_other_formats
from lakegate.readers.delimited.head import Head, read_head
from lakegate.readers.delimited.parsing import parse
from lakegate.readers.delimited.text import DAMAGE, Encoding, TextFile, record_too_long
from lakegate.readers.encoding import evident_encoding

_SAMPLE_BYTES = 2**20
_SPLIT_BYTES = 2**20
"""Small enough to stay in the processor's cache."""
_TOTALS = re.compile(r'"?(?:grand )?totals?:?"?[,;|\t]', re.IGNORECASE)


def read(source: Input) -> Iterator[Chunk]:
    """Every chunk has the facts as known so far: an encoding may show itself only in the last."""
    warned = False
    for head, block in _blocks(source):
        (chunk,) = _parsed(source, [block], head)
        yield _noted(replace(chunk, notes=Notes()) if warned else chunk, head)
        warned = warned or bool(chunk.notes.warnings)


def read_small(sources: Sequence[Input]) -> Iterator[tuple[int, Chunk]]:
    """Each file is understood on its own; neighbours that turn out alike are parsed at once."""
    found = ((place, head, block) for place, source in enumerate(sources) for head, block in _blocks(source))
    for _, alike in groupby(found, lambda entry: (entry[1].dialect, entry[1].headers)):
        places, heads, blocks = zip(*alike, strict=True)
        yield from zip(places, map(_noted, _parsed(sources[places[0]], blocks, heads[0]), heads), strict=True)


def split(source: Input, size: int) -> list[Span]:
    """Cuts where `read` itself would start a record, by finding the same bounds without parsing."""
    with source.path.open("rb") as stream:
        file = _whole_file(source, stream)
        whole = [Span(0, file.end, 1)]
        if file.end <= size or not file.encoding.extends_ascii:
            return whole
        head, _ = read_head(source, file)
        size_read, file.offset = file.offset, 0
        above = int(line_bounds(file.read_raw(size_read))[head.first_line - 1])
        file.offset = position = above or len(codecs.BOM_UTF8) * (file.encoding.codec == "utf-8-sig")
        step, line, text = min(size, _SPLIT_BYTES), head.first_line, b""
        starts = [(position, line)]
        # Until the first quote, every line is a record, and counting lines is much quicker than finding them.
        while position < file.end and (lines := _plain_lines(text := file.read_raw(step), head)) is not None:
            position, line, text = file.offset, line + lines, b""
            starts.append((position, line))
        for block in _whole_records(file, file.read_raw, step, head, text, line):
            position += int(block.offsets[-1])
            starts.append((position, int(block.lines[-1])))
    cuts = [next(group) for _, group in groupby(starts, lambda start: (start[0] - starts[0][0]) // size)]
    ends = [start for start, _ in cuts[1:]] + [file.end]
    learned = head, file.encoding
    spans = [Span(start, end, line, learned) for (start, line), end in zip(cuts, ends, strict=True) if start < end]
    return spans if spans and file.encoding.extends_ascii else whole


def _plain_lines(text: bytes, head: Head) -> int | None:
    """How many lines end in the text; None if it has a quote, an escape or a lone CR."""
    if any(mark in text for mark in head.dialect.marks):
        return None
    codes = np.frombuffer(text, np.uint8)
    feeds = codes == ord("\n")
    if b"\r" in text and (text.endswith(b"\r") or ((codes[:-1] == ord("\r")) > feeds[1:]).any()):
        return None
    return int(np.count_nonzero(feeds))


def _whole_file(source: Input, stream: BinaryIO) -> TextFile:
    if not (start := stream.read(4096)):
        raise UnreadableFile(source.name, "It is empty (0 bytes). Export it again, or leave it out with --skip.")
    refuse_other_formats(source, start)
    codec = evident_encoding(source, start)
    return TextFile(source, stream, Encoding(codec, is_guessed=not codec), 0, stream.seek(0, 2))


def _blocks(source: Input) -> Iterator[tuple[Head, Block]]:
    with source.path.open("rb") as stream:
        if (span := source.span) and span.context:
            (head, encoding), text, line = span.context, b"", span.first_line
            file = TextFile(source, stream, encoding, span.start, span.end)
        else:
            file = _whole_file(source, stream)
            head, text = read_head(source, file)
            line = head.first_line
        for block in _whole_records(file, file.read, _SAMPLE_BYTES if source.sample else CHUNK_BYTES, head, text, line):
            yield _with_encoding(head, file.encoding), _with_damage(file, block) if file.is_damaged else block


def _whole_records(
    file: TextFile, read_more: Callable[[int], bytes], size: int, head: Head, text: bytes, line: int
) -> Iterator[Block]:
    """Blocks that start with a record; one that is cut inside its quotes is carried over to the next."""
    while True:
        if not file.exhausted:
            # Doubling keeps the rescans of a very long record in proportion to its length.
            text += read_more(max(size, len(text)))
        block = find_records(text, line, head.dialect, file.exhausted)
        if len(text) > limits.MAX_RECORD_BYTES:
            for first in block.lines[np.diff(block.offsets, append=len(text)) > limits.MAX_RECORD_BYTES]:
                raise record_too_long(file.source, f"The record on line {first}")
        if len(block.offsets) > 1 or file.exhausted:
            yield block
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


def _with_encoding(head: Head, encoding: Encoding) -> Head:
    fact = f"{encoding.name}, guessed: {encoding.words}" if encoding.words else encoding.name
    doubts = (f"It is read as {fact}. If that is garbled, set `reader: encoding`.",) if encoding.words else ()
    return replace(head, notes=Notes({"encoding": fact, **head.notes.facts}, head.notes.warnings + doubts))


def _parsed(source: Input, blocks: Sequence[Block], head: Head) -> list[Chunk]:
    try:
        return list(parse(blocks, head))
    except pa.ArrowInvalid as error:
        problem = f"The text from line {blocks[0].lines[0]} on cannot be parsed ({error}). Export it again."
        raise UnreadableFile(source.name, problem) from None


def _noted(chunk: Chunk, head: Head) -> Chunk:
    warnings = head.notes.warnings + chunk.notes.warnings
    if len(chunk.lines) > 1 and chunk.raw and _TOTALS.match(chunk.raw(line := int(chunk.lines[-1]))):
        warnings += (f"Line {line} looks like a row of totals. It is read as a record, so sums will count it too.",)
    return replace(chunk, notes=Notes(head.notes.facts, warnings))
