"""The register of formats. Code outside `readers` asks a `Format` for its traits, and never tests its name.

A reader's module is imported only when a file needs it. `chunks.py` lists the functions that such a module may have.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from lakegate.cores import core_count
from lakegate.errors import LakegateError
from lakegate.readers.chunks import Chunk, DeclaredTable, Input, Span
from lakegate.readers.envelope import Fields

_FILE_SECONDS = 0.0002
"""What Python spends on any file, however small."""


@dataclass(frozen=True)
class Format:
    name: str
    module_name: str
    suffixes: tuple[str, ...]
    magic: bytes | None = None
    """The first bytes by which a file without a known suffix is recognised."""
    has_parts: bool = False
    """One file holds several tables."""
    has_sheets: bool = False
    """Its parts are sheets, whose names may be defaults such as Sheet1."""
    has_header: bool = False
    """Its columns are named by rows that have to be told from titles and records."""
    keyed: bool = False
    """Each record names its own fields, so a field that a file lacks may be no more than an absent value."""
    line_based: bool = False
    """The first lines of a file are a valid file."""
    divisible: bool = False
    """A span can be read from its `byte_ranges` alone, without the rest of the file."""
    enveloped: bool = False
    """The records may lie in an envelope that changes when they do not, as with the time of an API's reply."""
    record_per_file: bool = False
    """It is common for each record to be a file that is named by its identifier."""
    rooted: bool = False
    """The path of its records starts at a root element, so a path of one step stands for the whole document."""
    python_speed: float = math.inf
    """Roughly how many bytes its reader takes in a second, where that is Python's work, which threads cannot share."""
    busy_threads: int = 1
    """How many threads such a reader can keep busy all the same."""
    declares_tables: bool = False
    """A file without rows may declare the tables of the files beside it."""
    folder_marker: str | None = None
    """A table is a folder that holds a file of this name. It is hashed and kept as one bundle."""
    extra: tuple[str, str] | None = None
    """The extra that it needs, and the library that this installs."""

    @property
    def unavailable(self) -> str | None:
        """Why its files cannot be read here, if they cannot."""
        if self.extra is None or find_spec(self.extra[1]):
            return None
        return f'{self.name} files need an extra: install lakegate with `pip install ".[{self.extra[0]}]"`'

    @property
    def module(self) -> ModuleType:
        if problem := self.unavailable:
            raise LakegateError(f"{problem}.")
        return import_module(f"lakegate.readers.{self.module_name}")

    @property
    def is_container(self) -> bool:
        """Whether a file's bytes can change while a table in it keeps the same rows."""
        return self.has_parts or self.folder_marker is not None

    def python_seconds(self, size: float) -> float:
        """What threads could not share of reading such a file."""
        return _FILE_SECONDS + (size / self.python_speed if core_count() > self.busy_threads else 0)

    def read(self, source: Input) -> Iterator[Chunk]:
        chunks: Iterator[Chunk] = self.module.read(source)
        return chunks

    def read_small(self, sources: Sequence[Input]) -> Iterator[tuple[int, Chunk]]:
        """The chunks of many small files, each with its file's place; quicker than `read` for some formats."""
        if hasattr(self.module, "read_small"):
            chunks: Iterator[tuple[int, Chunk]] = self.module.read_small(sources)
            return chunks
        return ((place, chunk) for place, source in enumerate(sources) for chunk in self.read(source))

    def parts(self, source: Input) -> list[str]:
        return list(self.module.parts(source)) if self.has_parts else [""]

    def declared(self, source: Input) -> list[DeclaredTable]:
        return list(self.module.declared(source))

    def envelope_fields(self, source: Input) -> Fields:
        """Empty where the file is a bare list of records, or is damaged, which reading it will explain."""
        with suppress(LakegateError, ValueError, SyntaxError, LookupError, RecursionError):
            return dict(self.module.envelope_fields(source)) if hasattr(self.module, "envelope_fields") else {}
        return {}

    def split(self, source: Input, size: int) -> list[Span]:
        """Spans to read in parallel; none where the format can only be read whole."""
        return list(self.module.split(source, size)) if hasattr(self.module, "split") else []

    def byte_ranges(self, path: Path, span: Span) -> list[tuple[int, int]]:
        if hasattr(self.module, "byte_ranges"):
            return list(self.module.byte_ranges(path, span))
        return [(span.start, span.end)]


_DELIMITED: dict[str, Any] = {"has_header": True, "line_based": True, "divisible": True}
_WORKBOOK: dict[str, Any] = {"has_header": True, "has_parts": True, "has_sheets": True}
_WORKBOOK |= {"python_speed": 4e6, "busy_threads": 2}
_DOCUMENT: dict[str, Any] = {"keyed": True, "python_speed": 20e6}
_STATISTICS = ("stats", "pyreadstat")
MAPPED = "mapped"
FORMATS = {
    entry.name: entry
    for entry in (
        Format("csv", "delimited.reader", (".csv", ".txt", ".psv", ".dat"), **_DELIMITED),
        Format("tsv", "delimited.reader", (".tsv", ".tab"), **_DELIMITED),
        Format("gff", "delimited.reader", (".gff3", ".gff", ".gtf"), b"##gff", line_based=True, divisible=True),
        Format("json", "json.reader", (".json", ".geojson"), b"{", divisible=True, enveloped=True, **_DOCUMENT),
        Format("jsonl", "json.lines", (".jsonl", ".ndjson"), keyed=True, line_based=True, divisible=True),
        Format("xml", "xml.reader", (".xml",), b"<?xml", record_per_file=True, rooted=True, **_DOCUMENT),
        Format("parquet", "parquet.reader", (".parquet", ".parq", ".pq"), b"PAR1", divisible=True),
        Format("avro", "avro.reader", (".avro",), b"Obj\x01"),
        Format("xlsx", "workbook.reader", (".xlsx", ".xlsm"), **_WORKBOOK),
        Format("xlsb", "workbook.reader", (".xlsb",), **_WORKBOOK),
        Format("xls", "workbook.reader", (".xls",), **_WORKBOOK),
        Format("ods", "workbook.reader", (".ods",), **_WORKBOOK),
        Format("sqlite", "sqlite.reader", (".sqlite", ".sqlite3", ".db", ".db3"), b"SQLite format 3", has_parts=True),
        Format("sql", "sql.reader", (".sql",), has_parts=True, declares_tables=True),
        Format("stata", "statistical.reader", (".dta",), b"<stata_dta>", extra=_STATISTICS),
        Format("spss", "statistical.reader", (".sav", ".zsav", ".por"), b"$FL", extra=_STATISTICS),
        Format(
            "sas",
            "statistical.reader",
            (".sas7bdat", ".xpt"),
            b"HEADER RECORD*******LIB",
            has_parts=True,
            extra=_STATISTICS,
        ),
        Format("kdb", "kdb.reader", (".kdb",), folder_marker=".d"),
        Format(MAPPED, "mapped", (), has_parts=True, keyed=True),
    )
}
FILE_FORMATS = [name for name in FORMATS if name != MAPPED]
DEFAULT_FORMAT = FORMATS["csv"]
"""For a lone file of which neither the name nor the first bytes say more."""
_SUFFIX_BY_MEDIA_TYPE = {
    "application/x-ndjson": ".jsonl",
    "application/xml": ".xml",
    "application/vnd.apache.parquet": ".parquet",
}
_BY_SUFFIX = {suffix: entry for entry in FORMATS.values() for suffix in entry.suffixes}


def format_for(suffix: str) -> Format | None:
    return _BY_SUFFIX.get(suffix.lower())


def format_by_magic(start: bytes) -> Format:
    return next((entry for entry in FORMATS.values() if entry.magic and start.startswith(entry.magic)), DEFAULT_FORMAT)


def suffix_of_reply(media_type: str, start: bytes) -> str | None:
    """For a download whose name has no known suffix. Many servers send JSON under another media type."""
    return _SUFFIX_BY_MEDIA_TYPE.get(media_type) or (".json" if start.lstrip().startswith((b"{", b"[")) else None)


def may_declare_tables(name: str) -> bool:
    found = format_for(Path(name).suffix)
    return found is not None and found.declares_tables
