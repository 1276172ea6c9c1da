import sqlite3
from contextlib import closing
from dataclasses import replace

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lakegate.errors import UnreadableFile
from lakegate.readers.chunks import Input, Kind
from lakegate.readers.sqlite import reader as sqlite


def database(folder, script, rows=()):
    path = folder / "odd name?#%"
    path.unlink(missing_ok=True)
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.executescript(f"PRAGMA synchronous = OFF; {script}")
        if rows:
            connection.executemany(f"INSERT INTO t VALUES ({', '.join('?' * len(rows[0]))})", rows)
    return Input("shop.db", path, part="t")


def values(chunks):
    return [tuple(row.values()) for chunk in chunks for row in chunk.data.to_pylist()]


CELLS = (st.integers(-(2**63), 2**63 - 1), st.floats(allow_nan=False), st.text(), st.binary())


@given(st.lists(st.tuples(*(st.none() | cell for cell in CELLS))))
def test_every_value_comes_back(tmp_path_factory, rows):
    source = database(tmp_path_factory.getbasetemp(), "CREATE TABLE t (i INTEGER, r REAL, s TEXT, b BLOB)", rows)
    chunks = list(sqlite.read(source))
    assert values(chunks) == rows
    assert chunks[0].data.schema.types == [pa.int64(), pa.float64(), pa.string(), pa.binary()]


@pytest.mark.parametrize(
    ("declared", "stored", "expected"),
    [
        ("INTEGER", [2**53 + 1, "five"], ["9007199254740993", "five"]),
        ("INTEGER", [1, 2.5], [1.0, 2.5]),
        ("NUMERIC", [1, 2], [1.0, 2.0]),
        ("NUMERIC", [1, 2**53 + 1], [1, 2**53 + 1]),
        ("NUMERIC", [0.1 + 0.2, 2**53 + 1], ["0.30000000000000004", "9007199254740993"]),
        ("BOOLEAN", [0, 1], [0, 1]),
        ("", [7, ""], ["7", ""]),
        ("TEXT", ["a", b"\xff"], ["a", "X'FF'"]),
        ("BLOB", [None, b""], [None, b""]),
    ],
)
def test_a_late_value_decides_the_type(tmp_path, declared, stored, expected):
    source = database(tmp_path, f"CREATE TABLE t (v {declared})", [(stored[0],)] * 2000 + [(stored[1],)])
    assert repr([value for (value,) in values(sqlite.read(source))[-2:]]) == repr(expected)


def test_parts_are_the_users_tables(tmp_path):
    source = database(
        tmp_path,
        '''CREATE TABLE "a ""b""" ("x y" INTEGER PRIMARY KEY AUTOINCREMENT); INSERT INTO "a ""b""" VALUES (4);
        CREATE VIEW v AS SELECT 1; CREATE VIRTUAL TABLE notes USING fts5(body); INSERT INTO notes VALUES ('hi')''',
    )
    tables = {part: values(sqlite.read(replace(source, part=part))) for part in sqlite.parts(source)}
    assert tables == {'a "b"': [(4,)], "notes": [("hi",)]}


def test_keys_nulls_and_dates_are_noted(tmp_path):
    source = database(tmp_path, "CREATE TABLE t (a TEXT NOT NULL, b DATETIME, PRIMARY KEY (b, a)) WITHOUT ROWID")
    (chunk,) = sqlite.read(replace(source, span=sqlite.split(source, 1)[0]))
    assert chunk.notes.declared.key == ("b", "a")
    assert (chunk.notes.declared.columns[0].required, chunk.notes.declared.columns[0].type) == (True, None)
    assert [Kind.of(field) for field in chunk.data.schema] == [Kind.TYPED, Kind.QUOTED]


def test_spans_keep_rowid_order(tmp_path):
    rows = [(number * 7, f"{-number}") for number in range(-250, 250)]
    source = database(tmp_path, "CREATE TABLE t (id INTEGER PRIMARY KEY, rowid); CREATE INDEX i ON t (rowid)", rows)
    spans = sqlite.split(source, 100)
    chunks = [chunk for span in spans for chunk in sqlite.read(replace(source, span=span))]
    assert len(spans) > 2
    assert values(chunks) == rows == values(sqlite.read(source))
    assert [line for chunk in chunks for line in chunk.lines] == list(range(1, 501))


def test_text_that_is_not_utf8_is_rejected(tmp_path):
    source = database(tmp_path, "CREATE TABLE t (s TEXT); INSERT INTO t VALUES (CAST(x'e9' AS TEXT)), ('ok')")
    (chunk,) = sqlite.read(source)
    assert (values([chunk]), list(chunk.lines), [reject.line for reject in chunk.rejects]) == ([("ok",)], [2], [1])


def test_a_thousand_columns(tmp_path):
    row = tuple(range(1200))
    source = database(tmp_path, f"CREATE TABLE t ({', '.join(f'c{n} INT' for n in row)})", [row])
    assert values(sqlite.read(source)) == [row]


@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda b: b[:-4096], lambda b: b[:-9], lambda b: b[:-4096] + bytes(4096)]
)
def test_a_damaged_database_is_refused(tmp_path, damage):
    source = database(tmp_path, "CREATE TABLE t (s TEXT)", [("x" * 100,)] * 200)
    source.path.write_bytes(damage(source.path.read_bytes()))
    with pytest.raises(UnreadableFile, match=r"shop\.db"):
        list(sqlite.read(source))
