"""Cuts INSERT statements into values. Plain rows go many at once, and any other row value by value."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, lru_cache

import pyarrow as pa

from lakegate.readers.sql.blocks import Block
from lakegate.readers.sql.dialects import Dialect
from lakegate.readers.sql.dump_index import Run
from lakegate.readers.sql.expressions import parse
from lakegate.readers.sql.literals import literal_values, plain_pattern
from lakegate.readers.sql.plain_rows import plain_rows
from lakegate.readers.sql.statements import SWALLOWED_INSERT, Script, body_pattern
from lakegate.readers.sql.syntax import bracketed, end_of, pattern, uncommented
from lakegate.readers.sql.tables import Column

_CLAUSE = pattern(rb"(?P<conflict>(?:AS\s+\w+\s+)?ON\s+(?:CONFLICT|DUPLICATE))\b|RETURNING\b")
_MORE_ROWS = pattern(rb"\)\s*,\s*\(|\bINSERT\s")
_CONFLICT_WARNING = "ON CONFLICT and ON DUPLICATE KEY clauses are not run; `on_duplicate` decides about repeated keys."
_MANY_ROWS_SHARE = 16
"""Less than this part of a block is gathered row by row, with what follows it."""
UNKNOWN_DEFAULT = "{} is null where the dump leaves it for the database to work out."


def insert_blocks(script: Script, run: Run, size: int) -> Iterator[Block]:
    rows = _Rows(script, run)
    for position, end in run.ranges:
        while position < end:
            if end - position > size // _MANY_ROWS_SHARE and (taken := _at_once(script, run, position, end, size)):
                yield from [rows.block()] if rows.spans or rows.warnings else ()
                yield taken[0]
                script.release(position := taken[1])
                rows = _Rows(script, run)
                continue
            position = rows.take(position, end, size)
            if rows.size >= size:
                yield rows.block()
                script.release(position)
                rows = _Rows(script, run)
    if rows.spans or rows.warnings:
        yield rows.block()


def _at_once(script: Script, run: Run, start: int, end: int, size: int) -> tuple[Block, int] | None:
    """A block of plain rows, and where it ends."""
    _, between_rows = _patterns(run.dialect, len(run.columns), len(run.head))
    while found := between_rows.match(script.data, start, end):
        start = found.end()
    if not (rows := plain_rows(script.data[start : min(end, start + size)], run.head, len(run.columns), run.dialect)):
        return None
    values, spans = [literal_values(column, run.dialect) for column in rows[0]], rows[1] + start
    return Block(values, len(spans), {}, cache(spans.tolist)), int(spans[-1, 1])


@dataclass
class _Rows:
    """The rows of one block, as they are gathered."""

    script: Script
    run: Run
    size: int = 0
    literals: list[tuple[bytes, ...]] = field(default_factory=list)
    spans: list[tuple[int, int]] = field(default_factory=list)
    problems: dict[int, str] = field(default_factory=dict)
    warnings: set[str] = field(default_factory=set)

    def take(self, start: int, end: int, size: int) -> int:
        """Takes rows until the block has `size` bytes or the range ends, and returns how far it came."""
        data, position, stop = self.script.data, start, min(end, start + size - self.size)
        plain_row, between_rows = _patterns(self.run.dialect, len(self.run.columns), len(self.run.head))
        while position < stop:
            if found := plain_row.match(data, position, end):
                self.literals.append(found.groups())
                self.spans.append((position, found.end("end")))
                position = found.end()
            elif found := between_rows.match(data, position, end):
                position = found.end()
            else:
                position = self._take_unusual(position, end)
        if self.spans:
            self.script.check_length(*self.spans[-1])
        self.size += position - start
        return position

    def _take_unusual(self, start: int, end: int) -> int:
        data, columns = self.script.data, self.run.columns
        if clause := _CLAUSE.match(data, start, end):
            self.warnings.update([_CONFLICT_WARNING] if clause["conflict"] else [])
            return self._statement_end(start, end, SWALLOWED_INSERT)
        row_end = None
        try:
            items, row_end = bracketed(data, start, end, self.run.dialect)
            self.script.check_length(start, row_end)
            if len(items) != len(columns):
                raise ValueError(f"{len(items)} values for {len(columns)} columns")
            self.literals.append(tuple(map(self._literal, items, columns)))
        except ValueError as error:
            self.problems[len(self.spans)] = str(error)
        self.spans.append((start, row_end or self._statement_end(start, end, _MORE_ROWS)))
        return self.spans[-1][1]

    def _statement_end(self, start: int, end: int, more_rows: re.Pattern[bytes]) -> int:
        """The rest of a statement is passed over or rejected whole, unless rows would go uncounted with it."""
        stop = min(end, max(start + 1, end_of(body_pattern(self.run.dialect), self.script.data, start)))
        if more_rows.search(self.script.data, start, stop):
            raise self.script.error(start, "a bracket, quote or semicolon is missing, so rows run together. Add it.")
        return stop

    def _literal(self, item: bytes, column: Column) -> bytes:
        dialect = self.run.dialect
        if found := _plain_value(dialect).fullmatch(item):
            return found[1]
        if (item := uncommented(item, dialect)).upper() == b"DEFAULT":
            if not column.default or (column.sequence and not self.run.sequence):
                self.warnings.add(UNKNOWN_DEFAULT.format(column.name))
            return column.default.plain_literal(dialect) if column.default else b"NULL"
        try:
            parsed = parse(item, dialect)
            return parsed.constant(parsed.tree).plain_literal(dialect)
        except ValueError:
            raise ValueError(f"`{item[:40].decode(errors='replace')}` is not a plain value") from None

    def block(self) -> Block:
        width = len(self.run.columns)
        columns = list(zip(*self.literals, strict=False))[:width] or [()] * width
        values = [literal_values(pa.array(column, pa.binary()), self.run.dialect) for column in columns]
        self.literals = []
        return Block(values, len(self.spans), self.problems, lambda: self.spans, tuple(sorted(self.warnings)))


@lru_cache(maxsize=16)
def _plain_value(dialect: Dialect) -> re.Pattern[bytes]:
    return re.compile(rb"\s*+(?:N(?='))?%b\s*+" % plain_pattern(dialect), re.DOTALL)


@lru_cache(maxsize=256)
def _patterns(dialect: Dialect, width: int, head_length: int) -> tuple[re.Pattern[bytes], re.Pattern[bytes]]:
    """A plain row with what follows it; and what lies between rows, which may be the next statement's head."""
    between = rb"(?:[\s,]++|;%b.{%d}|%b)" % (dialect.gap, head_length, dialect.comment)
    values = b",".join([_plain_value(dialect).pattern] * width)
    return re.compile(rb"\(%b\)(?P<end>)%b*+" % (values, between), re.DOTALL), re.compile(between, re.DOTALL)
