"""Accounts for every line of a task's files: it counts their rows, and keeps those that are rejected or skipped."""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from lakegate.conform.arrow_types import as_text, simplify
from lakegate.conform.batches import Batch, SourceChunk
from lakegate.conform.conforming import Conformed, Rows
from lakegate.conform.rejects import RejectWriter, keys_of
from lakegate.conform.reshaping import MadeRows
from lakegate.conform.sifting import count_dropped, skipped_in
from lakegate.contracts.expressions import row_connection
from lakegate.contracts.names import sql_string, with_bare_keys
from lakegate.limits import MAX_FAULTS_OF_A_FILE
from lakegate.readers.chunks import Reject
from lakegate.readers.passed_over import DROPPED_ROW, UNMATCHED, PassedOver, runs_of
from lakegate.readers.records import keys_in
from lakegate.sources.opening import WITHHELD, withheld

_LEAST_EXAMPLES = 5
_EXAMPLES_OF_A_TASK = 2 * MAX_FAULTS_OF_A_FILE


@dataclass
class FileCounts:
    """What was read from one file, sheet or database table."""

    read: int = 0
    rejected: int = 0
    skipped: int = 0
    dropped: int = 0
    """Those of the skipped lines that are dropped rows."""
    unmatched: int = 0
    """Those that are rows which `where` does not keep."""
    has_purged: bool = False
    """It has something that bronze must not get."""
    columns: frozenset[str] = frozenset()
    warnings: tuple[str, ...] = ()
    passed_over: tuple[PassedOver, ...] = ()
    examples: list[Reject] = field(default_factory=list)
    """The first reasons for rejecting its rows. A row can have several."""
    unfit: dict[str, str] = field(default_factory=dict)
    """The settled columns that some of its values do not fit, each with the type that they need."""
    unfit_rows: int = 0
    """Those of the rejected rows that have no other fault."""
    rejects: tuple[str, ...] = ()

    def add(self, other: "FileCounts") -> None:
        self.read += other.read
        self.rejected += other.rejected
        self.skipped += other.skipped
        self.dropped += other.dropped
        self.unmatched += other.unmatched
        self.has_purged |= other.has_purged
        self.columns |= other.columns
        self.warnings = tuple(dict.fromkeys(self.warnings + other.warnings))
        self.passed_over += other.passed_over
        if other.examples:
            self.examples = sorted(self.examples + other.examples, key=lambda row: row.line)[:MAX_FAULTS_OF_A_FILE]
        self.unfit |= other.unfit
        self.unfit_rows += other.unfit_rows
        self.rejects += other.rejects


class Accounts:
    def __init__(self, writer: RejectWriter, masked: bool, key_labels: Mapping[str, str]) -> None:
        self._writer, self._masked, self._key_labels = writer, masked, key_labels
        self._counts: dict[int, FileCounts] = defaultdict(FileCounts)
        self._room = _EXAMPLES_OF_A_TASK

    def add_file(self, source: SourceChunk, is_own: bool) -> None:
        """What the reader left out of a chunk. A list's table leaves that to the table that the file is given to."""
        chunk, counts = source.chunk, self._counts[source.number]
        counts.has_purged |= source.had_purged
        if not is_own:
            return
        own = FileCounts(read=len(chunk.rejects), skipped=len(chunk.skipped or ()), dropped=count_dropped(chunk))
        counts.add(replace(own, warnings=chunk.notes.warnings, passed_over=tuple(runs_of(chunk.skipped))))
        for row in chunk.rejects:
            self._reject(source, row)
        for line in skipped_in(chunk):
            shown = withheld(line) if self._masked and line.reason != DROPPED_ROW else line
            self._writer.add(source.label, source.unit.sha256, shown, skipped=True)

    def add_rows(self, rows: Conformed, stored: pa.Table, names: Callable[[tuple[str, ...]], frozenset[str]]) -> None:
        """`names` gives the columns that some headers fill."""
        batch = rows.batch
        ends = batch.origins.searchsorted(np.arange(len(batch.chunks) + 1))
        for source, start, end in zip(batch.chunks, ends.tolist(), ends[1:].tolist(), strict=False):
            counts, headers = self._counts[source.number], _headers(batch, source, has_rows=end > start)
            counts.read += end - start
            counts.columns |= names(headers) if headers else frozenset()
            if rows.unmatched is not None and len(unmatched := np.flatnonzero(rows.unmatched[start:end])):
                self._skip(batch, source, unmatched + start)
        if not (rejected := sorted(rows.reasons)):
            return
        keys, cells = keys_of(stored.take(rejected), self._key_labels), _cells(batch, np.array(rejected))
        for place, (row, key) in enumerate(zip(rejected, keys, strict=True)):
            source, line = batch.chunks[batch.origins[row]], int(batch.lines[row])
            if source.chunk.raw and batch.items is None:
                raw = source.chunk.raw(line)
            else:
                written = {header: texts[place].as_py() for header, texts in cells}
                raw = json.dumps(with_bare_keys(written), ensure_ascii=False)
            item = 0 if batch.items is None else int(batch.items[row])
            self._reject(source, replace(rows.reasons[row], line=line, raw=raw, item=item), key)
            self._counts[source.number].unfit_rows += (batch.origins[row], rows.reasons[row].column) in rows.unfit
        for row, reason in rows.further:
            self._note(batch.chunks[batch.origins[row]], replace(reason, line=int(batch.lines[row])))
        for (place, column), needed in rows.unfit.items():
            self._counts[batch.chunks[place].number].unfit[column] = needed

    def finish(self) -> dict[int, FileCounts]:
        """By the numbers of the files' entries."""
        url = self._writer.finish()
        for counts in self._counts.values():
            counts.rejects = (url,) if url and (counts.rejected or counts.skipped) else ()
        return dict(self._counts)

    def _reject(self, source: SourceChunk, row: Reject, key: str = "{}") -> None:
        self._counts[source.number].rejected += 1
        self._note(source, row)
        self._writer.add(source.label, source.unit.sha256, withheld(row) if self._masked else row, key)

    def _note(self, source: SourceChunk, row: Reject) -> None:
        examples = self._counts[source.number].examples
        if self._room > 0 or len(examples) < _LEAST_EXAMPLES:
            row = withheld(row) if self._masked else row
            examples.append(replace(row, raw=row.raw[:200], cell=row.cell and row.cell[:200]))
            self._room -= 1

    def _skip(self, batch: Batch, source: SourceChunk, rows: Rows) -> None:
        self._counts[source.number].add(FileCounts(read=-len(rows), skipped=len(rows), unmatched=len(rows)))
        chunk, lines = source.chunk, batch.lines[rows]
        if self._masked:
            raws = pa.repeat(WITHHELD, len(rows))
        elif batch.items is None and chunk.raw:
            raws = chunk.raws(lines) if chunk.raws else pa.array(map(chunk.raw, lines.tolist()), pa.string())
        else:
            raws = _as_json(_cells(batch, rows), len(rows))
        items = np.zeros(len(rows), np.int32) if batch.items is None else batch.items[rows]
        self._writer.skip(source.label, source.unit.sha256, UNMATCHED, pa.array(lines), pa.array(items), raws)


def _headers(batch: Batch, source: SourceChunk, has_rows: bool) -> tuple[str, ...]:
    data = source.chunk.data
    if isinstance(batch, MadeRows):
        return tuple(batch.table.column_names) if has_rows else ()
    headers = keys_in(data) if isinstance(data, list) else data.column_names
    return (*headers, *source.unit.added_columns) if headers else ()


def _cells(batch: Batch, rows: Rows) -> list[tuple[str, pa.Array]]:
    """Each header, with the text that those rows have beneath it."""
    columns = zip(batch.table.column_names, batch.table.columns, strict=True)
    return [(header, as_text(simplify(cells.combine_chunks()).take(rows))) for header, cells in columns]


def _as_json(cells: list[tuple[str, pa.Array]], length: int) -> pa.Array:
    pairs = ", ".join(f"{sql_string(header.replace(chr(0), ''))}, c{place}" for place, (header, _) in enumerate(cells))
    given = pa.table({"_": pa.nulls(length)} | {f"c{place}": texts for place, (_, texts) in enumerate(cells)})
    with row_connection().cursor() as sql:
        return sql.from_arrow(given).project(f"json_object({pairs})").to_arrow_table().column(0).combine_chunks()
