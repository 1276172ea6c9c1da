"""Turns an XML element into a record: attributes and children become fields, and repeated children lists."""

from functools import lru_cache
from typing import Any
from xml.sax.saxutils import escape

from lxml import etree

from lakegate.contracts.names import ATTRIBUTE, unclaimed
from lakegate.limits import MAX_NESTING
from lakegate.readers.records import TEXT_FIELD, TOO_DEEP, PastLimit

Element = Any
_REMEMBERED_NAMES = 1000
_INSTANCE = "{http://www.w3.org/2001/XMLSchema-instance}"
_NOT_DATA = {_INSTANCE + name for name in ("nil", "schemaLocation", "noNamespaceSchemaLocation")}


@lru_cache(maxsize=4096)
def local_name(tag: str) -> str:
    return tag.rpartition("}")[2]


@lru_cache(maxsize=4096)
def _attribute_header(name: str) -> str:
    return ATTRIBUTE + name


def attribute_names(element: Element) -> list[str]:
    return [local_name(name) for name in element.attrib if name not in _NOT_DATA]


def to_record(element: Element) -> dict[str, Any]:
    value = _value(element, 0)
    if isinstance(value, dict):
        return value
    return {} if value is None else {local_name(element.tag): value}


def _value(element: Element, depth: int) -> Any:
    text = element.text
    if text is not None and text.isspace():
        text = None
    fields: dict[str, Any] = {}
    if len(element):
        children = None if text else _children(element, depth + 1)
        if children is None and not depth and not has_own_words(element):  # such as a stray semicolon
            fields, text = _children(element, 1, among_signs=True) or {}, None
            fields[unclaimed(TEXT_FIELD, fields)] = _own_text(element)
        elif children is None:
            text = _inner_markup(element)
        else:
            fields = children
    attributes = element.items()
    if not attributes:
        return fields or text
    if text is not None:
        fields[TEXT_FIELD] = text
    named = {_attribute_header(name): value for name, value in attributes if name not in _NOT_DATA}
    return named | fields if named or (text is None and fields) else text


def _children(element: Element, depth: int, among_signs: bool = False) -> dict[str, Any] | None:
    """None where text runs between the children, unless that is known to be only signs."""
    if depth > MAX_NESTING:
        raise PastLimit(TOO_DEEP)
    fields: dict[str, Any] = {}
    names = _names_within(parent_tag := element.tag)
    for child in element[:]:  # lxml makes a list more quickly than it iterates
        if (tail := child.tail) and not (tail.isspace() or among_signs):
            return None
        name = names.get(tag := child.tag) or _name_within(parent_tag, tag, child.prefix)
        if len(child) or child.keys():
            value = _value(child, depth)
        elif (value := child.text) and value.isspace():  # Most elements are leaves, for which a call costs much.
            value = None
        if name not in fields:
            fields[name] = value
        elif type(fields[name]) is list:
            fields[name].append(value)
        else:
            fields[name] = [fields[name], value]
    return fields


@lru_cache(maxsize=256)
def _names_within(parent_tag: str) -> dict[str, str]:
    """By tag, those of its children that no prefix can change. One text for each name makes later look-ups quick."""
    return {}


@lru_cache(maxsize=4096)
def _name_within(parent_tag: str, tag: str, prefix: str | None) -> str:
    """A child from another namespace keeps its prefix, so that `dc:title` and `title` stay apart."""
    namespace, _, name = tag.rpartition("}")
    if namespace and not parent_tag.startswith(namespace + "}"):
        return f"{prefix}:{name}" if prefix else name
    if len(known := _names_within(parent_tag)) < _REMEMBERED_NAMES:
        known[tag] = name
    return name


def has_own_words(element: Element) -> bool:
    return any(map(str.isalnum, _own_text(element)))


def _own_text(element: Element) -> str:
    texts = (element.text, *(child.tail for child in element))
    return " ".join(text.strip() for text in texts if text and not text.isspace())


def _inner_markup(element: Element) -> str:
    """Prose with elements in it is kept as written: fields would lose the order of its words."""
    return escape(element.text or "") + "".join(etree.tostring(child, encoding="unicode") for child in element)
