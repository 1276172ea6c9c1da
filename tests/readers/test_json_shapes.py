"""Tables that JSON holds otherwise than as an array of objects."""

import json

import pytest

from lakegate.contracts.reader_settings import ReaderSettings
from lakegate.readers import envelope
from lakegate.readers.chunks import Input
from lakegate.readers.formats import FORMATS
from lakegate.readers.json import layout

TWO = [{"a": "x", "n": 1}, {"a": "y", "n": 2}]


@pytest.fixture
def read(tmp_path):
    def chunks(document, known=(), **settings):
        (tmp_path / "file").write_text(json.dumps(document, indent=1))
        source = Input("file", tmp_path / "file", ReaderSettings(**settings), known_columns=known)
        return list(FORMATS["json"].read(source))

    return chunks


def rows(chunks):
    return [row for chunk in chunks for row in (chunk.data if type(chunk.data) is list else chunk.data.to_pylist())]


def keyed(*keys, column="key"):
    return [{column: key, **record} for key, record in zip(keys, TWO * 2, strict=False)]


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        ({"1041": TWO[0], "1042": TWO[1]}, keyed("1041", "1042")),
        ({"007": TWO[0]}, keyed("007")),
        ({"US": TWO[0], "FR": TWO[1]}, keyed("US", "FR")),
        ({"ann": TWO[0], "bo": TWO[1], "cy": TWO[0]}, keyed("ann", "bo", "cy")),
        ({"1": {"key": "own"}, "2": None}, [{"key_2": "1", "key": "own"}, {"key_2": "2"}]),
        ({"1": {"tags": TWO}, "2": {"tags": []}}, [{"key": "1", "tags": TWO}, {"key": "2", "tags": []}]),
        ({"status": "ok", "data": {"u1": TWO[0], "u2": TWO[1]}}, keyed("u1", "u2")),
        ({"users": {"u1": TWO[0], "u2": TWO[1]}}, keyed("u1", "u2")),
        ({"a": {"3": "x", "5": "y"}, "n": {"3": 1, "5": 2}}, keyed("3", "5")),
        ({"US": {"2020": 1}, "FR": {"2020": 2}}, [{"key": "US", "2020": 1}, {"key": "FR", "2020": 2}]),
        ([["a", "n"], ["x", 1], ["y", 2]], TWO),
        ([["a", "2020"], ["x", 1]], [{"a": "x", "2020": 1}]),
        ([["x", 1], ["y", 2]], [{"column_1": "x", "column_2": 1}, {"column_1": "y", "column_2": 2}]),
        ([["2024-01-01"], ["2024-01-02"]], [{"column_1": "2024-01-01"}, {"column_1": "2024-01-02"}]),
        ({"range": "A1:B3", "values": [["a", "n"], ["x", "1"], ["y"]]}, [{"a": "x", "n": "1"}, {"a": "y", "n": None}]),
        ({"columns": ["a", "n"], "index": [5, 9], "data": [["x", 1], ["y", 2]]}, keyed(5, 9, column="index")),
        ({"rows": [["x", 1], ["y", 2]], "columns": ["a", "n"]}, TWO),
        ({"fields": [{"name": "a"}, {"name": "n"}], "data": [["x", 1], ["y", 2]]}, TWO),
        ({"meta": {"view": {"columns": [{"name": "a"}, {"name": "n"}]}}, "data": [["x", 1], ["y", 2]]}, TWO),
        ({"columns": ["a", "a", 0], "data": [[1, 2, 3]]}, [{"a": 1, "a_2": 2, "0": 3}]),
        ({"columns": ["a"], "index": [], "data": []}, []),
    ],
)
def test_a_table_in_another_shape(read, document, expected):
    assert rows(read(document)) == expected


@pytest.mark.parametrize(
    "document",
    [
        {"billing": {"city": "Oslo"}, "shipping": {"city": "Bern"}},
        {"server": {"port": 1}, "database": {"url": "x"}, "log": {"level": 2}},
        {"id": 7, "1": {"a": 1}, "2": {"a": 2}},
        {"order_id": 7, "items": {"1": {"a": 1}, "2": {"a": 2}}},
        {"type": "LineString", "coordinates": [[0, 1], [2, 3]]},
        {"name": "identity", "data": [[1, 0], [0, 1]]},
        {"columns": ["a"], "data": [[1, 2]]},
    ],
)
def test_a_record_that_only_resembles_one_stays_whole(read, document):
    assert rows(read(document)) == [document]


def test_lists_of_unlike_lengths_stay_lists(read):
    assert rows(read([[1], [2, 3]])) == [{"value": [1]}, {"value": [2, 3]}]


def test_a_row_of_the_wrong_length_is_rejected(read):
    (chunk,) = read([["a", "n"], ["x", 1], ["y", 2, 3], 4])
    assert (rows([chunk]), [reject.line for reject in chunk.rejects]) == (TWO[:1], [2, 3])


def test_a_doubtful_header_warns_and_can_be_set(read):
    words = [["ann", "oslo"], ["bo", "bern"]]
    assert "header: false" in read(words)[0].notes.warnings[0]
    assert len(rows(read(words, header=False))) == len(rows(read(words, known=("column_1", "column_2")))) == 2


@pytest.mark.parametrize(
    ("document", "known", "expected"),
    [
        ({"1": TWO[0]}, ("1",), [{"1": TWO[0]}]),
        ([[1, 2]], ("value",), [{"value": [1, 2]}]),
        ({"columns": ["a"], "data": [[1]]}, ("columns", "data"), [{"columns": ["a"], "data": [[1]]}]),
        ({"ann": TWO[0]}, ("key", "a", "n"), keyed("ann")),
        ({}, ("key", "a", "n"), []),
    ],
)
def test_a_table_keeps_the_shape_that_it_was_made_with(read, document, known, expected):
    assert rows(read(document, known)) == expected


@pytest.mark.parametrize("shape", ["keyed", "enveloped", "arrays", "split", "columns"])
def test_a_large_file_is_read_as_a_small_one(read, monkeypatch, shape):
    records, cells = {f"u{n}": {"a": "x", "n": n} for n in range(200)}, [["x", n] for n in range(200)]
    document = {
        "keyed": records,
        "enveloped": {"count": 200, "results": records},
        "arrays": [["a", "n"], *cells],
        "split": {"data": cells, "columns": ["a", "n"], "index": [[key, "z"] for key in records]},
        "columns": {"a": {n: [[1]] * 9 for n in range(200)}, "n": {n: n for n in range(200)}},
    }[shape]
    small = rows(read(document))
    monkeypatch.setattr(envelope, "LONG_BYTES", 300)
    monkeypatch.setattr(layout, "_PREVIEW_ROWS", 5)
    assert [row["n"] for row in small] == list(range(200))
    assert rows(read(document)) == small


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"1": TWO[0], "2": TWO[1]}, {"solo": TWO[0]}),
        ([["a", "n"], ["x", 1], ["y", 2]], [["n", "a"], [1, "x"]]),
        ({"columns": ["a", "n"], "data": [["x", 1], ["y", 2]]}, {"columns": ["a", "n"], "data": [["x", 1]]}),
    ],
)
def test_later_files_join_the_table_and_verify(site, first, second):
    for number, document in enumerate((first, second)):
        site.deliver(f"orders/{number}.json", json.dumps(document))
        site.load()
    assert [row[-2:] for row in site.rows()] == [("x", 1), ("y", 2), ("x", 1)]
    assert site.project.verify().findings == []


NAMES = [f"team {letter}" for letter in "abcdefghij"]


@pytest.mark.parametrize(
    ("document", "known", "expected"),
    [
        ({"SSAF": TWO, "HSAG15": TWO[:1]}, (), keyed("SSAF", "SSAF", "HSAG15")),
        ({"007": TWO}, (), keyed("007", "007")),
        (dict.fromkeys(NAMES, TWO), (), [row for name in NAMES for row in keyed(name, name)]),
        ({"1": [], "2": TWO, "3": None}, (), [{"key": "1"}, *keyed("2", "2"), {"key": "3"}]),
        ({"1": [{"key": "own"}]}, (), [{"key_2": "1", "key": "own"}]),
        ({"1": ["x", "y"], "2": []}, (), [{"key": "1", "value": "x"}, {"key": "1", "value": "y"}, {"key": "2"}]),
        ({"status": "ok", "data": {"u1": TWO[:1], "u2": TWO[1:]}}, (), keyed("u1", "u2")),
        ({"ann": TWO}, ("key", "a"), keyed("ann", "ann")),
        ({"u1": []}, ("key", "a"), [{"key": "u1"}]),
        ({"u1": TWO, "u2": TWO}, ("u1", "u2"), [{"u1": TWO, "u2": TWO}]),
        ({"data": {"u1": TWO, "u2": TWO}}, ("data",), [{"data": {"u1": TWO, "u2": TWO}}]),
        ({"2024": TWO}, ("a", "n"), TWO),
        ({"issues": [{"key": "A-1"}]}, ("key",), [{"key": "A-1"}]),
        ({"issues": []}, ("key",), []),
    ],
)
def test_lists_keyed_by_id_give_a_row_for_each_member(read, document, known, expected):
    assert rows(read(document, known)) == expected


@pytest.mark.parametrize(
    "document",
    [
        {"orders": TWO, "customers": TWO},
        {"authors": TWO, "editors": TWO, "reviewers": []},
        {"orders_2024": [{"id": 1, "total": 2}], "customers_2024": [{"id": 1, "name": "x"}]},
        {name: [{"id": 1, name: 2}] for name in NAMES},
        {"2020": [1, 2], "2021": [3, 4]},
        {f"x{n}": [1, 2] for n in range(60)},
        {"ipv4": ["a", "b"], "ipv6": ["c"]},
        {name: ["x"] * place for place, name in enumerate(NAMES)},
        {"id": 7, "1": TWO, "2": TWO},
    ],
)
def test_other_lists_under_keys_stay_one_record(read, document):
    assert rows(read(document)) == [document]


def test_a_large_file_of_keyed_lists_is_streamed(read, monkeypatch):
    document = {f"u{n}": [{"n": n}, {"n": n}] for n in range(200)}
    small = rows(read(document))
    monkeypatch.setattr(envelope, "LONG_BYTES", 300)
    chunks = read(document | {"count": 200})
    assert rows(chunks) == small and len(small) == 400
    assert [(one.line, one.raw) for chunk in chunks for one in chunk.rejects] == [(401, '"count": 200')]


@pytest.mark.slow
def test_later_keyed_lists_join_the_table_and_verify(site):
    for number, document in enumerate(({"US": TWO, "FR": []}, {"Chad": TWO[:1]})):
        site.deliver(f"orders/{number}.json", json.dumps(document))
        site.load()
    assert site.rows() == [("US", "x", 1), ("US", "y", 2), ("FR", None, None), ("Chad", "x", 1)]
    assert site.project.verify().findings == []
