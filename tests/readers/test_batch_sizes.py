"""Small files that decode to a great deal are read in batches of bounded size."""

import json
import sqlite3
from contextlib import closing

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lakegate.readers.chunks import Input
from lakegate.readers.formats import FORMATS

ROWS = 6_000
TEXT = "long text " * 3_000
CODED = pa.DictionaryArray.from_arrays(pa.array([0] * 1500 + [1] * (ROWS - 1500)), ["short", TEXT])
ONE_EACH = pa.array(range(ROWS + 1), pa.int32())


def parquet(column, **options):
    return lambda path: pq.write_table(pa.table({"a": column}), path, compression="zstd", **options)


def prefixes(path):
    column = pa.chunked_array([pa.array([TEXT] * 100)] * (ROWS // 100))
    parquet(column, use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY")(path)


def avro_enum(path):
    symbol = TEXT.replace(" ", "_")
    field = {"name": "a", "type": {"type": "enum", "name": "E", "symbols": [symbol]}}
    with path.open("wb") as file:
        fastavro.writer(file, {"type": "record", "name": "R", "fields": [field]}, [{"a": symbol}] * ROWS)


def sqlite_default(path):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE t (n INT)")
        database.executemany("INSERT INTO t VALUES (?)", [(1,)] * ROWS)
        database.execute(f"ALTER TABLE t ADD a TEXT DEFAULT '{TEXT}'")


def dump_default(path):
    rows = ",".join(["(1)"] * ROWS)
    path.write_text(f"CREATE TABLE t (n int, a text DEFAULT '{TEXT}'); INSERT INTO t (n) VALUES {rows};")


def sparse_json(path):
    wide = json.dumps({f"k{n}": n for n in range(1000)})
    path.write_text(f"{wide}\n" * 700 + '{"k0":1}\n' * 40_000)


@pytest.mark.parametrize(
    ("name", "write", "rows"),
    [
        ("parquet", parquet(CODED, store_schema=False), ROWS),
        ("parquet", parquet(CODED), ROWS),
        ("parquet", parquet(pa.StructArray.from_arrays([ONE_EACH[1:], CODED], ["n", "s"]), store_schema=False), ROWS),
        ("parquet", parquet(pa.ListArray.from_arrays(ONE_EACH, CODED), store_schema=False), ROWS),
        ("parquet", parquet(pa.MapArray.from_arrays(ONE_EACH, ONE_EACH[1:], CODED), store_schema=False), ROWS),
        ("parquet", prefixes, ROWS),
        ("avro", avro_enum, ROWS),
        ("sqlite", sqlite_default, ROWS),
        ("sql", dump_default, ROWS),
        ("jsonl", sparse_json, 40_700),
    ],
    ids=["text", "categories", "struct", "list", "map", "prefixes", "enum", "sqlite", "dump", "sparse"],
)
def test_batches_are_bounded_by_their_decoded_bytes(tmp_path, name, write, rows):
    write(tmp_path / "file")
    chunks = FORMATS[name].read(Input("file", tmp_path / "file", part="t"))
    sizes = [(len(chunk.lines), chunk.data.nbytes, chunk.data.schema.types[0]) for chunk in chunks]
    assert sum(count for count, _, _ in sizes) == rows
    assert max(size for _, size, _ in sizes) < 100 * 2**20
    assert not any(pa.types.is_dictionary(dtype) for _, _, dtype in sizes)
