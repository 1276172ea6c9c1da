"""The workbook for a sender: it shows each fault, holds nothing that it must not, and loads once it is corrected."""

import zipfile
from datetime import date, datetime

import openpyxl
import pytest
import xlsxwriter

from lakegate.errors import LakegateError
from lakegate.sources.feedback_marks import LEFT_OUT
from tests.load.test_each_file import each_file, waiting

slow = pytest.mark.slow
RESULTS = """
    results:
      files: ['{county}*.xlsx']
      scope: [county]
      key: [county, ward]
      gates: [{check: allowed, column: party, values: [red, blue]}, {check: range, column: votes, min: 0}]
      columns:
        ward: {type: string, required: true}
        day: date
        party: string
        votes: long
        turnout: {type: double, unit: '%'}
"""
HEADER = ["Ward", "Day", "Party", "Votes", "Turnout"]
SLIPS = {
    "party": [(0, 2, "Green"), (3, 2, "=1+1")],
    "votes": [(1, 3, -4)],
    "empty": [(2, 0, None)],
    "repeat": [(3, 0, "001")],
    "several": [(0, 2, "<r>x</r>"), (1, 3, "n.a."), (1, 1, "soon")],
    "heading": [(-1, 3, "Ballots")],
}


def workbook(path, number, slips=()):
    """As an office saves it. Its shape goes by its number. It returns the cell and right value of each slip."""
    rows = [[f"00{ward}", date(2024, 5, ward), "red", number * 10 + ward, ward / 8] for ward in range(1, 5)]
    grid, top, left, mended = [list(HEADER), *rows], 2 * (number % 2), number % 3 == 0, {}
    for row, column, value in slips:
        mended[top + row + 2, left + column + 1], grid[row + 1][column] = grid[row + 1][column], value
    with xlsxwriter.Workbook(path, {"strings_to_formulas": False}) as book:
        if number % 4 == 0:
            book.add_worksheet("Instructions").write_column(0, 0, ["Fill in one row a ward.", "Send it by Friday."])
        sheet = book.add_worksheet("Results")
        styles = {date: book.add_format({"num_format": "dd/mm/yyyy"}), float: book.add_format({"num_format": "0.0%"})}
        if top:
            sheet.write(0, left, f"Returns of office {number}")
        for at, row in enumerate(grid):
            for column, value in enumerate(row):
                if value == "<r>x</r>":
                    sheet.write_rich_string(top + at, left + column, "<", "r", ">x</r>")
                else:
                    sheet.write(top + at, left + column, value, styles.get(type(value)))
    return mended


def marked(sheet):
    return {(cell.row, cell.column): cell.comment.text for row in sheet.iter_rows() for cell in row if cell.comment}


def send_twenty(folder):
    """Returns what the senders of the faulty ones must correct."""
    slips = dict(enumerate(SLIPS.values(), 3))
    return {f"c{n}.xlsx": fix for n in range(20) if (fix := workbook(folder / f"c{n}.xlsx", n, slips.get(n, ())))}


def correct(site, refusal, mended, target):
    """As its sender would, from the feedback alone."""
    sent = site.root / f"{refusal.id}.xlsx"
    assert site.run("feedback", refusal.id, "-o", sent).returncode == 0
    book = openpyxl.load_workbook(sent)
    assert marked(book["Results"]).keys() == mended.keys()
    assert not [cell for sheet in book for row in sheet.iter_rows() for cell in row if cell.data_type == "f"]
    listed = [row for row in book.worksheets[0].iter_rows(values_only=True) if row[0] == "Results"]
    assert len(listed) == len(mended) and not any("lakegate" in str(row) or "gate" in row[5] for row in listed)
    for (row, column), value in mended.items():
        book["Results"].cell(row, column).value = value
    book.save(target)


def require_all_twenty(site):
    found = site.project.sql("SELECT county, ward, day, party, votes, turnout FROM results").rows()
    wards = [(f"c{n}", f"00{w}", date(2024, 5, w), "red", n * 10 + w, w * 12.5) for n in range(20) for w in range(1, 5)]
    assert sorted(found) == sorted(wards) and waiting(site) == {}


@slow
def test_twenty_workbooks_go_through_feedback_to_one_right_table(site):
    site.state_tables(RESULTS)
    faulty = send_twenty(site.source)
    assert site.run("load", "shop", "--each-file", "--yes").returncode == 1
    assert waiting(site).keys() == faulty.keys()
    for number, (name, refusal) in enumerate(waiting(site).items()):
        correct(site, refusal, faulty[name], site.source / name.replace(".", " (corrected)." if number % 2 else "."))
    assert site.run("load", "shop", "--each-file", "--yes").returncode == 0
    require_all_twenty(site)
    site.require_provable()


def feedback_on(site, file):
    site.project.feedback(each_file(site)[file].id, path := site.root / "feedback.xlsx", force=True)
    return openpyxl.load_workbook(path)


@slow
@pytest.mark.parametrize("name", ["north/r_2024-01-05.xlsx", "north/r_2024-01-05 (corrected).xlsx", "feedback.xlsx"])
def test_feedback_on_delimited_text_loads_under_its_settings(site, name):
    site.state_tables("""
        results:
          files: ['{office}/r_*.csv']
          scope: [office, _source_date]
          reader: {format: csv, separator: ';', skip_rows: 1, decimal_mark: ','}
          gates: [{check: rejected_rows, max_rows: 0, max_share: 0}]
          columns: {zip: string, share: double, note: string}
    """)
    site.deliver("north/r_2024-01-05.csv", 'Returns\nzip;share;note\n007;1.234,5;"a\nb"\n008;x; =A1\n009;2;a;b\n')
    book = feedback_on(site, "north/r_2024-01-05.csv")
    assert (
        marked(book["Sheet1"]).keys() == {(5, 2), (6, 1)} and "a number, such as 12,5" in marked(book["Sheet1"])[5, 2]
    )
    book["Sheet1"]["B5"], book["Sheet1"]["D6"] = "0,5", None
    book.save(site.source / name)
    assert each_file(site) == {} and site.load().tables[0].status == "unchanged"
    rows = site.project.sql("SELECT office, _source_date, zip, share, note FROM results ORDER BY zip").rows()
    assert {row[:2] for row in rows} == {("north", date(2024, 1, 5))}
    assert [row[2:] for row in rows] == [("007", 1234.5, "a\nb"), ("008", 0.5, " =A1"), ("009", 2, "a")]
    site.require_provable()


@slow
def test_feedback_on_a_changed_file_does_not_double_its_rows(site):
    site.state_tables("orders: {gates: [{check: range, column: n, min: 0}], on_changed_file: replace}")
    site.deliver("orders.csv", "id,n\n1,1\n")
    site.load()
    site.deliver("orders.csv", "id,n\n1,1\n2,-2\n")
    book = feedback_on(site, "orders.csv")
    book["Sheet1"]["B3"] = 2
    book.save(site.source / "orders (corrected).xlsx")
    assert each_file(site) == each_file(site) == {} and site.rows() == [(1, 1), (2, 2)]


@slow
def test_feedback_under_another_senders_name_is_refused(site):
    site.state_tables(RESULTS)
    workbook(site.source / "clay.xlsx", 1, SLIPS["votes"])
    feedback_on(site, "clay.xlsx").save(site.source / "feedback.xlsx")
    assert "its name gives another table, sender or date" in each_file(site)["feedback.xlsx"].reason


@slow
@pytest.mark.parametrize("header", ["email", "E-Mail address"])
def test_no_masked_value_is_in_it_and_its_stand_in_is_never_loaded(site, header):
    site.configure({"LAKEGATE_MASK_KEY": "a key"})
    columns = "{email: {type: string, mask: hash}, age: long}"
    site.state_tables(f"people: {{gates: [{{check: range, column: age, min: 0}}], columns: {columns}}}")
    site.deliver(
        "people.csv",
        f"# from secret0\n{header},age\nsecret1,-1\nsecret2,secret3,4\n5,secret4\nsecret5,6\nsecret6,7\nsecret7,8\n",
    )
    book = feedback_on(site, "people.csv")
    with zipfile.ZipFile(site.root / "feedback.xlsx") as archive:
        assert not [name for name in archive.namelist() if b"secret" in archive.read(name)]
    assert [cell.value for cell in book["Sheet1"][3]][:2] == [LEFT_OUT, "-1"]
    book["Sheet1"]["B3"], book["Sheet1"]["A2"] = 1, "email"
    book["Sheet1"].delete_rows(4)
    book.save(site.source / "people.xlsx")
    assert f"still says {LEFT_OUT}" in each_file(site)["people.xlsx"].reason


@slow
def test_every_kind_of_cell_comes_back_as_it_was(site):
    site.state_tables("orders: {files: ['*.xlsx'], gates: [{check: range, column: n, min: 0}]}")
    cells = [True, 0.1 + 0.2, datetime(2024, 1, 2, 3, 4, 5), "_x0041_", " a ", "http://a.example", "<r><t>a</t></r>"]
    for name, number in (("good", 1), ("bad", -1)):
        book = openpyxl.Workbook()
        book.active.append(["n", *(f"c{at}" for at in range(len(cells)))])
        book.active.append([number, *cells])
        book.save(site.source / f"{name}.xlsx")
    book = feedback_on(site, "bad.xlsx")
    site.edit(gates=[])
    (site.root / "feedback.xlsx").replace(site.source / "bad.xlsx")
    assert each_file(site) == {} and site.rows()[0][1:] == site.rows()[1][1:]


@slow
def test_a_damaged_file_gets_a_list_and_nothing_is_overwritten(site):
    site.state_tables(RESULTS)
    original = site.deliver("clay.xlsx", b"PK\x03\x04 cut off")
    book = feedback_on(site, "clay.xlsx")
    assert len(book.sheetnames) == 1 and "not a readable workbook" in str(list(book.active.values))
    assert "reader" not in str(list(book.active.values))
    for target, force in ((site.root / "feedback.xlsx", False), (original, True)):
        with pytest.raises(LakegateError, match="exists"):
            site.project.feedback("clay.xlsx", target, force)


@slow
@pytest.mark.parametrize("files", ["['*.csv']", "['{county}*.csv'], scope: [county]"])
@pytest.mark.parametrize("second", ["a (corrected).xlsx", "a (corrected) v2.xlsx"])
def test_two_rounds_of_feedback_end_in_each_row_once(site, files, second):
    site.state_tables(f"orders: {{files: {files}, gates: [{{check: range, column: n, min: 0}}]}}")
    site.deliver("a.csv", "id,n\n1,-1\n2,-2\n")
    for waiting_file, cell, name in (("a.csv", "B2", "a (corrected).xlsx"), ("a (corrected).xlsx", "B3", second)):
        book = feedback_on(site, waiting_file)
        book["Sheet1"][cell] = 7
        book.save(site.source / name)
    assert each_file(site) == {}
    site.edit(gates=[])
    book["Sheet1"]["B3"] = 8
    book.save(site.source / "a (corrected) v3.xlsx")
    assert list(each_file(site)) == ["a (corrected) v3.xlsx"] and [row[:2] for row in site.rows()] == [(1, 7), (2, 7)]
