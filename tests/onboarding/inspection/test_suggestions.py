"""The lines that `inspect` and a drift refusal print, pasted where they say."""

import json
import re

import pytest

from lakegate.contracts.reshaping import Parent, Unpivot

pytestmark = pytest.mark.slow

UNTIDY = 'id,Country/Region,order\n1, Chad,8001\n2,"Korea, South",08001\n3,South Korea,08001\n4,South Korea,36061\n'
PEOPLE = '{"id": 1, "terms": [{"state": "WA"}], "bio": {"2020": [{"a": 1}]}, "tags": ["x"]}\n'
_WHERE = re.compile(
    r"^(?:Save this as \S+|In \S+, put this (?:under (\S+)|at the end), .*):\n((?: .*\n|tables:\n|source: .*\n)+)", re.M
)


def paste(site, message):
    """Does to the contract's text what the message says, and gives its tables."""
    lines = site.contract.read_text().splitlines() if site.contract.exists() else []
    groups = _WHERE.findall(f"{message}\n")
    assert groups, message
    for under, block in groups:
        keys, place = under.split(".") if under else [], -1 if under else len(lines) - 1
        for depth, key in enumerate(keys):
            place = lines.index(f"{'  ' * depth}{key}:", place + 1)
        names = tuple(line.partition(":")[0] + ":" for line in block.splitlines())
        lines[place + 1 :] = [*block.splitlines(), *(line for line in lines[place + 1 :] if not line.startswith(names))]
    site.contract.parent.mkdir(exist_ok=True)
    site.contract.write_text("\n".join(lines) + "\n")
    return site.project.workspace.datasets.get("shop").contract.tables


def inspected(site):
    return site.project.inspect(site.source, dataset="shop")


@pytest.mark.parametrize("loaded", [False, True])
def test_a_column_gets_one_line_with_all_its_rules_and_then_no_more(site, loaded):
    site.deliver("orders.csv", UNTIDY)
    if loaded:
        site.load()
    before = site.state()
    shown = repr(inspected(site))
    assert site.state() == before and "' Chad'" in shown
    columns = paste(site, shown)["orders"].columns
    assert columns["country_region"].rules == {"trim": True, "map": {"Korea, South": "South Korea"}}
    assert columns["country_region"].header == "Country/Region"
    assert columns["order"].expression == """if(length("order") < 5, lpad("order", 5, '0'), "order")"""
    assert inspected(site)["orders"].suggestions == []
    site.load()
    assert site.project.workspace.datasets.get("shop").contract.source


def test_any_text_survives_a_narrow_terminal_and_the_paste(site, monkeypatch):
    header = 'No: "x" #1, {y} \\ 😀\u200b?'
    spellings = {"NULL": "null", "TRUE": "True", "Cafe\u0301 d'or": "Café d'or", "Rock\xa0& roll": "Rock & roll"}
    cells = [*spellings, *spellings.values(), *spellings.values(), " x"]
    site.deliver("2024.jsonl", "".join(json.dumps({header: cell, "2020": " y"}) + "\n" for cell in cells))
    monkeypatch.setenv("COLUMNS", "40")
    ((_, table),) = paste(site, site.run("inspect", site.source, "--dataset", "shop").stdout).items()
    assert [(c.header, c.rules) for c in table.columns.values()] == [
        (header, {"trim": True, "map": spellings}),
        (None, {"trim": True}),
    ]


def test_json_has_the_reason_the_lines_and_their_place(site):
    site.deliver("orders.csv", "id,name\n1, Ann\n")
    (table,) = json.loads(site.run("inspect", site.source, "--json").stdout)["tables"]
    (found,) = table["suggestions"]
    assert (found["rules"], found["why"]) == (["trim"], "name has spaces at either end, as in ' Ann'.")
    line = "name: {type: string, guessed: true, trim: true}"
    assert found["lines"][-1] == {"under": ["tables", "orders", "columns"], "text": line}


@pytest.mark.parametrize(
    ("headers", "name", "kind", "order"),
    [
        ("1/22/20,1/23/20", "day", "date", "month-first"),
        ("30.01.2024,01.02.2024", "day", "date", "day-first"),
        ("2024-01-01,2024-01-02", "day", "date", None),
        ("1/1/2024,2/1/2024", "day", "string", None),
        ("2021,2022,2023", "year", "long", None),
        ("2024-01,2024-02,2024-03", "month", "string", None),
        ("Jan,Feb,March", "month", "string", None),
        ("Q1 2024,Q2 2024,Q3 2024", "quarter", "string", None),
    ],
)
def test_times_as_headers_are_unpivoted(site, headers, name, kind, order):
    cells = ",".join("5" for _ in headers.split(","))
    site.deliver("orders/office=north/a.csv", f"Country Name,{headers},value\nChad,{cells},1\nPeru,{cells},2\n")
    table = paste(site, repr(inspected(site)))["orders"]
    assert table.unpivot == Unpivot(keep=("country_name", "value"), name=(name,), value="value_2")
    assert (table.columns[name].type, table.columns[name].date_order) == (kind, order)


@pytest.mark.parametrize("headers", ["1700,1800,1900,2000", "may,price,v1.2.10,v1.2.11", "2024-01-01,a,b,c"])
def test_other_headers_are_not(site, headers):
    site.deliver("orders.csv", f"name,{headers}\nAnn,5,6,7,8\nBob,1,2,3,4\n")
    assert inspected(site)["orders"].suggestions == []


def test_each_list_of_objects_gets_a_table_with_a_free_name(site):
    site.deliver("people.jsonl", PEOPLE)
    site.deliver("terms.csv", "a,b\n1,2\n")
    shown = repr(inspected(site))
    assert "Give people a `key`" in shown
    assert {name: table.parent for name, table in paste(site, shown).items()} == {
        "people": None,
        "people_terms": Parent(table="people", list="terms"),
        "2020": Parent(table="people", list="bio.2020"),
    }
    assert inspected(site)["people"].suggestions == []


def test_no_value_of_a_masked_table_is_quoted(site):
    site.contract.parent.mkdir()
    site.contract.write_text("tables:\n  orders:\n    columns:\n      id: {type: string, mask: drop}\n")
    site.deliver("orders.csv", UNTIDY)
    (found,) = inspected(site)["orders"].suggestions
    assert found.rules == ("trim",) and not re.search("Chad|Korea|8001", repr(found))


def test_a_new_date_is_answered_with_unpivot_and_not_with_evolve(site):
    site.deliver("orders_1.csv", "country,1/22/20,1/23/20\nChad,1,2\n")
    site.load(table="orders", key="country")
    site.deliver("orders_2.csv", "country,1/23/20,1/24/20\nPeru,2,3\n")
    refusal = site.refused()
    (gate,) = [gate for gate in refusal.report.tables[0].gates if gate.name == "schema_drift"]
    assert "Recommended: add `unpivot`" in gate.remedy and gate.choice.recommended is None
    table = paste(site, str(refusal))["orders"]
    assert (table.unpivot, table.key) == (Unpivot(keep=("country",), name=("day",)), ("country", "day"))
    assert table.columns["day"].date_order == "month-first"


def test_other_drift_of_a_wide_table_is_not(site):
    site.deliver("orders_1.csv", "country,1/22/20,1/23/20\nChad,1,2\n")
    site.load(table="orders")
    site.deliver("orders_2.csv", "country,1/22/20,1/23/20,note\nPeru,2,3,x\n")
    message = str(site.refused())
    assert "Recommended: evolve" in message and "unpivot" not in message


def test_a_refusal_has_the_lines_for_text_and_for_new_lists(site):
    site.deliver("orders_1.jsonl", '{"id": 1, "name": "Ann", "old": [{"a": 1}]}\n')
    site.load(table="orders")
    site.deliver("orders_2.jsonl", '{"id": "x", "name": "Bob ", "old": [{"a": 1}], "terms": [{"a": 1}]}\n')
    tables = paste(site, site.run("load", "shop", "--yes").stderr)
    assert list(tables) == ["terms", "orders"] and tables["terms"].parent == Parent(table="orders", list="terms")
    assert tables["orders"].columns["name"].trim
