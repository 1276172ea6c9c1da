import json

import pytest


def deliver_xml(site, name, *bodies):
    site.deliver(name, "<all>" + "".join(f"<order><id>1</id>{body}</order>" for body in bodies) + "</all>")


@pytest.mark.parametrize(
    ("first", "later", "values"),
    [
        ("<t>a</t>", "<t>b</t><t>c</t>", [["a"], ["b", "c"]]),
        ("<t><u>a</u></t>", "<t><u>b</u><u>c</u></t>", [{"u": ["a"]}, {"u": ["b", "c"]}]),
        ("<t><u>a</u></t>", "<t><u>b</u></t><t><u>c</u></t>", [[{"u": "a"}], [{"u": "b"}, {"u": "c"}]]),
        ("<t>a</t>", '<t by="x">b</t>', [{"by": None, "text": "a"}, {"by": "x", "text": "b"}]),
    ],
)
def test_an_element_that_first_repeats_or_has_parts_in_a_later_file(site, first, later, values):
    deliver_xml(site, "orders_1.xml", first, first)
    site.load(table="orders")
    deliver_xml(site, "orders_2.xml", later, later)
    site.load(on_drift="evolve")
    deliver_xml(site, "orders_3.xml", first, first, first)
    site.load()
    assert [row[1] for row in site.rows()[1::2]] == [*values, values[0]]
    assert not site.project.verify().findings


def declare(site, kind):
    site.contract.parent.mkdir()
    site.contract.write_text(f"source: ../source\ntables:\n  orders:\n    columns:\n      id: long\n      n: {kind}\n")


def deliver_json(site, name, values):
    site.deliver(name, "".join(json.dumps({"id": 1, "n": value}) + "\n" for value in values))


@pytest.mark.parametrize(
    ("kind", "values", "stored"),
    [
        ("map<string, long>", [{"b": 1, "A+": 2}, {}, None, {"c": 3}], [[("A+", 2), ("b", 1)], [], None, [("c", 3)]]),
        ("map<string, long>", [{}], [[]]),
        ("map<string, double>", [{"a": 1, "b": 2.5}], [[("a", 1), ("b", 2.5)]]),
        ("map<string, string>", [{"a": 1, "b": "x", "c": [True]}], [[("a", "1"), ("b", "x"), ("c", "[true]")]]),
        ("map<long, list<long>>", [{"7": [1, 2]}], [[(7, [1, 2])]]),
        ("list<map<string, long>>", [[{"a": 1}, {"b": 2}]], [[[("a", 1)], [("b", 2)]]]),
        ("map<string, struct<x:long>>", [{"a": {"X": 1}, "b": {"X": 2}}], [[("a", {"x": 1}), ("b", {"x": 2})]]),
    ],
)
def test_a_declared_map_takes_objects(site, kind, values, stored):
    declare(site, kind)
    deliver_json(site, "orders.jsonl", values)
    site.load()
    assert [row[1] for row in site.rows()] == stored
    assert not site.project.verify().findings


@pytest.mark.parametrize(
    ("kind", "good", "bad"),
    [
        ("map<string, long>", {"a": 1}, {"b": "x"}),
        ("list<long>", [1], [2, 2.5]),
        ("struct<a:long>", {"a": 1}, {"a": "x"}),
    ],
)
def test_a_declared_nested_type_rejects_the_row_of_a_value_that_it_would_change(site, kind, good, bad):
    declare(site, kind)
    deliver_json(site, "orders.jsonl", [good, bad, good, None])
    assert site.load().tables[0].rows_written == 3
    assert site.project.sql("SELECT line FROM raw.shop._rejects").rows() == [(2,)]


def test_a_guessed_map_stays_one_when_a_later_file_has_few_keys(site):
    deliver_json(site, "orders_1.jsonl", [{f"k{number}": number} for number in range(200)])
    site.load(table="orders")
    deliver_json(site, "orders_2.jsonl", [{"z": 1, "a": 2}])
    site.load()
    assert site.rows()[-1] == (1, [("a", 2), ("z", 1)])
    assert not site.project.verify().findings
