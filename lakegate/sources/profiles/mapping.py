"""One worker's share of mapping: it hashes and parses some files, and writes each table's rows as Arrow files."""

import hashlib
import sys
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, field, replace
from itertools import repeat
from pathlib import Path
from typing import Any

import pyarrow as pa

from lakegate.errors import UnreadableFile
from lakegate.readers.chunks import DeclaredTable, Reject, Span
from lakegate.readers.journals import JOURNAL_SUFFIXES, may_have_journal, require_unlocked
from lakegate.readers.json.values import numbered
from lakegate.readers.xml.reader import parse_document
from lakegate.sources.opening import Opener
from lakegate.sources.profiles.file_records import part_name, records_of, units_in
from lakegate.sources.profiles.profile import ProfileCode, Source, load_profile
from lakegate.sources.profiles.rows import MapperFault, TableRows
from lakegate.sources.receiving import copy_hashing
from lakegate.sources.units import Unit

_ROWS_IN_MEMORY = 50_000
_SUMMED = ("records", "skipped", "rows", "rejects", "skipped_lines", "rowless", "warnings")


@dataclass
class CorpusFile:
    """A file for one source's mapper. The worker fills in the fields from `complete` on."""

    number: int
    """Chosen by the caller, and put on each of the file's rows."""
    source: str
    location: str
    path: str
    size: int
    sha256: str = ""
    """The worker hashes the file, unless this is given. `path` must then be a private copy."""
    known_sha256: str | None = None
    """A file with this hash is not mapped."""
    span: Span | None = None
    complete: bool = True
    unreadable: str = ""
    records: int = 0
    skipped: int = 0
    rows: int = 0
    rejects: list[tuple[str | None, Reject]] = field(default_factory=list)
    """Each with its table, or with None if the record could not be parsed."""
    skipped_lines: list[tuple[int, str, str]] = field(default_factory=list)
    """The number, kind and text of each line that is neither header nor record."""
    rowless: list[tuple[str, int]] = field(default_factory=list)
    """The part and line of each record that the mapper skipped, unless its source is read as parsed."""
    warnings: list[str] = field(default_factory=list)

    @property
    def unchanged(self) -> bool:
        return bool(self.sha256) and self.sha256 == self.known_sha256

    def joined(self, later: "CorpusFile") -> "CorpusFile":
        """The result for this span of a file and the next together."""
        sums = {name: getattr(self, name) + getattr(later, name) for name in _SUMMED}
        return replace(self, **sums, unreadable=self.unreadable or later.unreadable)


@dataclass(frozen=True)
class MapJob:
    code: ProfileCode
    tables: Mapping[str, DeclaredTable]
    root: Path
    folder: Path
    """For copies of files and for mapped rows."""
    limit: int | None = None
    """The most records to read of each source."""
    finish: Callable[[pa.Table, DeclaredTable, Mapping[int, CorpusFile]], pa.Table] | None = None
    """Further work that a worker does on a table's rows before it writes them."""

    def opening(self, source: Source, file: CorpusFile) -> tuple[Opener, Unit]:
        opener = Opener(self.folder, source.reader).with_settings({"records": source.records or source.reader.records})
        return opener, Unit(file.location, file.location, file.sha256, file.size, source.file_format.name)


@dataclass
class Mapped:
    files: list[CorpusFile] = field(default_factory=list)
    pieces: list[tuple[str, Path]] = field(default_factory=list)
    """Arrow files, each with rows of the named table. They may include rows of a file that proved unreadable."""
    fault: str = ""
    """A mapper's error in the file after the last of `files`. Nothing is mapped after it."""


def within(part: str, reason: str) -> str:
    """Lines are counted in each sheet, table or member, so the reason for leaving one out says in which."""
    return f"{reason} (in {part})" if part else reason


def read_piece(path: Path) -> pa.Table:
    with pa.memory_map(str(path)) as file:
        return pa.ipc.open_file(file).read_all()


def map_files(job: MapJob, files: Sequence[CorpusFile]) -> Mapped:
    try:
        with redirect_stdout(sys.stderr):  # a mapper's prints must not mix with --json
            return _Worker(job).run(files)
    except MapperFault as fault:
        place = [file.number for file in files].index(fault.file)
        source = load_profile(job.code).sources[files[place].source]
        counted = "line" if source.file_format.line_based or source.file_format.has_header else "record"
        where = ", ".join(filter(None, (files[place].location, fault.part, f"{counted} {fault.record}")))
        # The earlier files' rows were collected together with the faulty one's, so they are mapped again without it.
        earlier = map_files(job, files[:place])
        earlier.fault = earlier.fault or f"{where}: the mapper {source.mapper} failed: {fault}. Correct the profile."
        return earlier


def _require_whole(file: CorpusFile) -> None:
    """An index hashes and reads one plain file, where a load would gather what belongs to it."""
    path, load = Path(file.path).resolve(), "`lakegate load --profile`, and export that dataset"
    if path.with_suffix("").is_dir() and not path.exists():
        raise UnreadableFile(file.location, f"it is a folder, which an index cannot read. Use {load}.")
    if path.is_file() and may_have_journal(path):
        if any(one.exists() and one.stat().st_size for one in (Path(f"{path}{end}") for end in JOURNAL_SUFFIXES)):
            raise UnreadableFile(
                file.location, f"it has an open journal. Close the program that has it, or use {load}."
            )
        require_unlocked(path, file.location)


class _Worker:
    def __init__(self, job: MapJob) -> None:
        self._job, self._profile = job, load_profile(job.code)
        self._files: dict[int, CorpusFile] = {}
        self._pieces: list[tuple[str, Path]] = []
        self._waiting: dict[str, TableRows] = {}
        self._rows_waiting = 0
        self._allowance = job.limit or sys.maxsize

    def run(self, files: Sequence[CorpusFile]) -> Mapped:
        for given in files:
            if not self._allowance:
                break
            file = self._files[given.number] = CorpusFile(**vars(given))  # a copy, since it may be mapped again
            file.rejects, file.skipped_lines, file.rowless, file.warnings = [], [], [], []
            try:
                self._map(file)
            except UnreadableFile as error:
                file.unreadable = str(error)
            except OSError as error:
                if error.filename != given.path:  # a full disk is not the file's fault
                    raise
                file.unreadable = f"{file.location}: cannot be read ({error.strerror}). Check that it is readable."
        self._flush()
        return Mapped(list(self._files.values()), self._pieces)

    def _records(self, file: CorpusFile) -> Iterator[tuple[str, Any]]:
        """Hashes the file and, if it has changed, parses the very bytes that were hashed. Each record has its part."""
        source = self._profile.sources[file.source]
        if source.record_per_file:
            with open(file.path, "rb", buffering=0) as opened:  # noqa: PTH123 - a Path and a buffer double the time
                content = opened.read()
            file.sha256 = file.sha256 or hashlib.sha256(content).hexdigest()
            if not file.unchanged:
                yield "", (1, parse_document(file.location, content))
            return
        copy = self._job.folder / uuid.uuid4().hex
        try:
            if not file.sha256:
                if not source.as_parsed:
                    _require_whole(file)
                file.sha256, file.path = copy_hashing(Path(file.path), copy), str(copy)
            if not file.unchanged:
                yield from self._parsed(source, file) if source.as_parsed else self._read(source, file)
        finally:
            copy.unlink(missing_ok=True)

    def _parsed(self, source: Source, file: CorpusFile) -> Iterator[tuple[str, Any]]:
        opener, unit = self._job.opening(source, file)
        text = replace(opener.input(unit, Path(file.path), file.span), as_parsed=True)
        if text.path.stat().st_size or not source.file_format.line_based:
            yield from zip(repeat(""), numbered(source.file_format.read(text)))

    def _read(self, source: Source, file: CorpusFile) -> Iterator[tuple[str, Any]]:
        (opener, whole), path = self._job.opening(source, file), Path(file.path)
        for unit in units_in(whole, path, source, opener, file.warnings):
            part = part_name(unit)
            for chunk in opener.read(unit, path, file.span):
                lines = zip(*chunk.skipped.to_pydict().values(), strict=True) if chunk.skipped else ()
                file.skipped_lines += [(line, within(part, kind), raw) for line, kind, raw in lines]
                file.warnings += [f"{unit.shown}: {warning}" for warning in chunk.notes.warnings]
                yield from zip(repeat(part), records_of(chunk, unit))

    def _map(self, file: CorpusFile) -> None:
        mapper, path = self._profile.mappers[file.source], None
        as_parsed = self._profile.sources[file.source].as_parsed
        for part, record in self._records(file):
            if not self._allowance:
                file.complete = False
                return
            self._allowance -= 1
            file.records += 1
            if isinstance(record, Reject):
                file.rejects.append((None, replace(record, reason=within(part, record.reason))))
                continue
            path = path or self._job.root / file.location
            try:
                rows = self._collect(file.number, part, record[0], mapper(record[1], path))
            except (Exception, SystemExit) as error:
                raise MapperFault(file.number, part, record[0], self._job.code.describe(error)) from None
            file.rows += rows
            file.skipped += not rows
            if not (rows or as_parsed):
                file.rowless.append((part, record[0]))
            self._rows_waiting += rows
            if self._rows_waiting >= _ROWS_IN_MEMORY:
                self._flush()

    def _collect(self, file: int, part: str, record: int, tables: Any) -> int:
        if not isinstance(tables, dict | None):
            raise TypeError(f"it returned a {type(tables).__name__}, not {{table: [row, ...]}}")
        total = 0
        for table, rows in (tables or {}).items():
            if isinstance(rows, dict | str):
                raise TypeError(f"the rows of {table} are a {type(rows).__name__}, not a list of dicts")
            if rows := list(rows or ()):
                waiting = self._waiting.get(table) or self._begin(table)
                waiting.rows += rows
                waiting.origins.append((file, record, len(rows)))
                waiting.parts.append(part)
                total += len(rows)
        return total

    def _begin(self, table: Any) -> TableRows:
        if not isinstance(table, str) or not table or table.lower().startswith("_ingest"):
            raise ValueError(f"{table!r} cannot name a table")
        return self._waiting.setdefault(table, TableRows(self._job.tables.get(table) or DeclaredTable(table, ())))

    def _flush(self) -> None:
        for table, waiting in self._waiting.items():
            rows, path = waiting.to_table(), self._job.folder / f"{uuid.uuid4().hex}.arrow"
            if self._job.finish:
                rows = self._job.finish(rows, waiting.declared, self._files)
            with pa.ipc.new_file(str(path), rows.schema) as writer:
                writer.write_table(rows)
            self._pieces.append((table, path))
        self._waiting, self._rows_waiting = {}, 0
