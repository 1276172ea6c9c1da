"""Reads the top of a delimited file: its dialect, its columns, and where its records start."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import accumulate

from lakegate import limits
from lakegate.errors import UnreadableFile
from lakegate.readers.chunks import Input, Notes
from lakegate.readers.delimited.blocks import line_bounds
from lakegate.readers.delimited.dialect import Dialect
from lakegate.readers.delimited.disguises import refuse_other_text
from lakegate.readers.delimited.quoting import settled
from lakegate.readers.delimited.reading import Reading
from lakegate.readers.delimited.shape import Shape, find_shape
from lakegate.readers.delimited.sniffing import guess_dialect
from lakegate.readers.delimited.text import DAMAGE, TextFile, record_too_long
from lakegate.readers.grid.body import REMARKS, Body
from lakegate.readers.grid.header import Layout, find_header
from lakegate.readers.grid.tables import OPENING_ROWS, later_tables
from lakegate.readers.passed_over import PassedOver

_HEAD_BYTES = 2**17
_LONG_HEAD_BYTES = 2**21
_GLANCE_ROWS = 12
_STUDY_ROWS = 100
_SEPARATOR_LINE = re.compile(rb'"?sep=([^\r\n"])"?[,;\t]*(?:\r\n|\n|\r)', re.IGNORECASE)
_GFF_COLUMNS = ("seqid", "source", "type", "start", "end", "score", "strand", "phase", "attributes")
_SUSPECTS = (codecs.BOM_UTF8, b'"# ', *map(str.encode, REMARKS))


@dataclass(frozen=True)
class Head:
    source: Input
    """With the settings that the file itself states."""
    dialect: Dialect
    shape: Shape
    body: Body
    first_line: int
    """Of the records."""
    notes: Notes
    suspects: tuple[bytes, ...]
    """How the lines start that may be comments, or the header again."""
    left_out: tuple[PassedOver, ...] = ()
    """Totals, footnotes and whatever else is known by its line."""


def read_head(source: Input, file: TextFile) -> tuple[Head, bytes]:
    """The head, and the text after it that has been read already."""
    text = file.read(_HEAD_BYTES)
    refuse_other_text(source, text)
    hint = _SEPARATOR_LINE.match(text)
    source = _as_stated(source, text, hint[1].decode() if hint else None)
    area = source.settings.area
    skipped = max(bool(hint), (area.first_row or 1) - 1)
    reading, layout, doubts, text = _study(source, file, text, skipped)
    if not layout.headers:
        remedy = "Check `reader: skip_rows` and `range`." if any(area) else "Leave it out with --skip."
        raise UnreadableFile(source.name, f"It holds no header and no rows. {remedy}")
    if any(DAMAGE in header for header in layout.headers):
        raise UnreadableFile(source.name, f"Its header is not valid {file.encoding.name}. Set `reader: encoding`.")
    texts = [reading.text[record.start : record.end] for record in reading.records]
    lines = list(accumulate((len(text.splitlines()) for text in texts), initial=skipped + 1))
    rows = [record.cells[area.columns] for record in reading.records]
    if layout.passed_over and area.last_row is None:
        _refuse_stacked_tables(source, rows, lines)
    shape, found = find_shape(source, reading, layout), layout.notes(lines, "line")
    if shape.headers[1:] == layout.headers and any(layout.headers) and not any(area):  # row names
        layout, found = replace(layout, headers=shape.headers), replace(found, declared=None)
    body = Body(layout, rows)
    above = (PassedOver(1, skipped, "skipped"),) if skipped > bool(hint) else ()
    notes = Notes(
        reading.dialect.facts() | dict(found.facts),
        doubts + found.warnings + shape.warnings,
        found.declared,
        above + found.passed_over,
    )
    suspects = (*_SUSPECTS, *filter(None, dict.fromkeys(_ways_to_repeat(body, reading))))
    first_line = lines[layout.first_data_row]
    head = Head(source, reading.dialect, shape, body, first_line, notes, suspects)
    start = len(text) - len(reading.text) if area.last_row is None else int(line_bounds(text)[: skipped + 1][-1])
    return head, text[start + sum(map(len, texts[: layout.first_data_row])) :]


def _ways_to_repeat(body: Body, reading: Reading) -> Iterator[bytes]:
    """How a row above the data may start where it comes again: as it did, or as another program would write it."""
    separator = reading.dialect.separator
    for at in body.repeatable:
        record = reading.records[at]
        yield reading.text[record.start : record.end].rstrip()[:32]
        yield separator.join(record.cells[:4]).encode()[:32]
        yield separator.join(f'"{cell}"' for cell in record.cells[:4]).encode()[:32]


def second_table(source: Input, line: int) -> UnreadableFile:
    return UnreadableFile(
        source.name,
        f"A second table starts on line {line}. Say which lines to load with `reader: range`, such as "
        f'"1:{line - 1}" or "{line}:". To load both, list the file under two tables of the contract.',
    )


def _as_stated(source: Input, text: bytes, separator: str | None) -> Input:
    """Adds what the file's first line says about the rest. The contract's own settings outrank it."""
    stated: dict[str, object] = {"separator": separator} if separator else {}
    if source.settings.format == "gff" or text.startswith(b"##gff-version"):
        stated = {"format": "gff", "separator": "\t", "quote": "", "header": False}
        source = replace(source, known_columns=source.known_columns or _GFF_COLUMNS)
    if stated:
        own = source.settings.model_dump(exclude_none=True, exclude={"format"})
        source = replace(source, settings=source.settings.model_copy(update=stated | own))
    settings = source.settings
    marks = [
        mark
        for mark in (settings.separator, '"' if settings.quote is None else settings.quote, settings.escape)
        if mark
    ]
    if any(
        not mark.isascii() or set(mark) & set("\r\n\0") or sum(mark in other for other in marks) > 1 for mark in marks
    ):
        problem = "`reader: separator`, `quote` and `escape` must be different ASCII characters, and not line ends."
        raise UnreadableFile(source.name, problem)
    return source


def _study(source: Input, file: TextFile, text: bytes, skipped: int) -> tuple[Reading, Layout, tuple[str, ...], bytes]:
    """Reads on until there are enough rows to judge by. Gives all the text that it has read too."""
    wanted, last_row = _GLANCE_ROWS, source.settings.area.last_row
    settle = cache(lambda dialect: settled(source, dialect))
    while True:
        rest, is_whole = text, file.exhausted
        if skipped or last_row:
            bounds = line_bounds(text)
            is_whole = is_whole or len(bounds) > (last_row or len(bounds))
            rest = text[bounds[: skipped + 1][-1] : bounds[: last_row and last_row + 1][-1]]
        reading, doubts = guess_dialect(source, rest, is_whole, wanted)
        if (dialect := reading.dialect).separator == "\t" and dialect.quote == '"' and not dialect.escape:
            has_marks = b'"' in text or b"\\" in text
            if has_marks and settle(dialect) != dialect:
                reading = Reading(rest, is_whole, wanted, settle(dialect))
            reading.dialect = reading.dialect if has_marks else replace(dialect, is_open=True)
        layout = _layout(source, reading)
        # Nearly every file is a header above even rows, and many small files must not each pay for a long study.
        is_plain = len(reading.even) == len(reading.records) == wanted and layout.header_rows == (0,)
        if (is_plain and not doubts + layout.warnings) or (is_whole and len(reading.table) < wanted):
            return reading, layout, doubts, text
        if wanted < _STUDY_ROWS:
            wanted = _STUDY_ROWS
            continue
        rows, is_long = 0 if reading.table is reading.records else len(reading.table), len(text) >= _LONG_HEAD_BYTES
        if is_whole or rows >= wanted or (is_long and (rows >= 2 or len(reading.records) > 10_000)):
            return reading, layout, doubts, text
        if len(rest) - (reading.records[-1].end if reading.records else 0) > limits.MAX_RECORD_BYTES:
            raise record_too_long(source, "One of the first records")
        text += file.read(len(text))


def _layout(source: Input, reading: Reading) -> Layout:
    if any(len(record.cells) > limits.MAX_COLUMNS for record in reading.records[:1] + reading.even[:1]):
        problem = f"It has more than the limit of {limits.MAX_COLUMNS:,} columns. Save the columns as rows instead."
        raise UnreadableFile(source.name, problem)
    columns = source.settings.area.columns
    return find_header([record.cells[columns] for record in reading.records], source.settings, source.known_columns)


def _refuse_stacked_tables(source: Input, rows: list[list[str]], lines: list[int]) -> None:
    """A small table above a larger one must not be passed over as its title."""
    numbered = list(zip(lines, rows, strict=False))
    starts = (at for at, row in enumerate(rows) if any(row) and not (at and any(rows[at - 1])))
    for line in later_tables(numbered[at : at + OPENING_ROWS] for at in starts):
        raise second_table(source, line)
