"""What a mapping worker is given, and what it gives back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import pyarrow as pa

from lakegate.contracts.reader_settings import ReaderSettings
from lakegate.readers.chunks import DeclaredTable, Input, Reject, Span
from lakegate.sources.opening import Opener
from lakegate.sources.profiles.profile import ProfileCode, Source
from lakegate.sources.units import Unit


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

    @property
    def unchanged(self) -> bool:
        return bool(self.sha256) and self.sha256 == self.known_sha256

    def joined(self, later: "CorpusFile") -> "CorpusFile":
        """The result for this span of a file and the next together."""
        sums = {name: getattr(self, name) + getattr(later, name) for name in ("records", "skipped", "rows", "rejects")}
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

    def json_input(self, source: Source, file: CorpusFile) -> Input:
        unit = Unit(file.location, file.location, file.sha256, file.size, "json")
        return Opener(self.folder, ReaderSettings(records=source.records)).input(unit, Path(file.path), file.span)


@dataclass
class Mapped:
    files: list[CorpusFile] = field(default_factory=list)
    pieces: list[tuple[str, Path]] = field(default_factory=list)
    """Arrow files, each with rows of the named table. They may include rows of a file that proved unreadable."""
    fault: str = ""
    """A mapper's error in the file after the last of `files`. Nothing is mapped after it."""


def read_piece(path: Path) -> pa.Table:
    with pa.memory_map(str(path)) as file:
        return pa.ipc.open_file(file).read_all()
