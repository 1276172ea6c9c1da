"""Tables that JSON holds otherwise than as an array of objects.

- Keyed by id: {"1041": {"title": "Kettle"}, "1042": {"title": "Whisk"}}
- Rows as arrays: [["title", "stock"], ["Kettle", 12]]
- With their names beside them: {"columns": ["title", "stock"], "index": [0], "data": [["Kettle", 12]]}
- Column by column: {"title": {"0": "Kettle", "1": "Whisk"}, "stock": {"0": 12, "1": 3}}
- Lists keyed by id, which groups.py recognises

In doubt a document is left as it is, because that loses nothing.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from lakegate.contracts.names import fold, unclaimed
from lakegate.readers.json.values import VALUE_COLUMN
from lakegate.readers.records import json_text

KEY, _INDEX = "key", "index"
_NAME_LISTS = ("columns", "column_names", "columnNames", "cols", "fields", "header", "headers", "meta.view.columns")
NUMBERED = re.compile(r"-?\d[\w .:+-]*|[0-9a-fA-F-]{24,}")
CODE = re.compile(r".*[\d@].*|[A-Z]{2,5}")
_MANY_NAMES = 3
_WIDEST_UNNAMED = 100
"""Longer rows without names are vectors."""


@dataclass(frozen=True)
class JsonShape:
    """By default, each record is an object."""

    description: str = ""
    key_column: str = ""
    """For the keys of an object whose values are the records, or for the `index`."""
    names: Sequence[str] = ()
    """For the values of a row that is an array."""
    has_header: bool = False
    index: Sequence[Any] = ()
    is_by_column: bool = False
    is_grouped: bool = False
    """Under each key is a list, whose members are the records."""
    siblings: Sequence[str] = ()
    """The keys beside the rows that are loaded with them."""
    warnings: tuple[str, ...] = ()

    def record(self, value: Any, key: object, position: int) -> dict[str, Any]:
        """Raises ValueError for a value that does not have the shape."""
        if self.is_grouped and not isinstance(value, dict | None):
            value = {VALUE_COLUMN: value}
        if not self.names:
            if not isinstance(value, dict | None):
                raise ValueError("not a JSON object, as the other records are")
            fields = value or {}
            if self.key_column in fields:
                free = unclaimed(self.key_column, fields)
                fields[free] = fields.pop(self.key_column)
            return {self.key_column: key} | fields
        # Under a header, as in a spreadsheet's export, a row may leave off its empty last cells.
        if not isinstance(value, list) or len(value) > len(self.names):
            raise ValueError(f"not an array of {len(self.names)} values, as the other rows are")
        if len(value) < len(self.names) and not self.has_header:
            raise ValueError(f"{len(value)} values where {len(self.names)} are expected")
        record = dict.fromkeys(self.names) | dict(zip(self.names, value, strict=False))
        return {self.key_column: self.index[position - 1]} | record if self.index else record


def shape_of(
    value: Any, holder: dict[str, Any], header: bool | None = None, known: Sequence[str] = ()
) -> JsonShape | None:
    """`known` are the columns of the table that the records go to, if it exists. They settle what one file cannot."""
    if value == [] and (shape := _with_names([], holder)):
        return shape
    if isinstance(value, list) and value and isinstance(value[0], list):
        rows = [row for row in value if isinstance(row, list)]
        were_lists = list(known) == [VALUE_COLUMN] != rows[0]
        return _with_names(value, holder) or (None if were_lists else _arrays(rows, header, known))
    if not isinstance(value, dict) or not all(isinstance(each, dict | None) for each in value.values()):
        return None
    fields = dict.fromkeys(chain.from_iterable(filter(None, value.values())))
    key_column = unclaimed(KEY, fields)
    if known and fold(key_column) not in known:
        return None
    if _is_by_column(value):
        return JsonShape("an object for each column", is_by_column=True)
    fits_table = known and all(fold(name) in known for name in fields) and not any(fold(key) in known for key in value)
    return JsonShape("objects keyed by id", key_column) if fits_table or is_keyed(value) else None


def from_columns(columns: dict[str, dict[str, Any]]) -> list[dict[str, Any]]:
    key_column, keys = unclaimed(KEY, columns), dict.fromkeys(chain.from_iterable(columns.values()))
    return [{key_column: key} | {name: cells.get(key) for name, cells in columns.items()} for key in keys]


def is_keyed(members: dict[str, Any]) -> bool:
    """Whether the keys are data: the values are alike, and the keys look like ids or are too many to be fields."""
    records = [value for value in members.values() if value is not None]
    if not records or not all(isinstance(record, dict) for record in records) or _is_by_column(members):
        return False
    if all(map(NUMBERED.fullmatch, members)):
        return True
    return are_alike(records) and len(records) >= (2 if all(map(CODE.fullmatch, members)) else _MANY_NAMES)


def are_alike(records: Sequence[Iterable[str]]) -> bool:
    """Whether most of their fields are in most of them."""
    uses = Counter(chain.from_iterable(records)).values()
    return 2 * sum(count for count in uses if 2 * count > len(records)) > sum(uses)


def _is_by_column(members: dict[str, Any]) -> bool:
    """As pandas writes a frame by default: under each name, the same row numbers. Years are no row numbers."""
    first = next(iter(members.values()), None)
    if not (isinstance(first, dict) and all(map(str.isdigit, first)) and any(len(key) != 4 for key in first)):
        return False
    same_rows = all(isinstance(cells, dict) and cells.keys() == first.keys() for cells in members.values())
    return same_rows and not all(map(NUMBERED.fullmatch, members))


def value_at(document: Any, path: Sequence[str]) -> tuple[Any, dict[str, Any]]:
    """The value at a path, and the object that holds it."""
    holder: dict[str, Any] = {}
    for key in path:
        holder = document if isinstance(document, dict) else {}
        document = holder.get(key)
    return document, holder


def _with_names(rows: list[Any], holder: dict[str, Any]) -> JsonShape | None:
    for key in _NAME_LISTS:
        stated, _ = value_at(holder, key.split("."))
        if isinstance(stated, list) and stated and all(len(stated) == len(row) for row in rows[:1]):
            names = _distinct(
                [each.get("name", each.get("id", each)) if type(each) is dict else each for each in stated]
            )
            has_index = type(holder.get(_INDEX)) is list and len(holder[_INDEX]) == len(rows)
            index, siblings = (holder[_INDEX], (key, _INDEX)) if has_index else ((), (key,))
            return JsonShape(
                f"arrays, named by `{key}`", unclaimed(_INDEX, names), names, index=index, siblings=siblings
            )
    return None


def _arrays(rows: list[list[Any]], header: bool | None, known: Sequence[str]) -> JsonShape | None:
    first, body = rows[0], rows[1:1000]
    if not first:
        return None
    below = [[row[place] for row in body if place < len(row)] for place in range(len(first))]
    is_sure = header is not None or bool(known)
    if header is None and known:
        header = any(isinstance(name, str) and fold(name) in known for name in first)
    elif header is None:
        header = all(map(_may_name, first, below)) and len(set(first)) == len(first)
        is_sure = any(cell is not None and not _may_name(cell, [""]) for cell in chain.from_iterable(below))
    if header:
        doubt = "The first array is taken for a header. If it is a record, set `reader: {header: false}`."
        names = _distinct(first)
        return JsonShape("arrays under a header", "", names, True, warnings=() if is_sure else (doubt,))
    if not known and (len(first) > _WIDEST_UNNAMED or any(len(row) != len(first) for row in body)):
        return None
    return JsonShape("arrays without a header", names=_distinct([None] * len(first)))


def _may_name(cell: Any, below: list[Any]) -> bool:
    """Text that its column does not repeat. A year may name numbers, but a date above dates is a value."""
    if not isinstance(cell, str) or (cell and cell in below):
        return False
    return not re.match(r"[-+]?\.?\d", cell) or not any(isinstance(value, str) for value in below)


def _distinct(stated: list[Any]) -> list[str]:
    names: dict[str, None] = {}
    for place, name in enumerate(stated, 1):
        text = f"column_{place}" if name in (None, "") else name if isinstance(name, str) else json_text(name)
        names[unclaimed(text, names)] = None
    return list(names)
