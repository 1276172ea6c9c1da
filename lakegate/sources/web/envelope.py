"""What a reply says around its records, in its headers and in its JSON or XML, as values by dotted key."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import httpx

from lakegate.errors import UnreadableFile
from lakegate.readers.chunks import Input
from lakegate.readers.encoding import text_encoding
from lakegate.readers.json.cursor import Cursor

Fields = dict[str, Any]
"""A list of objects is there as the `range` of its entries."""
NEXT_HEADER = "header.next.href"
ABOUT_THE_PAGE = re.compile("meta|pag|info|result|response|data|hits|search|link|header|cursor|listrecords|^d$", re.I)
"""The blocks whose numbers count records or pages, where those of `summary` or `rate_limit` do not."""
_DEPTH = 4
_ENVELOPE_THEN_LIST = re.compile(r"\[\s*\{[^{}[]*\}\s*,\s*\[")  # as the World Bank answers
_PAGING_HEADER = re.compile(r"(?:x-)?(?:wp-|pagination-|ms-)?((?:total|next|page|per-page|current|has|contin|off).*)")
_LINK = re.compile(r'<([^>]*)>(?:"[^"]*"|[^<"])*?;\s*rel\s*=\s*("[^"]*"|[^\s;,]+)', re.IGNORECASE)


def header_fields(headers: httpx.Headers) -> Fields:
    fields = {f"header.{known[1]}": value for name, value in headers.items() if (known := _PAGING_HEADER.match(name))}
    if span := re.fullmatch(r"(?!bytes)\w*?\s*(\d+)-\d+/(.*)", headers.get("content-range", "")):
        fields |= {"header.offset": span[1], "header.total": span[2]}
    for link, relations in _LINK.findall(headers.get("link", "")):
        if "next" in relations.lower().strip("\"'").split():
            fields[NEXT_HEADER] = link
    return fields


def body_fields(source: Input) -> Fields:
    """Empty where the body is a bare list of records, or of a format that has no envelope."""
    read = {"json": _json_fields, "xml": _xml_fields}.get(source.settings.format or "")
    with suppress(UnreadableFile, ValueError, SyntaxError, LookupError, RecursionError):  # the reader names the fault
        return read(source) if read else {}
    return {}


def list_lengths(fields: Fields) -> list[int]:
    return [len(value) for value in fields.values() if isinstance(value, range)]


def _json_fields(source: Input) -> Fields:
    with source.path.open(encoding=text_encoding(source)) as file:
        cursor = Cursor(source.name, file)
        if cursor.peek() == "{":
            fields = dict(_members(cursor, "", _DEPTH))
            return {} if cursor.peek() else fields  # what goes on has a record a line
        if _ENVELOPE_THEN_LIST.match(cursor.ahead(1000)):
            envelope, records = cursor.value()[0][:2]
            return dict(envelope, records=range(len(records)))
        return {}


def _members(cursor: Cursor, lead: str, depth: int) -> Iterator[tuple[str, Any]]:
    for key in cursor.members():
        if cursor.peek() == "{" and depth:
            yield from _members(cursor, f"{lead}{key}.", depth - 1)
        elif cursor.peek() != "[":
            yield lead + key, cursor.value()[0]
        else:
            for count, entry in enumerate((cursor.value()[0] for _ in cursor.entries("]")), 1):
                if isinstance(entry, dict) and key in ("link", "links"):  # as FHIR and OGC list them
                    yield f"{key}.{entry.get('rel') or entry.get('relation')}", entry.get("href") or entry.get("url")
                elif isinstance(entry, dict):
                    yield lead + key, range(count)


def _xml_fields(source: Input) -> Fields:
    from lxml import etree

    fields: Fields = {}
    way: list[str] = []
    options = {"encoding": source.settings.encoding, "resolve_entities": False, "huge_tree": True}
    for event, element in etree.iterparse(str(source.path), ("start", "end"), **options):
        if event == "start":
            way.append(element.tag.rpartition("}")[2])
            continue
        if len(way) == 1:
            fields |= element.attrib
        elif len(way) == 2 or (len(way) == 3 and ABOUT_THE_PAGE.search(way[1]) and way[1] != "result"):
            fields[".".join([*way[1:], *filter(None, [element.get("rel")])])] = element.get("href", element.text)
        way.pop()
        element.clear()
    return fields
