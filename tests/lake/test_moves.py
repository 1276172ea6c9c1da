"""A local project that is moved, copied or restored."""

import hashlib
import shutil
from datetime import UTC, datetime, timedelta

import pytest
from pyiceberg.table import StaticTable

from lakegate import LakegateError
from lakegate.lake.sql_catalog import TransactionalSqlCatalog
from lakegate.upkeep.maintain import maintain
from tests.site import Site

FIRST, BOTH = [(1, "a"), (2, "b")], [(1, "a"), (2, "c"), (3, "d")]


def digests(folder, pattern="*"):
    files = (path for path in folder.rglob(pattern) if path.is_file())
    return {path.relative_to(folder): hashlib.sha256(path.read_bytes()).digest() for path in files}


@pytest.fixture
def loaded(site):
    site.deliver("items.csv", "id\n1\n")
    site.deliver("orders/1.csv", "id,item\n1,a\n2,b\n")
    site.load(key="id", partition_by="item")
    site.deliver("orders/2.csv", "id,item\n2,c\n3,d\n")
    site.load(on_duplicate="replace")
    return site


@pytest.fixture
def elsewhere(tmp_path_factory):
    return tmp_path_factory.mktemp("elsewhere")


def use_every_command(site):
    assert site.project.verify().success
    site.project.rollback("shop")
    assert site.rows() == FIRST
    site.load(on_duplicate="replace")
    maintain(site.project.workspace, now=datetime.now(UTC) + timedelta(40))
    assert (sorted(site.rows()), site.project.verify().success) == (BOTH, True)


@pytest.mark.parametrize("name", ["a #1 100% é", pytest.param("plain", marks=pytest.mark.slow)])
def test_a_moved_project_works_without_rewriting_data_files(loaded, elsewhere, name):
    data = digests(loaded.folder, "data/*")
    moved = Site(shutil.move(loaded.root, elsewhere / name))
    assert moved.project.sql("SELECT id, item FROM orders ORDER BY id").rows() == BOTH
    assert digests(moved.folder, "data/*") == data
    use_every_command(moved)


@pytest.mark.slow
def test_a_copy_never_writes_to_its_original(loaded, elsewhere):
    before = digests(loaded.root)
    use_every_command(Site(shutil.copytree(loaded.root, elsewhere / "copy")))
    assert digests(loaded.root) == before


def test_a_copy_inside_its_original_is_a_lake_of_its_own(loaded):
    copy = Site(shutil.copytree(loaded.root, loaded.root / "backup"))
    copy.project.rollback("shop")
    assert (copy.rows(), loaded.rows()) == (FIRST, BOTH)


def test_after_one_command_a_reader_needs_only_a_tables_folder(loaded, elsewhere):
    moved = Site(shutil.move(loaded.root, elsewhere / "moved"))
    moved.project.sql("FROM items")
    table = StaticTable.from_metadata(str(moved.folder / "lake/warehouse/raw.shop/orders"))
    assert sorted(table.scan().to_arrow()["item"].to_pylist()) == ["a", "c", "d"]


def test_a_project_that_moves_again_after_an_interrupted_first_command_works(loaded, elsewhere, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    moved = Site(shutil.move(loaded.root, elsewhere / "first"))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(TransactionalSqlCatalog, "_swap", interrupt)
        moved.project.tables()
    assert Site(shutil.move(moved.root, elsewhere / "second")).rows() == BOTH


def test_a_table_that_did_not_come_along_whole_is_refused_and_the_others_work(loaded, elsewhere):
    copy = Site(shutil.copytree(loaded.root, elsewhere / "copy"))
    next(copy.folder.rglob("orders/metadata/snap-*")).unlink()
    with pytest.raises(LakegateError, match="all its files came along"):
        copy.load()
    assert copy.rows("items") == [(1,)]


def test_a_copy_that_shares_the_originals_catalog_is_refused(site, elsewhere):
    site.configure(catalog={"uri": f"sqlite:///{elsewhere}/shared.db"})
    site.deliver("orders.csv", "id,item\n1,a\n2,b\n")
    site.load()
    with pytest.raises(LakegateError, match="catalog is shared"):
        Site(shutil.copytree(site.root, elsewhere / "copy")).load(mode="overwrite")
    assert (site.rows(), len(site.table().snapshots())) == (FIRST, 1)
