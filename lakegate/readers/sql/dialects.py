"""The dialects of SQL, as far as they differ in where a string, name or comment ends; and how to tell them apart."""

import re
from dataclasses import dataclass
from functools import cached_property

from lakegate.readers.sql import escapes


@dataclass(frozen=True)
class Dialect:
    name: str
    """As sqlglot calls it; empty where a script shows no sign of any."""
    backslash_escapes: bool = False

    @property
    def string(self) -> bytes:
        """The pattern of a string in single quotes."""
        return rb"'(?:[^'\\]++|\\.|'')*+'" if self.backslash_escapes else rb"'[^']*+'(?:'[^']*+')*+"

    def unquote(self, quoted: bytes) -> bytes:
        """The value of a string or name in quotes."""
        body, quote = quoted[1:-1], quoted[-1:]
        if not self.backslash_escapes or quote == b"`" or (self.name == "postgres" and quote == b'"'):
            return body.replace(quote * 2, quote)
        return escapes.postgres_string(body) if self.name == "postgres" else escapes.mysql_string(body, quote)

    @property
    def special_string(self) -> bytes:
        """The pattern of PostgreSQL's E'..' and $tag$..$tag$."""
        if self.name in ("mysql", "sqlite"):
            return b"(?!)"
        return rb"""(?<![\w$])(?:[eE]'(?:[^'\\]++|\\.|'')*+'|\$(?P<tag>(?:[^\W\d]\w*+)?)\$.*?\$(?P=tag)\$)"""

    @property
    def quoted_name(self) -> bytes:
        double = rb'"(?:[^"\\]++|\\.|"")*+"' if self.backslash_escapes else rb'"(?:[^"]++|"")*+"'
        return double + rb"|`(?:[^`]++|``)*+`" + (rb"|\[[^\]]*+\]" if self.name in ("sqlite", "tsql") else b"")

    @property
    def comment(self) -> bytes:
        return rb"--[^\n]*+|/\*.*?\*/" + (rb"|#[^\n]*+" if self.name == "mysql" else b"")

    @cached_property
    def gap(self) -> bytes:
        """The pattern of white space and comments."""
        return rb"(?:\s++|%b)*+" % self.comment

    @cached_property
    def prose(self) -> bytes:
        """The pattern of all that is not code: a string, a quoted name or a comment."""
        return rb"%b|%b|%b|%b" % (self.string, self.quoted_name, self.special_string, self.comment)


# What a tool writes at the top of its dumps settles the matter.
_SIGNATURES = {
    "mysql": rb"^(?:--|#) *(?:MySQL|MariaDB|phpMyAdmin)\b[^\n]*\bdump|^/\*M?!\d{5}",
    "postgres": rb"^-- PostgreSQL database (?:cluster )?dump",
    "sqlite": rb"^PRAGMA\s",
}
# Otherwise the first dialect that the script shows a sign of, outside its strings and comments.
_SIGNS = {
    "postgres": rb"\bFROM\s+stdin\b|^\\c(?:onnect)?\s|^SET\s+(?:client_encoding|search_path|standard_conforming)",
    "tsql": rb"^GO\s*$|\[dbo\]",
    "spark": rb"\b(?:ARRAY|STRUCT|MAP)\s*<|\bUSING\s+(?:iceberg|delta|parquet)\b|\bTBLPROPERTIES\b|\bSTORED\s+AS\b",
    "sqlite": rb"\bAUTOINCREMENT\b|\bWITHOUT\s+ROWID\b|\bsqlite_sequence\b|\b(?:TABLE|EXISTS|INTO)\s+\[",
    "mysql": rb"\bENGINE\s*=|\bAUTO_INCREMENT\b|^LOCK\s+TABLES\b|\b(?:INT|INTEGER|\w+INT)(?:\(\d+\))?\s+UNSIGNED\b",
    "duckdb": rb"\b(?:STRUCT|MAP)\s*\(|\w\s+(?:U?HUGEINT|UBIGINT|UINTEGER)\b",
}
_WEAK_SIGNS = {
    "sqlite": rb"\A\s*BEGIN TRANSACTION;",
    "mysql": rb"`|^\s*#|\b(?:LONG|MEDIUM|TINY)(?:TEXT|BLOB)\b",
    "postgres": rb"::|\$\$|\w\s+(?:(?:BIG|SMALL)?SERIAL|BYTEA|JSONB|TIMESTAMPTZ)\b|\bCOMMENT\s+ON\b|\w\[\]",
}
_PROSE = re.compile(rb"--[^\n]*+|/\*.*?(?:\*/|\Z)|(`)[^`\n]*+`|'(?:[^'\\]++|\\.)*+(?:'|\Z)", re.DOTALL)


def detect(head: bytes) -> Dialect:
    """The dialect of the script that starts with these bytes."""
    code = _PROSE.sub(rb" \1 ", head)
    for signs, text in ((_SIGNATURES, head[:2048].partition(b"'")[0]), (_SIGNS, code), (_WEAK_SIGNS, code)):
        for name, sign in signs.items():
            if re.search(sign, text, re.IGNORECASE | re.MULTILINE):
                return Dialect(name, backslash_escapes=name in ("mysql", "spark"))
    return Dialect("")
