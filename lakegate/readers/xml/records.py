"""Takes a document's records out of its tree, and notes what else it has."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from lakegate.errors import UnreadableFile
from lakegate.readers import envelope
from lakegate.readers.chunks import Chunk, Input, Kind, Notes
from lakegate.readers.records import TEXT_FIELD, column_keys, records_to_table
from lakegate.readers.xml.values import Element, attribute_names, has_own_words, local_name, to_record

TagPath = tuple[str, ...]
_MIXED = (
    "Some records have words between their elements. Each of those is kept as written, in one column, "
    "and its elements fill no columns of their own."
)
PARSING = {
    "resolve_entities": "internal",
    "load_dtd": False,
    "no_network": True,
    "huge_tree": True,  # allows texts over 10 MB; entity expansion stays limited
    "remove_comments": True,
    "remove_pis": True,
    "collect_ids": False,
}


class TakenRecords(NamedTuple):
    """What some neighbouring records come to."""

    table: pa.Table
    has_text_between: bool
    remains: tuple[str, ...]
    forms: set[str]


class Records:
    """Takes the records out of a tree, so that it stays small and what remains is what was not loaded."""

    def __init__(self, source: Input, path: TagPath) -> None:
        self.path, self.count = path, 0
        self._source = source
        self._held: list[dict[str, Any]] = []
        self._has_text_between = self._is_complete = False
        self._forms: set[str] = set()
        self._remains: dict[str, None] = {}
        self._parent: Element = None
        self._previous: Element = None

    def take(self, elements: Iterator[Element]) -> None:
        for element in list(elements):
            parent = element.getparent()
            if (parent is not None and parent is self._parent) or self._is_record(element):
                self._held.append(record := to_record(element))
                if len(element):
                    may_be_prose = TEXT_FIELD in record or self.path[-1] in record
                    self._forms.add("prose" if may_be_prose and has_own_words(element) else "fields")
                self.count += 1
                # The parser may still be adding text after the newest element, so it is dropped one turn later.
                self._drop_previous()
                self._parent, self._previous = parent, element

    def take_all(self, elements: Iterator[Element], root: Element) -> None:
        self.take(elements)
        stated = self._source.settings.records
        if stated and not self.count and len(root) and all(map(len, root)):
            inside = ", ".join(dict.fromkeys(local_name(child.tag) for child in root))
            problem = f"there is no element `{'/'.join(self.path)}` (the root holds: {inside:.200})."
            raise UnreadableFile(self._source.name, f"{problem} Correct `reader: records`.")
        self._drop_previous()
        if self._previous is not root and not (stated and self.count):
            self._note_remains(root, 1)
        self._is_complete = True

    def chunk(self) -> Chunk:
        records, self._held = self._held, []
        column_keys(records)
        return self._chunk(records)

    def as_piece(self) -> TakenRecords:
        table = records_to_table(self._held, Kind.MARKUP)
        return TakenRecords(table, self._has_text_between, tuple(self._remains), self._forms)

    def add(self, piece: TakenRecords) -> Chunk:
        """Goes on after records that another process has taken."""
        self.count += len(piece.table)
        self._has_text_between |= piece.has_text_between
        self._remains |= dict.fromkeys(piece.remains)
        self._forms |= piece.forms
        return self._chunk(piece.table)

    def _chunk(self, data: pa.Table | list[dict[str, Any]]) -> Chunk:
        place = "/".join(self.path)
        left_out = ["text between the records"] * self._has_text_between + list(self._remains)
        warnings = envelope.left_out(place, left_out) + (_MIXED,) * (self._forms == {"prose", "fields"})
        lines = np.arange(self.count - len(data), self.count, dtype=np.int64) + 1
        notes = Notes({"records": place}, warnings if self._is_complete else ())
        return Chunk(data, lines, notes=notes, records_kind=Kind.MARKUP)

    def _is_record(self, element: Element) -> bool:
        """An element of the records' name that lies within a record is one of its fields."""
        tags = tuple(local_name(step.tag) for step in (element, *element.iterancestors()))[::-1]
        size = len(self.path)
        if self._source.settings.records in (None, envelope.WHOLE_DOCUMENT):
            return tags == self.path
        return [end for end in range(size, len(tags) + 1) if tags[end - size : end] == self.path][:1] == [len(tags)]

    def _drop_previous(self) -> None:
        if self._parent is not None:
            if (self._previous.tail or "").strip():
                self._has_text_between = True
            self._parent.remove(self._previous)
            self._parent = None

    def _note_remains(self, element: Element, depth: int) -> None:
        self._remains |= dict.fromkeys("@" + name for name in attribute_names(element))
        for child in element:
            if (local_name(child.tag),) == self.path[depth : depth + 1]:
                self._note_remains(child, depth + 1)
            else:
                self._remains[local_name(child.tag)] = None
