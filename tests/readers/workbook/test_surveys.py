"""Workbooks are surveyed in blocks and side by side, which changes no row and no refusal."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lakegate import LoadRefused
from lakegate.readers.workbook.addresses import filled_cells, with_addresses
from tests.readers.workbook.books import grid, rewrite, rows_of, write

SPELLINGS = {
    '<c r="{}{}"><v>1</v></c>': True,
    '<c r="{}{}" t="inlineStr"><is><t>r="Z9"</t></is></c>': True,
    '<c s="1" r="{}{}"><v>1</v></c>': True,
    "<c r='{}{}'><v>1</v></c>": True,
    '<c\nr = "{}{}"><v>1</v></c>': True,
    '<x:c r="{}{}"><x:v>1</x:v></x:c>': True,
    "<c><v>1</v></c>": True,
    '<c r="{}{}" s="1"/>': False,
    '<c r="{}{}"></c>': False,
    "<c/>": False,
}
"""Ways to write a cell, each with whether it has a value."""


@given(st.lists(st.lists(st.sampled_from(list(SPELLINGS)), max_size=4), max_size=4), st.booleans())
def test_the_filled_cells_are_found_however_they_are_written(rows, is_cut):
    cells = ["".join(map(str.format, row, "ABCD", [number] * 4)) for number, row in enumerate(rows, 1)]
    blocks = [f'<row r="{number}">{row}</row>'.encode() for number, row in enumerate(cells, 1)]
    found = [filled_cells(block) for block in with_addresses(blocks if is_cut else [b"".join(blocks)])]
    filled = [(r, c) for r, row in enumerate(rows, 1) for c, cell in enumerate(row, 1) if SPELLINGS[cell]]
    for side in (0, 1):
        assert {number for numbers in found for number in numbers[side]} == {cell[side] for cell in filled}


def test_a_long_shared_text_is_read_whole_under_a_prefix(tmp_path):
    path = write(tmp_path / "book.xlsx", grid(["id", "text"], *([n, "x" * 30_000] for n in range(300))))
    prefixed = re.compile(rb"<(/?)(sst|si|t)\b")
    rewrite(path, "xl/sharedStrings.xml", lambda xml: prefixed.sub(rb"<\1x:\2", xml).replace(b"xmlns=", b"xmlns:x="))
    assert rows_of(path) == [(n, "x" * 30_000) for n in range(300)]


@pytest.mark.parametrize("rows", [49, 50, 51, 199, 200, 260])
@pytest.mark.parametrize("title", [[], [["Boats by port"], []]], ids=["plain", "titled"])
def test_no_row_is_lost_where_the_study_of_the_head_ends(tmp_path, title, rows):
    records = [(n, n / 4, f"port {n}") for n in range(1, rows)]
    assert rows_of(write(tmp_path / "book.xlsx", grid(*title, ["id", "share", "port"], *records))) == records


def test_a_broken_workbook_among_many_is_named_and_can_wait_alone(site):
    for number in range(6):
        write(site.deliver(f"orders/{number}.xlsx", b""), grid(["id", "port"], [number, "Oban"]))
    site.deliver("orders/3.xlsx", (site.source / "orders/3.xlsx").read_bytes()[:900])
    assert "3.xlsx: It is not a readable workbook" in str(site.refused())
    with pytest.raises(LoadRefused):
        site.load(each_file=True)
    assert site.rows() == [(number, "Oban") for number in (0, 1, 2, 4, 5)]
    assert len(site.project.waiting()) == 1
