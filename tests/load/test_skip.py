"""What `--skip` names stays out until it changes, also where it cannot be opened or no table takes it."""

import io
import zipfile

import pytest
import xlsxwriter

from lakegate import LakegateError, LoadRefused

DAMAGED = b"SQLite format 3\0<cut off"


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def workbook(**sheets):
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        for name, cells in sheets.items():
            book.add_worksheet(name).write_column(0, 0, cells)
    return file.getvalue()


def deliver(site, files, is_zipped):
    for name, content in ({"all.zip": zipped(files)} if is_zipped else files).items():
        site.deliver(name, content)


def names(report):
    return sorted(table.name for table in report.tables)


@pytest.mark.parametrize("name", ["orders_2.xlsx", "orders_2.xml", "orders_2.db", "orders_2.csv.gz", "orders_2.zip"])
@pytest.mark.parametrize("is_zipped", [False, True])
@pytest.mark.parametrize("is_first", [False, True])
def test_a_file_that_is_skipped_need_not_be_readable(site, name, is_zipped, is_first):
    if not is_first:
        site.deliver("orders_0.csv", "id\n0\n")
        site.load()
    deliver(site, {"orders_1.csv": b"id\n1\n", name: DAMAGED}, is_zipped)
    [table] = site.load(skip=f"*{name}").tables
    assert [table.status for table in site.load().tables] == ["unchanged"]
    assert sorted(site.rows(table.name)) == [(0,), (1,)][is_first:]


@pytest.mark.parametrize("is_zipped", [False, True])
def test_a_file_without_a_table_starts_none_until_it_changes(site, is_zipped):
    deliver(site, {"orders.csv": "id\n1\n", "notes.csv": "text,by\nhello,me\n"}, is_zipped)
    site.load(skip="notes.csv")
    for report in (site.load(), site.load(each_file=True), site.load(dry_run=True)):
        assert names(report) == ["orders"] and not report.waiting
        assert [why for path, why in report.passed_over if path.endswith("notes.csv")] == ["declined"]
    deliver(site, {"orders.csv": "id\n1\n", "notes.csv": "text,by\nhello,you\n"}, is_zipped)
    assert names(site.load()) == ["notes", "orders"]


@pytest.mark.parametrize("pattern", ["orders_{}.csv", "orders/{}.csv", "2024-01-0{}/orders.csv", "orders_{}.xlsx"])
@pytest.mark.parametrize("is_zipped", [False, True])
@pytest.mark.parametrize(("count", "options"), [(2, {}), (3, {}), (3, {"each_file": True})])
def test_a_table_that_the_load_starts_remembers_its_skipped_file(site, pattern, is_zipped, count, options):
    def content(value):
        return workbook(Sheet1=["id", value]) if pattern.endswith("xlsx") else f"id\n{value}\n"

    files = {pattern.format(number): content(number) for number in range(1, count + 1)}
    deliver(site, files, is_zipped)
    site.load(skip=f"*{pattern.format(2)}", **options)
    assert [one.status for one in site.load(**options).tables] == ["unchanged"]
    deliver(site, files | {pattern.format(2): content(9)}, is_zipped)
    rows = [row[0] for name in names(site.load(**options)) for row in site.rows(name)]
    assert sorted(rows) == [*[1, 3][: count - 1], 9]


@pytest.mark.parametrize("name", ["orders_3.csv", "notes.csv"])
def test_reload_takes_a_skipped_file_that_it_names(site, name):
    deliver(site, {"orders_1.csv": "id\n1\n", "orders_2.csv": "id\n2\n", name: "id\n3\n"}, False)
    site.load(skip=name)
    for options, expected in (({"reload": True}, 2), ({"reload": name}, 3), ({}, 3)):
        assert sum(table.rows_total for table in site.load(**options).tables) == expected
    site.require_provable()


def test_a_sheet_stays_out_and_so_does_no_other_file_of_its_name(site):
    site.deliver("book.xlsx", workbook(orders=["id", 1], drafts=["amount", 2]))
    [table] = site.load(skip="book.xlsx#drafts").tables
    assert names(site.load()) == [table.name]
    site.deliver("later/book.xlsx", DAMAGED)
    with pytest.raises(LakegateError, match=r"later/book\.xlsx"):
        site.load()


def test_the_contract_can_take_a_skipped_file_after_all(site):
    deliver(site, {"orders.csv": "id\n1\n", "notes.xlsx": "text\nhello\n"}, False)
    site.load(skip="notes.xlsx")
    site.rewrite("tables:\n", "tables:\n  notes: {files: [notes.xlsx], reader: {format: csv}}\n")
    site.load()
    assert site.rows("notes") == [("hello",)]


@pytest.mark.parametrize("options", [{"dry_run": True}, {}])
def test_a_dry_run_or_a_refused_load_declines_nothing(site, options):
    site.deliver("orders.csv", "id\n1\n")
    site.load()
    deliver(site, {"orders_2.csv": "id\n2\n" if options else "id,more\n2,x\n", "junk.xlsx": DAMAGED}, False)
    assert (site.load if options else site.refused)(skip="junk.xlsx", **options)
    with pytest.raises(LakegateError, match=r"junk\.xlsx"):
        site.load()


@pytest.mark.parametrize("is_zipped", [False, True])
def test_skipping_takes_a_file_off_the_waiting_list(site, is_zipped):
    site.deliver("orders.csv", "id\n1\n")
    site.load()
    deliver(site, {"orders_2.csv": "id\n2\n", "junk.xlsx": DAMAGED}, is_zipped)
    with pytest.raises(LoadRefused):
        site.load(each_file=True)
    assert site.project.waiting()
    site.load(skip="junk.xlsx")
    assert not site.project.waiting() and not site.load(each_file=True).waiting
    assert sorted(site.rows()) == [(1,), (2,)]


@pytest.mark.parametrize("damaged", ["orders.xlsx", "member", "all.zip"])
@pytest.mark.parametrize("way", ["skip", "skip for another table", "skip and rollback", "decline"])
def test_a_version_that_cannot_be_opened_takes_no_rows_away(site, damaged, way):
    files, is_zipped = {"orders.xlsx": workbook(orders=["id", 1]), "other.csv": "name\nx\n"}, damaged != "orders.xlsx"
    deliver(site, files, is_zipped)
    site.load()
    deliver(site, files | {"orders.xlsx": DAMAGED}, is_zipped)
    name = "orders.xlsx" if damaged == "member" else damaged
    if name == "all.zip":
        site.deliver(name, DAMAGED)
    if way == "decline":
        with pytest.raises(LoadRefused):
            site.load(each_file=True)
        site.project.decline(site.project.waiting()[0].id)
    else:
        site.project.load("shop", skip=name, table="other" if "another" in way else None)
    if "rollback" in way:
        site.project.rollback("shop")
    site.project.load("shop", on_changed_file="replace")
    assert site.rows() == [(1,)]
