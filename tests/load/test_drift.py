from decimal import Decimal

import pytest


@pytest.fixture
def loaded(site):
    site.deliver("orders_1.csv", "id,region,price\n1,north,1.50\n2,south,NA\n")
    site.load(table="orders")
    return site


def test_order_and_case_are_no_drift(loaded):
    loaded.deliver("orders_2.csv", "PRICE;Id;Region\n2.5;3;east\n")
    loaded.load()
    assert loaded.rows()[-1] == (3, "east", 2.5)


def test_the_refusal_shows_the_exact_difference(loaded):
    loaded.deliver("orders_2.csv", "id,region_name,price,discount\n3,east,cheap,0.5\n")
    assert str(loaded.refused()).splitlines()[:5] == [
        "orders_2.csv does not match raw.shop.orders:",
        "  + region_name (string)        new column",
        "  + discount (double)           new column",
        "  - region                      missing; likely renamed to region_name",
        "  ~ price (double -> string)    orders_2.csv, line 2 has 'cheap'",
    ]


def test_evolving_keeps_every_column_and_the_contracts_comments(loaded):
    loaded.contract.write_text(loaded.contract.read_text().replace("      price:", "      # net of tax\n      price:"))
    loaded.deliver("orders_2.csv", "id,price,discount\n3,2.5,0.5\n")
    loaded.load(on_drift="evolve")
    assert loaded.rows() == [(1, "north", 1.5, None), (2, "south", None, None), (3, None, 2.5, 0.5)]
    assert "# net of tax" in loaded.contract.read_text()
    loaded.deliver("orders_3.csv", "id,price,discount\n4,2.5,0.5\n")
    assert loaded.load().tables[0].rows_written == 1


def test_widening_rebuilds_old_values_from_bronze(loaded):
    (loaded.source / "orders_1.csv").unlink()
    loaded.deliver("orders_2.csv", "id,region,price\n3,east,cheap\n")
    report = loaded.load(on_drift="evolve")
    assert loaded.rows() == [(1, "north", "1.50"), (2, "south", "NA"), (3, "east", "cheap")]
    assert (report.tables[0].rows_written, report.tables[0].rows_replaced, len(loaded.table().snapshots())) == (1, 0, 2)


def test_widening_takes_the_old_rows_into_account(site):
    site.deliver("orders_1.csv", "id,size\n1,9007199254740993\n")
    site.load(table="orders")
    site.deliver("orders_2.csv", "id,size\n2,0.5\n")
    site.load(on_drift="evolve")
    assert site.rows() == [(1, Decimal("9007199254740993")), (2, Decimal("0.5"))]


def test_a_partition_column_can_widen(site):
    site.deliver("orders_1.csv", "id,shop\n1,1\n2,2\n")
    site.load(table="orders", partition_by="shop")
    site.deliver("orders_2.csv", "id,shop\n3,007\n")
    site.load(on_drift="evolve")
    site.deliver("orders_3.csv", "id,shop\n4,2\n")
    site.load()
    assert sorted(site.table().scan(row_filter="shop = '2'").to_arrow()["id"].to_pylist()) == [2, 4]
    assert site.project.sql("SELECT count(*) FROM orders WHERE shop = '007'").item() == 1


def test_an_alias_carries_a_rename(loaded):
    loaded.edit(columns={"region": {"type": "string", "aliases": ["Area"]}})
    loaded.deliver("orders_2.csv", "id,area,price\n3,east,2.5\n")
    loaded.load()
    assert [row[1] for row in loaded.rows()] == ["north", "south", "east"]


def test_a_table_catches_up_with_its_edited_contract(loaded):
    text = loaded.contract.read_text().replace("region: {", "area: {aliases: [region], ")
    loaded.contract.write_text(text)
    loaded.edit(partition_by=["area"], sort_by=["id"], columns={"price": "decimal(9,2)"})
    loaded.load()
    assert loaded.types() == {"id": "long", "area": "string", "price": "decimal(9, 2)"}
    assert loaded.rows() == [(1, "north", Decimal("1.50")), (2, "south", None)]
    assert len(list(loaded.table().scan(row_filter="area = 'north'").plan_files())) == 1


def test_an_edit_that_would_drop_rows_is_refused(loaded):
    loaded.edit(columns={"price": "long"})
    assert "--reload" in str(loaded.refused())


def test_one_drifted_table_holds_back_the_others(site):
    site.deliver("orders.csv", "id,region,price\n1,north,2\n")
    site.load()
    site.deliver("items.csv", "sku,name\n1,a\n")
    site.deliver("orders_2.csv", "id,region\n3,east\n")
    report = site.refused().report
    assert {table.name: table.status for table in report.tables} == {"orders": "refused", "items": "withheld"}


def test_a_first_load_takes_the_union_and_says_so(site):
    site.deliver("orders_2024-01-01.csv", "id,a\n1,x\n")
    site.deliver("orders_2024-01-02.csv", "id,b\n2,y\n")
    assert "union" in site.load().tables[0].warnings[0]
    assert site.rows() == [(1, "x", None), (2, None, "y")]


def test_nested_fields_are_added_and_widened(site):
    site.deliver("orders_1.jsonl", '{"id": 1, "to": {"zip": 1, "tags": []}}\n')
    site.load(table="orders")
    site.deliver("orders_2.jsonl", '{"id": 2, "to": {"zip": 2, "tags": ["a"], "City": "Ulm"}}\n')
    assert "~ to" in str(site.refused())
    site.load(on_drift="evolve")
    site.deliver("orders_3.jsonl", '{"id": 3, "to": {"zip": "007"}}\n')
    site.load(on_drift="evolve")
    assert [row[1] for row in site.rows()] == [
        {"zip": "1", "tags": [], "city": None},
        {"zip": "2", "tags": ["a"], "city": "Ulm"},
        {"zip": "007", "tags": None, "city": None},
    ]


def test_whole_numbers_saved_with_a_point_are_no_drift(loaded):
    loaded.deliver("orders_2.csv", "id,region,price\n3.0,east,2.5\n")
    loaded.load()
    assert (loaded.types()["id"], loaded.rows()[-1]) == ("long", (3, "east", 2.5))


def test_a_separator_at_the_end_of_each_line_is_no_drift(loaded):
    loaded.deliver("orders_2.csv", "id,region,price,\n3,east,2.5,\n")
    loaded.load()
    assert loaded.rows()[-1] == (3, "east", 2.5)


def test_a_column_gets_its_type_with_its_first_values(site):
    site.deliver("orders_1.csv", "id,price\n1,\n")
    site.load(table="orders")
    site.deliver("orders_2.csv", "id,price\n2,2.5\n")
    site.load()
    assert site.rows() == [(1, None), (2, 2.5)]
    assert "deleted-data-files" not in site.table().current_snapshot().summary.additional_properties


def test_values_that_change_shape_become_text(site):
    site.deliver("orders_1.jsonl", '{"a": {"x": 1}, "b": [1], "c": {}}\n')
    site.load(table="orders")
    site.deliver("orders_2.jsonl", '{"a": [1], "b": [{"y": 2.5}], "c": {"z": 1}}\n')
    site.load(on_drift="evolve")
    assert site.rows() == [('{"x":1}', ["1"], "{}"), ("[1]", ['{"y":2.5}'], '{"z":1}')]


def test_a_new_column_is_taken_for_the_missing_one_that_it_is_most_like(site):
    site.deliver("orders_1.csv", "Symbol,Security,GICS Sector\nMMM,3M,Industrials\n")
    site.load(table="orders")
    site.deliver("orders_2.csv", "Symbol,Name,Sector\nAOS,A. O. Smith,Industrials\n")
    assert site.refused(table="orders").report.errors[0].count("likely renamed") == 1
    assert "aliases: [sector]` to gics_sector" in str(site.refused(table="orders"))
