"""How a delimited file separates and quotes its cells, and the cells of one record under those rules."""

import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Literal, NamedTuple

from lakegate import limits

NO_SEPARATOR = "\x1f"
"""For a file of one column: the parser must have a separator, and people do not type this one."""
SEPARATOR_NAMES = {"\t": "tab", ";": "semicolon", "|": "pipe", ",": "comma"}
Flaw = Literal["stray quote", "unclosed quote"]
"""A cell with a stray quote starts with one but does not end with its partner. It is kept as written."""

_LINE = re.compile(rb"([^\r\n]*)(?:\r\n|\n|\r|\Z)")


@dataclass(frozen=True)
class Dialect:
    separator: str
    quote: str = '"'
    """Empty where quotes are only text."""
    escape: str = ""
    padded: bool = False
    """A space follows every separator, and belongs to it."""

    @property
    def strict_quote(self) -> str:
        """The quote of the strict CSV that pyarrow is given, in which escaped separators are quoted instead."""
        return self.quote or '"' * bool(self.escape)

    @property
    def marks(self) -> list[bytes]:
        """A line without any of these is one record, and can be cut at each separator."""
        return [mark.encode() for mark in (self.strict_quote, self.escape) if mark]

    def unpadded(self, text: bytes) -> bytes:
        return text.replace(self.separator.encode() + b" ", self.separator.encode()) if self.padded else text

    def describe(self) -> str:
        if self.separator == NO_SEPARATOR:
            return "none (one column)"
        return SEPARATOR_NAMES.get(self.separator, repr(self.separator)) + " and a space" * self.padded

    def facts(self) -> dict[str, str]:
        facts = {"separator": self.describe(), "quotes": "" if self.quote else "plain text", "escape": self.escape}
        return {name: fact for name, fact in facts.items() if fact}


class Record(NamedTuple):
    cells: list[str]
    start: int
    end: int
    flaw: Flaw | None = None


class Grammar:
    """Reads one record at a time: the first rows of a file, and the few that pyarrow would misread."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self._marks = dialect.marks
        sep, quote, escape = (
            mark and f"\\x{ord(mark):02x}" for mark in (dialect.separator, dialect.quote, dialect.escape)
        )
        gap = sep + " ?+" * dialect.padded
        escaped = rf"|{escape}(?:\r\n|[\s\S]|\Z)" if escape else ""
        opening = quote or "(?!)"
        inside = rf"(?:[^{quote}{escape}]++|{quote}{quote}{escaped})*+" if quote else ""
        bare = rf"(?:[^{sep}{escape}\r\n]++{escaped})*+"
        cell = rf"(?:{opening}{inside}{quote}|(?!{opening}){bare})"
        self._sound = re.compile(rf"({cell}(?:{gap}{cell})*+)(?:\r\n|\n|\r|\Z)".encode())
        still_open = rf"{opening}{inside}" + (rf"|{bare}(?<=[\r\n])" if escape else "")
        self._unfinished = re.compile(rf"(?:{cell}{gap})*+(?:{still_open})\Z".encode())
        self._cells = re.compile(rf"(?:{opening}({inside}){quote} *+(?={sep}|\Z)|({bare}))({gap})?")
        self._escaped = re.compile(rf"{escape}([{sep}{quote}{escape}\r\n])" if escape else "((?!))")
        self._escaped_in_quotes = re.compile(rf"{opening}({opening})|{self._escaped.pattern}")
        plain_cell = rf"(?:{quote}(?:[^{quote}]|{quote}{quote})*{quote}|[^{quote}{sep}][^{sep}]*|)"
        self.plain_line = rf"^{plain_cell}(?:{sep}{plain_cell})*[\r\n]*$"
        """In RE2's syntax: a line that is one whole record, and that pyarrow reads as it is meant."""

    def record(self, block: bytes, start: int, is_last_block: bool) -> Record | None:
        """The record that starts here; None if it may go on in the next block."""
        line = _LINE.match(block, start)
        assert line is not None
        if not any(mark in line[1] for mark in self._marks):
            text = self.dialect.unpadded(line[1]).decode(errors="replace")
            return Record(text.split(self.dialect.separator, limits.MAX_COLUMNS), start, line.end())
        if not is_last_block and self._unfinished.match(block, start):
            return None
        # A record with unsound quotes ends with its first line, so that it cannot swallow its neighbours.
        whole = self._sound.match(block, start) or line
        cells, flaw = self._split(whole[1].decode(errors="replace"))
        return Record(cells, start, whole.end(), flaw)

    def _split(self, text: str) -> tuple[list[str], Flaw | None]:
        quote, escape, cells = self.dialect.quote, self.dialect.escape, []
        flaw: Flaw | None = None
        for match in islice(self._cells.finditer(text), limits.MAX_COLUMNS + 1):
            quoted, bare, gap = match.groups()
            if quoted is None:
                cells.append(self._escaped.sub(r"\1", bare) if escape else bare)
                if quote and bare.startswith(quote) and flaw != "unclosed quote":
                    # Tab-separated files are often written with no quoting at all.
                    is_text = bare.count(quote) % 2 == 0 or self.dialect.separator == "\t"
                    flaw = "stray quote" if is_text else "unclosed quote"
            elif escape:
                cells.append(self._escaped_in_quotes.sub(r"\1\2", quoted))
            else:
                cells.append(quoted.replace(quote * 2, quote))
            if gap is None:
                break
        return cells, flaw


grammar_of = lru_cache(maxsize=256)(Grammar)
