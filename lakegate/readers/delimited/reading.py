"""The first records of a text as one dialect sees them."""

import re
from dataclasses import replace
from functools import cached_property
from typing import Any

from lakegate.readers.delimited.dialect import Dialect
from lakegate.readers.delimited.grammar import Record, grammar_of
from lakegate.readers.grid.evidence import is_comment, value_kind

_ODD_START_PENALTY = 0.1
_SEPARATOR = re.compile("[\t;|,\x01]")


class Reading:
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
        widths = [len(record.cells) for record in self.table if len(record.cells) > 1]
        width = max(dict.fromkeys(widths), key=widths.count, default=0)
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
