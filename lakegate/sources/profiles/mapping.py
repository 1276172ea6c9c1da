"""One worker's share of mapping: some files in, each table's rows out as Arrow files."""

import hashlib
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, AnyStr, NamedTuple

import pyarrow as pa

from lakegate.contracts.reader_settings import ReaderSettings
from lakegate.contracts.types import parse_type
from lakegate.errors import UnreadableFile
from lakegate.readers.chunks import DeclaredTable, Input, Reject, Span
from lakegate.readers.json import lines as json_lines
from lakegate.readers.json import reader as json
from lakegate.readers.xml.reader import parse_document
from lakegate.sources.bronze import copy_hashing
from lakegate.sources.opening import Opener
from lakegate.sources.profiles.profile import ProfileCode, Source, load_profile
from lakegate.sources.profiles.rows import BadRow, TableRows
from lakegate.sources.units import Unit

_ROWS_IN_MEMORY = 50_000


class Item(NamedTuple):
    """A file for one source's mapper."""

    source: str
    location: str
    known: str = ""
    """With this hash it need not be mapped."""
    copy: str = ""
    """A private copy, if the file is hashed already."""
    sha256: str = ""
    span: Span | None = None

    @property
    def continues(self) -> bool:
        """It is a later stretch of the file before it."""
        return self.span is not None and self.span.start > 0


class Mapped(NamedTuple):
    sha256: str = ""
    unchanged: bool = False
    records: int = 0
    skipped: int = 0
    rows: int = 0
    rejects: tuple[Reject, ...] = ()
    """Records that could not be parsed."""
    complete: bool = True
    unreadable: str = ""
    fault: str = ""
    """A mapper's error, which ends the task."""


@dataclass(frozen=True)
class MapTask:
    code: ProfileCode
    tables: Mapping[str, DeclaredTable]
    root: Path
    folder: Path
    items: tuple[Item, ...] = ()
    limit: int | None = None
    """On the records of all items together."""


@dataclass
class MapResult:
    files: list[Mapped] = field(default_factory=list)
    """One for each item, as far as the task came. The rows of one that failed may be among the pieces."""
    pieces: list[tuple[str, Path]] = field(default_factory=list)
    """Arrow files, each with rows of the named table."""


def map_files(task: MapTask) -> MapResult:
    with redirect_stdout(sys.stderr):  # a mapper's prints are no result
        return _Mapping(task).run()


def write_piece(rows: pa.Table, folder: Path) -> Path:
    path = folder / f"{uuid.uuid4().hex}.arrow"
    with pa.ipc.new_file(str(path), rows.schema) as writer:
        writer.write_table(rows)
    return path


def read_piece(path: Path) -> pa.Table:
    with pa.memory_map(str(path)) as file:
        return pa.ipc.open_file(file).read_all()


def input_for(source: Source, location: str, copy: Path, sha256: str, folder: Path, span: Span | None = None) -> Input:
    unit = Unit(location, location, sha256, 0, "json")
    return Opener(folder, ReaderSettings(records=source.records)).input(unit, copy, span)


class _Fault(Exception):
    pass


class _Mapping:
    def __init__(self, task: MapTask) -> None:
        self._task, self._profile = task, load_profile(task.code)
        self._result = MapResult()
        self._waiting: dict[str, TableRows] = {}
        self._rows_waiting = 0
        self._allowance = sys.maxsize if task.limit is None else task.limit

    def run(self) -> MapResult:
        files = self._result.files
        try:
            for number, item in enumerate(self._task.items):
                if not self._allowance or (files and files[-1].fault):
                    break
                files.append(self._file(number, item))
            self._flush()
        except BadRow as bad:
            # The rows waiting with it are lost, so the files before it are mapped again without it.
            before = map_files(replace(self._task, items=self._task.items[: bad.item]))
            before.files.append(Mapped(fault=self._blame(self._task.items[bad.item], bad.record, str(bad))))
            return before
        return self._result

    def _file(self, number: int, item: Item) -> Mapped:
        source, path = self._profile.sources[item.source], self._task.root / item.location
        try:
            if source.format == "xml_dir":
                content = _readable(item, lambda: _content(item.copy or f"{self._task.root}/{item.location}"))
                sha256 = item.sha256 or hashlib.sha256(content).hexdigest()
                if sha256 == item.known:
                    return Mapped(sha256, unchanged=True)
                return self._map(number, item, path, sha256, [(1, parse_document(item.location, content))])
            return self._json_file(number, item, source, path)
        except UnreadableFile as error:
            return Mapped(unreadable=str(error))
        except _Fault as fault:
            return Mapped(fault=str(fault))

    def _json_file(self, number: int, item: Item, source: Source, path: Path) -> Mapped:
        copy = Path(item.copy or self._task.folder / uuid.uuid4().hex)
        try:
            sha256 = item.sha256 or _readable(item, lambda: copy_hashing(path, copy))
            if sha256 == item.known:
                return Mapped(sha256, unchanged=True)
            opened = input_for(source, item.location, copy, sha256, self._task.folder, item.span)
            records: Iterator[Any] = json_lines.values(opened) if source.format == "jsonl" else json.values(opened)
            empty = source.format == "jsonl" and not opened.path.stat().st_size
            return self._map(number, item, path, sha256, () if empty else records)
        finally:
            if not item.copy:
                copy.unlink(missing_ok=True)

    def _map(self, number: int, item: Item, path: Path, sha256: str, records: Iterable[Any]) -> Mapped:
        mapper, rejects = self._profile.mappers[item.source], list[Reject]()
        read = skipped = rows = 0
        for record in records:
            if not self._allowance:
                return Mapped(sha256, False, read, skipped, rows, tuple(rejects), complete=False)
            self._allowance -= 1
            read += 1
            if isinstance(record, Reject):
                rejects.append(record)
                continue
            try:
                given = self._collect(number, record[0], mapper(record[1], path))
            except (Exception, SystemExit) as error:
                raise _Fault(self._blame(item, record[0], self._task.code.describe(error))) from None
            rows += given
            skipped += not given
            self._rows_waiting += given
            if self._rows_waiting >= _ROWS_IN_MEMORY:
                self._flush()
        return Mapped(sha256, False, read, skipped, rows, tuple(rejects))

    def _collect(self, number: int, record: int, tables: Any) -> int:
        if tables is None:
            return 0
        if not isinstance(tables, dict):
            raise TypeError(f"it returned a {type(tables).__name__}, not {{table: [row, ...]}}")
        total = 0
        for table, rows in tables.items():
            if isinstance(rows, dict | str):
                raise TypeError(f"the rows of {table} are a {type(rows).__name__}, not a list of dicts")
            if rows := list(rows or ()):
                waiting = self._waiting.get(table) or self._begin(table)
                waiting.rows += rows
                waiting.origins.append((number, record, len(rows)))
                total += len(rows)
        return total

    def _begin(self, table: Any) -> TableRows:
        if not isinstance(table, str) or not table or table.lower().startswith("_ingest"):
            raise ValueError(f"{table!r} cannot name a table")
        columns = self._task.tables[table].columns if table in self._task.tables else ()
        self._waiting[table] = TableRows({column.name: parse_type(column.type or "string") for column in columns})
        return self._waiting[table]

    def _flush(self) -> None:
        for table, rows in self._waiting.items():
            self._result.pieces.append((table, write_piece(rows.to_table(), self._task.folder)))
        self._waiting, self._rows_waiting = {}, 0

    def _blame(self, item: Item, record: int, problem: str) -> str:
        source = self._profile.sources[item.source]
        place = f"line {record}" if source.format == "jsonl" else f"record {record}"
        return f"{item.location}, {place}: the mapper {source.mapper} failed: {problem}. Correct the profile."


def _content(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123 - for small files, a Path and a buffer double the time
        return file.read()


def _readable(item: Item, read: Callable[[], AnyStr]) -> AnyStr:
    try:
        return read()
    except OSError as error:
        if error.filename is None:  # not the file's fault, but a full disk's
            raise
        raise UnreadableFile(item.location, f"cannot be read ({error.strerror}). Check that it is readable.") from None
