"""Whatever is written into a contract is read back the same."""

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from lakegate.contracts.columns import ColumnContract, Reading
from lakegate.contracts.files import Dataset, Datasets
from lakegate.contracts.model import Contract, TableContract
from lakegate.contracts.names import fold

TRICKY = [*"?:#-,[]{}&*!|>'\"%@`=~ \t\n\\\x85\u2028\ufeff", "<<", "://", "null", "no", "1e3", "0x1f", "2024-01-01", "a"]
texts = st.text() | st.lists(st.sampled_from(TRICKY)).map("".join)
names = texts.map(fold).filter(lambda name: name and name == fold(name))
columns = st.builds(
    ColumnContract,
    type=st.sampled_from(["long", "decimal(9,2)", "struct<a: long, b: map<string, date>>"]),
    header=texts,
    description=texts,
    map=st.dictionaries(texts, texts | st.none(), max_size=2),
    aliases=st.lists(texts, max_size=2),
    fields=st.dictionaries(names, st.builds(Reading, header=texts), max_size=1),
)
tables = st.builds(TableContract, description=texts, columns=st.dictionaries(names, columns, max_size=2))
contracts = st.builds(Contract, source=texts, owner=texts, tables=st.fixed_dictionaries({"orders": tables}))


@settings(max_examples=60, phases=[Phase.generate])  # shrinking two contracts takes minutes
@given(first=contracts, second=contracts)
def test_a_contract_survives_being_written_and_rewritten(tmp_path_factory, first, second):
    datasets = Datasets(tmp_path_factory.mktemp("datasets"))
    dataset = Dataset("shop", Contract(), datasets.path("shop"), None)
    for contract in (first, second):
        dataset.save(contract)
        dataset = datasets.get("shop")
        assert dataset.contract == contract
        assert Contract.model_validate(YAML(typ="safe").load(dataset.text)) == contract, "by a YAML 1.1 parser too"


def test_punctuated_headers_load_twice(site):
    for number in (1, 2):
        site.deliver(f"orders_{number}.csv", f"id,Paid?,dc:title,Time (hh:mm)\n{number},yes,Knots,late\n")
        site.load(table="orders")
    assert site.rows() == [(1, "yes", "Knots", "late"), (2, "yes", "Knots", "late")]


@pytest.mark.parametrize("header", ["Paid?", "dc:title"])
def test_such_a_header_may_be_typed_without_quotes(tmp_path, header):
    (tmp_path / "shop.yaml").write_text(
        f"tables:\n  orders:\n    columns:\n      a: {{type: long, header: {header}}}\n"
    )
    assert Datasets(tmp_path).get("shop").contract.tables["orders"].columns["a"].header == header
