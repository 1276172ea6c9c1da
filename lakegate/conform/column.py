"""A column as a load reads it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import pyarrow as pa

from lakegate.contracts.model import ColumnContract
from lakegate.contracts.names import column_names, fold, unclaimed
from lakegate.contracts.reader_settings import DateOrder, DecimalMark, ReaderSettings
from lakegate.readers.chunks import Kind


@dataclass(frozen=True)
class Column:
    name: str
    dtype: pa.DataType
    """Arrow's null type, here or further in, where no value has been seen yet."""
    guessed: bool = True
    header: str | None = None
    aliases: tuple[str, ...] = ()
    date_order: DateOrder | None = None
    decimal_mark: DecimalMark | None = None
    format: str | None = None
    undecided: Literal["date_order", "decimal_mark"] | None = None
    """The column is text only because every value so far can be read in two ways."""
    settling: bool = False
    """Its type is declared, and its values are yet to show their date order or decimal mark."""

    @classmethod
    def of(cls, name: str, contract: ColumnContract, reader: ReaderSettings) -> "Column":
        return cls(
            name,
            contract.dtype,
            contract.guessed,
            contract.header,
            contract.aliases,
            contract.date_order or reader.date_order,
            contract.decimal_mark or reader.decimal_mark,
            contract.format,
        )


class Values(NamedTuple):
    """Some of a column's values, as a reader gave them."""

    array: pa.Array
    kind: Kind


def match_headers(headers: Sequence[str], columns: Sequence[Column]) -> list[str]:
    """For each header, the name of the column that it fills, which is a new name where none matches."""
    exact: dict[str, list[str]] = {}
    for column in columns:
        exact.setdefault(column.header or column.name, []).append(column.name)
    loose = {fold(other): column.name for column in columns for other in (column.header or "", *column.aliases)}
    loose |= {column.name: column.name for column in columns}

    # Exact spellings go first, so that headers which fold together cannot swap when their order changes.
    matched = [exact[header].pop(0) if exact.get(header) else None for header in headers]
    filled = set(matched)
    taken = {column.name for column in columns}
    folded = column_names(headers)
    names = []
    for header, name, own in zip(headers, matched, folded, strict=True):
        if name is None:
            candidates = (loose.get(spelling) for spelling in (fold(header) or own, own))
            name = next((known for known in candidates if known and known not in filled), None)
            name = name or unclaimed(fold(header) if own in taken and fold(header) else own, taken)
        filled.add(name)
        taken.add(name)
        names.append(name)
    return names
