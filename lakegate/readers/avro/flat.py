"""Decodes records of plain fields with polars, which is ten times as fast as making a Python object of each value.

polars gets the blocks already unpacked and checked, under a schema of bare types, so it interprets nothing.
"""

import io
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import fastavro
import pyarrow as pa

# Texts come as bytes, so that Arrow checks their UTF-8. A whole number comes in 64 bits, so that none can wrap around.
_BARE = {"boolean": "boolean", "int": "long", "long": "long", "float": "float", "double": "double"}
_BARE |= {"string": "bytes", "bytes": "bytes"}
_LAST_VALUES = {"boolean": True, "long": 1_234_567_891, "float": 0.625, "double": 0.1, "bytes": b"the last record"}
_SLICE_CELLS = 1_000_000
_SYNC = b"lakegate's block"


@dataclass(frozen=True)
class FlatRecords:
    dtype: pa.DataType
    header: bytes
    last: dict[str, Any]
    last_encoded: bytes
    """A record that is put after all others. It comes out right only if those took exactly their bytes."""

    @classmethod
    def of(cls, schema: dict[str, Any], dtype: pa.DataType) -> "FlatRecords | None":
        """None unless each field has one plain type, with or without null."""
        fields, last = [], {}
        for place, field in enumerate(schema["fields"]):
            branches = field["type"] if isinstance(field["type"], list) else [field["type"]]
            names = [branch["type"] if isinstance(branch, dict) else branch for branch in branches]
            kinds = [_BARE.get(name) for name in names if name != "null"]
            is_decimal = any(isinstance(branch, dict) and branch.get("meaning") == "decimal" for branch in branches)
            if len(kinds) != 1 or not kinds[0] or is_decimal:
                return None
            bare = [_BARE.get(name, name) for name in names]
            fields.append({"name": f"f{place}", "type": bare if isinstance(field["type"], list) else bare[0]})
            last[f"f{place}"] = _LAST_VALUES[kinds[0]]
        bare_schema = {"type": "record", "name": "row", "fields": fields}
        metadata = {"avro.schema": json.dumps(bare_schema).encode(), "avro.codec": b"null"}
        header = b"Obj\x01" + _encoded({"type": "map", "values": "bytes"}, metadata) + _SYNC
        return cls(dtype, header, last, _encoded(bare_schema, last)) if fields else None

    def decoded(self, blocks: Sequence[Any]) -> Iterator[pa.Table] | None:
        """None if anything is amiss, which decoding the records one by one will explain."""
        import polars as pl

        contents = [*(block.bytes_.getvalue() for block in blocks), self.last_encoded]
        count = sum(block.num_records for block in blocks)
        sizes = _encoded("long", count + 1), _encoded("long", sum(map(len, contents)))
        try:
            frame = pl.read_avro(io.BytesIO(b"".join([self.header, *sizes, *contents, _SYNC])))
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
            return None
        if len(frame) != count + 1 or frame.row(count, named=True) != self.last:
            return None
        slices = frame.head(count).iter_slices(_SLICE_CELLS // frame.width + 1)
        return (self._typed(rows.to_arrow(compat_level=pl.CompatLevel.oldest())) for rows in slices)

    def _typed(self, rows: pa.Table) -> pa.Table:
        columns = [_as(field.type, values) for field, values in zip(self.dtype, rows.columns, strict=True)]
        return pa.table(columns, self.dtype.names)


def _as(dtype: pa.DataType, values: pa.ChunkedArray) -> pa.ChunkedArray:
    is_narrow = pa.types.is_temporal(dtype) and dtype.bit_width == 32
    return (values.cast(pa.int32()) if is_narrow else values).cast(dtype)


def _encoded(schema: Any, value: Any) -> bytes:
    fastavro.schemaless_writer(content := io.BytesIO(), schema, value)
    return content.getvalue()
