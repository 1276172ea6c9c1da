"""Looks into an .xlsx workbook's zip archive for what must be known before calamine loads a sheet whole."""

import io
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from zipfile import ZIP_DEFLATED, ZipFile

from lxml import etree

from lakegate.errors import UnreadableFile
from lakegate.limits import FREE_EXPANSION_BYTES, MAX_SHEET_CELLS, MAX_WORKBOOK_BYTES, MAX_WORKBOOK_EXPANSION
from lakegate.readers.chunks import Input

_LONG_TEXT = 200
_VALUE = re.compile(rb"<(?:\w+:)?(?:v|t)(?: [^>]*)?(?<!/)>[^<]")
_FILLED_CELL = rb""" r=["']%b["'][^>]*(?<!/)>"""
_FILLED_COLUMN = re.compile(_FILLED_CELL % rb"([A-Z]{1,8})\d+")
_FILLED_ROW = re.compile(_FILLED_CELL % rb"[A-Z]+(\d+)")
_UNCALCULATED = re.compile(rb"</f>(?:</c>|<v ?/>|<v></v>)")
_EMPTY_TEXT_RESULT = re.compile(rb't="str"[^>]*><f[^<]*</f><v(?: ?/|></v)>')
_ESCAPE = re.compile(r"_x(00[0-9A-Fa-f]{2})_")


@dataclass(frozen=True)
class Package:
    source: Input
    archive: ZipFile

    def __post_init__(self) -> None:
        unpacked = sum(member.file_size for member in self.archive.infolist())
        allowed = max(FREE_EXPANSION_BYTES, MAX_WORKBOOK_EXPANSION * self.source.path.stat().st_size)
        if unpacked > (limit := min(allowed, MAX_WORKBOOK_BYTES)):
            problem = f"It unpacks to {unpacked >> 20:,} MB, past its limit of {limit >> 20:,} MB. Save it as CSV."
            raise UnreadableFile(self.source.name, problem)

    def sheets(self) -> dict[str, str]:
        """The member of the archive that holds each sheet."""
        (main,) = self._related("", "officeDocument").values()
        members = self._related(main, "worksheet")
        keys = ((sheet.get("name"), key) for sheet in self._tree(main).iter("{*}sheet") for key in sheet.items())
        return {name: members[key] for name, (attribute, key) in keys if attribute.endswith("}id") and key in members}

    def has_values(self, member: str) -> bool:
        return any(_VALUE.search(block) for block in self._blocks(member))

    def survey(self, sheet: str) -> tuple[int, int]:
        """How many cells a sheet spans, which has a limit, and how many formulas were saved without a result."""
        rows: set[int] = set()
        columns: set[int] = set()
        cells = uncalculated = 0
        # A sheet's own statement of its size is often wrong, so the cells are looked at.
        for block in self._blocks(self.sheets()[sheet]):
            columns.update(map(_column_number, set(_FILLED_COLUMN.findall(block))))
            if rows := rows | set(map(int, set(_FILLED_ROW.findall(block)))):
                rows, height, width = {min(rows), max(rows)}, max(rows) - min(rows) + 1, max(columns) - min(columns) + 1
                if (cells := height * width) > MAX_SHEET_CELLS:
                    raise UnreadableFile(
                        self.source.name,
                        f"Sheet {sheet!r} spans at least {height:,} rows by {width:,} columns, past the limit of "
                        f"{MAX_SHEET_CELLS:,} cells. Delete any stray cells far from the table, or save it as CSV.",
                    )
            if found := len(_UNCALCULATED.findall(block)):
                uncalculated += found - len(_EMPTY_TEXT_RESULT.findall(block))
        return cells, uncalculated

    def with_short_texts(self, cells: int) -> tuple[io.BytesIO, dict[str, str]]:
        """The workbook, and the long shared texts that it has keys for: calamine copies a text into each cell."""
        (main,) = self._related("", "officeDocument").values()
        member = next(iter(self._related(main, "sharedStrings").values()), "")
        longest = max(map(len, self.archive.read(member).split(b"si>"))) if member in self.archive.namelist() else 0
        if longest < 2 * _LONG_TEXT or longest * cells < FREE_EXPANSION_BYTES:
            return io.BytesIO(self.source.path.read_bytes()), {}
        tree, texts, copy = self._tree(member), {}, io.BytesIO()
        for number, item in enumerate(tree):
            runs = item.findall("{*}t") + item.findall("{*}r/{*}t")
            if len(text := "".join(run.text or "" for run in runs)) > _LONG_TEXT:
                item[:], runs[0].text = runs[:1], f"\ufdd0{number}"
                texts[runs[0].text] = _ESCAPE.sub(lambda code: chr(int(code[1], 16)), text)
        with ZipFile(copy, "w", ZIP_DEFLATED, compresslevel=1) as archive:
            for name in self.archive.namelist():
                with archive.open(name, "w", force_zip64=True) as file:
                    file.writelines([etree.tostring(tree)] if name == member else self._blocks(name))
        return io.BytesIO(copy.getvalue()), texts

    def _blocks(self, member: str) -> Iterator[bytes]:
        """The member's bytes, cut between rows."""
        rest = b""
        with self.archive.open(member) as file:
            while data := file.read(2**20):
                block = rest + data
                cut = block.rfind(b"row>") + 1 or len(block)
                yield block[:cut]
                rest = block[cut:]
        yield rest

    def _tree(self, member: str) -> etree._Element:
        return etree.fromstring(self.archive.read(member), etree.XMLParser(resolve_entities=False))

    def _related(self, member: str, kind: str) -> dict[str, str]:
        """The members of one kind that a member refers to, by their keys."""
        folder, name = posixpath.split(member)
        return {
            relation.get("Id"): posixpath.normpath(posixpath.join(folder, relation.get("Target", ""))).lstrip("/")
            for relation in self._tree(posixpath.join(folder, "_rels", f"{name}.rels")).iter("{*}Relationship")
            if relation.get("Type", "").endswith(f"/{kind}")
        }


def _column_number(letters: bytes) -> int:
    return reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters, 0)
