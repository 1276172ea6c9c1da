"""Reads an Avro container file, some thousands of records at a time."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import fastavro
import numpy as np
import pyarrow as pa

from lakegate.errors import LakegateError, UnreadableFile
from lakegate.limits import MAX_RECORD_BYTES
from lakegate.readers.avro.types import Translator
from lakegate.readers.chunks import CHUNK_BYTES, SAMPLE_ROWS, Chunk, Input, Notes
from lakegate.readers.records import PastLimit, check_width, limits_of

_BATCH_BYTES = CHUNK_BYTES // 8
"""Avro is compact: its values take many times their size as Python objects."""
_STEP_RECORDS = 256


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
    translator = Translator(blocks.writer_schema)
    conversion = translator.conversion(blocks.writer_schema)
    check_width(conversion.dtype.num_fields)
    # One byte may stand for a long symbol of an enum.
    limit = _BATCH_BYTES // (1 + translator.longest_symbol // 32)

    def table(records: list[Any]) -> pa.Table:
        array = conversion.array(records)
        return pa.Table.from_struct_array(array) if translator.has_fields else pa.table({"value": array})

    records: list[Any] = []
    size = 0
    for block in blocks:
        stored, end, decoded = len(block.bytes_.getvalue()), block.offset + block.size, iter(block)
        if stored > MAX_RECORD_BYTES:
            raise PastLimit(f"a block is past the limit of {MAX_RECORD_BYTES >> 20} MB. Export it with smaller blocks.")
        if not 0 <= block.num_records <= max(stored, SAMPLE_ROWS):
            raise ValueError(f"a block of {stored:,} bytes claims {block.num_records:,} records")
        while step := list(islice(decoded, _STEP_RECORDS)):
            records += step
            size += len(step) * (1 + stored // block.num_records)
            if size >= limit:
                yield table(records)
                records, size = [], 0
        if block.bytes_.tell() != stored:
            raise ValueError("a block holds more than its records")
    if length != end:
        raise EOFError("the last block is incomplete")
    yield table(records)
