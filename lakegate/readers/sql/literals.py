"""The values in an INSERT: plain literals, and the few constant expressions that dump tools write."""

import re
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from lakegate.limits import MAX_RECORD_BYTES
from lakegate.readers.sql import escapes
from lakegate.readers.sql.dialects import Dialect
from lakegate.readers.sql.tokens import NUMBER, Token, after, comma_separated
from lakegate.readers.sql.values import Values, mask_of, patched

_STRING_PREFIX = re.compile(r"N|_UTF8\w*|DATE|TIME|TIMESTAMP|TIMESTAMPTZ|INTERVAL|UUID|JSONB?")
_WORDS = {"NULL": None, "TRUE": b"true", "FALSE": b"false", "INF": b"1e999"}

Constant = tuple[str, bytes | None]
"""How it was written (text, blob or bare), and its value."""


def literal_pattern(dialect: Dialect) -> bytes:
    """One literal, in a group, as `literal_values` takes it."""
    blob = rb"[xX]'(?:[0-9a-fA-F]{2})*+'"
    if dialect.name == "mysql":
        blob += rb"|0x(?:[0-9a-fA-F]{2})++|_binary %b" % dialect.string
    return rb"(?:N(?='))?(%b|%b|-?%b|NULL|null|true|false)" % (dialect.string, blob, NUMBER)


def literal_values(literals: pa.Array, dialect: Dialect) -> Values:
    initials = pc.binary_slice(literals, 0, 1)
    absent = pc.is_in(initials, pa.array([b"N", b"n"]))
    quoted = mask_of(pc.equal(initials, b"'"))
    blobs = mask_of(pc.or_(pc.is_in(initials, pa.array([b"x", b"X", b"_"])), pc.starts_with(literals, "0x")))
    data = literals
    if quoted.any():
        data = pc.if_else(quoted, pc.replace_substring(pc.binary_slice(literals, 1, -1), "''", "'"), literals)
    escaped = quoted & mask_of(pc.match_substring(literals, "\\")) if dialect.backslash_escapes else quoted & False
    data = patched(data, blobs | escaped, partial(_literal_bytes, dialect), literals)
    return Values(pc.if_else(absent, None, data), quoted | mask_of(pc.equal(initials, b"_")), blobs)


def _literal_bytes(dialect: Dialect, literal: bytes) -> bytes:
    if literal[:1] in (b"'", b"_"):
        return dialect.unescape(literal[literal.index(b"'") + 1 : -1])
    return bytes.fromhex(literal[2:].rstrip(b"'").decode())


def plain_literal(tokens: list[Token], dialect: Dialect) -> bytes:
    """The literal that a constant expression comes to. Raises ValueError for any other expression."""
    form, value = _constant(tokens, dialect)
    if value is None:
        return b"NULL"
    if form == "text":
        return b"'%b'" % (value.replace(b"\\", b"\\\\") if dialect.backslash_escapes else value).replace(b"'", b"''")
    return b"X'%b'" % value.hex().encode() if form == "blob" else value


def _constant(tokens: list[Token], dialect: Dialect) -> Constant:
    cuts = [index for index, token in enumerate(tokens) if token.word == "||"]
    if cuts and dialect.name != "mysql":
        bounds = zip([-1, *cuts], [*cuts, len(tokens)], strict=True)
        parts = [_constant(tokens[start + 1 : end], dialect)[1] for start, end in bounds]
        return "text", None if None in parts else b"".join(part or b"" for part in parts)
    if (cast := after(tokens, "::")) and all(token.kind != "mark" or token.word in "[]." for token in cast):
        tokens = tokens[: -len(cast) - 1]
    match [(token.kind, token.word) for token in tokens]:
        case [("string", _), *rest] if all(kind == "string" for kind, _ in rest):
            return "text", b"".join(token.value for token in tokens)
        case [("name", _)] if tokens[0].raw.startswith(b'"') and dialect.name != "postgres":
            return "text", tokens[0].value
        case [("number", _)] | [(_, "+"), ("number", _)]:
            return "bare", tokens[-1].value
        case [(_, "-"), ("number", _) | (_, "INF")]:
            return "bare", b"-" + (_WORDS.get(tokens[1].word) or tokens[1].value)
        case [("word", word)] if word in _WORDS:
            return "bare", _WORDS[word]
        case [("word", word)] | [(_, "_BINARY"), ("word", word)] if word.startswith("0X"):
            if dialect.name == "mysql":
                return "blob", bytes.fromhex(word[2:].zfill((len(word) - 1) // 2 * 2))
            return "bare", b"%d" % int(word, 16)
        case [("word", word), ("string", _)]:
            return _prefixed(word, tokens[1].value, dialect)
        case [("group", _)]:
            return _constant(tokens[0].inner, dialect)
        case [("word", "CAST"), ("group", _)] if cast := after(tokens[1].inner, "AS"):
            return _constant(tokens[1].inner[: -len(cast) - 1], dialect)
        case [("word", word), ("group", _)] if word in ("CHAR", "CHR", "REPLACE", "UNISTR", "UNHEX"):
            return _call(word, [_constant(item, dialect)[1] for item in comma_separated(tokens[1].inner)])
    raise _not_constant(b" ".join(token.raw for token in tokens).decode(errors="replace"))


def _prefixed(prefix: str, text: bytes, dialect: Dialect) -> Constant:
    if _STRING_PREFIX.fullmatch(prefix):
        return "text", text
    if prefix == "B":
        return ("bare", b"%d" % int(text or b"0", 2)) if dialect.name == "mysql" else ("text", text)
    if prefix in ("X", "_BINARY"):
        return "blob", bytes.fromhex(text.decode()) if prefix == "X" else text
    raise _not_constant(f"{prefix}'..'")


def _call(function: str, arguments: list[bytes | None]) -> Constant:
    match function, arguments:
        case "CHAR" | "CHR", _ if all(code and code.isdigit() and int(code) < 0x110000 for code in arguments):
            return "text", "".join(chr(int(code or 0)) for code in arguments).encode()
        case "REPLACE", [bytes(text), bytes(old), bytes(new)] if text.count(old) * len(new) < MAX_RECORD_BYTES:
            return "text", text.replace(old, new) if old else text
        case "UNISTR", [bytes(text)]:
            return "text", escapes.unistr(text)
        case "UNHEX", [bytes(digits)]:
            return "blob", bytes.fromhex(digits.decode())
    raise _not_constant(f"{function}(..)")


def _not_constant(shown: str) -> ValueError:
    return ValueError(f"`{shown[:40]}` is not a plain value" if shown else "a value is missing")
