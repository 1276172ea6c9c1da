"""Reads the top of a delimited file: its dialect, its columns, and where its records start."""

import re
from dataclasses import dataclass, replace

from lakegate import limits
from lakegate.errors import UnreadableFile
from lakegate.readers.chunks import Input
from lakegate.readers.dialect import NO_SEPARATOR, Dialect
from lakegate.readers.dialect_guess import Opening, Reading, guess_dialect
from lakegate.readers.disguises import refuse_other_text
from lakegate.readers.header import Layout, find_header
from lakegate.readers.text_blocks import DAMAGE, TextBlocks, line_bounds, record_too_long

_HEAD_BYTES = 2**17
_LONG_HEAD_BYTES = 2**21
_GLANCE_ROWS = 12
_STUDY_ROWS = 100
_SEPARATOR_LINE = re.compile(rb'"?sep=([^\r\n"])"?[,;\t]*(?:\r\n|\n|\r)', re.IGNORECASE)


@dataclass(frozen=True)
class Head:
    dialect: Dialect
    headers: tuple[str, ...]
    lines_above_data: int
    facts: dict[str, str]
    warnings: tuple[str, ...]


def read_head(source: Input, blocks: TextBlocks) -> tuple[Head, bytes]:
    """The head, and the text after it that has been read already."""
    block = blocks.read(_HEAD_BYTES)
    refuse_other_text(source, block)
    hint = _SEPARATOR_LINE.match(block)
    separator = source.settings.separator or (hint[1].decode() if hint else None)
    _check_marks(source, separator)
    while True:
        start = max(hint.end() if hint else 0, _past_lines(block, source.settings.skip_rows or 0))
        opening = Opening(block, start, blocks.exhausted, _GLANCE_ROWS)
        reading = guess_dialect(source, opening, separator)
        # Nearly every file is a header above even rows, and many small files must not each pay for a long study.
        if len(reading.even) == len(reading.records) == _GLANCE_ROWS and not reading.warnings:
            layout = _layout(source, reading)
            if layout.header_row == 0 and not layout.warnings:
                break
        reading = guess_dialect(source, replace(opening, wanted_rows=_STUDY_ROWS), separator)
        enough_rows = _STUDY_ROWS if len(block) < _LONG_HEAD_BYTES else 2
        if blocks.exhausted or (len(reading.table) >= enough_rows and reading.table is not reading.records):
            layout = _layout(source, reading)
            break
        if len(block) - (reading.records[-1].end if reading.records else start) > limits.MAX_RECORD_BYTES:
            raise record_too_long(source, "One of the first records")
        if len(block) >= _LONG_HEAD_BYTES and len(reading.records) > _STUDY_ROWS * _STUDY_ROWS:
            layout = _layout(source, reading)
            break
        block += blocks.read(len(block))
    if not layout.headers:
        remedy = "Lower `reader: skip_rows`." if source.settings.skip_rows else "Leave it out with --skip."
        raise UnreadableFile(source.name, f"It holds no header and no rows. {remedy}")
    if any(DAMAGE in header for header in layout.headers):
        raise UnreadableFile(source.name, f"Its header is not valid {blocks.encoding}. Set `reader: encoding`.")
    starts = [record.start for record in reading.records] + [reading.records[-1].end]
    data_start = starts[layout.first_data_row]
    headers, mismatch = _fitted_headers(reading, layout)
    facts = _facts(reading, layout, block, starts)
    warnings = reading.warnings + layout.warnings + mismatch
    return Head(reading.dialect, headers, _lines_before(block, data_start), facts, warnings), block[data_start:]


def _check_marks(source: Input, separator: str | None) -> None:
    quote = '"' if source.settings.quote is None else source.settings.quote
    marks = [mark for mark in (separator, quote, source.settings.escape) if mark]
    if len(set(marks)) < len(marks) or any(not mark.isascii() or mark in "\r\n\0" for mark in marks):
        problem = "`reader: separator`, `quote` and `escape` must be different ASCII characters, and not line ends."
        raise UnreadableFile(source.name, problem)


def _past_lines(block: bytes, count: int) -> int:
    return int(line_bounds(block)[: count + 1][-1]) if count else 0


def _lines_before(block: bytes, position: int) -> int:
    return len(block[:position].splitlines())


def _layout(source: Input, reading: Reading) -> Layout:
    rows = [record.cells for record in reading.records]
    if any(len(row) > limits.MAX_COLUMNS for row in rows[:1] + [record.cells for record in reading.even[:1]]):
        problem = f"It has more than the limit of {limits.MAX_COLUMNS:,} columns. Save the columns as rows instead."
        raise UnreadableFile(source.name, problem)
    settings = source.settings
    if settings.skip_rows:
        settings = settings.model_copy(update={"skip_rows": 0})
    return find_header(rows, settings, source.known_columns)


def _fitted_headers(reading: Reading, layout: Layout) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Some programs write a header that is one cell narrower or wider than every row."""
    headers = layout.headers
    rows = [record.cells for record in reading.records[layout.first_data_row :] if any(record.cells)]
    widths = set(map(len, rows))
    if widths == {len(headers) - 1} and not headers[-1].strip():
        return headers[:-1], ()
    if widths == {len(headers) + 1} and reading.dialect.separator != NO_SEPARATOR:
        if not any(row[-1] for row in rows):
            return (*headers, ""), ()
        if reading.dialect.separator == "\t" and len({row[0] for row in rows}) == len(rows) > 1:
            warning = "The header is one name short, so the first column is taken for row names, as R writes them."
            return ("", *headers), (f"{warning} If that is wrong, add the missing name to the file.",)
    return headers, ()


def _facts(reading: Reading, layout: Layout, block: bytes, starts: list[int]) -> dict[str, str]:
    dialect = reading.dialect
    facts = {"separator": dialect.describe(), "header": "none"}
    if layout.header_row is not None:
        facts["header"] = f"line {_lines_before(block, starts[layout.header_row]) + 1}"
    passed_over = sum(len(block[starts[at] : starts[at + 1]].splitlines()) for at in layout.passed_over)
    if count := passed_over + _lines_before(block, starts[0]):
        facts["passed over"] = f"{count} line{'s' * (count > 1)} above the data"
    if not dialect.quote:
        facts["quotes"] = "plain text"
    if dialect.escape:
        facts["escape"] = dialect.escape
    return facts
