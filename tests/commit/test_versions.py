"""Corrections: what goes with a file's old version, and what comes back."""

import sqlite3
import zipfile
from contextlib import closing
from functools import partial

import pytest

from tests.guarantees.processes import At, load


def pack(path, **members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, value in members.items():
            archive.writestr(f"{name.replace('_', '/')}.csv", f"id,value\n1,{value}\n")
    return path


def test_a_copy_is_loaded_once_its_original_is_corrected(site):
    for name in ("orders_1.csv", "orders_2.csv", "orders_3.csv"):
        site.deliver(name, "id,value\n1,same\n")
    site.load()
    site.deliver("orders_1.csv", "id,value\n2,other\n")
    site.load(on_changed_file="replace")
    assert site.rows() == [(2, "other"), (1, "same")]
    assert site.load().tables[0].status == "unchanged"
    assert site.project.verify().findings == []


def test_a_copy_stays_out_when_its_original_is_merged_away(site):
    site.deliver("orders_1.csv", "id,value\n1,old\n")
    site.deliver("orders_2.csv", "id,value\n1,old\n")
    site.load(key="id")
    site.deliver("orders_3.csv", "id,value\n1,new\n")
    for _ in range(2):
        site.load(on_duplicate="replace")
    assert site.rows() == [(1, "new")]


@pytest.mark.parametrize("one_off", [False, True])
@pytest.mark.parametrize("lacking", ["orders_b", "items_a"])
def test_a_corrected_archive_takes_the_rows_of_a_member_that_it_lacks(site, lacking, one_off):
    members = {"orders_a": "a", "orders_b": "b", "items_a": "c"}
    pack(site.source / "export.zip", **members)
    site.load()
    left = {name: value for name, value in members.items() if name != lacking}
    path = pack((site.root if one_off else site.source) / "export.zip", **left, shops_a="d")
    assert "no longer in the file, 1 row held" in str(site.refused(path))
    site.load(path, on_changed_file="replace")
    assert [value for _, value in site.rows() + site.rows("items")] == list(left.values())
    assert {table.status for table in site.load(path).tables} == {"unchanged"}

    pack(path, **members, shops_a="d")
    site.load(path, on_changed_file="replace")
    assert sorted(value for _, value in site.rows() + site.rows("items")) == list(members.values())


def test_a_new_delivery_under_an_archives_name_keeps_the_earlier_members(site):
    for name in "abc":
        pack(site.source / "export.zip", **{f"orders_{name}": name, "items_a": "same"})
        site.load(on_changed_file="append")
    assert site.rows() == [(1, "a"), (1, "b"), (1, "c")]
    assert {table.status for table in site.load().tables} == {"unchanged"}


def test_a_table_that_a_corrected_database_lacks_is_emptied(site):
    with closing(sqlite3.connect(site.source / "shop.db", isolation_level=None)) as database:
        database.executescript("CREATE TABLE a AS SELECT 'x' AS x; CREATE TABLE b AS SELECT 'y' AS y")
        site.load()
        database.execute("DROP TABLE b")
    site.refused()
    site.load(on_changed_file="replace")
    assert (site.rows("a"), site.rows("b"), site.project.verify().findings) == ([("x",)], [], [])


def test_an_old_file_is_corrected_after_the_table_gained_a_column(site):
    site.deliver("orders_1.csv", "id,item\n1,a\n")
    site.load(table="orders")
    site.deliver("orders_2.csv", "id,item,note\n2,b,x\n")
    site.load(on_drift="evolve")
    site.deliver("orders_1.csv", "id\n1\n")
    assert "- item" in str(site.refused(on_changed_file="replace"))
    site.deliver("orders_1.csv", "id,item\n1,z\n")
    site.load(on_changed_file="replace")
    assert site.rows() == [(1, "z", None), (2, "b", "x")]


@pytest.mark.parametrize("stage", ["stage", "bronze"])
@pytest.mark.parametrize("policy", [{"on_changed_file": "replace"}, {"mode": "overwrite"}])
def test_the_slower_of_two_corrections_does_not_put_its_older_copy_back(site, stage, policy):
    def correct(value):
        site.deliver("orders.csv", f"id,value\n1,{value}\n")
        site.load(**policy)

    correct("first")
    site.deliver("orders.csv", "id,value\n1,second\n")
    report = load(site.folder, site.source, At(stage, None, partial(correct, "third")), **policy)
    assert (report.errors, site.rows()) == ([], [(1, "third")])
    assert "newer version" in report.tables[0].warnings[0]


def test_a_copy_that_is_loaded_late_does_not_replace_rows_that_arrived_after_it(site):
    for name, rows in (("1", "1,old\n2,old\n"), ("2", "1,old\n2,old\n"), ("3", "1,new\n"), ("1", "3,fixed\n")):
        site.deliver(f"orders/{name}.csv", "id,value\n" + rows)
        site.load(key="id", on_duplicate="replace", on_changed_file="replace")
    assert sorted(site.rows()) == [(1, "new"), (2, "old"), (3, "fixed")]


def test_a_later_month_that_repeats_an_earlier_one_is_no_copy_in_a_merge(site):
    for month, rows in (("01", "1,a\n2,a\n"), ("02", "1,b\n"), ("03", "1,a\n2,a\n")):
        site.deliver(f"orders_2024-{month}.csv", "id,value\n" + rows)
        site.load(table="orders", key="id", on_duplicate="replace")
    assert site.rows() == [(1, "a"), (2, "a")]
