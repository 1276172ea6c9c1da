"""What the screen says is what the lake holds: of partitions, history, checks, figures and contracts."""

import os
import signal
import threading
import time
from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest

from ingest_assets.table_view import TableView
from lakegate.proof import query
from tests.in_process import CUSTOMERS, error_of, manifests, order, write_contract

ORDERS = dg.AssetKey(["raw", "shop", "orders"])
ALL = ("2023-01-01", "2023-01-31")


def partitions(dagster):
    return dagster.defs.resolve_assets_def(ORDERS).partitions_def.get_partition_keys()


def test_only_dates_with_files_are_partitions_and_a_late_file_is_missing_until_loaded(dagster, site):
    order(site, 1, "1,1")
    order(site, 4, "4,4")
    assert partitions(dagster) == ["2023-01-01", "2023-01-04"]
    assert dagster.materialize("orders", days=ALL).success and not dagster.failing()
    assert dagster.colours() == {1: "green", 4: "green"}
    order(site, 2, "2,2")
    assert len(partitions(dagster)) == 3 and dagster.colours() == {1: "green", 4: "green"}
    assert dagster.materialize("orders", days=ALL).success and dagster.colours()[2] == "green"


@pytest.mark.parametrize("frequency", ["on-demand", "daily"])
@pytest.mark.parametrize("ago", [(9, 5), (2, 1), (3, 0), (0,), (4, 0, -3), (1, -2), (400, 398)])
def test_the_partitions_end_at_the_last_file_however_near_today(dagster, site, frequency, ago):
    write_contract(site, frequency)
    days = [str(datetime.now(UTC).date() - timedelta(days)) for days in ago]
    for day in days:
        site.deliver(f"orders_{day}.csv", "id,qty\n")
    defined = dagster.defs.resolve_assets_def(ORDERS).partitions_def
    assert (defined.get_partition_keys(), defined.get_num_partitions()) == (days, len(days))
    assert defined.get_last_partition_key() == days[-1]


@pytest.mark.parametrize(("undo", "word"), [("rollback", "Rolled back"), ("drop", "Dropped")])
def test_a_date_that_is_taken_back_says_why_and_no_event_is_lost(dagster, site, undo, word):
    for day in (1, 2):
        order(site, day, f"{day},1")
        dagster.tick("source")
    before = dagster.history()
    arguments = ("shop",) if undo == "rollback" else ("raw.shop.orders", "--file", "*-02.csv")
    site.run(undo, *arguments, "--yes", "--note", "sent twice", check=True)
    assert dagster.colours() == {1: "green", 2: "red"} and dagster.history()[:2] == before
    assert word in dagster.banner("2023-01-02") and "sent twice" in dagster.banner("2023-01-02")
    assert dagster.history()[-1][1]["dagster/row_count"] == 1 and not dagster.failing()

    settled = dagster.history(), dagster.instance.get_runs_count()
    dagster.cursors.clear()
    assert dagster.colours()[2] == "red" and (dagster.history(), dagster.instance.get_runs_count()) == settled
    order(site, 2, "2,5")
    assert dagster.materialize("orders", days=ALL, on_changed_file="replace").success
    assert dagster.colours()[2] == "green" and not dagster.banner("2023-01-02")


def test_execute_all_checks_the_held_rows_and_reads_no_file(dagster, site):
    order(site, 1, "1,1", "2,20", "3,30")
    dagster.tick("source")
    order(site, 2, "4,-4")
    assert dagster.execute_checks().success and not dagster.failing()

    site.edit(gates=[{"check": "range", "column": "qty", "max": 10}])
    assert "2 rows with qty above 10" in error_of(dagster.execute_checks())
    assert dagster.checks()["range_qty"].metadata["offending_rows"].value == 2
    assert len(site.rows()) == 3 and dagster.colours() == {1: "green"} and dagster.failing() == {"range_qty"}
    order(site, 2, "4,4")
    assert dagster.tick("source").success and dagster.failing() == {"range_qty"}


def test_a_run_that_changes_nothing_leaves_a_silent_feed_stale(dagster, site):
    site.edit("customers", gates=[{"check": "freshness", "max_age": "2s", "severity": "warn"}])
    site.deliver("customers.csv", CUSTOMERS)
    assert dagster.materialize("customers").success
    before = dagster.history("customers")
    time.sleep(2.1)
    dagster.defs.resolve_job_def("shop_freshness").execute_in_process(instance=dagster.instance, raise_on_error=False)
    assert dagster.failing("customers") == {"freshness"}
    assert dagster.materialize("customers", watch="schedule").success and dagster.requests("outside_loads") == []
    assert dagster.failing("customers") == {"freshness"} and dagster.history("customers") == before
    assert dagster.checks("customers")["row_count"].metadata["read"].value == 2


@pytest.mark.parametrize("door", ["launchpad", "shell"])
def test_an_accepted_date_no_longer_names_the_run_that_refused_it(dagster, site, door):
    order(site, 1, "1,1,x", columns="id,qty,note")
    refused = dagster.tick("source")
    assert "does not match" in dagster.banner("2023-01-01") and dagster.failing() == {"schema_drift"}
    dagster.paste(refused) if door == "launchpad" else site.project.accept(site.project.waiting()[0].id)
    assert dagster.colours() == {1: "green"} and not dagster.banner("2023-01-01") and not dagster.failing()


def test_terminate_during_a_preview_ends_the_run_and_the_sensor_reports_the_load(dagster, site, monkeypatch):
    def endless(catalog, _):
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        return run_query(catalog, "SELECT count(*) FROM range(1000000000) WHERE hash(range) = 9")

    run_query = query.run_query
    order(site, 1, "1,1")
    with monkeypatch.context() as patch:
        patch.setattr(query, "run_query", endless)
        result = dagster.materialize("orders", days=ALL)
    assert not result.success and not manifests(result)
    assert dagster.colours() == {1: "green"} and not dagster.failing()
    assert [row.data["id"] for row in dagster.history()[-1][1]["preview"].records] == ["1"]


def test_green_dates_get_their_checks_after_a_run_dies_while_reporting(dagster, site, monkeypatch):
    def die_after_one(*arguments):
        yield next(materializations(*arguments))
        raise SystemError("killed")

    materializations = TableView.materializations
    order(site, 1, "1,1")
    order(site, 2, "2,2")
    with monkeypatch.context() as patch:
        patch.setattr(TableView, "materializations", die_after_one)
        assert not dagster.materialize("orders", days=ALL).success and dagster.failing()
    assert dagster.colours() == {1: "green", 2: "green"} and not dagster.failing()
    assert dagster.checks()["row_count"].metadata["read"].value == 2


@pytest.mark.parametrize("door", ["sensor", "shell"])
def test_a_snapshot_shows_what_it_added_changed_and_removed(dagster, site, door):
    site.edit("customers", key=["id"], mode="snapshot")
    for month, rows in ((1, "1,a 2,b 3,c 4,d 5,e"), (2, "1,a 2,b 3,c 4,x 6,f 7,g")):
        site.deliver(f"customers_2024-0{month}.csv", "\n".join(["id,name", *rows.split(), ""]))
        dagster.tick("source") if door == "sensor" else site.load()
    dagster.requests("outside_loads")
    shown = dagster.history("customers")[-1][1]
    figures = [shown[f"rows_{name}"] for name in ("added", "changed", "removed", "unchanged", "duplicate")]
    assert figures == [2, 1, 1, 3, 0]


def test_the_tables_of_a_broken_contract_are_red_and_point_to_the_mistake(dagster, site):
    site.deliver("customers.csv", CUSTOMERS)
    dagster.tick("source")
    good = site.contract.read_text()
    site.contract.write_text(good.replace("tables:", "tabels:"))
    dagster.requests("outside_loads")
    assert "shop.yaml, line 4" in dagster.banner(None, "customers") and dagster.failing("customers") == {"contract"}
    site.contract.write_text(good)
    dagster.requests("outside_loads")
    assert not dagster.banner(None, "customers") and not dagster.failing("customers")


def test_a_contract_named_yml_is_a_dataset_and_gets_its_staging_folder(dagster, site):
    site.contract.rename(site.contract.with_suffix(".yml"))
    assert dagster.tick("staging") is None and (site.folder / "staging" / "shop").is_dir()
    order(site, 1, "1,1")
    assert dagster.tick("source").success and not site.contract.exists()


def test_a_mistyped_year_is_one_partition_and_a_warning(dagster, site):
    for day in (1, 2):
        order(site, day, f"{day},1")
    site.deliver("orders_1923-01-03.csv", "id,qty\n3,1\n")
    assert partitions(dagster) == ["1923-01-03", "2023-01-01", "2023-01-02"]
    about = dagster.defs.resolve_assets_def(ORDERS).specs_by_key[ORDERS].description
    assert "Check the date of orders_1923-01-03.csv" in about
    assert len(manifests(dagster.materialize("orders", days=("1923-01-03", ALL[1])))) == 3


def test_a_check_says_in_words_what_it_holds_and_blocks_only_if_it_can_refuse(dagster, site):
    warning = {"check": "null_rate", "column": "qty", "max": 0.1, "severity": "warn"}
    site.edit(gates=[{"check": "range", "column": "qty", "min": 0}, warning])
    specs = {spec.name: spec for spec in dagster.defs.resolve_assets_def(ORDERS).check_specs}
    assert (specs["range_qty"].blocking, specs["null_rate_qty"].blocking) == (True, False)
    assert all(spec.description.endswith(".") and not set("={}[]") & set(spec.description) for spec in specs.values())


def test_a_refusal_and_a_failed_check_link_to_the_review_page(dagster, site):
    site.configure(review_url="https://lake.example")
    order(site, 1, "1,1", "2,20")
    dagster.tick("source")
    order(site, 2, "3,3,x", columns="id,qty,note")
    failed = dagster.materialize("orders", days=ALL)
    link = f"https://lake.example/review/files/{site.project.waiting()[0].id}"
    assert link in error_of(failed) and dagster.checks()["schema_drift"].metadata["review_page"].value == link
    assert not any("review_page" in one.metadata for one in dagster.checks().values() if one.passed)
    site.edit(gates=[{"check": "range", "column": "qty", "max": 5, "name": "small"}])
    dagster.execute_checks()
    assert dagster.checks()["small"].metadata["review_page"].value.endswith("/review/tables/raw.shop.orders")


def test_a_table_that_is_rolled_back_shows_neither_its_old_rows_nor_a_load(dagster, site):
    site.deliver("customers.csv", CUSTOMERS)
    site.load()
    order(site, 1, "1,1")
    site.deliver("customers_2.csv", "id,name\n3,Cy\n")
    dagster.tick("source")
    site.project.rollback("shop")
    assert dagster.colours() == {1: "red"}
    shown = dagster.history()[-1][1]
    assert shown["dagster/row_count"] == 0 and "preview" not in shown and "Rolled back" in shown["taken_back"]
    assert "Rolled back" in dagster.history("customers")[-1][1]["last_change"]


def test_a_check_follows_an_edit_of_its_gate_and_a_refusal_in_the_shell(dagster, site):
    order(site, 1, "1,20")
    dagster.tick("source")
    site.edit(gates=[{"check": "range", "column": "qty", "max": 10}])
    dagster.execute_checks()
    assert dagster.colours() and dagster.failing() == {"range_qty"}
    site.edit(gates=[{"check": "range", "column": "qty", "max": 30}])
    assert dagster.colours() and not dagster.failing()
    order(site, 2, "2,40")
    site.refused()
    assert dagster.colours() == {1: "green"} and dagster.failing() == {"range_qty"}
    order(site, 2, "2,4")
    site.load()
    assert dagster.colours() == {1: "green", 2: "green"} and not dagster.failing()
