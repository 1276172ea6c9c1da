"""An attribute has one column, whatever else its record has and in whatever order."""

import json
import random

import pytest

from lakegate.conform import batches
from lakegate.load import workers

SOURCES = {"./@id": "id='{}'", "./@{u:a}id": "a:id='{}'", "./@{u:b}id": "b:id='{}'", "id": "<id>{}</id>"}


def document(*records):
    return f"<orders xmlns:a='u:a' xmlns:b='u:b'>{''.join(records)}</orders>"


def element(tag, values):
    written = [SOURCES[header].format(value) for header, value in values.items()]
    attributes, children = ([one for one in written if one.startswith("<") == is_child] for is_child in (False, True))
    return f"<{tag} {' '.join(attributes)}>{''.join(children)}<n>1</n></{tag}>"


def by_header(row, readings):
    return {readings[name] or name: value for name, value in row.items() if name in readings and value is not None}


@pytest.mark.parametrize("seed", range(8))
def test_namesakes_keep_their_own_columns(site, monkeypatch, seed):
    if seed % 2:  # each file is read on its own, and most are not sampled
        monkeypatch.setattr(workers, "_LEAST_TASK_BYTES", 1)
        monkeypatch.setattr(batches, "_joinable", lambda *_: False)
    generator, sent = random.Random(seed), []
    for number in range(40):
        count = 1 if number < 30 else generator.randint(2, 4)
        headers = generator.sample(list(SOURCES), count) if number % 3 == 1 else [list(SOURCES)[seed // 2]]
        sent.append(values := {header: f"{header[-4:]} of {number}" for header in headers})
        record = element("order", values).replace("<n>", element("part", values) + "<n>")
        site.deliver(f"orders/{number:02}.xml", document(record))
    site.load()
    columns = site.project.workspace.datasets.find("shop").contract.tables["orders"].columns
    own = {name: column.header for name, column in columns.items() if name.startswith("id")}
    inner = {name: getattr(columns["part"].fields.get(name), "header", None) for name in own}
    rows = site.table().scan().to_arrow().sort_by("_source_file").to_pylist()
    assert [by_header(row, own) for row in rows] == sent
    assert [by_header(row["part"], inner) for row in rows] == sent
    site.require_provable()


def test_a_column_is_named_without_mark_or_namespace(site):
    site.deliver("orders.xml", document("<order OrderID='1' xml:lang='cy'><sum a:unit='kg'>2</sum></order>"))
    site.load(key=["OrderID"])
    assert list(site.types()) == ["orderid", "lang", "sum"]
    assert site.rows() == [(1, "cy", {"unit": "kg", "text": 2})]
    site.deliver("orders_2.xml", "<orders xmlns:z='u:a'><order OrderID='2'><sum z:unit='t'>3</sum></order></orders>")
    site.edit(columns={"lang": {"type": "string", "sparse": True}})
    site.load()
    assert site.rows()[1] == (2, None, {"unit": "t", "text": 3})


def test_an_element_after_an_attribute_of_its_name_is_drift(site):
    site.deliver("orders_1.xml", document("<order id='a'><n>1</n></order>"))
    site.load()
    site.deliver("orders_2.xml", document("<order><id>b</id><n>2</n></order>"))
    assert "id_2" in str(site.refused())


@pytest.mark.parametrize(
    ("columns", "records", "rows"),
    [
        ("id: string", ["a:id='1'>", "a:id='2'>"], [("1",), ("2",)]),
        ("id: string", ["id='1'>", "><id>2</id>", "a:id='3'>"], [("1",), ("2",), ("3",)]),
        ("id: string", ["id='a'>", "id='b'><id>c</id>"], [(None, "a"), ("c", "b")]),
        ("code: {type: string, header: ID}", ["id='1'>"], [("1",)]),
        ("id: string, id_2: {type: string, header: '@id'}", ["a:id='2' id='1'>"], [("1", "2")]),
        ("a: {type: string, header: '@id'}, b: {type: string, header: id}", ["id='1'>"], [("1", None)]),
        ("id: string, a: {type: string, header: '@id'}", ["id='1'><id>2</id>"], [("2", "1")]),
    ],
)
def test_a_contract_may_name_an_attribute_plainly(site, columns, records, rows):
    site.state_tables(f"orders: {{on_drift: evolve, columns: {{{columns}}}}}")
    site.deliver("orders.xml", document(*(f"<order {record}</order>" for record in records)))
    site.load()
    assert site.rows() == rows
    site.require_provable()


def test_a_masked_column_takes_its_element_and_its_attribute(site):
    site.configure({"LAKEGATE_MASK_KEY": "k" * 32})
    site.state_tables("orders: {columns: {id: {type: string, mask: hash}}}")
    site.deliver("orders_1.xml", document("<order><id>secret</id></order>"))
    site.load()
    site.deliver("orders_2.xml", document("<order id='secret'/><order><id>secret</id></order><order b:id='secret'/>"))
    site.load()
    assert site.rows() == site.rows()[:1] * 4 and "secret" not in repr(site.rows())
    site.require_provable()


@pytest.mark.slow
def test_a_rename_goes_by_the_name_that_is_shown(site):
    site.deliver("orders.xml", document("<order id='a'><id>b</id></order>" * 2))
    site.run("onboard", site.source, "--dataset", "shop", "--rename", "id=code", "--yes", check=True)
    site.load()
    assert site.project.sql("SELECT DISTINCT code, id_2 FROM orders").rows() == [("a", "b")]


def test_a_key_of_json_with_an_at_sign_is_no_attribute(site):
    site.deliver("orders_1.json", '[{"id": "a", "n": 1}]')
    site.load()
    site.deliver("orders_2.json", '[{"@id": "b", "n": 2}]')
    assert "id_2" in str(site.refused())


def test_a_name_that_becomes_data_has_no_mark(site):
    site.state_tables("""
        orders: {columns: {id: long, box: string, tags: "map<string, string>"}}
        years: {files: [years.xml], unpivot: {keep: [id], name: year, value: sold}}
        items: {parent: {table: orders, list: item}}
    """)
    site.edit(key=["id"], on_drift="evolve")
    record = "<order id='{}'><box a:w='1' h='2'><h>3</h></box><tags k='v'/><item id='7'/></order>"
    site.deliver("orders.xml", document(record.format(1), record.format("x")))
    site.deliver("years.xml", "<years><year id='1' y2020='5' y2021='6'/></years>")
    site.load()
    assert site.rows()[0][:3] == (1, '{"w":"1","@h":"2","h":"3"}', [("k", "v")])
    assert site.rows("years") == [(1, "y2020", 5), (1, "y2021", 6)]
    assert "item_id" in site.types("items")
    assert json.loads(site.left_out("rejects", "raw")[0][0])["id"] == "x"
