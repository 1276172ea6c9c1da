"""Reads a .json file, which is a document unless it turns out to have one record a line."""

from collections.abc import Iterator
from typing import Any

from lakegate.readers.chunks import Chunk, Input, Reject, Span
from lakegate.readers.encoding import text_encoding
from lakegate.readers.json import lines as json_lines
from lakegate.readers.json.document import document_values, read_document


def read(source: Input) -> Iterator[Chunk]:
    if source.span and source.span.context:
        return json_lines.read(source)
    encoding = text_encoding(source)
    return json_lines.read(source) if _has_a_record_a_line(source, encoding) else read_document(source, encoding)


def values(source: Input) -> Iterator[tuple[int, Any] | Reject]:
    """Each record as it was parsed, with its line or position."""
    encoding = text_encoding(source)
    return json_lines.values(source) if _has_a_record_a_line(source, encoding) else document_values(source, encoding)


def split(source: Input, size: int) -> list[Span]:
    if _has_a_record_a_line(source, text_encoding(source)):
        return json_lines.split(source, size)
    return [Span(0, source.path.stat().st_size, 1)]


def _has_a_record_a_line(source: Input, encoding: str) -> bool:
    lines = json_lines.first_lines(source, encoding)
    whole = sum(line.startswith("{") and line.endswith("}") for line in lines)
    return len(lines) > 1 and 2 * whole >= len(lines) and not lines[0].startswith("[")
