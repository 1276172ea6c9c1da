"""A column as a load reads it, and a run of its values."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import pyarrow as pa

from lakegate.conform.arrow_types import is_number, struct_fields
from lakegate.contracts.columns import ColumnContract, Mask, Negative, Reading
from lakegate.contracts.expressions import names_in
from lakegate.contracts.names import fold, identity
from lakegate.contracts.reader_settings import DateOrder, DecimalMark, ReaderSettings
from lakegate.readers.chunks import Kind

MOMENTS = (pa.date32(), pa.timestamp("us"), pa.timestamp("us", "UTC"))
READER_DEFAULTS = ("date_order", "decimal_mark")
"""What a table's `reader` block can say for all of its columns."""


@dataclass(frozen=True)
class Column:
    """A column of the table, or a field of a nested one. A list's or map's items are read with its own settings."""

    name: str
    dtype: pa.DataType
    """Arrow's null type, here or further in, where no value has been seen yet."""
    guessed: bool = True
    header: str | None = None
    aliases: tuple[str, ...] = ()
    date_order: DateOrder | None = None
    first_year: int | None = None
    decimal_mark: DecimalMark | None = None
    format: str | None = None
    unit: str | None = None
    negative: Negative | None = None
    fields: tuple["Column", ...] = ()
    """Those of the struct that it is, or that its lists or maps hold."""
    key: bool = False
    mask: Mask | None = None
    sparse: bool = False
    trim: bool = False
    map: tuple[tuple[str, str | None], ...] = ()
    expression: str | None = None
    undecided: Literal["date_order", "decimal_mark"] | None = None
    """The column is text only because every value so far can be read in two ways."""
    doubt: Literal["list", "negative", "version"] | None = None
    """The column is text because its cells may be numbers, but nothing shows it: 4,6 or (0.11) or 3.10."""
    mixed: bool = False
    """The column is text because its values have shapes that no one type holds."""
    settling: bool = False
    """It has its type, and its values are yet to show their date order, decimal mark or unit."""
    telling_versions: tuple[str, ...] = ()
    """Cells that would show its numbers to be versions, such as 3.10 where 3.9 has been seen."""
    unclaimed: frozenset[str] = field(default=frozenset(), compare=False)
    """Its name and aliases that have met no header yet. Until then `price` may stand for `Price ($)`."""
    is_new: bool = field(default=False, compare=False)
    """This load has made it of a header, so it is known whether that was an attribute's."""

    @classmethod
    def of(cls, name: str, contract: ColumnContract, reader: ReaderSettings) -> "Column":
        def build(path: tuple[str, ...], dtype: pa.DataType, reading: Reading) -> Column:
            settings = {setting: getattr(reading, setting) for setting in Reading.model_fields}
            settings |= {setting: settings[setting] or getattr(reader, setting) for setting in READER_DEFAULTS}
            fields = tuple(
                build((*path, f.name), f.type, contract.fields.get(".".join((*path[1:], f.name))) or Reading())
                for f in struct_fields(dtype)
            )
            unclaimed = _plain_names(path[-1], reading)
            return cls(path[-1], dtype, contract.guessed, **settings, fields=fields, unclaimed=unclaimed)

        own: dict[str, Any] = contract.model_dump(include={"mask", "sparse", "trim", "expression"})
        own["map"] = tuple(contract.map.items())
        if contract.mask == "drop" or (contract.mask and contract.guessed):
            # Its text is taken as it comes: a type that widened later would give one value two hashes.
            return replace(build((name,), pa.string(), contract), guessed=False, **own)
        return replace(build((name,), contract.dtype, contract), **own)

    @property
    def inputs(self) -> frozenset[str]:
        return names_in(self.expression) if self.expression else frozenset()

    @property
    def is_read(self) -> bool:
        """Whether it takes its values from the files, and not only from other columns."""
        return not self.expression or self.name in self.inputs

    def reading(self, stated: Reading, reader: ReaderSettings) -> dict[str, Any]:
        """Its settings for the contract, which does not repeat those of the `reader` block."""
        inherited = [setting for setting in READER_DEFAULTS if getattr(reader, setting)]
        return {setting: getattr(stated if setting in inherited else self, setting) for setting in Reading.model_fields}

    def open_readings(self) -> list["Column"]:
        """The two ways to read it where it states no date order or decimal mark; none if it needs neither."""
        closed = replace(self, settling=False)
        if self.dtype in MOMENTS and not self.date_order:
            return [replace(closed, date_order="day-first"), replace(closed, date_order="month-first")]
        if is_number(self.dtype) and not self.decimal_mark:
            return [replace(closed, decimal_mark="."), replace(closed, decimal_mark=",")]
        return []

    def descendants(self, prefix: str = "") -> Iterator[tuple[str, "Column"]]:
        """Every nested field, with its dotted path."""
        for inner in self.fields:
            yield prefix + inner.name, inner
            yield from inner.descendants(f"{prefix}{inner.name}.")


class Habits(NamedTuple):
    """How the rest of a table writes numbers, which settles a column whose own cells do not."""

    marks: frozenset[DecimalMark] = frozenset()
    negatives: frozenset[Negative] = frozenset()
    semicolons: bool = False
    """They separate its file's cells, as they do where the comma is the decimal mark."""


NO_HABITS = Habits()


class Values(NamedTuple):
    """Some of a column's values, as a reader gave them."""

    array: pa.Array
    kind: Kind


def _plain_names(name: str, reading: Reading) -> frozenset[str]:
    """Beside the header `A+`, the alias `a` is claimed already: it must not let `A-` in."""
    stated = (reading.header or name, *reading.aliases)
    claimed = {fold(spelling) for spelling in stated if identity(spelling) != identity(fold(spelling))}
    return frozenset(map(fold, reading.aliases if reading.header else stated)) - claimed
