"""Looks into a workbook's zip archive for what must be known before a sheet is loaded whole into memory."""

import posixpath
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from zipfile import BadZipFile, ZipFile

from lxml import etree

from lakegate.errors import UnreadableFile
from lakegate.limits import FREE_EXPANSION_BYTES, MAX_SHEET_CELLS, MAX_WORKBOOK_BYTES, MAX_WORKBOOK_EXPANSION
from lakegate.readers.chunks import Input

_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"
_SCAN_BYTES = 2**20
_VALUE = re.compile(rb"<(?:\w+:)?(?:v|t)(?: [^>]*)?(?<!/)>[^<]")
_FILLED_CELL = rb""" r=["']%b["'][^>]*(?<!/)>"""
_FILLED_COLUMN = re.compile(_FILLED_CELL % rb"([A-Z]+)\d+")
_FILLED_ROW = re.compile(_FILLED_CELL % rb"[A-Z]+(\d+)")
_UNCALCULATED = re.compile(rb"</f>(?:</c>|<v ?/>|<v></v>)")
_EMPTY_TEXT_RESULT = re.compile(rb't="str"[^>]*><f[^<]*</f><v(?: ?/|></v)>')


@dataclass(frozen=True)
class Package:
    source: Input
    archive: ZipFile

    def sheets(self) -> dict[str, str]:
        """The member of the archive that holds each sheet."""
        main = {kind.rpartition("/")[2]: target for _, kind, target in self._relations("")}["officeDocument"]
        members = {key: target for key, kind, target in self._relations(main) if kind.endswith("/worksheet")}
        return {
            sheet.get("name"): members[key]
            for sheet in self._tree(main).iter("{*}sheet")
            for name, key in sheet.items()
            if name.endswith("}id") and key in members
        }

    def has_values(self, member: str) -> bool:
        return any(_VALUE.search(block) for block in self._blocks(member))

    def survey(self, sheet: str) -> int:
        """Refuses a sheet that spans too many cells; counts the formulas that were saved without a result."""
        columns: set[bytes] = set()
        rows: set[int] = set()
        uncalculated = 0
        # A sheet's own statement of its size is often wrong, so the cells are looked at.
        for block in self._blocks(self.sheets()[sheet]):
            columns.update(_FILLED_COLUMN.findall(block))
            rows.update(map(int, set(_FILLED_ROW.findall(block))))
            if rows:
                rows = {min(rows), max(rows)}
                numbers = [_column_number(letters) for letters in columns]
                self._check_span(sheet, max(rows) - min(rows) + 1, max(numbers) - min(numbers) + 1)
            if found := len(_UNCALCULATED.findall(block)):
                uncalculated += found - len(_EMPTY_TEXT_RESULT.findall(block))
        return uncalculated

    def _check_span(self, sheet: str, height: int, width: int) -> None:
        if height * width > MAX_SHEET_CELLS:
            raise UnreadableFile(
                self.source.name,
                f"sheet {sheet!r} spans at least {height:,} rows by {width:,} columns, past the limit of "
                f"{MAX_SHEET_CELLS:,} cells. Delete any stray cells far from the table, or save the sheet as CSV.",
            )

    def _blocks(self, member: str) -> Iterator[bytes]:
        """The member's bytes, cut between rows."""
        rest = b""
        with self.archive.open(member) as file:
            while data := file.read(_SCAN_BYTES):
                block = rest + data
                cut = block.rfind(b"row>") + 1 or len(block)
                yield block[:cut]
                rest = block[cut:]
        yield rest

    def _tree(self, member: str) -> etree._Element:
        return etree.fromstring(self.archive.read(member), etree.XMLParser(resolve_entities=False))

    def _relations(self, member: str) -> Iterator[tuple[str, str, str]]:
        folder, name = posixpath.split(member)
        for relation in self._tree(posixpath.join(folder, "_rels", f"{name}.rels")).iter("{*}Relationship"):
            target = posixpath.normpath(posixpath.join(folder, relation.get("Target", ""))).lstrip("/")
            yield relation.get("Id"), relation.get("Type", ""), target


@contextmanager
def open_package(source: Input) -> Iterator[Package]:
    with source.path.open("rb") as file:
        if file.read(len(_OLE_SIGNATURE)) == _OLE_SIGNATURE:
            problem = "this is an old .xls workbook, or has a password. Save it as .xlsx without one."
            raise UnreadableFile(source.name, problem)
    try:
        with ZipFile(source.path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
            allowed = max(FREE_EXPANSION_BYTES, MAX_WORKBOOK_EXPANSION * source.path.stat().st_size)
            if unpacked > (limit := min(allowed, MAX_WORKBOOK_BYTES)):
                problem = f"it unpacks to {unpacked >> 20:,} MB, past its limit of {limit >> 20:,} MB. Save it as CSV."
                raise UnreadableFile(source.name, problem)
            yield Package(source, archive)
    except (
        BadZipFile,
        zlib.error,
        EOFError,
        OSError,
        KeyError,
        ValueError,
        RuntimeError,
        etree.XMLSyntaxError,
    ) as error:
        raise damaged(source, error) from None


def damaged(source: Input, error: Exception) -> UnreadableFile:
    return UnreadableFile(
        source.name,
        f"not a readable .xlsx workbook ({error}). "
        "If it was cut off, fetch it again; if it is another format, set `reader: format`.",
    )


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters[:8])))
