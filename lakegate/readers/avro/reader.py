"""Reads an Avro container file, some thousands of records at a time."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import fastavro
import numpy as np
import pyarrow as pa

from lakegate.cores import in_batches
from lakegate.errors import LakegateError, UnreadableFile
from lakegate.limits import MAX_RECORD_BYTES
from lakegate.readers.avro.flat import FlatRecords
from lakegate.readers.avro.types import Translator
from lakegate.readers.chunks import CHUNK_BYTES, SAMPLE_ROWS, Chunk, Input, Notes
from lakegate.readers.records import PastLimit, check_width, limits_of

_BATCH_BYTES = CHUNK_BYTES // 8
"""Avro is compact: its values take many times their size as Python objects."""
_STEP_RECORDS = 256
_QUICK_FROM_BYTES = 2**20  # a smaller file is not worth importing polars for


def read(source: Input) -> Iterator[Chunk]:
    rows = 0
    try:
        with limits_of(source.name), source.path.open("rb") as file:
            if not fastavro.is_avro(file):
                problem = "this is not an Avro container file. Set `reader: format` to what it is, or fetch it again."
                raise UnreadableFile(source.name, problem)
            file.seek(0)
            blocks = fastavro.block_reader(file)
            for table in _tables(blocks, file.tell(), source.path.stat().st_size):
                yield Chunk(table, np.arange(table.num_rows) + rows + 1, notes=Notes({"codec": blocks.codec}))
                rows += table.num_rows
    except LakegateError:
        raise
    except Exception as error:  # each codec, and the decoder, has its own ways to fail on damaged bytes
        detail = f"{error!s:.200}" or type(error).__name__
        problem = f"the Avro data is damaged or cut off after record {rows:,} ({detail}). Fetch or export it again."
        raise UnreadableFile(source.name, problem) from None


def _tables(blocks: Any, end: int, length: int) -> Iterator[pa.Table]:
    schema = blocks.writer_schema
    translator, has_fields = Translator(schema), isinstance(schema, dict) and schema["type"] == "record"
    conversion = translator.conversion(schema)
    check_width(conversion.dtype.num_fields)
    # One byte may stand for a long symbol of an enum.
    limit = _BATCH_BYTES // (1 + translator.longest_symbol // 32)

    def table(records: list[Any]) -> pa.Table:
        array = pa.array(list(map(conversion.prepared, records)) if conversion.prepare else records, conversion.dtype)
        return pa.Table.from_struct_array(array) if has_fields else pa.table({"value": array})

    def one_by_one(batch: Sequence[Any]) -> Iterator[pa.Table]:
        records: list[Any] = []
        size = 0
        for block in batch:
            stored, decoded = _stored(block), iter(block)
            while step := list(islice(decoded, _STEP_RECORDS)):
                records += step
                size += len(step) * (1 + stored // block.num_records)
                if size >= limit:
                    yield table(records)
                    records, size = [], 0
            if block.bytes_.tell() != stored:
                raise ValueError("a block holds more than its records")
        if records:
            yield table(records)

    flat = FlatRecords.of(schema, conversion.dtype) if has_fields and length > _QUICK_FROM_BYTES else None
    is_empty = True
    for batch in in_batches(_checked(blocks, end, length), _stored, CHUNK_BYTES // 2):
        for rows in (flat and flat.decoded(batch)) or one_by_one(batch):
            is_empty = False
            yield rows
    if is_empty:
        yield table([])


def _stored(block: Any) -> int:
    return len(block.bytes_.getvalue())


def _checked(blocks: Any, end: int, length: int) -> Iterator[Any]:
    for block in blocks:
        stored, end = _stored(block), block.offset + block.size
        if stored > MAX_RECORD_BYTES:
            raise PastLimit(f"a block is past the limit of {MAX_RECORD_BYTES >> 20} MB. Export it with smaller blocks.")
        if not 0 <= block.num_records <= max(stored, SAMPLE_ROWS):
            raise ValueError(f"a block of {stored:,} bytes claims {block.num_records:,} records")
        yield block
    if length != end:
        raise EOFError("the last block is incomplete")
