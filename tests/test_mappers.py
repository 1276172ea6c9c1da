from datetime import date
from decimal import Decimal

import pytest
from lxml import etree

from lakegate.mappers import child_id, day, fields, filled, flag, integer, money, number, strip, text


@pytest.mark.parametrize(
    ("cell", "amount"),
    [("$1,200", "1200"), (" -$3.50 ", "-3.50"), ("$-3", "-3"), ("($40)", "-40"), (0.1, "0.1"), (0, "0"), (".5", ".5")],
)
def test_money_is_exact(cell, amount):
    assert money(cell) == Decimal(amount)


@pytest.mark.parametrize(
    ("helper", "cell"),
    [(money, "1,20"), (money, "<5000"), (money, "(4"), (money, "(-4)"), (integer, "1.5"), (flag, "maybe"), (day, "x")],
)
def test_nothing_is_guessed(helper, cell):
    with pytest.raises(ValueError):
        helper(cell)


@pytest.mark.parametrize("helper", [strip, money, number, integer, flag, day])
def test_blank_is_no_value(helper):
    assert helper(None) is None and helper("\n  ") is None


def test_typed_values():
    assert (integer("1,200"), flag("n"), day("01/02/2024", "%Y", "%m/%d/%Y")) == (1200, False, date(2024, 1, 2))


def test_xml_text():
    root = etree.fromstring("<r><a> 1 </a><a>2</a><b> </b><c>x<i>y</i>z</c></r>")
    assert fields(root) == {"a": "1", "c": "xyz"}
    assert (text(root, "c"), text(root, "b"), text(root, "gone"), text(None)) == ("xyz", None, None, None)


def test_child_ids_tell_their_parts_apart():
    assert child_id("a", 1) == child_id("a", "1")
    assert len({child_id("a", "b"), child_id("ab"), child_id("a", None), child_id("a", "None")}) == 4


def test_placeholders_go_and_zero_is_a_value():
    rows = [{"name": " ", "new": "N"}, {"name": 0, "new": None}, {"name": None}]
    assert filled(rows, "name") == rows[1:2]
    assert filled(rows) == rows[:2]
