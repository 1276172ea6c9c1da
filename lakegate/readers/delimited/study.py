"""Reads as much of a delimited file as it takes to know its dialect and its header."""

from dataclasses import replace

from lakegate import limits
from lakegate.contracts.reader_settings import ReaderSettings
from lakegate.errors import UnreadableFile
from lakegate.readers.chunks import Input
from lakegate.readers.delimited.dialect import Dialect
from lakegate.readers.delimited.marks import line_bounds
from lakegate.readers.delimited.quoting import settled
from lakegate.readers.delimited.reading import Reading
from lakegate.readers.delimited.sniffing import guess_dialect
from lakegate.readers.delimited.text import TextFile, record_too_long
from lakegate.readers.grid.header import Layout, find_header

_LONG_HEAD_BYTES = 2**21
_GLANCE_ROWS = 12
_STUDY_ROWS = 100


def study(source: Input, file: TextFile, text: bytes, skipped: int) -> tuple[Reading, Layout, tuple[str, ...], bytes]:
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
                reading = Reading(rest, is_whole, wanted, tabbed)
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


def _layout(source: Input, reading: Reading) -> Layout:
    if any(len(record.cells) > limits.MAX_COLUMNS for record in reading.records[:1] + reading.even[:1]):
        problem = f"It has more than the limit of {limits.MAX_COLUMNS:,} columns. Save the columns as rows instead."
        raise UnreadableFile(source.name, problem)
    return find_header(rows_of(reading, source.settings), source.settings, source.known_columns)


def rows_of(reading: Reading, settings: ReaderSettings) -> list[list[str]]:
    rows = [record.cells for record in reading.records]
    return [row[settings.area.columns] for row in rows] if settings.range else rows
