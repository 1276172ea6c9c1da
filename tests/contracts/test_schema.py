"""The JSON Schema that editors are pointed at."""

import json
import re
from pathlib import Path

import pytest
from jsonschema import Draft7Validator
from ruamel.yaml import YAML

from lakegate.contracts.files import SHIPPED_SCHEMA, Dataset, Datasets
from lakegate.contracts.model import Contract
from lakegate.contracts.schema import schema_text

CHECKOUT = Path(__file__).parents[2]
VALIDATOR = Draft7Validator(json.loads(SHIPPED_SCHEMA.read_text()))
BY_HAND = """
version: 2
contributors: Ann
api: {method: post, headers: {Version: 3}, body: {a: [1, null]}, total: false, oauth: null}
tables:
  empty:
  orders:
    files: "*.csv"
    key: id, 2024
    history: yes
    reader: {nulls: [-999, n/a], header: false}
    incremental: {column: id, look_back: 10m}
    unpivot: {keep: id, name: day}
    gates: [{check: unique, columns: id}, {check: range, column: id, min: 0, severity: reject}]
    columns:
      id: long
      "2024": {type: string, header: 2024, aliases: old, trim: true, map: {"01": 1, a: true, b: null}}
      items: {type: "list<struct<a: long>>", fields: {a: {header: A}}}
  items: {parent: {table: empty, list: items}}
"""


def complaints(text):
    return [error.message for error in VALIDATOR.iter_errors(YAML(typ="safe").load(text))]


def test_the_shipped_file_is_what_the_model_gives():
    assert SHIPPED_SCHEMA.read_text() == schema_text(), "run `make reference`"


@pytest.mark.slow
def test_it_is_a_sound_schema():
    Draft7Validator.check_schema(VALIDATOR.schema)


def test_it_accepts_what_lakegate_accepts(tmp_path):
    (tmp_path / "shop.yaml").write_text(BY_HAND)
    assert Datasets(tmp_path).get("shop").contract.tables["orders"].history
    ours = [path for folder in ("datasets", "tests/guarantees") for path in CHECKOUT.glob(f"{folder}/**/shop.yaml")]
    assert len(ours) > 1
    for text in (BY_HAND, "", *(path.read_text() for path in ours)):
        assert complaints(text) == []


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("version:", "verison:"),
        ("files:", "file:"),
        ("nulls:", "null_values:"),
        ("[-999, n/a]", "n/a"),
        ("trim:", "strip:"),
        ("{header: A}", "{trim: true}"),
        ("keep:", "kept:"),
        ("min:", "values:"),
        ("check: unique", "check: distinct"),
        ("list: items", "lists: items"),
        ("post", "put"),
    ],
)
def test_it_flags_a_mistake(right, wrong):
    assert right in BY_HAND and complaints(BY_HAND.replace(right, wrong))


def pointed_at(contract):
    return contract.parent / re.match(r"# yaml-language-server: \$schema=(\./.+)\n", contract.read_text())[1]


def test_a_copy_beside_the_contract_is_kept_current(tmp_path):
    dataset = Dataset("shop", Contract(), tmp_path / "shop.yaml", None).save(Contract(owner="me"))
    pointed_at(dataset.path).write_text("{}")
    dataset.save(dataset.contract)
    assert pointed_at(dataset.path).read_bytes() == SHIPPED_SCHEMA.read_bytes()
    assert Datasets(tmp_path).names() == ["shop"]


@pytest.mark.slow
def test_a_drafted_contract_fits_the_schema_that_it_points_at(site):
    site.deliver("orders.csv", "id,Paid?,2024,day\n1,yes,$5,13/01/2024\n")
    site.deliver("items.jsonl", '{"id": 1, "Tags": [{"A b": 1}]}\n')
    site.load(dry_run=True)
    assert not site.contract.parent.exists()
    site.load(key="id")
    site.move()
    Draft7Validator(json.loads(pointed_at(site.contract).read_text())).validate(YAML(typ="safe").load(site.contract))
