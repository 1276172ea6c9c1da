"""Cuts a statement into words, names, strings and bracketed groups."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache

from lakegate.limits import MAX_NESTING
from lakegate.readers.sql import escapes
from lakegate.readers.sql.dialects import Dialect

NUMBER = rb"(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?"


@dataclass
class Token:
    kind: str
    """word, name (in quotes), string, number, mark or group (in round brackets)."""
    raw: bytes
    value: bytes = b""
    """Without quotes and escapes."""
    inner: list["Token"] = field(default_factory=list)
    remark: str = ""
    """The `--` comment that follows on the same line."""

    @property
    def text(self) -> str:
        return self.value.decode(errors="replace")

    @property
    def word(self) -> str:
        """A keyword in capitals, or a mark; empty for whatever is quoted or bracketed."""
        return self.text.upper() if self.kind in ("word", "mark") else ""


@cache
def _token_pattern(dialect: Dialect) -> re.Pattern[bytes]:
    return re.compile(
        rb"\s*+(?:(?P<comment>%b)|(?P<special>%b)|(?P<string>%b)|(?P<name>%b)|(?P<number>%b(?![\w$]))"
        rb"|(?P<word>[\w$\x80-\xff]++)|(?P<mark>::|\|\||.))"
        % (dialect.comment, dialect.special_string, dialect.string, dialect.quoted_name, NUMBER),
        re.DOTALL,
    )


def tokenize(sql: bytes, dialect: Dialect) -> list[Token]:
    """Raises ValueError where brackets do not pair."""
    levels: list[list[Token]] = [[]]
    openings = []
    for found in _token_pattern(dialect).finditer(sql.rstrip()):
        kind = found.lastgroup or ""
        raw = found[kind]
        if kind == "comment":
            if levels[-1] and raw.startswith(b"--") and b"\n" not in found[0]:
                levels[-1][-1].remark = raw.lstrip(b"-").strip().decode(errors="replace")
        elif raw == b"(":
            if len(levels) > MAX_NESTING:
                raise ValueError(f"brackets nest more than {MAX_NESTING} deep")
            levels.append([])
            openings.append(found.start(kind))
        elif raw == b")":
            if not openings:
                raise ValueError("a bracket closes that was never opened")
            inner = levels.pop()
            levels[-1].append(Token("group", sql[openings.pop() : found.end()], inner=inner))
        else:
            levels[-1].append(Token("string" if kind == "special" else kind, raw, _unquoted(kind, raw, dialect)))
    if openings:
        raise ValueError("a bracket is never closed")
    return levels[0]


def _unquoted(kind: str, raw: bytes, dialect: Dialect) -> bytes:
    if kind == "special":
        tag_length = raw.find(b"$", 1) + 1
        return raw[tag_length:-tag_length] if raw.startswith(b"$") else escapes.postgres_string(raw[2:-1])
    if kind not in ("string", "name"):
        return raw
    return dialect.unescape(raw[1:-1], raw[-1:])


def comma_separated(tokens: Iterable[Token]) -> list[list[Token]]:
    """Commas in square brackets, or in the angle brackets of a type, do not separate."""
    items: list[list[Token]] = [[]]
    depth = 0
    for token in tokens:
        previous = items[-1][-1] if items[-1] else None
        if token.word == "[" or (token.word == "<" and previous and previous.word in ("ARRAY", "MAP", "STRUCT")):
            depth += 1
        elif token.word in ("]", ">") and depth:
            depth -= 1
        if token.word != "," or depth:
            items[-1].append(token)
            continue
        if previous:
            previous.remark = previous.remark or token.remark
        items.append([])
    return items


def after(tokens: Sequence[Token], *words: str) -> list[Token] | None:
    """What follows the first run of these keywords, or None where there is none."""
    spoken = [token.word for token in tokens]
    for start in range(len(tokens)):
        if tuple(spoken[start : start + len(words)]) == words:
            return list(tokens[start + len(words) :])
    return None


def take_name(tokens: Sequence[Token], skipping: Iterable[str] = ()) -> tuple[tuple[str, ...], list[Token]]:
    """The parts of the dotted name that follows any of the skipped keywords, and the tokens after it."""
    start = next((index for index, token in enumerate(tokens) if token.word not in skipping), len(tokens))
    end = start + 1
    while end + 1 < len(tokens) and tokens[end].word == ".":
        end += 2
    parts = tokens[start:end:2]
    if not parts or any(part.kind in ("mark", "group") for part in parts):
        raise ValueError("a name is missing")
    return tuple(part.text for part in parts), list(tokens[end:])
