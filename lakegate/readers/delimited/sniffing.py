"""Works out a file's dialect from its first records."""

import re
from collections import Counter
from dataclasses import replace
from functools import cached_property
from typing import Any

from lakegate.readers.chunks import Input
from lakegate.readers.delimited.dialect import NO_SEPARATOR, SEPARATOR_NAMES, Dialect, Record, grammar_of
from lakegate.readers.grid.evidence import is_comment, value_kind, weigh

_TAB_NAME_BONUS = 0.3
_ODD_START_PENALTY = 0.1
_CLOSE_SCORES = 0.05
_SEPARATOR = re.compile("[\t;|,]")


class Reading:
    """The first records of a text as one dialect sees them."""

    def __init__(self, text: bytes, is_whole: bool, wanted_rows: int, dialect: Dialect) -> None:
        self.text, self.is_whole, self.wanted_rows, self.dialect = text, is_whole, wanted_rows, dialect
        self.records: list[Record] = []
        table: list[Record] = []
        grammar, at = grammar_of(dialect), 0
        while at < len(text) and len(table) < wanted_rows and (record := grammar.record(text, at, is_whole)):
            self.records.append(record)
            if "".join(record.cells).strip() and not is_comment(record.cells):
                table.append(record)
            at = record.end
        # The records that are neither blank nor comments; then those of them with the most usual width above one.
        self.table: list[Record] = table or self.records
        widths = Counter(len(record.cells) for record in self.table if len(record.cells) > 1)
        width = max(widths, key=widths.__getitem__, default=0)
        self.even = [record for record in self.table if len(record.cells) == width]
        self.flaws = sum(record.flaw is not None for record in self.table)

    def but(self, **changes: Any) -> "Reading":
        return Reading(self.text, self.is_whole, self.wanted_rows, replace(self.dialect, **changes))

    def text_of(self, records: list[Record]) -> bytes:
        return b"".join(self.text[record.start : record.end] for record in records)

    @cached_property
    def score(self) -> float:
        """High where rows are equally wide, quotes are sound, and few cells still hold some other separator."""
        cells = [cell for record in self.even for cell in record.cells[:20]]
        unsplit = sum(1 for cell in cells if _SEPARATOR.search(cell) and "\n" not in cell and not value_kind(cell))
        odd_start = _ODD_START_PENALTY * (self.table[0] is not self.even[0])
        return (len(self.even) - self.flaws / 2) / len(self.table) - unsplit / len(cells) / 2 - odd_start


def guess_dialect(source: Input, text: bytes, is_whole: bool, rows: int) -> tuple[Reading, tuple[str, ...]]:
    """The best reading of the first rows, and any doubt about it."""
    settings = source.settings

    def split_at(separator: str) -> Reading:
        dialect = Dialect(separator, '"' if settings.quote is None else settings.quote, settings.escape or "")
        return _with_quoting(source, Reading(text, is_whole, rows, dialect))

    def score(reading: Reading) -> float:
        return reading.score + _TAB_NAME_BONUS * (settings.format == "tsv" and reading.dialect.separator == "\t")

    if settings.separator:
        return split_at(settings.separator), ()
    readings = [reading for mark in SEPARATOR_NAMES if mark.encode() in text and (reading := split_at(mark)).even]
    if len(readings) > 1:
        readings.sort(key=score, reverse=True)
    if (best := next(iter(readings), None)) is None or _is_one_column(source, best):
        whole = split_at(NO_SEPARATOR)
        return whole, () if len(source.known_columns) == 1 else _doubt_of_one_column(whole, best)
    if len(readings) > 1 and score(best) - score(readings[1]) < _CLOSE_SCORES:
        chosen, other = best.dialect.describe(), readings[1].dialect.describe()
        return best, (f"Split at each {chosen}, but {other} fits too. Set `reader: separator`.",)
    return best, ()


def _with_quoting(source: Input, reading: Reading) -> Reading:
    text, separator = reading.text_of(reading.table), reading.dialect.separator
    if separator in ",;|" and f"{separator} ".encode() in text and _is_padded(padded := reading.but(padded=True)):
        reading = padded
    if source.settings.escape:
        return reading
    if reading.flaws and b'\\"' in text and not (escaped := reading.but(escape="\\")).flaws:
        return escaped
    is_open = separator == "\t" and source.settings.quote is None
    return reading.but(quote="") if is_open and b'"' in text and _quotes_are_text(text) else reading


def _is_padded(reading: Reading) -> bool:
    wide = [record for record in reading.table if len(record.cells) > 1]
    separator, text = reading.dialect.separator.encode(), re.sub(rb'"[^"]*"', b'"', reading.text_of(wide))
    # Some writers leave the space out before a quote.
    is_ever_tight = re.search(re.escape(separator) + rb'[^ "\r\n]', text)
    return len(reading.even) > 1 and separator + b" " in text.splitlines()[0] and not is_ever_tight


def _quotes_are_text(text: bytes) -> bool:
    """A program that quotes cells leaves no quote outside them; a rare slip among many quoted cells is allowed."""
    rest, quoted_cells = re.subn(rb'(?<![^\t\r\n])"(?:[^"]++|"")*+"(?![^\t\r\n])', b"", text)
    return 4 * sum(b'"' in line for line in rest.splitlines()) > quoted_cells


def _is_one_column(source: Input, reading: Reading) -> bool:
    """Whether a first row of one cell heads a column of texts that hold separators, or is a title above a table."""
    if len(reading.table[0].cells) > 1:
        return False
    if len(source.known_columns) == 1 or source.settings.skip_rows is not None:
        return True
    first, *beneath = (record.cells for record in reading.even)
    if weigh(first, beneath[:12]).is_clearly_header or len(first) == len(source.known_columns):
        return False
    if not beneath or 2 * len(reading.even) < len(reading.table) or reading.dialect.padded:
        return True
    return all(value_kind(line.decode()) for line in reading.text_of(reading.even).splitlines())


def _doubt_of_one_column(whole: Reading, rival: Reading | None) -> tuple[str, ...]:
    word_counts = {len(record.cells[0].split()) for record in whole.table}
    if rival and 2 * len(rival.even) >= len(rival.table):
        seen = SEPARATOR_NAMES[rival.dialect.separator]
    elif len(whole.table) > 2 and len(word_counts) == 1 and min(word_counts) > 1:
        seen = "space"
    else:
        return ()
    return (f"Read as one column, though most lines hold a {seen}. To split them there, set `reader: separator`.",)
