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
    assert list(failed_checks(refused)) == [("customers", "deletions")] and row_counts(dagster) == [3, 4]
    assert 'skip: ["customers_2024-03.csv"]' in error_of(refused) and dagster.paste(refused).success
    site.project.rollback("shop")
    site.project.rollback("shop")
    assert row_counts(dagster) == [3, 3]
    site.project.rollback("shop")
    dagster.requests("outside_loads")
    for table in ("customers", "customers_history"):
        assert "Rolled back" in dagster.banner(None, table), table


def test_a_gate_that_rejects_rows_warns_and_each_date_has_its_counts(dagster, site):
    site.edit(gates=[{"check": "range", "column": "qty", "min": 0, "severity": "reject"}])
    order(site, 1, "1,1")
    order(site, 2, "2,2", "3,-3")
    result = dagster.materialize("orders", days=("2023-01-01", "2023-01-02"))
    ((place, check),) = failed_checks(result).items()
    assert result.success and place == ("orders", "range_qty")
    assert (check.severity.name, check.metadata["offending_rows"].value) == ("WARN", 1)
    assert [(m["rows_written"], m["rows_rejected"]) for m in manifests(result).values()] == [(1, 0), (1, 1)]


@pytest.mark.slow
def test_a_lists_table_is_downstream_of_its_parent_and_lineage_follows_expressions(dagster, site):
    site.edit(columns={"units": {"type": "list<long>", "expression": "range(qty)"}})
    site.contract.write_text(
        site.contract.read_text().replace("tables:\n", "tables:\n  units: {parent: {table: orders, list: units}}\n")
    )
    order(site, 1, "1,2")
    order(site, 2, "2,3")
    first = dagster.tick("source")
    assert first.success, error_of(first)

    def spec(name):
        return dagster.defs.resolve_assets_def(key := dg.AssetKey(["raw", "shop", name])).specs_by_key[key]

    def sources(name, column):
        found = spec(name).metadata["dagster/column_lineage"].deps_by_column[column]
        return [(one.asset_key.path[-1], one.column_name) for one in found]

    assert [dep.asset_key.path[-1] for dep in spec("units").deps] == ["orders"]
    assert (sources("orders", "units"), sources("units", "value")) == ([("shop", "qty")], [("orders", "units")])
    order(site, 3, "3,1")
    result = dagster.materialize("units", days=("2023-01-03", "2023-01-03"))
    assert result.success and manifests(result, "units")["2023-01-03"]["rows_written"] == 1
    assert (len(site.rows()), len(site.rows("units"))) == (3, 6)
