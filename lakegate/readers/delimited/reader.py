"""Reads delimited text: whole, in spans, or many small files at once."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from lakegate.readers.chunks import CHUNK_BYTES, Chunk, Input, Notes, Span
from lakegate.readers.delimited.blocks import Block
from lakegate.readers.delimited.head import Head, read_head
from lakegate.readers.delimited.parsing import parse
from lakegate.readers.delimited.records import whole_records
from lakegate.readers.delimited.spans import find_spans
from lakegate.readers.delimited.tail import with_footer
from lakegate.readers.delimited.text import TextFile, last_line, whole_file
from lakegate.readers.passed_over import as_facts

_SAMPLE_BYTES = 2**20


def read(source: Input) -> Iterator[Chunk]:
    """Every chunk has the facts as known so far: an encoding may show itself only in the last."""
    has_warned = False
    for head, block, notes in _blocks(source):
        (chunk,) = parse([block], [head])
        doubts, has_warned = () if has_warned else chunk.notes.warnings, has_warned or bool(chunk.notes.warnings)
        yield _noted(replace(chunk, notes=replace(chunk.notes, warnings=doubts)), head, notes)


def read_small(sources: Sequence[Input]) -> Iterator[tuple[int, Chunk]]:
    """Each file is understood on its own; neighbours that turn out alike are parsed at once."""
    found = ((place, *entry) for place, source in enumerate(sources) for entry in _blocks(source))
    for _, alike in groupby(found, lambda entry: (entry[2].dialect, entry[1].shape.headers)):
        places, heads, blocks, notes = zip(*alike, strict=True)
        yield from zip(places, map(_noted, parse(blocks, heads), heads, notes), strict=True)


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


def _blocks(source: Input) -> Iterator[tuple[Head, Block, Notes]]:
    with source.path.open("rb") as stream:
        if (span := source.span) and span.context:
            (head, encoding), text, line = span.context, b"", span.first_line
            file = TextFile(source, stream, encoding, span.start, span.end)
        else:
            file = whole_file(source, stream)
            head, text = _head(source, file)
            line = head.first_line
        for block in whole_records(file, file.read, _SAMPLE_BYTES if source.sample else CHUNK_BYTES, head, text, line):
            yield head, block, _notes_so_far(head, file, block)


def _notes_so_far(head: Head, file: TextFile, block: Block) -> Notes:
    encoding, notes = file.encoding, head.notes
    facts, warnings = {"encoding": encoding.name, **notes.facts}, notes.warnings
    if block.dialect is not head.dialect:
        facts |= block.dialect.facts()
    if encoding.words:
        facts["encoding"] += f", guessed: {encoding.words!r}"
        warnings += (f"It is read as {facts['encoding']}. If that is garbled, set `reader: encoding`.",)
    if file.is_padded:
        warnings += ("The NUL bytes that pad it are left out.",)
    return Notes(facts, warnings, notes.declared, notes.passed_over if block.lines[0] == head.first_line else ())


def _noted(chunk: Chunk, head: Head, notes: Notes) -> Chunk:
    passed_over, facts = notes.passed_over + chunk.notes.passed_over, notes.facts
    # The plan is made from the first chunk, so its facts name the totals and footnotes that a later one will meet.
    if passed_over or head.left_out:
        facts = {**facts, **as_facts(passed_over + head.left_out)}
    notes = Notes(facts, notes.warnings + chunk.notes.warnings, notes.declared, passed_over)
    return Chunk(chunk.data, chunk.lines, chunk.rejects, notes, raw=chunk.raw)
