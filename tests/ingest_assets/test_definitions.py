from datetime import UTC, datetime

import dagster as dg
import pytest

from ingest_assets import build_definitions
from lakegate import LakegateError
from lakegate.gates.silence import deadline
from tests.in_process import failed_checks, write_contract

ORDERS = dg.AssetKey(["raw", "shop", "orders"])


def keys(defs):
    dg.Definitions.validate_loadable(defs)
    return {key.to_user_string() for key in defs.resolve_all_asset_keys()}


def test_a_contract_gives_assets_checks_and_partitions(dagster, site):
    site.deliver("orders_2023-01-05.csv", "id,qty\n1,5\n")
    site.deliver("orders_2090-01-01.csv", "id,qty\n2,5\n")
    tables = dagster.defs.resolve_assets_def(ORDERS)
    spec = tables.specs_by_key[ORDERS]
    assert (spec.description, spec.owners, spec.group_name) == ("One row an order.", ["ada@example.org"], "shop")
    assert [dep.asset_key.path for dep in spec.deps] == [["files", "shop"]]
    assert [column.name for column in spec.metadata["dagster/column_schema"].columns] == ["id", "qty"]
    assert spec.partitions_def.get_first_partition_key() == "2023-01-05"
    assert spec.partitions_def.has_partition_key("2090-01-01")
    checks = {check.name for check in tables.check_specs if check.asset_key == ORDERS and check.blocking}
    assert checks == {"changed_files", "schema_drift", "nulls", "rejected_rows", "row_count", "range_qty"}


def test_columns_have_lineage_to_the_files_headers(dagster, site):
    site.edit(columns={"qty": {"type": "long", "header": "Qty.", "aliases": ["amount"]}})
    lineage = dagster.defs.resolve_assets_def(ORDERS).specs_by_key[ORDERS].metadata["dagster/column_lineage"]
    sources = {
        name: [(dep.asset_key.path, dep.column_name) for dep in deps] for name, deps in lineage.deps_by_column.items()
    }
    files = ["files", "shop"]
    assert sources == {"id": [(files, "id")], "qty": [(files, "Qty."), (files, "amount")]}


def test_an_empty_project_is_valid_and_stays_empty(site):
    assert keys(build_definitions(site.folder)) == set()
    assert not list(site.folder.iterdir())


@pytest.mark.parametrize("text", ["tabels: {}", "frequency: 99 * * * *"])
def test_a_broken_contract_is_shown_beside_the_good_ones(dagster, site, monkeypatch, text):
    (site.folder / "datasets" / "other.yaml").write_text(text)
    assert {"broken_contracts/other", "raw/shop/orders"} <= keys(dagster.defs)
    monkeypatch.setenv("DAGSTER_IS_DEFS_VALIDATION_CLI", "1")
    with pytest.raises(LakegateError, match=r"other\.yaml"):
        build_definitions(site.folder)


@pytest.mark.slow
def test_names_that_dagster_would_refuse(site):
    for name in ("größe", "class", "class_nulls", "def"):
        site.deliver(f"{name}/a.csv", f"id,{name}\n1,2\n")
    for dataset in ("été", "context"):
        site.project.load(site.source, dataset=dataset, frequency="daily")
    defs = build_definitions(site.folder)
    assert {"raw/ue9tue9/gruf6udfe", "raw/context/class", "raw/context/class_nulls", "raw/context/def"} <= keys(defs)
    result = defs.resolve_job_def("ue9tue9_load").execute_in_process()
    assert len(result.get_asset_materialization_events()) == 4


def test_the_schedule_loads_every_date_and_freshness_follows_the_ledger(dagster, site):
    write_contract(site, "weekly")
    site.deliver("orders_2023-01-01.csv", "id,qty\n1,5\n")
    site.deliver("orders_2023-01-09.csv", "id,qty\n2,5\n")
    schedule = dagster.defs.resolve_schedule_def("shop_schedule")
    assert (schedule.cron_schedule, schedule.default_status) == ("0 2 * * 1", dg.DefaultScheduleStatus.RUNNING)
    assert dagster.run(*schedule.evaluate_tick(dg.build_schedule_context()).run_requests).success
    assert dagster.partitions() == ["2023-01-01", "2023-01-09"]
    stale = failed_checks(dagster.defs.resolve_job_def("shop_freshness").execute_in_process())
    assert list(stale) == [("customers", "freshness")]
    assert deadline("0 2 * * *", datetime(2024, 3, 10, 9, tzinfo=UTC)) == datetime(2024, 3, 9, 2, tzinfo=UTC)


@pytest.mark.slow
def test_upkeep_compacts(dagster, site):
    for number in range(6):
        site.deliver(f"customers/part_{number}.csv", f"id,name\n{number},x\n")
        site.load()
    assert dagster.defs.resolve_job_def("lake_upkeep").execute_in_process().success
    assert len(list(site.table("customers").scan().plan_files())) == 1 and len(site.rows("customers")) == 6
