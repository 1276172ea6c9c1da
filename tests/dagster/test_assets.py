import hashlib

import dagster as dg
import pytest

from lakegate.lake.catalog import Catalog
from resources.iceberg_catalog import IcebergCatalogResource
from resources.lake_duckdb import LakeDuckDBResource
from resources.object_store import ObjectStoreResource
from tests.dagster.room import failed_checks, manifests

CUSTOMERS = "id,name\n1,Ana\n2,Bo\n"
DAYS = ("2023-01-01", "2023-01-03")


def deliver(site):
    site.deliver("customers.csv", CUSTOMERS)
    site.deliver("orders_2023-01-01.csv", "id,qty\n1,5\n")
    site.deliver("orders_2023-01-03.csv", "id,qty\n2,6\n3,7\n")
    site.deliver("orders_2023-01-04.csv", "id,qty\n4,8\n")


def test_a_materialization_is_the_manifest(room, site):
    deliver(site)
    manifest = manifests(room.materialize("customers"), "customers")[None]
    assert manifest["dagster/row_count"] == manifest["rows_written"] == 2
    assert manifest["snapshot_id"] == str(site.table("customers").metadata.current_snapshot_id)
    (file,) = manifest["files"].records
    assert (file.data["file"], file.data["sha256"]) == ("customers.csv", hashlib.sha256(CUSTOMERS.encode()).hexdigest())
    assert [row.data["name"] for row in manifest["preview"].records] == ["Ana", "Bo"]
    assert site.table("orders") is None


def test_a_range_and_an_undated_table_are_one_load(room, site):
    deliver(site)
    result = room.materialize("orders", "customers", days=DAYS)
    assert result.success
    assert site.rows() == [(1, 5), (2, 6), (3, 7)] and len(site.rows("customers")) == 2
    assert len(site.table().snapshots()) == 1
    assert {day: m["dagster/partition_row_count"] for day, m in manifests(result).items()} == {DAYS[0]: 1, DAYS[1]: 2}
    counts = [c for c in result.get_asset_check_evaluations() if c.check_name == "row_count" and c.partition]
    assert [(c.partition[-2:], c.metadata["read"].value) for c in counts if c.metadata] == [("01", 1), ("03", 2)]


def test_a_backfill_hears_of_every_date_even_with_nothing_new(room, site):
    deliver(site)
    site.load()
    result = room.materialize("orders", days=DAYS, tags={"dagster/backfill": "some"})
    assert [(m["dagster/partition_row_count"], m["rows_written"]) for m in manifests(result).values()] == [
        (1, 0),
        (0, 0),
        (2, 0),
    ]


def test_a_backfill_hears_of_tables_that_have_no_files_yet(room, site):
    result = room.materialize("orders", "customers", days=DAYS, tags={"dagster/backfill": "some"})
    assert result.success and len(result.get_asset_materialization_events()) == 4 and site.state()[0] == {}


def test_a_catalog_that_is_down_fails_the_run_in_plain_words(room, site):
    deliver(site)
    (site.root / "catalog.db").write_text("not a database, though long enough to be taken for the start of one" * 9)
    room.resources = {"catalog": IcebergCatalogResource(uri=f"sqlite:///{site.root}/catalog.db")}
    error = room.materialize("customers").failure_data_for_node("load_shop").error
    assert error.cls_name == "Failure" and "catalog" in error.message and not error.context


def test_drift_in_one_table_stops_both_until_the_launchpad_accepts_it(room, site):
    deliver(site)
    site.deliver("orders_2023-01-03.csv", "id,qty,note\n2,6,x\n")
    refused = room.materialize("orders", "customers", days=DAYS)
    assert not refused.success and not refused.get_asset_materialization_events() and site.state()[0] == {}
    ((place, check),) = failed_checks(refused).items()
    assert place == ("orders", "schema_drift", "2023-01-03") and "+ note (string)" in check.metadata["details"].value

    rehearsed = room.materialize("orders", days=DAYS, on_drift="evolve", dry_run=True)
    assert rehearsed.success and not manifests(rehearsed) and site.state()[0] == {}
    assert room.materialize("orders", days=DAYS, on_drift="evolve").success
    assert site.rows() == [(1, 5, None), (2, 6, "x")]


def test_a_failed_gate_shows_its_rows_and_calls_the_webhook(room, site, listener):
    address, received = listener
    (site.folder / "lakegate.yaml").write_text(f"webhook: {address}/hook\n")
    site.deliver("orders_2023-01-01.csv", "id,qty\n1,5\n2,-7\n")
    check = failed_checks(room.materialize("orders", days=DAYS[0]))["orders", "range_qty", DAYS[0]]
    assert check.blocking and [row.data["qty"] for row in check.metadata["rows"].records] == ["-7"]

    site.deliver("orders_2023-01-01.csv", "id,qty\n1,5\n2,6\n3,many\n")
    assert room.materialize("orders", days=DAYS[0]).success
    assert [(alert["event"], alert.get("rows_rejected")) for alert in received] == [
        ("load_failed", None),
        ("data_quality_alert", 1),
    ]


@pytest.mark.slow
def test_past_a_hundred_files_the_manifest_points_to_the_rest(room, site):
    for number in range(101):
        site.deliver(f"customers/part_{number}.csv", f"id,name\n{number},x\n")
    manifest = manifests(room.materialize("customers"), "customers")[None]
    assert len(manifest["files"].records) == 100 and "lakegate manifest shop" in manifest["all_files"]


def test_an_asset_of_ones_own_queries_a_range_loaded_in_the_same_run(room, site):
    deliver(site)

    @dg.asset(deps=[["raw", "shop", "orders"]])
    def total(lake_duckdb: LakeDuckDBResource) -> int:
        with lake_duckdb.get_connection() as connection:
            return connection.sql("SELECT sum(qty) FROM raw.shop.orders").fetchall()[0][0]

    job = dg.Definitions.merge(room.defs, dg.Definitions([total])).resolve_implicit_global_asset_job_def()
    tags = {"dagster/asset_partition_range_start": DAYS[0], "dagster/asset_partition_range_end": DAYS[1]}
    assert job.execute_in_process(tags=tags).output_for_node("total") == 18


@pytest.mark.slow
def test_swapped_resources_get_the_data(room, site, moto):
    deliver(site)
    bucket = moto.new_bucket()
    uri = f"sqlite:///{site.root}/other.db"
    store = ObjectStoreResource(url=bucket.root, **vars(moto))
    room.resources = {"store": store, "catalog": IcebergCatalogResource(uri=uri)}
    assert manifests(room.materialize("orders", days=DAYS[1]))[DAYS[1]]["preview"].records
    table = Catalog(uri, bucket).table("raw.shop.orders")
    assert table.location().startswith(bucket.root) and table.scan().to_arrow()["id"].to_pylist() == [2, 3]
    assert any(url.endswith("/orders_2023-01-03.csv") for url, _ in bucket.find(bucket.root))
    assert not (site.folder / "lake").exists()
