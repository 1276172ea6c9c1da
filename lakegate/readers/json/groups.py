"""Lists that are keyed by id, which give a row for each member: {"1041": [{"sku": "a"}, {"sku": "b"}], "1042": []}

A record's fields, a table's columns and a database's tables are lists under keys too, and those are left as they are.
"""

from collections.abc import Sequence
from itertools import chain
from typing import Any

from lakegate.contracts.names import fold, unclaimed
from lakegate.readers.envelope import names_records
from lakegate.readers.json.shapes import CODE, KEY, NUMBERED, JsonShape, are_alike
from lakegate.readers.json.values import VALUE_COLUMN

KEYED_LISTS = "lists keyed by id"
MANY_LISTS = 50
# How many keys show that they are data, if they are numbers, codes or any names. Plain values show less than objects.
_KEYS_OF_OBJECTS, _KEYS_OF_VALUES = (1, 2, 10), (2, 5, MANY_LISTS)


def grouped_shape(value: Any, known: Sequence[str] = ()) -> JsonShape | None:
    """`known` are the columns of the table that the rows go to. One that was made in another shape keeps it."""
    if not (isinstance(value, dict) and value and all(isinstance(each, list | None) for each in value.values())):
        return None
    members = _members(value)
    fields = set(chain.from_iterable(member if isinstance(member, dict) else [VALUE_COLUMN] for member in members))
    key_column, has_known_field = unclaimed(KEY, fields), any(fold(name) in known for name in fields)
    if not known:
        is_table = is_grouped(value)
    elif any(fold(key) in known for key in value):
        is_table = False
    elif key_column in known:
        is_table = all(map(CODE.fullmatch, value)) or (bool(members) and not any(map(names_records, value)))
    else:
        is_table = len(value) > 1 and has_known_field and is_grouped(value)
    return JsonShape(KEYED_LISTS, key_column, is_grouped=True) if is_table else None


def is_grouped(groups: dict[str, Any]) -> bool:
    """Whether the keys are data: the lists hold one kind of thing, and the keys look like ids or are very many."""
    if not all(isinstance(each, list | None) for each in groups.values()) or not (members := _members(groups)):
        return False
    lists, kinds = list(filter(None, groups.values())), set(map(type, members))
    if kinds == {dict}:
        fields = [set(chain.from_iterable(filter(None, own))) for own in lists]
        is_one_kind, (numbers, codes, names) = are_alike(fields), _KEYS_OF_OBJECTS
    else:  # Lists of one length may be columns.
        is_ragged = len({len(own or ()) for own in groups.values()}) > 1
        is_one_kind, (numbers, codes, names) = is_ragged and kinds in ({str}, {int}), _KEYS_OF_VALUES
    least = numbers if all(map(NUMBERED.fullmatch, groups)) else codes if all(map(CODE.fullmatch, groups)) else names
    return is_one_kind and len(groups) >= least


def _members(groups: dict[str, Any]) -> list[Any]:
    return [member for own in groups.values() for member in own or () if member is not None]
