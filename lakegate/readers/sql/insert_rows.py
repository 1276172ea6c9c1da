"""Cuts INSERT statements into values. One pattern takes a row of plain literals; any other row is tokenized."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache

import pyarrow as pa

from lakegate.limits import MAX_RECORD_BYTES
from lakegate.readers.sql.dialects import Dialect
from lakegate.readers.sql.literals import literal_pattern, literal_values, plain_literal
from lakegate.readers.sql.statements import Script, Statement, body_pattern, end_of, gap_pattern
from lakegate.readers.sql.tables import Column
from lakegate.readers.sql.tokens import Token, comma_separated, tokenize
from lakegate.readers.sql.values import Block

_BLOCK_BYTES = 2**21  # Each value is a Python object for a moment, many times its size.
_CLAUSE = re.compile(rb"(?P<conflict>(?:AS\s+\w+\s+)?ON\s+(?:CONFLICT|DUPLICATE))\b|RETURNING\b", re.IGNORECASE)
_MORE_ROWS = re.compile(rb"\)\s*,\s*\(|\bINSERT\s", re.IGNORECASE)
_CONFLICT_WARNING = "ON CONFLICT and ON DUPLICATE KEY clauses are not run; `on_duplicate` decides about repeated keys."


def insert_head(script: Script, statement: Statement) -> bytes:
    """The statement up to and including VALUES; empty where it is no such INSERT."""
    found = _head_pattern(statement.dialect).match(script.data, statement.start, statement.end)
    return found[0] if found else b""


def first_row_width(script: Script, start: int, end: int, dialect: Dialect) -> int:
    start = end_of(gap_pattern(dialect), script.data, start)
    try:
        row = script.data[start : _row_end(script, start, end, dialect) or start]
        return len(comma_separated(tokenize(row[1:-1], dialect)))
    except ValueError:
        return 1


def insert_blocks(
    script: Script, stretches: list[tuple[int, int]], head: bytes, columns: Sequence[Column], dialect: Dialect
) -> Iterator[Block]:
    """A stretch runs from just after one `head` to the end of the last statement that begins with it."""
    rows = _Rows(script, head, columns, dialect)
    for position, end in stretches:
        while position < end:
            position = rows.take(position, end)
            if rows.size >= _BLOCK_BYTES:
                yield rows.block()
                script.release(position)
                rows = _Rows(script, head, columns, dialect)
    if rows.size:
        yield rows.block()


@dataclass
class _Rows:
    """The rows of one block, as they are gathered."""

    script: Script
    head: bytes
    columns: Sequence[Column]
    dialect: Dialect
    size: int = 0
    literals: list[Sequence[bytes]] = field(default_factory=list)
    spans: list[tuple[int, int]] = field(default_factory=list)
    problems: dict[int, str] = field(default_factory=dict)
    warnings: set[str] = field(default_factory=set)

    def take(self, start: int, end: int) -> int:
        """Takes rows until the block is full or the stretch ends, and returns how far it came."""
        data, position, stop = self.script.data, start, min(end, start + _BLOCK_BYTES - self.size)
        plain_row, gap = _row_pattern(self.dialect, len(self.columns)).match, gap_pattern(self.dialect)
        while position < stop:
            if found := plain_row(data, position, end):
                self.literals.append(found.groups())
                self.spans.append(found.span())
                position = found.end()
                continue
            position = end_of(gap, data, position)
            if position >= end or data[position] == ord(","):
                position += 1
            elif data[position] == ord(";"):
                position = end_of(gap, data, position + 1) + len(self.head)
            else:
                position = self._take_unusual(position, end)
        if self.spans and self.spans[-1][1] - self.spans[-1][0] > MAX_RECORD_BYTES:
            raise self.script.overlong(self.spans[-1][0])
        self.size += position - start
        return position

    def _take_unusual(self, start: int, end: int) -> int:
        script, dialect = self.script, self.dialect
        if clause := _CLAUSE.match(script.data, start, end):
            self.warnings.update([_CONFLICT_WARNING] if clause["conflict"] else [])
            return _statement_end(script, start, end, dialect)
        row_end = _row_end(script, start, end, dialect) or _unbracketed_end(script, start, end, dialect)
        try:
            self.literals.append(self._evaluated(script.data[start:row_end]))
        except ValueError as error:
            self.problems[len(self.spans)] = str(error)
        self.spans.append((start, row_end))
        return row_end

    def _evaluated(self, row: bytes) -> list[bytes]:
        tokens = tokenize(row, self.dialect)
        if [token.kind for token in tokens] != ["group"]:
            raise ValueError("it is not a row of values in brackets")
        items = comma_separated(tokens[0].inner)
        if len(items) != len(self.columns):
            raise ValueError(f"{len(items)} values for {len(self.columns)} columns")
        return list(map(self._literal, items, self.columns))

    def _literal(self, item: list[Token], column: Column) -> bytes:
        if [token.word for token in item] != ["DEFAULT"]:
            return plain_literal(item, self.dialect)
        if (default := default_literal(column, self.dialect)) is None:
            self.warnings.add(unknown_default_warning(column.name))
        return default or b"NULL"

    def block(self) -> Block:
        columns = zip(*self.literals, strict=True) if self.literals else [()] * len(self.columns)
        values = [literal_values(pa.array(column, pa.binary()), self.dialect) for column in columns]
        self.literals = []
        return Block(values, len(self.spans), self.problems, self._locate, tuple(sorted(self.warnings)))

    def _locate(self, record: int) -> tuple[int, bytes]:
        start, end = self.spans[record]
        text = self.script.data[start:end]
        return end - len(text.lstrip()), text.strip().removesuffix(b",")


def default_literal(column: Column, dialect: Dialect) -> bytes | None:
    """What the column holds where no value is given; None if only the database can know."""
    try:
        return None if column.is_computed else plain_literal(column.default, dialect) if column.default else b"NULL"
    except ValueError:
        return None


def unknown_default_warning(name: str) -> str:
    return f"{name} is null where the dump leaves it for the database to work out."


def _row_end(script: Script, start: int, end: int, dialect: Dialect) -> int | None:
    if script.data[start : start + 1] != b"(":
        return None
    depth = 0
    for found in _bracket_pattern(dialect).finditer(script.data, start, end):
        if found.end() - start > MAX_RECORD_BYTES:
            raise script.overlong(start)
        depth += (found["mark"] == b"(") - (found["mark"] == b")")
        if not depth or found["mark"] == b";":
            return None if depth else found.end()
    return None


def _statement_end(script: Script, start: int, end: int, dialect: Dialect) -> int:
    stop = min(end, max(start + 1, end_of(body_pattern(dialect, b";"), script.data, start)))
    if re.compile(rb"\n\s*INSERT\s", re.IGNORECASE).search(script.data, start, stop):
        raise script.misread(start, ValueError("it runs into an INSERT with no semicolon between them"))
    return stop


def _unbracketed_end(script: Script, start: int, end: int, dialect: Dialect) -> int:
    """The rest of a broken statement passes as one bad row, unless more rows would go uncounted with it."""
    stop = _statement_end(script, start, end, dialect)
    if _MORE_ROWS.search(script.data, start, stop):
        raise script.misread(start, ValueError("a bracket, quote or semicolon is missing, so its rows run together"))
    return stop


@cache
def _head_pattern(dialect: Dialect) -> re.Pattern[bytes]:
    piece = rb"\s++|%b|%b|%b|(?!(?:VALUES|SELECT|SET|DEFAULT)\b)[\w$.\x80-\xff]++"
    piece %= (dialect.comment, dialect.quoted_name, dialect.string)
    names = rb"\((?:%b|%b|[^()])*+\)" % (dialect.comment, dialect.quoted_name)
    head = rb"(?:INSERT|REPLACE)\b(?:%b|%b)+?\bVALUES?\b(?=%b\(\s*+(?:[^)]|\Z))"
    return re.compile(head % (piece, names, gap_pattern(dialect).pattern), re.IGNORECASE | re.DOTALL)


@lru_cache(maxsize=256)
def _row_pattern(dialect: Dialect, width: int) -> re.Pattern[bytes]:
    values = rb"\s*+,\s*+".join([literal_pattern(dialect)] * width)
    return re.compile(rb"\s*+\(\s*+%b\s*+\),?" % values, re.DOTALL)


@cache
def _bracket_pattern(dialect: Dialect) -> re.Pattern[bytes]:
    skipped = (dialect.special_string, dialect.string, dialect.quoted_name, dialect.comment)
    return re.compile(b"|".join((*skipped, rb"(?P<mark>[();])")), re.DOTALL)
