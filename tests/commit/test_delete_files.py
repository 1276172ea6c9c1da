"""A table with a key loses rows through position delete files, where writing its files again would cost much."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lakegate.commit import removal
from lakegate.errors import LakegateError
from lakegate.upkeep.doctor import check_up
from lakegate.upkeep.maintain import maintain
from tests.commit.test_deletes import delete_where
from tests.traces import SECRET, places_of

HELD = dict.fromkeys(range(10), "old")


def merge(site, number, rows, **options):
    site.deliver(f"orders/{number}.csv", "id,item\n" + "".join(f"{key},{item}\n" for key, item in rows.items()))
    return site.load(key="id", on_duplicate="replace", **options)


def files(site, kind, table="orders"):
    """Their numbers of rows by their paths."""
    found = getattr(site.table(table).inspect, f"{kind}_files")()
    return dict(zip(found["file_path"].to_pylist(), found["record_count"].to_pylist(), strict=True))


def rows(site):
    """As pyiceberg and a query both give them."""
    found = dict(site.rows())
    assert sorted(site.rows()) == site.project.sql("SELECT id, item FROM orders ORDER BY id").rows()
    assert site.project.tables()[0].rows == len(found) == len(site.rows())
    return found


@pytest.fixture
def marked(site):
    site.configure(delete_files="always")
    merge(site, 1, HELD)
    merge(site, 2, {3: "new", 7: "new"})
    return site


def test_a_data_file_stays_and_has_one_delete_file_with_all_that_it_has_lost(marked):
    first = max(files(marked, "data"), key=files(marked, "data").get)
    assert list(files(marked, "delete").values()) == [2]
    merge(marked, 3, {0: "newer", 8: "newer"})
    [delete_file] = files(marked, "delete")
    stored = pq.read_table(delete_file.removeprefix("file://")).to_pydict()
    assert stored == {"file_path": [first] * 4, "pos": [0, 3, 7, 8]} and first in files(marked, "data")
    assert rows(marked) == HELD | {3: "new", 7: "new", 0: "newer", 8: "newer"}
    summary = marked.table().current_snapshot().summary
    assert (summary["total-records"], summary["total-position-deletes"]) == ("14", "4")
    marked.require_provable()


def test_a_delete_file_goes_with_its_data_file_and_the_others_stay(marked):
    merge(marked, 3, {3: "newer"})
    assert sorted(files(marked, "delete").values()) == [1, 2]
    merge(marked, 4, {7: "newer"})
    assert list(files(marked, "delete").values()) == [2]
    assert rows(marked) == HELD | {3: "newer", 7: "newer"}


@pytest.mark.parametrize(
    ("setting", "held", "changed", "deleted"),
    [("large", 1000, 200, [200]), ("large", 1000, 201, []), ("large", 100, 1, []), ("never", 1000, 1, [])],
)
def test_by_default_only_large_files_that_lose_few_rows_get_one(site, monkeypatch, setting, held, changed, deleted):
    monkeypatch.setattr(removal, "_LEAST_FILE_BYTES", 1)
    monkeypatch.setattr(removal, "_LEAST_BYTES", 20_000)
    site.configure(delete_files=setting)
    noise = {key: f"x{np.random.default_rng(key).bytes(32).hex()}" for key in range(held)}
    merge(site, 1, noise)
    merge(site, 2, dict.fromkeys(range(changed), "new"))
    assert list(files(site, "delete").values()) == deleted
    assert rows(site) == noise | dict.fromkeys(range(changed), "new")


@pytest.mark.slow
def test_a_large_export_with_few_changes_writes_few_bytes(site):
    site.state_tables("orders: {mode: snapshot, key: [id], history: true, files: ['*']}")
    ids, items = np.arange(1_500_000), np.random.default_rng(0).integers(2**62, size=(2, 1_500_000))
    for month, changed in ((1, 0), (2, ids % 100 == 7)):
        export = pa.table({"id": ids, "item": items[0] + changed, "other": items[1]})
        pq.write_table(export, site.deliver(f"orders_2024-0{month}.parquet", b""))
        assert site.run("load", "shop", "--yes").returncode == 0
    for table in ("orders", "orders_history"):
        added = int(site.table(table).current_snapshot().summary["added-files-size"])
        assert sum(files(site, "delete", table).values()) == 15_000 and added < 2**21
    assert site.table().scan().to_arrow().sort_by("id").select(export.column_names).equals(export)
    assert site.run("verify").returncode == 0


def test_a_table_without_a_key_gets_none(site):
    site.configure(delete_files="always")
    site.deliver("orders/1.csv", "id,item\n1,a\n")
    site.deliver("orders/2.csv", "id,item\n2,b\n")
    site.load()
    site.deliver("orders/2.csv", "id,item\n2,c\n")
    site.load(on_changed_file="replace")
    assert (rows(site), files(site, "delete")) == ({1: "a", 2: "c"}, {})


def test_beside_another_engines_equality_deletes_the_data_file_is_written_again(marked):
    delete_where(marked, id=[5])
    merge(marked, 3, {6: "newer"})
    assert files(marked, "delete") == {}
    assert rows(marked) == {key: "old" for key in HELD if key != 5} | {3: "new", 7: "new", 6: "newer"}


def test_a_rollback_and_the_past_have_the_deleted_rows(marked):
    marked.project.tag("shop", "then")
    merge(marked, 3, {4: "newer"})
    then = marked.project.sql("SELECT id, item FROM orders", as_of="then").rows()
    assert dict(then) == HELD | {3: "new", 7: "new"}
    marked.project.rollback("shop")
    assert rows(marked) == dict(then)
    marked.project.rollback("shop")
    assert (rows(marked), files(marked, "delete")) == (HELD, {})


def test_doctor_names_a_table_that_has_delete_files_though_none_are_wanted(marked):
    def warnings():
        return [one.message for one in check_up(marked.folder) if one.status != "ok"]

    assert warnings() == []
    marked.configure(delete_files="never")
    assert warnings() == ["raw.shop.orders still has delete files. `lakegate maintain shop` applies them."]
    maintain(marked.project.workspace)
    assert warnings() == []


def test_maintain_writes_the_files_again_and_later_removes_the_delete_files(marked):
    [delete_file] = files(marked, "delete")
    maintain(marked.project.workspace, now=datetime.now(UTC) + timedelta(40))
    maintain(marked.project.workspace, now=datetime.now(UTC) + timedelta(80))
    assert (rows(marked), files(marked, "delete")) == (HELD | {3: "new", 7: "new"}, {})
    assert not marked.store.exists(delete_file)


@pytest.mark.parametrize(
    "purge",
    [{"where": "id = 3"}, {"where": f"item = '{SECRET}'"}, {"column": "item"}, {"file": "orders/1.csv"}],
    ids=str,
)
def test_a_purge_erases_a_value_that_only_a_deleted_row_has(site, purge):
    site.configure(delete_files="always")
    merge(site, 1, HELD | {3: SECRET})
    merge(site, 2, {3: "new"})
    assert files(site, "delete")
    site.project.drop("orders", purge=True, **purge)
    assert places_of(site) == []


def test_a_mask_erases_it_too(site):
    site.configure(delete_files="always")
    merge(site, 1, HELD | {3: SECRET})
    merge(site, 2, {3: "new"})
    site.edit(columns={"item": {"type": "string", "mask": "drop"}})
    site.load()
    assert places_of(site, outside_bronze=True) == []


def test_a_moved_project_keeps_the_rows_deleted(marked):
    marked.move()
    merge(marked, 3, {4: "newer"}, source=marked.source)
    assert rows(marked) == HELD | {3: "new", 7: "new", 4: "newer"}
    assert list(files(marked, "delete").values()) == [3]


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(b"PAR1")], ids=["lost", "cut"])
def test_a_damaged_delete_file_brings_no_row_back_and_a_rebuild_mends_it(marked, damage):
    [delete_file] = files(marked, "delete")
    damage(path := Path(delete_file.removeprefix("file://")))
    assert [path.name in finding.problem for finding in marked.project.verify().findings] == [True]
    with pytest.raises(LakegateError):
        marked.project.sql("FROM orders")
    with pytest.raises(LakegateError, match=path.name):
        merge(marked, 3, {4: "newer"})
    assert marked.project.rebuild().success
    assert rows(marked) == HELD | {3: "new", 7: "new"}
