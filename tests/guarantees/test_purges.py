"""A purge erases on every kind of store and catalog, and leaves the rest whole."""

import io

import pyarrow.parquet as pq
import pytest

SECRET = "ann@example.org"


def holding_it(site, tables_folder):
    """The files with the secret, Parquet decoded. A REST catalog keeps its tables outside the lake's root."""
    store, found = site.store, []
    for path, _ in (*store.find(store.root), *store.find(tables_folder)):
        data = store.read(path)
        text = str(pq.read_table(io.BytesIO(data)).to_pylist()).encode() if data[:4] == b"PAR1" else data
        found += [path] * (SECRET.encode() in text)
    return found


@pytest.mark.parametrize("arguments", [{}, {"column": "email"}, {"file": "1.csv"}], ids=str)
def test_a_purged_value_is_nowhere_and_the_lake_goes_on(site, arguments):
    site.deliver("items.csv", "sku,name\n1,pen\n")
    site.deliver("orders/1.csv", f"id,email\n1,{SECRET}\n")
    site.load()
    site.deliver("orders/2.csv", "id,email\n2,bo@example.org\n")
    site.load()
    location = site.table().location().rpartition("/")[0] + "/"
    assert any(path.endswith(".parquet") for path in holding_it(site, location))
    site.project.drop("orders", purge=True, **arguments)
    site.load()
    assert holding_it(site, location) == []
    assert site.project.verify()
    site.project.rebuild()
    assert site.rows("items") == [(1, "pen")]
    assert (site.rows() if arguments else site.table()) == (
        [(2, "bo@example.org")] if "file" in arguments else [(1,), (2,)] if arguments else None
    )


@pytest.mark.slow
def test_a_purge_of_a_file_that_is_read_ahead_keeps_every_other_row(site):
    rows = "".join(f"{n},{'secret' if n == 70_000 else 'kept'},{'x' * 200}\n" for n in range(90_000))
    site.deliver("orders.csv", f"id,name,filling\n{rows}")
    site.load(key="id")
    assert site.run("drop", "shop.orders", "--where", "name = 'secret'", "--purge", "--yes").returncode == 0
    assert sorted(row[0] for row in site.rows()) == [n for n in range(90_000) if n != 70_000]
    assert not list(site.folder.rglob("orders.csv"))
    site.require_provable()
