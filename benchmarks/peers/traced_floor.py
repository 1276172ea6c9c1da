"""The floor of floor.py, with the work that it leaves out and no lakegate table can do without.

Each row names its file, that file's hash and its line, so a file is hashed before its rows are written. Numbers are
parsed as text first, since Arrow would make 7 of 007, and they are not packed as deltas. A key must be distinct.

python traced_floor.py csv|dated|postgres SOURCE LAKE
"""

import hashlib
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path
from queue import Queue

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from floor_parts import BLOCK_BYTES, FLAT, HEADER, WRITERS, begin_table, commit, feed, fetched, gathered, whole_records

kind, source, lake = sys.argv[1], sys.argv[2], Path(sys.argv[3])
REPEATED = pa.dictionary(pa.int32(), pa.string())
LINEAGE = pa.schema({"_file": REPEATED, "_sha256": REPEATED, "_row": pa.int64()})
schema = pa.schema([*FLAT, *LINEAGE, *[pa.field("day", pa.date32())] * (kind == "dated")])
NUMBERS = [field.name for field in FLAT if field.type in (pa.int64(), pa.float64())]
AS_READ = pa.schema(field.with_type(pa.string()) if field.name in NUMBERS else field for field in FLAT)
blocks, keys = Queue(2 * WRITERS), []
"""Each block is a day, and its pieces: each a file's name and hash, its rows' numbers, and their text or row group."""


def hashed(path, copy=None):
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while piece := file.read(BLOCK_BYTES):
            digest.update(piece)
            if copy:
                copy.write(piece)
    return digest.hexdigest()


def pieces(path):
    with (copy := lake / "copy").open("wb") as writer:
        sha256 = hashed(path, writer)
    with copy.rename(lake / sha256).open("rb") as file:
        if file.readline() != HEADER:
            raise ValueError(f"{path} has other columns.")
        rest, line = b"", 2
        while piece := file.read(BLOCK_BYTES):
            end = whole_records(block := rest + piece)
            codes = np.frombuffer(block, np.uint8, end)
            ends = np.flatnonzero(codes == ord("\n"))
            record_ends = np.flatnonzero(np.flatnonzero(codes == ord('"')).searchsorted(ends) % 2 == 0)
            yield path.name, sha256, np.append(0, record_ends[:-1] + 1) + line, memoryview(block)[:end]
            rest, line = block[end:], line + len(ends)
    if rest:
        raise ValueError(f"{path} ends inside a record.")


def read_database():
    """The rows are kept as they were fetched, and read back, since they need not fit in memory."""
    options = {"compression": "zstd", "use_dictionary": False, "write_statistics": False}
    with pyarrow.parquet.ParquetWriter(path := lake / "kept", FLAT, **options) as file, ThreadPoolExecutor(1) as pool:
        written = pool.submit(int)
        for batch in fetched(source):
            written.result()
            written = pool.submit(file.write_batch, batch)
        written.result()
    sha256, footer, first = hashed(path), pyarrow.parquet.read_metadata(path), 1
    for group in range(footer.num_row_groups):
        count = footer.row_group(group).num_rows
        yield None, [("orders", sha256, np.arange(first, first := first + count), group)]


def number(text, dtype):
    """It has no leading zero, and no more digits than a double holds."""
    offsets, codes = np.frombuffer(text.buffers()[1], np.int32, len(text) + 1), np.frombuffer(text.buffers()[2], "u1")
    first = offsets[:-1] + (codes.take(offsets[:-1]) == ord("-"))
    digits, zeros = offsets[1:] - first, np.flatnonzero(codes.take(first) == ord("0"))
    if digits.max() > 15 or ((digits[zeros] > 1) & (codes.take(first[zeros] + 1, mode="clip") != ord("."))).any():
        raise ValueError("A number would lose a digit.")
    return text.cast(dtype)


def values(texts):
    if kind == "postgres":
        rows = pyarrow.parquet.ParquetFile(lake / "kept").read_row_group(*texts, use_threads=False)
        keys.append(rows["id"].to_numpy())
        return rows.columns
    rows = pyarrow.csv.read_csv(
        pa.py_buffer(b"".join(texts) if texts[1:] else texts[0]),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=2 * BLOCK_BYTES, column_names=FLAT.names),
        pyarrow.csv.ParseOptions(newlines_in_values=True),
        pyarrow.csv.ConvertOptions(column_types=AS_READ),
    )
    return [number(rows[f.name].chunk(0), f.type) if f.name in NUMBERS else rows[f.name] for f in FLAT]


def traced(day, held):
    names, hashes, lines, texts = zip(*held, strict=True)
    origins = np.repeat(np.arange(len(held), dtype=np.int32), list(map(len, lines)))
    columns = [*values(texts), *(pa.DictionaryArray.from_arrays(origins, one, safe=False) for one in (names, hashes))]
    return pa.table([*columns, np.concatenate(lines), *([pa.repeat(day, len(origins))] if day else [])], schema=schema)


def write(number):
    """Gives the day, path and footer of each file: it writes one, or one for each block with a day."""
    options = {
        "compression": "zstd",
        "use_dictionary": ["quantity", "region", "note", "bin", "day", "_file", "_sha256"],
    }
    files = []
    for day, run in groupby(iter(blocks.get, None), lambda entry: entry[0]):
        path, footers = lake / f"part-{number}-{len(files)}.parquet", []
        with pyarrow.parquet.ParquetWriter(
            path, schema, metadata_collector=footers, store_schema=False, **options
        ) as writer:
            for entry in run:
                writer.write_table(traced(*entry))
        files.append((day, path, *footers))
    return files


read = (
    read_database() if kind == "postgres" else gathered(source, kind == "dated", pieces, lambda piece: len(piece[-1]))
)
with ThreadPoolExecutor(WRITERS + 1) as pool:
    reading, writing = pool.submit(feed, blocks, read), pool.map(write, range(WRITERS))
    creation = begin_table(lake, pa.schema(f.with_type(pa.string()) if f.type == REPEATED else f for f in schema))
    files = [file for share in writing for file in share]
    reading.result()
if keys and not np.diff(np.sort(np.concatenate(keys), kind="stable")).all():
    raise ValueError("A key repeats.")
commit(creation, files)
