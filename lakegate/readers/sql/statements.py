"""Finds where the statements of a script start and end, without looking into them."""

import mmap
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

from lakegate.errors import UnreadableFile
from lakegate.limits import MAX_RECORD_BYTES
from lakegate.readers.sql.dialects import Dialect, detect

_HEAD_BYTES = 2**18
_BLOCK_BYTES = 2**23
_DELIMITER = re.compile(rb"DELIMITER[ \t]+(\S+)", re.IGNORECASE)
_COPY_FROM_STDIN = re.compile(rb"\\?COPY\s.*?\bFROM\s+stdin\b", re.IGNORECASE | re.DOTALL)
_END_OF_COPY = re.compile(rb"\n\\\.\r?(?:\n|\Z)")
_ROUTINE = re.compile(rb"CREATE\s+(?:OR\s+REPLACE\s+|TEMP\w*\s+)?(?:TRIGGER|RULE|FUNCTION|PROCEDURE)\b", re.IGNORECASE)
_BEGINS = re.compile(rb"\sBEGIN\s+(?:ATOMIC|SELECT|INSERT|REPLACE|UPDATE|DELETE|WITH|SET|IF|DECLARE)\b", re.IGNORECASE)
_ENDS = re.compile(rb"(?:;|\bATOMIC)\s*END\s*\Z", re.IGNORECASE)
_MAX_ROUTINE_BYTES = 2**17
_STRING_MODE = re.compile(
    rb"SET\s+(?:standard_conforming_strings\W+(?:TO\W+)?(?:(?P<off>off)|on)|[^;]*NO_BACKSLASH_ESCAPES)", re.IGNORECASE
)


@dataclass(frozen=True, slots=True)
class Statement:
    start: int
    end: int
    dialect: Dialect
    is_closed: bool
    """It ends in a semicolon, not with the file."""
    copied: tuple[int, int] | None = None
    """Where the lines of a COPY ... FROM stdin start and end."""


class Script:
    """The bytes of a script in UTF-8, which may hold raw binary strings."""

    def __init__(self, data: bytes | mmap.mmap, name: str) -> None:
        self.data = data
        self.name = name
        self._counted = (0, 1)
        self._released = 0

    def line_at(self, position: int) -> int:
        """Quick for rising positions."""
        start, line = self._counted if self._counted[0] <= position else (0, 1)
        for block in range(start, position, _BLOCK_BYTES):
            line += self.data[block : min(block + _BLOCK_BYTES, position)].count(b"\n")
            self.release(block)
        self._counted = (position, line)
        return line

    def error(self, position: int, problem: str) -> UnreadableFile:
        return UnreadableFile(self.name, f"line {self.line_at(position):,}: {problem}")

    def misread(self, position: int, cause: ValueError) -> UnreadableFile:
        return self.error(position, f"this statement cannot be read: {cause}. Correct it, or export the file again.")

    def overlong(self, position: int) -> UnreadableFile:
        limit = MAX_RECORD_BYTES // 2**20
        return self.error(
            position, f"this row is longer than {limit} MB, the limit. Export it without its largest values."
        )

    def contains(self, text: bytes, start: int, end: int) -> bool:
        for block in range(start, end, _BLOCK_BYTES):
            self.release(block)
            if self.data.find(text, block, min(end, block + _BLOCK_BYTES + len(text))) >= 0:
                return True
        return False

    def release(self, position: int) -> None:
        """Now and then hands back the pages read so far, which would otherwise count as our memory."""
        if abs(position - self._released) > 4 * _BLOCK_BYTES and hasattr(mmap, "MADV_DONTNEED"):
            self._released = position
            if isinstance(self.data, mmap.mmap):
                self.data.madvise(mmap.MADV_DONTNEED)

    def statements(self) -> Iterator[Statement]:
        data, size = self.data, len(self.data)
        if data[:5] == b"PGDMP":
            raise UnreadableFile(
                self.name, "is in pg_dump's custom format. Turn it into SQL with `pg_restore -f FILE`."
            )
        position = 3 if data[:3] == b"\xef\xbb\xbf" else 0
        dialect, delimiter = detect(data[position:_HEAD_BYTES]), b";"
        gap, body = gap_pattern(dialect), body_pattern(dialect, delimiter)
        while (start := end_of(gap, data, position)) < size:
            self.release(start)
            initial = data[start : start + 1].upper()
            if initial == b"D" and (found := _DELIMITER.match(data, start)):
                position, delimiter = found.end(), found[1]
                body = body_pattern(dialect, delimiter)
                continue
            if initial in b"\\." or (initial == b"G" and dialect.name == "tsql"):  # A client's command is one line.
                end = position = self._line_end(start)
            else:
                end = self._body_end(body, start, delimiter)
                while initial == b"C" and delimiter == b";" and self._has_open_body(start, end, dialect):
                    end = self._body_end(body, end + len(delimiter), delimiter)
                position = end + len(delimiter)
            copied = None
            if initial in b"C\\" and _COPY_FROM_STDIN.match(data, start, end):
                copied, position = self._copied_lines(start, end)
            yield Statement(start, end, dialect, end < size, copied)
            if initial == b"S" and (found := _STRING_MODE.match(data, start, end)):
                dialect = replace(dialect, backslash_escapes=bool(found["off"]))
                body = body_pattern(dialect, delimiter)

    def _line_end(self, position: int) -> int:
        end = self.data.find(b"\n", position)
        return len(self.data) if end < 0 else end

    def _body_end(self, body: re.Pattern[bytes], start: int, delimiter: bytes) -> int:
        end = end_of(body, self.data, start)
        if end < len(self.data) and self.data[end : end + len(delimiter)] != delimiter:
            raise self.error(end, "a quote or comment is never closed. If the file is cut off, export it again.")
        return end

    def _has_open_body(self, start: int, end: int, dialect: Dialect) -> bool:
        """Triggers, rules and some functions hold statements, with semicolons of their own."""
        if not _ROUTINE.match(self.data, start, end):
            return False
        prose = (dialect.special_string, dialect.string, dialect.quoted_name, dialect.comment)
        code = re.sub(b"|".join(prose), b" ", self.data[start:end], flags=re.DOTALL)
        is_open = code.count(b"(") > code.count(b")") or bool(_BEGINS.search(code) and not _ENDS.search(code))
        if is_open and (end >= len(self.data) or end - start > _MAX_ROUTINE_BYTES):
            raise self.misread(start, ValueError("its body never ends"))
        return is_open

    def _copied_lines(self, start: int, end: int) -> tuple[tuple[int, int], int]:
        line_end = self._line_end(end)
        for block in range(line_end, len(self.data), _BLOCK_BYTES):
            self.release(block)
            found = _END_OF_COPY.search(self.data, block, block + _BLOCK_BYTES + 8)
            if found and found.start() < block + _BLOCK_BYTES:
                return (line_end + 1, found.start() + 1), found.end()
        raise self.error(start, "the data of this COPY has no closing \\. line: the file is cut off. Export it again.")


def end_of(pattern: re.Pattern[bytes], data: bytes | mmap.mmap, position: int) -> int:
    found = pattern.match(data, position)
    return found.end() if found else position


@cache
def gap_pattern(dialect: Dialect) -> re.Pattern[bytes]:
    """White space and comments."""
    return re.compile(rb"(?:\s++|%b)*+" % dialect.comment, re.DOTALL)


@cache
def body_pattern(dialect: Dialect, delimiter: bytes) -> re.Pattern[bytes]:
    """Everything up to the delimiter, or up to a quote or comment that is never closed."""
    stop = re.escape(delimiter)
    has_special = dialect.has_special_strings
    plain = rb"[^'\"`\[/#%b%b-]++" % (rb"$eE" if has_special else b"", re.escape(delimiter[:1]))
    pieces = [plain, dialect.string, dialect.quoted_name, dialect.comment]
    if has_special:
        pieces.append(dialect.special_string)
    pieces.append(rb"(?!%b|/\*%b)[^'\"`]" % (stop, rb"|(?<![\w$])\$(?:[^\W\d]\w*+)?\$" if has_special else b""))
    return re.compile(rb"(?:%b)*+" % b"|".join(pieces), re.DOTALL)
