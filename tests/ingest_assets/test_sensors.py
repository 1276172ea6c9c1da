import os
import sys
import zipfile

import dagster as dg
import pytest

from ingest_assets import runs
from lakegate.automation import settling
from lakegate.sources.bronze import Bronze
from lakegate.upkeep.rollback import rollback
from tests.in_process import order, plain, stage, write_contract


def test_a_file_loads_once_even_if_back_dated_and_is_not_hashed_again(dagster, site, monkeypatch):
    order(site, 2, "1,1")
    site.load()
    assert dagster.tick("source") is None
    os.utime(order(site, 1, "2,2"), (0, 0))
    site.deliver("notes.pdf", "not data")
    assert dagster.tick("source").success and site.rows() == [(2, 2), (1, 1)]
    assert dagster.partitions() == ["2023-01-01", "2023-01-02"]
    monkeypatch.setattr(Bronze, "fingerprint", lambda *_: pytest.fail("hashed again"))
    assert dagster.tick("source") is None


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells of an open file")
def test_a_file_being_written_waits(dagster, site, monkeypatch):
    order(site, 1, "1,1")
    with (site.source / "orders_2023-01-02.csv").open("w") as file:
        print("id,qty\n2,2", file=file, flush=True)
        assert dagster.tick("source").success and site.rows() == [(1, 1)]
        print("3,3", file=file)
    monkeypatch.setattr(settling, "QUIET_SECONDS", 3600)
    assert dagster.tick("source") is None
    monkeypatch.setattr(settling, "QUIET_SECONDS", 0)
    (request,) = dagster.requests("shop_source")
    order(site, 3, "4,")  # begun between the tick and its run
    assert dagster.run(request).success and site.rows() == [(1, 1), (2, 2), (3, 3)]


@pytest.mark.slow
def test_a_refused_file_waits_for_a_change_and_holds_up_no_later_one(dagster, site):
    site.deliver("orders_2023-01-01.csv", "id,qty,note\n1,1,x\n")
    assert not dagster.tick("source").success
    assert dagster.tick("source") is None
    order(site, 2, "2,2")
    assert dagster.tick("source").success and site.rows() == [(2, 2)]
    site.deliver("orders_2023-01-01.csv", "id,qty,note\n1,1,y\n")
    assert not dagster.tick("source").success
    write_contract(site, extra="on_drift: evolve\n")
    assert dagster.tick("source").success and site.rows() == [(1, 1, "y"), (2, 2, None)]


@pytest.mark.slow
def test_overwriting_supplies_all_files_of_a_date_with_something_new(dagster, site):
    write_contract(site, extra="mode: overwrite\n")
    site.deliver("orders/2023-01-01/a.csv", "id,qty\n1,1\n")
    dagster.tick("source")
    site.deliver("orders/2023-01-01/b.csv", "id,qty\n2,2\n")
    assert dagster.tick("source").success and site.rows() == [(1, 1), (2, 2)]
    assert dagster.tick("source") is None


@pytest.mark.slow
def test_a_file_that_only_one_of_its_tables_has_is_offered_to_the_others(dagster, site):
    with zipfile.ZipFile(site.source / "all.zip", "w") as archive:
        archive.writestr("customers.csv", "id,name\n1,Ana\n")
        archive.writestr("orders_2023-01-01.csv", "id,qty\n1,1\n")
    assert dagster.materialize("customers").success
    assert dagster.tick("source").success and site.rows() == [(1, 1)] and len(site.rows("customers")) == 1
    assert dagster.tick("source") is None


@pytest.mark.slow
def test_a_rollback_stays_undone(dagster, site):
    order(site, 1, "1,1")
    site.load()
    order(site, 2, "2,2")
    dagster.tick("source")
    rollback(site.project.workspace, "shop")
    assert dagster.tick("source") is None
    order(site, 3, "3,3")
    assert dagster.tick("source").success and site.rows() == [(1, 1), (3, 3)]


@pytest.mark.slow
def test_loose_files_are_deliveries_of_their_own_and_can_be_accepted_by_hand(dagster, site):
    good = stage(site, "orders_2023-01-01.csv", "id,qty\n1,1\n")
    bad = stage(site, "orders_2023-01-02.csv", "id,qty,note\n2,2,x\n")
    stray = stage(site, "unheard_of.csv", "a\n1\n")
    stage(site, "unready/orders_2023-01-03.csv", "id,qty\n3,3\n")
    reason = bad.with_suffix(".csv.error")
    assert not dagster.tick("staging").success and "+ note" in reason.read_text()
    assert site.rows() == [(1, 1)]
    assert dagster.tick("staging") is None and "matches no table" in stray.with_suffix(".csv.error").read_text()
    stray.unlink()
    assert dagster.materialize("orders", watch="staging", on_drift="evolve").success
    assert len(site.rows()) == 2 and good.exists() and not reason.exists()
    assert dagster.tick("staging") is None


@pytest.mark.slow
def test_a_dataset_without_tables_gets_them_from_its_first_file(dagster, site):
    site.contract.write_text("owner: shop\n")
    stage(site, "orders.csv", "id,qty\n1,1\n")
    assert dagster.tick("staging").success and site.rows() == [(1, 1)]
    assert dg.AssetKey(["raw", "shop", "orders"]) in dagster.defs.resolve_all_asset_keys()
    assert dagster.tick("staging") is None


@pytest.mark.slow
def test_a_dead_run_is_failed_and_its_load_tried_three_times(dagster, site, monkeypatch):
    order(site, 1, "1,1")
    (request,) = dagster.requests("shop_source")
    run = dagster.instance.add_run(dg.DagsterRun("shop_load", tags=request.tags, status=dg.DagsterRunStatus.STARTED))
    assert not dagster.requests("shop_source")
    monkeypatch.setattr(runs, "STARTING_SECONDS", -5)
    assert [len(dagster.requests("shop_source")) for _ in range(4)] == [1, 1, 0, 0]
    assert dagster.instance.get_run_by_id(run.run_id).is_failure


@pytest.mark.slow
def test_a_shell_load_does_not_hide_a_later_runs_manifest(dagster, site):
    order(site, 1, "1,1")
    site.load()
    order(site, 1, "1,1\n2,2")
    site.edit(on_changed_file="replace")
    dagster.materialize("orders", days="2023-01-01")
    dagster.requests("outside_loads")
    latest = dagster.instance.fetch_materializations(dg.AssetKey(["raw", "shop", "orders"]), 1).records[0]
    assert plain(latest.asset_materialization.metadata)["rows_written"] == 2


@pytest.mark.slow
def test_loads_from_the_shell_appear_once_and_those_of_runs_not_twice(dagster, site):
    order(site, 1, "1,1")
    site.load()
    order(site, 2, "2,2")
    dagster.materialize("orders", days="2023-01-02")
    order(site, 4, "3,3\n4,4")
    site.load()
    for _ in range(2):
        dagster.requests("outside_loads")
    records = dagster.instance.fetch_materializations(dg.AssetKey(["raw", "shop", "orders"]), 10).records
    shown = sorted((r.partition_key, plain(r.asset_materialization.metadata)["rows_written"]) for r in records)
    assert shown == [("2023-01-01", 1), ("2023-01-02", 1), ("2023-01-04", 2)]
