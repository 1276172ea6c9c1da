"""A table's rows as a lazy frame, for a query."""

import os
from collections.abc import Iterator, Sequence

import polars as pl
import pyarrow as pa
from polars.io.plugins import register_io_source
from pyiceberg.manifest import ManifestContent
from pyiceberg.table import Table

from lakegate.commit.deletes import is_by_position
from lakegate.commit.live import LiveFiles
from lakegate.lake.name_mapping import MAPPING_PROPERTY
from lakegate.lake.parts import REPEATED_TEXT, DataPart, read_part


def current_rows(table: Table) -> pl.LazyFrame:
    os.environ.setdefault("POLARS_ICEBERG_PLANNER", "pyiceberg")
    live = LiveFiles(table)
    # polars knows no equality deletes, and gives nulls for a column that a name mapping lacks.
    has_equality_deletes = live.has_deletes and not all(map(is_by_position, live.files(ManifestContent.DELETES)))
    if has_equality_deletes or MAPPING_PROPERTY in table.properties:
        return lazy_rows(live.parts, live.schema)
    return pl.scan_iceberg(table)


def lazy_rows(parts: Sequence[DataPart], schema: pa.Schema) -> pl.LazyFrame:
    """The live rows for a query, read a row group at a time."""
    plain = pa.schema(column.with_type(pa.string()) if column.type == REPEATED_TEXT else column for column in schema)

    def read(names: list[str] | None, predicate: pl.Expr | None, most: int | None, _: object) -> Iterator[pl.DataFrame]:
        columns = [plain.field(name) for name in names or plain.names]
        for rows in (rows for part in parts if part.store for rows in read_part(part.store, part, columns)):
            frame = pl.DataFrame(rows) if predicate is None else pl.DataFrame(rows).filter(predicate)
            yield frame.slice(0, most)
            if most is not None and (most := most - len(frame)) <= 0:
                return

    return register_io_source(read, schema=pl.DataFrame(plain.empty_table()).schema)
