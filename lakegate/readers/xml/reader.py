"""Reads XML: the whole document as one record, or each of a repeated element. Nothing outside the file is opened."""

from collections import Counter, deque
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any, BinaryIO

from lxml import etree

from lakegate.errors import UnreadableFile
from lakegate.limits import MAX_RECORD_BYTES
from lakegate.readers import envelope
from lakegate.readers.chunks import CHUNK_BYTES, Chunk, Input
from lakegate.readers.records import limits_of
from lakegate.readers.xml.pieces import read_in_pieces
from lakegate.readers.xml.records import PARSING, Records, TagPath
from lakegate.readers.xml.values import Element, attribute_names, local_name

_FEED_BYTES = 2**18


def read(source: Input) -> Iterator[Chunk]:
    try:
        with limits_of(source.name):
            yield from _read(source)
    except etree.XMLSyntaxError as error:
        raise _malformed(source.name, error) from None
    except LookupError:
        raise UnreadableFile(source.name, "`reader: encoding` is not one that XML can be in. Try utf-8.") from None


def parse_document(name: str, content: bytes) -> Element:
    try:
        return etree.fromstring(_trimmed(content), etree.XMLParser(**PARSING))
    except etree.XMLSyntaxError as error:
        raise _malformed(name, error) from None


def envelope_fields(source: Input) -> envelope.Fields:
    fields: envelope.Fields = {}
    way: list[str] = []
    with source.path.open("rb") as file:
        head = file.read(_FEED_BYTES)
        file.seek(len(head) - len(_trimmed(head)))
        for event, element in etree.iterparse(file, ("start", "end"), encoding=source.settings.encoding, **PARSING):
            if event == "start":
                way.append(local_name(element.tag))
                continue
            if len(way) == 1:
                fields |= element.attrib
            elif len(way) == 2 or (len(way) == 3 and envelope.ABOUT_THE_PAGE.search(way[1]) and way[1] != "result"):
                fields[".".join([*way[1:], *filter(None, [element.get("rel")])])] = element.get("href", element.text)
            way.pop()
            element.clear()
    return fields


def _malformed(name: str, error: Any) -> UnreadableFile:
    remedy = (
        "Entities that lie outside the file or expand without bound are never read; write their text in place."
        if "entity" in error.msg.lower()
        else "If it was cut off, fetch it again; if it is another format, set `reader: format`."
    )
    return UnreadableFile(name, f"not well-formed XML: {error.msg}. {remedy}")


def _trimmed(start: bytes) -> bytes:
    return start.lstrip() if start.lstrip().startswith(b"<") else start


def _read(source: Input) -> Iterator[Chunk]:
    with source.path.open("rb") as file:
        head = file.read(envelope.LONG_BYTES)
    if not head.strip():
        raise UnreadableFile(source.name, "the file is empty. Fetch it again, or leave it out with --skip.")
    is_whole = len(head) < envelope.LONG_BYTES
    root = _root(source, _trimmed(head), is_whole)
    stated = source.settings.records
    if stated and stated != envelope.WHOLE_DOCUMENT:
        path = tuple(step.rpartition(":")[2] for step in stated.strip("/").split("/"))
    else:
        path = (local_name(root.tag), *(() if stated else _records_below(root, is_whole, envelope.MAX_DEPTH)))
    found = Records(source, path)
    if is_whole:
        if len(root) or attribute_names(root) or (root.text or "").strip():
            found.take_all(root.iter("{*}" + path[-1]), root)
        yield found.chunk()
    else:
        yield from _read_large(source, found)


def _root(source: Input, head: bytes, is_whole: bool) -> Element:
    """The document's root, with as much beneath it as its first bytes hold."""
    if is_whole:
        return etree.fromstring(head, etree.XMLParser(encoding=source.settings.encoding, **PARSING))
    parser = etree.XMLPullParser(["start"], encoding=source.settings.encoding, **PARSING)
    parser.feed(head)
    for _, root in parser.read_events():
        return root
    raise UnreadableFile(source.name, "no XML element begins in the first megabyte. Set `reader: format`.")


def _records_below(parent: Element, is_whole: bool, depth: int) -> TagPath:
    """The way from an envelope down to its records; empty where the element is itself the record."""
    names = [local_name(child.tag) for child in parent]
    if not names or not depth or (parent.text or "").strip():
        return ()
    counts, weights = Counter(names), Counter(names)
    for name, child in zip(names, parent, strict=True):
        weights[name] += len(child) + len(child.attrib)
        if len(counts) == 1 and weights[name] > counts[name]:  # nothing is left to weigh
            break
    name = weights.most_common(1)[0][0]
    if not is_whole and counts[name] == 1:
        name = local_name(parent[-1].tag)
    child, entries, siblings = parent.find("{*}" + name), counts[name], counts.keys() - {name}
    has_fields = weights[name] > entries
    if not has_fields and (entries == 1 or len({each.tag for each in parent}) > 1):
        return ()
    if _is_plural(local_name(parent.tag), name) or (entries > 1 and not is_whole):
        return (name,)
    has_identifier = envelope.has_identifier(attribute_names(parent))
    if is_whole and (has_identifier or not envelope.is_envelope(name, siblings)):
        return ()
    if entries > 1 or name.lower() in ("row", "record", "item", "entry"):
        return (name,)
    below = _records_below(child, is_whole, depth - 1)
    return (name, *below) if below or not (siblings or attribute_names(parent)) else ()


def _is_plural(outer: str, inner: str) -> bool:
    outer, inner = outer.lower(), inner.lower()
    return outer in (f"{inner}s", f"{inner}es", f"{inner[:-1]}ies", f"{inner}list", f"{inner}set", f"arrayof{inner}")


def _read_large(source: Input, found: Records) -> Iterator[Chunk]:
    with source.path.open("rb") as file:
        head = file.read(_FEED_BYTES)
        start = file.seek(len(head) - len(_trimmed(head)))
        opening = b"" if source.sample else (yield from read_in_pieces(source, file, found))
        try:
            yield from _stream(source, found, opening, file)
        except etree.XMLSyntaxError:
            if opening:  # only a parser that has seen it all can tell the line
                file.seek(start)
                deque(_stream(source, Records(source, found.path), b"", file), maxlen=0)
            raise


def _stream(source: Input, found: Records, opening: bytes, file: BinaryIO) -> Iterator[Chunk]:
    """Of the document that is the `opening` and the rest of the file."""
    tag = found.path[-1]
    parser = etree.XMLPullParser(["end"], tag="{*}" + tag, encoding=source.settings.encoding, **PARSING)
    in_chunk = in_record = 0
    for data in filter(None, chain([opening], iter(partial(file.read, _FEED_BYTES), b""))):
        parser.feed(data)
        before = found.count
        found.take(element for _, element in parser.read_events())
        in_chunk += len(data)
        in_record = in_record + len(data) if found.count == before else 0
        if in_record > MAX_RECORD_BYTES:
            problem = f"no `{tag}` element ends within {MAX_RECORD_BYTES >> 20} MB, the limit for a record."
            raise UnreadableFile(source.name, f"{problem} Name the repeated element with `reader: records`.")
        if found.count > before and in_chunk >= CHUNK_BYTES // 4:
            yield found.chunk()
            in_chunk = 0
    root = parser.close()
    found.take_all((element for _, element in parser.read_events()), root)
    yield found.chunk()
