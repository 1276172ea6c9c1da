"""Reads a JSON document: an array, a lone object, or an envelope with records under a key; or several in a row."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

import numpy as np
import pyarrow as pa

from lakegate.errors import UnreadableFile
from lakegate.readers import envelope
from lakegate.readers.chunks import CHUNK_BYTES, Chunk, Input, Notes, coalesced
from lakegate.readers.json.columnar import LESSON_BYTES, ColumnarParser
from lakegate.readers.json.cursor import Cursor
from lakegate.readers.json.values import Batch
from lakegate.readers.records import check_limits, limits_of

KeyPath = tuple[str, ...]
_OPENING = re.compile(r'\{\s*"[^"]{0,200}"')
_CUTS_TRIED = 50
_RUN_CHARACTERS = 2**18
"""Arrow parses no single JSON value of over a megabyte."""


def read_document(source: Input, encoding: str, as_records: bool = False) -> Iterator[Chunk]:
    """`as_records` gives each value as it was parsed, even one that is no object."""
    with limits_of(source.name), _cursor(source, encoding) as cursor:
        reading = _Reading(source, cursor, _records_path(source, encoding), as_records)
        if as_records or source.path.stat().st_size <= envelope.LONG_BYTES:
            for chunk in reading.chunks(None, envelope.LONG_BYTES):
                check_limits([] if as_records else chunk.data)
                yield chunk
        else:
            chunks = reading.chunks(ColumnarParser(), LESSON_BYTES)
            yield from coalesced(chunks, 1 if source.sample else CHUNK_BYTES // 2)


@contextmanager
def open_text(source: Input, encoding: str, errors: str = "strict") -> Iterator[TextIO]:
    try:
        with source.path.open(encoding=encoding, errors=errors) as file:
            yield file
    except UnicodeError:
        problem = f"some bytes are not {encoding} text. Set `reader: encoding`, or fetch the file again."
        raise UnreadableFile(source.name, problem) from None


@contextmanager
def _cursor(source: Input, encoding: str) -> Iterator[Cursor]:
    with open_text(source, encoding) as file:
        yield Cursor(source.name, file)


def _records_path(source: Input, encoding: str) -> KeyPath:
    if stated := source.settings.records:
        return () if stated == envelope.WHOLE_DOCUMENT else tuple(stated.split("."))
    if source.path.stat().st_size > envelope.LONG_BYTES:
        with _cursor(source, encoding) as cursor:
            if cursor.peek() == "{" and (path := _long_array(cursor, ())):
                return path
    with _cursor(source, encoding) as cursor:
        if cursor.peek() != "{":
            return ()
        document, _ = cursor.value()
        return () if cursor.peek() else _enveloped(document, envelope.MAX_DEPTH)


def _long_array(cursor: Cursor, path: KeyPath) -> KeyPath:
    """The first array of objects that is too long to be part of one record."""
    if cursor.peek() == "{" and len(path) < envelope.MAX_DEPTH:
        return next(filter(None, (_long_array(cursor, (*path, key)) for key in cursor.members())), ())
    if cursor.peek() != "[":
        cursor.value()
        return ()
    start = cursor.offset
    for _ in cursor.entries("]"):
        if isinstance(cursor.value()[0], dict) and cursor.offset - start > envelope.LONG_BYTES:
            return path
    return ()


def _enveloped(document: dict[str, Any], depth: int) -> KeyPath:
    if document.get("type") == "FeatureCollection" and "features" in document:
        return ("features",)
    found: dict[KeyPath, int] = {}
    inner: KeyPath
    for key, value in document.items():
        if isinstance(value, list) and (isinstance(value[0], dict) if value else _may_be_empty(key, document)):
            inner, entries = (), len(value)
        elif isinstance(value, dict) and depth > 1 and (inner := _enveloped(value, depth - 1)):
            entries = 0
        else:
            continue
        found[(key, *inner)] = entries
    paths = [path for path in found if envelope.names_records(path[0])] or list(found)
    if len(paths) != 1:
        return ()
    path = paths[0]
    return path if envelope.is_envelope(path[0], found[path], document.keys() - {path[0]}) else ()


def _may_be_empty(key: str, document: dict[str, Any]) -> bool:
    """Whether an empty list is a page with no records, and not just a record's empty field."""
    return envelope.names_records(key) or len(document) == 1


class _Reading:
    def __init__(self, source: Input, cursor: Cursor, path: KeyPath, as_records: bool) -> None:
        self._source, self._cursor, self._path, self._as_records = source, cursor, path, as_records
        self._siblings: dict[str, None] = {}

    def chunks(self, columnar: ColumnarParser | None, lesson: int) -> Iterator[Chunk]:
        """With a `columnar` parser, chunks of columns: it learns from records, then takes as many as are like them."""
        cursor, position = self._cursor, 0
        batch, batch_end = Batch(objects_only=False), lesson
        for in_array in self._record_starts():
            if cursor.offset >= batch_end and position:
                yield self._finished(batch, columnar)
                batch, lesson = Batch(batch.objects_only), min(2 * lesson, CHUNK_BYTES)
                while columnar and in_array and (table := self._next_run(columnar)) is not None:
                    yield Chunk(table, np.arange(table.num_rows) + position + 1, notes=self._notes())
                    position, lesson = position + table.num_rows, LESSON_BYTES
                batch_end = cursor.offset + lesson
            value, text = cursor.value()
            position += 1
            if position == 1:
                batch.objects_only = isinstance(value, dict) and not self._as_records
            batch.add(position, value, text, wrap=not self._as_records)
        yield self._finished(batch, columnar)

    def _finished(self, batch: Batch, columnar: ColumnarParser | None) -> Chunk:
        return columnar.learn(batch.chunk(self._notes())) if columnar else batch.chunk(self._notes())

    def _notes(self) -> Notes:
        place = ".".join(self._path)
        warnings = () if self._source.settings.records else envelope.left_out(place, self._siblings)
        return Notes({"records": place} if place else {}, warnings + self._cursor.decoder.warnings)

    def _record_starts(self) -> Iterator[bool]:
        """Stops before each record, and says whether it is an element of an array."""
        while self._cursor.peek():
            yield from self._descend(self._path)

    def _descend(self, path: KeyPath) -> Iterator[bool]:
        cursor = self._cursor
        if not path:
            if cursor.peek() == "[":
                yield from (True for _ in cursor.entries("]"))
            elif self._path and cursor.peek() == "n":
                cursor.value()
            else:
                yield False
            return
        is_found = False
        for key in cursor.members() if cursor.peek() == "{" else ():
            steps = 1 if key == path[0] else key.count(".") + 1
            if key == ".".join(path[:steps]):
                is_found = True
                yield from self._descend(path[steps:])
            else:
                self._siblings[key] = None
                self._pass_over()
        if not is_found:
            keys = ", ".join(list(self._siblings)[:20]) or "none"
            problem = f"there is no key `{'.'.join(self._path)}` (keys found: {keys}). Correct `reader: records`."
            raise UnreadableFile(self._source.name, problem)

    def _pass_over(self) -> None:
        for _ in self._cursor.entries("]") if self._cursor.peek() == "[" else (None,):
            self._cursor.value()

    def _next_run(self, columnar: ColumnarParser) -> pa.Table | None:
        """Many elements at once, cut where one seems to begin as the next does. A wrong cut cannot parse."""
        self._cursor.peek()
        text = self._cursor.ahead(_RUN_CHARACTERS)
        if not (opening := _OPENING.match(text)):
            return None
        cut = len(text)
        for _ in range(_CUTS_TRIED):
            cut = text.rfind(opening[0], 1, cut)
            if cut < 0:
                break
            end = text.rfind("}", 0, cut) + 1
            if text[end:cut].strip() == "," and text.count("[", 0, end) == text.count("]", 0, end):
                table = columnar.elements(text[:end])
                self._cursor.skip(0 if table is None else cut)
                return table
        return None
