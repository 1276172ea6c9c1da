import struct
from dataclasses import replace
from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lakegate.errors import UnreadableFile
from lakegate.readers.chunks import Input
from lakegate.readers.parquet import reader as parquet

PLAIN_INT96 = {"use_deprecated_int96_timestamps": True, "use_dictionary": False, "compression": "none"}


def written(folder, table, **options):
    pq.write_table(table, folder / "file", **options)
    return Input("file.parquet", folder / "file")


def whole(source):
    return pa.concat_tables(chunk.data for chunk in parquet.read(source))


def with_int96(folder, day, nanos):
    source = written(folder, pa.table({"at": [datetime(1970, 1, 1, 0, 0, 1)]}), **PLAIN_INT96)
    stored = struct.pack("<qi", 10**9, 2_440_588)
    source.path.write_bytes(source.path.read_bytes().replace(stored, struct.pack("<qi", nanos, day)))
    return source


@given(st.lists(st.tuples(st.none() | st.integers(0, 2**64 - 1), st.none() | st.lists(st.text()))), st.integers(1, 5))
def test_spans_give_back_every_row_in_its_place(tmp_path_factory, rows, group_size):
    schema = pa.schema({"n": pa.uint64(), "words": pa.list_(pa.string())})
    table = pa.Table.from_pylist([{"n": n, "words": words} for n, words in rows], schema)
    source = written(tmp_path_factory.getbasetemp(), table, row_group_size=group_size)
    chunks = [chunk for span in parquet.split(source, 200) for chunk in parquet.read(replace(source, span=span))]
    assert pa.concat_tables(chunk.data for chunk in chunks).equals(table)
    assert [line for chunk in chunks for line in chunk.lines] == list(range(1, len(rows) + 1))


def test_spans_are_measured_by_the_stored_bytes(tmp_path):
    table = pa.table({"text": [f"{n} " + "the same words " * 20 for n in range(8000)]})
    source = written(tmp_path, table, row_group_size=250, compression="zstd", use_dictionary=False)
    assert len(parquet.split(source, source.path.stat().st_size // 4)) in (4, 5)


def test_int96_keeps_nanoseconds(tmp_path):
    table = pa.table({"at": pa.array([1_700_000_000_123_456_789, -1, None], pa.timestamp("ns"))})
    assert whole(written(tmp_path, table, **PLAIN_INT96)).equals(table)


def test_int96_keeps_far_years_at_any_depth(tmp_path):
    far = datetime(9999, 12, 31, 1, 2, 3, 456789)
    by_name = pa.array([[("a", far)], None], pa.map_(pa.string(), pa.timestamp("us")))
    table = pa.table({"at": [far, None], "nested": [{"n": 1, "all": [far, None]}, None], "by_name": by_name})
    assert whole(written(tmp_path, table, **PLAIN_INT96)).to_pylist() == table.to_pylist()


def test_int96_with_a_far_year_and_nanoseconds_keeps_both(tmp_path):
    source = with_int96(tmp_path, 5_373_484, 86_400 * 10**9 - 1)
    assert whole(source).to_pylist() == [{"at": datetime(9999, 12, 31, 23, 59, 59, 999999), "at_nanos": 999}]


def test_int96_that_wrapped_in_its_writer_comes_back(tmp_path):
    micros, day = 9_100_000_000_000_000_123, 86_400 * 10**6
    days, rest = divmod(2**64 - micros - 2_440_588 * day, day)
    assert whole(with_int96(tmp_path, -days, -rest * 1000))["at"].cast(pa.int64()).to_pylist() == [micros]


def test_a_pandas_index_stays_a_column(tmp_path):
    table = pa.table({"n": [1], "__index_level_0__": ["a"]}, metadata={"pandas": '{"index_columns": []}'})
    assert whole(written(tmp_path, table)).to_pylist() == [{"n": 1, "__index_level_0__": "a"}]


@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda _: b"a,b\n1,2\n", lambda b: b[:-20], lambda b: b.replace(b"needle", b"noodle", 1)]
)
def test_a_damaged_file_is_refused(tmp_path, damage):
    source = written(tmp_path, pa.table({"word": ["needle"]}), write_page_checksum=True, compression="none")
    source.path.write_bytes(damage(source.path.read_bytes()))
    with pytest.raises(UnreadableFile, match=r"file\.parquet: cannot be read as Parquet"):
        whole(source)


def test_columns_of_one_name_keep_their_order(site):
    pq.write_table(pa.table([[1], [2], [3]], names=["id"] * 3), site.source / "orders_1.parquet")
    pq.write_table(pa.table({"id": [4]}), site.source / "orders_2.parquet")
    site.load(table="orders")
    assert site.rows() == [(1, 2, 3), (4, None, None)]
