"""Reads a .json file, which is a document unless it turns out to have one record a line."""

from collections.abc import Iterator
from typing import Any

from lakegate.readers.chunks import Chunk, Input, Reject, Span
from lakegate.readers.encoding import text_encoding
from lakegate.readers.json import lines
from lakegate.readers.json.document import read_document
from lakegate.readers.json.values import numbered


def read(source: Input, as_records: bool = False) -> Iterator[Chunk]:
    if (source.span and source.span.context) or _has_a_record_a_line(source, encoding := text_encoding(source)):
        return lines.read(source, as_records)
    return read_document(source, encoding, as_records)


def values(source: Input) -> Iterator[tuple[int, Any] | Reject]:
    return numbered(read(source, as_records=True))


def split(source: Input, size: int) -> list[Span]:
    if _has_a_record_a_line(source, text_encoding(source)):
        return lines.split(source, size)
    return [Span(0, source.path.stat().st_size, 1)]


def _has_a_record_a_line(source: Input, encoding: str) -> bool:
    first = lines.first_lines(source, encoding)
    whole = sum(line.startswith("{") and line.endswith("}") for line in first)
    return len(first) > 1 and 2 * whole >= len(first) and not first[0].startswith("[")
