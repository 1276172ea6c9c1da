"""The header of a kdb+ file: what type of vector it holds, how many items, and where."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lakegate.readers.kdb.storage import StoredFile
from lakegate.readers.kdb.values import SIMPLE_TYPES

SYMBOL, ENUMERATION, ANYMAP = 11, 20, 77
PAGE_BYTES = 4096
_SYMBOLS_MAGIC = b"\xff\x01\x0b"
_SORTED = 1


@dataclass(frozen=True)
class Vector:
    file: StoredFile
    type: int
    start: int
    item: str
    """The numpy type of what is stored."""
    count: int | None
    """None where only the table's other columns can tell."""
    domain: str = ""

    @property
    def items_file(self) -> StoredFile:
        """Where a column of strings or lists keeps their items."""
        return StoredFile(self.file.path.with_name(f"{self.file.path.name}#"))

    def items(self, first: int, count: int) -> NDArray[Any]:
        width = np.dtype(self.item).itemsize
        return np.frombuffer(self.file.read(self.start + first * width, count * width), self.item)


def symbols(path: Path) -> list[bytes]:
    """The names in a `sym` or `.d` file. Its count is no more than a minimum, since kdb+ appends without raising it."""
    file = StoredFile(path)
    content = file.read(0, file.size)
    if not content.startswith(_SYMBOLS_MAGIC) or len(content) < 8:
        raise ValueError("it is not a kdb+ list of symbols")
    *names, rest = content[8:].split(b"\0")
    if rest or len(names) < int.from_bytes(content[4:8], "little"):
        raise ValueError("it is cut off")
    return names


def open_vector(path: Path) -> Vector:
    file = StoredFile(path)
    head = file.read(0, min(file.size, PAGE_BYTES))
    if head.startswith(_SYMBOLS_MAGIC):
        return Vector(file, SYMBOL, 0, "u1", len(symbols(path)))
    if head == b"\xff\x01" + bytes(6):  # An empty list, which has no type yet.
        return Vector(file, SYMBOL, 0, "u1", 0)
    if head.startswith(b"\xfe\x20"):
        return _described(file, 16, "")
    if head.startswith(b"\xfd\x20"):
        return _described(file, PAGE_BYTES, _name_at(head, 16))
    if head.startswith(b"\xfe") and (domain := _name_at(head, 1)):
        start = max(16, (len(domain) + 9) // 8 * 8) + 8
        stated = int.from_bytes(file.read(start - 8, 8), "little")
        return Vector(file, ENUMERATION, start, "<i4", _count(file, start, "<i4", stated, bool(stated)), domain)
    raise ValueError("it is not a kdb+ column in a layout that is known (those of versions 3 and 4 are)")


def _described(file: StoredFile, start: int, domain: str) -> Vector:
    description = file.read(start - 16, 16)
    kind, attribute, stated = description[2], description[3], int.from_bytes(description[8:], "little")
    if kind in SIMPLE_TYPES:
        item = SIMPLE_TYPES[kind].item
    elif (kind == ENUMERATION and domain) or kind == ANYMAP or kind - ANYMAP in SIMPLE_TYPES:
        item = "<i8"
    else:
        raise ValueError(f"kdb+ type {kind} is not supported; save it as a simple vector or as strings")
    return Vector(file, kind, start, item, _count(file, start, item, stated, attribute > _SORTED), domain)


def _count(file: StoredFile, start: int, item: str, stated: int, has_index: bool) -> int | None:
    """The stated count is often 0, so the size decides, unless an attribute's index follows the items."""
    room, spare = divmod(file.size - start, np.dtype(item).itemsize)
    if stated > room or (spare and not has_index):
        raise ValueError("it is cut off")
    return (stated or None) if has_index and room else room


def _name_at(head: bytes, start: int) -> str:
    return head[start:].partition(b"\0")[0].decode(errors="replace")
