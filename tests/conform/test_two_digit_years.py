"""A year of birth never lands a century late."""

from datetime import date

import pytest


@pytest.mark.parametrize("spelling", ["1/31/{}", "31.01.{}", "31-Jan-{}", "31JAN{}"])
def test_a_year_of_either_century_stays_text_until_the_contract_settles_it(site, spelling):
    cells = [spelling.format(year) for year in ("85", "55", "12")]
    site.deliver("orders.csv", "id,born\n" + "".join(f"{number},{cell}\n" for number, cell in enumerate(cells)))
    (warning,) = site.load().tables[0].warnings
    assert f"the year of {cells[1]!r}" in warning
    assert [row[1] for row in site.rows()] == cells
    order = "month-first" if "/" in spelling else "day-first"
    site.edit(columns={"id": "long", "born": {"type": "date", "date_order": order, "first_year": 1930}})
    site.load(reload=True)
    assert [row[1] for row in site.rows()] == [date(year, 1, 31) for year in (1985, 1955, 2012)]
    assert not site.project.verify().findings


def test_such_a_year_in_a_later_file_is_drift(site):
    site.deliver("orders_1.csv", "id,born\n1,1/31/69\n2,1/31/39\n")
    site.load(table="orders")
    site.deliver("orders_2.csv", "id,born\n3,1/31/68\n")
    assert "date -> string" in str(site.refused())
    assert site.rows() == [(1, date(1969, 1, 31)), (2, date(2039, 1, 31))]


def test_a_declared_date_rejects_such_a_year_and_names_the_setting(site):
    site.deliver("orders.csv", "id,born\n1,31-Jan-85\n2,31-Jan-40\n3,31-Jan-99\n")
    site.deliver("schema.sql", "CREATE TABLE orders (id INT, born DATE);")
    assert site.load().tables[0].rows_rejected == 1
    assert "set first_year" in site.project.rejects("shop")["reason"].item()
