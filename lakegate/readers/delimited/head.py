"""Reads the top of a delimited file: its dialect, its columns, and where its records start."""

import re
from dataclasses import dataclass, replace
from itertools import accumulate

from lakegate import limits
from lakegate.errors import UnreadableFile
from lakegate.readers.chunks import Input, Notes
from lakegate.readers.delimited.blocks import line_bounds
from lakegate.readers.delimited.dialect import NO_SEPARATOR, Dialect
from lakegate.readers.delimited.disguises import refuse_other_text
from lakegate.readers.delimited.sniffing import Reading, guess_dialect
from lakegate.readers.delimited.text import DAMAGE, TextFile, record_too_long
from lakegate.readers.grid.header import Layout, find_header

_HEAD_BYTES = 2**17
_LONG_HEAD_BYTES = 2**21
_GLANCE_ROWS = 12
_STUDY_ROWS = 100
_SEPARATOR_LINE = re.compile(rb'"?sep=([^\r\n"])"?[,;\t]*(?:\r\n|\n|\r)', re.IGNORECASE)


@dataclass(frozen=True)
class Head:
    dialect: Dialect
    headers: tuple[str, ...]
    first_line: int
    """Of the records."""
    notes: Notes


def read_head(source: Input, file: TextFile) -> tuple[Head, bytes]:
    """The head, and the text after it that has been read already."""
    text = file.read(_HEAD_BYTES)
    refuse_other_text(source, text)
    hint = _SEPARATOR_LINE.match(text)
    if hint and not source.settings.separator:
        source = replace(source, settings=source.settings.model_copy(update={"separator": hint[1].decode()}))
    _check_marks(source)
    skipped, wanted = max(bool(hint), source.settings.skip_rows or 0), _GLANCE_ROWS
    while True:
        rest = text[line_bounds(text)[: skipped + 1][-1] :] if skipped else text
        reading, doubts = guess_dialect(source, rest, file.exhausted, wanted)
        layout = _layout(source, reading)
        # Nearly every file is a header above even rows, and many small files must not each pay for a long study.
        is_plain = len(reading.even) == len(reading.records) == wanted and layout.header_row == 0
        if (is_plain and not doubts + layout.warnings) or (file.exhausted and len(reading.table) < wanted):
            break
        if wanted < _STUDY_ROWS:
            wanted = _STUDY_ROWS
            continue
        rows, is_long = 0 if reading.table is reading.records else len(reading.table), len(text) >= _LONG_HEAD_BYTES
        if file.exhausted or rows >= wanted or (is_long and (rows >= 2 or len(reading.records) > 10_000)):
            break
        if len(rest) - (reading.records[-1].end if reading.records else 0) > limits.MAX_RECORD_BYTES:
            raise record_too_long(source, "One of the first records")
        text += file.read(len(text))
    if not layout.headers:
        remedy = "Lower `reader: skip_rows`." if source.settings.skip_rows else "Leave it out with --skip."
        raise UnreadableFile(source.name, f"It holds no header and no rows. {remedy}")
    if any(DAMAGE in header for header in layout.headers):
        raise UnreadableFile(source.name, f"Its header is not valid {file.encoding.name}. Set `reader: encoding`.")
    above = reading.records[: layout.first_data_row]
    lines = list(accumulate((len(reading.text_of([record]).splitlines()) for record in above), initial=skipped + 1))
    headers, mismatch = _fitted_headers(reading, layout)
    facts = reading.dialect.facts() | layout.facts(lines, "line")
    notes = Notes(facts, doubts + layout.warnings + mismatch)
    return Head(reading.dialect, headers, lines[-1], notes), rest[above[-1].end if above else 0 :]


def _check_marks(source: Input) -> None:
    quote = '"' if source.settings.quote is None else source.settings.quote
    marks = [mark for mark in (source.settings.separator, quote, source.settings.escape) if mark]
    if len(set(marks)) < len(marks) or any(not mark.isascii() or mark in "\r\n\0" for mark in marks):
        problem = "`reader: separator`, `quote` and `escape` must be different ASCII characters, and not line ends."
        raise UnreadableFile(source.name, problem)


def _layout(source: Input, reading: Reading) -> Layout:
    if any(len(record.cells) > limits.MAX_COLUMNS for record in reading.records[:1] + reading.even[:1]):
        problem = f"It has more than the limit of {limits.MAX_COLUMNS:,} columns. Save the columns as rows instead."
        raise UnreadableFile(source.name, problem)
    return find_header([record.cells for record in reading.records], source.settings, source.known_columns)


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
