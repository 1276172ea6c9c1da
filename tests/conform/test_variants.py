import pytest

from lakegate.conform.variants import lost_zeros, respellings


@pytest.mark.parametrize(
    ("rare", "usual"),
    [
        ("Korea, South", "South Korea"),
        ("The Bahamas", "Bahamas, The"),
        ("GERMANY", "Germany"),
        ("Cote d'Ivoire", "Côte d’Ivoire"),
        ("Viet Nam", "Vietnam"),
        ("New  York", "New York"),
        ("Guinea Bissau", "Guinea-Bissau"),
        ("St Louis", "St. Louis"),
        ("Paypal", "PayPal"),
        ("МОСКВА", "Москва"),
    ],
)
def test_the_rarer_spelling_goes_to_the_commoner(rare, usual):
    assert respellings({rare: 1, usual: 2, "Chad": 3}) == {rare: usual}


@pytest.mark.parametrize(
    "values",
    [
        ("Niger", "Nigeria"),
        ("A+", "A-"),
        ("Grade A", "Grade A-", "Grade A+"),
        ("Visual C", "Visual C#", "Visual C++"),
        ("mW", "MW"),
        ("MBit", "Mbit"),
        ("AB-CD", "A-BCD"),
        ("abcd12", "ABCD12"),
        ("1.5", "15", "1,5", "-15"),
        ("pêche", "péché"),
        ("мойка", "моика"),
        ("ガラス窓", "カラス窓"),
        ("John Paul", "Paul John"),
        ("London, Paris", "Paris, London"),
        ("ann.lee@example.org", "annlee@example.org"),
        ("No, thanks", "No thanks", "The parcel came late and the box was torn"),
        ("Smith", "SMITH", *(f"Name {'x' * n}" for n in range(1, 52))),
    ],
)
def test_what_may_differ_in_meaning_is_not_merged(values):
    assert respellings(dict.fromkeys(values, 1)) == {}


@pytest.mark.parametrize(
    ("values", "found"),
    [
        (("8001", "08001", "36061", "66"), ("8001", "08001")),
        (("8001", "09001"), None),
        (("7", "07", "007"), None),
        (("8001", "08001", "123456"), None),
        (("8001", "08001", "A1"), None),
        ((), None),
    ],
)
def test_zeros_are_lost_only_where_the_width_is_sure(values, found):
    assert lost_zeros(dict.fromkeys(values, 1)) == found
