import gzip
import os
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import pytest
import xlsxwriter

ORDERS, SHOPS = "id,item,price\n{},a,1\n", "name,town\nx{},y\n"


def tables_of(site, files, **options):
    for number, (name, content) in enumerate(files.items()):
        site.deliver(name, content.format(number))
    report = site.load(**options)
    return {table.name: (table.rows_written, *table.partitions) for table in report.tables}


@pytest.mark.parametrize(
    ("files", "tables"),
    [
        ({"Orders.CSV": ORDERS, "my shops.csv": SHOPS}, {"orders": (1,), "my_shops": (1,)}),
        ({"orders_1.csv": ORDERS, "orders_2.csv": ORDERS}, {"orders": (2,)}),
        ({"table1.csv": ORDERS, "table2.csv": SHOPS}, {"table1": (1,), "table2": (1,)}),
        ({"orders/a.csv": ORDERS, "orders/b.csv": ORDERS}, {"orders": (2,)}),
        ({"old/orders.csv": ORDERS, "old/shops.csv": SHOPS}, {"old_orders": (1,), "old_shops": (1,)}),
        ({"part-0001.csv": ORDERS, "part-0002.csv": ORDERS}, {"source": (2,)}),
        ({"orders_2024-02.csv": ORDERS}, {"orders": (1,)}),
        ({"Orders Jan 2024.csv": ORDERS, "Orders Feb 2024.csv": ORDERS}, {"orders": (2,)}),
        ({"t1_2024Q1.csv": ORDERS, "t2_2024Q1.csv": SHOPS}, {"t1": (1,), "t2": (1,)}),
        ({"census_2020.csv": ORDERS}, {"census_2020": (1,)}),
        ({"orders_20240131.csv": ORDERS}, {"orders": (1, "2024-01-31")}),
        ({"o_01-02-2024.csv": ORDERS, "o_01-13-2024.csv": ORDERS}, {"o": (2, "2024-01-02", "2024-01-13")}),
        (
            {"2024.01.31/orders/x.csv": ORDERS, "2024-02-01/orders/x.csv": ORDERS},
            {"orders": (2, "2024-01-31", "2024-02-01")},
        ),
        ({"orders/2024/01/31/x.csv": ORDERS}, {"orders": (1, "2024-01-31")}),
        ({"orders/shop=a%2Fb/0.csv": ORDERS, "orders/shop=c/0.csv": ORDERS}, {"orders": (2, "a/b", "c")}),
        ({"orders/day=2024-01-31/0.csv": ORDERS}, {"orders": (1, "2024-01-31")}),
        ({"größe [1]; x'y.csv": ORDERS}, {"größe_1_x_y": (1,)}),
    ],
)
def test_files_become_tables_and_a_second_load_finds_them_there(site, files, tables):
    assert tables_of(site, files) == tables
    assert {table.name: table.status for table in site.project.load("shop").tables} == dict.fromkeys(
        tables, "unchanged"
    )


def test_an_ambiguous_date_in_a_name_is_not_guessed(site):
    site.deliver("orders_01-02-2024.csv", ORDERS.format(1))
    report = site.load()
    assert not report.tables[0].partitions
    assert "path_date_order" in report.warnings[0]


def test_the_plan_lists_what_is_not_loaded(site):
    for name in ("orders.csv", ".hidden.csv", "~$orders.csv", "README.txt", "photo.png", "orders.csv.part"):
        site.deliver(name, ORDERS.format(1))
    plan = site.project.plan(site.source, dataset="shop")
    assert [table.name for table in plan.tables] == ["orders"]
    assert len(plan.passed_over) == 5


def test_a_project_never_takes_its_own_files_for_data(site):
    (site.folder / "orders.csv").write_text(ORDERS.format(1))
    site.load(site.folder)
    assert [(table.name, table.status) for table in site.load(site.folder).tables] == [("orders", "unchanged")]


@pytest.mark.parametrize("source", ["../source", "./../source/"])
def test_a_file_belongs_to_the_dataset_whose_source_has_it_however_that_is_spelt(site, source):
    site.contract.parent.mkdir()
    site.contract.write_text(f"source: {source}\n")
    path = site.deliver("orders.csv", ORDERS.format(1))
    for given, status in ((path, "loaded"), (site.source, "unchanged"), ("shop", "unchanged")):
        (table,) = site.project.load(given).tables
        assert (table.identifier, table.status) == ("raw.shop.orders", status)


def test_a_pattern_is_a_source(site):
    for name in ("orders_1.csv", "orders_2.csv", "shops.csv"):
        site.deliver(name, ORDERS.format(name))
    assert [table.rows_written for table in site.load(f"{site.source}/orders_*.csv").tables] == [2]
    site.deliver("orders_3.csv", ORDERS.format("x"))
    assert [table.rows_written for table in site.project.load("shop").tables] == [1]


def test_a_file_of_the_source_is_the_same_file_when_named_alone(site):
    path = site.deliver("orders/a.csv", ORDERS.format(1))
    site.load()
    assert site.project.load(path).tables[0].files[0].action == "seen"


def test_a_zip_is_a_folder_whose_members_are_corrected_one_by_one(site):
    def pack(item):
        with zipfile.ZipFile(site.source / "export.zip", "w") as archive:
            archive.writestr("export/orders.csv.gz", gzip.compress(f"id,item\n1,{item}\n".encode()))
            archive.writestr("export/shops.csv", SHOPS.format(1))

    pack("a")
    site.load()
    pack("b")
    assert [table.rows_written for table in site.load(on_changed_file="replace").tables] == [1, 0]
    assert site.rows(lineage=True)[0][:3] == (1, "b", "export.zip/export/orders.csv.gz")


def test_a_member_cannot_be_written_outside_the_scratch_folder(site):
    with zipfile.ZipFile(site.source / "odd.zip", "w") as archive:
        archive.writestr(f"{site.root}/escaped.csv", ORDERS.format(1))
    assert site.load().tables[0].rows_written == 1
    assert not (site.root / "escaped.csv").exists()


def test_an_unattended_load_creates_no_table(site):
    site.deliver("orders.csv", ORDERS.format(1))
    site.load()
    site.deliver("shops.csv", SHOPS.format(1))
    done = site.run("load", "shop")
    assert (done.returncode, list(site.state()[0])) == (0, ["raw.shop.orders"])
    assert "shops.csv matches no table" in done.stderr


def test_a_file_name_that_is_not_utf8(site):
    site.deliver(os.fsdecode(b"orders/caf\xe9.csv"), ORDERS.format(1))
    site.load()
    assert site.rows(lineage=True)[0][3] == "orders/caf\\xe9.csv"


def write_database(path, *tables):
    path.unlink(missing_ok=True)
    with closing(sqlite3.connect(path)) as database:
        for table in tables:
            database.execute(f'''CREATE TABLE "{table}" AS SELECT '{table}' AS origin, '{path.name}' AS file''')


def origins(site):
    return {name: {row[0] for row in site.rows(name.rpartition(".")[2])} for name in site.state()[0]}


@pytest.mark.slow
@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize(
    "parts", [("_orders", "orders"), ("Sales $", "Sales %"), ("a b", "a_b"), ("C", "C#", "C++"), ("shop_x", "x")]
)
def test_parts_with_look_alike_names_stay_apart_in_every_load(site, parts, together):
    if not together:
        write_database(site.source / "shop_1.db", parts[0])
        site.load()
    for name, order in (("shop_2.db", parts), ("shop_3.db", parts[::-1]), ("shop_4.db", parts[-1:])):
        write_database(site.source / name, *order)
        site.load()
        assert sorted(map(sorted, origins(site).values())) == [[part] for part in sorted(parts)]


def test_a_sheet_with_another_sign_in_a_later_workbook_is_another_table(site):
    for number, sheet in enumerate(["Sales $", "Sales %", "SALES $"]):
        with xlsxwriter.Workbook(site.source / f"book_{number}.xlsx") as book:
            book.add_worksheet(sheet).write_column(0, 0, ["amount", number + 1])
        site.load()
    assert (site.rows("sales"), site.rows("sales_2")) == ([(1,), (3,)], [(2,)])


def test_parts_join_one_table_when_the_user_says_so(site):
    write_database(site.source / "shop.db", "orders", "_orders")
    site.load(table="orders")
    assert origins(site) == {"raw.shop.orders": {"orders", "_orders"}}


def test_folders_that_are_named_like_a_projects_own_are_data(site):
    for folder in ("tests", "manifests", "datasets", "skills"):
        (site.folder / folder).mkdir()
        (site.folder / folder / "1.csv").write_text(ORDERS.format(folder))
    assert [table.rows_written for table in site.load(site.folder).tables] == [1] * 4
    assert site.run("manifest", "shop").returncode == 0
    report = site.load(site.folder)
    assert [table.status for table in report.tables] == ["unchanged"] * 4
    assert ("manifests/shop.json", "lakegate's own") in report.passed_over


@pytest.mark.parametrize("pattern", ["*.csv", "Order #*", "C#/*"])
def test_a_hash_sign_in_a_path_is_no_sheet(site, pattern):
    site.deliver("C#/Order #1.csv", "1;a\n")
    site.contract.parent.mkdir()
    table = f"{{files: ['{pattern}'], reader: {{header: false, separator: ';'}}}}"
    site.contract.write_text(f"source: ../source\ntables:\n  orders: {table}\n")
    site.deliver("C#/Order #2.csv", "2;b\n")
    site.deliver("C#/Order #3.csv", "3;c\n")
    site.project.load("shop", skip="*3.csv")
    assert site.rows() == [(1, "a"), (2, "b")]


def test_no_archive_is_left_open(site):
    with zipfile.ZipFile(site.source / "export.zip", "w") as archive:
        archive.writestr("orders.csv", ORDERS.format(1))
    site.load()
    site.project.verify()
    opened = [os.path.realpath(link) for link in Path("/proc/self/fd").iterdir()]
    assert [path for path in opened if str(site.root) in path and "catalog.db" not in path] == []
