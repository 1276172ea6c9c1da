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
from lakegate.limits import (
    FREE_EXPANSION_BYTES,
    FREE_SHEET_CELLS,
    MAX_CELLS_PER_BYTE,
    MAX_SHEET_CELLS,
    MAX_WORKBOOK_BYTES,
    MAX_WORKBOOK_EXPANSION,
)
from lakegate.readers.chunks import Input
from lakegate.readers.workbook.corrections import Corrections

LONG_TEXT = 200
_ESCAPE = re.compile(r"_x(00[0-9A-Fa-f]{2})_")
_END_OF_TEXT = re.compile(rb"</(?:\w+:)?si>")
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

    @property
    def most_bytes(self) -> int:
        return min(max(FREE_EXPANSION_BYTES, MAX_WORKBOOK_EXPANSION * self.stamp[0]), MAX_WORKBOOK_BYTES)

    @property
    def most_cells(self) -> int:
        return min(max(FREE_SHEET_CELLS, MAX_CELLS_PER_BYTE * self.stamp[0]), MAX_SHEET_CELLS)


@dataclass
class Survey:
    """What a sheet's own markup says that calamine does not."""

    height: int = 0
    width: int = 0
    """Of the rectangle around the values."""
    text_bytes: int = 0
    """Of its cells, each of which has its own copy of a text. Those of an .xlsx need no counting."""
    is_solid: bool = False
    """That rectangle has no blank row or column, so it holds one table."""
    merges: list[tuple[Place, Place]] | None = None
    """None where calamine is to find them."""
    corrections: Corrections = field(default_factory=Corrections)
    amount_columns: set[int] = field(default_factory=set)
    """Those that show a number with a currency, thousands separators or decimals. Only merged cells need them."""
    warnings: list[str] = field(default_factory=list)
    refusal: str = ""
    """Why it is too large to load."""

    @property
    def cells(self) -> int:
        return self.height * self.width


@dataclass(frozen=True)
class Package:
    book: Workbook
    archive: ZipFile
    _relations: dict[str, etree._Element] = field(default_factory=dict, compare=False)

    def __post_init__(self) -> None:
        unpacked = sum(member.file_size for member in self.archive.infolist())
        if unpacked > (limit := self.book.most_bytes):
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
    def worksheets(self) -> dict[str, str]:
        """The members that hold sheets, by the keys that the main member has for them."""
        return self._related(self.main, "worksheet")

    @cached_property
    def sheets(self) -> dict[str, str]:
        """The member of the archive that holds each sheet of an .xlsx."""
        members = self.worksheets
        keys = ((sheet.get("name"), key) for sheet in self.tree(self.main).iter("{*}sheet") for key in sheet.items())
        return {name: members[key] for name, (attribute, key) in keys if attribute.endswith("}id") and key in members}

    def member(self, kind: str) -> str | None:
        """The one that holds the workbook's `styles` or `sharedStrings`."""
        names = {name.lower(): name for name in self.archive.namelist()}  # calamine, too, ignores their case
        related = (name.lower() for name in self._related(self.main, kind).values())
        return next((names[name] for name in related if name in names), None)

    @cached_property
    def longest_text(self) -> int:
        """Of the texts that cells share, in bytes of markup."""
        markup = self.archive.read(member) if (member := self.member("sharedStrings")) else b""
        end = _END_OF_TEXT.search(markup)
        return max(map(len, markup.split(end[0]))) if end else len(markup)

    def with_short_texts(self, cells: int) -> tuple[io.BytesIO, dict[str, str]]:
        """The workbook, and the long shared texts that it has keys for: calamine copies a text into each cell."""
        member = self.member("sharedStrings") or ""
        fitting = self.book.most_bytes // max(cells, 1)
        if self.longest_text < min(2 * LONG_TEXT, fitting) or self.longest_text * cells < FREE_EXPANSION_BYTES:
            return io.BytesIO(self.book.path.read_bytes()), {}
        tree, texts, copy = self.tree(member), {}, io.BytesIO()
        for number, item in enumerate(tree):
            runs = item.findall("{*}t") + item.findall("{*}r/{*}t")
            text = "".join(run.text or "" for run in runs)
            if len(text.encode()) > min(LONG_TEXT, fitting):
                item[:], runs[0].text = runs[:1], f"\ufdd0{number}"
                texts[runs[0].text] = _ESCAPE.sub(lambda code: chr(int(code[1], 16)), text)
        with ZipFile(copy, "w", ZIP_DEFLATED, compresslevel=1) as archive:
            for name in self.archive.namelist():
                with archive.open(name, "w", force_zip64=True) as file:
                    file.writelines([etree.tostring(tree)] if name == member else self.blocks(name))
        return io.BytesIO(copy.getvalue()), texts

    def blocks(self, member: str, size: int = 2**20) -> Iterator[bytes]:
        """The member's bytes, cut between rows, or else between cells."""
        rest = b""
        with self.archive.open(member) as file:
            while data := file.read(size):
                block = rest + data
                cut = next((block.rfind(end) + len(end) for end in (b"row>", b"c>") if end in block), len(block))
                yield block[:cut]
                rest = block[cut:]
        yield rest

    def tree(self, member: str) -> etree._Element:
        return etree.fromstring(self.archive.read(member), etree.XMLParser(resolve_entities=False))

    def _related(self, member: str, kind: str) -> dict[str, str]:
        """The members of one kind that a member refers to, by their keys."""
        folder, name = posixpath.split(member)
        if member not in self._relations:
            self._relations[member] = self.tree(posixpath.join(folder, "_rels", f"{name}.rels"))
        return {
            relation.get("Id"): posixpath.normpath(posixpath.join(folder, relation.get("Target", ""))).lstrip("/")
            for relation in self._relations[member].iter("{*}Relationship")
            if relation.get("Type", "").endswith(f"/{kind}")
        }
