"""What readers are given and what they give back.

A reader module has `read(source: Input) -> Iterator[Chunk]`. It yields at least one chunk, even for a file with no
rows, and raises `UnreadableFile` for a file that cannot be read as a whole. It may also have:

- `parts(source) -> list[str]`, where a file holds several tables (sheets, database tables); each is then read
  with `Input.part` set.
- `split(source, size) -> list[Span]`, where a large file can be read in independent spans of about `size`
  bytes; each is then read with `Input.span` set, perhaps in another process. One span is always a right answer.
- `read_small(sources) -> Iterator[tuple[int, Chunk]]`, where small files are quicker to read together. It gives the
  same chunks as `read`, each with its source's place, and may hold all the files in memory.
- `byte_ranges(path, span)`, where a span needs other bytes of the file than those from its start to its end.
- `declared(source) -> list[DeclaredTable]`, where a file without rows declares tables.
- `envelope_fields(source) -> Fields`, where a page of an API can say around its records how to go on.
- `shared_files(folder, exists)`, where a table is a folder and needs files from outside it.
"""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from itertools import chain, groupby, repeat
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lakegate.contracts.reader_settings import ReaderSettings
from lakegate.cores import in_batches

CHUNK_BYTES = 8 * 2**20
"""Roughly how much of a file one chunk holds."""
SAMPLE_ROWS = 10_000
LINE_BITS = 40
LINE_MASK = 2**LINE_BITS - 1
"""A row's id is its line, and in the bits above these its item, where a line makes several rows."""
_KIND, _LABELS = b"lakegate.kind", b"lakegate.labels"


class Kind(Enum):
    """How far a column's values may be read as something other than their Arrow type."""

    TYPED = b"typed"
    """The file states the type. Strings stay strings."""
    CELLS = b"cells"
    """Untyped text, as in a CSV. Empty cells are null; the type is worked out from the values."""
    QUOTED = b"quoted"
    """Strings of a format with no dates of its own (JSON, SQLite): they may be ISO dates, never numbers."""
    MARKUP = b"markup"
    """From XML: text is as in CELLS; a lone value may be a list of one, and bare text a struct's `text` field."""

    @classmethod
    def of(cls, column: pa.Field) -> "Kind":
        return cls((column.metadata or {}).get(_KIND, b"typed"))

    def field(self, header: str, dtype: pa.DataType) -> pa.Field:
        return pa.field(header, dtype, metadata={_KIND: self.value})


def labels_of(column: pa.Field) -> tuple[str, ...]:
    """Its label in each row of a header of several rows."""
    return tuple(json.loads((column.metadata or {}).get(_LABELS, b"[]")))


@dataclass(frozen=True)
class DeclaredColumn:
    name: str
    type: str | None
    """Spelled as in a contract; None where the declaration has no type that we know."""
    required: bool = False
    description: str | None = None


def missing_comment(header: str) -> str:
    """Describes, and so marks, the column that a reader makes of the codes for another column's missing values."""
    return f"The code that says why {header} is missing."


@dataclass(frozen=True)
class DeclaredTable:
    """What a person wrote in a CREATE TABLE statement."""

    name: str
    columns: tuple[DeclaredColumn, ...]
    key: tuple[str, ...] = ()
    description: str | None = None


@dataclass(frozen=True)
class Span:
    """A range of a file that starts and ends between records."""

    start: int
    end: int
    first_line: int
    context: Any = None
    """What `split` learned that `read` needs, such as the dialect. It must pickle."""


@dataclass(frozen=True)
class Input:
    name: str
    """The file as messages name it."""
    path: Path
    """A local, uncompressed copy that does not change. Its own name means nothing."""
    settings: ReaderSettings = field(default_factory=ReaderSettings)
    part: str = ""
    span: Span | None = None
    known_columns: tuple[str, ...] = ()
    """The folded headers that a contract or `.sql` expects, in order; they settle whether there is a header."""
    sample: bool = False
    """Only the first SAMPLE_ROWS rows are wanted, so reading far ahead is wasted."""
    as_parsed: bool = False
    """For a profile's mappers: JSON values are wanted as they were parsed, even those that are no objects."""
    mapped: "Callable[[], Iterator[Chunk]] | None" = None
    """For a file that a profile maps: the rows that it gives the table `part`."""
    known_comments: tuple[str, ...] = ()
    """The descriptions of the table's columns, which have the labels and units of a header of several rows."""


@dataclass(frozen=True)
class Reject:
    line: int
    reason: str
    raw: str
    column: str | None = None
    cell: str | None = None
    item: int = 0
    """Which of its line's rows it is, where a line makes several."""
    wanted: str = ""
    """What its cell should be, in plain words."""

    @classmethod
    def of_row(cls, row_id: int, reason: str, raw: str) -> "Reject":
        return cls(row_id & LINE_MASK, reason, raw, item=row_id >> LINE_BITS)


@dataclass(frozen=True)
class Notes:
    """How a file was understood."""

    facts: Mapping[str, str] = field(default_factory=dict)
    """For the plan and `inspect`, such as {"separator": "semicolon"}."""
    warnings: tuple[str, ...] = ()
    declared: DeclaredTable | None = None
    """From the file's own schema: keys, NOT NULL, comments, and types where they are more than guesses."""
    header_rows: int = 0
    """Of delimited text or a sheet."""
    corner: tuple[int, int] = (0, 0)
    """In a sheet: the last row above the records, from 1, and the table's first column, from 0."""


@dataclass(frozen=True)
class Chunk:
    data: pa.Table | list[dict[str, Any]]
    """Columns under their original headers (which may repeat or be empty), or records still to become columns.

    Records are for formats that must be parsed into Python objects anyway: the records of many small files are then
    turned into columns at once. Chunks of one file may differ in columns and types.
    """
    lines: NDArray[np.int64]
    """For each row, from 1 and rising: the line it starts on, its row in a sheet, or else its position.

    A mapper can make several rows of a line, so its chunks have row ids here.
    """
    rejects: tuple[Reject, ...] = ()
    notes: Notes = field(default_factory=Notes)
    records_kind: Kind = Kind.QUOTED
    """The kind of the columns that records become."""
    raw: Callable[[int], str] | None = None
    """The source text of the row that starts on a line, for rows that a declared type rejects later."""
    raws: Callable[[NDArray[np.int64]], pa.Array] | None = None
    """The same for many lines at once, where that is quicker."""
    skipped: pa.Table | None = None
    """The lines that are neither header nor record, as `passed_over.skipped_lines` gives them."""

    @property
    def table(self) -> pa.Table:
        """The data, of a chunk that is known to hold columns."""
        return self.data

    def labelled(self, labels: Sequence[Sequence[str]]) -> "Chunk":
        """With each column's labels, if the header has several rows."""
        if not labels:
            return self
        fields = [
            column.with_metadata({**column.metadata, _LABELS: json.dumps(own)})
            for column, own in zip(self.table.schema, chain(labels, repeat(())), strict=False)
        ]
        return replace(self, data=pa.table(self.table.columns, schema=pa.schema(fields)))

    def rejecting(self, reasons: Mapping[int, str], raw: Callable[[int], str]) -> "Chunk":
        """With rejects in place of the rows on these lines. `raw` gives a line's text."""
        if not reasons:
            return self
        rejects = tuple(Reject(line, reasons[line], raw(line)) for line in sorted(reasons))
        kept = ~np.isin(self.lines, list(reasons))
        return replace(self, data=self.table.filter(kept), lines=self.lines[kept], rejects=rejects)


def even_step(size: int, most: int) -> int:
    """The largest step by which a span of this size is reached exactly. Even spans let the workers end together."""
    return math.ceil(size / math.ceil(size / most))


def coalesced(chunks: Iterable[Chunk], size: int) -> Iterator[Chunk]:
    """Joins neighbouring chunks that have the same columns and notes, until they hold `size` bytes once decoded."""
    for _, alike in groupby(chunks, lambda chunk: (chunk.table.schema, chunk.notes)):
        yield from map(_joined, in_batches(alike, lambda chunk: chunk.table.get_total_buffer_size(), size))


def _joined(chunks: list[Chunk]) -> Chunk:
    data, lines = pa.concat_tables(chunk.data for chunk in chunks), np.concatenate([chunk.lines for chunk in chunks])
    return replace(chunks[0], data=data, lines=lines, rejects=tuple(each for chunk in chunks for each in chunk.rejects))
