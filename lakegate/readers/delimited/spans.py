"""Cuts a large delimited file into spans that can be read side by side."""

import codecs
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import groupby

import numpy as np

from lakegate.readers.chunks import Span
from lakegate.readers.delimited.head import Head
from lakegate.readers.delimited.records import past_head, whole_records
from lakegate.readers.delimited.text import TextFile

_STEP_BYTES = 2**20
"""Small enough to stay in the processor's cache."""


def find_spans(file: TextFile, head: Head, size: int) -> list[Span]:
    """Cuts where reading would start a record, by finding the same bounds without parsing. None if it cannot."""
    has_padding = False

    def read(size: int) -> bytes:
        nonlocal has_padding
        text = file.read_raw(size)
        # Records are found after NULs are taken out, which moves them.
        has_padding = has_padding or (b"\0" in text and b"\0" in text.rstrip(b"\0"))
        return text

    file.offset = 0
    rest = past_head(file, read, head)
    file.offset = position = (file.offset - len(rest)) or len(codecs.BOM_UTF8) * (file.encoding.codec == "utf-8-sig")
    step, line = min(size, _STEP_BYTES), head.first_line
    starts, text = [(position, line)], read(step) if position < file.end else b""
    # Until the first quote, every line is a record, and counting lines is much quicker than finding them.
    with ThreadPoolExecutor(1) as counter:
        while text:
            counted, end = counter.submit(_plain_lines, text, head), file.offset
            following = read(step) if end < file.end else b""
            if (lines := counted.result()) is None:
                text += following
                break
            position, line, text = end, line + lines, following
            starts.append((position, line))
    for block in whole_records(file, read, step, head, text, line):
        position, dialect = position + int(block.offsets[-1]), block.dialect
        starts.append((position, int(block.lines[-1])))
    if has_padding or not file.encoding.extends_ascii:
        return []
    cuts = [next(group) for _, group in groupby(starts, lambda start: (start[0] - starts[0][0]) // size)]
    ends = [start for start, _ in cuts[1:]] + [file.end]
    learned = replace(head, dialect=dialect), file.encoding
    return [Span(start, end, line, learned) for (start, line), end in zip(cuts, ends, strict=True) if start < end]


def _plain_lines(text: bytes, head: Head) -> int | None:
    """How many lines end in the text; None if it has a quote, an escape or a lone CR."""
    if any(mark in text for mark in head.dialect.marks):
        return None
    codes = np.frombuffer(text, np.uint8)
    feeds = codes == ord("\n")
    if b"\r" in text and (text.endswith(b"\r") or ((codes[:-1] == ord("\r")) > feeds[1:]).any()):
        return None
    return int(np.count_nonzero(feeds))
