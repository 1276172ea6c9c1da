import pytest

from lakegate.contracts.names import identity


@pytest.mark.parametrize(
    "spellings",
    [
        (
            "Province/State",
            "province_state",
            "PROVINCE  STATE",
            "Province - State",
            "province.state",
            " province-state ",
        ),
        ("Weight (kg)", "weight_kg", "Weight [kg]", "Weight, kg"),
        ("Price ($)", "price $", "PRICE$", "price_$"),
        ("Größe", "gro\u0308ße"),
        ("No. of items", "no_of_items"),
    ],
)
def test_case_and_separators_are_spelling(spellings):
    assert len(set(map(identity, spellings))) == 1


@pytest.mark.parametrize(
    "names",
    [
        ("A", "A+", "A-", "A*", "A'", "-A", "(A)", "A?"),
        ("C", "C++", "C#", "C+"),
        ("orders", "_orders", "orders_", "__orders"),
        ("Price", "Price ($)", "Price (€)", "Price (%)", "Price (-)"),
        ("T 5", "T -5", "T +5", "T <5", "T >5", "T5"),
        ("CD4 CD8+", "CD4- CD8+", "CD4+ CD8+", "CD4-/CD8-", "CD4/CD8-"),
        ("Rh count", "Rh (-) count", "Rh (+) count"),
        ("[0,1)", "(0,1]", "[0,1]", "(0,1)"),
        ("$", "%", "#", "-", "_", ""),
    ],
)
def test_any_other_sign_is_meaning(names):
    assert len(set(map(identity, names))) == len(names)
