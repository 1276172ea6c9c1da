"""Follows the statements that define tables: CREATE TABLE, ALTER TABLE and COMMENT ON."""

import re
from dataclasses import dataclass, field
from itertools import pairwise, takewhile

from lakegate.limits import MAX_COLUMNS
from lakegate.readers.chunks import DeclaredColumn, DeclaredTable
from lakegate.readers.sql.dialects import Dialect
from lakegate.readers.sql.statements import Script, Statement
from lakegate.readers.sql.tokens import Token, after, comma_separated, take_name, tokenize
from lakegate.readers.sql.types import contract_type

DEFINING = re.compile(
    rb"CREATE\s+(?:(?:OR|REPLACE|GLOBAL|LOCAL|TEMP|TEMPORARY|UNLOGGED|EXTERNAL|VIRTUAL)\s+)*TABLE\b"
    rb"|ALTER\s+TABLE\b|COMMENT\s+ON\s+(?:TABLE|COLUMN)\b",
    re.IGNORECASE,
)
BEFORE_NAME = ("IF", "NOT", "EXISTS", "ONLY")
_AFTER_TYPE = re.compile(
    "NOT|NULL|DEFAULT|PRIMARY|UNIQUE|CHECK|REFERENCES|CONSTRAINT|COLLATE|COMMENT|GENERATED|AS|AUTO_?INCREMENT|"
    "IDENTITY|ON|CHARSET|ZEROFILL|INVISIBLE|ENCODE"
)
_COMPUTED = ("AUTO_INCREMENT", "AUTOINCREMENT", "IDENTITY", "GENERATED", "AS", "SERIAL", "BIGSERIAL", "SMALLSERIAL")


@dataclass
class Column:
    name: str
    sql_type: str
    required: bool = False
    description: str | None = None
    default: list[Token] = field(default_factory=list)
    is_computed: bool = False
    """The database numbers or calculates it."""
    is_generated: bool = False
    """Calculated from other columns, so that statements give no value for it."""


@dataclass
class Table:
    path: tuple[str, ...]
    dialect: Dialect
    columns: list[Column] = field(default_factory=list)
    key: tuple[str, ...] = ()
    description: str | None = None

    def column(self, name: str) -> Column | None:
        alike = [column for column in self.columns if column.name.lower() == name.lower()]
        return next((column for column in alike if column.name == name), alike[0] if alike else None)

    def declared(self, name: str, *, typed: bool = True) -> DeclaredTable:
        columns = tuple(
            DeclaredColumn(
                column.name,
                contract_type(column.sql_type, self.dialect.name) if typed and column.sql_type else None,
                column.required,
                column.description,
            )
            for column in self.columns
        )
        key = tuple(column.name for part in self.key if (column := self.column(part)))
        return DeclaredTable(name, columns, key, self.description)


class Definitions:
    """The tables of a script, as its statements have left them so far."""

    def __init__(self) -> None:
        self._by_name: dict[str, list[Table]] = {}
        self.tables: list[Table] = []
        self.schema: tuple[str, ...] = ()
        """Where unqualified names belong, after a USE."""

    def find(self, path: tuple[str, ...]) -> Table | None:
        path = self._qualified(path)
        alike = self._by_name.get(path[-1].lower(), [])
        exact = [table for table in alike if table.path == path]
        fitting = [
            table
            for table in alike
            if all(ours.lower() == theirs.lower() for ours, theirs in zip(table.path[::-1], path[::-1], strict=False))
        ]
        return (exact or fitting or [None])[-1]

    def add(self, path: tuple[str, ...], dialect: Dialect) -> Table:
        table = Table(self._qualified(path), dialect)
        self.tables.append(table)
        self._by_name.setdefault(path[-1].lower(), []).append(table)
        return table

    def remove(self, table: Table) -> None:
        for tables in (self.tables, self._by_name[table.path[-1].lower()]):
            tables[:] = [other for other in tables if other is not table]

    def name_of(self, table: Table) -> str:
        """With its schema only where another table has the same name."""
        return ".".join(table.path) if len(self._by_name[table.path[-1].lower()]) > 1 else table.path[-1]

    def follow(self, script: Script, statement: Statement) -> None:
        """Takes in a statement that `DEFINING` matches."""
        try:
            tokens = tokenize(script.data[statement.start : statement.end], statement.dialect)
            for part in _unseparated(tokens):
                self._follow(part, statement.dialect)
        except ValueError as error:
            problem = f"this statement cannot be read: {error}. Correct it, or export the file again."
            raise script.error(statement.start, problem) from error

    def _follow(self, tokens: list[Token], dialect: Dialect) -> None:
        if tokens[0].word == "COMMENT":
            self._comment(tokens)
            return
        path, rest = take_name(after(tokens, "TABLE") or [], BEFORE_NAME)
        if tokens[0].word == "CREATE":
            self._create(path, rest, dialect, if_absent=after(tokens, "IF", "NOT", "EXISTS") is not None)
        elif table := self.find(path):
            for action in comma_separated(rest):
                _alter(table, action)

    def _qualified(self, path: tuple[str, ...]) -> tuple[str, ...]:
        return self.schema + path if len(path) == 1 else path

    def _create(self, path: tuple[str, ...], rest: list[Token], dialect: Dialect, if_absent: bool) -> None:
        if (earlier := self.find(path)) and earlier.path == self._qualified(path):
            if if_absent:
                return
            self.remove(earlier)
        own = rest[0].inner if rest and rest[0].kind == "group" else []
        inherited = [token for group in (after(rest, "INHERITS") or [])[:1] for token in group.inner]
        parent = after(rest, "PARTITION", "OF") or after(rest[:4], "LIKE") or inherited
        parents = [self.find(take_name(name)[0]) for name in comma_separated(parent)] if parent else []
        if not own and not any(parents):
            return
        table = self.add(path, dialect)
        table.columns = [column for found in parents if found for column in found.columns]
        items = comma_separated(own)
        if len(items) > MAX_COLUMNS:
            raise ValueError(f"it has more than {MAX_COLUMNS:,} columns, the limit")
        for item in items:
            _add_item(table, item)
        table.description = _stated_comment(rest)

    def _comment(self, tokens: list[Token]) -> None:
        path, rest = take_name(tokens[3:])
        text = next((token.text for token in rest if token.kind == "string"), None)
        if tokens[2].word == "TABLE" and (table := self.find(path)):
            table.description = text
        elif len(path) > 1 and (table := self.find(path[:-1])) and (column := table.column(path[-1])):
            column.description = text


def _unseparated(tokens: list[Token]) -> list[list[Token]]:
    """Hand-written schemas often have no semicolons between their CREATE TABLE statements."""
    starts = [0, *(n for n in range(1, len(tokens) - 1) if (tokens[n].word, tokens[n + 1].word) == ("CREATE", "TABLE"))]
    return [tokens[start:end] for start, end in pairwise([*starts, len(tokens)])]


def _alter(table: Table, action: list[Token]) -> None:
    verb = action[0].word if action else ""
    if verb == "ADD":
        _add_item(
            table, action[next((n for n, t in enumerate(action) if t.word not in ("ADD", "COLUMN", *BEFORE_NAME)), 0) :]
        )
    elif verb == "ALTER" and after(action, "SET", "NOT", "NULL") is not None:
        path, _ = take_name(action[1:], ("COLUMN",))
        if column := table.column(path[-1]):
            column.required = True


def _add_item(table: Table, item: list[Token]) -> None:
    if not item:
        return
    is_key = after(item, "PRIMARY", "KEY")
    if _is_constraint(item, table.dialect):
        if group := next((token for token in is_key or [] if token.kind == "group"), None):
            table.key = tuple(take_name(part)[0][-1] for part in comma_separated(group.inner))
        return
    (*_, name), rest = take_name(item)
    type_tokens = _type_tokens(rest)
    options = rest[len(type_tokens) :]
    default = after(options, "DEFAULT") or []
    column = Column(
        name,
        b" ".join(token.raw for token in type_tokens).decode(errors="replace"),
        required=after(options, "NOT", "NULL") is not None,
        description=_stated_comment(options) or next((token.remark for token in item[::-1] if token.remark), None),
        default=default[:1] + list(takewhile(lambda token: not _AFTER_TYPE.fullmatch(token.word), default[1:])),
        is_computed=any(token.word in _COMPUTED for token in rest),
        is_generated=any(token.kind == "group" for token in (after(options, "AS") or [])[:1]),
    )
    if all(other.name != name for other in table.columns):
        table.columns.append(column)
    if is_key is not None:
        table.key = (name,)


def _is_constraint(item: list[Token], dialect: Dialect) -> bool:
    if item[0].word in ("CONSTRAINT", "PRIMARY", "FOREIGN", "UNIQUE", "CHECK", "LIKE"):
        return True
    if item[0].word not in ("KEY", "INDEX", "FULLTEXT", "SPATIAL", "EXCLUDE"):
        return False
    # These words also name columns, as in `key VARCHAR(20)`; an index lists names in its brackets, not numbers.
    listed = next((token.inner for token in item[1:4] if token.kind == "group"), None)
    has_type = len(item) > 1 and contract_type(item[1].text, dialect.name) and dialect.name != "mysql"
    return bool(listed and listed[0].kind in ("word", "name") and not has_type)


def _type_tokens(tokens: list[Token]) -> list[Token]:
    depth = 0
    for index, token in enumerate(tokens):
        depth += (token.word == "<") - (token.word == ">")
        names_charset = [part.word for part in tokens[index : index + 2]] == ["CHARACTER", "SET"]
        if not depth and (names_charset or _AFTER_TYPE.fullmatch(token.word)):
            return tokens[:index]
    return tokens


def _stated_comment(tokens: list[Token]) -> str | None:
    following = (after(tokens, "COMMENT") or [])[:2]
    return next((token.text for token in following if token.kind in ("string", "name")), None)
