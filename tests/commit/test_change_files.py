"""`latest_by` and `deleted_when`, and the rows that a correction brings back."""

from itertools import permutations

import pytest

from tests.site import Site

FILES = {"insert": "1,new,1,I\n2,new,1,I\n", "update": "1,changed,2,U\n", "delete": "2,,3,D\n3,,3,D\n"}


def start(site, rules="latest_by: seq, deleted_when: op = 'D'"):
    site.contract.parent.mkdir()
    columns = "{id: long, value: {type: string, required: true}, seq: long, op: string}"
    site.contract.write_text(f"source: ../source\ntables:\n  orders: {{key: id, {rules}, columns: {columns}}}\n")


def give(site, name, rows, **options):
    site.deliver(f"orders/{name}.csv", "id,value,seq,op\n" + rows)
    return site.project.load("shop", **options).tables[0]


@pytest.mark.parametrize("order", list(permutations(FILES)), ids="-".join)
def test_any_order_of_arrival_gives_the_same_rows(tmp_path, order):
    start(site := Site(tmp_path))
    for name in order:
        table = give(site, name, FILES[name])
        assert table.rows_read == table.rows_written + table.rows_duplicate
    assert site.rows() == [(1, "changed", 2, "U")]


def test_a_deletion_is_taken_back_by_a_rollback_or_a_correction(site):
    start(site)
    give(site, "insert", FILES["insert"])
    give(site, "delete", FILES["delete"])
    give(site, "delete", "3,,3,D\n", on_changed_file="replace")
    assert [row[0] for row in site.rows()] == [1, 2]
    for _ in range(2):
        site.project.rollback("shop")
    give(site, "late", "3,old,1,I\n", skip="*delete*")
    assert [row[0] for row in site.rows()] == [1, 2, 3]


@pytest.mark.parametrize(("row", "fault"), [("1,x,,U", "has no seq"), (",,1,D", "deletes a key that it lacks")])
def test_a_row_that_cannot_be_placed_is_named(site, row, fault):
    start(site)
    site.deliver("orders/a.csv", f"id,value,seq,op\n5,x,1,I\n{row}\n")
    assert f"orders/a.csv, line 3: the row {fault}" in str(site.refused())


@pytest.mark.parametrize(("policy", "corrected", "value"), [("skip", "a", "b"), ("replace", "c", "b")])
def test_a_key_that_a_correction_leaves_without_a_row_gets_back_the_one_it_displaced(site, policy, corrected, value):
    start(site, f"on_duplicate: {policy}")
    for name in "abc":
        give(site, name, f"1,{name},0,I\n")
    table = give(site, corrected, "2,other,0,I\n", on_changed_file="replace")
    assert sorted(row[:2] for row in site.rows()) == [(1, value), (2, "other")]
    assert (table.rows_read, table.rows_written, table.rows_total) == (2, 2, 2)
    assert site.project.verify().findings == []


def test_an_overwritten_row_never_comes_back(site):
    start(site, "on_duplicate: replace")
    give(site, "a", "1,a,0,I\n")
    site.load(site.deliver("orders/b.csv", "id,value,seq,op\n1,b,0,I\n"), mode="overwrite")
    give(site, "b", "2,b,0,I\n", on_changed_file="replace")
    assert [row[0] for row in site.rows()] == [2]
