"""Parquet files, batch by batch, in the Arrow types that the file states."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from lakegate.errors import UnreadableFile
from lakegate.limits import MAX_COLUMNS
from lakegate.readers.chunks import CHUNK_BYTES, SAMPLE_ROWS, Chunk, Input, Notes, Span
from lakegate.readers.parquet.int96 import merge_readings

# Dictionary and run-length pages can be far smaller than their values, so bytes alone do not bound a batch.
_MAX_BATCH_CELLS = 2_000_000
_MAX_BATCH_ROWS = 131_072
_TAIL_BYTES = 8
_SLACK_BYTES = 1024  # some old writers understate a column's size


def split(source: Input, size: int) -> list[Span]:
    """Runs of whole row groups; a span's start and end number row groups."""
    with _explained(source), _open(source) as file:
        groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
    spans, start, first_row, rows, weight = [], 0, 1, 0, 0
    for end, group in enumerate(groups, 1):
        rows += group.num_rows
        weight += group.total_byte_size
        if weight >= size or end == len(groups):
            spans.append(Span(start, end, first_row))
            start, first_row, rows, weight = end, first_row + rows, 0, 0
    return spans or [Span(0, 0, 1)]


def byte_ranges(path: Path, span: Span) -> Iterator[tuple[int, int]]:
    footer, size = pq.read_metadata(path), path.stat().st_size
    groups = map(footer.row_group, range(span.start, span.end))
    columns = [group.column(number) for group in groups for number in range(group.num_columns)]
    chunks = [
        (min(filter(None, (column.dictionary_page_offset, column.data_page_offset)), default=0), column)
        for column in columns
    ]
    end = max(start + column.total_compressed_size for start, column in chunks)
    yield 0, len(b"PAR1")
    yield min(start for start, _ in chunks), min(size, end + _SLACK_BYTES)
    yield size - footer.serialized_size - _TAIL_BYTES, size


def read(source: Input) -> Iterator[Chunk]:
    with _explained(source), _open(source) as file:
        span = source.span or Span(0, file.num_row_groups, 1)
        position = span.first_line
        for table, warnings in _tables(source, file, range(span.start, span.end)):
            table.validate(full=True)  # Nothing else checks that strings are UTF-8.
            lines = np.arange(position, position + table.num_rows)
            yield Chunk(table.replace_schema_metadata(), lines, notes=Notes(warnings=warnings))
            position += table.num_rows
        stated = sum(file.metadata.row_group(number).num_rows for number in range(span.start, span.end))
        if position - span.first_line != stated:
            raise ValueError(f"its footer counts {stated:,} rows, its pages {position - span.first_line:,}")
        if not stated:
            yield Chunk(file.schema_arrow.empty_table().replace_schema_metadata(), np.arange(0))


def _tables(source: Input, file: Any, groups: range) -> Iterator[tuple[pa.Table, tuple[str, ...]]]:
    rows = min(_batch_rows(file.metadata, groups), SAMPLE_ROWS if source.sample else _MAX_BATCH_ROWS)
    if not any(column.physical_type == "INT96" for column in file.schema):
        yield from ((table, ()) for table in _batches(file, groups, rows))
        return
    with _open(source, int96_unit="ns") as fine_file:
        for coarse, fine in zip(_batches(file, groups, rows), _batches(fine_file, groups, rows), strict=True):
            yield merge_readings(coarse, fine)


def _batches(file: Any, groups: range, rows: int) -> Iterator[pa.Table]:
    # One group at a time: across groups Arrow keeps what it has read, and cannot join nested dictionaries.
    for group in groups:
        for batch in file.iter_batches(rows, row_groups=[group]):
            yield pa.Table.from_batches([batch])


def _batch_rows(metadata: Any, groups: range) -> int:
    sizes = (metadata.row_group(number) for number in groups)
    row_bytes = max((group.total_byte_size // max(group.num_rows, 1) for group in sizes), default=1)
    return int(max(1, min(CHUNK_BYTES // max(row_bytes, 1), _MAX_BATCH_CELLS // max(metadata.num_columns, 1))))


def _open(source: Input, int96_unit: str = "s") -> Any:
    file = pq.ParquetFile(
        source.path,
        buffer_size=2**18,
        pre_buffer=False,
        coerce_int96_timestamp_unit=int96_unit,
        page_checksum_verification=True,
    )
    if file.metadata.num_columns > MAX_COLUMNS:
        file.close()
        raise UnreadableFile(source.name, f"has more than {MAX_COLUMNS:,} columns, the limit. Split it by columns.")
    return file


@contextmanager
def _explained(source: Input) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError) as error:
        cause = str(error).replace(str(source.path), source.name).strip().rstrip(".")
        raise UnreadableFile(
            source.name,
            f"cannot be read as Parquet ({cause}). If it is damaged or cut off, fetch it again; "
            "if it is in another format, rename it or set `format` under `reader:`.",
        ) from error
