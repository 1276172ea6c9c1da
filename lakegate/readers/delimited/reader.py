"""Reads delimited text: whole, in spans, or many small files at once."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from io import BytesIO
from itertools import accumulate, chain, groupby, pairwise

import pyarrow as pa

from lakegate import small_files
from lakegate.errors import UnreadableFile
from lakegate.readers.chunks import CHUNK_BYTES, Chunk, Input, Span
from lakegate.readers.delimited.blocks import Block, find_records
from lakegate.readers.delimited.dialect import Dialect
from lakegate.readers.delimited.head import Head, read_head
from lakegate.readers.delimited.parsing import parse
from lakegate.readers.delimited.records import whole_records, with_footer
from lakegate.readers.delimited.spans import find_spans
from lakegate.readers.delimited.text import TextFile, last_line, whole_file
from lakegate.readers.passed_over import as_facts, runs_of

_SAMPLE_BYTES = 2**20


def read(source: Input) -> Iterator[Chunk]:
    """Every chunk has the facts as known so far: an encoding may show itself only in the last."""
    with source.path.open("rb") as stream:
        if (span := source.span) and span.context:
            head, encoding = span.context
            file = TextFile(source, stream, encoding, span.start, span.end)
            yield from _chunks(file, head, b"", span.first_line)
        else:
            head, text = _head(source, file := whole_file(source, stream))
            yield from _chunks(file, head, text, head.first_line)


def read_small(sources: Sequence[Input]) -> Iterator[tuple[int, Chunk]]:
    """Each file is understood on its own. Like neighbours are parsed as one text, since pyarrow is slow to start."""
    for _, group in groupby(enumerate(map(_whole, sources)), lambda entry: _likeness(entry[1][1])):
        places, alike = zip(*group, strict=True)
        files, heads, texts = zip(*alike, strict=True)
        chunks = None if any(file.is_damaged for file in files) else _parse_together(heads, texts)
        for at, (file, head, text) in enumerate(alike):
            if chunks:
                yield places[at], _noted(chunks[at], head, file, head.dialect, is_first=True, has_warned=False)
            else:
                yield from ((places[at], chunk) for chunk in _chunks(file, head, text, head.first_line))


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
    head, text = _head(source, file := whole_file(source, BytesIO(small_files.read_small(source.path))))
    while not file.exhausted:
        text += file.read(file.end)
    return file, head, text


def _chunks(file: TextFile, head: Head, text: bytes, line: int) -> Iterator[Chunk]:
    size, has_warned = _SAMPLE_BYTES if file.source.sample else CHUNK_BYTES, False
    for block in whole_records(file, file.read, size, head, text, line):
        chunk = parse(block, head)
        yield _noted(chunk, head, file, block.dialect, block.lines[0] == head.first_line, has_warned)
        has_warned = has_warned or bool(chunk.notes.warnings)


def _noted(chunk: Chunk, head: Head, file: TextFile, dialect: Dialect, is_first: bool, has_warned: bool) -> Chunk:
    """With what is known of the whole file so far. Only the first chunk that has doubts of its own tells them."""
    facts, warnings = {"encoding": file.encoding.name, **head.notes.facts}, head.notes.warnings
    if dialect is not head.dialect:
        facts |= dialect.facts()
    if file.encoding.words:
        facts["encoding"] += f", guessed: {file.encoding.words!r}"
        warnings += (f"It is read as {facts['encoding']}. If that is garbled, set `reader: encoding`.",)
    if file.is_padded:
        warnings += ("The NUL bytes that pad it are left out.",)
    skipped = [lines for lines in (head.above if is_first else None, chunk.skipped) if lines]
    # The plan is made from the first chunk, so its facts name the totals and footnotes that a later one will meet.
    if is_first and (skipped or head.left_out):
        facts |= as_facts([*chain.from_iterable(map(runs_of, skipped)), *head.left_out])
    notes = replace(head.notes, facts=facts, warnings=warnings if has_warned else warnings + chunk.notes.warnings)
    chunk = chunk.labelled(head.body.layout.labels)
    return replace(chunk, notes=notes, skipped=pa.concat_tables(skipped) if skipped else None)


def _likeness(head: Head) -> Hashable:
    """Equal for files that can be parsed together."""
    return head.dialect, head.shape, head.suspects, bool(head.left_out)


def _parse_together(heads: Sequence[Head], texts: Sequence[bytes]) -> list[Chunk] | None:
    """A chunk for each file's text below its head. None if some line needs its own file's judgement."""
    head = heads[0]
    # An LF after a final CR is no new line, and keeps the next text's leading LF from joining it.
    texts = [text + b"\n" * (text[-1:] not in (b"", b"\n")) for text in texts]
    text, ends = b"".join(texts), list(accumulate(map(len, texts), initial=0))
    if len(heads) == 1 or head.left_out or (head.dialect.is_open and head.dialect.marks_in(text)):
        return None
    block = find_records(text, 0, head.dialect, is_last=True)
    firsts = block.offsets.searchsorted(ends)
    if block.irregular or (block.offsets[firsts] != ends).any() or block.starting_with(head.suspects):
        return None
    try:
        whole = parse(block, head)
    except UnreadableFile:  # it must name its own file and line
        return None
    has_spare_values = head.shape.ends_in_separator and whole.table.num_columns == len(head.shape.headers)
    if len(whole.lines) < len(block.lines) - 1 or whole.notes.warnings or has_spare_values:
        return None
    shifts = [own.first_line - int(block.lines[first]) for own, first in zip(heads, firsts, strict=False)]
    return [
        Chunk(whole.table[first:end], block.lines[first:end] + shift, raw=partial(_raw, block, shift))
        for (first, end), shift in zip(pairwise(firsts.tolist()), shifts, strict=True)
    ]


def _raw(block: Block, shift: int, line: int) -> str:
    return block.raw(line - shift)
