"""A SQLite file gives its committed rows, whatever its writer is doing."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from lakegate import LoadRefused


@pytest.fixture
def database(site):
    with closing(sqlite3.connect(site.source / "shop.db", isolation_level=None)) as database:
        database.execute("CREATE TABLE orders (id INTEGER, state TEXT)")
        database.execute("BEGIN")
        database.executemany("INSERT INTO orders VALUES (?, 'committed')", zip(range(20_000)))
        database.execute("COMMIT")
        yield database


def begin_update(database, journal):
    """With a cache so small that the changed pages reach the file."""
    database.executescript(f"PRAGMA journal_mode={journal}; PRAGMA cache_size=5")
    database.execute("BEGIN")
    database.execute("UPDATE orders SET state = 'never'")


def states(site):
    return site.project.sql("SELECT state, count(*) FROM orders GROUP BY ALL").rows()


@pytest.mark.parametrize("journal", ["DELETE", "TRUNCATE", "PERSIST", "WAL"])
def test_an_open_transaction_is_not_loaded(site, database, journal):
    begin_update(database, journal)
    before = {path: path.read_bytes() for path in site.source.iterdir()}
    site.load()
    assert states(site) == [("committed", 20_000)]
    assert {path: path.read_bytes() for path in site.source.iterdir()} == before


@pytest.mark.parametrize("form", ["folder", "link", "zip"])
def test_a_copy_with_its_hot_journal_is_rolled_back(site, database, form):
    begin_update(database, "DELETE")
    source = shutil.copytree(site.source, site.root / "crashed")
    if form == "link":
        (site.root / "links").mkdir()
        (site.root / "links" / "shop.db").symlink_to(source / "shop.db")
        source = site.root / "links"
    site.load(shutil.make_archive(site.root / "crashed", "zip", source) if form == "zip" else source)
    assert states(site) == [("committed", 20_000)]


def test_a_writer_without_a_journal_file_is_waited_for(site, database):
    begin_update(database, "MEMORY")
    with pytest.raises(LoadRefused, match=r"shop\.db: a program is writing to it"):
        site.load()
    database.execute("ROLLBACK")
    site.load()
    assert states(site) == [("committed", 20_000)]
