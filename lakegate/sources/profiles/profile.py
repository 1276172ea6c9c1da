"""Runs a profile's module, checks what it declares, and finds the files that its globs match."""

import hashlib
import os
import re
import sys
import traceback
from collections.abc import Callable, Collection, Iterable
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import BaseModel, Field, field_validator

from lakegate.contracts.mistakes import validating
from lakegate.contracts.reader_settings import ReaderSettings
from lakegate.errors import LakegateError, UsageError
from lakegate.lake.store import Store
from lakegate.readers.chunks import DeclaredColumn, DeclaredTable
from lakegate.readers.formats import FILE_FORMATS, FORMATS, Format
from lakegate.sources.listing import Listing, SourceFile, list_source

Mapper = Callable[[Any, Path], Any]
_AS_PARSED = {"json_array": FORMATS["json"], "jsonl": FORMATS["jsonl"], "xml_dir": FORMATS["xml"]}
_FORMATS = {name: FORMATS[name] for name in FILE_FORMATS} | _AS_PARSED
_NOT_OF_READING = ("format", "nulls", "date_order", "decimal_mark")
_WITH_PART = re.compile(r"(.*?\.[\w*?]+)#(.+)")
_PRIMARY_KEY = re.compile(r"\s*\bPRIMARY\s+KEY\b", re.IGNORECASE)
_CONSTRAINT = re.compile(r"\s+(?=(NOT\s+NULL|NULL|DEFAULT|UNIQUE|CHECK|REFERENCES|COLLATE)\b)", re.IGNORECASE)


class Source(BaseModel, frozen=True):
    id: str
    format: str
    glob: str = Field(min_length=1)
    mapper: str
    records: str | None = None
    reader: ReaderSettings = ReaderSettings()

    @field_validator("format")
    @classmethod
    def _known_format(cls, name: str) -> str:
        if name not in _FORMATS:
            raise ValueError(f"use one of {', '.join(_FORMATS)}")
        return name

    @field_validator("reader")
    @classmethod
    def _only_reading(cls, reader: ReaderSettings) -> ReaderSettings:
        for name in reader.model_fields_set.intersection(_NOT_OF_READING):
            raise ValueError(f"remove {name}: the source states the format, and the mapper interprets the cells")
        return reader

    @property
    def as_parsed(self) -> bool:
        """Its mapper gets JSON values or XML elements, and not the rows that a load would make of them."""
        return self.format in _AS_PARSED

    @property
    def record_per_file(self) -> bool:
        return self.as_parsed and self.file_format.record_per_file

    @property
    def files_and_part(self) -> tuple[str, str]:
        """A glob may end in `#Sales` to name some sheets or tables."""
        found = _WITH_PART.fullmatch(self.glob) if self.file_format.has_parts else None
        return (found[1], found[2]) if found else (self.glob, "")

    @property
    def file_format(self) -> Format:
        return _FORMATS[self.format]

    def pattern(self, year: int | None) -> str:
        """Where each record is a file, the glob names their folders."""
        pattern = self.files_and_part[0].replace("{year}", "[0-9]" * 4 if year is None else f"{year:04}")
        below = f"/*{self.file_format.suffixes[0]}" if self.record_per_file else ""
        return os.path.normpath(pattern + below)


class _ProfileTable(BaseModel):
    columns: dict[str, str] = Field(min_length=1)


class _Declarations(BaseModel):
    NAME: str
    SOURCES: list[Source] = Field(min_length=1)
    TABLES: dict[str, _ProfileTable] | None = None
    INDEXES: list[tuple[str, list[str]]] | None = None


@dataclass(frozen=True)
class ProfileColumn:
    type: str
    """As DuckDB spells it."""
    constraints: str = ""
    key: bool = False

    @classmethod
    def parse(cls, text: str) -> "ProfileColumn":
        bare, keys = _PRIMARY_KEY.subn("", text)
        sql_type = _CONSTRAINT.split(bare)[0]
        return cls(sql_type.strip(), bare.removeprefix(sql_type).strip(), keys > 0)

    @property
    def required(self) -> bool:
        return self.key or bool(re.search(r"\bNOT\s+NULL\b", self.constraints, re.IGNORECASE))


@dataclass(frozen=True)
class ProfileCode:
    """A profile's text, which travels to the workers so that all run the same code."""

    path: Path
    text: bytes

    @classmethod
    def read(cls, path: Path) -> "ProfileCode":
        if not path.is_file():
            raise UsageError(f"The profile {path} is not a file. Name a Python module that has NAME and SOURCES.")
        return cls(path.resolve(), path.read_bytes())

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.text).hexdigest()

    def describe(self, error: BaseException) -> str:
        """An exception of the profile's, with the last of its lines that was running."""
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(self.path)]
        place = f" ({self.path.name}, line {frames[-1].lineno})" if frames else ""
        return f"{type(error).__name__}: {str(error)[:300]}{place}"


@dataclass(frozen=True)
class MappingProfile:
    code: ProfileCode
    name: str
    sources: dict[str, Source]
    mappers: dict[str, Mapper]
    """By the id of their source."""
    tables: dict[str, dict[str, ProfileColumn]]
    indexes: list[tuple[str, list[str]]]

    @cached_property
    def declared(self) -> dict[str, DeclaredTable]:
        """The tables in the engine's types. One that the engine lacks, such as HUGEINT, is text."""
        from lakegate.readers.sql.types import contract_type

        declared = {}
        for table, columns in self.tables.items():
            typed = (
                DeclaredColumn(n, contract_type(c.type, "duckdb") or "string", c.required) for n, c in columns.items()
            )
            declared[table] = DeclaredTable(table, tuple(typed), tuple(name for name in columns if columns[name].key))
        return declared


@lru_cache(maxsize=16)
def load_profile(code: ProfileCode) -> MappingProfile:
    module = _run(code)
    with validating(str(code.path), "Correct the profile.", error=LakegateError):
        stated = _Declarations.model_validate(vars(module))
    sources = {source.id: source for source in stated.SOURCES}
    if len(sources) < len(stated.SOURCES):
        raise LakegateError(f"{code.path}: two SOURCES have the same id. Give each its own.")
    mappers: dict[str, Any] = {source.id: getattr(module, source.mapper, None) for source in stated.SOURCES}
    for source in stated.SOURCES:
        if not callable(mappers[source.id]):
            problem = f"source {source.id} names the mapper {source.mapper}, and there is no such function"
            raise LakegateError(f"{code.path}: {problem}.")
    tables = {
        name: {column: ProfileColumn.parse(text) for column, text in table.columns.items()}
        for name, table in (stated.TABLES or {}).items()
    }
    return MappingProfile(code, stated.NAME, sources, mappers, tables, stated.INDEXES or [])


def _run(code: ProfileCode) -> ModuleType:
    module = ModuleType(f"_lakegate_profile_{code.sha256[:16]}")
    module.__file__ = str(code.path)
    sys.modules[module.__name__] = module  # dataclasses look their module up
    if str(code.path.parent) not in sys.path:
        sys.path.append(str(code.path.parent))  # last, so that a neighbour cannot shadow a library
    try:
        with redirect_stdout(sys.stderr):
            exec(compile(code.text, str(code.path), "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        raise LakegateError(f"The profile {code.path} does not run: {code.describe(error)}. Correct it.") from None
    return module


def claim(sources: Iterable[Source], locations: Iterable[str], year: int | None = None) -> list[tuple[str, str]]:
    """Each source's id with each location that it matches: sources in the profile's order, their files sorted."""
    ordered = sorted(locations, key=lambda location: location.split("/"))
    return [(source.id, location) for source in sources for location in filter(_matcher(source, year).match, ordered)]


def list_corpus(
    sources: Collection[Source], root: Path, year: int | None
) -> tuple[dict[str, SourceFile], dict[str, str]]:
    """The files of the folders that the globs start in, and why others are passed over, both by their locations."""
    files, passed_over = dict[str, SourceFile](), dict[str, str]()
    for start in {re.sub(r"[^/]*([*?\[].*|$)", "", source.pattern(year), count=1) for source in sources}:
        folder = os.path.normpath(root / start)
        listing = list_source(Store(folder), folder, folder) if Path(folder).is_dir() else Listing()
        files |= {start + file.location: file for file in listing.files}
        passed_over |= {start + location: reason for location, reason in listing.passed_over}
    return files, passed_over


@cache
def _matcher(source: Source, year: int | None) -> re.Pattern[str]:
    from fsspec.utils import glob_translate

    steps = (step if step == "**" else re.sub(r"\*+", "*", step) for step in source.pattern(year).split("/"))
    return re.compile(glob_translate("/".join(steps)))
