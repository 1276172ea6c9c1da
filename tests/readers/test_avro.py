import struct
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import fastavro
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lakegate.errors import UnreadableFile
from lakegate.readers.avro import reader as avro
from lakegate.readers.chunks import Input

MOMENT = datetime(2024, 1, 2, 3, 4, 5, tzinfo=UTC)
MILLIS = {"type": "long", "logicalType": "timestamp-millis"}
DURATION = {"type": "fixed", "name": "Duration", "size": 12, "logicalType": "duration"}
MONEY = {"type": "fixed", "name": "Money", "size": 8, "logicalType": "decimal", "precision": 12, "scale": 2}


def record(name="Row", **fields):
    return {"type": "record", "name": name, "fields": [{"name": key, "type": dtype} for key, dtype in fields.items()]}


@pytest.fixture
def source(tmp_path):
    def write(schema, records, **options):
        with (tmp_path / "file").open("wb") as file:
            fastavro.writer(file, schema, records, **options)
        return Input("file", tmp_path / "file")

    return write


def table(source):
    return pa.concat_tables(chunk.data for chunk in avro.read(source))


@pytest.mark.parametrize(
    ("dtype", "value", "expected"),
    [
        ({"type": "int", "logicalType": "date"}, date(1, 1, 1), date(1, 1, 1)),
        ({"type": "int", "logicalType": "time-millis"}, time(1, 2, 3), time(1, 2, 3)),
        ({"type": "map", "values": ["null", MILLIS]}, {"k": MOMENT}, [("k", MOMENT)]),
        ({"type": "string", "logicalType": "uuid"}, UUID(int=5), str(UUID(int=5))),
        ({"type": "enum", "name": "E", "symbols": ["x", "y"]}, "y", "y"),
        ({"type": "array", "items": record("N", n="null", t=MILLIS)}, *[[{"n": None, "t": MOMENT}] * 3] * 2),
        ({"type": "long", "logicalType": "time-micros"}, time(1, 2, 3, 4), time(1, 2, 3, 4)),
        (DURATION, struct.pack("<3I", 1, 2, 3), {"months": 1, "days": 2, "milliseconds": 3}),
        (["int", "long"], 2**40, 2**40),
        (["string", "long"], 7, "7"),
        (["string", MILLIS], MOMENT, MOMENT.isoformat()),
        ({"type": "array", "items": ["null", "boolean", "string"]}, [True, None, "x"], ["true", None, "x"]),
        (["null", "Row"], {"a": {"a": None}}, '{"a":{"a":null}}'),
        (record("Two", x=MONEY, y="Money"), {"x": Decimal("-1.50"), "y": Decimal(2)}, {"x": Decimal("-1.5"), "y": 2}),
        (record("Two", x=record("T", t=MILLIS), y="T"), *[{"x": {"t": MOMENT}, "y": {"t": MOMENT}}] * 2),
        ({"type": "bytes", "logicalType": "decimal", "precision": 50}, Decimal(10**45 + 1), str(10**45 + 1)),
    ],
)
def test_types(source, dtype, value, expected):
    assert table(source(record(a=dtype), [{"a": value}])).to_pylist() == [{"a": expected}]


def test_times_beyond_those_of_python_are_kept(source):
    found = table(
        source(record(a={"type": "long", "logicalType": "timestamp-nanos"}, b=MILLIS), [{"a": 1, "b": 2**50}])
    )
    assert found.schema.types == [pa.timestamp("ns", "UTC"), pa.timestamp("ms", "UTC")]
    assert [column[0].value for column in found.columns] == [1, 2**50]


def test_bare_values_and_no_rows(source):
    assert table(source("string", ["x"])).to_pylist() == [{"value": "x"}]
    assert table(source(record(a="int"), [])).schema == pa.schema({"a": pa.int32()})


@pytest.mark.parametrize("keep", [0, 3, 30, -1, -17, -40])
def test_a_cut_off_file_is_refused(source, keep):
    file = source(record(a="long"), [{"a": n} for n in range(500)], sync_interval=100)
    file.path.write_bytes(file.path.read_bytes()[:keep])
    with pytest.raises(UnreadableFile, match="again"):
        table(file)


ROW = st.fixed_dictionaries(
    {"n": st.integers(-(2**63), 2**63 - 1), "s": st.none() | st.text(), "x": st.lists(st.floats(allow_nan=False))}
)


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "zstandard", "bzip2", "xz"])
@given(rows=st.lists(ROW, max_size=4))
def test_round_trip(source, codec, rows):
    schema = record(n="long", s=["null", "string"], x={"type": "array", "items": "double"})
    assert table(source(schema, rows, codec=codec, sync_interval=50)).to_pylist() == rows


def test_a_large_flat_file_keeps_its_values(tmp_path):
    kinds = {
        "id": "long",
        "size": ["float", "null"],
        "note": ["null", "string"],
        "raw": "bytes",
        "day": {"type": "int", "logicalType": "date"},
        "at": ["null", {"type": "long", "logicalType": "local-timestamp-micros"}],
    }
    schema = {"type": "record", "name": "R", "fields": [{"name": name, "type": kind} for name, kind in kinds.items()]}
    records = [
        {
            "id": -(n**3),
            "size": n / 4 if n % 3 else None,
            "note": "é" * (n % 200) if n % 7 else None,
            "raw": bytes([n % 256]),
            "day": date(2024, 1, 1 + n % 28),
            "at": datetime(1960, 1, 1, 0, 0, 0, n) if n % 5 else None,
        }
        for n in range(20_000)
    ]
    path = tmp_path / "large"
    with path.open("wb") as file:
        fastavro.writer(file, schema, records)
    assert path.stat().st_size > 2**21
    assert [row for chunk in avro.read(Input("large.avro", path)) for row in chunk.data.to_pylist()] == records


FLAT = {
    "flag": (["boolean", "null"], st.booleans()),
    "small": ("int", st.integers(-(2**31), 2**31 - 1)),
    "large": (["null", "long"], st.integers(-(2**63), 2**63 - 1)),
    "single": ("float", st.floats(width=32)),
    "real": (["null", "double"], st.floats()),
    "text": (["null", "string"], st.text()),
    "raw": ("bytes", st.binary()),
    "day": (["null", {"type": "int", "logicalType": "date"}], st.integers(-(10**6), 10**7)),
    "clock": ({"type": "int", "logicalType": "time-millis"}, st.integers(0, 86_399_999)),
    "moment": (MILLIS, st.integers(-(2**50), 2**50)),
}
FLAT_ROWS = st.fixed_dictionaries(
    {name: values | st.none() if "null" in kind else values for name, (kind, values) in FLAT.items()}
)


@given(rows=st.lists(FLAT_ROWS, min_size=1, max_size=8))
def test_flat_records_are_the_same_when_polars_decodes_them(source, monkeypatch, rows):
    file = source(record(**{name: kind for name, (kind, _) in FLAT.items()}), rows, sync_interval=40, codec="deflate")
    slow = table(file)
    with monkeypatch.context() as patch:
        patch.setattr(avro, "_QUICK_FROM_BYTES", 0)
        patch.setattr(avro, "islice", None)  # which only decoding one by one needs
        quick = table(file)
    assert quick.schema == slow.schema
    assert quick.drop_columns(["single", "real"]) == slow.drop_columns(["single", "real"])
    assert repr(quick.select(["single", "real"]).to_pylist()) == repr(slow.select(["single", "real"]).to_pylist())


@pytest.mark.parametrize(
    ("old", "new"),
    [(b"\x04\x10\x06abc", b"\x02\x10\x06abc"), (b"\x04\x10\x06abc", b"\x06\x10\x06abc"), (b"abc", b"a\xffc")],
)
def test_a_flat_block_with_a_wrong_count_or_text_is_refused(source, monkeypatch, old, new):
    monkeypatch.setattr(avro, "_QUICK_FROM_BYTES", 0)
    file = source(record(text="string"), [{"text": "abc"}, {"text": "def"}], sync_marker=b"0" * 16)
    content = file.path.read_bytes()
    assert old in content
    file.path.write_bytes(content.replace(old, new))
    with pytest.raises(UnreadableFile, match="damaged"):
        table(file)
