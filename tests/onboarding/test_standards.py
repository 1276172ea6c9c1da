"""`import` of a Data Package and of an ODCS contract."""

import json

import pytest

from lakegate import LakegateError, LoadRefused
from lakegate.onboarding.importing.importer import import_file

GATES = """
customers: {key: [id], columns: {id: {type: long, required: true}}}
orders:
  description: One row for each order.
  key: [id, line]
  gates:
    - {check: range, column: qty, min: 0, max: 99}
    - {check: allowed, column: state, values: [open, paid]}
    - {check: pattern, column: code, pattern: "[A-Z]{2}"}
    - {check: null_rate, column: state, max: 0.25}
    - {check: unique, columns: [code]}
    - {check: reference, columns: [customer], table: customers, to: [id]}
    - {check: range, column: price, min: 0, severity: warn}
  columns:
    id: {type: long, required: true}
    line: {type: int, required: true}
    customer: long
    qty: {type: long, description: Pieces.}
    price: decimal(9,2)
    state: string
    code: string
    at: timestamptz
    place: "struct<zip: string, tags: list<string>>"
"""
ODCS = """
apiVersion: v3.1.0
kind: DataContract
id: a
name: shop
slaProperties: [{property: latency, value: 4}]
schema:
  - name: orders
    physicalName: tbl_o
    quality: [{metric: rowCount, mustBeGreaterThan: 10}]
    properties:
      - {name: id, physicalName: ORD_NO, logicalType: integer, primaryKey: true}
      - {name: zip, logicalType: string, physicalType: text, logicalTypeOptions: {pattern: "^[0-9]", maxLength: 5}}
      - name: qty
        logicalType: number
        physicalType: decimal(5,1)
        quality: [{metric: missingValues, arguments: {missingValues: ["?"]}, mustBeLessOrEqualTo: 50, unit: percent}]
"""


def imported(site, path):
    dataset, found = import_file(site.project.workspace, path, "shop", {})
    dataset.save(dataset.contract)
    return dataset.contract, "\n".join([*found.left_out, *found.differences])


def package(site, text, fields, schema=(), **resource):
    site.deliver("orders.csv", text)
    own = {"name": "orders", "path": "orders.csv", "schema": {"fields": fields, **dict(schema)}, **resource}
    descriptor = {"name": "shop", "licenses": [{"name": "ODC-PDDL-1.0"}], "resources": [own]}
    return imported(site, site.deliver("datapackage.json", json.dumps(descriptor)))


@pytest.mark.parametrize(
    ("field", "cell", "value"),
    [
        ({"type": "string"}, "007", "007"),
        ({"type": "number", "decimalChar": ",", "groupChar": "."}, "1.234,5", "1234.5"),
        ({"type": "date", "format": "%d/%m/%Y"}, "04/05/2024", "2024-05-04"),
        ({"type": "date", "format": "%m/%d/%Y"}, "04/05/2024", "2024-04-05"),
        ({"type": "datetime"}, "2024-05-04T10:00:00+02:00", "2024-05-04 08:00:00+00:00"),
        ({"type": "boolean", "trueValues": ["ja"], "falseValues": ["nein"]}, "nein", "False"),
        ({"type": "integer", "missingValues": ["-9"]}, "-9", "None"),
        ({"type": "year"}, "1999", "1999"),
    ],
)
def test_a_field_is_read_as_its_descriptor_says(site, field, cell, value):
    fields = [{"name": "id", "type": "integer"}, {"name": "The Value", **field}]
    package(site, f"id;The Value\n1;{cell}\n", fields, dialect={"delimiter": ";"})
    site.project.load("shop")
    assert [str(row[1]) for row in site.rows()] == [value]


def test_a_package_brings_its_key_dialect_and_missing_values_and_lists_the_rest(site):
    fields = [{"name": "id", "type": "integer"}, {"name": "name", "rdfType": "x"}]
    schema, dialect = {"primaryKey": "id", "missingValues": ["", "?"]}, {"delimiter": "|", "quoteChar": "'"}
    site.deliver("archive/orders.csv", "id|name\n9|old\n")
    text = "id|name\n1|'a|é'\n2|?\n".encode("latin-1")
    contract, told = package(site, text, fields, schema, dialect=dialect, encoding="latin-1")
    site.project.load("shop")
    assert site.rows() == [(1, "a|é"), (2, None)] and "rdfType" in told
    assert (contract.license, contract.tables["orders"].key) == ("ODC-PDDL-1.0", ("id",))


@pytest.mark.parametrize(
    ("kind", "constraints", "good", "bad"),
    [
        ("integer", {"minimum": 1}, "1", "0"),
        ("number", {"exclusiveMaximum": 1}, "0.5", "1"),
        ("date", {"maximum": "2024-01-31"}, "2024-01-31", "2024-02-01"),
        ("string", {"enum": ["a", "b"]}, "a", "c"),
        ("string", {"pattern": "[a-z]+"}, "ab", "ab1"),
        ("string", {"maxLength": 2}, "ab", "abc"),
        ("string", {"unique": True}, "a", "a"),
        ("string", {"required": True}, "a", ""),
    ],
)
def test_a_constraint_becomes_a_gate(site, kind, constraints, good, bad):
    fields = [{"name": "id", "type": "integer"}, {"name": "it's", "type": kind, "constraints": constraints}]
    package(site, f"id,it's\n1,{good}\n2,{bad}\n", fields)
    with pytest.raises(LoadRefused):
        site.project.load("shop")
    site.deliver("orders.csv", f"id,it's\n1,{good}\n")
    assert site.project.load("shop").tables[0].rows_written == 1


@pytest.mark.parametrize("path", ["../secret.csv", "/etc/hostname", "~/a.csv"])
def test_a_package_cannot_name_a_file_outside_its_folder(site, path):
    with pytest.raises(LakegateError, match="outside the package"):
        package(site, "id\n1\n", [{"name": "id"}], path=path)


def test_a_contract_comes_back_from_odcs_with_its_columns_keys_and_gates(site):
    site.state_tables(GATES)
    before = site.project.workspace.datasets.get("shop").contract.tables
    site.project.export("shop", path := site.root / "shop.odcs.yaml")
    site.contract.unlink()
    contract, told = imported(site, path)
    for name, table in contract.tables.items():
        assert (table.key, table.columns, told) == (before[name].key, before[name].columns, "")
        assert sorted(map(repr, table.gates)) == sorted(map(repr, before[name].gates))


def test_another_tools_odcs_contract_reads_its_files_and_lists_the_rest(site):
    _, told = imported(site, site.deliver("../contract.yaml", ODCS))
    assert "slaProperties" in told and "rowCount" in told
    site.deliver("tbl_o.csv", "ORD_NO,zip,qty\n1,00501,?\n2,1a,2.5\n")
    site.load()
    assert [tuple(map(str, row)) for row in site.rows()] == [("1", "00501", "None"), ("2", "1a", "2.5")]
    site.deliver("tbl_o_2.csv", "ORD_NO,zip,qty\n3,a1,1\n")
    assert "pattern" in str(site.refused())


def test_times_with_and_without_a_zone_stay_text(site):
    cells = ["2024-05-04T10:00:00", "2024-05-04T10:00:00Z"]
    package(site, "\n".join(["at", *cells, ""]), [{"name": "at", "type": "datetime"}])
    site.project.load("shop")
    assert [cell for (cell,) in site.rows()] == cells


def test_a_tags_odcs_contract_reads_the_same_files(site):
    site.deliver("orders.csv", "id,at\n1,2024-01-31T10:00:00+02:00\n")
    site.load()
    site.project.tag("shop", "v1")
    site.project.export("shop", path := site.root / "v1.yaml", as_of="v1")
    site.contract.unlink()
    columns = imported(site, path)[0].tables["orders"].columns
    assert {name: one.type for name, one in columns.items()} == {"id": "long", "at": "timestamptz"}
