"""The least that a safe load of the race's data costs: it hashes, copies, syncs, parses strictly and commits.

It knows the columns beforehand, and writes no lineage.    python floor.py csv|dated|jsonl|postgres SOURCE LAKE
"""

import hashlib
import sys
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path
from queue import Queue

import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet
from floor_parts import BLOCK_BYTES, FLAT, HEADER, WRITERS, begin_table, commit, feed, fetched, gathered, whole_records

PLACE = pa.struct([FLAT.field("region"), FLAT.field("latitude")])
NESTED = pa.schema(
    [
        *map(FLAT.field, ("id", "quantity", "price", "note", "paid")),
        ("buyer", pa.struct([FLAT.field("customer"), ("place", PLACE)])),
        ("tags", pa.list_(pa.string())),
    ]
)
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


def records(path):
    """Runs of a file's whole records."""
    rest, header = b"", b"" if kind == "jsonl" else HEADER
    for piece in kept(path):
        if not piece.startswith(header):
            raise ValueError(f"{path} has other columns.")
        end = whole_records(block := rest + piece, has_quotes=kind != "jsonl")
        yield memoryview(block)[len(header) : end]
        rest, header = block[end:], b""
    if rest:
        raise ValueError(f"{path} ends inside a record.")


def read():
    if kind == "postgres":
        yield from ((pa.table(batch), None) for batch in fetched(source))
    else:
        for day, runs in gathered(source, kind == "dated", records):
            yield b"".join(runs) if runs[1:] else runs[0], day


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
    reading, writing = pool.submit(feed, blocks, read()), pool.map(write, range(WRITERS))
    creation = begin_table(lake, schema)  # while the rows are read
    files = [file for share in writing for file in share]
    reading.result()
for _, path, _ in files if kind == "postgres" else ():  # the rows as they were fetched are kept too
    deque(kept(path), 0)
commit(creation, files)
