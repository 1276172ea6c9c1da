"""One table that cannot be read stops only what needs it."""

from pathlib import Path

import pytest

from lakegate import LakegateError
from lakegate.lake.store import plain


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_text("{")], ids=["missing", "cut"])
@pytest.mark.parametrize("file", ["metadata", "manifest list"])
def test_the_other_tables_can_be_queried_listed_and_verified(site, file, damage):
    site.deliver("orders.csv", "id,amount\n1,10\n")
    site.load()
    site.project.load(site.source, dataset="other")
    table, project = site.table(), site.project
    damage(Path(plain(table.metadata_location if file == "metadata" else table.current_snapshot().manifest_list)))

    assert project.sql("SELECT id, amount AS shop FROM raw.other.orders").rows() == [(1, 10)]
    assert project.sql("FROM other._rejects").is_empty()
    with pytest.raises(LakegateError, match=r"raw\.shop\.orders cannot be read"):
        project.sql("SELECT id FROM raw.shop.orders")
    assert [(table.rows, bool(table.error)) for table in project.tables()] == [(1, False), (None, True)]
    other, shop = project.verify().datasets
    assert (other.findings, shop.success) == ([], False)
    assert str(shop.findings[-1]).startswith("table raw.shop.orders: cannot be read")
