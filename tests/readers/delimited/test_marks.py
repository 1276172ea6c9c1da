import csv
import io
import random
import re
from dataclasses import replace
from itertools import accumulate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lakegate.readers.chunks import Input
from lakegate.readers.delimited import head, marks, spans
from lakegate.readers.delimited import reader as delimited
from lakegate.readers.delimited.dialect import Dialect

CELLS = ["", "plain", "a, b", 'the 5" disk', "two\nlines", "\n\n", '"', "x; y|z", "it's", "C:\\dir\\", "é", " pad "]


@given(st.lists(st.sampled_from([b"\n", b"\r", b"\r\n", b"a", b"b" * 7, b"c" * 61]), max_size=40).map(b"".join))
def test_lines_start_where_python_says(text):
    assert marks.line_bounds(text).tolist() == list(accumulate(map(len, text.splitlines(True)), initial=0))


PIECES = [b'"', b'""', b'"a"', b",", b"\n", b"\r\n", b"\r", b"a", b"b" * 61, b"," + b"c" * 62, b'"%b"' % (b"d" * 127)]
STRICT = re.compile(rb'(?:(?:"(?:[^"]|"")*+"|[^",\r\n]*+)[,\r\n])*+(?:"(?:[^"]|"")*+"?|[^",\r\n]*+)')
"""Strict CSV, whose last cell may still be open."""


@given(st.lists(st.sampled_from(PIECES), max_size=14).map(b"".join))
def test_quotes_are_sound_exactly_in_strict_csv_wherever_they_lie_in_their_words(text):
    is_sound = marks.are_sound(text, Dialect(","), marks.bits_of(text, '"'), marks.line_ends(text))
    assert is_sound == bool(STRICT.fullmatch(text))


@pytest.mark.parametrize("place", [62, 63, 64, 65, 127, 128])
@pytest.mark.parametrize(("cell", "is_sound"), [(b',"a",', True), (b'x"a",', False), (b',"a"x', False)])
def test_a_quote_sees_its_neighbour_in_the_next_word(place, cell, is_sound):
    for text in (b"a" * (place - shift) + cell + b"z\n" for shift in (1, 3)):
        assert marks.are_sound(text, Dialect(","), marks.bits_of(text, '"'), marks.line_ends(text)) == is_sound


def written(generator, path, rows, tail=""):
    text, line_end = io.StringIO(), generator.choice(["\n", "\r\n"])
    options = {"delimiter": generator.choice(",;|"), "quoting": generator.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])}
    cells = generator.sample(CELLS, generator.randrange(1, 5))
    body = [[n, n / 4, *generator.choices(cells, k=2)] for n in range(rows)]
    csv.writer(text, lineterminator=line_end, **options).writerows([["id", "share", "left", "right"], *body])
    path.write_bytes((text.getvalue() + tail.replace(",", options["delimiter"])).encode())
    return Input("data.csv", path), [[str(cell) or None for cell in row] for row in body]


def rows_of(chunks):
    return [(line, list(row.values())) for c in chunks for line, row in zip(c.lines, c.data.to_pylist(), strict=True)]


@pytest.mark.parametrize("tail", ["", '90,1.5,5" disk,z\n91,1.5,"a\nb",z\n', '90,1.5,"open,z\n91,1.5,a,z\n'])
def test_spans_give_the_rows_and_lines_of_the_whole_wherever_the_steps_fall(tmp_path, monkeypatch, tail):
    generator = random.Random(5)
    for _ in range(40):
        source, expected = written(generator, tmp_path / "data.csv", 40, tail)
        monkeypatch.setattr(spans, "_STEP_BYTES", generator.randrange(1, 60))
        cut = delimited.split(source, generator.randrange(40, 200))
        found = rows_of(chunk for span in cut for chunk in delimited.read(replace(source, span=span)))
        assert len(cut) > 1
        assert found == rows_of(delimited.read(source))
        assert [row for _, row in found[:40]] == expected


def test_a_glance_at_a_plain_file_gives_what_a_study_would(tmp_path):
    generator, glanced = random.Random(6), 0
    for _ in range(200):
        source, _ = written(generator, tmp_path / "data.csv", 14)
        glanced += head._plain_head(source, source.path.read_bytes()) is not None
        quick = list(delimited.read(source))
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(head, "_plain_head", lambda *_: None)
            studied = list(delimited.read(source))
        assert (rows_of(quick), quick[0].notes) == (rows_of(studied), studied[0].notes), source.path.read_text()
    assert glanced > 60
