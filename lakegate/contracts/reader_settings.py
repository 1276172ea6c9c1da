"""The `reader:` block of a table's contract. Whatever is left unset is worked out from each file."""

import re
from functools import reduce
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

DateOrder = Literal["day-first", "month-first"]
DecimalMark = Literal[".", ","]
_RANGE = re.compile(r"([A-Z]{0,3})([1-9]\d*)?(?::([A-Z]{0,3})([1-9]\d*)?)?")


class CellRange(NamedTuple):
    """Rows are counted from 1, as lines are, and columns from 0. None leaves a side open."""

    first_row: int | None = None
    last_row: int | None = None
    first_column: int | None = None
    end_column: int | None = None

    @classmethod
    def parse(cls, text: str) -> "CellRange":
        if found := _RANGE.fullmatch(text.upper().replace("$", "")):
            left, top, right, bottom = found.groups()
            first, last = int(top) if top else None, int(bottom) if bottom else None
            area = cls(first, last, column_number(left) - 1 if left else None, column_number(right) if right else None)
            if (last or 2**63) >= (first or 1) and (area.end_column or 2**63) > (area.first_column or 0):
                return area
        raise ValueError("write it from its top left to its bottom right, as B4:H20, B4:H, B:H or 4:20")

    @property
    def columns(self) -> slice:
        return slice(self.first_column, self.end_column)


_EVERYWHERE = CellRange()


def column_number(letters: str) -> int:
    """1 for A, 27 for AA."""
    return reduce(lambda number, letter: 26 * number + ord(letter) - ord("A") + 1, letters, 0)


class ReaderSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, coerce_numbers_to_str=True)

    format: str | None = None
    """Overrides the file's suffix."""
    encoding: str | None = None
    """Such as cp1252. Lines that do not decode are rejected."""
    separator: str | None = Field(None, min_length=1)
    """Characters, or `whitespace` for runs of spaces."""
    quote: str | None = Field(None, max_length=1)
    """An empty string makes quotes plain text."""
    escape: str | None = Field(None, min_length=1, max_length=1)
    """The character that makes the next one plain text."""
    header: bool | None = None
    """`true` says that the header is one row, and `false` that there is none."""
    header_rows: int | None = Field(None, ge=1, le=50)
    """How many rows the header has, blank ones aside."""
    skip_rows: int | None = Field(None, ge=0)
    """How many lines lie above the header."""
    skip_footer: int | None = Field(None, ge=0)
    """How many lines lie beneath the last record. 0 keeps totals and notes as records."""
    range: str | None = Field(None, min_length=1)
    """Where the table lies, header and all: B4:H, B4:H20, B:H or 4:20."""
    widths: tuple[Annotated[int, Field(gt=0)], ...] | None = Field(None, min_length=1)
    """Of fixed-width columns, in characters."""
    pad_rows: bool | None = None
    """Whether a row that ends early is filled with nulls, or rejected."""
    exact: bool | None = None
    """A program wrote it: no line is a comment, `""` is empty text, and NA is text."""
    records: str | None = None
    """The JSON key, JMESPath or XML element that has the records. `.` is the whole document."""
    nulls: tuple[str, ...] = ()
    """What stands for no value in every column, such as -999."""
    date_order: DateOrder | None = None
    """For all columns."""
    decimal_mark: DecimalMark | None = None
    """For all columns."""

    @field_validator("range")
    @classmethod
    def _check_range(cls, text: str | None) -> str | None:
        if text:
            CellRange.parse(text)
        return text

    @model_validator(mode="after")
    def _has_header(self) -> Self:
        if self.header is False and self.header_rows:
            raise ValueError("`header: false` says that there is no header, so remove it or `header_rows`")
        return self

    @property
    def area(self) -> CellRange:
        """What `range` and `skip_rows` say together."""
        area = CellRange.parse(self.range) if self.range else _EVERYWHERE
        return area if self.skip_rows is None or area.first_row else area._replace(first_row=self.skip_rows + 1)
