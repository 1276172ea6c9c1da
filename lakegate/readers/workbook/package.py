"""A workbook's zip archive, which has what must be known before calamine loads a sheet whole."""

import io
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple
from zipfile import ZIP_DEFLATED, ZipFile

from lxml import etree

from lakegate.errors import UnreadableFile
from lakegate.limits import FREE_EXPANSION_BYTES, MAX_WORKBOOK_BYTES, MAX_WORKBOOK_EXPANSION
from lakegate.readers.chunks import Input

LONG_TEXT = 200
_ESCAPE = re.compile(r"_x(00[0-9A-Fa-f]{2})_")
Place = tuple[int, int]
"""A row and a column, from 0."""


class Workbook(NamedTuple):
    """Known by its file, so that what was learned while it was listed and sampled serves its full reading."""

    name: str
    path: Path
    stamp: tuple[int, int]

    @classmethod
    def of(cls, source: Input) -> "Workbook":
        status = source.path.stat()
        return cls(source.name, source.path, (status.st_size, status.st_mtime_ns))


@dataclass
class Survey:
    """What a sheet's own markup says that calamine does not."""

    height: int = 0
    width: int = 0
    """Of the rectangle around the values."""
    is_solid: bool = False
    """That rectangle has no blank row or column, so it holds one table."""
    merges: list[tuple[Place, Place]] | None = None
    """None where calamine is to find them."""
    corrections: dict[int, dict[int, str]] = field(default_factory=dict)
    """By row and column, the text of each cell that calamine would misread; empty for no value."""
    warnings: list[str] = field(default_factory=list)

    def correct(self, row: int, column: int, text: str) -> None:
        self.corrections.setdefault(row, {})[column] = text


@dataclass(frozen=True)
class Package:
    book: Workbook
    archive: ZipFile

    def __post_init__(self) -> None:
        unpacked = sum(member.file_size for member in self.archive.infolist())
        allowed = max(FREE_EXPANSION_BYTES, MAX_WORKBOOK_EXPANSION * self.book.path.stat().st_size)
        if unpacked > (limit := min(allowed, MAX_WORKBOOK_BYTES)):
            problem = f"It unpacks to {unpacked >> 20:,} MB, past its limit of {limit >> 20:,} MB. Save it as CSV."
            raise UnreadableFile(self.book.name, problem)

    @cached_property
    def kind(self) -> Literal["ods", "xlsx", "xlsb"]:
        if "content.xml" in self.archive.namelist():
            return "ods"
        return "xlsx" if self.main.endswith(".xml") else "xlsb"

    @cached_property
    def main(self) -> str:
        (member,) = self._related("", "officeDocument").values()
        return member

    @cached_property
    def sheets(self) -> dict[str, str]:
        """The member of the archive that holds each sheet."""
        members = self._related(self.main, "worksheet")
        keys = ((sheet.get("name"), key) for sheet in self.tree(self.main).iter("{*}sheet") for key in sheet.items())
        return {name: members[key] for name, (attribute, key) in keys if attribute.endswith("}id") and key in members}

    def member(self, kind: str) -> str | None:
        """The one that holds the workbook's `styles` or `sharedStrings`."""
        return next((name for name in self._related(self.main, kind).values() if name in self.archive.namelist()), None)

    @cached_property
    def longest_text(self) -> int:
        """Of the texts that cells share, in bytes of markup."""
        member = self.member("sharedStrings")
        return max(map(len, self.archive.read(member).split(b"si>"))) if member else 0

    def with_short_texts(self, cells: int) -> tuple[io.BytesIO, dict[str, str]]:
        """The workbook, and the long shared texts that it has keys for: calamine copies a text into each cell."""
        member = self.member("sharedStrings") or ""
        if self.longest_text < 2 * LONG_TEXT or self.longest_text * cells < FREE_EXPANSION_BYTES:
            return io.BytesIO(self.book.path.read_bytes()), {}
        tree, texts, copy = self.tree(member), {}, io.BytesIO()
        for number, item in enumerate(tree):
            runs = item.findall("{*}t") + item.findall("{*}r/{*}t")
            if len(text := "".join(run.text or "" for run in runs)) > LONG_TEXT:
                item[:], runs[0].text = runs[:1], f"\ufdd0{number}"
                texts[runs[0].text] = _ESCAPE.sub(lambda code: chr(int(code[1], 16)), text)
        with ZipFile(copy, "w", ZIP_DEFLATED, compresslevel=1) as archive:
            for name in self.archive.namelist():
                with archive.open(name, "w", force_zip64=True) as file:
                    file.writelines([etree.tostring(tree)] if name == member else self.blocks(name))
        return io.BytesIO(copy.getvalue()), texts

    def blocks(self, member: str) -> Iterator[bytes]:
        """The member's bytes, cut between rows."""
        rest = b""
        with self.archive.open(member) as file:
            while data := file.read(2**20):
                block = rest + data
                cut = block.rfind(b"row>") + 4 if b"row>" in block else len(block)
                yield block[:cut]
                rest = block[cut:]
        yield rest

    def tree(self, member: str) -> etree._Element:
        return etree.fromstring(self.archive.read(member), etree.XMLParser(resolve_entities=False))

    def _related(self, member: str, kind: str) -> dict[str, str]:
        """The members of one kind that a member refers to, by their keys."""
        folder, name = posixpath.split(member)
        return {
            relation.get("Id"): posixpath.normpath(posixpath.join(folder, relation.get("Target", ""))).lstrip("/")
            for relation in self.tree(posixpath.join(folder, "_rels", f"{name}.rels")).iter("{*}Relationship")
            if relation.get("Type", "").endswith(f"/{kind}")
        }
