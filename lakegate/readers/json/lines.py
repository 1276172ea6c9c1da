"""Reads JSON Lines: one record a line. A broken line is rejected, and reading goes on."""

import codecs
import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from io import BytesIO
from typing import BinaryIO

import numpy as np

from lakegate.errors import UnreadableFile
from lakegate.limits import MAX_RECORD_BYTES
from lakegate.readers.chunks import CHUNK_BYTES, Chunk, Input, Notes, Reject, Span, coalesced, even_step
from lakegate.readers.encoding import text_encoding
from lakegate.readers.json.columnar import LESSON_BYTES, ColumnarParser
from lakegate.readers.json.document import open_text, read_document
from lakegate.readers.json.values import ExactDecoder, ValueBatch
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
    columnar, line = ColumnarParser(), source.span.first_line if source.span else 1
    with limits_of(source.name):
        for block in _blocks(source, style.encoding):
            if source.as_parsed or source.path.stat().st_size <= LESSON_BYTES:
                chunks: Iterable[Chunk] = [checked := _record_by_record(block, line, style)]
                check_limits([] if source.as_parsed else checked.data)
            else:
                chunks = coalesced(_columns(block, line, style, columnar), 4 * CHUNK_BYTES)
            raw = partial(_line_text, cache(partial(block.split, b"\n")), line)
            yield from (replace(chunk, raw=raw) for chunk in chunks)
            line += _line_ends(block)


def split(source: Input, size: int) -> list[Span]:
    style = _style(source)
    if style.is_document or style.encoding not in _UTF8:
        return [Span(0, source.path.stat().st_size, 1, style)]
    spans = [Span(0, 0, 1, style)]
    line = 1
    with source.path.open("rb") as file:
        for block in _whole_lines(source, file, even_step(size, CHUNK_BYTES)):
            if spans[-1].end - spans[-1].start >= size:
                spans.append(Span(spans[-1].end, spans[-1].end, line, style))
            spans[-1] = replace(spans[-1], end=spans[-1].end + len(block))
            line += _line_ends(block)
    return spans


def first_lines(source: Input, encoding: str) -> list[str]:
    """Those at the start of the file that are not blank; the last may be cut short."""
    with open_text(source, encoding, "replace") as file:
        return [line.rstrip() for line in file.read(_HEAD_CHARACTERS).split("\n") if line.strip()]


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
        with open_text(source, encoding, "surrogateescape") as text:
            while lines := text.read(size):
                # Bytes that did not decode stay invalid, so that only their line is rejected.
                yield _within_limit(source, (lines + text.readline(MAX_RECORD_BYTES)).encode(errors="surrogatepass"))
        return
    with source.path.open("rb") as file:
        start = file.seek(source.span.start if source.span else 0)
        for block in _whole_lines(source, file, size, source.span.end if source.span else None):
            yield block if start else block.removeprefix(codecs.BOM_UTF8)
            start += len(block)


def _whole_lines(source: Input, file: BinaryIO, size: int, end: int | None = None) -> Iterator[bytes]:
    """A block's end is found first, since to add the rest of its last line would copy it."""
    end = source.path.stat().st_size if end is None else end
    while (start := file.tell()) < end:
        stop = file.seek(min(start + size, end) - 1) + len(file.readline(MAX_RECORD_BYTES + 1))
        file.seek(start)
        yield _within_limit(source, file.read(stop - start))


def _within_limit(source: Input, block: bytes) -> bytes:
    if len(block) - block.rfind(b"\n", 0, -1) > MAX_RECORD_BYTES:
        problem = (
            f"a line is past the limit of {MAX_RECORD_BYTES >> 20} MB. For one document, set `reader: format: json`."
        )
        raise UnreadableFile(source.name, problem)
    return block


def _line_ends(block: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))


def _columns(block: bytes, line: int, style: _Style, columnar: ColumnarParser) -> Iterator[Chunk]:
    """Where Arrow cannot take a whole block, only the pieces that it stumbles on are read record by record."""
    if chunk := _all_at_once(block, line, columnar):
        yield chunk
        return
    file, is_first = BytesIO(block), columnar.is_untaught
    while piece := file.read(LESSON_BYTES) + file.readline():
        yield _all_at_once(piece, line, columnar) or columnar.learn(_record_by_record(piece, line, style))
        line += _line_ends(piece)
        if is_first and (chunk := _all_at_once(block[file.tell() :], line, columnar)):
            yield chunk
            return
        is_first = False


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
    decoder, batch = ExactDecoder(), ValueBatch(style.objects_only)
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


def _line_text(lines: Callable[[], list[bytes]], first_line: int, line: int) -> str:
    """It is seldom asked for, so a block is split into `lines` only then."""
    return lines()[line - first_line].decode(errors="backslashreplace").rstrip("\r")
