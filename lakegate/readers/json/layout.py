"""Works out where a JSON document's records lie, and what shape they have."""

from typing import Any

from lakegate.contracts.names import fold
from lakegate.limits import MAX_RECORD_BYTES
from lakegate.readers import envelope
from lakegate.readers.chunks import Input
from lakegate.readers.json.cursor import Cursor
from lakegate.readers.json.shapes import Shape, is_keyed, shape_of, value_at
from lakegate.readers.records import PastLimit

KeyPath = tuple[str, ...]
_PREVIEW_ROWS = 1_000


def layout_of(source: Input, cursor: Cursor) -> tuple[KeyPath, Shape]:
    """Reads as much of the document as that takes. For a profile, records are found only in arrays."""
    stated = source.settings.records
    if stated == envelope.WHOLE_DOCUMENT:
        return (), Shape()
    path: KeyPath | None = tuple(stated.split(".")) if stated else None
    if cursor.peek() not in "{[" or (cursor.peek() == "[" and not cursor.ahead(200)[1:].lstrip().startswith("[")):
        return path or (), Shape()
    if source.path.stat().st_size > envelope.LONG_BYTES:
        document, long_path = _preview(cursor, ())
    else:
        document, long_path = cursor.value()[0], None
    if long_path is None and cursor.peek():  # Several documents in a row are a record each.
        return path or (), Shape()
    if path is None:
        path = long_path if long_path is not None else _enveloped(document, envelope.MAX_DEPTH)
    shape = None if source.as_parsed else _shape_at(source, document, path)
    if shape and shape.is_by_column and long_path is not None:
        shape = None
    if shape or stated:
        return path, shape or Shape()
    return path if _holds_objects(value_at(document, path)[0]) else (), Shape()


def _shape_at(source: Input, document: Any, path: KeyPath) -> Shape | None:
    shape = shape_of(*value_at(document, path), source.settings.header, source.known_columns)
    # A table that was made with such documents as whole records goes on so.
    if shape and shape.names and path and fold(path[0]) in set(source.known_columns) - set(map(fold, shape.names)):
        return None
    return shape


def _preview(cursor: Cursor, path: KeyPath) -> tuple[Any, KeyPath | None]:
    """The next value; or its start and a path, once something in it has proved too long to be part of one record."""
    end = cursor.offset + envelope.LONG_BYTES
    if cursor.peek() == "[":
        items: list[Any] = []
        for _ in cursor.entries("]"):
            item = cursor.value()[0]
            if cursor.offset > end and (isinstance(item, dict) or not path):
                return [*items, item], path
            # Later rows are only counted. Their names may follow them.
            is_row = isinstance(item, list) and path and envelope.names_records(path[-1])
            items.append(None if is_row and len(items) >= _PREVIEW_ROWS else item)
        return items, None
    if cursor.peek() != "{" or len(path) >= envelope.MAX_DEPTH:
        return cursor.value()[0], None
    members: dict[str, Any] = {}
    may_be_keyed = True
    for key in cursor.members():
        members[key], long_path = _preview(cursor, (*path, key))
        if long_path is not None:
            return members, long_path
        if may_be_keyed and cursor.offset > end:
            if is_keyed(members):
                return members, path
            may_be_keyed = False
        if len(members) > _PREVIEW_ROWS and cursor.offset > end + MAX_RECORD_BYTES:
            raise PastLimit(f"an object is past the limit of {MAX_RECORD_BYTES >> 20} MB. Export it as JSON Lines.")
    return members, None


def _holds_objects(value: Any) -> bool:
    return value in (None, []) or (isinstance(value, list) and any(isinstance(item, dict) for item in value))


def _enveloped(document: Any, depth: int) -> KeyPath:
    if not isinstance(document, dict) or (len(document) > 1 and is_keyed(document)):
        return ()
    if document.get("type") == "FeatureCollection" and "features" in document:
        return ("features",)
    # An empty list, or a table in another shape, may be just a record's field unless its name says otherwise.
    named = [key for key in document if envelope.names_records(key) or len(document) == 1]
    shapes = {
        key: shape
        for key in named
        if (shape := shape_of(document[key], document)) and shape.is_evident and not envelope.has_identifier(document)
    }
    if len(shapes) == 1 and any(shape.names for shape in shapes.values()):
        return tuple(shapes)
    found: dict[KeyPath, int] = {}
    inner: KeyPath
    for key, value in document.items():
        if isinstance(value, list) and (isinstance(value[0], dict) if value else key in named):
            inner, entries = (), len(value)
        elif isinstance(value, dict) and depth > 1 and (inner := _enveloped(value, depth - 1)):
            entries = 0
        else:
            continue
        found[(key, *inner)] = entries
    if not found:
        found = {(key,): len(document[key]) for key in shapes}
    paths = [path for path in found if envelope.names_records(path[0])] or list(found)
    if len(paths) != 1:
        return ()
    path = paths[0]
    return path if envelope.is_envelope(path[0], found[path], document.keys() - {path[0]}) else ()
