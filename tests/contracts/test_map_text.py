"""A column's `map` is the text that was typed, and stays so when lakegate rewrites the contract."""

import pytest

from lakegate import LakegateError
from lakegate.contracts.files import Datasets
from lakegate.contracts.model import Contract

START = "tables:\n  orders:\n    columns:\n      code:\n        type: string\n"
FOLLOWING = "      # The next one.\n      n: long\n"
MAPS = [
    (
        " {8001: 08001, 1.10: x, true: yes, 2020-01-01: y, 0x1F: z, a: 2020-13-45, =: 1_000}",
        {"8001": "08001", "1.10": "x", "true": "yes", "2020-01-01": "y", "0x1F": "z", "a": "2020-13-45", "=": "1_000"},
    ),
    (" {1: a, 01: b, 1.1: c, 1.10: d, True: e}", {"1": "a", "01": "b", "1.1": "c", "1.10": "d", "True": "e"}),
    (
        " { a: ~,  null: null,\n          ~: 'null', b: \"\", c: ~}",
        {"a": None, "null": None, "~": "null", "b": "", "c": None},
    ),
    (
        "  # ours\n          007:   +7  # Bond\n\n          é: .inf\n          1e3:",
        {"007": "+7", "é": ".inf", "1e3": None},
    ),
    ("\n          <<: {01: 02}\n          03: ~", {"01": "02", "03": None}),
    ("\n          01: |-\n            two\n            lines", {"01": "two\nlines"}),
    (" {Paid?: 01}", {"Paid?": "01"}),
]


def saved(folder, text):
    (folder / "shop.yaml").write_text(text, "utf-8")
    return Datasets(folder).get("shop")


@pytest.mark.parametrize("following", ["", FOLLOWING])
@pytest.mark.parametrize(("written", "meant"), MAPS)
def test_it_is_read_and_rewritten_as_typed(tmp_path, written, meant, following):
    text = f"{START}        map:{written}\n{following}"
    dataset = saved(tmp_path, text)
    assert dataset.contract.tables["orders"].columns["code"].map == meant
    assert dataset.save(dataset.contract.model_copy(update={"owner": "me"})).text == f"owner: me\n{text}"

    dropped = dataset.contract.model_copy(update={"tables": {}, "dropped": dataset.contract.tables})
    assert f"map:{written}\n" in dataset.save(dropped).text
    assert Datasets(tmp_path).get("shop").contract == dropped


@pytest.mark.parametrize("indent", [" ", "    "])
def test_shared_and_otherwise_indented_maps_survive(tmp_path, indent):
    lines = ["tables:", ">t:", ">>columns:", ">>>a:", ">>>>type: string", ">>>>map: &codes", ">>>>>01: 02"]
    lines += [">>>b: &column {type: string, map: *codes}", ">>>c: {<<: *column, trim: true}"]
    dataset = saved(tmp_path, "\n".join(lines).replace(">", indent))
    text = dataset.save(dataset.contract.model_copy(update={"owner": "me"})).text
    assert "01: 02\n" in text and "map: *codes" in text
    columns = Datasets(tmp_path).get("shop").contract.tables["t"].columns
    assert [column.map for column in columns.values()] == [{"01": "02"}] * 3

    without_anchor = Contract(tables={"t": {"columns": {name: columns[name] for name in "bc"}}})
    dataset.save(without_anchor)
    assert Datasets(tmp_path).get("shop").contract == without_anchor


def test_a_key_called_map_elsewhere_keeps_its_types(tmp_path):
    body = "{map: {a: 01}, tables: {t: {columns: {c: {map: {a: 1.5}}}}}}"
    contract = saved(tmp_path, f"api: {{body: {body}}}\n").contract
    assert contract.api.body == {"map": {"a": 1}, "tables": {"t": {"columns": {"c": {"map": {"a": 1.5}}}}}}


@pytest.mark.parametrize(
    ("rest", "problem"),
    [
        (" {1: a, '1': b}", "line 6: not valid YAML .found duplicate key"),
        (" {1: a, 01: b}\n        trm: true", "line 7: .* did you mean trim"),
        ("\n          01: [a]", "line 7: tables.orders.columns.code.map.01: Input should be a valid string"),
        (" {[a, b]: c}", "line 6: .*map"),
    ],
)
def test_a_mistake_in_or_beside_it_is_located(tmp_path, rest, problem):
    with pytest.raises(LakegateError, match=problem):
        saved(tmp_path, f"{START}        map:{rest}\n")
