"""A table's rows for DuckDB, which reads only the columns that a query needs, a batch at a time and no further."""

import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import polars as pl
import pyarrow as pa
import pyarrow.dataset
from pyiceberg.manifest import ManifestContent
from pyiceberg.table import Table

from lakegate.commit.deletes import is_by_position
from lakegate.commit.live import LiveFiles
from lakegate.lake.name_mapping import MAPPING_PROPERTY
from lakegate.lake.parts import REPEATED_TEXT, DataPart, read_part


def scan_of(table: Table) -> object:
    os.environ.setdefault("POLARS_ICEBERG_PLANNER", "pyiceberg")
    live = LiveFiles(table)
    # polars knows no equality deletes, and gives nulls for a column that a name mapping lacks.
    has_equality_deletes = live.has_deletes and not all(map(is_by_position, live.files(ManifestContent.DELETES)))
    if has_equality_deletes or MAPPING_PROPERTY in table.properties:
        return PartsScan(live.parts, live.schema)
    has_struct = any(map(pa.types.is_struct, live.schema.types))  # polars fails on a count of its nulls
    (scan := pl.scan_iceberg(table, use_metadata_statistics=not has_struct)).__class__ = _StreamedFrame
    return scan


class _StreamedFrame(pl.LazyFrame):
    """DuckDB filters and narrows a lazy frame, and then takes `collect().to_arrow()`, even for a LIMIT."""

    def collect(self, *arguments: Any, **options: Any) -> Any:
        return self

    def to_arrow(self, **options: Any) -> pa.RecordBatchReader:
        frames = self.collect_batches(lazy=True)
        batches = (batch for frame in frames for batch in frame.to_arrow(**options).to_batches())
        return pa.RecordBatchReader.from_batches(self.head(0).collect().to_arrow(**options).schema, batches)

    def head(self, n: int = 5) -> pl.LazyFrame:
        """DuckDB takes the columns from this."""
        return super().head(n) if n else pl.LazyFrame(schema=self.collect_schema())


class PartsScan(pyarrow.dataset.Dataset):  # type: ignore[misc]
    """Through lakegate's own reader, which is slower, since it opens every file."""

    def __init__(self, parts: Sequence[DataPart], schema: pa.Schema) -> None:
        self._parts = parts
        self._schema = pa.schema(one.with_type(pa.string()) if one.type == REPEATED_TEXT else one for one in schema)

    @property
    def schema(self) -> pa.Schema:
        return self._schema

    def scanner(self, columns: list[str] | None = None, filter: Any = None) -> "_Scanner":
        wanted = pa.schema(map(self._schema.field, columns or self._schema.names))
        tested = "" if filter is None else str(filter)  # an expression tells its columns only in its text
        fields = [*wanted, *(one for one in self._schema if one not in wanted and one.name in tested)]

        def batches() -> Iterator[pa.RecordBatch]:
            for rows in (rows for part in self._parts if part.store for rows in read_part(part.store, part, fields)):
                yield from (rows if filter is None else rows.filter(filter)).select(wanted.names).to_batches()

        return _Scanner(pa.RecordBatchReader.from_batches(wanted, batches()))


class _Scanner(NamedTuple):
    reader: pa.RecordBatchReader

    def to_reader(self) -> pa.RecordBatchReader:
        return self.reader
