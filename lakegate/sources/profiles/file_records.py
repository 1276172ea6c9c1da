"""Gives a profile's mappers the rows of a file as dicts, from the reader that a load would use."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import pyarrow as pa

from lakegate.contracts.names import unclaimed, with_bare_keys
from lakegate.errors import UnreadableFile
from lakegate.readers.chunks import Chunk, Reject
from lakegate.readers.formats import FORMATS, format_for
from lakegate.sources.archives import is_zip
from lakegate.sources.listing import not_data
from lakegate.sources.opening import Opener
from lakegate.sources.paths import split_name
from lakegate.sources.profiles.profile import Source
from lakegate.sources.units import Unit

_ROWS_AT_ONCE = 5_000


class FileRecord(dict[str, Any]):
    """A row's cells under the file's own headers."""

    __slots__ = ("line", "part")
    line: int
    part: str
    """Its sheet, its table in a database, or its file in a zip."""


def part_name(unit: Unit) -> str:
    return unit._replace(location="").shown[1:]


def units_in(whole: Unit, path: Path, source: Source, opener: Opener, warnings: list[str]) -> list[Unit]:
    """The members, sheets and tables of a file that its source asks for."""
    kind, units = source.file_format, [whole]
    if is_zip(whole.name):
        members = opener.member_names(whole, path)
        names, units = set(members), []
        for member in (whole._replace(member=name) for name in members if not not_data(name, names)):
            found = format_for(split_name(member.member)[1])
            if found and found.module_name == kind.module_name:
                units.append(member)
            else:
                warnings.append(f"{member.shown} is not mapped: its suffix is not one of {kind.name} files.")
        if not units:
            raise UnreadableFile(whole.shown, f"it holds no {kind.name} file. Correct the source {source.id}.")
    if not kind.has_parts:
        return units
    units = [unit._replace(part=part) for unit in units for part in opener.part_names(unit, path)]
    if kind.has_sheets and source.reader.range:  # which is the sheet's only table
        units = [unit for unit in units if ":" not in unit.part]
    wanted = source.files_and_part[1]
    chosen = [unit for unit in units if not wanted or _is_named(unit.part, wanted)]
    if wanted and not chosen:
        parts = ", ".join(unit.part for unit in units) or "none"
        raise UnreadableFile(whole.shown, f"it has no sheet or table {wanted!r}, only {parts}. Correct the glob.")
    return chosen


def _is_named(part: str, pattern: str) -> bool:
    """A sheet's name stands for its further tables too, which are `Sales:2` and so on."""
    names = (part.casefold(), part.casefold().partition(":")[0])
    return any(name == pattern.casefold() or fnmatchcase(name, pattern.casefold()) for name in names)


def records_of(chunk: Chunk, unit: Unit) -> Iterator[tuple[int, FileRecord] | Reject]:
    """The chunk's records with their lines, and its rejects between them."""
    rejects, part = sorted(chunk.rejects, key=lambda reject: -reject.line), part_name(unit)
    rows = chunk.data if isinstance(chunk.data, list) else _rows(chunk.table, unit)
    for line, cells in zip(chunk.lines.tolist(), rows, strict=True):
        while rejects and rejects[-1].line < line:
            yield rejects.pop()
        record = FileRecord(with_bare_keys(cells) if FORMATS[unit.format].rooted else cells)
        record.line, record.part = line, part
        yield line, record
    yield from reversed(rejects)


def _rows(table: pa.Table, unit: Unit) -> Iterator[dict[str, Any]]:
    keys = _distinct(table.column_names)
    for batch in table.to_batches(_ROWS_AT_ONCE):
        columns = [_values(column, key, unit) for key, column in zip(keys, batch.columns, strict=True)]
        rows = zip(*columns, strict=True) if columns else [()] * batch.num_rows
        yield from (dict(zip(keys, row, strict=True)) for row in rows)


def _distinct(headers: Sequence[str]) -> list[str]:
    """A repeated header is `name_2`, and an empty one is named by its position. Neither takes another's name."""
    taken, keys = set(headers), dict[str, None]()
    for position, header in enumerate(headers, 1):
        key = header if header and header not in keys else unclaimed(header or f"column_{position}", taken)
        taken.add(key)
        keys[key] = None
    return list(keys)


def _values(column: pa.Array, key: str, unit: Unit) -> list[Any]:
    """Python's times have no nanoseconds, so a value that has some is given as text."""
    with suppress(ValueError, OverflowError, KeyError):
        if getattr(column.type, "unit", None) == "ns" and not pa.types.is_duration(column.type):
            coarse = pa.time64("us") if pa.types.is_time(column.type) else pa.timestamp("us", column.type.tz)
            times, texts = column.cast(coarse, safe=False).to_pylist(), column.cast(pa.string()).to_pylist()
            counts = column.cast(pa.int64()).to_pylist()
            return [
                text if count and count % 1000 else time for time, text, count in zip(times, texts, counts, strict=True)
            ]
        return list(column.to_pylist(maps_as_pydicts="strict"))
    raise UnreadableFile(unit.shown, f"Python cannot hold a value of {key} ({column.type}). Load it without a profile.")
