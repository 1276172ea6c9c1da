"""Narrows a planned load to the first rows of its files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from lakegate.gates.results import counted
from lakegate.load.drafting import spread
from lakegate.load.table_load import TableLoad
from lakegate.readers.chunks import SAMPLE_ROWS, Chunk, Span
from lakegate.sources.opening import Opener
from lakegate.sources.units import Unit

_MOST_FILES = 200
_LEAST_ROWS_A_FILE = 500
_LARGE_BYTES = 32 * 2**20
_UNSPLIT_BYTES = 2**20


@dataclass(frozen=True)
class FirstRows(Opener):
    limit: int = SAMPLE_ROWS
    files: int = 1
    """How many the table has, read or not."""
    cut: set[Unit] = field(default_factory=set, compare=False)

    @property
    def keeps_state(self) -> bool:
        return True

    def read(self, unit: Unit, path: Path, span: Span | None = None, sample: bool = False) -> Iterator[Chunk]:
        wanted = self.limit
        for chunk in super().read(unit, path, sample=True):
            if len(chunk.lines) < wanted:
                wanted -= len(chunk.lines)
                yield chunk
                continue
            self.cut.add(unit)
            rejects = tuple(reject for reject in chunk.rejects if reject.line <= chunk.lines[wanted - 1])
            yield replace(chunk, data=chunk.data[:wanted], lines=chunk.lines[:wanted], rejects=rejects)
            return

    def read_whole(self, files: Sequence[tuple[Unit, Path]]) -> Iterator[tuple[int, Chunk]]:
        return ((place, chunk) for place, file in enumerate(files) for chunk in self.read(*file))


def narrowed(load: TableLoad) -> TableLoad:
    """Of many files it takes some from first to last, since a source changes over time."""
    reads = load.reads
    taken = spread(reads, _MOST_FILES)
    # Staging would split a unit that it knows to be large.
    steps = [replace(step, unit=step.unit._replace(size=min(step.unit.size, _UNSPLIT_BYTES))) for step in taken]
    large = sum(step.unit.size for step in taken) >= _LARGE_BYTES
    limit = max(SAMPLE_ROWS // len(taken), _LEAST_ROWS_A_FILE) if large else SAMPLE_ROWS
    return replace(load, steps=steps, opener=FirstRows(**vars(load.opener), limit=limit, files=len(reads)))


def extent(load: TableLoad) -> str | None:
    """Which rows were read, if not all."""
    opener, read = load.opener, len(load.reads)
    if not isinstance(opener, FirstRows) or not (opener.cut or read < opener.files):
        return None
    rows = f"the first {opener.limit:,} rows"
    if opener.files == 1:
        return rows
    files = counted(opener.files, "file") if read == opener.files else f"{read:,} of {opener.files:,} files"
    return f"{rows} of each of {files}" if opener.cut else files
