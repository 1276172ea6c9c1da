"""Cuts SQL at its brackets, commas and names.

sqlglot gives up on a whole statement at one clause that it does not know, and is too slow for rows. So statements are
cut into small pieces here, and only those are parsed. What is malformed raises ValueError.
"""

import mmap
import re
from collections.abc import Iterator
from functools import lru_cache

from lakegate.readers.sql.dialects import Dialect

Sql = bytes | mmap.mmap
_CLOSERS = {b"(": b")", b"[": b"]", b"<": b">"}
_BEFORE_TARGET = (
    rb"\\?\w+(?:\s+(?:OR\s+\w+|IGNORE|(?:LOW|HIGH)_PRIORITY|DELAYED)\b)*"
    rb"(?:(?:\s+\w+){0,2}?\s+TABLE\b|\s+INTO\b|\s+FROM\b)?(?:\s+(?:IF|NOT|EXISTS|ONLY)\b)*"
)


@lru_cache(maxsize=512)
def pattern(expression: bytes) -> re.Pattern[bytes]:
    return re.compile(expression, re.IGNORECASE | re.DOTALL)


def end_of(expression: bytes, sql: Sql, start: int) -> int:
    found = pattern(expression).match(sql, start)
    return found.end() if found else start


def uncommented(sql: bytes, dialect: Dialect) -> bytes:
    return pattern(dialect.prose).sub(lambda found: b" " if found[0][0] in b"-/#" else found[0], sql).strip()


def without_strings(sql: bytes, dialect: Dialect) -> bytes:
    """And without comments and quoted names."""
    return pattern(dialect.prose).sub(b" ", sql)


def outside_brackets(sought: bytes, sql: Sql, start: int, end: int, dialect: Dialect) -> Iterator[re.Match[bytes]]:
    """The matches that lie in no bracket, string or comment; and every semicolon, since no bracket spans one."""
    opens = rb"[(\[]" + (rb"|\b(?:ARRAY|MAP|STRUCT)\s*<" if dialect.name == "spark" else b"")
    marks = pattern(rb"%b|(?P<opens>%b)|(?P<sought>%b|;)|[)\]>]" % (dialect.prose, opens, sought))
    awaited: list[bytes] = []
    for found in marks.finditer(sql, start, end):
        if found["opens"]:
            awaited.append(_CLOSERS[found[0][-1:]])
        elif awaited and found[0] == awaited[-1]:
            awaited.pop()
        elif found["sought"] and (not awaited or found[0] == b";"):
            yield found


def bracketed(sql: Sql, start: int, end: int, dialect: Dialect) -> tuple[list[bytes], int]:
    """The comma-separated items in the brackets that open at `start`, and where those end."""
    items, start = [], start + 1
    for found in outside_brackets(b"[,)]", sql, start, end, dialect) if sql[start - 1 : start] == b"(" else ():
        if found[0] == b";":
            break
        items.append(sql[start : found.start()])
        start = found.end()
        if found[0] == b")":
            return items, start
    raise ValueError("a bracket is never closed")


def take_name(sql: bytes, dialect: Dialect) -> tuple[tuple[str, ...], bytes]:
    """The parts of the dotted name that the text starts with, and the text after it."""
    part = rb"(?:%b|%b|[\w$\x80-\xff]++)" % (dialect.quoted_name, dialect.string)
    if not (found := pattern(rb"%b(%b(?:\s*\.\s*%b)*)%b" % (dialect.gap, part, part, dialect.gap)).match(sql)):
        raise ValueError("a name is missing")
    names = (dialect.unquote(name) if name[0] in b"'\"`[" else name for name in pattern(part).findall(found[1]))
    return tuple(name.decode(errors="replace") for name in names), sql[found.end() :]


def take_target(statement: bytes, dialect: Dialect) -> tuple[tuple[str, ...], bytes]:
    """As `take_name`, for the table that a statement such as CREATE TABLE, INSERT or DELETE acts on."""
    return take_name(statement[end_of(_BEFORE_TARGET.replace(rb"\s+", rb"\b" + dialect.gap), statement, 0) :], dialect)
