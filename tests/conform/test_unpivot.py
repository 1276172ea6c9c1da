"""`unpivot` makes a row of each column that is not kept."""

import json
import random
from datetime import date

import pytest
import xlsxwriter

from tests.traces import SECRET, places_of

pytestmark = [pytest.mark.disk_only, pytest.mark.slow]

SERIES = """
    cases:
      files: ["**"]
      mode: snapshot
      key: [land, day]
      unpivot: {keep: [Land], name: day, value: cases}
      columns: {day: {type: date, date_order: month-first}}
"""
FIRST, SECOND, THIRD = (date(2020, 1, day) for day in (1, 2, 3))


def loaded(site, unpivot, content, name="orders.csv", rest=""):
    site.state_tables(f"orders: {{files: ['**'], unpivot: {unpivot}, {rest}}}")
    site.deliver(name, content)
    return site.load().tables[0]


def test_a_series_that_is_delivered_twice_differs_by_its_new_day(site):
    site.state_tables(SERIES)
    site.deliver("series.csv", "Land,1/1/20,1/2/20\nChad,0,2\nMali,,5\n")
    assert site.run("load", "shop", "--yes").returncode == 0
    site.deliver("series.csv", "Land,1/1/20,1/2/20,1/3/20\nMali,,5,6\nChad,0,2,3\n")
    assert site.run("load", "shop", "--yes").returncode == 0
    diff = json.loads(site.run("diff", "cases", "--json").stdout)
    assert (diff["added"], diff["changed"], diff["removed"]) == (2, 0, 0)
    rows = site.project.sql("SELECT land, day, cases, _source_row, _source_item FROM cases ORDER BY 1, 2").rows()
    assert rows[:3] == [("Chad", FIRST, 0, 2, 2), ("Chad", SECOND, 2, 2, 3), ("Chad", THIRD, 3, 3, 4)]
    assert rows[3:] == [("Mali", FIRST, None, 3, 2), ("Mali", SECOND, 5, 3, 3), ("Mali", THIRD, 6, 2, 4)]
    site.require_provable()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("orders.csv", "land,2019,2020\nChad,1,2\nMali,3,4\n"),
        ("orders.csv", "Report\n\nLAND;2019;2020;\r\nChad;1;2;\r\n\r\nMali;3;4;\r\n"),
        ("orders.csv", "2019,land,2020\n1,Chad,2\n3,Mali,4\n"),
        (
            "orders.jsonl",
            '{"2020": 2, "land": "Chad", "2019": 1, "2021": null}\n{"land": "Mali", "2019": 3, "2020": 4}\n',
        ),
    ],
)
def test_files_as_people_save_them(site, name, content):
    loaded(site, "{keep: land, name: year}", content, name)
    assert site.rows() == [("Chad", 2019, 1), ("Chad", 2020, 2), ("Mali", 2019, 3), ("Mali", 2020, 4)]
    site.require_provable()


HEADED = [[None, 2019, None, 2020, None], ["land", "men", "women", "men", "women"], ["Chad", 1, 2, 3, 4.5]]


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_header_of_two_rows_gives_two_names(site, suffix):
    site.state_tables("orders: {files: ['*'], unpivot: {keep: [land], name: [year, sex], value: n}}")
    if suffix == "csv":
        site.deliver("orders.csv", "".join(",".join(str(cell or "") for cell in row) + "\n" for row in HEADED))
    else:
        with xlsxwriter.Workbook(site.source / "orders.xlsx") as book:
            sheet = book.add_worksheet("orders")
            sheet.merge_range("B1:C1", 2019)
            for number, row in enumerate(HEADED):
                sheet.write_row(number, 0, row)
    site.load()
    assert [row[1:] for row in site.rows()] == [
        (2019, "men", 1),
        (2019, "women", 2),
        (2020, "men", 3),
        (2020, "women", 4.5),
    ]
    site.require_provable()


def test_each_cell_stands_or_falls_alone(site):
    gates = "[{check: rejected_rows, max_share: 1}, {check: range, column: value, max: 8, severity: reject}]"
    rest = f"where: value IS NOT NULL, gates: {gates}, columns: {{name: long, value: long}}"
    table = loaded(site, "{keep: [land]}", "land,2019,2020,note\nChad,x,2,\nMali,9,,\nTogo,1\nPeru,3,4,\n", rest=rest)
    assert (table.rows_read, table.rows_written, table.rows_rejected, table.lines_skipped) == (9, 3, 6, 1)
    assert site.rows() == [(2020, 2, "Chad"), (2019, 3, "Peru"), (2020, 4, "Peru")]
    assert (2, '{"land": "Chad", "name": "2019", "value": "x"}') in site.left_out("rejects", "line, raw")
    site.require_provable()


def test_a_loaded_wide_table_becomes_long(site, tmp_path):
    site.state_tables("orders: {files: ['**'], key: [land], on_duplicate: replace, history: true}")
    site.deliver("shop=a/1.csv", "land,q1,q2\nChad,1,2\nMali,3,4\n")
    site.deliver("shop=a/2.csv", "land,q1,q2\nChad,5,6\n")
    site.load()
    wide = site.rows()
    site.edit(unpivot={"keep": ["land"], "name": "quarter"}, key=["land", "quarter"])
    (verdict,) = site.project.check("shop", site.contract).tables
    assert (verdict.removed, verdict.added, verdict.rejected, verdict.error) == (2, 4, 0, None)
    site.load()
    assert site.rows() == [
        ("Mali", "a", "q1", 3),
        ("Mali", "a", "q2", 4),
        ("Chad", "a", "q1", 5),
        ("Chad", "a", "q2", 6),
    ]
    assert "q1" not in site.contract.read_text() and len(site.rows("orders_history")) == 6
    site.require_provable()
    site.project.rollback("shop")
    assert site.rows() == wide and site.load().tables[0].status == "unchanged"


@pytest.mark.parametrize(
    ("content", "cause"),
    [("country,q1\nChad,1\n", "it lacks land, which `unpivot` keeps"), ("land\nChad\n", "no column to unpivot")],
)
def test_a_file_that_does_not_fit_is_refused(site, content, cause):
    loaded(site, "{keep: [land]}", "land,q1\nMali,1\n")
    site.deliver("later.csv", content)
    assert cause in str(site.refused(on_drift="evolve"))


def test_a_masked_column_must_be_kept(site):
    site.state_tables("orders: {unpivot: {keep: [land]}, columns: {pin: {type: string, mask: drop}}}")
    site.deliver("orders.csv", "land,pin,q1\nChad,1234,1\n")
    assert "pin has a mask" in str(site.refused())


def test_a_purge_takes_whole_lines_and_their_later_columns(site):
    loaded(site, "{keep: [who]}", f"who,q1,q2\n{SECRET},1,2\nann,3,4\n", rest="key: [who, name], mode: snapshot")
    assert "cannot go by name" in site.run("drop", "orders", "--where", "name = 'q1'", "--yes").stderr
    site.project.drop("orders", where=f"who = '{SECRET}'", purge=True)
    site.require_provable()
    site.deliver("orders.csv", f"who,q1,q2,q3\n{SECRET},1,2,7\nann,3,4,8\n")
    site.load()
    assert sorted(site.rows()) == [("ann", "q1", 3), ("ann", "q2", 4), ("ann", "q3", 8)] and places_of(site) == []
    site.require_provable()


def test_a_large_file_equals_a_plain_model(site):
    chance, width = random.Random(1), 300
    lines = [[f"p{line}", *(str(chance.randrange(99)) for _ in range(width))] for line in range(2_000)]
    lines[-1][-1] = "2.5"
    header = ["place", *(f"c{column}" for column in range(width))]
    loaded(site, "{keep: [place]}", "".join(",".join(line) + "\n" for line in (header, *lines)))
    assert site.rows() == [(line[0], header[at], float(line[at])) for line in lines for at in range(1, width + 1)]
