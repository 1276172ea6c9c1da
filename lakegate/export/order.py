"""Reads a table's rows in the order of their files and lines, in batches that do not depend on how they are stored.

That is what gives the same bytes after a compaction or a rebuild. Most data files have their rows in that order
already, so only those that do not, or that overlap, are sorted.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakegate.contracts.names import SOURCE_FILE, SOURCE_ITEM, SOURCE_ROW, SOURCE_SHA256, VALID_FROM, quoted
from lakegate.export.state import PLACE_IN_FILE, TableToExport
from lakegate.lake.duck import connect
from lakegate.lake.parts import DataPart, read_part, whole
from lakegate.lake.scratch import scratch_folder
from lakegate.lake.store import side_by_side
from lakegate.sources.paths import natural_order

_BATCH_ROWS = 8192
_SORT_MEMORY = "256MB"
_File = tuple[tuple[str, str], str]


class _Span(NamedTuple):
    """Of some rows. Its ends are each a file, a line and an item."""

    first: tuple[Any, ...]
    last: tuple[Any, ...]
    is_in_order: bool
    files: set[_File]


def ordered_rows(table: TableToExport, folder: Path) -> Iterator[pa.Table]:
    """`folder` takes what a sort cannot hold in memory."""
    parts = [part for part in table.rows.parts() if part.rows]
    spans = side_by_side(lambda part: _span_of_part(table, part), parts)
    groups: list[tuple[_Span, list[DataPart]]] = []
    for span, part in sorted(zip(spans, parts, strict=True), key=lambda pair: pair[0].first):
        if groups and span.first <= groups[-1][0].last:
            groups[-1][1].append(part)
            groups[-1] = _joined([groups[-1][0], span]), groups[-1][1]
        else:
            groups.append((span, [part]))
    read = (
        _read(table, own, table.schema.names) if span.is_in_order else _sorted(table, own, span, folder)
        for span, own in groups
    )
    return _evenly(rows.cast(table.schema) for group in read for rows in group)


def _read(table: TableToExport, parts: Sequence[DataPart], columns: Iterable[str]) -> Iterator[pa.Table]:
    fields = [table.rows.schema.field(name) for name in dict.fromkeys(columns) if name in table.rows.schema.names]
    return (rows for part in parts for rows in read_part(table.ledger.store, part, fields))


def _span_of_part(table: TableToExport, part: DataPart) -> _Span:
    return _joined([_span(rows) for rows in _read(table, [part], PLACE_IN_FILE)])


def _joined(spans: Sequence[_Span]) -> _Span:
    is_in_order = all(one.is_in_order for one in spans) and all(a.last < b.first for a, b in pairwise(spans))
    files = spans[0].files
    files.update(*(one.files for one in spans[1:]))
    return _Span(min(one.first for one in spans), max(one.last for one in spans), is_in_order, files)


def _span(rows: pa.Table) -> _Span:
    files, numbers = _files_of(rows)
    order = sorted(files)
    ranks = {file: rank for rank, file in enumerate(order)}
    keys = [np.array([ranks[file] for file in files])[numbers] if files[1:] else numbers]
    keys += [_numbers(rows[name]) for name in (SOURCE_ROW, SOURCE_ITEM) if name in rows.column_names]
    rises = np.zeros(len(rows) - 1, bool)
    for key in reversed(keys):
        rises = (key[1:] > key[:-1]) | ((key[1:] == key[:-1]) & rises)
    ends = (0, -1) if rises.all() else np.lexsort(keys[::-1])[[0, -1]]
    first, last = ((order[keys[0][at]], *(int(key[at]) for key in keys[1:])) for at in ends)
    return _Span(first, last, bool(rises.all()), set(files))


def _numbers(column: pa.ChunkedArray) -> np.ndarray:
    return np.asarray(column.fill_null(0) if column.null_count else column)


def _files_of(rows: pa.Table) -> tuple[list[_File], np.ndarray]:
    """The distinct source files, and each row's among them. Another program's rows have none."""
    names, hashes = (whole(rows[name]) for name in (SOURCE_FILE, SOURCE_SHA256))
    if all(len(one.dictionary) == 1 and not one.null_count for one in (names, hashes)):
        return [(natural_order(names[0].as_py()), hashes[0].as_py())], np.zeros(len(rows), np.int8)
    numbers = [one.indices.fill_null(len(one.dictionary)).to_numpy() for one in (names, hashes)]
    (name_texts, hash_texts) = ([*one.dictionary.to_pylist(), ""] for one in (names, hashes))
    pairs = pc.dictionary_encode(pa.array(numbers[0].astype(np.int64) * len(hash_texts) + numbers[1]))
    found = (divmod(pair, len(hash_texts)) for pair in pairs.dictionary.to_pylist())
    return [(natural_order(name_texts[name]), hash_texts[digest]) for name, digest in found], pairs.indices.to_numpy()


def _sorted(table: TableToExport, parts: Sequence[DataPart], span: _Span, folder: Path) -> Iterator[pa.Table]:
    ranks = {file: rank for rank, file in enumerate(sorted(span.files))}
    keys = [name for name in (SOURCE_ROW, SOURCE_ITEM, VALID_FROM) if name in table.rows.schema.names]
    names = list(dict.fromkeys([*table.schema.names, *keys]))
    schema = pa.schema([*map(table.rows.schema.field, names), ("_rank", pa.int64())])

    def ranked() -> Iterator[pa.RecordBatch]:
        for rows in _read(table, parts, [*names, *PLACE_IN_FILE]):
            files, numbers = _files_of(rows)
            own = pa.array(np.array([ranks[file] for file in files], np.int64)[numbers])
            yield from rows.select(names).append_column("_rank", own).to_batches()

    with scratch_folder(folder) as spill, connect(spill, _SORT_MEMORY) as sql:
        sql.register("unsorted", pa.RecordBatchReader.from_batches(schema, ranked()))
        # Rows without a file have only their values to go by.
        by_values = table.schema.names * any(not digest for _, digest in ranks)
        columns, order = (", ".join(map(quoted, one)) for one in (table.schema.names, ["_rank", *keys, *by_values]))
        for batch in sql.sql(f"SELECT {columns} FROM unsorted ORDER BY {order}").to_arrow_reader(_BATCH_ROWS):
            yield pa.table(batch)


def _evenly(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    waiting: list[pa.Table] = []
    count = 0
    for rows in tables:
        waiting.append(rows)
        if (count := count + len(rows)) >= _BATCH_ROWS:
            joined = pa.concat_tables(waiting)
            even = count - count % _BATCH_ROWS
            yield from (joined.slice(start, _BATCH_ROWS).combine_chunks() for start in range(0, even, _BATCH_ROWS))
            waiting, count = [joined.slice(even)], count - even
    if count:
        yield pa.concat_tables(waiting).combine_chunks()
