"""`sql` beside a load."""

import pytest

from lakegate.lake.catalog import Catalog


@pytest.mark.parametrize("as_of", [None, pytest.param("2999-01-01", marks=pytest.mark.slow)])
def test_a_query_sees_a_load_in_all_of_its_tables_or_in_none(site, monkeypatch, as_of):
    for table in ("items", "orders"):
        site.deliver(f"{table}/1.csv", "id,amount\n1,10\n")
    site.load()
    for table in ("items", "orders"):
        site.deliver(f"{table}/2.csv", "id,amount\n2,20\n3\n")
    open_table = Catalog.table

    def overtaken(catalog, identifier):
        monkeypatch.undo()
        table = open_table(catalog, identifier)
        site.load()
        return table

    monkeypatch.setattr(Catalog, "table", overtaken)
    counts = ", ".join(f"(SELECT count(*) FROM {table})" for table in ("items", "orders", "_rejects"))
    assert site.project.sql(f"SELECT {counts}", as_of=as_of).rows() == [(2, 2, 2)]
