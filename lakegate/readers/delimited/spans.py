"""Cuts a large delimited file into spans that can be read side by side."""

import codecs
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np

from lakegate.cores import core_count, run_ahead
from lakegate.readers.chunks import Span, even_step
from lakegate.readers.delimited.blocks import find_records
from lakegate.readers.delimited.dialect import Dialect
from lakegate.readers.delimited.head import Head
from lakegate.readers.delimited.marks import are_sound, bits_of, line_ends
from lakegate.readers.delimited.records import Read, past_head, whole_records
from lakegate.readers.delimited.text import TextFile

_STEP_BYTES = 8 * 2**20


class _Start(NamedTuple):
    """Of a record."""

    position: int
    line: int


def find_spans(file: TextFile, head: Head, size: int) -> list[Span]:
    """Cuts where reading would start a record, by finding the same bounds without parsing. None if it cannot."""
    has_padding = False

    def read(size: int) -> bytes:
        nonlocal has_padding
        text = file.read_raw(size)
        # Records are found after NULs are taken out, which moves them.
        has_padding = has_padding or (b"\0" in text and b"\0" in text.rstrip(b"\0"))
        return text

    file.seek(0)
    rest = past_head(file, read, head)
    file.seek((file.offset - len(rest)) or len(codecs.BOM_UTF8) * (file.encoding.codec == "utf-8-sig"))
    step, starts = even_step(size, _STEP_BYTES), [_Start(file.offset, head.first_line)]
    starts += _while_sound(file, read, step, head.dialect, size, starts[0])
    (position, line), dialect = starts[-1], replace(head.dialect, has_sound_quotes=True)
    file.seek(position)
    for block in () if file.exhausted else whole_records(file, read, step, head, b"", line):
        position, dialect = position + int(block.offsets[-1]), block.dialect
        starts.append(_Start(position, int(block.lines[-1])))
    if has_padding or not file.encoding.extends_ascii:
        return []
    cuts = [next(group) for _, group in groupby(starts, lambda start: (start.position - starts[0].position) // size)]
    ends = [start for start, _ in cuts[1:]] + [file.end]
    learned = replace(head, dialect=dialect), file.encoding
    return [Span(start, end, line, learned) for (start, line), end in zip(cuts, ends, strict=True) if start < end]


def _while_sound(file: TextFile, read: Read, step: int, dialect: Dialect, size: int, first: _Start) -> Iterator[_Start]:
    """Some starts, and the file's end if all quotes are sound. Counting lines is much quicker than finding them."""
    (position, line), latest, opening = first, first.position, b""
    pieces = iter(lambda: b"" if file.exhausted else read(step), b"")
    with ThreadPoolExecutor(core_count()) as pool:
        for text, counted in run_ahead(pool, partial(_count_lines, dialect), pieces, core_count() + 1):
            # Each piece is counted as if it began with a record. A quote stands in for a cell that runs into it.
            if (found := _count_lines(dialect, opening + text) if opening else counted.result()) is None:
                return
            lines, ends_inside = found
            if ends_inside and position - latest >= size / 4:
                block = find_records(opening + text, line, dialect, is_last=False)
                if block.offsets[-1]:
                    yield _Start(latest := position + int(block.offsets[-1]) - len(opening), int(block.lines[-1]))
            position, line, opening = position + len(text), line + lines, dialect.quote.encode() * ends_inside
            if not ends_inside:
                yield _Start(latest := position, line)


def _count_lines(dialect: Dialect, text: bytes) -> tuple[int, bool] | None:
    """How many end in the text, and whether it ends inside quotes. None unless it is strict CSV, or has no marks."""
    ends, marks = line_ends(text), dialect.marks_in(text)
    lines = int(np.bitwise_count(ends).sum(dtype=np.uint32))
    if not marks:
        return lines, False
    if not (dialect.is_usual(marks) and are_sound(text, dialect, quotes := bits_of(text, dialect.quote), ends)):
        return None
    return lines, np.bitwise_xor.reduce(quotes).bit_count() % 2 == 1
