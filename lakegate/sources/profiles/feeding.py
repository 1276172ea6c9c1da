"""A contract's profile during a load: it maps each file once, and hands each table its rows as chunks."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from lakegate.errors import LakegateError, UnreadableFile
from lakegate.readers.chunks import Chunk, DeclaredTable, Reject
from lakegate.sources.profiles.corpus import matcher
from lakegate.sources.profiles.mapping import Item, MapResult, MapTask, map_files, read_piece
from lakegate.sources.profiles.pool import batched, run_in_order
from lakegate.sources.profiles.profile import Profile, ProfileCode, load_profile
from lakegate.sources.profiles.rows import ITEM, RECORD
from lakegate.sources.units import Unit


@dataclass(slots=True)
class _FileRows:
    tables: dict[str, list[tuple[Path, int, int]]] = field(default_factory=lambda: defaultdict(list))
    """Each table's rows, as slices of Arrow files."""
    rejects: tuple[Reject, ...] = ()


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
    def profile(self) -> Profile:
        return load_profile(self.code)

    @cached_property
    def declared(self) -> dict[str, DeclaredTable]:
        return self.profile.declared()

    @cached_property
    def _matchers(self) -> dict[str, re.Pattern[str]]:
        return {name: matcher(source) for name, source in self.profile.sources.items()}

    def sources_of(self, location: str) -> list[str]:
        return [name for name, pattern in self._matchers.items() if pattern.match(location)]

    def map(self, files: Sequence[tuple[Unit, Path]], folder: Path) -> None:
        """Maps each hashed copy, on all cores."""
        items = (
            (Item(source, unit.location, copy=str(copy), sha256=unit.sha256), unit.size)
            for unit, copy in files
            for source in self.sources_of(unit.location)
        )
        task = MapTask(self.code, self.declared, self._root, folder)
        with closing(run_in_order(map_files, (replace(task, items=batch) for batch in batched(items)))) as results:
            for done, result in results:
                self._keep(done.items, result)

    def _keep(self, items: Sequence[Item], result: MapResult) -> None:
        for mapped in result.files:
            if mapped.fault or mapped.unreadable:
                raise LakegateError(f"{mapped.fault or mapped.unreadable}\nNothing was loaded.")
        files = [self._files.setdefault((item.location, item.sha256), _FileRows()) for item in items]
        for file, mapped in zip(files, result.files, strict=True):
            file.rejects += mapped.rejects
        for table, path in result.pieces:
            runs = np.unique(read_piece(path)[ITEM].to_numpy(), return_index=True, return_counts=True)
            for item, start, length in zip(*(numbers.tolist() for numbers in runs), strict=True):
                files[item].tables[table].append((path, start, length))

    def tables_of(self, unit: Unit) -> list[str]:
        """Those that a mapped file feeds."""
        file = self._files[unit.location, unit.sha256]
        if file.rejects and not file.tables:
            first = file.rejects[0]
            raise UnreadableFile(unit.location, f"it gives no row, and line {first.line} is {first.reason}. Mend it.")
        return sorted(file.tables)

    def chunks(self, unit: Unit, copy: Path, folder: Path) -> Iterator[Chunk]:
        """A row's line is its position among the file's rows for that table, since one record can give many."""
        with self._lock:
            if (unit.location, unit.sha256) not in self._files:
                if not self.sources_of(unit.location):
                    raise UnreadableFile(unit.location, f"no source in {self.code.path} matches it now. Restore one.")
                self.map([(unit, copy)], folder)
        file, position = self._files[unit.location, unit.sha256], 1
        # A record that cannot be parsed belongs to no table, so the first one accounts for it.
        rejects = file.rejects if unit.part == min(file.tables, default=unit.part) else ()
        for path, start, length in file.tables.get(unit.part, ()):
            rows = self._piece(path).slice(start, length).drop_columns([ITEM, RECORD])
            yield Chunk(rows, np.arange(position, position + length), rejects)
            position, rejects = position + length, ()
        if position == 1:
            yield Chunk([], np.arange(0), rejects)
