"""A table as SQL defines it, built from the items of CREATE TABLE and the actions of ALTER TABLE."""

import re
from dataclasses import dataclass, field
from itertools import takewhile

from lakegate.limits import MAX_COLUMNS
from lakegate.readers.chunks import DeclaredColumn, DeclaredTable
from lakegate.readers.sql.dialects import Dialect
from lakegate.readers.sql.tokens import Token, after, comma_separated, take_name
from lakegate.readers.sql.types import contract_type

BEFORE_NAME = ("IF", "NOT", "EXISTS", "ONLY")
_AFTER_TYPE = re.compile(
    "NOT|NULL|DEFAULT|PRIMARY|UNIQUE|CHECK|REFERENCES|CONSTRAINT|COLLATE|COMMENT|GENERATED|AS|AUTO_?INCREMENT|"
    "IDENTITY|ON|CHARSET|ZEROFILL|INVISIBLE|USING|AFTER|FIRST"
)
_COMPUTED = ("AUTO_INCREMENT", "AUTOINCREMENT", "IDENTITY", "GENERATED", "AS", "SERIAL", "BIGSERIAL", "SMALLSERIAL")


@dataclass(eq=False)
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


@dataclass(eq=False)
class Table:
    path: tuple[str, ...]
    dialect: Dialect
    columns: list[Column] = field(default_factory=list)
    key: tuple[str, ...] = ()
    description: str | None = None

    def column(self, name: str) -> Column | None:
        exact = next((column for column in self.columns if column.name == name), None)
        return exact or next((column for column in self.columns if column.name.lower() == name.lower()), None)

    def add_column(self, column: Column) -> Column:
        if len(self.columns) >= MAX_COLUMNS:
            raise ValueError(f"its table has more than {MAX_COLUMNS:,} columns, the limit")
        self.columns.append(column)
        return column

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

    def add_item(self, item: list[Token]) -> None:
        """A column or a constraint."""
        key = after(item, "PRIMARY", "KEY")
        if item and not self._is_constraint(item):
            column = _column(item)
            if all(other.name != column.name for other in self.columns):
                self.add_column(column)
            self.key = self.key if key is None else (column.name,)
        elif group := next((token for token in key or [] if token.kind == "group"), None):
            self.key = tuple(take_name(part)[0][-1] for part in comma_separated(group.inner))

    def alter(self, action: list[Token]) -> None:
        """Actions that bear on no column's name, type or nulls are passed over."""
        verb, subject = action[0].word if action else "", action[1:]
        while subject and subject[0].word in ("COLUMN", *BEFORE_NAME):
            subject = subject[1:]
        if verb == "ADD":
            self.add_item(subject)
        elif len(subject) > 1 and (column := self.column(subject[0].text)):
            self._alter_column(verb, column, subject)
        elif verb == "DROP" and len(subject) == 1 and len(self.columns) > 1:
            self.columns = [column for column in self.columns if column is not self.column(subject[0].text)]

    def _alter_column(self, verb: str, column: Column, subject: list[Token]) -> None:
        old_name = column.name
        if verb == "RENAME" and subject[1].word == "TO":
            column.name = subject[-1].text
        elif verb in ("MODIFY", "CHANGE"):
            vars(column).update(vars(_column(subject[verb == "CHANGE" :])))
        elif verb == "ALTER" and after(subject, "NOT", "NULL") is not None:
            column.required = subject[1].word == "SET"
        elif verb == "ALTER" and (stated := after(subject[1:], "TYPE")):
            column.sql_type = _column([subject[0], *stated]).sql_type
        elif verb == "ALTER" and (default := after(subject, "SET", "DEFAULT")):
            column.default = default
        self.key = tuple(column.name if part == old_name else part for part in self.key)

    def _is_constraint(self, item: list[Token]) -> bool:
        if item[0].word in ("CONSTRAINT", "PRIMARY", "FOREIGN", "UNIQUE", "CHECK", "LIKE"):
            return True
        # These words also name columns, as in `key VARCHAR(20)`; an index lists names in its brackets, not numbers.
        if item[0].word not in ("KEY", "INDEX", "FULLTEXT", "SPATIAL", "EXCLUDE"):
            return False
        leading = takewhile(lambda token: token.word == "USING" or not _AFTER_TYPE.fullmatch(token.word), item)
        listed = next((token.inner for token in leading if token.kind == "group"), None)
        return bool(listed and listed[0].kind in ("word", "name", "group"))


def stated_comment(tokens: list[Token]) -> str | None:
    following = (after(tokens, "COMMENT") or [])[:2]
    return next((token.text for token in following if token.kind in ("string", "name")), None)


def _column(item: list[Token]) -> Column:
    (*_, name), rest = take_name(item)
    type_tokens = _type_tokens(rest)
    options = rest[len(type_tokens) :]
    default = after(options, "DEFAULT") or []
    return Column(
        name,
        b" ".join(token.raw for token in type_tokens).decode(errors="replace"),
        required=after(options, "NOT", "NULL") is not None,
        description=stated_comment(options) or next((token.remark for token in item[::-1] if token.remark), None),
        default=default[:1] + list(takewhile(lambda token: not _AFTER_TYPE.fullmatch(token.word), default[1:])),
        is_computed=any(token.word in _COMPUTED for token in rest),
        is_generated=any(token.kind == "group" for token in (after(options, "AS") or [])[:1]),
    )


def _type_tokens(tokens: list[Token]) -> list[Token]:
    depth = 0
    for index, token in enumerate(tokens):
        depth += (token.word == "<") - (token.word == ">")
        names_charset = [part.word for part in tokens[index : index + 2]] == ["CHARACTER", "SET"]
        if not depth and (names_charset or _AFTER_TYPE.fullmatch(token.word)):
            return tokens[:index]
    return tokens
