"""Follows the statements that define tables: CREATE TABLE, ALTER TABLE and COMMENT ON."""

import re
from dataclasses import replace
from itertools import pairwise

from lakegate.limits import MAX_COLUMNS
from lakegate.readers.sql.dialects import Dialect
from lakegate.readers.sql.statements import Script, Statement
from lakegate.readers.sql.tables import BEFORE_NAME, Table, stated_comment
from lakegate.readers.sql.tokens import Token, after, comma_separated, take_name, tokenize

DEFINING = re.compile(
    rb"CREATE\s+(?:(?:OR|REPLACE|GLOBAL|LOCAL|TEMP|TEMPORARY|UNLOGGED|EXTERNAL)\s+)*TABLE\b"
    rb"|ALTER\s+TABLE\b|COMMENT\s+ON\s+(?:TABLE|COLUMN)\b",
    re.IGNORECASE,
)

TablePath = tuple[str, ...]


class Definitions:
    """The tables of a script, as its statements have left them so far."""

    def __init__(self) -> None:
        self.tables: list[Table] = []
        self._by_name: dict[str, list[Table]] = {}
        self._database: TablePath = ()
        self._schema: TablePath = ()

    def enter(self, name: str, *, is_database: bool) -> None:
        """From here on, unqualified names belong to this database or schema."""
        self._database, self._schema = ((name,), ()) if is_database else (self._database, (name,))

    def find(self, path: TablePath) -> Table | None:
        path = self._qualified(path)
        fitting = [
            table
            for table in self._by_name.get(path[-1].lower(), [])
            if all(ours.lower() == theirs.lower() for ours, theirs in zip(table.path[::-1], path[::-1], strict=False))
        ]
        return next((table for table in fitting if table.path == path), fitting[-1] if fitting else None)

    def add(self, path: TablePath, dialect: Dialect) -> Table:
        return self._register(Table(self._qualified(path), dialect))

    def remove(self, table: Table) -> None:
        self.tables.remove(table)
        self._by_name[table.path[-1].lower()].remove(table)

    def name_of(self, table: Table) -> str:
        """With its schema only where another table has the same name."""
        return ".".join(table.path) if len(self._by_name[table.path[-1].lower()]) > 1 else table.path[-1]

    def follow(self, script: Script, statement: Statement) -> None:
        """Takes in a statement that `DEFINING` matches."""
        try:
            for tokens in _unseparated(tokenize(script.data[statement.start : statement.end], statement.dialect)):
                self._follow(tokens, statement.dialect)
        except ValueError as error:
            raise script.misread(statement.start, error) from error

    def _follow(self, tokens: list[Token], dialect: Dialect) -> None:
        if tokens[0].word == "COMMENT":
            self._comment(tokens)
            return
        path, rest = take_name(after(tokens, "TABLE") or [], BEFORE_NAME)
        if tokens[0].word == "CREATE":
            self._create(path, rest, dialect, if_absent=after(tokens, "IF", "NOT", "EXISTS") is not None)
        elif (table := self.find(path)) and (new_name := after(rest[:3], "RENAME", "TO")):
            self.remove(table)
            table.path = (*table.path[:-1], new_name[0].text)
            self._register(table)
        elif table:
            for action in comma_separated(rest):
                table.alter(action)

    def _register(self, table: Table) -> Table:
        alike = self._by_name.setdefault(table.path[-1].lower(), [])
        for earlier in [other for other in alike if other.path == table.path]:
            self.remove(earlier)
        self.tables.append(table)
        alike.append(table)
        return table

    def _qualified(self, path: TablePath) -> TablePath:
        return self._database + (self._schema + path if len(path) == 1 else path)

    def _create(self, path: TablePath, rest: list[Token], dialect: Dialect, if_absent: bool) -> None:
        if if_absent and (earlier := self.find(path)) and earlier.path == self._qualified(path):
            return
        items = comma_separated(rest[0].inner) if rest and rest[0].inner else []
        if len(items) > 2 * MAX_COLUMNS:
            raise ValueError(f"its table has more than {MAX_COLUMNS:,} columns, the limit")
        table = Table(self._qualified(path), dialect, description=stated_comment(rest))
        table.columns = [replace(column) for parent in self._parents(rest) for column in parent.columns]
        for item in items:
            table.add_item(item)
        if table.columns:
            self._register(table)

    def _parents(self, rest: list[Token]) -> list[Table]:
        inherited = [token for group in (after(rest, "INHERITS") or [])[:1] for token in group.inner]
        copied = rest[0].inner if rest and rest[0].inner else rest
        named = after(rest, "PARTITION", "OF") or (copied[1:4] if copied and copied[0].word == "LIKE" else inherited)
        return [table for name in comma_separated(named) if name and (table := self.find(take_name(name)[0]))]

    def _comment(self, tokens: list[Token]) -> None:
        path, rest = take_name(tokens[3:])
        text = next((token.text for token in rest if token.kind == "string"), None)
        if tokens[2].word == "TABLE" and (table := self.find(path)):
            table.description = text
        elif len(path) > 1 and (table := self.find(path[:-1])) and (column := table.column(path[-1])):
            column.description = text


def _unseparated(tokens: list[Token]) -> list[list[Token]]:
    """Hand-written schemas often have no semicolons between their CREATE TABLE statements."""
    words = [token.word for token in tokens]
    starts = [index for index, pair in enumerate(pairwise(words)) if index and pair == ("CREATE", "TABLE")]
    return [tokens[start:end] for start, end in pairwise([0, *starts, len(tokens)])]
