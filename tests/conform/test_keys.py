"""A guessed type never makes one key of two."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest


def deliver(site, name, keys):
    site.deliver(name, "code,item\n" + "".join(f'"{key}",x{number}\n' for number, key in enumerate(keys)))


@pytest.mark.parametrize(
    "keys", [["1.1", "1.10"], ["1.1", "2.5"], ["1", "1.0"], ["100", "1e2"], ["1,5", "1,50"], ["5", "+5"]]
)
def test_a_key_with_more_than_digits_is_text(site, keys):
    deliver(site, "orders.csv", keys)
    site.load(key="code")
    assert [row[0] for row in site.rows()] == keys


def test_a_key_of_whole_numbers_widens_to_text(site):
    deliver(site, "orders_1.csv", ["1", "2"])
    site.load(table="orders", key="code", on_duplicate="replace")
    assert site.types()["code"] == "long"
    deliver(site, "orders_2.csv", ["1.1", "1.0"])
    assert "long -> string" in str(site.refused())
    site.load(on_drift="evolve")
    assert [row[0] for row in site.rows()] == ["1", "2", "1.1", "1.0"]


def test_a_double_that_was_made_the_key_later_does_not_swallow_a_key(site):
    deliver(site, "orders_1.csv", ["1.1", "1.2"])
    site.load(table="orders")
    site.edit(key=["code"], on_duplicate="skip")
    deliver(site, "orders_2.csv", ["1.10"])
    site.load(on_drift="evolve")
    assert [row[0] for row in site.rows()] == ["1.1", "1.2", "1.10"]


def test_a_double_drafted_before_the_key_was_chosen_is_guessed_again(site):
    site.contract.parent.mkdir()
    columns = "{code: {type: double, guessed: true}, item: string}"
    site.contract.write_text(f"source: ../source\ntables:\n  orders:\n    key: [code]\n    columns: {columns}\n")
    deliver(site, "orders.csv", ["1.1", "1.2"])
    site.load()
    assert site.types()["code"] == "string"


def test_a_file_may_state_that_its_key_is_a_double(site):
    pq.write_table(pa.table({"code": [1.5, 2.5]}), site.source / "orders.parquet")
    site.load(key="code")
    assert site.types() == {"code": "double"}
