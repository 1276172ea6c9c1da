"""Works out a file's dialect from its first records."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

from lakegate.readers.chunks import Input
from lakegate.readers.delimited.dialect import NO_SEPARATOR, SEPARATOR_NAMES, Dialect, Record, grammar_of
from lakegate.readers.grid.evidence import is_comment, value_kind, weigh

_TAB_NAME_BONUS = 0.3
_ODD_START_PENALTY = 0.1
_CLOSE_SCORES = 0.05
_SEPARATOR = re.compile("[\t;|,]")
_QUOTED = re.compile(rb'"[^"]*"')


@dataclass(frozen=True)
class Opening:
    """The start of a file's text, past any lines that are skipped unread."""

    block: bytes
    start: int
    is_whole: bool
    wanted_rows: int

    def under(self, dialect: Dialect) -> "Reading":
        grammar, at = grammar_of(dialect), self.start
        records: list[Record] = []
        table: list[Record] = []
        while at < len(self.block) and len(table) < self.wanted_rows:
            if (record := grammar.record(self.block, at, self.is_whole)) is None:
                break
            records.append(record)
            if "".join(record.cells).strip() and not is_comment(record.cells):
                table.append(record)
            at = record.end
        return Reading(dialect, records, table or records)

    def text_of(self, records: list[Record]) -> bytes:
        return b"".join(self.block[record.start : record.end] for record in records)


@dataclass(frozen=True)
class Reading:
    """The first records as one dialect sees them."""

    dialect: Dialect
    records: list[Record]
    table: list[Record]
    """The records that are neither blank nor comments."""
    warnings: tuple[str, ...] = ()

    @cached_property
    def even(self) -> list[Record]:
        """The records with the most usual number of cells above one."""
        widths = Counter(len(record.cells) for record in self.table if len(record.cells) > 1)
        width = max(widths, key=widths.__getitem__, default=0)
        return [record for record in self.table if len(record.cells) == width]

    @cached_property
    def flaws(self) -> int:
        return sum(record.flaw is not None for record in self.table)

    @cached_property
    def score(self) -> float:
        """High where rows are equally wide, quotes are sound, and few cells still hold some other separator."""
        cells = [cell for record in self.even for cell in record.cells[:20]]
        if not cells:
            return -1
        unsplit = sum(1 for cell in cells if _SEPARATOR.search(cell) and "\n" not in cell and not value_kind(cell))
        odd_start = _ODD_START_PENALTY * (self.table[0] is not self.even[0])
        return (len(self.even) - self.flaws / 2) / len(self.table) - unsplit / len(cells) / 2 - odd_start


def guess_dialect(source: Input, opening: Opening, separator: str | None) -> Reading:
    if separator:
        return _with_quoting(source, opening, separator)
    present = [mark for mark in SEPARATOR_NAMES if mark.encode() in opening.block]
    readings = [reading for mark in present if (reading := _with_quoting(source, opening, mark)).even]
    if not readings:
        return _one_column(source, opening)
    named_tabs = source.settings.format == "tsv"

    def score(reading: Reading) -> float:
        return reading.score + _TAB_NAME_BONUS * (named_tabs and reading.dialect.separator == "\t")

    best, *others = sorted(readings, key=score, reverse=True) if len(readings) > 1 else readings
    if _is_one_column(source, opening, best):
        return _one_column(source, opening, best)
    if others and score(best) - score(others[0]) < _CLOSE_SCORES:
        chosen, other = best.dialect.describe(), others[0].dialect.describe()
        return replace(best, warnings=(f"Split at each {chosen}, but {other} fits too. Set `reader: separator`.",))
    return best


def _with_quoting(source: Input, opening: Opening, separator: str) -> Reading:
    settings = source.settings
    quote = '"' if settings.quote is None else settings.quote
    reading = opening.under(Dialect(separator, quote, settings.escape or ""))
    text = opening.text_of(reading.table)
    if separator in ",;|" and separator.encode() + b" " in text:
        padded = opening.under(replace(reading.dialect, padded=True))
        if _is_padded_throughout(opening, padded):
            reading = padded
    if reading.flaws and not settings.escape and b'\\"' in text:
        escaped = opening.under(replace(reading.dialect, escape="\\"))
        if not escaped.flaws:
            return escaped
    if separator == "\t" and settings.quote is None and b'"' in text and _quotes_are_text(reading, text):
        return opening.under(replace(reading.dialect, quote=""))
    return reading


def _is_padded_throughout(opening: Opening, reading: Reading) -> bool:
    if len(reading.even) < 2:
        return False
    wide = [record for record in reading.table if len(record.cells) > 1]
    separator, text = reading.dialect.separator.encode(), _QUOTED.sub(b'"', opening.text_of(wide))
    # Some writers leave the space out before a quote.
    return separator + b" " in text.splitlines()[0] and not re.search(re.escape(separator) + rb'[^ "\r\n]', text)


def _quotes_are_text(reading: Reading, text: bytes) -> bool:
    """A program that quotes cells leaves no quote outside them; a rare slip among many quoted cells is allowed."""
    rest, quoted_cells = re.subn(rb'(?<![^\t\r\n])"(?:[^"]++|"")*+"(?![^\t\r\n])', b"", text)
    return not reading.dialect.escape and 4 * sum(b'"' in line for line in rest.splitlines()) > quoted_cells


def _is_one_column(source: Input, opening: Opening, reading: Reading) -> bool:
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
    return all(value_kind(line.decode()) for line in opening.text_of(reading.even).splitlines())


def _one_column(source: Input, opening: Opening, rival: Reading | None = None) -> Reading:
    reading = _with_quoting(source, opening, NO_SEPARATOR)
    word_counts = {len(record.cells[0].split()) for record in reading.table}
    if len(source.known_columns) == 1:
        return reading
    if rival and 2 * len(rival.even) >= len(rival.table):
        seen = SEPARATOR_NAMES[rival.dialect.separator]
    elif len(reading.table) > 2 and len(word_counts) == 1 and min(word_counts) > 1:
        seen = "space"
    else:
        return reading
    warning = f"Read as one column, though most lines hold a {seen}. To split them there, set `reader: separator`."
    return replace(reading, warnings=(warning,))
