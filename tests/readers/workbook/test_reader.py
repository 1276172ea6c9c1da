import os
import subprocess
from dataclasses import replace
from datetime import date, datetime, time

import pyarrow as pa
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from lakegate.contracts.reader_settings import ReaderSettings
from lakegate.errors import UnreadableFile
from lakegate.readers.chunks import Input, Kind
from lakegate.readers.workbook import package as xlsx_package
from lakegate.readers.workbook import reader as xlsx


@pytest.fixture
def workbook(tmp_path):
    def write(rows, top=0, left=0, **options):
        options |= {"default_date_format": "yyyy-mm-dd hh:mm", "in_memory": True, "strings_to_urls": False}
        with xlsxwriter.Workbook(tmp_path / "file", options) as book:
            book.add_worksheet("Empty").write_blank(3, 3, None, book.add_format({"bold": True}))
            sheet = book.add_worksheet("Data")
            for r, row in enumerate(rows, top):
                for c, cell in enumerate(row, left):
                    if isinstance(cell, tuple):
                        sheet.write_formula(r, c, cell[0], None, cell[1])
                    elif cell is not None:
                        sheet.write(r, c, cell)
        return Input("file", tmp_path / "file", part="Data")

    return write


@pytest.mark.parametrize("date_1904", [False, True])
def test_a_titled_table_away_from_the_corner(workbook, date_1904):
    rows = [
        ["Stock report"],
        [],
        ["code", "count", "day", "seen", "at", "ok"],
        ["001", 3, date(2024, 2, 29), datetime(2024, 1, 2, 3, 4, 5), time(9, 30), True],
        [],
        ["002", ("=1+3", 4), date(2024, 3, 1), date(2024, 1, 3), None, False],
    ]
    source = workbook(rows, top=2, left=1, date_1904=date_1904)
    assert xlsx.parts(source) == ["Data"]
    list(xlsx.read(replace(source, sample=True)))
    (chunk,) = xlsx.read(source)
    assert chunk.data.to_pydict() == {
        "code": ["001", "002"],
        "count": [3, 4],
        "day": [date(2024, 2, 29), date(2024, 3, 1)],
        "seen": [datetime(2024, 1, 2, 3, 4, 5), datetime(2024, 1, 3)],
        "at": [time(9, 30), None],
        "ok": [True, False],
    }
    assert (list(chunk.lines), chunk.data["count"].type) == ([6, 8], pa.int64())


def test_skip_rows_counts_from_the_top_of_the_sheet(workbook):
    source = workbook([["x", "y"], ["a", "b"], [1, 2]], top=2)
    (chunk,) = xlsx.read(replace(source, settings=ReaderSettings(skip_rows=3)))
    assert chunk.data.to_pylist() == [{"a": 1, "b": 2}]


def test_a_mixed_column_keeps_every_value(workbook):
    cells = [1, 0.123456789012345, "soon", date(2024, 1, 2), True, ("=1/0", "#DIV/0!")]
    (chunk,) = xlsx.read(workbook([["n", "v"], *enumerate(cells)]))
    assert chunk.data["v"].to_pylist() == ["1", "0.123456789012345", "soon", "2024-01-02", "true", "#DIV/0!"]
    assert Kind.of(chunk.data.field("v")) is Kind.CELLS


def test_a_formula_without_a_result_is_reported(workbook):
    (chunk,) = xlsx.read(workbook([["n", "v"], [1, ("=1+1", "")]]))
    assert "1 formula" in chunk.notes.warnings[-1]


def test_a_stray_far_cell_is_refused(workbook):
    with pytest.raises(UnreadableFile, match="stray cells"):
        list(xlsx.read(workbook([["a"], *[[]] * 9000, [None] * 9000 + [1]])))


def test_a_workbook_that_unpacks_too_far_is_refused(workbook, monkeypatch):
    monkeypatch.setattr(xlsx_package, "MAX_WORKBOOK_BYTES", 1000)
    with pytest.raises(UnreadableFile, match="unpacks"):
        xlsx.parts(workbook([["a"]]))


@pytest.mark.parametrize("keep", [0, 3, 2000])
def test_a_cut_off_workbook_is_refused(workbook, keep):
    source = workbook([["a"]])
    source.path.write_bytes(source.path.read_bytes()[:keep])
    with pytest.raises(UnreadableFile, match="fetch it again"):
        xlsx.parts(source)


def test_cells_that_share_a_long_text_come_in_small_batches(workbook):
    text = "line_x0041_\r\n<é> " * 1800
    sizes = []
    for chunk in xlsx.read(workbook([("n", "note"), *((n, text) for n in range(5000))])):
        assert chunk.data["note"].unique().to_pylist() == [text]
        sizes.append((len(chunk.lines), chunk.data.nbytes))
    assert sum(rows for rows, _ in sizes) == 5000
    assert max(size for _, size in sizes) < 10 * 2**20


TEXT = st.text(st.characters(categories=["L", "N", "Zs"]), min_size=1)
ROW = st.tuples(st.integers(-(10**14), 10**14), st.none() | TEXT, st.none() | st.dates(date(1901, 1, 1)))


@given(st.lists(ROW, max_size=8))
def test_round_trip(workbook, rows):
    source = replace(workbook([("n", "text", "day"), *rows]), settings=ReaderSettings(header=True, skip_rows=0))
    (chunk,) = xlsx.read(source)
    assert [tuple(row.values()) for row in chunk.data.to_pylist()] == rows


@pytest.mark.slow
def test_a_small_workbook_of_one_long_shared_text_loads_in_little_memory(site, workbook):
    site.deliver("notes.xlsx", workbook([("n", "note"), *((n, "x" * 30_000) for n in range(20_000))]).path.read_bytes())
    with subprocess.Popen(site.command("load", site.source, "--dataset", "shop", "--yes")) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    assert usage.ru_maxrss < 1_000_000  # kB; its cells hold 600 MB
    assert site.table("data").scan(selected_fields=("n",)).to_arrow().num_rows == 20_000
