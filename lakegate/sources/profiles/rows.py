"""Collects the rows that mappers return for a table, and turns them into columns."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from itertools import chain, repeat
from pathlib import PurePath
from types import NoneType
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa

from lakegate.readers.chunks import Kind
from lakegate.readers.records import json_text, to_array

ITEM = "_source_item"
"""Which of a task's files a row is from."""
RECORD = "_source_record"
RESERVED_PREFIX = "_source_"
_SCALARS = {NoneType, str, bool, int, float, Decimal}


class BadRow(Exception):
    def __init__(self, item: int, record: int, problem: str) -> None:
        super().__init__(problem)
        self.item, self.record = item, record


@dataclass
class TableRows:
    types: Mapping[str, pa.DataType]
    """Of the declared columns. Any other is text."""
    rows: list[Any] = field(default_factory=list)
    origins: list[tuple[int, int, int]] = field(default_factory=list)
    """For each record that gave rows: its item, its number, and how many."""

    def to_table(self) -> pa.Table:
        """The values are as the mappers typed them, except in text columns."""
        items, records, counts = np.array(self.origins, np.int64).T
        lineage = {ITEM: np.repeat(items, counts), RECORD: np.repeat(records, counts)}
        try:
            return pa.table(self._columns(self.rows) | lineage)
        except (TypeError, ValueError, RecursionError, pa.ArrowException):
            for row, item, record in zip(self.rows, *lineage.values(), strict=True):
                try:
                    self._columns([row])
                except (TypeError, ValueError, RecursionError, pa.ArrowException) as error:
                    raise BadRow(int(item), int(record), str(error)) from None
            raise

    def _columns(self, rows: list[Any]) -> dict[str, pa.Array]:
        if not all(issubclass(kind, dict) for kind in set(map(type, rows))):
            raise TypeError(f"a row must be a dict, and this is a {type(rows[0]).__name__}")
        others: list[Any] = []
        if set().union(*rows) - self.types.keys():
            others = [key for key in dict.fromkeys(chain.from_iterable(rows)) if key not in self.types]
        for key in others:
            if not isinstance(key, str) or not key or key.startswith(RESERVED_PREFIX):
                raise ValueError(f"{key!r} cannot name a column")
        return {
            key: _array(list(map(dict.get, rows, repeat(key))), self.types.get(key, pa.string()))
            for key in (*self.types, *others)
        }


def _array(values: list[Any], dtype: pa.DataType) -> pa.Array:
    found = set(map(type, values))
    if dtype == pa.string():
        return pa.array(values if found <= {str, NoneType} else list(map(_text, values)), dtype)
    if dtype == pa.binary():
        return pa.array(values, dtype)
    if _is_exactly(values, found - {NoneType}, dtype):
        with suppress(pa.ArrowInvalid, TypeError):  # too many digits, or not a number; typing will reject those rows
            return pa.array(values, dtype)
    return to_array(values if found <= _SCALARS else list(map(_plain, values)), Kind.TYPED)


def _is_exactly(values: list[Any], found: set[type], dtype: pa.DataType) -> bool:
    """Whether the values have their column's type already, which saves spelling them out and parsing them again."""
    if found == {datetime} and dtype == pa.timestamp("us"):
        return all(value is None or value.tzinfo is None for value in values)
    return (found == {Decimal} and pa.types.is_decimal(dtype)) or (found == {date} and dtype == pa.date32())


def _text(value: Any) -> str | None:
    plain = _plain(value)
    return plain if plain is None or type(plain) is str else json_text(plain)


def _plain(value: Any) -> Any:
    """A value as JSON could hold it, which is what the engine's columns are made from."""
    if type(value) in _SCALARS:
        return value
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, set | frozenset):
        return sorted(map(_plain, value), key=str)  # a set's own order differs between processes
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, Enum):
        return _plain(value.value)
    if isinstance(value, np.generic):
        return _plain(value.item())
    if not isinstance(value, str | int | float | Decimal | UUID | PurePath | timedelta):
        raise TypeError(f"a value is a {type(value).__name__}, which no column can hold")
    return str(value)
