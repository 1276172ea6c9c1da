"""Serves the project that LAKEGATE_PROJECT names; by default this checkout, which is the example."""

import os
from pathlib import Path

import dagster as dg

from ingest_assets import build_definitions
from resources.lake_duckdb import LakeDuckDBResource

CHECKOUT = Path(__file__).resolve().parent
PROJECT = Path(os.environ.get("LAKEGATE_PROJECT") or CHECKOUT).expanduser().resolve()


@dg.asset(
    key=["marts", "revenue_by_product"],
    deps=[["raw", "shop", "orders"], ["raw", "shop", "products"]],
    group_name="shop",
    kinds={"duckdb"},
)
def revenue_by_product(lake_duckdb: LakeDuckDBResource) -> dg.MaterializeResult[None]:
    """One row a product. An asset of your own, which queries the loaded tables."""
    with lake_duckdb.get_connection() as connection:
        rows = connection.sql(
            """
            SELECT product, sum(quantity * unit_price) AS revenue
            FROM raw.shop.orders JOIN raw.shop.products USING (sku)
            GROUP BY ALL ORDER BY revenue DESC
            """
        ).fetchall()
    revenue = {product: float(amount) for product, amount in rows}
    return dg.MaterializeResult(metadata={"dagster/row_count": len(rows), "revenue": revenue})


defs = dg.Definitions.merge(
    build_definitions(PROJECT),
    # A load spreads over the cores by itself, so a process for each step would only add its start-up time.
    dg.Definitions(assets=[revenue_by_product] if PROJECT == CHECKOUT else [], executor=dg.in_process_executor),
)
