"""One pass over a dump: its tables, where their rows are, and which statements cannot be honoured."""

import re
from dataclasses import dataclass, field

from lakegate.errors import UnreadableFile
from lakegate.readers.sql.completeness import Completeness
from lakegate.readers.sql.copy_rows import CopyFormat, copy_format
from lakegate.readers.sql.definitions import DEFINING, Definitions
from lakegate.readers.sql.dialects import Dialect
from lakegate.readers.sql.insert_rows import first_row_width, insert_head
from lakegate.readers.sql.statements import Script, Statement
from lakegate.readers.sql.tables import BEFORE_NAME, Column, Table
from lakegate.readers.sql.tokens import Token, after, comma_separated, take_name, tokenize

_VERB = re.compile(rb"[\\.]?\w*")
_HARMLESS = re.compile(
    "|CREATE|ALTER|COMMENT|SET|RESET|SELECT|SHOW|DESC|DESCRIBE|EXPLAIN|PRAGMA|BEGIN|START|COMMIT|END|SAVEPOINT|RELEASE|"
    "LOCK|UNLOCK|GRANT|REVOKE|ANALYZE|VACUUM|REINDEX|CLUSTER|REFRESH|FLUSH|OPTIMIZE|CHECKPOINT|SECURITY|DROP|USE|"
    r"\\(?!(?:I|IR|INCLUDE\w*|COPY)$)\w*|\.(?!(?:READ|IMPORT)$)\w*"
)
_FILLS_TABLE = re.compile(rb"CREATE\s[^(;]*?\bTABLE\s[^(;]*?\bAS\b|SELECT\s[^;'(]*?\bINTO\s", re.IGNORECASE)
_SWALLOWED_INSERT = re.compile(rb"\n[ \t]*INSERT\s+INTO\b", re.IGNORECASE)
_HAS_BODY = re.compile(rb"\b(?:FUNCTION|PROCEDURE|TRIGGER|RULE|EVENT|COMMENT)\b", re.IGNORECASE)
_PLACE = re.compile(rb"""(USE|\\c|\\connect|SET\s+search_path\s*(?:=|TO))\s+(?:-\S+\s+)?[`"']?([^\s`"',;]+)""", re.I)
_VIRTUAL_TABLE = re.compile(rb"""CREATE VIRTUAL TABLE (?:IF NOT EXISTS )?['"`\[]*(\w+)""", re.IGNORECASE)
# Not `_content`: in a dump it is the only copy of a full-text table's rows.
_SHADOWS = ("data", "idx", "docsize", "config", "segments", "segdir", "stat", "node", "parent", "rowid")
_BEFORE_TARGET = (
    "INSERT",
    "REPLACE",
    "OR",
    "IGNORE",
    "ABORT",
    "FAIL",
    "ROLLBACK",
    "LOW_PRIORITY",
    "HIGH_PRIORITY",
    "DELAYED",
    "INTO",
    "TABLE",
    "COPY",
    "\\",
    *BEFORE_NAME,
)
_CHANGES = re.compile(
    rb"(?:(?P<removes>DELETE\s+FROM|TRUNCATE(?:\s+TABLE)?|DROP\s+TABLE(?:\s+IF\s+EXISTS)?)|(?P<alters>UPDATE)"
    rb"""|(?:INSERT|REPLACE|MERGE)\b[\w\s]*?\bINTO)\s+(?:ONLY\s+)?(?P<name>(?:"[^"]*"|`[^`]*`|\[[^\]]*\]|[^\s(,"`\[])+)""",
    re.IGNORECASE,
)
_MAX_WARNINGS = 5


@dataclass(slots=True)
class Run:
    """The data of a COPY, or of a table's successive INSERT statements that begin alike."""

    stretches: list[tuple[int, int]]
    """Where it starts and ends; more than once where other statements lie between."""
    columns: tuple[Column, ...]
    dialect: Dialect
    head: bytes = b""
    copy: CopyFormat | None = None


@dataclass
class DumpIndex:
    tables: dict[str, Table] = field(default_factory=dict)
    runs: dict[Table, list[Run]] = field(default_factory=dict)
    warnings: dict[Table | None, list[str]] = field(default_factory=dict)
    """Under None, those that may concern any table."""


def index_dump(script: Script) -> DumpIndex:
    """It has no tables where the script has no data statement."""
    return _Indexer(script).run()


class _Indexer:
    def __init__(self, script: Script) -> None:
        self.script = script
        self.definitions = Definitions()
        self.index = DumpIndex()
        self.shadows: set[str] = set()
        self.has_data = self.has_sql = False

    def run(self) -> DumpIndex:
        data, completeness = self.script.data, Completeness(self.script)
        open_run: Run | None = None
        for statement in self.script.statements():
            start = statement.start
            if open_run and statement.is_closed and data[start : start + len(open_run.head)] == open_run.head:
                open_run.stretches[-1] = (open_run.stretches[-1][0], statement.end)
                continue
            completeness.note(statement)
            try:
                open_run = self._take(statement)
            except ValueError as error:
                raise self.script.misread(start, error) from error
        completeness.check()
        if not self.has_sql:
            raise UnreadableFile(self.script.name, "holds no SQL statement. Fetch it again, or rename it.")
        for table in self.definitions.tables if self.has_data else []:
            if not table.path[-1].startswith("sqlite_") and table.path[-1] not in self.shadows:
                self.index.tables[self.definitions.name_of(table)] = table
        for table in self.index.runs.keys() - self.definitions.tables:
            self._warn(None, f"{table.path[-1]} is created anew, so the rows given before that are not loaded.")
        return self.index

    def _take(self, statement: Statement) -> Run | None:
        """Returns the run that the next statement may continue."""
        data, start, end = self.script.data, statement.start, statement.end
        opening = data[start : min(end, start + 4096)]
        verb = (_VERB.findall(opening)[0] or opening[:1]).upper().decode(errors="replace")
        self.shadows.update(f"{name.decode()}_{part}" for name in _VIRTUAL_TABLE.findall(opening) for part in _SHADOWS)
        if statement.copied:
            self._add_copy(statement, *statement.copied)
        elif head := insert_head(self.script, statement):
            return self._add_insert(statement, head)
        elif _SWALLOWED_INSERT.search(data, start, end) and not _HAS_BODY.search(opening) and verb != "DO":
            raise ValueError("it runs into an INSERT with no semicolon between them")
        elif change := _CHANGES.match(opening):
            self._note_change(statement, change)
        elif _FILLS_TABLE.match(opening) or not _HARMLESS.fullmatch(verb):
            self._pass_over(None, statement)
            return None
        elif DEFINING.match(opening):
            self.definitions.follow(self.script, statement)
        elif place := _PLACE.match(opening):
            self.definitions.enter(place[2].decode(errors="replace"), is_database=opening.startswith(b"\\"))
        self.has_sql = True
        return None

    def _add_copy(self, statement: Statement, start: int, end: int) -> None:
        tokens = tokenize(self.script.data[statement.start : statement.end], statement.dialect)
        layout = copy_format(after(tokens, "FROM", "STDIN") or [])
        first_line = self.script.data[start : min(end, start + 2**20)].partition(b"\n")[0]
        table, columns = self._target(tokens, statement.dialect, first_line.count(layout.delimiter) + 1)
        self.index.runs.setdefault(table, []).append(Run([(start, end)], columns, statement.dialect, copy=layout))

    def _add_insert(self, statement: Statement, head: bytes) -> Run | None:
        start, dialect = statement.start + len(head), statement.dialect
        width = first_row_width(self.script, start, statement.end, dialect)
        table, columns = self._target(tokenize(head, dialect), dialect, width)
        runs = self.index.runs.setdefault(table, [])
        if not runs or (runs[-1].head, runs[-1].columns, runs[-1].dialect) != (head, columns, dialect):
            runs.append(Run([], columns, dialect, head))
        runs[-1].stretches.append((start, statement.end))
        return None if table.path[-1].startswith("sqlite_") else runs[-1]

    def _target(self, tokens: list[Token], dialect: Dialect, width: int) -> tuple[Table, tuple[Column, ...]]:
        """The table and columns that a statement fills; what no CREATE TABLE declared is added."""
        self.has_data = self.has_sql = True
        path, rest = take_name(tokens, _BEFORE_TARGET)
        table = self.definitions.find(path) or self.definitions.add(path, dialect)
        if rest and rest[0].inner:
            names = [take_name(item)[0][-1] for item in comma_separated(rest[0].inner)]
            columns = tuple(table.column(name) or table.add_column(Column(name, "")) for name in names)
            if len(set(columns)) < len(columns):
                raise ValueError("it lists a column twice")
            return table, columns
        if not table.columns:
            for position in range(1, width + 1):
                table.add_column(Column(f"column_{position}", ""))
        with_generated = width == len(table.columns)
        return table, tuple(column for column in table.columns if with_generated or not column.is_generated)

    def _note_change(self, statement: Statement, change: re.Match[bytes]) -> None:
        table = self.definitions.find(take_name(tokenize(change["name"], statement.dialect))[0])
        if not (change["removes"] or change["alters"]):
            self.has_data = True
            self._pass_over(table, statement)
        elif table in self.index.runs or (self.index.runs and change["alters"] and not table):
            self._pass_over(table, statement)
        elif table and change[0][:4].upper() == b"DROP":
            self.definitions.remove(table)

    def _pass_over(self, table: Table | None, statement: Statement) -> None:
        opening = self.script.data[statement.start : min(statement.end, statement.start + 60)]
        # Only up to a string, which may be a password.
        shown = " ".join(opening.partition(b"'")[0].decode(errors="replace").split()[:5])
        self._warn(
            table,
            f"Line {self.script.line_at(statement.start):,}: `{shown} ...` may change data but is not run; "
            "only the rows that INSERT ... VALUES and COPY spell out are loaded.",
        )

    def _warn(self, table: Table | None, warning: str) -> None:
        warnings = self.index.warnings.setdefault(table, [])
        if len(warnings) <= _MAX_WARNINGS:
            warnings.append(warning if len(warnings) < _MAX_WARNINGS else "Further statements are not run either.")
