"""The unit of loading: one table's worth of one hashed file."""

import datetime
from typing import NamedTuple


class Unit(NamedTuple):
    location: str
    relative: str
    sha256: str
    size: int
    format: str
    member: str = ""
    """Its path inside a zip."""
    part: str = ""
    """Its sheet, or its table in a database or dump."""
    date: datetime.date | None = None
    values: tuple[tuple[str, str], ...] = ()
    """From `key=value` folders."""

    @property
    def name(self) -> str:
        """The file's name in bronze."""
        return self.relative.rpartition("/")[2]

    @property
    def place(self) -> tuple[str, str]:
        return self.member, self.part

    @property
    def partition(self) -> tuple[object, ...]:
        """The partition that its path puts it in."""
        return self.date, self.values

    @property
    def shown(self) -> str:
        return self.location + (f"/{self.member}" if self.member else "") + (f"#{self.part}" if self.part else "")
