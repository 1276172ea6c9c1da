"""A database file alone may hold values that were never committed, or lack some that were. Its journal says which."""

import sqlite3
from contextlib import closing
from pathlib import Path

from lakegate.errors import UnreadableFile
from lakegate.small_files import first_bytes

JOURNAL_SUFFIXES = ("-wal", "-journal")
SQLITE_MAGIC = b"SQLite format 3\x00"
_WRITE_VERSION, _WAL = 18, 2


def may_have_journal(path: Path | str) -> bool:
    return first_bytes(path, len(SQLITE_MAGIC)) == SQLITE_MAGIC


def apply_journals(copy: Path, name: str) -> None:
    """Leaves a private copy with the committed rows alone, from the copies of its journals that lie beside it."""
    try:
        with closing(sqlite3.connect(copy)) as database:
            database.execute("SELECT count(*) FROM sqlite_schema")  # rolls an unfinished transaction back
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    except sqlite3.Error as error:
        raise UnreadableFile(name, f"its -wal or -journal file cannot be applied ({error}). Export it again.") from None


def require_unlocked(path: Path, name: str) -> None:
    """For a database without a journal file. A writer that keeps its journal in memory shows only by its lock."""
    if first_bytes(path, _WRITE_VERSION + 1)[_WRITE_VERSION:] == bytes([_WAL]):  # opening it would put files beside it
        return
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=1)) as database:
            database.execute("PRAGMA schema_version")
    except sqlite3.Error as error:  # the reader explains a damaged file
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise UnreadableFile(name, "a program is writing to it. Load it again when that has finished.") from None
