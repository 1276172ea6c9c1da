"""The `reader:` block of a table's contract. Whatever is left unset is worked out from each file."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

DateOrder = Literal["day-first", "month-first"]
DecimalMark = Literal[".", ","]


class ReaderSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, coerce_numbers_to_str=True)

    format: str | None = None
    encoding: str | None = None
    separator: str | None = Field(None, min_length=1, max_length=1)
    quote: str | None = Field(None, max_length=1, description="An empty string makes quotes plain text.")
    escape: str | None = Field(None, min_length=1, max_length=1)
    header: bool | None = None
    skip_rows: int | None = Field(None, ge=0, description="Lines or sheet rows above the header.")
    records: str | None = Field(None, description="The JSON key (dotted path) or XML element that holds the records.")
    nulls: tuple[str, ...] = Field((), description="What stands for no value in every column, such as -999.")
    date_order: DateOrder | None = None
    decimal_mark: DecimalMark | None = None
