"""The unit of loading: one table's worth of one hashed file."""

import datetime
import glob
import json
from collections.abc import Iterable
from typing import NamedTuple

from lakegate.readers.formats import MAPPED
from lakegate.sources.path_times import PathTime, readings
from lakegate.sources.paths import export_of, matches

PURGED = "(purged)"
"""Stands where a purge erased a name or a text."""


class Unit(NamedTuple):
    location: str
    """Of its file, or of the address whose page it is."""
    relative: str
    sha256: str
    size: int
    format: str
    member: str = ""
    """Its path inside a zip."""
    part: str = ""
    """Its sheet, or its table in a database or dump."""
    page: int = 0
    """How many pages of the same fetch come before it."""
    from_database: bool = False
    """It was fetched from a table whose rows change in place."""
    is_increment: bool = False
    """It has only what was new since the fetch before."""
    feeds: tuple[str, ...] = ()
    """For a file that a profile maps: all its tables, so that any one ledger tells them without a mapper's run."""
    encoding: str = ""
    """The charset that the server stated for a download."""
    bookmark: str = ""
    """Tells the next fetch where this one ended. Only its source reads it."""
    parent: str = ""
    """JSON with the values of the row that an API was asked about, which each of its rows gets as columns."""
    captured: str = ""
    """JSON with the values that the names in its table's `files` stand for in its path."""
    date: datetime.date | None = None
    values: tuple[tuple[str, str], ...] = ()
    """From `key=value` folders."""

    @property
    def name(self) -> str:
        """The file's name in bronze."""
        return self.relative.rpartition("/")[2]

    @property
    def file(self) -> str:
        """What stands or falls as one: its file, or its member of an archive."""
        return f"{self.location}/{legible_member(self.member)}" if self.member else self.location

    @property
    def captures(self) -> dict[str, str]:
        return json.loads(self.captured) if self.captured else {}

    @property
    def path_values(self) -> tuple[tuple[str, str], ...]:
        """The columns that its rows get from its path."""
        return (*self.values, *self.captures.items()) if self.captured else self.values

    @property
    def added_columns(self) -> list[str]:
        """Those that its rows get from its path or its parent."""
        return [*(key for key, _ in self.path_values), *(json.loads(self.parent) if self.parent else ())]

    @property
    def place(self) -> tuple[str, str]:
        """Where it lies in its file."""
        return self.member, self.part

    @property
    def piece(self) -> tuple[int, str, str]:
        """Where it lies in all that its location gave."""
        return self.page, self.member, self.part

    @property
    def address(self) -> tuple[str, int, str, str]:
        return self.location, self.page, self.member, self.part

    @property
    def path(self) -> str:
        """What its time is read from. Nothing where a profile maps it, since a profile has an order of its own."""
        return "" if self.format == MAPPED else f"{self.relative}/{self.member}".rstrip("/")

    @property
    def time(self) -> PathTime | None:
        """Tells one day's or month's file from another's. To order several, read their paths together."""
        return readings([self.path], None)[0][0]

    @property
    def export(self) -> str:
        return export_of(self.location)

    @property
    def partition(self) -> tuple[object, ...]:
        """The partition that its path puts it in."""
        return self.date, self.values

    def matches(self, *patterns: str) -> bool:
        return any(matches(self._replace(part="").shown, pattern, self.part) for pattern in patterns)

    @property
    def shown(self) -> str:
        return (
            self.location
            + (f" (page {self.page + 1})" if self.page else "")
            + (f"/{legible_member(self.member)}" if self.member else "")
            + (f"#{self.part}" if self.part else "")
        )


def exact_or_pattern(pattern: str, names: Iterable[str]) -> str:
    """A pattern that is the very path or name of a file, such as `report[1].csv`, stands for that file alone."""
    is_exact = glob.has_magic(pattern) and any(f"/{name}".endswith(f"/{pattern}") or name == pattern for name in names)
    return glob.escape(pattern) if is_exact else pattern


def legible_member(name: str) -> str:
    """Many zip tools write UTF-8 names and do not say so. `Unit.member` stays as zipfile reads it, in code page 437."""
    try:
        return name if name.isascii() else name.encode("cp437").decode()
    except UnicodeError:
        return name
