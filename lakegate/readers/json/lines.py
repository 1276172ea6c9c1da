"""Reads JSON Lines: one record a line. A broken line is rejected, and reading goes on."""

import codecs
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from io import BytesIO
from itertools import groupby
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from lakegate.errors import UnreadableFile
from lakegate.limits import MAX_RECORD_BYTES
from lakegate.readers.chunks import CHUNK_BYTES, SAMPLE_ROWS, Chunk, Input, Notes, Reject, Span
from lakegate.readers.encoding import text_encoding
from lakegate.readers.json.columnar import LESSON_BYTES, ColumnarParser
from lakegate.readers.json.document import document_values, read_document
from lakegate.readers.json.values import Batch, ExactDecoder
from lakegate.readers.records import check_limits, limits_of

_HEAD_CHARACTERS = 2**16
_LOOKS_LIKE_JSON = re.compile(r'[{\[].*|"(?:[^"\\]|\\.)*"|-?[0-9][0-9.eE+-]*|true|false')
_UTF8 = ("utf-8", "utf-8-sig")


@dataclass(frozen=True)
class _Style:
    encoding: str
    objects_only: bool
    is_document: bool


def read(source: Input) -> Iterator[Chunk]:
    style = source.span.context if source.span else _style(source)
    if style.is_document:
        yield from read_document(source, style.encoding)
        return
    columnar, rows = ColumnarParser(), 0
    line = source.span.first_line if source.span else 1
    is_small = source.path.stat().st_size <= LESSON_BYTES
    with limits_of(source.name):
        for block in _blocks(source, style.encoding):
            if is_small:
                chunks = [_record_by_record(block, line, style)]
                check_limits(chunks[0].data)
            else:
                chunks = _columns(block, line, style, columnar)
            raw = _Lines(block, line)
            yield from (replace(chunk, raw=raw) for chunk in chunks)
            line += _line_ends(block)
            rows += sum(len(chunk.lines) for chunk in chunks)
            if source.sample and rows >= SAMPLE_ROWS:
                return


def values(source: Input) -> Iterator[tuple[int, Any] | Reject]:
    """Each record as it was parsed, with its line."""
    style = source.span.context if source.span else _style(source)
    if style.is_document:
        yield from document_values(source, style.encoding)
        return
    line = source.span.first_line if source.span else 1
    with limits_of(source.name):
        for block in _blocks(source, style.encoding):
            chunk = _record_by_record(block, line, style)
            found: list[tuple[int, Any] | Reject] = [
                *chunk.rejects,
                *zip(chunk.lines.tolist(), chunk.data, strict=True),
            ]
            yield from sorted(found, key=lambda item: item.line if isinstance(item, Reject) else item[0])
            line += _line_ends(block)


def split(source: Input, size: int) -> list[Span]:
    style = _style(source)
    if style.is_document or style.encoding not in _UTF8:
        return [Span(0, source.path.stat().st_size, 1, style)]
    spans = [Span(0, 0, 1, style)]
    line = 1
    with source.path.open("rb") as file:
        for block in _whole_lines(source, file, min(size, CHUNK_BYTES)):
            if spans[-1].end - spans[-1].start >= size:
                spans.append(Span(spans[-1].end, spans[-1].end, line, style))
            spans[-1] = replace(spans[-1], end=spans[-1].end + len(block))
            line += _line_ends(block)
    return spans


def first_lines(source: Input, encoding: str) -> list[str]:
    """Those at the start of the file that are not blank; the last may be cut short."""
    with source.path.open(encoding=encoding, errors="replace") as file:
        try:
            return [line.rstrip() for line in file.read(_HEAD_CHARACTERS).split("\n") if line.strip()]
        except UnicodeError:
            raise _undecodable(source, encoding) from None


def _style(source: Input) -> _Style:
    encoding = text_encoding(source)
    lines = [line.lstrip() for line in first_lines(source, encoding)]
    if not lines:
        return _Style(encoding, objects_only=True, is_document=True)
    if not any(_LOOKS_LIKE_JSON.fullmatch(line) for line in lines):
        problem = f"this is not JSON Lines: it begins {lines[0][:40]!r}. Set `reader: format` to what it is."
        raise UnreadableFile(source.name, problem)
    objects = sum(line.startswith("{") for line in lines)
    whole_objects = sum(line.startswith("{") and line.endswith("}") for line in lines)
    is_array = lines[0] == "[" or (lines[0].startswith("[{") and (len(lines) == 1 or not lines[0].endswith("]")))
    is_indented = lines[0].endswith(("{", "[")) and 2 * whole_objects < len(lines)
    return _Style(encoding, objects > 0, is_array or is_indented or bool(source.settings.records))


def _blocks(source: Input, encoding: str) -> Iterator[bytes]:
    """Whole lines, in UTF-8."""
    size = CHUNK_BYTES // 8 if source.sample else CHUNK_BYTES
    if encoding not in _UTF8:
        with source.path.open(encoding=encoding, errors="surrogateescape") as text:
            try:
                while lines := text.read(size):
                    # Bytes that did not decode stay invalid, so that only their line is rejected.
                    block = (lines + text.readline(MAX_RECORD_BYTES)).encode(errors="surrogatepass")
                    yield _within_limit(source, block)
            except UnicodeError:
                raise _undecodable(source, encoding) from None
        return
    with source.path.open("rb") as file:
        start = file.seek(source.span.start if source.span else 0)
        for block in _whole_lines(source, file, size, source.span.end if source.span else None):
            yield block if start else block.removeprefix(codecs.BOM_UTF8)
            start += len(block)


def _whole_lines(source: Input, file: BinaryIO, size: int, end: int | None = None) -> Iterator[bytes]:
    while block := file.read(size if end is None else min(size, end - file.tell())):
        yield block if block.endswith(b"\n") else _within_limit(source, block + file.readline(MAX_RECORD_BYTES))


def _within_limit(source: Input, block: bytes) -> bytes:
    if len(block) - block.rfind(b"\n", 0, -1) > MAX_RECORD_BYTES:
        problem = (
            f"a line is past the limit of {MAX_RECORD_BYTES >> 20} MB. For one document, set `reader: format: json`."
        )
        raise UnreadableFile(source.name, problem)
    return block


def _undecodable(source: Input, encoding: str) -> UnreadableFile:
    return UnreadableFile(
        source.name, f"some bytes are not {encoding} text. Set `reader: encoding`, or fetch it again."
    )


def _line_ends(block: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))


def _columns(block: bytes, line: int, style: _Style, columnar: ColumnarParser) -> list[Chunk]:
    """Where Arrow cannot take a whole block, only the pieces that it stumbles on are read record by record."""
    if chunk := _all_at_once(block, line, columnar):
        return [chunk]
    file, chunks = BytesIO(block), []
    for start in iter(partial(file.read, LESSON_BYTES), b""):
        piece = start + file.readline()
        chunks.append(_all_at_once(piece, line, columnar) or columnar.learn(_record_by_record(piece, line, style)))
        line += _line_ends(piece)
    return [_joined(list(alike)) for _, alike in groupby(chunks, lambda chunk: (chunk.data.schema, chunk.notes))]  # type: ignore[union-attr]


def _joined(chunks: list[Chunk]) -> Chunk:
    lines = np.concatenate([chunk.lines for chunk in chunks])
    rejects = tuple(reject for chunk in chunks for reject in chunk.rejects)
    return Chunk(pa.concat_tables(chunk.data for chunk in chunks), lines, rejects, chunks[0].notes)


def _all_at_once(block: bytes, line: int, columnar: ColumnarParser) -> Chunk | None:
    table = columnar.lines(block)
    if table is None:
        return None
    data = np.frombuffer(block if block.endswith(b"\n") else block + b"\n", np.uint8)
    ends = np.flatnonzero(data == ord("\n"))
    starts = np.append(0, ends[:-1] + 1)
    ends -= data[ends - 1] == ord("\r")
    filled = np.flatnonzero(ends > starts)
    # Arrow takes no notice of line ends. No record can run on from a `}` to a `{`, so this makes it one a line.
    is_braced = (data[starts[filled]] == ord("{")).all() and (data[ends[filled] - 1] == ord("}")).all()
    return Chunk(table, filled + line) if is_braced and len(filled) == table.num_rows else None


def _record_by_record(block: bytes, first_line: int, style: _Style) -> Chunk:
    decoder, batch = ExactDecoder(), Batch(style.objects_only)
    for line, data in enumerate(block.split(b"\n"), first_line):
        try:
            # Joined files leave byte-order marks at the start of later lines.
            if text := data.decode().removeprefix("\ufeff").strip(" \t\r"):
                batch.add(line, decoder.decode(text), text)
        except ValueError as error:
            batch.rejects.append(Reject(line, _reason(error), data.decode(errors="backslashreplace").rstrip("\r")))
    return batch.chunk(Notes(warnings=decoder.warnings))


def _reason(error: ValueError) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"not valid JSON at character {error.pos + 1}: {error.msg.lower().removesuffix(' at')}"
    return "bytes that are not valid text" if isinstance(error, UnicodeError) else "a number is too long to read"


class _Lines:
    """The text of a block's lines, by number. It is seldom asked for, so the block is split only then."""

    def __init__(self, block: bytes, first_line: int) -> None:
        self._block, self._first_line = block, first_line
        self._lines: list[bytes] = []

    def __call__(self, line: int) -> str:
        self._lines = self._lines or self._block.split(b"\n")
        return self._lines[line - self._first_line].decode(errors="backslashreplace").rstrip("\r")
