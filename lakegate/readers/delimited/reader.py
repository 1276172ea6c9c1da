"""Reads delimited text: whole, in spans, or many small files at once."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from lakegate.readers.chunks import CHUNK_BYTES, Chunk, Input, Notes, Span
from lakegate.readers.delimited.dialect import Dialect
from lakegate.readers.delimited.head import Head, read_head
from lakegate.readers.delimited.parsing import parse
from lakegate.readers.delimited.records import whole_records
from lakegate.readers.delimited.spans import find_spans
from lakegate.readers.delimited.tail import with_footer
from lakegate.readers.delimited.text import TextFile, last_line, whole_file
from lakegate.readers.delimited.together import likeness, parse_together
from lakegate.readers.passed_over import as_facts

_SAMPLE_BYTES = 2**20


def read(source: Input) -> Iterator[Chunk]:
    """Every chunk has the facts as known so far: an encoding may show itself only in the last."""
    with source.path.open("rb") as stream:
        if (span := source.span) and span.context:
            head, encoding = span.context
            yield from _chunks(TextFile(source, stream, encoding, span.start, span.end), head, b"", span.first_line)
        else:
            head, text = _head(source, file := whole_file(source, stream))
            yield from _chunks(file, head, text, head.first_line)


def read_small(sources: Sequence[Input]) -> Iterator[tuple[int, Chunk]]:
    """Each file is understood on its own; neighbours that turn out alike are parsed at once."""
    for _, group in groupby(enumerate(map(_whole, sources)), lambda entry: likeness(entry[1][1])):
        places, alike = zip(*group, strict=True)
        files, heads, texts = zip(*alike, strict=True)
        chunks = None if any(file.is_damaged for file in files) else parse_together(heads, texts)
        for at, (file, head, text) in enumerate(alike):
            notes = _notes_so_far(head, file, head.dialect, head.first_line)
            own = [_noted(chunks[at], head, notes)] if chunks else _chunks(file, head, text, head.first_line)
            yield from ((places[at], chunk) for chunk in own)


def split(source: Input, size: int) -> list[Span]:
    with source.path.open("rb") as stream:
        file = whole_file(source, stream)
        is_divisible = file.end > size and file.encoding.extends_ascii
        return (find_spans(file, _head(source, file)[0], size) if is_divisible else []) or [Span(0, file.end, 1)]


def _head(source: Input, file: TextFile) -> tuple[Head, bytes]:
    head, text = read_head(source, file)
    if file.exhausted and not text:
        return head, text
    return with_footer(head, last_line(text) if file.exhausted else file.last_line()), text


def _whole(source: Input) -> tuple[TextFile, Head, bytes]:
    with source.path.open("rb") as stream:
        head, text = _head(source, file := whole_file(source, stream))
        while not file.exhausted:
            text += file.read(file.end)
        return file, head, text


def _chunks(file: TextFile, head: Head, text: bytes, line: int) -> Iterator[Chunk]:
    size, has_warned = _SAMPLE_BYTES if file.source.sample else CHUNK_BYTES, False
    for block in whole_records(file, file.read, size, head, text, line):
        chunk, notes = parse(block, head), _notes_so_far(head, file, block.dialect, block.lines[0])
        doubts, has_warned = () if has_warned else chunk.notes.warnings, has_warned or bool(chunk.notes.warnings)
        yield _noted(replace(chunk, notes=replace(chunk.notes, warnings=doubts)), head, notes)


def _notes_so_far(head: Head, file: TextFile, dialect: Dialect, line: int) -> Notes:
    encoding, notes = file.encoding, head.notes
    facts, warnings = {"encoding": encoding.name, **notes.facts}, notes.warnings
    if dialect is not head.dialect:
        facts |= dialect.facts()
    if encoding.words:
        facts["encoding"] += f", guessed: {encoding.words!r}"
        warnings += (f"It is read as {facts['encoding']}. If that is garbled, set `reader: encoding`.",)
    if file.is_padded:
        warnings += ("The NUL bytes that pad it are left out.",)
    return Notes(facts, warnings, notes.declared, notes.passed_over if line == head.first_line else ())


def _noted(chunk: Chunk, head: Head, notes: Notes) -> Chunk:
    passed_over, facts = notes.passed_over + chunk.notes.passed_over, notes.facts
    # The plan is made from the first chunk, so its facts name the totals and footnotes that a later one will meet.
    if passed_over or head.left_out:
        facts = {**facts, **as_facts(passed_over + head.left_out)}
    notes = Notes(facts, notes.warnings + chunk.notes.warnings, notes.declared, passed_over)
    return Chunk(chunk.data, chunk.lines, chunk.rejects, notes, raw=chunk.raw)
