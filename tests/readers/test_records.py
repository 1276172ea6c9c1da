from decimal import Decimal

import pyarrow as pa
import pytest

from lakegate.readers.chunks import Kind
from lakegate.readers.records import PastLimit, records_to_table


def column(values, kind=Kind.QUOTED):
    return records_to_table([{"a": value} for value in values], kind)["a"]


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        ([1, 2.5, None], pa.float64(), [1.0, 2.5, None]),
        ([1.5, True], pa.string(), ["1.5", "true"]),
        ([5, "é", {"b": [Decimal("0.10")]}], pa.string(), ["5", "é", '{"b":[0.10]}']),
        ([2**53 + 1, 0.5], pa.decimal128(38, 1), [2**53 + 1, Decimal("0.5")]),
        ([2**64, -1], pa.decimal128(38, 0), [2**64, -1]),
        ([10**40], pa.string(), [str(10**40)]),
        ([None, [1], ["x", None]], pa.list_(pa.string()), [None, ["1"], ["x", None]]),
        ([{}, None], pa.struct([]), [{}, None]),
        ([[]], pa.list_(pa.null()), [[]]),
    ],
)
def test_no_value_is_lost(values, dtype, expected):
    assert (column(values).type, column(values).to_pylist()) == (dtype, expected)


def test_keys_keep_their_first_order_and_are_marked():
    table = records_to_table([{"b": 1}, {"a": 2, "b": 3}], Kind.MARKUP)
    assert table.column_names == ["b", "a"]
    assert {Kind.of(field) for field in table.schema} == {Kind.MARKUP}


def test_keys_that_are_data_make_a_map():
    assert column([{f"user{n}": n} for n in range(3000)])[2999].as_py() == [("user2999", 2999)]


def test_markup_settles_lone_values_and_bare_text():
    assert column(["x", [{"id": "1", "text": "y"}]], Kind.MARKUP).to_pylist() == [
        [{"text": "x", "id": None}],
        [{"text": "y", "id": "1"}],
    ]


def test_too_many_columns_are_refused():
    with pytest.raises(PastLimit, match="columns"):
        records_to_table([{str(n): n} for n in range(20_001)], Kind.QUOTED)


def test_records_that_share_no_keys_are_refused():
    with pytest.raises(PastLimit, match="share hardly any"):
        records_to_table([{str(n): n} for n in range(5_000)], Kind.QUOTED)
