"""Works out where a JSON document's records lie, and what shape they have."""

from typing import Any

from lakegate.contracts.names import fold
from lakegate.errors import UnreadableFile
from lakegate.limits import MAX_RECORD_BYTES
from lakegate.readers import envelope
from lakegate.readers.chunks import Input
from lakegate.readers.json import replies
from lakegate.readers.json.cursor import Cursor
from lakegate.readers.json.groups import MANY_LISTS, grouped_shape, is_grouped
from lakegate.readers.json.shapes import JsonShape, is_keyed, shape_of, value_at
from lakegate.readers.records import PastLimit

KeyPath = tuple[str, ...]
_PREVIEW_ROWS = 1_000


def layout_of(source: Input, cursor: Cursor) -> tuple[KeyPath, JsonShape]:
    """Reads as much of the document as that takes. For a profile, records are found only in arrays."""
    stated = source.settings.records
    if stated == envelope.WHOLE_DOCUMENT or is_empty_list(cursor):
        return (), JsonShape()
    path = tuple(stated.split(".")) if stated else ()
    if cursor.peek() not in "{[" or (cursor.peek() == "[" and not cursor.ahead(200)[1:].lstrip().startswith("[")):
        return path, JsonShape()
    is_long = source.path.stat().st_size > envelope.LONG_BYTES
    try:
        document, has_ended = _preview(cursor, ()) if is_long else (cursor.value()[0], True)
    except UnreadableFile:  # A preview leaps over long lists, so only the reading can say where the damage is.
        return path, JsonShape()
    if has_ended and cursor.peek():  # Several documents in a row are a record each.
        return path, JsonShape()
    if not stated:
        path = _enveloped(source, document, envelope.MAX_DEPTH)
        if path and _is_a_row(document, path, set(source.known_columns)):
            return (), JsonShape()
    shape = table_shape(source, *value_at(document, path))
    if shape or stated or (path and _holds_objects(value_at(document, path)[0])):
        return path, shape or JsonShape()
    return (), _one_record(source, document)


def table_shape(source: Input, value: Any, holder: dict[str, Any]) -> JsonShape | None:
    shape = None if source.as_parsed else shape_of(value, holder, source.settings.header, source.known_columns)
    return shape or _grouped(source, value)


def _grouped(source: Input, value: Any) -> JsonShape | None:
    return None if source.as_parsed else grouped_shape(value, source.known_columns)


def is_empty_list(cursor: Cursor) -> bool:
    """Such a document has no records, wherever others have theirs."""
    return cursor.ahead(20).rstrip() == "[]"


def _preview(cursor: Cursor, path: KeyPath) -> tuple[Any, bool]:
    """The next value with only the first of many records in it, and whether the cursor has come to its end."""
    end = cursor.offset + envelope.LONG_BYTES
    if cursor.peek() == "[":
        items: list[Any] = []
        for _ in cursor.entries("]"):
            item = cursor.value()[0]
            if cursor.offset > end and (isinstance(item, dict) or not path):
                return _cut_short([*items, item], cursor, path)
            # Later rows are only counted. Their names may follow them.
            is_row = isinstance(item, list) and path and envelope.names_records(path[-1])
            items.append(None if is_row and len(items) >= _PREVIEW_ROWS else item)
        return items, True
    if cursor.peek() != "{" or len(path) >= envelope.MAX_DEPTH:
        return cursor.value()[0], True
    members: dict[str, Any] = {}
    may_be_keyed = may_be_grouped = True
    for key in cursor.members():
        members[key], _ = _preview(cursor, (*path, key))
        if may_be_keyed and cursor.offset > end:
            if is_keyed(members):
                return _cut_short(members, cursor, path)
            may_be_keyed = False
        if may_be_grouped and cursor.offset > end and len(members) >= MANY_LISTS:
            if is_grouped(members):
                return _cut_short(members, cursor, path)
            may_be_grouped = False
        if len(members) > _PREVIEW_ROWS and cursor.offset > end + MAX_RECORD_BYTES:
            raise PastLimit(f"an object is past the limit of {MAX_RECORD_BYTES >> 20} MB. Export it as JSON Lines.")
    return members, True


def _cut_short(start: Any, cursor: Cursor, path: KeyPath) -> tuple[Any, bool]:
    """The fields that follow the records count as much as those before them, so the cursor goes on to those."""
    if path:
        cursor.leave()
    return start, bool(path)


def _holds_objects(value: Any) -> bool:
    return value == [] or (isinstance(value, list) and any(isinstance(item, dict) for item in value))


def _enveloped(source: Input, document: Any, depth: int) -> KeyPath:
    """The way to the records; empty where the document is no envelope."""
    if not isinstance(document, dict) or (len(document) > 1 and is_keyed(document)) or _grouped(source, document):
        return ()
    if standard := replies.standard_list(document):
        return (standard,)
    found: dict[str, KeyPath] = {}
    loaded: set[str] = set()
    for key, value in document.items():
        if len(document) > 1 and not replies.may_hold_records(key, value):
            continue
        # A table in another shape may be just a record's field unless its name says otherwise.
        is_named = envelope.names_records(key) or len(document) == 1
        shape = (shape_of(value, document) or _grouped(source, value)) if is_named else None
        if depth > 1 and (inner := _enveloped(source, value, depth - 1)):
            found[key] = inner
        elif shape or isinstance(value, list):
            found[key] = ()
            loaded |= {sibling.partition(".")[0] for sibling in (shape.siblings if shape else ())}
    keys = list(filter(envelope.names_records, found)) or list(found)
    if len(keys) != 1:
        return ()
    others = {key: value for key, value in document.items() if key not in (*keys, *loaded)}
    return (keys[0], *found[keys[0]]) if replies.is_reply(keys[0], others) else ()


def _is_a_row(document: dict[str, Any], path: KeyPath, columns: set[str]) -> bool:
    """Whether its table was made with such documents as whole records, and so goes on."""
    records, holder = value_at(document, path)
    shape = shape_of(records, holder)
    inner = shape.names if shape and shape.names else _first_record(records)
    return fold(path[0]) in columns - set(map(fold, inner)) and columns <= set(map(fold, document))


def _first_record(value: Any) -> dict[str, Any]:
    return value[0] if isinstance(value, list) and value and isinstance(value[0], dict) else {}


def _one_record(source: Input, document: Any) -> JsonShape:
    """Refuses one whose table holds the entries of its list, and points out a list that is long enough for a table."""
    columns, members = set(source.known_columns), document if isinstance(document, dict) else {}
    for key, value in members.items():
        names = set(map(fold, _first_record(value)))
        remedy = f"To load only those, set `reader: {{records: {key}}}`"
        if names and columns and fold(key) not in columns and len(names & columns) * 2 > len(columns):
            others = ", ".join([name for name in members if name != key][:12])
            problem = f"its table has a row for each entry of `{key}`, which would lose the fields beside it: {others}"
            otherwise = "To keep all, set it to '.' and pass --reload --on-drift evolve"
            raise UnreadableFile(source.name, f"{problem}. {remedy}. {otherwise}.")
        if names and not columns and len(value) >= _PREVIEW_ROWS:
            return JsonShape(warnings=(f"The document is one record, with many entries in `{key}`. {remedy}.",))
    return JsonShape()
