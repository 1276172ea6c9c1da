"""What a contract can say about a column."""

from typing import Annotated, Any, Literal, Self

import pyarrow as pa
from pydantic import BeforeValidator, Field, field_validator, model_validator

from lakegate.contracts.expressions import Expression, names_in
from lakegate.contracts.mistakes import Misplaced
from lakegate.contracts.reader_settings import DateOrder, DecimalMark
from lakegate.contracts.types import parse_type, spell
from lakegate.contracts.yaml_files import Strict

Mask = Literal["hash", "drop"]
Negative = Literal["brackets", "trailing-minus"]
Texts = Annotated[tuple[str, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


class Reading(Strict):
    """Where the files have a column or a nested field, and how its text is read."""

    header: str | None = None
    """Its name in the files."""
    aliases: Texts = ()
    """Other headers that mean it. To rename a column, put its old name here."""
    date_order: DateOrder | None = None
    """`day-first` or `month-first`."""
    first_year: int | None = Field(None, ge=1, le=9900)
    """The earliest year that two digits stand for: with 1930, 55 is 1955 and 12 is 2012."""
    decimal_mark: DecimalMark | None = None
    """`.` or `,`."""
    format: str | None = None
    """A strftime pattern for its dates."""
    unit: str | None = Field(None, min_length=1)
    """The sign that its numbers are written with, such as $ or %."""
    negative: Negative | None = None
    """How its negatives are written: `brackets` or `trailing-minus`."""


VALUE_SETTINGS = Reading.model_fields.keys() - {"header", "aliases"}
"""Those that decide which value a cell has."""
RULES = ("trim", "map", "expression")
"""Those that change it, in the order in which they do."""


class _Typing(Strict):
    """A class of its own only so that a written column starts with its type."""

    type: str
    """boolean, int, long, float, double, decimal(p,s), date, time, timestamp, timestamptz, string, binary,
    `list<t>`, `map<k, v>` or `struct<name: t, ...>`.
    """
    guessed: bool = False
    """The type widens when a value needs it. Otherwise a row that does not fit is rejected."""
    required: bool = False
    """A null refuses the load."""
    sparse: bool = False
    """A file may lack the column without that being drift."""
    mask: Mask | None = None
    """`hash` stores a keyed hash of each value, and `drop` stores nothing."""


class ColumnContract(Reading, _Typing):
    fields: dict[str, Reading] = {}  # noqa: RUF012
    """For nested fields, by dotted path: `header`, `aliases` and how their text is read."""
    trim: bool = False
    """Removes white space at both ends."""
    map: dict[str, str | None] = {}  # noqa: RUF012
    """What to write in place of a cell that has exactly this text."""
    expression: Expression | None = None
    """DuckDB SQL over one row, which gives the value."""
    description: str | None = None
    """For the Iceberg schema, Dagster, dictionaries and exports."""

    @model_validator(mode="before")
    @classmethod
    def _bare_type(cls, value: Any) -> Any:
        return {"type": value} if isinstance(value, str) else value

    @field_validator("type")
    @classmethod
    def _known_type(cls, text: str) -> str:
        parse_type(text)
        return text

    @model_validator(mode="after")
    def _hashable(self) -> Self:
        if self.mask == "hash" and pa.types.is_nested(self.dtype):
            raise Misplaced("a nested column cannot be hashed; use `mask: drop`", "mask")
        return self

    @property
    def dtype(self) -> pa.DataType:
        return parse_type(self.type)

    @property
    def meaning(self) -> str:
        """Its description, with what else a reader of its values must know."""
        facts = self.description, self.unit and f"In {self.unit}.", self.mask and "Hashed for privacy."
        return " ".join(filter(None, facts))

    @property
    def rules(self) -> dict[str, Any]:
        return {rule: stated for rule in RULES if (stated := getattr(self, rule))}

    @property
    def inputs(self) -> frozenset[str]:
        """The names in its expression, which may include its own."""
        return names_in(self.expression) if self.expression else frozenset()

    @property
    def masking(self) -> str | None:
        """All that decides what a masked column stores. A guessed type does not: its text is hashed as it comes."""
        return f"hash of {'string' if self.guessed else spell(self.dtype)}" if self.mask == "hash" else self.mask
