"""One pass over a dump: its tables, where their rows are, and which statements only a database could carry out."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace

from lakegate.errors import UnreadableFile
from lakegate.readers.sql.copy_rows import CopyFormat, copy_format
from lakegate.readers.sql.definitions import DEFINING, Definitions
from lakegate.readers.sql.dialects import Dialect, end_of, pattern
from lakegate.readers.sql.numbering import SEQUENCING, Sequence, follow_sequencing
from lakegate.readers.sql.statements import SWALLOWED_INSERT, Script, Statement
from lakegate.readers.sql.tables import Column, Table

UTC = b"+00:00"
_HARMLESS = pattern(
    rb"\Z|(?:CREATE(?!\s[^(;]*?\bTABLE\s[^(;]*?\bAS\b)|SELECT(?!\s[^;'(]*?\bINTO\s)|ALTER|COMMENT|SET|RESET|SHOW|DESC|"
    rb"DESCRIBE|EXPLAIN|PRAGMA|BEGIN|START|COMMIT|END|SAVEPOINT|RELEASE|LOCK|UNLOCK|GRANT|REVOKE|ANALYZE|VACUUM|"
    rb"REINDEX|CLUSTER|REFRESH|FLUSH|OPTIMIZE|CHECKPOINT|SECURITY|DROP|USE|GO)\b"
    rb"|\\(?!(?:I|IR|INCLUDE\w*|COPY)\b)|\.(?!(?:READ|IMPORT)\b)"
)
_CHANGES = pattern(
    rb"(?:WITH\b.*?\b)?((?P<adds>INSERT|REPLACE|MERGE|\\?COPY(?!.*\bTO\b))|UPDATE|DELETE|TRUNCATE|DROP\s+TABLE)\s.*"
)
# Changes whose tables or rows cannot be told from the first name in them.
_UNTRACED = pattern(
    rb"UPDATE\b(?:(?!\bSET\b).)*(?:,|\bJOIN\b)|DELETE\s++(?!FROM\b)|ALTER\s.*\b(?:TRUNCATE|DROP|EXCHANGE)\s+PARTITION\b"
)
_HAS_BODY = pattern(rb"^DO\b|\b(?:FUNCTION|PROCEDURE|TRIGGER|RULE|EVENT|COMMENT)\b")
_PLACE = pattern(rb"""(USE|\\c|\\connect|SET\s+search_path\s*(?:=|TO))\s+(?:-\S+\s+)?[`"']?([^\s`"',;]+)""")
_VIRTUAL_TABLE = pattern(rb"""CREATE VIRTUAL TABLE (?:IF NOT EXISTS )?['"`\[]*(\w+)""")
# Not `_content`: in a dump it is the only copy of a full-text table's rows.
_SHADOWS = ("data", "idx", "docsize", "config", "segments", "segdir", "stat", "node", "parent", "rowid")
_TIME_ZONE = pattern(rb"""\bSET\s+(?:SESSION\s+|@@)?TIME_ZONE\s*=\s*['"]?([^\s'";]*)""")
_HEAD_BYTES = 2**14
_MAX_WARNINGS = 5


@dataclass(slots=True)
class Run:
    """The data of a COPY, or of a table's successive INSERT statements that have the same head."""

    columns: tuple[Column, ...]
    dialect: Dialect
    head: bytes
    copy: CopyFormat | None
    sequence: Sequence | None
    """What numbers the rows that give no key."""
    zone: bytes
    """The offset in which MySQL's TIMESTAMP values are written, if the dump states one."""
    edition: int
    """That of the table when the rows are inserted."""
    ranges: list[tuple[int, int]] = field(default_factory=list, compare=False)
    """From just after a head to the end of a statement; more than one where other statements lie between."""


class DumpIndex:
    def __init__(self, script: Script) -> None:
        self.encoding = script.encoding
        self.runs: dict[Table, list[Run]] = {}
        self.warnings: list[str] = []
        self.refusals: dict[Table, str] = {}
        """For the tables whose rows are not those that the dump spells out."""
        self._definitions = Definitions()
        self._shadows: set[str] = set()
        self._has_sql = False
        stated = _TIME_ZONE.search(script.data[:_HEAD_BYTES].partition(b"CREATE ")[0].partition(b"INSERT ")[0])
        self._zone = _offset(stated[1]) if stated else b""
        for statement in script.whole_statements():
            with script.explained(statement.start):
                self._take(script, statement)
        if not (self._has_sql or self.runs):
            raise UnreadableFile(script.name, "holds no SQL statement. Fetch it again, or rename it.")
        for table in self.runs.keys() - self._definitions.tables:
            self.warnings.append(f"{table.path[-1]} is created anew, so the rows given before that are not loaded.")
        self._join_partitions()
        self._forget_shared_sequences()

    @property
    def tables(self) -> dict[str, Table]:
        """Every table, the empty ones too; but none where the script only declares them."""
        return {
            self._definitions.name_of(table): table
            for table in (self._definitions.tables if self.runs else ())
            if not table.path[-1].startswith("sqlite_") and table.path[-1] not in self._shadows
        }

    @property
    def parts(self) -> list[str]:
        return [name for name, table in self.tables.items() if not table.partition_of]

    def _join_partitions(self) -> None:
        """pg_dump writes the rows of a partitioned table under the names of its partitions."""
        for partition, runs in list(self.runs.items()):
            lineage = [partition]
            while (parent := lineage[-1].partition_of) and parent not in lineage:
                lineage.append(parent)
            if (table := lineage[-1]) is partition:
                continue
            for run in runs:
                columns = table.columns_for(column.name for column in run.columns)
                self.runs.setdefault(table, []).append(replace(run, columns=columns, edition=table.edition))
            if partition in self.refusals:
                self.refusals[table] = self.refusals[partition]

    def _forget_shared_sequences(self) -> None:
        """Each table is read by itself, so none can count the numbers that another takes."""
        names = {table: table.numbered.sequence for table in self.runs if table.numbered and not table.partition_of}
        users = Counter(names.values())
        for table, name in names.items():
            for run in self.runs[table] if users[name] > 1 else ():
                run.sequence = run.sequence if run.sequence and run.sequence.follows_rows else None

    def _take(self, script: Script, statement: Statement) -> None:
        opening = script.data[statement.start : min(statement.end, statement.start + 4096)]
        self._shadows.update(f"{name.decode()}_{end}" for name in _VIRTUAL_TABLE.findall(opening) for end in _SHADOWS)
        if self.runs and _UNTRACED.match(opening):
            self._warn(script, statement)
        if statement.copied or statement.head:
            self._add_rows(script, statement)
        elif SWALLOWED_INSERT.search(script.data, statement.start, statement.end) and not _HAS_BODY.search(opening):
            raise ValueError("it runs into an INSERT with no semicolon between them")
        elif change := _CHANGES.match(opening):
            for path in statement.dialect.targets(change[0][change.start(1) :]):
                self._note_change(script, statement, change, self._definitions.find(path))
        elif opening[:8].upper() == b"ROLLBACK":
            self.refusals |= dict.fromkeys(self.runs, _refusal(script, statement))
        elif sequencing := SEQUENCING.match(opening):
            follow_sequencing(self._definitions.sequences, sequencing, statement.dialect)
        elif zone := _TIME_ZONE.match(opening):
            self._zone = _offset(zone[1])
        elif not _HARMLESS.match(statement.dialect.without_prose(opening)):
            self._warn(script, statement)
            return
        elif DEFINING.match(opening):
            self._definitions.follow(script, statement)
        elif place := _PLACE.match(opening):
            self._definitions.enter(place[2].decode(errors="replace"), is_database=opening.startswith(b"\\"))
        self._has_sql = True

    def _add_rows(self, script: Script, statement: Statement) -> None:
        """What no CREATE TABLE declared is added."""
        data, dialect = script.data, statement.dialect
        path, rest = dialect.take_target(statement.head or data[statement.start : statement.end])
        table = self._definitions.find(path) or self._definitions.add(path, dialect)
        start, end = statement.copied or (statement.start + len(statement.head), statement.end)
        copy = copy_format(pattern(rb"\bFROM\s+stdin\b").split(rest)[-1], dialect) if statement.copied else None
        if rest.startswith(b"("):
            columns = table.columns_for(map(dialect.first_name, dialect.bracketed(rest)[0]))
            if len(set(columns)) < len(columns):
                raise ValueError("it lists a column twice")
        else:
            width = _first_row_width(script, start, end, dialect, copy)
            known = table.columns or [table.add_column(f"column_{position + 1}") for position in range(width)]
            columns = tuple(column for column in known if width == len(known) or not column.is_generated)
        sequence = table.sequences.get(table.numbered.sequence) if table.numbered else None
        run = Run(columns, dialect, statement.head, copy, sequence, self._zone, table.edition)
        runs = self.runs.setdefault(table, [])
        if runs[-1:] != [run]:
            runs.append(run)
        runs[-1].ranges.append((start, end))

    def _note_change(self, script: Script, statement: Statement, change: re.Match[bytes], table: Table | None) -> None:
        verb = change[1].upper()
        if table and (change["adds"] or table in self.runs):
            self.runs.setdefault(table, [])
            self.refusals.setdefault(table, _refusal(script, statement))
        elif table and verb.startswith(b"DROP"):
            self._definitions.remove(table)
        elif not table and (change["adds"] or (self.runs and verb == b"UPDATE")):
            self._warn(script, statement)

    def _warn(self, script: Script, statement: Statement) -> None:
        if len(self.warnings) < _MAX_WARNINGS:
            self.warnings.append(f"The statement on {_shown(script, statement)} may change data, but is not run.")
        elif len(self.warnings) == _MAX_WARNINGS:
            self.warnings.append("Further statements are not run either.")


def _offset(zone: bytes) -> bytes:
    """Empty for a zone that has no fixed offset."""
    if found := re.fullmatch(rb"([-+])(\d\d?:\d\d)", zone):
        return found[1] + found[2].zfill(5)
    return UTC if zone.upper() in (b"UTC", b"GMT") else b""


def _first_row_width(script: Script, start: int, end: int, dialect: Dialect, copy: CopyFormat | None) -> int:
    if copy:
        return script.data[start : min(end, start + 2**20)].partition(b"\n")[0].count(copy.delimiter) + 1
    with suppress(ValueError):
        return len(dialect.bracketed(script.data, end_of(dialect.gap, script.data, start), end)[0])
    return 1


def _refusal(script: Script, statement: Statement) -> str:
    return (
        f"the statement on {_shown(script, statement)} changes its rows, and statements are not run. "
        "Restore the script to a database and dump that, or leave the table out with --skip."
    )


def _shown(script: Script, statement: Statement) -> str:
    # Only up to a string, which may be a password.
    opening = script.data[statement.start : min(statement.end, statement.start + 60)].partition(b"'")[0]
    return f"line {script.line_at(statement.start):,} (`{' '.join(opening.decode(errors='replace').split()[:5])} ...`)"
