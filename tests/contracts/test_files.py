import pytest

from lakegate import LakegateError

START = "source: ../source\ntables:\n  orders:\n"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (START + "    colums: {id: long}\n", "line 4: tables.orders.colums: no such setting; did you mean columns?"),
        (START + "    columns:\n      id: lnog\n", "line 5: tables.orders.columns.id: 'lnog' is not a type"),
        (START + "    key: [nope]\n    columns: {id: long}\n", "line 4: tables.orders.key: nope is not a column"),
        (START + "    on_drift: ignore\n", "line 4: tables.orders.on_drift: Input should be 'fail' or 'evolve'"),
        (START + "    gates:\n      - {check: range}\n", "line 5: tables.orders.gates.0: add column"),
        (START + "    columns: {Unit Price: long}\n", "write unit_price"),
        (START + "    key: [id\n", "not valid YAML"),
        (START + "  orders: {}\n", "line 4: not valid YAML"),
        ("tenant: marts\n", "line 1: tenant: raw data does not land in marts"),
        ("frequency: hourly\n", "line 1: frequency: use on-demand"),
        ("- a list\n", "expected a block"),
        pytest.param("tables: " + "[" * 3000, "nested too deep", id="never closed"),
        pytest.param("tables: " + "[" * 600 + "]" * 600, "nested too deep", id="deep"),
    ],
)
def test_a_mistake_is_answered_with_its_key_and_line(site, text, shown):
    site.contract.parent.mkdir()
    site.contract.write_text(text)
    with pytest.raises(LakegateError) as refusal:
        site.project.load("shop")
    assert "shop.yaml" in str(refusal.value)
    assert shown in str(refusal.value)


def test_a_contract_with_only_a_source_is_filled_in_and_keeps_its_comments(site):
    site.deliver("orders.csv", "no,2024,on\n1,2,x\n")
    site.contract.parent.mkdir()
    site.contract.write_text("# ours\nsource: ../source  # next door\n")
    site.project.load("shop")
    assert site.contract.read_text().startswith("# ours\nsource: ../source  # next door\ntables:\n")
    assert site.project.load("shop").tables[0].status == "unchanged"
    assert site.types() == {"no": "long", "2024": "long", "on": "string"}


def test_a_lost_contract_is_drafted_again_from_the_table(site):
    site.deliver("orders.csv", "id,item\n1,a\n")
    site.load(key="id")
    site.contract.unlink()
    site.deliver("orders_2.csv", "id,item\n1,b\n")
    assert "duplicates" in str(site.refused())


def test_a_schema_file_settles_the_header(site):
    site.deliver("orders.csv", "tea,green\ncoffee,black\n")
    site.deliver(
        "schema.sql", "CREATE TABLE orders (\n item TEXT PRIMARY KEY, -- what was sold\n colour TEXT NOT NULL\n);"
    )
    site.load()
    assert site.rows() == [("tea", "green"), ("coffee", "black")]
    contract = site.project.workspace.datasets.get("shop").contract.tables["orders"]
    assert (contract.key, contract.columns["colour"].required) == (("item",), True)
    assert site.table().schema().find_field("item").doc == "what was sold"
