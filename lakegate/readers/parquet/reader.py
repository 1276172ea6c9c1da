"""Parquet files, batch by batch, in the Arrow types that the file states."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic import TypeAdapter

from lakegate.cores import in_batches
from lakegate.errors import UnreadableFile
from lakegate.limits import MAX_COLUMNS
from lakegate.readers.chunks import CHUNK_BYTES, SAMPLE_ROWS, Chunk, DeclaredTable, Input, Notes, Span, coalesced
from lakegate.readers.parquet.int96 import merge_readings

_MAX_BATCH_ROWS = 131_072
_MAX_BATCH_BYTES = 8 * CHUNK_BYTES
"""What a batch would take if each of its values were the longest that its column has."""
_LONG_DELTA_BYTES = 2**16
_TAIL_BYTES = 8
DECLARED_KEY = b"lakegate.declared"
"""In the metadata of a file that was fetched from a database: its table's key, NOT NULL and comments."""
ROW_HASHES = ("lakegate:identity", "lakegate:version", "lakegate:content")
"""The last columns of such a file if its table is incremental. They tell the next fetch what this one brought."""
_SLACK_BYTES = 1024  # some old writers understate a column's size


def split(source: Input, size: int) -> list[Span]:
    """Runs of whole row groups; a span's start and end number row groups."""
    with _explained(source), _open(source) as file:
        groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
    spans, start, first_row = [], 0, 1
    unpacked = size * sum(group.total_byte_size for group in groups) / source.path.stat().st_size
    for run in in_batches(groups, lambda group: group.total_byte_size, unpacked):
        spans.append(Span(start, start + len(run), first_row))
        start, first_row = start + len(run), first_row + sum(group.num_rows for group in run)
    return spans or [Span(0, 0, 1)]


def byte_ranges(path: Path, span: Span) -> Iterator[tuple[int, int]]:
    footer, size = pq.read_metadata(path), path.stat().st_size
    groups = map(footer.row_group, range(span.start, span.end))
    columns = [group.column(number) for group in groups for number in range(group.num_columns)]
    starts = [min(filter(None, (each.dictionary_page_offset, each.data_page_offset)), default=0) for each in columns]
    end = max(start + column.total_compressed_size for start, column in zip(starts, columns, strict=True))
    yield 0, len(b"PAR1")
    yield min(starts), min(size, end + _SLACK_BYTES)
    yield size - footer.serialized_size - _TAIL_BYTES, size


def read(source: Input) -> Iterator[Chunk]:
    with _explained(source), _open(source) as file:
        span = source.span or Span(0, file.num_row_groups, 1)
        stated = (file.metadata.metadata or {}).get(DECLARED_KEY)
        notes = Notes(declared=TypeAdapter(DeclaredTable).validate_json(stated) if stated else None)
        yield from coalesced(_chunks(source, file, span, notes), CHUNK_BYTES // (64 if source.sample else 4))


def _chunks(source: Input, file: Any, span: Span, notes: Notes) -> Iterator[Chunk]:
    position = span.first_line
    # One group at a time: across groups Arrow keeps what it has read, and cannot join nested dictionaries.
    for group in range(span.start, span.end):
        end = position + file.metadata.row_group(group).num_rows
        for batch in _batches(source, file, group):
            batch.validate(full=True)  # Nothing else checks that strings are UTF-8.
            yield Chunk(_without_hashes(_decoded(batch)), np.arange(len(batch)) + position, notes=notes)
            position += len(batch)
        if position != end:
            raise ValueError(f"its footer and its pages disagree on the number of rows in group {group + 1}")
    if position == span.first_line:
        yield Chunk(
            _without_hashes(file.schema_arrow.empty_table().replace_schema_metadata()), np.arange(0), notes=notes
        )


def _without_hashes(rows: pa.Table) -> pa.Table:
    return rows.drop_columns(list(ROW_HASHES)) if tuple(rows.column_names[-3:]) == ROW_HASHES else rows


def _decoded(batch: pa.RecordBatch) -> pa.Table:
    columns = [each.dictionary_decode() if pa.types.is_dictionary(each.type) else each for each in batch.columns]
    schema = pa.schema(field.with_type(each.type) for field, each in zip(batch.schema, columns, strict=True))
    return pa.table(columns, schema=schema)


def _batches(source: Input, file: Any, group: int) -> Iterator[pa.RecordBatch]:
    rows = min(_batch_rows(source, file, group), SAMPLE_ROWS if source.sample else _MAX_BATCH_ROWS)
    if not any(column.physical_type == "INT96" for column in file.schema):
        yield from file.iter_batches(rows, [group])
        return
    with _open(source, "ns", metadata=file.metadata) as fine:
        yield from map(merge_readings, file.iter_batches(rows, [group]), fine.iter_batches(rows, [group]))


def _batch_rows(source: Input, file: Any, number: int) -> int:
    """Dictionaries, runs and shared prefixes make pages far smaller than their values, so both set a bound."""
    group = file.metadata.row_group(number)
    columns, rows = [group.column(index) for index in range(group.num_columns)], max(group.num_rows, 1)
    widths = [max(stated.length, 8) for stated in file.schema]
    least = sum(width * column.num_values for width, column in zip(widths, columns, strict=True)) // 2
    step = max(1, min(rows, CHUNK_BYTES * rows // max(group.total_byte_size, least, 1)))
    # No value is longer than its column, which in small files settles the matter.
    texts = {index: column for index, column in enumerate(columns) if column.physical_type == "BYTE_ARRAY"}
    worst = sum(text.total_uncompressed_size * text.num_values for text in texts.values())
    if worst * step // rows <= _MAX_BATCH_BYTES:
        return int(step)
    with _open(source, metadata=file.metadata, read_dictionary=list(texts)) as coded:
        worst = sum(_longest_repeated(coded, number, index, text) * text.num_values for index, text in texts.items())
    return int(max(1, min(step, _MAX_BATCH_BYTES * rows // max(worst, 1))))


def _longest_repeated(coded: Any, group: int, index: int, column: Any) -> int:
    """The length of the longest value that a column can store once and repeat; more where many are that long."""
    if "DELTA_BYTE_ARRAY" in column.encodings:
        return _LONG_DELTA_BYTES
    if not any("DICTIONARY" in encoding for encoding in column.encodings):
        return 0
    # The first batch that has a value brings the whole dictionary.
    for batch in coded.reader.iter_batches(1024, [group], [index], use_threads=False):
        values = batch.column(0)
        while values.type.num_fields:
            values = values.field(0) if pa.types.is_struct(values.type) else values.values
        if not pa.types.is_dictionary(values.type):  # Such as a decimal.
            return 0
        if len(values.dictionary):
            lengths = pc.binary_length(values.dictionary)
            return int(max(pc.max(lengths).as_py(), pc.mean(lengths).as_py() * _MAX_BATCH_BYTES // CHUNK_BYTES))
    return 0


def _open(source: Input, int96_unit: str = "s", **options: Any) -> Any:
    file = pq.ParquetFile(
        source.path,
        buffer_size=2**18,
        pre_buffer=False,
        coerce_int96_timestamp_unit=int96_unit,
        page_checksum_verification=True,
        **options,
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
