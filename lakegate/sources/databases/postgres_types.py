"""How each PostgreSQL type is fetched without loss. A type that is not named here arrives as its text."""

from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from lakegate.contracts.types import MAX_PRECISION

_TEXTS = ("text", "character varying", "character", "name")
_PLAIN = {
    "boolean": pa.bool_(),
    "smallint": pa.int16(),
    "integer": pa.int32(),
    "bigint": pa.int64(),
    "real": pa.float32(),
    "double precision": pa.float64(),
    "bytea": pa.binary(),
    **dict.fromkeys(_TEXTS, pa.string()),
}
"""These arrive as they are, also in arrays."""
_MOMENTS = {
    "date": pa.date32(),
    "timestamp without time zone": pa.timestamp("us"),
    "timestamp with time zone": pa.timestamp("us", "UTC"),
}
_NUMERIC = ("numeric", "money")


class Plan(NamedTuple):
    expression: str
    dtype: pa.DataType
    unfit: bool = False


@dataclass(frozen=True)
class Column:
    name: str
    alias: str
    type: str
    size: tuple[int, int] | None
    """The declared precision and scale."""
    as_text: bool

    @property
    def is_moment(self) -> bool:
        return self.type in _MOMENTS

    @property
    def _declared_decimal(self) -> pa.DataType | None:
        precision, scale = self.size or (0, 0)
        return pa.decimal128(precision, scale) if 0 < precision <= MAX_PRECISION and 0 <= scale <= precision else None

    @property
    def survey(self) -> str:
        """An aggregate that gives `[1]` if some value would not fit; for a numeric also its digits and scale."""
        value, digits = self.alias, ""
        if self.is_moment:
            unfit = f"{value} NOT BETWEEN '0001-01-01 00:00+00' AND '9999-12-31 23:59:59.999999+00'"
        elif self.type.endswith("[]"):  # the driver would flatten it
            unfit = f"array_ndims({value}) > 1 OR array_lower({value}, 1) <> 1"
        elif self.type in _NUMERIC:
            unfit = f"{value} IS NOT NULL AND scale({value}::numeric) IS NULL"  # NaN or infinite
            if not self._declared_decimal:
                digits = f", length(trunc(max(abs({value}::numeric)))::text), max(scale({value}::numeric))"
        else:
            unfit = ""
        return f"ARRAY[bool_or({unfit})::int{digits}]" if unfit else "ARRAY[0]"

    def plan(self, survey: list[int | None]) -> Plan:
        value, (unfit, *digits) = self.alias, (number or 0 for number in survey)
        if self.type in _TEXTS:  # a cast would trim the blanks of char(n)
            return Plan(value, pa.string())
        text = f"{value}::numeric::text" if self.type in _NUMERIC else f"{value}::text"
        if self.as_text or unfit or sum(digits) > MAX_PRECISION:
            return Plan(text, pa.string(), unfit=not self.as_text)
        if self.type in _NUMERIC:
            return Plan(text, self._declared_decimal or pa.decimal128(max(18, sum(digits)), digits[1]))
        if self.type.endswith("[]"):
            item = _PLAIN.get(self.type.removesuffix("[]"))
            return Plan(value, pa.list_(item)) if item else Plan(f"{value}::text[]", pa.list_(pa.string()))
        dtype = (_PLAIN | _MOMENTS).get(self.type)
        return Plan(value, dtype) if dtype else Plan(text, pa.string())
