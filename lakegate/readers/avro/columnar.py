"""Decodes flat Avro records with polars, several times faster than record by record.

polars is given only bare primitives, already decompressed, so that codecs and logical types have one reading.
"""

from collections.abc import Sequence
from io import BytesIO
from typing import Any

import fastavro
import pyarrow as pa

from lakegate.readers.avro.types import Conversion

_PRIMITIVES = ("boolean", "int", "long", "float", "double", "string", "bytes")
_SYNC = bytes(range(16))


def bare_header(schema: dict[str, Any], conversion: Conversion) -> bytes | None:
    """The start of a container for the schema's bare encoding; None unless all its fields are primitives."""
    fields = [{"name": f"f{place}", "type": _bare(field["type"])} for place, field in enumerate(schema["fields"])]
    if conversion.prepare or not fields or not all(field["type"] for field in fields):
        return None
    header = BytesIO()
    fastavro.writer(header, {"type": "record", "name": "Row", "fields": fields}, [], sync_marker=_SYNC)
    return header.getvalue()


def _bare(kind: Any) -> Any:
    if isinstance(kind, list):
        bare = [branch if branch == "null" else _bare(branch) for branch in kind]
        return bare if len(bare) == 2 and "null" in bare and all(bare) else None
    if isinstance(kind, dict) and kind.get("logicalType") != "decimal":
        kind = kind["type"]
    return kind if kind in _PRIMITIVES else None


def decode_columns(header: bytes, blocks: Sequence[tuple[int, bytes]], conversion: Conversion) -> pa.Table | None:
    """From blocks' record counts and bytes. None where polars fails, so that the slower decoder can say why."""
    import polars as pl

    container = BytesIO()
    container.write(header)
    for count, data in (block for block in blocks if block[0]):
        fastavro.schemaless_writer(container, "long", count)
        fastavro.schemaless_writer(container, "bytes", data)
        container.write(_SYNC)
    container.seek(0)
    try:
        columns = pl.read_avro(container).to_arrow().columns
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
        return None
    if len(columns[0]) != sum(count for count, _ in blocks):
        return None
    typed = [column.cast(field.type) for column, field in zip(columns, conversion.dtype, strict=True)]
    return pa.table(typed, schema=pa.schema(conversion.dtype))
