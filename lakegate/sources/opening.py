"""Hands a unit to its reader.

Where its table has a masked column, the file's text is kept out of messages and rejected rows. All of it is withheld:
in a broken row, nobody can tell which text belongs to which column.
"""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Protocol

import pyarrow as pa

from lakegate.contracts.names import bare
from lakegate.contracts.reader_settings import ReaderSettings
from lakegate.errors import UnreadableFile
from lakegate.limits import MAX_COLUMNS
from lakegate.readers.chunks import LINE_MASK, SAMPLE_ROWS, Chunk, Input, Kind, Notes, Reject, Span
from lakegate.readers.formats import FORMATS, MAPPED, format_by_magic
from lakegate.sources.archives import has_unnamed_gzip, is_packed, unpacked, zip_members
from lakegate.sources.extracts import DIGEST_NOTE, is_extract, notes_of, read_extract
from lakegate.sources.paths import natural_order
from lakegate.sources.units import Unit

WITHHELD = "(withheld: the table has masked columns; bronze has the row)"
_QUOTED = re.compile(r"""(?<!\w)b?['"].*['"](?!\w)""", re.DOTALL)


class MappedRows(Protocol):
    @property
    def gives_items(self) -> bool: ...

    def chunks(self, unit: Unit, path: Path, folder: Path) -> Iterator[Chunk]:
        """The rows that a profile's mappers give the unit's table."""


@dataclass(frozen=True)
class Sample:
    unit: Unit
    table: pa.Table
    notes: Notes
    lines: Sequence[int]


@dataclass(frozen=True)
class Opener:
    folder: Path
    """For unpacked copies."""
    settings: ReaderSettings
    known_columns: tuple[str, ...] = ()
    mappers: MappedRows | None = None
    masked: bool = False
    """The table has masked columns, so what readers say must not quote its files."""
    known_comments: tuple[str, ...] = ()
    name_rows: int = 0
    """How many rows of header `unpivot` takes its names from. Years and dates would otherwise look like a record."""

    @property
    def keeps_state(self) -> bool:
        """If so, a copy of it in another process will not do."""
        return self.mappers is not None

    def with_settings(self, settings: Mapping[str, object]) -> "Opener":
        return replace(self, settings=self.settings.model_copy(update=settings)) if settings else self

    def input(self, unit: Unit, path: Path, span: Span | None = None, sample: bool = False) -> Input:
        stated: dict[str, object] = {"format": unit.format, "encoding": self.settings.encoding or unit.encoding or None}
        if self.name_rows and self.settings.header is None:
            stated |= {"header": True, "header_rows": self.settings.header_rows or self.name_rows}
        settings = self.settings.model_copy(update=stated)
        if unit.format == MAPPED:
            mapped = partial(self.mappers.chunks, unit, path, self.folder) if self.mappers else None
            return Input(unit.location, path, settings, unit.part, mapped=mapped)
        plain = unpacked(unit, path, self.folder)
        name, columns, comments = unit._replace(part="").shown, self.known_columns, self.known_comments
        return Input(name, plain, settings, unit.part, span, columns, sample, known_comments=comments)

    def size(self, unit: Unit, path: Path) -> int | None:
        """How many bytes its reader is given, if that is one plain file."""
        if not (is_packed(unit) or has_unnamed_gzip(unit, path)):
            return unit.size
        if unit.format == MAPPED or FORMATS[unit.format].folder_marker or is_extract(unit, path):
            return None
        return unpacked(unit, path, self.folder).stat().st_size

    def read(self, unit: Unit, path: Path, span: Span | None = None, sample: bool = False) -> Iterator[Chunk]:
        if is_extract(unit, path):
            yield from read_extract(path, unit)
            return
        try:
            chunks = FORMATS[unit.format].read(self.input(unit, path, span, sample))
            yield from map(_with_unquoted_notes, chunks) if self.masked else chunks
        except UnreadableFile as error:
            if not self.masked:
                raise
            raise UnreadableFile(error.file, _unquoted(error.problem)) from None

    def read_whole(self, files: Sequence[tuple[Unit, Path]]) -> Iterator[tuple[int, Chunk]]:
        """The chunks of small files of one format, each with its file's place."""
        if self.masked or any(is_extract(*file) for file in files):
            return ((place, chunk) for place, file in enumerate(files) for chunk in self.read(*file))
        return FORMATS[files[0][0].format].read_small([self.input(unit, path) for unit, path in files])

    def sample(self, unit: Unit, path: Path) -> Sample:
        chunk = next(self.read(unit, path, sample=True))
        table = as_table(chunk.data[:SAMPLE_ROWS], chunk.records_kind, unit)
        return Sample(
            unit, with_path_values(table, unit), chunk.notes, (chunk.lines[:SAMPLE_ROWS] & LINE_MASK).tolist()
        )

    def digest(self, unit: Unit, path: Path) -> str:
        """Equal for units with the same rows, wherever in their files those lie."""
        if is_extract(unit, path) and (original := notes_of(path, unit).get(DIGEST_NOTE)):
            return original.decode()
        digest = hashlib.sha256()
        for chunk in self.read(unit, path):
            digest.update(repr([reject.raw for reject in chunk.rejects]).encode())
            for batch in as_table(chunk.data, chunk.records_kind, unit).combine_chunks().to_batches():
                digest.update(batch.schema.serialize())
                digest.update(batch.serialize())
        return digest.hexdigest()

    def member_names(self, unit: Unit, path: Path) -> list[str]:
        return sorted(zip_members(unit, path, self.folder), key=natural_order)

    def part_names(self, unit: Unit, path: Path) -> list[str]:
        return FORMATS[unit.format].parts(self.input(unit, path))

    def format_name(self, unit: Unit, path: Path) -> str:
        with self.input(unit, path).path.open("rb") as file:
            return format_by_magic(file.read(64)).name

    def declared_tables(self, unit: Unit, path: Path) -> list[dict[str, object]]:
        """As plain JSON, so that the answer can be cached."""
        return list(map(asdict, FORMATS[unit.format].declared(self.input(unit, path))))


def as_table(data: pa.Table | list[dict[str, object]], kind: Kind, unit: Unit) -> pa.Table:
    if isinstance(data, list):
        from lakegate.readers.records import limits_of, records_to_table

        with limits_of(unit.shown):
            data = records_to_table(data, kind)
    if data.num_columns > MAX_COLUMNS:
        raise UnreadableFile(unit.shown, f"it has more than {MAX_COLUMNS:,} columns, which is the limit. Split it.")
    return data


def with_path_values(table: pa.Table, unit: Unit) -> pa.Table:
    """Adds the values of the unit's path and of its parent as columns, where the file lacks them."""
    if unit.parent:
        parent = as_table([json.loads(unit.parent)], Kind.QUOTED, unit)
        for field in (field for field in parent.schema if field.name not in map(bare, table.column_names)):
            table = table.append_column(field, pa.repeat(parent[field.name][0], table.num_rows))
    for key, value in unit.path_values:
        if key.lower() not in (bare(header).lower() for header in table.column_names):
            cells = pa.repeat(pa.scalar(value or None, pa.string()), table.num_rows)
            table = table.append_column(Kind.CELLS.field(key, pa.string()), cells)
    return table


def withheld(reject: Reject) -> Reject:
    return Reject(
        reject.line, _unquoted(reject.reason), WITHHELD, reject.column, item=reject.item, wanted=reject.wanted
    )


def _unquoted(message: str) -> str:
    """Messages show a file's text only in quotes."""
    return _QUOTED.sub("(withheld)", message)


def _with_unquoted_notes(chunk: Chunk) -> Chunk:
    facts = {name: _unquoted(fact) for name, fact in chunk.notes.facts.items()}
    warnings = tuple(map(_unquoted, chunk.notes.warnings))
    return replace(chunk, notes=replace(chunk.notes, facts=facts, warnings=warnings))
