"""Tells a dump that was cut off between two statements, or in its last one, from a whole one."""

import re

from lakegate.errors import UnreadableFile
from lakegate.readers.sql.statements import Script, Statement

_REMEDY = "If the file is cut off, export it again"
_OPENS = re.compile(rb"BEGIN\b|START\s+TRANSACTION|LOCK\s+TABLES\b", re.IGNORECASE)
_CLOSES = re.compile(rb"COMMIT\b|END\b|ROLLBACK\b|UNLOCK\s+TABLES?\b", re.IGNORECASE)
# The heading that a tool writes, and the words that it then always ends with.
_FRAMES = (
    (re.compile(rb"^-- Dumped by pg_dump", re.MULTILINE), b"dump complete"),
    (re.compile(rb"^-- (?:MySQL|MariaDB) dump \d.*^-- Server version", re.MULTILINE | re.DOTALL), b"-- Dump completed"),
)


class Completeness:
    def __init__(self, script: Script) -> None:
        self._script = script
        self._opened_at: int | None = None

    def note(self, statement: Statement) -> None:
        opening = self._script.data[statement.start : min(statement.end, statement.start + 40)]
        if _OPENS.match(opening):
            self._opened_at = statement.start
        elif _CLOSES.match(opening):
            self._opened_at = None
        elif not statement.is_closed and any(
            verb.startswith(opening[: len(verb)].upper()) for verb in (b"INSERT", b"REPLACE")
        ):
            raise self._script.error(statement.start, f"the last statement does not end. {_REMEDY}; if not, add `;`.")

    def check(self) -> None:
        data = self._script.data
        if self._opened_at is not None:
            problem = f"this transaction or lock is never ended. {_REMEDY}; if not, add `COMMIT;`."
            raise self._script.error(self._opened_at, problem)
        for heading, ending in _FRAMES:
            if heading.search(data[:1024]) and data.rfind(ending) < 0:
                problem = f"lacks the closing comment ({ending.decode()}) of the tool that wrote it. {_REMEDY}."
                raise UnreadableFile(self._script.name, problem)
