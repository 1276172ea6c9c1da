"""The least that a safe load of the race's large CSV file costs: it hashes, copies, syncs, parses strictly and commits.

It knows the columns beforehand, and writes no lineage.    python floor.py FILE LAKE
"""

import hashlib
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import Queue

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

BLOCK_BYTES, PARSERS = 4 * 2**20, 2
SCHEMA = pa.schema(
    dict.fromkeys(("id", "customer", "quantity"), pa.int64())
    | dict.fromkeys(("price", "latitude"), pa.float64())
    | {"due": pa.date32(), "ordered": pa.timestamp("us"), "paid": pa.bool_()}
    | dict.fromkeys(("region", "note", "bin", "sku"), pa.string())
)
source, lake = map(Path, sys.argv[1:])
blocks = Queue(2 * PARSERS)


def whole_records(block):
    """The length of the block up to its last line end outside quotes."""
    end = block.rfind(b"\n") + 1
    quotes = np.count_nonzero(np.frombuffer(block, np.uint8, end) == ord('"'))
    while quotes % 2:
        before = block.rfind(b"\n", 0, end - 1) + 1
        quotes, end = quotes - block.count(b'"', before, end), before
    return end


def keep_and_cut():
    digest, rest = hashlib.sha256(), b""
    with source.open("rb") as file, (lake / "copy").open("wb") as copy:
        digest.update(header := file.readline())
        copy.write(header)
        while piece := file.read(BLOCK_BYTES):
            digest.update(piece)
            copy.write(piece)
            end = whole_records(block := rest + piece)
            blocks.put(memoryview(block)[:end])
            rest = block[end:]
        for _ in range(PARSERS):
            blocks.put(None)
        copy.flush()
        os.fsync(copy.fileno())
    if rest:
        raise ValueError("The file ends inside a record.")
    (lake / "copy").rename(lake / digest.hexdigest())


def parse(path):
    options = (
        pyarrow.csv.ReadOptions(use_threads=False, block_size=2 * BLOCK_BYTES, column_names=SCHEMA.names),
        pyarrow.csv.ParseOptions(newlines_in_values=True),
        pyarrow.csv.ConvertOptions(column_types=SCHEMA),
    )
    packed = dict.fromkeys(("id", "customer", "quantity", "ordered"), "DELTA_BINARY_PACKED")
    encoding = {"compression": "zstd", "use_dictionary": ["region", "note", "bin"], "column_encoding": packed}
    with path.open("wb") as file:
        with pyarrow.parquet.ParquetWriter(file, SCHEMA, **encoding) as writer:
            for block in iter(blocks.get, None):
                writer.write_table(pyarrow.csv.read_csv(pa.py_buffer(block), *options))
        file.flush()
        os.fsync(file.fileno())
    return str(path)


with ThreadPoolExecutor(PARSERS + 1) as pool:
    kept = pool.submit(keep_and_cut)
    parts = [pool.submit(parse, lake / f"part-{number}.parquet") for number in range(PARSERS)]

    from pyiceberg.catalog.sql import SqlCatalog  # while the file is parsed

    catalog = SqlCatalog("floor", uri=f"sqlite:///{lake}/catalog.db", warehouse=f"file://{lake}")
    catalog.create_namespace("bench")
    table = catalog.create_table("bench.orders", SCHEMA)
    kept.result()
    table.add_files([part.result() for part in parts])
