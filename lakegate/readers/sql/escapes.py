"""Backslash escapes, which every system spells a little differently. A bad one raises ValueError."""

import re

_CONTROLS = {b"b": b"\b", b"n": b"\n", b"r": b"\r", b"t": b"\t"}
_MYSQL = _CONTROLS | {b"0": b"\0", b"Z": b"\x1a", b"%": b"\\%", b"_": b"\\_"}
_POSTGRES = _CONTROLS | {b"f": b"\f", b"v": b"\v"}
_BYTE = rb"\\(?P<octal>[0-7]{1,3})|\\x(?P<hex>[0-9a-fA-F]{1,2})|\\(?P<other>.)"
_CODE_POINTS = rb"(?P<points>(?:\\u[0-9a-fA-F]{4}|\\U[0-9a-fA-F]{8})+)"
_COPY_ESCAPE = re.compile(_BYTE, re.DOTALL)
_STRING_ESCAPE = re.compile(rb"''|" + _CODE_POINTS + b"|" + _BYTE, re.DOTALL)
_MYSQL_ESCAPE = {quote: re.compile(rb"\\(.)|" + quote * 2, re.DOTALL) for quote in (b"'", b'"')}
_UNISTR_ESCAPE = re.compile(rb"\\\\|(?:\\(?:u?[0-9a-fA-F]{4}|\+[0-9a-fA-F]{6}|U[0-9a-fA-F]{8}))+")


def mysql_string(body: bytes, quote: bytes = b"'") -> bytes:
    return _MYSQL_ESCAPE[quote].sub(lambda found: _MYSQL.get(found[1], found[1]) if found[1] else quote, body)


def postgres_string(body: bytes) -> bytes:
    """The value of E'body'."""
    return _STRING_ESCAPE.sub(_postgres_escape, body)


def copy_field(field: bytes) -> bytes:
    return _COPY_ESCAPE.sub(_postgres_escape, field)


def bytea(text: bytes) -> bytes:
    """The bytes that PostgreSQL's hex or escape format spells."""
    return bytes.fromhex(text[2:].decode()) if text.startswith(b"\\x") else copy_field(text)


def unistr(text: bytes) -> bytes:
    return _UNISTR_ESCAPE.sub(lambda found: b"\\" if found[0] == b"\\\\" else _code_points(found[0]), text)


def _postgres_escape(found: re.Match[bytes]) -> bytes:
    match found.lastgroup:
        case "other":
            return _POSTGRES.get(found["other"], found["other"])
        case "octal":
            return bytes([int(found["octal"], 8) & 0xFF])
        case "hex":
            return bytes([int(found["hex"], 16)])
        case "points":
            return _code_points(found[0])
    return b"'"


def _code_points(escapes: bytes) -> bytes:
    points = [int(digits, 16) for digits in re.findall(rb"[0-9a-fA-F]+", escapes)]
    if max(points) > 0x10FFFF:
        raise ValueError("an escape names no character")
    return "".join(map(chr, points)).encode("utf-16", "surrogatepass").decode("utf-16").encode()  # Joins surrogates.
