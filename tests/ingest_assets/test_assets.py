import hashlib

import pytest

from tests.in_process import CUSTOMERS, DAYS, deliver_three_days, failed_checks, manifests


def test_a_materialization_is_the_manifest(dagster, site):
    deliver_three_days(site)
    manifest = manifests(dagster.materialize("customers"), "customers")[None]
    assert manifest["dagster/row_count"] == manifest["rows_written"] == 2
    assert manifest["snapshot_id"] == str(site.table("customers").metadata.current_snapshot_id)
    (file,) = manifest["files"].records
    assert (file.data["file"], file.data["sha256"]) == ("customers.csv", hashlib.sha256(CUSTOMERS.encode()).hexdigest())
    assert [row.data["name"] for row in manifest["preview"].records] == ["Ana", "Bo"]
    assert site.table("orders") is None


def test_a_range_and_an_undated_table_are_one_load(dagster, site):
    deliver_three_days(site)
    result = dagster.materialize("orders", "customers", days=DAYS)
    assert result.success
    assert site.rows() == [(1, 5), (2, 6), (3, 7)] and len(site.rows("customers")) == 2
    assert len(site.table().snapshots()) == 1
    assert {day: m["dagster/partition_row_count"] for day, m in manifests(result).items()} == {DAYS[0]: 1, DAYS[1]: 2}
    assert dagster.checks()["row_count"].metadata["read"].value == 3


def test_a_run_reports_a_load_from_the_shell_once(dagster, site):
    deliver_three_days(site)
    site.load()
    shown = {day[-1]: m["rows_written"] for day, m in manifests(dagster.materialize("orders", days=DAYS)).items()}
    assert shown == {"1": 1, "3": 2, "4": 1} and not manifests(dagster.materialize("orders", days=DAYS))


def test_a_backfill_claims_nothing_for_tables_that_have_no_files_yet(dagster, site):
    result = dagster.materialize("orders", "customers", days=DAYS, tags={"dagster/backfill": "some"})
    assert result.success and not result.get_asset_materialization_events() and site.state()[0] == {}


def test_drift_in_an_undated_table_stops_both_until_the_launchpad_accepts_it(dagster, site):
    deliver_three_days(site)
    site.deliver("customers.csv", "id,name,note\n1,Ana,x\n")
    refused = dagster.materialize("orders", "customers", days=DAYS)
    assert not refused.success and not refused.get_asset_materialization_events() and site.state()[0] == {}
    ((place, check),) = failed_checks(refused).items()
    assert place == ("customers", "schema_drift") and "+ note (string)" in check.metadata["details"].value

    rehearsed = dagster.materialize("orders", "customers", days=DAYS, on_drift="evolve", dry_run=True)
    assert rehearsed.success and not manifests(rehearsed) and site.state()[0] == {}
    assert dagster.colours() == {1: "red", 3: "red"}
    assert dagster.paste(refused).success and dagster.colours() == {1: "green", 3: "green"}
    assert site.rows() == [(1, 5), (2, 6), (3, 7)] and site.rows("customers") == [(1, "Ana", "x")]


def test_a_failed_gate_shows_its_rows_and_calls_the_webhook(dagster, site, listener):
    address, received = listener
    (site.folder / "lakegate.yaml").write_text(f"webhook: {address}/hook\n")
    site.deliver("orders_2023-01-01.csv", "id,qty\n1,5\n2,-7\n")
    check = failed_checks(dagster.materialize("orders", days=DAYS[0]))["orders", "range_qty"]
    assert check.severity.name == "ERROR" and [row.data["qty"] for row in check.metadata["rows"].records] == ["-7"]

    site.deliver("orders_2023-01-01.csv", "id,qty\n1,5\n2,6\n3,many\n")
    assert dagster.materialize("orders", days=DAYS[0]).success
    assert [(alert["event"], alert.get("rows_rejected")) for alert in received] == [
        ("load_failed", None),
        ("data_quality_alert", 1),
    ]


@pytest.mark.slow
def test_past_a_hundred_files_the_manifest_points_to_the_rest(dagster, site):
    for number in range(101):
        site.deliver(f"customers/part_{number}.csv", f"id,name\n{number},x\n")
    manifest = manifests(dagster.materialize("customers"), "customers")[None]
    assert len(manifest["files"].records) == 100 and "lakegate manifest shop" in manifest["all_files"]
