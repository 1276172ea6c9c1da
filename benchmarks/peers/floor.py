"""The least that a safe load of the race's data costs: it hashes, copies, syncs, parses strictly and commits.

It knows the columns beforehand, and writes no lineage.    python floor.py csv|dated|jsonl|postgres SOURCE LAKE
"""

import gc
import hashlib
import os
import sys
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from itertools import groupby
from pathlib import Path
from queue import Queue

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet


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
PLACE = pa.struct([FLAT.field("region"), FLAT.field("latitude")])
NESTED = pa.schema(
    [
        *map(FLAT.field, ("id", "quantity", "price", "note", "paid")),
        ("buyer", pa.struct([FLAT.field("customer"), ("place", PLACE)])),
        ("tags", pa.list_(pa.string())),
    ]
)
HEADER = ",".join(FLAT.names).encode() + b"\n"
kind, source, lake = sys.argv[1], sys.argv[2], Path(sys.argv[3])
schema = {"jsonl": NESTED, "dated": FLAT.append(pa.field("day", pa.date32()))}.get(kind, FLAT)
blocks = Queue(2 * WRITERS)
"""Each with its day, where files have one."""


def kept(path):
    """Gives a file's pieces, and keeps a copy under its hash."""
    digest = hashlib.sha256()
    with path.open("rb") as file, (copy := lake / f"{path.name}.copy").open("wb") as writer:
        while piece := file.read(BLOCK_BYTES):
            digest.update(piece)
            writer.write(piece)
            yield piece
    copy.rename(lake / digest.hexdigest())


def whole_records(block):
    """The length of the block up to its last line end; in CSV, one outside quotes."""
    end = block.rfind(b"\n") + 1
    quotes = kind != "jsonl" and np.count_nonzero(np.frombuffer(block, np.uint8, end) == ord('"'))
    while quotes % 2:
        before = block.rfind(b"\n", 0, end - 1) + 1
        quotes, end = quotes - block.count(b'"', before, end), before
    return end


def records(path):
    """Runs of a file's whole records."""
    rest, header = b"", b"" if kind == "jsonl" else HEADER
    for piece in kept(path):
        if not piece.startswith(header):
            raise ValueError(f"{path} has other columns.")
        end = whole_records(block := rest + piece)
        yield memoryview(block)[len(header) : end]
        rest, header = block[end:], b""
    if rest:
        raise ValueError(f"{path} ends inside a record.")


def read_files():
    held, size = [], 0
    for path in sorted(Path(source).rglob("*.*")):
        day = date.fromisoformat(path.parent.name) if kind == "dated" else None
        for run in records(path):
            held.append(run)
            if (size := size + len(run)) > BLOCK_BYTES // 2 or day:
                blocks.put((b"".join(held) if held[1:] else run, day))
                held, size = [], 0
    if held:
        blocks.put((b"".join(held), None))


def read_database():
    """From one snapshot, and held against the server's count. No date may be infinite."""
    import adbc_driver_postgresql.dbapi

    with adbc_driver_postgresql.dbapi.connect(source, autocommit=True) as database, database.cursor() as cursor:
        cursor.executescript("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        cursor.execute("SELECT count(*) FROM orders WHERE isfinite(due) AND isfinite(ordered)")
        [(missing,)] = cursor.fetchall()
        for batch in cursor.execute("SELECT * FROM orders").fetch_record_batch():
            blocks.put((pa.table(batch), None))
            missing -= len(batch)
    if missing:
        raise ValueError("The rows are not those that the server counted.")


def read():
    try:
        read_database() if kind == "postgres" else read_files()
    finally:
        for _ in range(WRITERS):
            blocks.put(None)
    os.sync()


def parsed(block):
    if kind == "postgres":
        return block
    if kind == "jsonl":
        options = pyarrow.json.ParseOptions(explicit_schema=NESTED, unexpected_field_behavior="error")
        return pyarrow.json.read_json(pa.BufferReader(block), pyarrow.json.ReadOptions(use_threads=False), options)
    return pyarrow.csv.read_csv(
        pa.py_buffer(block),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=2 * BLOCK_BYTES, column_names=FLAT.names),
        pyarrow.csv.ParseOptions(newlines_in_values=True),
        pyarrow.csv.ConvertOptions(column_types=FLAT),
    )


def write(number):
    """Gives the day, path and footer of each file: it writes one, or one for each block with a day."""
    packed = dict.fromkeys(("id", "customer", "quantity", "ordered"), "DELTA_BINARY_PACKED")
    encoding = {"compression": "zstd", "use_dictionary": ["region", "note", "bin", "day"], "column_encoding": packed}
    files = []
    for day, run in groupby(iter(blocks.get, None), lambda entry: entry[1]):
        path, footers = lake / f"part-{number}-{len(files)}.parquet", []
        with pyarrow.parquet.ParquetWriter(path, schema, metadata_collector=footers, **encoding) as writer:
            for rows in (parsed(block) for block, _ in run):
                writer.write_table(rows.append_column("day", pa.repeat(day, len(rows))) if day else rows)
        files.append((day, path, *footers))
    return files


with ThreadPoolExecutor(WRITERS + 1) as pool:
    reading, writing = pool.submit(read), pool.map(write, range(WRITERS))

    from pyiceberg.catalog.sql import SqlCatalog  # while the rows are read
    from pyiceberg.io import pyarrow as iceberg_io
    from pyiceberg.manifest import DataFile, DataFileContent
    from pyiceberg.typedef import Record

    catalog = SqlCatalog("floor", uri=f"sqlite:///{lake}/catalog.db", warehouse=f"file://{lake}")
    catalog.create_namespace("bench")
    creation = catalog.create_table_transaction("bench.orders", schema)
    columns = creation.table_metadata.schema()
    creation.set_properties({"schema.name-mapping.default": columns.name_mapping.model_dump_json()})
    if kind == "dated":
        creation.update_spec().add_identity("day").commit()
    files = [file for share in writing for file in share]
    reading.result()

# Not `add_files`, which would open each file again.
plan = iceberg_io.compute_statistics_plan(columns, {}), iceberg_io.parquet_path_to_id_mapping(columns)
with creation, creation.update_snapshot().fast_append() as snapshot:
    for day, path, footer in files:
        if kind == "postgres":  # the rows as they were fetched are kept too
            deque(kept(path), 0)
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
