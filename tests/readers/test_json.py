import json
import threading
from contextlib import closing
from dataclasses import replace
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lakegate.contracts.reader_settings import ReaderSettings
from lakegate.errors import UnreadableFile
from lakegate.readers import envelope
from lakegate.readers.chunks import Input
from lakegate.readers.formats import FORMATS
from lakegate.readers.json import cursor as json_cursor
from lakegate.readers.json import document as json_document
from lakegate.readers.json import lines as json_lines
from lakegate.readers.records import records_to_table


@pytest.fixture
def source(tmp_path):
    def write(text, **settings):
        (tmp_path / "file").write_bytes(text if isinstance(text, bytes) else text.encode())
        return Input("file", tmp_path / "file", ReaderSettings(**settings))

    return write


@pytest.fixture
def as_if_large(monkeypatch):
    monkeypatch.setattr(envelope, "LONG_BYTES", 100)
    monkeypatch.setattr(json_cursor, "_READ_CHARACTERS", 7)
    monkeypatch.setattr(json_document, "_RUN_CHARACTERS", 250)
    for module in (json_lines, json_document):
        monkeypatch.setattr(module, "LESSON_BYTES", 100)
        monkeypatch.setattr(module, "CHUNK_BYTES", 1000)


def read(source, name="json"):
    return list(FORMATS[name].read(source))


def rows(chunks):
    tables = [records_to_table(c.data, c.records_kind) if isinstance(c.data, list) else c.data for c in chunks]
    assert [table.num_rows for table in tables] == [len(chunk.lines) for chunk in chunks]
    return [row for table in tables for row in table.to_pylist()]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["json", "jsonl"])
@pytest.mark.parametrize(
    "text",
    [
        '[{"a": "é"}, {"a": "b"}]',
        '{"a": "é"}\r\n\r\n{"a": "b"}',
        '{\n "a": "é"\n}\n{\n "a": "b"\n}\n',
        '{\n"count": 2, "results": [{"a": "é"}, {"a": "b"}], "next": null}',
        '{\n"response": {"status": 1, "people": [{"a": "é"}, {"a": "b"}]}}',
        '{\n"type": "FeatureCollection", "id": 1, "features": [{"a": "é"}, {"a": "b"}]}',
    ],
)
def test_records_are_found_in_any_layout(source, text, name, encoding):
    assert rows(read(source(text.encode(encoding)), name)) == [{"a": "é"}, {"a": "b"}]


def test_what_an_envelope_holds_besides_is_named(source):
    notes = read(source('{"count": 0, "results": [], "next": null}'))[-1].notes
    assert notes.facts == {"records": "results"}
    assert "count, next" in notes.warnings[0]


def test_a_record_that_holds_a_list_stays_whole_unless_set(source):
    order = {"orderId": 7, "items": [{"sku": "a"}]}
    assert rows(read(source(json.dumps(order)))) == [order]
    assert rows(read(source(json.dumps({"o": order}), records="o.items"))) == order["items"]
    with pytest.raises(UnreadableFile, match="keys found: orderId, items"):
        read(source(json.dumps(order), records="lines"))


def test_broken_lines_are_rejected_by_number(source):
    (chunk,) = read(source(b'{"a":"\xc3\xa9"}\n{"a":\n\n5\n{"a":"\\ud800"}\n{"a":"\xff"}\n{"a":"z"}'), "jsonl")
    assert [reject.line for reject in chunk.rejects] == [2, 4, 5, 6]
    assert (list(chunk.lines), chunk.rejects[0].raw, chunk.raw(7)) == ([1, 7], '{"a":', '{"a":"z"}')


@pytest.mark.parametrize("layout", ["lines", "array", "envelope"])
@pytest.mark.parametrize(
    ("usual", "odd", "expected"),
    [
        ("1", "12345678901234567890", [12345678901234567890]),
        ("1", "1.5", [1.5]),
        ("1", '"007"', ["007"]),
        ("1", "true", ["true", True]),
        ("0.5", "9007199254740993", [9007199254740993]),
        ("0.5", "99999999999999.99", [Decimal("99999999999999.99")]),
        ("0.5", "0.30000000000000004", [0.30000000000000004]),
        ("0.5", "1e-999", ["1E-999"]),
        ("0.5", '"1.50"', ["1.50"]),
        ("null", "3", [3]),
        ("[]", "[3]", [[3]]),
        ("{}", '{"b":3}', [{"b": 3}]),
        ('"x"', "1.5", ["1.5", 1.5]),
        ('"2020-01-01"', '"2020-01-01 10:00"', ["2020-01-01 10:00"]),
        ('{"b":1}', '{"b":1,"b":2}', [{"b": 1, "b_2": 2}]),
    ],
)
def test_an_odd_value_far_into_a_file_is_kept(source, as_if_large, layout, usual, odd, expected):
    records = [f'{{"n":{n},"a":{odd if n == 150 else usual}}}' for n in range(300)]
    array = "[" + ", ".join(records) + "]"
    text = {
        "lines": "\n".join(records),
        "array": array,
        "envelope": f'{{"data":{array},"y":[{{"n":1}}],"has_more":false}}',
    }[layout]
    chunks = read(source(text))
    found = rows(chunks)
    assert [row["n"] + 1 for row in found] == [line for chunk in chunks for line in chunk.lines] == [*range(1, 301)]
    assert found[150]["a"] in expected


def test_spans_hold_each_line_once(source, as_if_large):
    lines = ['{"n":0}{"n":0}' if n == 90 else "" if n % 7 == 0 else f'{{"n":{n}}}' for n in range(1, 400)]
    whole = source("\ufeff" + "\r\n".join(lines))
    spans = json_lines.split(whole, 1500)
    chunks = [chunk for span in spans for chunk in read(replace(whole, span=span), "jsonl")]
    assert len(spans) > 1
    assert [reject.line for chunk in chunks for reject in chunk.rejects] == [90]
    expected = [n for n in range(1, 400) if n % 7 and n != 90]
    assert [row["n"] for row in rows(chunks)] == [line for chunk in chunks for line in chunk.lines] == expected


@given(st.lists(st.integers(0, 1500), min_size=2, max_size=12), st.integers(1, 3000), st.sampled_from(["", "\n"]))
def test_lines_longer_than_a_block_or_a_span_stay_whole(source, as_if_large, lengths, size, ending):
    records = [{"text": "x" * length} for length in lengths]
    whole = source("\n".join(map(json.dumps, records)) + ending)
    chunks = [chunk for span in json_lines.split(whole, size) for chunk in read(replace(whole, span=span), "jsonl")]
    assert rows(chunks) == rows(read(whole, "jsonl")) == records
    assert [line for chunk in chunks for line in chunk.lines] == [*range(1, len(records) + 1)]


@pytest.mark.parametrize("ending", ["", '\n{"a": "b"}\n'])
def test_a_line_past_the_limit_is_refused(source, as_if_large, monkeypatch, ending):
    monkeypatch.setattr(json_lines, "MAX_RECORD_BYTES", 2000)
    with pytest.raises(UnreadableFile, match="a line is past the limit"):
        read(source('{"a": "b"}\n' + json.dumps({"a": "x" * 5000}) + ending), "jsonl")


def test_a_large_document_that_is_damaged_or_left_unfinished_leaves_no_thread(source, as_if_large):
    text, before = json.dumps([{"n": n} for n in range(3000)], indent=1), set(threading.enumerate())
    with closing(FORMATS["json"].read(source(text))) as chunks:
        assert rows([next(chunks)])[0] == {"n": 0}
    with pytest.raises(UnreadableFile, match="line 8703"):
        read(source(text.replace('"n": 2900', '"n": oops')))
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize(
    ("name", "text", "problem"),
    [
        ("json", " \n", "empty"),
        ("jsonl", "", "empty"),
        ("json", '[{"a": 1},\n{"a": ', "line 2"),
        ("json", '[{"a": 1}', "where the file ends"),
        ("json", "<html>", "not valid JSON"),
        ("jsonl", "id,name\n1,x\n2,y", "not JSON Lines"),
        ("json", r'[["a\ud800", "b"], [1, 2]]', "half of a character"),
        ("json", r'{"1": {"a": 1}, "2": {"a": 2}, "\ud800": {"a": 3}}', "half of a character"),
        ("json", r'{"a": {"0": "\ud800", "1": "y"}}', "half of a character"),
        ("json", "[" * 5000, "nested"),
        ("jsonl", '{"a":' * 50 + "1" + "}" * 50, "nested"),
    ],
)
def test_unreadable_files_say_why(source, name, text, problem):
    with pytest.raises(UnreadableFile, match=problem):
        read(source(text), name)


RECORD = st.fixed_dictionaries(
    {
        "n": st.none() | st.integers(-(10**30), 10**30),
        "x": st.none() | st.floats(allow_nan=False, allow_infinity=False),
        "inner": st.none() | st.lists(st.none() | st.fixed_dictionaries({"n": st.none() | st.text()}), max_size=3),
    }
)


@given(st.lists(RECORD, min_size=1, max_size=12), st.booleans(), st.booleans())
def test_round_trip(source, as_if_large, records, as_lines, escaped):
    records = records * 3
    lines = [json.dumps(record, ensure_ascii=escaped) for record in records]
    assert rows(read(source("\n".join(lines) if as_lines else f"[{','.join(lines)}]"))) == records
