import dagster as dg
import pytest

from lakegate.lake.catalog import Catalog
from resources.iceberg_catalog import IcebergCatalogResource
from resources.lake_duckdb import LakeDuckDBResource
from resources.object_store import ObjectStoreResource
from tests.in_process import DAYS, deliver_three_days, manifests


def test_a_catalog_that_is_down_fails_the_run_in_plain_words(dagster, site):
    deliver_three_days(site)
    (site.root / "catalog.db").write_text("not a database, though long enough to be taken for the start of one" * 9)
    dagster.resources = {"catalog": IcebergCatalogResource(uri=f"sqlite:///{site.root}/catalog.db")}
    error = dagster.materialize("customers").failure_data_for_node("load_shop").error
    assert "catalog" in error.message and not error.context and not error.cause.stack


def test_an_asset_of_ones_own_queries_a_range_loaded_in_the_same_run(dagster, site):
    deliver_three_days(site)

    @dg.asset(deps=[["raw", "shop", "orders"]])
    def total(lake_duckdb: LakeDuckDBResource) -> int:
        with lake_duckdb.get_connection() as connection:
            return connection.sql("SELECT sum(qty) FROM raw.shop.orders").fetchall()[0][0]

    job = dg.Definitions.merge(dagster.defs, dg.Definitions([total])).resolve_implicit_global_asset_job_def()
    tags = {"dagster/asset_partition_range_start": DAYS[0], "dagster/asset_partition_range_end": DAYS[1]}
    assert job.execute_in_process(tags=tags).output_for_node("total") == 18


@pytest.mark.slow
def test_swapped_resources_get_the_data(dagster, site, moto):
    deliver_three_days(site)
    bucket = moto.new_bucket()
    uri = f"sqlite:///{site.root}/other.db"
    store = ObjectStoreResource(url=bucket.root, **vars(moto))
    dagster.resources = {"store": store, "catalog": IcebergCatalogResource(uri=uri)}
    assert manifests(dagster.materialize("orders", days=DAYS[1]))[DAYS[1]]["preview"].records
    table = Catalog(uri, bucket).table("raw.shop.orders")
    assert table.location().startswith(bucket.root) and table.scan().to_arrow()["id"].to_pylist() == [2, 3]
    assert any(url.endswith("/orders_2023-01-03.csv") for url, _ in bucket.find(bucket.root))
    assert not (site.folder / "lake").exists()
