"""Reads the top of a delimited file: its dialect, its columns, and where its records start."""

import codecs
import csv
import re
from dataclasses import dataclass, replace
from itertools import accumulate, chain, islice, permutations

import pyarrow as pa

from lakegate import limits
from lakegate.contracts.reader_settings import ReaderSettings
from lakegate.errors import UnreadableFile
from lakegate.readers.chunks import Input, Notes
from lakegate.readers.delimited.dialect import Dialect
from lakegate.readers.delimited.disguises import refuse_other_text
from lakegate.readers.delimited.grammar import TrialReading
from lakegate.readers.delimited.marks import line_bounds
from lakegate.readers.delimited.quoting import settled
from lakegate.readers.delimited.shape import Shape, find_shape
from lakegate.readers.delimited.sniffing import guess_dialect
from lakegate.readers.delimited.text import DAMAGE, TextFile, record_too_long
from lakegate.readers.grid.body import REMARKS, Body
from lakegate.readers.grid.evidence import Row, starts_plainly
from lakegate.readers.grid.header import Layout, find_header
from lakegate.readers.grid.tables import OPENING_ROWS, later_tables
from lakegate.readers.passed_over import EMPTY_ROW, OUTSIDE, PassedOver, skipped_lines

_HEAD_BYTES = 2**17
_PLAIN_ROWS = 12
_SEPARATOR_LINE = re.compile(rb'"?sep=([^\r\n"])"?[,;\t]*(?:\r\n|\n|\r)', re.IGNORECASE)
_PLAIN_BYTES = 2**12
_QUOTED_CELL = re.compile(rb'"(?<![^,;|\r\n]")(?:[^"\\]++|"")*+"(?=[,;|\r\n])')
_PLAIN_SETTINGS = {"format", "encoding", "date_order", "decimal_mark", "nulls"}
_PLAIN_BYTE_VALUES = bytes(set(range(256)) - set(b",;|\t\x01\"'\\"))
_GFF_COLUMNS = ("seqid", "source", "type", "start", "end", "score", "strand", "phase", "attributes")
_SUSPECTS = (codecs.BOM_UTF8, b'"# ', *map(str.encode, REMARKS))
_LONG_HEAD_BYTES = 2**21
_GLANCE_ROWS = 12
_STUDY_ROWS = 100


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
    above: pa.Table | None = None
    """The skipped lines above the records."""
    left_out: tuple[PassedOver, ...] = ()
    """Totals, footnotes and whatever else is known by its line."""


def read_head(source: Input, file: TextFile) -> tuple[Head, bytes]:
    """The head, and the text after it that has been read already."""
    text = file.read(file.end if file.end <= 8 * _HEAD_BYTES else _HEAD_BYTES)
    refuse_other_text(source, text)
    if not file.is_damaged and (plain := _plain_head(source, text)):
        return plain
    hint = _SEPARATOR_LINE.match(text)
    source = _as_stated(source, text, hint[1].decode() if hint else None)
    area = source.settings.area
    skipped = max(bool(hint), (area.first_row or 1) - 1)
    reading, layout, doubts, text = _study(source, file, text, skipped)
    if not layout.headers:
        remedy = "Check `reader: skip_rows` and `range`." if any(area) else "Leave it out with --skip."
        raise UnreadableFile(source.name, f"It holds no header and no rows. {remedy}")
    layout.require_units(source.name, source.known_comments)
    if any(DAMAGE in header for header in layout.headers):
        raise UnreadableFile(source.name, f"Its header is not valid {file.encoding.name}. Set `reader: encoding`.")
    records = reading.records if layout.passed_over else reading.records[: layout.first_data_row]
    texts = [reading.text[record.start : record.end] for record in records]
    lines = list(accumulate((len(text.splitlines()) for text in texts), initial=skipped + 1))
    rows = _rows_of(reading, source.settings)
    if layout.passed_over and area.last_row is None:
        _refuse_stacked_tables(source, rows, lines)
    shape, found = find_shape(source, reading, layout), layout.notes(lines, "line")
    if shape.headers[1:] == layout.headers and any(layout.headers) and not any(area):  # row names
        labels = ((), *layout.labels) if layout.labels else ()
        layout, found = replace(layout, headers=shape.headers, labels=labels), replace(found, declared=None)
    body = Body(layout, rows)
    notes = replace(
        found, facts=reading.dialect.facts() | dict(found.facts), warnings=doubts + found.warnings + shape.warnings
    )
    above = [(line, OUTSIDE, raw) for line, raw in enumerate(text.splitlines()[:skipped] if skipped else (), 1)]
    above += [
        (lines[at], layout.passed_over.get(at, EMPTY_ROW), texts[at])
        for at in range(layout.first_data_row)
        if at not in layout.header_rows
    ]
    again = (_ways_to_repeat(texts[at], records[at].cells, reading.dialect.separator) for at in body.repeatable)
    suspects = tuple(dict.fromkeys(chain(_SUSPECTS, *again)))
    first_line = lines[layout.first_data_row]
    head = Head(source, reading.dialect, shape, body, first_line, notes, suspects, _skipped(above, reading.dialect))
    start = len(text) - len(reading.text) if area.last_row is None else int(line_bounds(text)[: skipped + 1][-1])
    return head, text[start + sum(map(len, texts[: layout.first_data_row])) :]


def _skipped(lines: list[tuple[int, str, bytes]], dialect: Dialect) -> pa.Table | None:
    texts = ((line, kind, raw.decode().rstrip("\r\n").replace(DAMAGE, "\ufffd")) for line, kind, raw in lines)
    return skipped_lines([(line, kind, text) for line, kind, text in texts if text.strip(dialect.blanks)])


def _plain_head(source: Input, text: bytes) -> tuple[Head, bytes] | None:
    """Names above even rows with one separator and sound quotes. Thousands of files must not each pay for a study."""
    lines = _QUOTED_CELL.sub(b"x", text[:_PLAIN_BYTES]).splitlines(keepends=True)
    if len(lines) <= _PLAIN_ROWS or not source.settings.model_fields_set <= _PLAIN_SETTINGS:
        return None
    top, lines = b"".join(lines[:_PLAIN_ROWS]), text[:_PLAIN_BYTES].splitlines(keepends=True)
    marks = set(top.translate(None, _PLAIN_BYTE_VALUES))
    if len(marks) != 1 or (separator := chr(marks.pop())) not in ",;|" or b"::" in top:
        return None
    rows = list(islice(csv.reader(map(bytes.decode, lines), delimiter=separator), _PLAIN_ROWS))
    if f"{separator} ".encode() in lines[0] or lines[0].count(b'"') % 2 or not starts_plainly(rows):
        return None
    dialect, headers = Dialect(separator), tuple(rows[0])
    body, notes = Body(Layout(headers, 1, (0,)), rows), Notes({**dialect.facts(), "header": "line 1"}, header_rows=1)
    suspects = (*_SUSPECTS, *_ways_to_repeat(lines[0], headers, separator))
    return Head(source, dialect, Shape(headers), body, 2, notes, suspects), text[len(lines[0]) :]


def _ways_to_repeat(line: bytes, cells: Row, separator: str) -> list[bytes]:
    """How a row above the data may start where it comes again: as it did, or as another program would write it."""
    respelt = (separator.join(cells[:4]), '"' + f'"{separator}"'.join(cells[:4]) + '"')
    return [start[:32] for start in (line.rstrip(), *map(str.encode, respelt)) if start]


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
    quote = '"' if settings.quote is None else settings.quote
    marks = [mark for mark in (settings.separator, quote, settings.escape) if mark]
    is_shared = any(one in other for one, other in permutations(marks, 2))
    if is_shared or not all(mark.isascii() and set(mark).isdisjoint("\r\n\0") for mark in marks):
        problem = "`reader: separator`, `quote` and `escape` must be different ASCII characters, and not line ends."
        raise UnreadableFile(source.name, problem)
    return source


def _refuse_stacked_tables(source: Input, rows: list[list[str]], lines: list[int]) -> None:
    """A small table above a larger one must not be passed over as its title."""
    numbered = list(zip(lines, rows, strict=False))
    starts = (at for at, row in enumerate(rows) if any(row) and not (at and any(rows[at - 1])))
    for line in later_tables(numbered[at : at + OPENING_ROWS] for at in starts):
        raise second_table(source, line)


def _study(
    source: Input, file: TextFile, text: bytes, skipped: int
) -> tuple[TrialReading, Layout, tuple[str, ...], bytes]:
    """Reads on until there are enough rows to judge by. Gives all the text that it has read too."""
    wanted, last_row = _GLANCE_ROWS, source.settings.area.last_row
    tabbed: Dialect | None = None
    while True:
        rest, is_whole = text, file.exhausted
        if skipped or last_row:
            bounds = line_bounds(text)
            is_whole = is_whole or len(bounds) > (last_row or len(bounds))
            rest = text[bounds[: skipped + 1][-1] : bounds[: last_row and last_row + 1][-1]]
        reading, doubts = guess_dialect(source, rest, is_whole, wanted)
        if (dialect := reading.dialect).separator == "\t" and dialect.quote == '"' and not dialect.escape:
            if b'"' not in text and b"\\" not in text:
                reading.dialect = replace(dialect, is_open=True)
            elif (tabbed := tabbed or settled(source, dialect)) != dialect:
                reading = TrialReading(rest, is_whole, wanted, tabbed)
        layout = _layout(source, reading)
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


def _layout(source: Input, reading: TrialReading) -> Layout:
    if any(len(record.cells) > limits.MAX_COLUMNS for record in reading.records[:1] + reading.even[:1]):
        problem = f"It has more than the limit of {limits.MAX_COLUMNS:,} columns. Save the columns as rows instead."
        raise UnreadableFile(source.name, problem)
    return find_header(_rows_of(reading, source.settings), source.settings, source.known_columns, source.known_comments)


def _rows_of(reading: TrialReading, settings: ReaderSettings) -> list[list[str]]:
    # In a file of one column, `""` is a missing value and no blank line.
    rows = [
        ["NA"] if one.cells == [""] and reading.text[one.start] == ord('"') else one.cells for one in reading.records
    ]
    return [row[settings.area.columns] or [""] for row in rows] if settings.range else rows
