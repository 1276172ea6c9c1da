"""Many senders: the sender is a column, a delivery speaks only for its scope, and silence is noticed."""

import json
from datetime import UTC, date, datetime, timedelta

import pytest
import xlsxwriter

from lakegate import LoadRefused
from lakegate.commit import entries
from lakegate.sources.paths import capturing

slow = pytest.mark.slow
RESULTS = "results: {files: ['{office}/results_{month}*.csv'], scope: [office, month]%s}"


@pytest.mark.parametrize(
    ("path", "pattern", "values"),
    [
        ("north/results_2024-01.xlsx", "{office}/results_{month}*.xlsx", ["north", "2024-01"]),
        ("north/results_2024-01 (corrected).xlsx", "{office}/results_{month}*.xlsx", ["north", "2024-01"]),
        ("north/results_2024-Q1_second_try.xlsx", "{office}/results_{month}*.xlsx", ["north", "2024-Q1"]),
        ("in/clay (corrected).xlsx", "{county}*.xlsx", ["clay"]),
        ("clay_v2.xlsx", "{county}*.xlsx", ["clay"]),
        ("clay recount.xlsx", "{county}*.xlsx", ["clay"]),
        ("new york_new.xlsx", "{county}*.xlsx", ["new york"]),
        ("st louis - Final.xlsx", "{county}*.xlsx", ["st louis"]),
        ("clay_2024-01-05 v2.xlsx", "{county}*.xlsx", ["clay"]),
        ("clay_part-2.xlsx", "{county}*.xlsx", ["clay"]),
        ("route 2024.xlsx", "{road}*.xlsx", ["route 2024"]),
        ("new_york.xlsx", "{state}*.xlsx", ["new_york"]),
        ("ward 12.xlsx", "{ward}*.xlsx", ["ward 12"]),
        ("clay (east).xlsx", "{county}.xlsx", ["clay (east)"]),
        ("a_b_c.csv", "{one}_{two}.csv", ["a", "b_c"]),
        ("x/y/north/r.csv", "**/{office}/r.[ct]sv", ["north"]),
        ("a/a.csv", "{name}/{name}.csv", ["a"]),
        ("a/b.csv", "{name}/{name}.csv", None),
        ("a/b/r.csv", "{office}/r.csv", None),
        ("{abc}.csv", "{abc}.csv", None),
    ],
)
def test_what_a_pattern_captures(path, pattern, values):
    found = capturing(path, pattern)
    assert (found and list(found.values())) == values


def send(site, name, *votes):
    site.deliver(name, "ward,votes\n" + "".join(f"{ward},{count}\n" for ward, count in votes))


def results(site):
    return site.project.sql("SELECT office, month, ward, votes FROM results ORDER BY ALL").rows()


@slow
def test_a_newer_file_of_any_name_corrects_its_scope_alone(site):
    site.state_tables(RESULTS % "")
    for name in ("north/results_2024-01.csv", "south/results_2024-01.csv", "north/results_2024-02.csv"):
        send(site, name, ("a", 1))
    site.load()
    first = results(site)
    assert len(first) == 3  # equal content is no copy
    send(site, "north/results_2024-01 (copy).csv", ("a", 1))
    site.load()
    send(site, "North/results_2024-01 (corrected).csv", ("a", 2), ("b", 3))
    assert "(corrected).csv takes the place of north/results_2024-01.csv" in str(site.refused())
    assert site.run("load", "shop", "--yes", "--on-changed-file", "replace").returncode == 0
    assert results(site) == [("North", "2024-01", "a", 2), ("North", "2024-01", "b", 3), *first[1:]]
    assert site.load(on_changed_file="replace").tables[0].status == "unchanged"
    site.require_provable()
    site.project.rollback("shop")
    assert results(site) == first


@slow
def test_versions_that_come_together_or_late(site):
    site.state_tables("results: {files: ['{office}/*'], scope: [office], on_changed_file: replace}")
    for name, votes in (("r_2024-02-01.csv", 1), ("r_2024-02-01 v2.csv", 2), ("r_2024-02-01 v10.csv", 3)):
        send(site, f"north/{name}", ("a", votes))
    site.load()
    send(site, "north/r_2024-01-01.csv", ("a", 4))
    assert "is older than north/r_2024-02-01 v10.csv" in str(site.load().tables[0].warnings)
    assert site.rows("results") == [("a", 3, "north")] and site.load().tables[0].status == "unchanged"
    site.require_provable()


@slow
def test_braces_and_a_scope_reach_a_loaded_table(site):
    site.state_tables("results: {files: ['*.csv']}")
    send(site, "clay.csv", ("a", 1))
    site.load()
    send(site, "clay (corrected).csv", ("a", 2))
    site.load()
    site.edit("results", files=["{county}*.csv"], scope=["county"])
    assert "takes the place of clay.csv" in str(site.refused())
    site.load(on_changed_file="replace")
    assert site.rows("results") == [("a", 2, "clay")]
    site.require_provable()


@slow
def test_a_snapshot_removes_keys_only_within_its_scope(site):
    site.state_tables(
        "results: {files: ['{office}*.csv'], scope: [office], mode: snapshot, key: [ward], history: true}"
    )
    send(site, "north.csv", ("a", 1), ("b", 1), ("c", 1))
    send(site, "south.csv", *((f"s{ward}", 1) for ward in range(9)))
    site.load()
    send(site, "north (corrected).csv", ("a", 2), ("b", 1))
    assert site.load().tables[0].rows_total == 11
    send(site, "north v3.csv", ("d", 1))
    assert "north v3.csv removes 2 of 2 rows" in str(site.refused())
    send(site, "north v3.csv", ("a", 2), ("b", 1), ("s1", 5))
    assert "ward=s1" in str(site.refused())
    send(site, "south.csv", *((f"s{ward}", 1) for ward in range(2, 9)))
    site.load()
    assert site.project.sql("SELECT office, votes FROM results WHERE ward = 's1'").rows() == [("north", 5)]
    site.require_provable()


@slow
def test_a_file_whose_path_lacks_its_scope_is_refused(site):
    site.state_tables("results: {files: ['{office}/r.csv', '*.csv'], scope: [office]}")
    send(site, "loose.csv", ("a", 1))
    assert "loose.csv: its path does not give the office" in str(site.refused())


@slow
def test_alike_workbooks_get_a_hint_that_works_and_their_instructions_are_no_records(site):
    for county in ("clay", "st louis", "polk"):
        with xlsxwriter.Workbook(site.source / f"{county}.xlsx") as book:
            book.add_worksheet("Instructions").write_column(0, 0, ["How to fill this in", "One row for each ward."])
            sheet = book.add_worksheet(county)
            for number, row in enumerate([["ward", "votes"], ["a", 1]]):
                sheet.write_row(number, 0, row)
    (hint,) = site.project.plan(site.source, dataset="shop").notes
    site.state_tables(f"results:\n  {hint.split('`')[1]}")
    site.load()
    assert site.rows("results") == [("a", 1, county) for county in ("clay", "polk", "st louis")]


@slow
def test_missing_senders_warn_a_load_and_fail_one_that_finds_nothing(site):
    site.state_tables(RESULTS % ", gates: [{check: complete, column: office, values: [north, south], per: month}]")
    for name in ("north/results_2024-01.csv", "south/results_2024-01.csv", "north/results_2024-02.csv"):
        send(site, name, ("a", 1))
    assert "month 2024-02: south" in str(site.load().tables[0].warnings)
    for command in (["load", "shop"], ["check"]):
        done = site.run(*command)
        assert done.returncode == 1 and "month 2024-02: south" in done.stdout + done.stderr
    send(site, "south/results_2024-02.csv", ("a", 1))
    assert site.load().success and site.load().success and site.project.check()


@pytest.fixture
def days_ago(monkeypatch):
    """Has the commits inside the block made three days ago."""

    class Earlier(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(UTC) - timedelta(days=3)

    def load(site):
        with monkeypatch.context() as patch:
            patch.setattr(entries, "datetime", Earlier)
            site.load()

    return load


@slow
def test_a_silent_feed_fails_until_it_delivers(site, days_ago):
    site.state_tables("results: {gates: [{check: freshness, max_age: 36h}]}")
    send(site, "results_1.csv", ("a", 1))
    days_ago(site)
    with pytest.raises(LoadRefused, match="has gone silent"):
        site.load()
    assert not site.project.check() and site.load(reload=True).success and not site.project.check()
    send(site, "results_2.csv", ("b", 1))
    assert site.load().success and site.load().success and site.project.check()
    site.project.rollback("shop")
    assert not site.project.check()


@slow
def test_a_frequency_implies_a_warning(site, days_ago):
    site.state_tables("results: {}")
    site.rewrite("tables:", "frequency: daily\ntables:")
    send(site, "results_1.csv", ("a", 1))
    days_ago(site)
    assert "has gone silent" in site.load().warnings[0] and "has gone silent" in site.project.check().warnings[0]
    site.rewrite("daily", "0 2 1 1 *")
    assert site.load().warnings == []


@slow
def test_history_says_who_why_and_which_files(site):
    site.configure({"LAKEGATE_USER": "clerk"})
    send(site, "results_1.csv", ("a", 1))
    send(site, "results_2.csv", ("b", 1))
    site.run("load", site.source, "--dataset", "shop", "--yes", "--note", "January [b]")
    site.run("drop", "results", "--file", "results_2.csv", "--yes", "--note", "sent by mistake")
    site.project.rollback("shop", note="it was not")
    told = [(e["kind"], e["user"], e["note"], e["files"]) for e in json.loads(site.run("history", "--json").stdout)]
    assert told[1:] == [
        ("drop", "clerk", "sent by mistake", ["results_2.csv"]),
        ("load", "clerk", "January [b]", ["results_1.csv", "results_2.csv"]),
    ]
    assert told[0][:3] == ("rollback", "clerk", "it was not") and "Note: January [b]" in site.run("history").stdout
    site.run("manifest", "shop")
    assert "clerk" not in (site.folder / "manifests/shop.json").read_text()
    site.project.drop("results", file="results_2.csv", purge=True)
    assert "results_2" not in site.run("history", "--json").stdout


DATED = "results:\n  files: ['{office}*.csv']\n  scope: [office]\n  on_changed_file: replace\n"


@slow
@pytest.mark.parametrize("columns", ["", "  columns: {day: date, share: double}"])
def test_each_sender_has_its_own_date_order_and_decimal_mark(site, columns):
    site.state_tables(DATED + columns)
    site.deliver("bonn.csv", "day;share\n13.04.2024;1,5\n04.05.2024;1.234\n")
    site.deliver("reno.csv", "day,share\n04/13/2024,1.5\n04/05/2024,1.234\n")
    site.load()
    site.deliver("reno v2.csv", 'day,share\n04/05/2024,"1,234"\n')
    site.load()
    rows = [(date(2024, 4, 13), 1.5, "bonn"), (date(2024, 5, 4), 1234, "bonn"), (date(2024, 4, 5), 1234, "reno")]
    assert site.rows("results") == rows and "date_order" not in site.contract.read_text()
    site.require_provable()

    site.deliver("york.csv", "Day|Share\n04/05/2024|2\n")
    assert "york.csv, line 2: nothing in the first rows of this sender's files" in str(site.refused())
    site.rewrite("  scope:", "  senders: {York: {date_order: day-first, nulls: ['2']}}\n    scope:")
    site.load()
    assert site.rows("results") == [*rows, (date(2024, 5, 4), None, "york")]
    assert site.load().tables[0].warnings == []
    site.require_provable()


@slow
def test_change_files_of_one_scope_add_up(site):
    site.state_tables("results: {files: ['{office}/*'], scope: [office], key: [ward], deleted_when: votes = 0}")
    send(site, "north/c_2024-01-01.csv", ("a", 1), ("b", 1), ("c", 1))
    site.load()
    send(site, "north/c_2024-01-02.csv", ("a", 0))
    site.load()
    assert [row[0] for row in site.rows("results")] == ["b", "c"]
    send(site, "north/c_2024-01-02 (corrected).csv", ("b", 0))
    site.load(on_changed_file="replace")
    assert [row[0] for row in site.rows("results")] == ["a", "c"]


@slow
def test_a_corrected_piece_takes_the_place_of_that_piece(site):
    site.state_tables("results: {files: ['{office}*.csv'], scope: [office]}")
    send(site, "north_part-1.csv", ("a", 1))
    send(site, "north_part-2.csv", ("b", 1))
    site.load()
    send(site, "north_part-2 (corrected).csv", ("b", 5))
    assert "takes the place of north_part-2.csv" in str(site.refused())
    site.load(on_changed_file="replace")
    assert site.rows("results") == [("a", 1, "north"), ("b", 5, "north")]


@slow
def test_a_dropped_file_does_not_hold_off_another_senders_equal_one(site):
    gate = "{check: complete, column: office, values: [south]}"
    site.state_tables(f"results: {{files: ['{{office}}*.csv'], scope: [office], gates: [{gate}]}}")
    send(site, "north.csv", ("a", 0))
    site.load()
    site.project.drop("raw.shop.results", file="north.csv")
    for name in ("South.csv", "north (copy).csv"):
        send(site, name, ("a", 0))
    site.load()
    assert site.rows("results") == [("a", 0, "South")] and site.project.check().success
