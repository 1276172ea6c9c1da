"""Hands a unit to its reader."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol

import pyarrow as pa

from lakegate.contracts.reader_settings import ReaderSettings
from lakegate.errors import UnreadableFile
from lakegate.limits import MAX_COLUMNS
from lakegate.readers.chunks import SAMPLE_ROWS, Chunk, Input, Kind, Notes, Span
from lakegate.readers.formats import FORMATS, MAPPED
from lakegate.sources.archives import is_packed, unpacked
from lakegate.sources.extracts import is_extract, read_extract
from lakegate.sources.units import Unit
from lakegate.sources.withholding import unquoted_errors, with_unquoted_notes


class MappedRows(Protocol):
    def chunks(self, unit: Unit, path: Path, folder: Path) -> Iterator[Chunk]:
        """The rows that a profile's mappers give the unit's table."""


@dataclass(frozen=True)
class Sample:
    unit: Unit
    table: pa.Table
    notes: Notes


@dataclass(frozen=True)
class Opener:
    folder: Path
    """For unpacked copies."""
    settings: ReaderSettings
    known_columns: tuple[str, ...] = ()
    mappers: MappedRows | None = None
    masked: bool = False
    """The table has masked columns, so what readers say must not quote its files."""

    def input(self, unit: Unit, path: Path, span: Span | None = None, sample: bool = False) -> Input:
        stated = {"format": unit.format, "encoding": self.settings.encoding or unit.encoding or None}
        settings = self.settings.model_copy(update=stated)
        if unit.format == MAPPED:
            mapped = partial(self.mappers.chunks, unit, path, self.folder) if self.mappers else None
            return Input(unit.location, path, settings, unit.part, mapped=mapped)
        plain = unpacked(unit, path, self.folder)
        return Input(unit._replace(part="").shown, plain, settings, unit.part, span, self.known_columns, sample)

    def size(self, unit: Unit, path: Path) -> int | None:
        """How many bytes its reader is given, if that is one plain file."""
        if not is_packed(unit):
            return unit.size
        if unit.format == MAPPED or FORMATS[unit.format].folder_marker or is_extract(unit, path):
            return None
        return unpacked(unit, path, self.folder).stat().st_size

    def read(self, unit: Unit, path: Path, span: Span | None = None, sample: bool = False) -> Iterator[Chunk]:
        if is_extract(unit, path):
            yield from read_extract(path, unit)
            return
        with unquoted_errors() if self.masked else nullcontext():
            chunks = FORMATS[unit.format].read(self.input(unit, path, span, sample))
            yield from map(with_unquoted_notes, chunks) if self.masked else chunks

    def read_whole(self, files: Sequence[tuple[Unit, Path]]) -> Iterator[tuple[int, Chunk]]:
        """The chunks of small files of one format, each with its file's place."""
        if self.masked or any(is_extract(*file) for file in files):
            return ((place, chunk) for place, file in enumerate(files) for chunk in self.read(*file))
        return FORMATS[files[0][0].format].read_small([self.input(unit, path) for unit, path in files])

    def sample(self, unit: Unit, path: Path) -> Sample:
        chunk = next(self.read(unit, path, sample=True))
        table = as_table(chunk.data[:SAMPLE_ROWS], chunk.records_kind, unit)
        return Sample(unit, with_path_values(table, unit), chunk.notes)

    def digest(self, unit: Unit, path: Path) -> str:
        """Equal for units with the same rows, wherever in their files those lie."""
        digest = hashlib.sha256()
        for chunk in self.read(unit, path):
            digest.update(repr([reject.raw for reject in chunk.rejects]).encode())
            for batch in as_table(chunk.data, chunk.records_kind, unit).combine_chunks().to_batches():
                digest.update(batch.schema.serialize())
                digest.update(batch.serialize())
        return digest.hexdigest()


def as_table(data: pa.Table | list[dict[str, object]], kind: Kind, unit: Unit) -> pa.Table:
    if isinstance(data, list):
        from lakegate.readers.records import limits_of, records_to_table

        with limits_of(unit.shown):
            data = records_to_table(data, kind)
    if data.num_columns > MAX_COLUMNS:
        raise UnreadableFile(unit.shown, f"it has more than {MAX_COLUMNS:,} columns, which is the limit. Split it.")
    return data


def with_path_values(table: pa.Table, unit: Unit) -> pa.Table:
    """Adds the unit's `key=value` folders as columns, where the file does not have them itself."""
    for key, value in unit.values:
        if key.lower() not in map(str.lower, table.column_names):
            cells = pa.repeat(pa.scalar(value or None, pa.string()), table.num_rows)
            table = table.append_column(Kind.CELLS.field(key, pa.string()), cells)
    return table
