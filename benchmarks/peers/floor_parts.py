"""What floor.py and traced_floor.py share."""

import gc
import os
import sys
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow as pa


class WithoutFrames:
    """The other peers need pandas and polars, which the libraries would import only because they are there."""

    @staticmethod
    def find_spec(name, *_):
        if name in ("pandas", "polars"):
            raise ModuleNotFoundError(name=name)


gc.disable()
sys.setswitchinterval(0.001)
sys.meta_path.insert(0, WithoutFrames)
BLOCK_BYTES, WRITERS = 4 * 2**20, 2
FLAT = pa.schema(
    dict.fromkeys(("id", "customer", "quantity"), pa.int64())
    | dict.fromkeys(("price", "latitude"), pa.float64())
    | {"due": pa.date32(), "ordered": pa.timestamp("us"), "paid": pa.bool_()}
    | dict.fromkeys(("region", "note", "bin", "sku"), pa.string())
)
HEADER = ",".join(FLAT.names).encode() + b"\n"


def whole_records(block, has_quotes=True):
    """The length of the block up to its last line end; in CSV, one outside quotes."""
    end = block.rfind(b"\n") + 1
    quotes = has_quotes and np.count_nonzero(np.frombuffer(block, np.uint8, end) == ord('"'))
    while quotes % 2:
        before = block.rfind(b"\n", 0, end - 1) + 1
        quotes, end = quotes - block.count(b'"', before, end), before
    return end


def gathered(source, is_dated, pieces_of, size_of=len):
    """Each block's day and pieces. Small files share a block, unless they have days."""
    held, size = [], 0
    for path in sorted(Path(source).rglob("*.*")):
        day = date.fromisoformat(path.parent.name) if is_dated else None
        for piece in pieces_of(path):
            held.append(piece)
            if (size := size + size_of(piece)) > BLOCK_BYTES // 2 or day:
                yield day, held
                held, size = [], 0
    if held:
        yield None, held


def feed(queue, blocks):
    """Ends every writer, also if the reading fails."""
    try:
        for block in blocks:
            queue.put(block)
    finally:
        for _ in range(WRITERS):
            queue.put(None)
    os.sync()


def fetched(address):
    """From one snapshot, and held against the server's count. No date may be infinite."""
    import adbc_driver_postgresql.dbapi

    with adbc_driver_postgresql.dbapi.connect(address, autocommit=True) as database, database.cursor() as cursor:
        cursor.executescript("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        cursor.execute("SELECT count(*) FROM orders WHERE isfinite(due) AND isfinite(ordered)")
        [(missing,)] = cursor.fetchall()
        for batch in cursor.execute("SELECT * FROM orders").fetch_record_batch():
            yield batch
            missing -= len(batch)
    if missing:
        raise ValueError("The rows are not those that the server counted.")


def begin_table(lake, schema):
    from pyiceberg.catalog.sql import SqlCatalog

    catalog = SqlCatalog("floor", uri=f"sqlite:///{lake}/catalog.db", warehouse=f"file://{lake}")
    catalog.create_namespace("bench")
    creation = catalog.create_table_transaction("bench.orders", schema)
    mapping = creation.table_metadata.schema().name_mapping
    creation.set_properties({"schema.name-mapping.default": mapping.model_dump_json()})
    if "day" in schema.names:
        creation.update_spec().add_identity("day").commit()
    return creation


def commit(creation, files):
    """Each file is a day, a path and a footer. `add_files` would open each again."""
    from pyiceberg.io import pyarrow as iceberg_io
    from pyiceberg.manifest import DataFile, DataFileContent
    from pyiceberg.typedef import Record

    columns = creation.table_metadata.schema()
    plan = iceberg_io.compute_statistics_plan(columns, {}), iceberg_io.parquet_path_to_id_mapping(columns)
    with creation, creation.update_snapshot().fast_append() as snapshot:
        for day, path, footer in files:
            file = DataFile.from_args(
                content=DataFileContent.DATA,
                file_path=str(path),
                file_format="PARQUET",
                partition=Record((day - date(1970, 1, 1)).days) if day else Record(),
                file_size_in_bytes=path.stat().st_size,
                **iceberg_io.data_file_statistics_from_parquet_metadata(footer, *plan).to_serialized_dict(),
            )
            snapshot.append_data_file(file)
        os.sync()
