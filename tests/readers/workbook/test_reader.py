import struct
import zipfile
from dataclasses import replace
from datetime import date, datetime, time

import pyarrow as pa
import pytest
import xlsxwriter
import xlwt
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.processes import timed
from lakegate import LoadRefused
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
    assert timed(site.command("load", site.source, "--dataset", "shop", "--yes")).peak_mb < 500  # its cells hold 600 MB
    assert site.table("data").scan(selected_fields=("n",)).to_arrow().num_rows == 20_000


def written(site, fill, name="orders.xlsx"):
    with xlsxwriter.Workbook(site.source / name) as book:
        fill(book, book.add_worksheet())


@pytest.mark.parametrize(
    ("code", "numbers", "shown"),
    [
        ("00000", [601, 94107, 1234567], ["00601", "94107", "1234567"]),
        ("000\\-00\\-0000", [1234567, 123456789], ["001-23-4567", "123-45-6789"]),
        ("0.00", [1, 2.5], [1, 2.5]),
        ("#,##0", [7, 1200], [7, 1200]),
    ],
)
def test_a_format_that_pads_with_zeros_is_part_of_the_value(site, code, numbers, shown):
    def fill(book, sheet):
        sheet.write("B2", "code")
        sheet.write_column("B3", numbers, book.add_format({"num_format": code}))

    written(site, fill)
    site.load()
    assert site.rows() == [(value,) for value in shown]


@pytest.mark.parametrize(("results", "loaded"), [((0, 0), [None, None]), ((0, 4), [0, 4])])
def test_a_writers_placeholder_is_not_the_result_of_a_formula(site, results, loaded):
    def fill(_, sheet):
        sheet.write_row("A1", ["n", "twice"])
        for row, result in enumerate(results, 1):
            sheet.write(row, 0, 2 * row - 2)
            sheet.write_formula(row, 1, f"=2*A{row + 1}", None, result)

    written(site, fill)
    (table,) = site.load().tables
    assert [twice for _, twice in site.rows()] == loaded
    assert any("never calculated" in warning for warning in table.warnings) == (None in loaded)


def test_serial_60_and_negative_serials_are_no_dates(site):
    def fill(book, sheet):
        sheet.write("A1", "day")
        sheet.write_column("A2", [59, 60, 61, -3], book.add_format({"num_format": "dd/mm/yyyy"}))

    written(site, fill)
    (table,) = site.load().tables
    assert site.rows() == [("1900-02-28",), ("1900-02-29",), ("1900-03-01",), ("-3",)]
    assert any("no real date, the first in row 3" in warning for warning in table.warnings)


def test_merged_cells_give_each_row_their_value_and_label_their_columns(site):
    def fill(_, sheet):
        sheet.merge_range("B1:E1", "Landings in March")
        sheet.merge_range("B2:B4", "coast")
        sheet.merge_range("C2:C4", "port")
        sheet.merge_range("D2:E2", "Catch")
        sheet.write_row("D3", ["cod", "ling"])
        sheet.write_row("D4", ["t", "kg"])
        sheet.merge_range("B5:B6", "West")
        for row, cells in enumerate([["Oban", 1, 2], ["Mull", 3, 4], ["Wick", 5, 6]], 4):
            sheet.write_row(row, 2, cells)

    written(site, fill)
    site.load()
    assert site.rows() == [("West", "Oban", 1, 2), ("West", "Mull", 3, 4), (None, "Wick", 5, 6)]
    assert site.table().schema().find_field("ling").doc == "Catch / ling (kg)"


def test_text_cells_are_typed_as_in_a_csv(site):
    written(
        site,
        lambda _, sheet: [
            sheet.write_row(n, 0, row)
            for n, row in enumerate([["day", "sum", "code"], ["31/01/2024", "1,250.50", "007"]])
        ],
    )
    site.load()
    assert site.rows() == [(date(2024, 1, 31), 1250.5, "007")]


def two_sheets(book, first):
    sheets = {first: ["a,b", "1,2", "3,4", "", "van,km,fuel", "V1,5,6", "V2,7,8"]}
    if book:
        sheets[book.add_worksheet("Sales #1")] = ["n", "9"]
    for sheet, rows in sheets.items():
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, [int(cell) if cell.isdecimal() else cell for cell in row.split(",")])


def test_a_second_table_does_not_rename_the_first(site):
    written(site, lambda book, sheet: two_sheets(None, sheet))
    assert [table.name for table in site.load().tables] == ["orders", "orders_sheet1_2"]


def test_a_source_may_name_one_sheet(site):
    written(site, two_sheets)
    assert [table.rows_written for table in site.load(f"{site.source}/orders.xlsx#Sales #1").tables] == [1]
    assert [table.rows_written for table in site.project.load(dataset="shop").tables] == [0]
    with pytest.raises(LoadRefused, match="It has: Sheet1, Sheet1:2, Sales #1"):
        site.load(f"{site.source}/orders.xlsx#Costs")


def test_a_range_stands_in_for_the_tables_found_on_its_sheet(site):
    written(site, two_sheets)
    site.contract.parent.mkdir()
    site.contract.write_text(
        "source: ../source\ntables:\n  vans:\n    files: ['orders.xlsx#Sheet1']\n    reader: {range: 'A5:B'}\n"
    )
    report = site.load()
    assert (site.rows("vans"), len(report.tables)) == ([("V1", 5), ("V2", 7)], 2)


def open_document(path, rows):
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text")
    )
    table = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f'<office:document-content {spaces}><office:body><office:spreadsheet><table:table table:name="Sheet1">'
            f"{table}</table:table></office:spreadsheet></office:body></office:document-content>",
        )


def cell(shown, more=""):
    kind = f'"float" office:value="{int(shown)}"' if shown.isdecimal() else '"string"'
    return f"<table:table-cell office:value-type={kind} {more}><text:p>{shown}</text:p></table:table-cell>"


def test_an_open_document_has_merged_cells_and_zeros_too(site):
    rows = [
        cell("coast") + cell("zip") + cell("n"),
        cell("West", 'table:number-rows-spanned="2"') + cell("00601") + cell("1"),
        "<table:covered-table-cell/>" + cell("94107") + cell("2"),
    ]
    open_document(site.source / "orders.ods", rows)
    site.load()
    assert site.rows() == [("West", "00601", 1), ("West", "94107", 2)]


def test_an_open_document_that_repeats_a_cell_past_the_limit_is_refused(tmp_path):
    open_document(tmp_path / "file", [cell("x", 'table:number-columns-repeated="16000"')] * 4000)
    with pytest.raises(UnreadableFile, match="limit"):
        list(xlsx.read(Input("file", tmp_path / "file", part="Sheet1")))


def test_an_excel_97_workbook(site):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Sheet1")
    for column, name in enumerate(["coast", "day", "n"]):
        sheet.write(0, column, name)
    sheet.write_merge(1, 2, 0, 0, "Côte")
    for row in (1, 2):
        sheet.write(row, 1, date(2024, 2, row), xlwt.easyxf(num_format_str="YYYY-MM-DD"))
        sheet.write(row, 2, 10 * row)
    sheet.write(3, 0, "Total")
    sheet.write(3, 2, 30)
    book.save(path := site.source / "orders.xls")
    site.load()
    assert site.rows() == [("Côte", date(2024, 2, 1), 10), ("Côte", date(2024, 2, 2), 20)]
    for keep in (8, 600, 2000):
        (cut := site.root / f"{keep}").write_bytes(path.read_bytes()[:keep])
        with pytest.raises(UnreadableFile, match="fetch it again"):
            xlsx.parts(Input("cut", cut))


def binary_records(*records):
    """Of an .xlsb: each is a type and a length, seven bits to a byte, and then its bytes."""

    def varint(number):
        return bytes([number]) if number < 128 else bytes([number & 127 | 128, number >> 7])

    return b"".join(varint(kind) + varint(len(body)) + body for kind, body in records)


def wide(text):
    return struct.pack("<I", len(text)) + text.encode("utf-16-le")


def test_a_binary_workbook(site):
    def relation(kind, target):
        kind = f"http://schemas.openxmlformats.org/officeDocument/2006/relationships/{kind}"
        return f'<Relationships><Relationship Id="r1" Type="{kind}" Target="{target}"/></Relationships>'

    cells = []
    for number, (text, value) in enumerate([("port", "boats"), ("Oban", 14), ("Wick", 9)]):
        second = (6, wide(value)) if number == 0 else (5, struct.pack("<d", value))
        cells += [
            (0, struct.pack("<I13x", number)),
            (6, bytes(8) + wide(text)),
            (second[0], struct.pack("<I4x", 1) + second[1]),
        ]
    book = [(131, b""), (156, bytes(8) + wide("r1") + wide("Sheet1")), (144, b""), (132, b"")]
    sheet = [(129, b""), (148, struct.pack("<4I", 0, 2, 0, 1)), (145, b""), *cells, (146, b""), (130, b"")]
    with zipfile.ZipFile(site.source / "orders.xlsb", "w") as archive:
        archive.writestr("_rels/.rels", relation("officeDocument", "xl/workbook.bin"))
        archive.writestr("xl/_rels/workbook.bin.rels", relation("worksheet", "worksheets/sheet1.bin"))
        archive.writestr("xl/workbook.bin", binary_records(*book))
        archive.writestr("xl/worksheets/sheet1.bin", binary_records(*sheet))
    site.load()
    assert site.rows() == [("Oban", 14), ("Wick", 9)]
