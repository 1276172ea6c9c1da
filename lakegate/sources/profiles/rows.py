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

from lakegate.contracts.types import parse_type
from lakegate.readers.chunks import DeclaredTable, Kind
from lakegate.readers.records import json_text, to_array

FILE_NUMBER = "_source_number"
RECORD = "_source_row"
PART = "_source_part"
_SCALARS = {NoneType, str, bool, int, float, Decimal}
_BAD_ROW = (TypeError, ValueError, RecursionError, pa.ArrowException)


class MapperFault(Exception):
    def __init__(self, file: int, part: str, record: int, problem: str) -> None:
        super().__init__(problem)
        self.file, self.part, self.record = file, part, record


@dataclass
class TableRows:
    declared: DeclaredTable
    rows: list[Any] = field(default_factory=list)
    origins: list[tuple[int, int, int]] = field(default_factory=list)
    """For each record that gave rows: its file's number, its own number, and how many rows."""
    parts: list[str] = field(default_factory=list)
    """For each of those records: its sheet, table or member, if it is in one."""

    def to_table(self) -> pa.Table:
        """Values keep the types that the mapper gave them, except in text columns. An undeclared column is text."""
        files, records, counts = np.array(self.origins, np.int64).T
        lineage = {FILE_NUMBER: np.repeat(files, counts), RECORD: np.repeat(records, counts)}
        if any(self.parts):
            lineage[PART] = pa.array([part or None for part in self.parts]).take(np.repeat(range(len(counts)), counts))
        types = {column.name: parse_type(column.type or "string") for column in self.declared.columns}
        try:
            return pa.table(_columns(self.rows, types) | lineage)
        except _BAD_ROW:
            for row, origin in zip(self.rows, np.repeat(range(len(counts)), counts), strict=True):
                try:
                    _columns([row], types)
                except _BAD_ROW as error:
                    raise MapperFault(
                        int(files[origin]), self.parts[origin], int(records[origin]), str(error)
                    ) from None
            raise


def _columns(rows: list[Any], types: Mapping[str, pa.DataType]) -> dict[str, pa.Array]:
    if not all(issubclass(kind, dict) for kind in set(map(type, rows))):
        raise TypeError(f"a row must be a dict, and this is a {type(rows[0]).__name__}")
    if set().union(*rows) - types.keys():
        others = [key for key in dict.fromkeys(chain.from_iterable(rows)) if key not in types]
        if wrong := [key for key in others if not isinstance(key, str) or not key or key.startswith("_source_")]:
            raise ValueError(f"{wrong[0]!r} cannot name a column")
        types = {**types, **dict.fromkeys(others, pa.string())}
    return {key: _array(list(map(dict.get, rows, repeat(key))), dtype) for key, dtype in types.items()}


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
