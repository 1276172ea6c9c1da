"""The entries of a table's `gates:` list. A gate's docstring says when it fails, for docs/reference/settings.md."""

import re
from datetime import date, datetime, timedelta
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, StrictBool, StrictFloat, StrictInt, field_validator

from lakegate.contracts.durations import DURATION, parse_duration
from lakegate.contracts.names import fold
from lakegate.contracts.yaml_files import Strict


def _as_names(value: Any) -> Any:
    return [name.strip() for name in value.split(",")] if isinstance(value, str) else value


Names = Annotated[tuple[str, ...], BeforeValidator(_as_names)]
Value = StrictBool | StrictInt | StrictFloat | str | datetime | date
Share = Annotated[float, Field(ge=0, le=1)]


_MOST_DAYS = 36_525
OF_SILENCE = ("freshness", "complete")
"""The checks on what has not come."""


class _Gate(Strict):
    name: str | None = None
    severity: Literal["fail", "warn"] = "fail"

    @property
    def subjects(self) -> tuple[str, ...]:
        """The table's columns that the gate reads."""
        return (column,) if (column := getattr(self, "column", None)) else getattr(self, "columns", ())

    @property
    def title(self) -> str:
        """The gate's name in reports and in Dagster, which allows only ASCII."""
        title = fold(self.name or "_".join((getattr(self, "check"), *self.subjects)))  # noqa: B009
        return re.sub(r"[^\x00-\x7f]", lambda match: f"u{ord(match[0]):x}", title)


class _RowGate(_Gate):
    """It judges each row by itself, so it can reject some and let the rest through."""

    severity: Literal["fail", "warn", "reject"] = "fail"  # type: ignore[assignment]


class Deletions(_Gate):
    """A snapshot, change file or correction would remove more than this share of the table's rows."""

    check: Literal["deletions"]
    max_share: Share = 0.5


class RowCount(_Gate):
    """The load has fewer or more rows, rejected ones aside."""

    check: Literal["row_count"]
    min: int | None = Field(None, ge=0)
    max: int | None = Field(None, ge=0)


class RejectedRows(_Gate):
    """A file's rejected rows exceed both limits, or are over half of it unless `max_share` allows that."""

    check: Literal["rejected_rows"]
    max_rows: int = Field(10, ge=0)
    max_share: Share = 0.01

    def exceeded(self, rejected: int, read: int) -> bool:
        return rejected > max(0.5, self.max_share) * read or rejected > max(self.max_rows, self.max_share * read)


class RowCountChange(_Gate):
    """The rows per file differ by more than this share from the median of the last loads."""

    check: Literal["row_count_change"]
    max_change: float = Field(0.5, ge=0)
    loads: int = Field(5, ge=1)


class Unique(_RowGate):
    """Two rows of the table would share these values. Nulls pass."""

    check: Literal["unique"]
    columns: Names = Field(min_length=1)


class Range(_RowGate):
    """A new value lies outside."""

    check: Literal["range"]
    column: str
    min: Value | None = None
    max: Value | None = None


class Allowed(_RowGate):
    """A new value is not listed."""

    check: Literal["allowed"]
    column: str
    values: tuple[Value, ...] = Field(min_length=1)


class Pattern(_RowGate):
    """A new value does not match the whole regular expression."""

    check: Literal["pattern"]
    column: str
    pattern: str

    @field_validator("pattern")
    @classmethod
    def _compiles(cls, pattern: str) -> str:
        try:
            re.compile(pattern)
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}") from None
        return pattern


class NullRate(_Gate):
    """A greater share of the new values is null."""

    check: Literal["null_rate"]
    column: str
    max: Share


class Reference(_RowGate):
    """A new value is not in the other table's columns `to`, which by default have the same names."""

    check: Literal["reference"]
    columns: Names = Field(min_length=1)
    table: str
    to: Names = ()


class Sql(_RowGate):
    """The query returns a row. It sees `incoming`, `result` (the table afterwards) and other tables. Needs a `name`."""

    check: Literal["sql"]
    name: str
    query: str


class Freshness(_Gate):
    """The table has had no new file for this long, such as 36h."""

    check: Literal["freshness"]
    max_age: str

    @field_validator("max_age")
    @classmethod
    def _a_duration(cls, text: str) -> str:
        if not re.fullmatch(DURATION, text) or parse_duration(text).days > _MOST_DAYS:
            raise ValueError("write a duration such as 90m, 36h or 8d, of at most a hundred years")
        return text

    @property
    def longest(self) -> timedelta:
        return parse_duration(self.max_age)


class Complete(_Gate):
    """One of the values has no row, or has none for some value of the column `per`."""

    check: Literal["complete"]
    column: str
    values: tuple[Value, ...] = Field(min_length=1)
    per: str | None = None
    """Each value of this column, such as a month, must have them all."""

    @property
    def subjects(self) -> tuple[str, ...]:
        return (self.column, self.per) if self.per else (self.column,)


_OfCounts = Deletions | RowCount | RejectedRows | RowCountChange
_OfValues = Unique | Range | Allowed | Pattern | NullRate | Reference | Sql
GateSpec = Annotated[_OfCounts | _OfValues | Freshness | Complete, Field(discriminator="check")]
