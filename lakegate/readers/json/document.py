"""Reads a JSON document: an array, a lone object, or an envelope with records under a key; or several in a row."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from typing import NamedTuple, TextIO

import numpy as np
import pyarrow as pa

from lakegate.contracts.json_paths import is_jmespath, search
from lakegate.cores import made_ahead
from lakegate.errors import UnreadableFile
from lakegate.readers import envelope
from lakegate.readers.chunks import CHUNK_BYTES, Chunk, Input, Notes, Reject, coalesced
from lakegate.readers.json.columnar import LESSON_BYTES, ColumnarParser
from lakegate.readers.json.cursor import Cursor
from lakegate.readers.json.layout import KeyPath, is_empty_list, layout_of, table_shape
from lakegate.readers.json.shapes import JsonShape, from_columns
from lakegate.readers.json.values import ValueBatch
from lakegate.readers.records import check_limits, json_text, limits_of

_OPENING = re.compile(r'\{\s*"[^"]{0,200}"')
_ELEMENT = object()
_CUTS_TRIED = 50
_RUN_CHARACTERS = 2**18
"""Arrow parses no single JSON value of over a megabyte."""


class _Memberless(NamedTuple):
    """A key of grouped lists whose value is read already: an empty list, a null, or something that is no list."""

    key: str
    text: str


def read_document(source: Input, encoding: str) -> Iterator[Chunk]:
    with limits_of(source.name), open_text(source, encoding) as file:
        path: KeyPath = ()
        cursor = Cursor(source.name, file)
        if is_jmespath(source.settings.records or "") and not is_empty_list(cursor):
            file, shape = _picked(source, cursor)
        else:
            path, shape = layout_of(source, cursor)
            file.seek(0)
        reading = _Reading(source, Cursor(source.name, file), path, shape)
        if source.as_parsed:
            yield from reading.chunks(None, envelope.LONG_BYTES)
        elif shape.is_by_column or source.path.stat().st_size <= envelope.LONG_BYTES:
            for chunk in [reading.gathered()] if shape.is_by_column else reading.chunks(None, envelope.LONG_BYTES):
                check_limits(chunk.data)
                if shape.description:  # Its names and keys lie outside the records that `Batch` has checked.
                    json_text(chunk.data).encode()
                yield chunk
        else:
            chunks = reading.chunks(ColumnarParser(), LESSON_BYTES)
            # A document cannot be cut into spans, but it can be parsed while its earlier rows are written.
            yield from coalesced(chunks, 1) if source.sample else made_ahead(coalesced(chunks, CHUNK_BYTES // 2))


def _picked(source: Input, cursor: Cursor) -> tuple[TextIO, JsonShape]:
    """What a JMESPath picks from each document, which is in memory whole for that."""
    path, picked = source.settings.records or "", []
    while cursor.peek():
        try:
            picked.append(search(path, cursor.value()[0]))
        except ValueError as error:
            raise UnreadableFile(source.name, f"{error}. Correct `records` in the contract.") from None
        if not isinstance(picked[-1], list | dict):
            raise UnreadableFile(source.name, f"`{path}` finds no records in it. Correct `records` in the contract.")
    shape = table_shape(source, picked[0], {}) or JsonShape()
    text = io.StringIO("\n".join(map(json_text, picked)))
    return text, replace(shape, warnings=shape.warnings + cursor.decoder.warnings)


@contextmanager
def open_text(source: Input, encoding: str, errors: str = "strict") -> Iterator[TextIO]:
    try:
        with source.path.open(encoding=encoding, errors=errors) as file:
            yield file
    except UnicodeEncodeError:
        raise UnreadableFile(source.name, "a \\u escape is only half of a character. Correct it.") from None
    except UnicodeError:
        problem = f"some bytes are not {encoding} text. Set `reader: encoding`, or fetch the file again."
        raise UnreadableFile(source.name, problem) from None


class _Reading:
    def __init__(self, source: Input, cursor: Cursor, path: KeyPath, shape: JsonShape) -> None:
        self._source, self._cursor, self._path, self._shape = source, cursor, path, shape
        self._siblings: dict[str, None] = {}

    def chunks(self, columnar: ColumnarParser | None, lesson: int) -> Iterator[Chunk]:
        """With a `columnar` parser, chunks of columns: it learns from records, then takes as many as are like them."""
        cursor, shape, position = self._cursor, self._shape, 0
        batch, batch_end = ValueBatch(objects_only=False), lesson
        for key in self._record_starts():
            if cursor.offset >= batch_end and position:
                yield self._finished(batch, columnar)
                batch, lesson = ValueBatch(batch.objects_only), min(2 * lesson, CHUNK_BYTES)
                while columnar and key is _ELEMENT and (table := self._next_run(columnar)) is not None:
                    yield Chunk(table, np.arange(table.num_rows) + position + 1, notes=self._notes())
                    position, lesson = position + table.num_rows, LESSON_BYTES
                batch_end = cursor.offset + lesson
            position += 1
            if not isinstance(key, _Memberless):
                value, text = cursor.value()
            elif key.text in ("[]", "null"):
                value, (key, text) = None, key
            else:
                batch.rejects.append(
                    Reject(position, "not a list, as the others are", f"{json_text(key.key)}: {key.text}")
                )
                continue
            if position == 1:
                batch.objects_only = isinstance(value, dict) and not self._source.as_parsed
            try:
                record = shape.record(value, key, position) if shape.description else value
            except ValueError as error:
                batch.rejects.append(Reject(position, str(error), text))
            else:
                batch.add(position, record, text, wrap=not self._source.as_parsed)
        yield self._finished(batch, columnar)

    def gathered(self) -> Chunk:
        records = [record for _ in self._record_starts() for record in from_columns(self._cursor.value()[0])]
        return Chunk(records, np.arange(len(records)) + 1, notes=self._notes())

    def _finished(self, batch: ValueBatch, columnar: ColumnarParser | None) -> Chunk:
        return columnar.learn(batch.chunk(self._notes())) if columnar else batch.chunk(self._notes())

    def _notes(self) -> Notes:
        place = ".".join(self._path)
        siblings = [key for key in self._siblings if key not in self._shape.siblings]
        warnings = () if self._source.settings.records else envelope.left_out(place, siblings)
        facts = {name: fact for name, fact in (("records", place), ("shape", self._shape.description)) if fact}
        return Notes(facts, warnings + self._shape.warnings + self._cursor.decoder.warnings)

    def _record_starts(self) -> Iterator[object]:
        """Stops before each record, and gives its key if it has one, or `_ELEMENT` if it is in an array."""
        while self._cursor.peek():
            yield from self._descend(self._path)

    def _descend(self, path: KeyPath) -> Iterator[object]:
        cursor = self._cursor
        if not path:
            if cursor.peek() == "[":
                entries = cursor.entries("]")
                for _ in islice(entries, self._shape.has_header):
                    cursor.value()
                yield from (_ELEMENT for _ in entries)
            elif cursor.peek() == "{" and self._shape.is_grouped:
                for key in cursor.members():
                    yield from self._group(key)
            elif cursor.peek() == "{" and self._shape.key_column:
                yield from cursor.members()
            elif self._path and cursor.peek() == "n":
                cursor.value()
            else:
                yield None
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

    def _group(self, key: str) -> Iterator[object]:
        if self._cursor.peek() != "[":
            yield _Memberless(key, self._cursor.value()[1])
            return
        is_empty = True
        for _ in self._cursor.entries("]"):
            is_empty = False
            yield key
        if is_empty:
            yield _Memberless(key, "[]")

    def _pass_over(self) -> None:
        for _ in self._cursor.entries("]") if self._cursor.peek() == "[" else (None,):
            self._cursor.value()

    def _next_run(self, columnar: ColumnarParser) -> pa.Table | None:
        """Many elements at once, cut where one seems to begin as the next does. A wrong cut cannot parse."""
        self._cursor.peek()
        text = self._cursor.ahead(_RUN_CHARACTERS)
        if self._shape.names or not (opening := _OPENING.match(text)):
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
