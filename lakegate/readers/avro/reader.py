"""Reads an Avro container file, block by block."""

import json
from collections.abc import Iterator
from io import BytesIO
from typing import Any, BinaryIO

import fastavro
import numpy as np
import pyarrow as pa

from lakegate.errors import LakegateError, UnreadableFile
from lakegate.limits import MAX_RECORD_BYTES
from lakegate.readers.avro.columnar import bare_header, decode_columns
from lakegate.readers.avro.types import Translator
from lakegate.readers.chunks import CHUNK_BYTES, SAMPLE_ROWS, Chunk, Input, Notes
from lakegate.readers.records import PastLimit, check_width, limits_of

_BATCH_BYTES = CHUNK_BYTES // 4
"""Avro is compact: its values take many times their size as Python objects."""


def read(source: Input) -> Iterator[Chunk]:
    rows = 0
    try:
        with limits_of(source.name), source.path.open("rb") as file:
            if not fastavro.is_avro(file):
                problem = "this is not an Avro container file. Set `reader: format` to what it is, or fetch it again."
                raise UnreadableFile(source.name, problem)
            file.seek(0)
            for table, codec in _tables(file, source.path.stat().st_size):
                yield Chunk(table, np.arange(table.num_rows) + rows + 1, notes=Notes({"codec": codec}))
                rows += table.num_rows
                if source.sample and rows >= SAMPLE_ROWS:
                    return
    except LakegateError:
        raise
    except Exception as error:  # each codec, and the decoder, has its own ways to fail on damaged bytes
        detail = f"{error!s:.200}" or type(error).__name__
        problem = f"the Avro data is damaged or cut off after record {rows:,} ({detail}). Fetch or export it again."
        raise UnreadableFile(source.name, problem) from None


def _tables(file: BinaryIO, length: int) -> Iterator[tuple[pa.Table, str]]:
    blocks: Any = fastavro.block_reader(file)
    named: dict[str, Any] = {}
    schema: Any = json.loads(blocks.metadata["avro.schema"])
    if not (isinstance(schema, dict) and schema["type"] == "record"):
        # A record of one field is encoded as that field alone.
        schema = {"type": "record", "name": "lakegate.Row", "fields": [{"name": "value", "type": schema}]}
    schema = fastavro.parse_schema(schema, named, _write_hint=False, _ignore_default_error=True)
    check_width(len(schema["fields"]))
    conversion = Translator(named).conversion(schema)
    # A block is encoded as the items of an array are, so the decoder can take it in one call.
    rows_field = {"name": "rows", "type": {"type": "array", "items": schema}}
    block_schema = fastavro.parse_schema(
        {"type": "record", "name": "lakegate.Block", "fields": [rows_field]}, _ignore_default_error=True
    )
    header = bare_header(schema, conversion) if length > _BATCH_BYTES else None  # less is not worth importing polars

    def table(waiting: list[tuple[int, bytes]]) -> pa.Table:
        if header and (columns := decode_columns(header, waiting, conversion)) is not None:
            return columns
        records = [record for count, data in waiting for record in _decode(count, data, block_schema)]
        return pa.Table.from_batches([pa.RecordBatch.from_struct_array(conversion.array(records))])

    waiting: list[tuple[int, bytes]] = []
    size, end = 0, file.tell()
    for block in blocks:
        waiting.append(_checked(block))
        size, end = size + len(waiting[-1][1]), block.offset + block.size
        if size >= _BATCH_BYTES:
            yield table(waiting), blocks.codec
            waiting, size = [], 0
    if length != end:
        raise EOFError("the last block is incomplete")
    yield table(waiting), blocks.codec


def _checked(block: Any) -> tuple[int, bytes]:
    data = block.bytes_.getvalue()
    if len(data) > MAX_RECORD_BYTES:
        raise PastLimit(f"a block is past the limit of {MAX_RECORD_BYTES >> 20} MB. Export it with smaller blocks.")
    if not 0 <= block.num_records <= max(len(data), SAMPLE_ROWS):
        raise ValueError(f"a block of {len(data):,} bytes claims {block.num_records:,} records")
    return block.num_records, data


def _decode(count: int, data: bytes, block_schema: Any) -> list[Any]:
    framed = BytesIO()
    fastavro.schemaless_writer(framed, "long", count)
    end = framed.tell() + framed.write(data + b"\0" if count else data)
    framed.seek(0)
    decoded: Any = fastavro.schemaless_reader(framed, block_schema)
    rows: list[Any] = decoded["rows"]
    if framed.tell() != end or len(rows) != count:
        raise ValueError("a block holds more than its records")
    return rows
