"""Snapshot tables, their histories, and the gates that reject rows or guard deletions."""

import dagster as dg
import pytest

from tests.in_process import error_of, failed_checks, manifests, order

HISTORY = dg.AssetKey(["raw", "shop", "customers_history"])


def export(site, month, *ids):
    site.deliver(f"customers_2024-0{month}.csv", "id,name\n" + "".join(f"{id_},n{id_}\n" for id_ in ids))


def row_counts(dagster):
    dagster.requests("outside_loads")
    keys = (dg.AssetKey(["raw", "shop", "customers"]), HISTORY)
    events = map(dagster.instance.get_latest_materialization_event, keys)
    return [event and event.asset_materialization.metadata["dagster/row_count"].value for event in events]


@pytest.mark.slow
def test_a_history_is_an_asset_that_follows_its_snapshot_table(dagster, site):
    site.edit("customers", key=["id"], mode="snapshot", history=True)
    spec = dagster.defs.resolve_assets_def(HISTORY).specs_by_key[HISTORY]
    assert [dep.asset_key.path[-1] for dep in spec.deps] == ["customers"]
    export(site, 1, 1, 2, 3)
    assert manifests(dagster.tick("source"), "customers_history")[None]["dagster/row_count"] == 3
    export(site, 2, 2, 3, 4)
    assert dagster.materialize("customers_history").success and row_counts(dagster) == [3, 4]

    export(site, 3, 2)
    refused = dagster.tick("source")
    assert list(failed_checks(refused)) == [("customers", "deletions", None)] and row_counts(dagster) == [3, 4]
    assert 'skip: ["customers_2024-03.csv"]' in error_of(refused) and dagster.paste(refused).success
    site.project.rollback("shop")
    site.project.rollback("shop")
    assert row_counts(dagster) == [3, 3]
    site.project.rollback("shop")
    assert row_counts(dagster) == [None, None]


def test_a_gate_that_rejects_rows_warns_on_their_date_alone(dagster, site):
    site.edit(gates=[{"check": "range", "column": "qty", "min": 0, "severity": "reject"}])
    order(site, 1, "1,1")
    order(site, 2, "2,2", "3,-3")
    result = dagster.materialize("orders", days=("2023-01-01", "2023-01-02"))
    ((place, check),) = failed_checks(result).items()
    assert result.success and place == ("orders", "range_qty", "2023-01-02")
    assert (check.severity.name, check.metadata["offending_rows"].value) == ("WARN", 1)
    assert [(m["rows_written"], m["rows_rejected"]) for m in manifests(result).values()] == [(1, 0), (1, 1)]
