"""A contract's profile during a load: it maps each file once, and hands each table its rows as chunks."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lakegate.errors import LakegateError, UnreadableFile
from lakegate.readers.chunks import LINE_BITS, Chunk, Notes, Reject
from lakegate.readers.passed_over import NO_ROW, skipped_lines
from lakegate.sources.profiles.mapping import CorpusFile, MapJob, read_piece, within
from lakegate.sources.profiles.pool import map_corpus
from lakegate.sources.profiles.profile import MappingProfile, ProfileCode, claim, load_profile
from lakegate.sources.profiles.rows import FILE_NUMBER, PART, RECORD
from lakegate.sources.units import Unit


@dataclass(slots=True)
class _FileRows:
    tables: dict[str, list[tuple[Path, int, int]]] = field(default_factory=lambda: defaultdict(list))
    """Each table's rows, as slices of Arrow files."""
    rejects: tuple[Reject, ...] = ()
    skipped: list[tuple[int, str, str]] = field(default_factory=list)
    warnings: tuple[str, ...] = ()
    as_parsed: bool = False


class Mappers:
    def __init__(self, code: ProfileCode, root: Path) -> None:
        self.code, self._root = code, root
        self._files: dict[tuple[str, str], _FileRows] = {}
        self._lock = Lock()
        self._piece = lru_cache(maxsize=64)(read_piece)

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker on another machine maps its files itself."""
        return Mappers, (self.code, self._root)

    @cached_property
    def profile(self) -> MappingProfile:
        return load_profile(self.code)

    def map(self, copies: Iterable[tuple[Unit, Path]], folder: Path) -> None:
        """Maps each hashed copy, on all cores."""
        given = {unit.location: (str(copy), unit.size, unit.sha256) for unit, copy in copies}
        claimed = claim(self.profile.sources.values(), given)
        files = [CorpusFile(n, source, location, *given[location]) for n, (source, location) in enumerate(claimed)]
        with closing(map_corpus(MapJob(self.code, self.profile.declared, self._root, folder), files)) as results:
            for mapped in results:
                if problem := next((file.unreadable for file in mapped.files if file.unreadable), mapped.fault):
                    raise LakegateError(f"{problem}\nNothing was loaded.")
                kept = {f.number: self._files.setdefault((f.location, f.sha256), _FileRows()) for f in mapped.files}
                for file in mapped.files:
                    rows = kept[file.number]
                    rows.rejects += tuple(reject for _, reject in file.rejects)
                    # Without their text, which the mapper may have been written to keep out of the tables.
                    rows.skipped += [(line, within(part, NO_ROW), "") for part, line in file.rowless]
                    rows.skipped += file.skipped_lines
                    rows.warnings += tuple(warning.removeprefix(f"{file.location}: ") for warning in file.warnings)
                    rows.as_parsed |= self.profile.sources[file.source].as_parsed
                for table, path in mapped.pieces:
                    runs = np.unique(read_piece(path)[FILE_NUMBER].to_numpy(), return_index=True, return_counts=True)
                    for number, start, length in zip(*(numbers.tolist() for numbers in runs), strict=True):
                        kept[number].tables[table].append((path, start, length))

    def tables_of(self, unit: Unit) -> list[str]:
        """The tables that a mapped file feeds."""
        file = self._files[unit.location, unit.sha256]
        if file.rejects and not file.tables:
            first = file.rejects[0]
            raise UnreadableFile(unit.location, f"it gives no row, and line {first.line} is {first.reason}. Mend it.")
        return sorted(file.tables)

    @property
    def gives_items(self) -> bool:
        """Whether some rows have their record's line and an item. Those of parsed values have a position instead."""
        return not all(source.as_parsed for source in self.profile.sources.values())

    def chunks(self, unit: Unit, copy: Path, folder: Path) -> Iterator[Chunk]:
        with self._lock:
            if (unit.location, unit.sha256) not in self._files:
                self.map([(unit, copy)], folder)
        if (unit.location, unit.sha256) not in self._files:
            raise UnreadableFile(unit.location, f"no source in {self.code.path} matches it now. Restore one.")
        file, chunk = self._files[unit.location, unit.sha256], Chunk([], np.arange(0))
        # A line that gives no row belongs to no table, so the first one accounts for it.
        if unit.part == min(file.tables, default=unit.part):
            notes = Notes(warnings=tuple(dict.fromkeys(file.warnings)))
            chunk = replace(chunk, rejects=file.rejects, notes=notes, skipped=skipped_lines(file.skipped))
        if not (slices := file.tables.get(unit.part)):
            yield chunk
            return
        pieces = [self._piece(path).slice(start, length) for path, start, length in slices]
        lines = np.concatenate([piece[RECORD].to_numpy() for piece in pieces], dtype=np.int64)
        lines = np.arange(len(lines)) + 1 if file.as_parsed else _row_ids(lines)
        for piece in pieces:
            rows = piece.select([name for name in piece.column_names if name not in (FILE_NUMBER, RECORD, PART)])
            yield replace(chunk, data=rows, lines=lines[: len(rows)])
            chunk, lines = replace(chunk, rejects=(), skipped=None), lines[len(rows) :]


def _row_ids(lines: NDArray[np.int64]) -> NDArray[np.int64]:
    """Rows with one line number, from one record or from several sheets, are its items from 1."""
    order, items = np.argsort(lines, kind="stable"), np.empty_like(lines)
    items[order] = np.arange(len(lines)) - lines[order].searchsorted(lines[order]) + 1
    return lines | items << LINE_BITS
