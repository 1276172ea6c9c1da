"""Green is a date that is loaded, red one that was refused or taken back, and the rest is missing."""

import random
import zipfile
from datetime import date

import dagster as dg
import pytest

from tests.in_process import error_of, failed_checks, order, plain, stage
from tests.mixes import MOVES, Mix

WEEK = ("2023-01-01", "2023-01-05")
ORDERS = dg.AssetKey(["raw", "shop", "orders"])
CUSTOMERS = "id,name\n1,Ana\n2,Bo\n3,Cy\n"


def row_count(dagster):
    latest = dagster.instance.get_latest_materialization_event(ORDERS).asset_materialization
    return latest.metadata["dagster/row_count"].value


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "columns", "rows", "check"),
    [
        ({}, "id,qty", ["2,1", "3,-1"], "range_qty"),
        ({}, "id,qty,note", ["2,1,x"], "schema_drift"),
        ({}, "id", ["2"], "schema_drift"),
        ({"columns": {"qty": {"type": "long", "required": True}}}, "id,qty", ["2,"], "nulls"),
        ({"key": ["id"]}, "id,qty", ["1,9"], "duplicates"),
        ({"gates": [{"check": "null_rate", "column": "qty", "max": 0.4}]}, "id,qty", ["2,"], "null_rate_qty"),
        ({"gates": [{"check": "row_count", "max": 1}]}, "id,qty", ["2,1", "3,1"], "row_count"),
        ({"gates": [{"check": "unique", "columns": ["id"]}]}, "id,qty", ["2,1", "2,1"], "unique_id"),
        (
            {"gates": [{"check": "sql", "name": "big", "query": "SELECT id FROM incoming WHERE qty > 5"}]},
            "id,qty",
            ["2,9"],
            "big",
        ),
    ],
)
def test_the_date_at_fault_is_held_back_and_the_rest_is_one_load(dagster, site, settings, columns, rows, check):
    site.edit(**settings)
    order(site, 1, "1,1")
    order(site, 2, *rows, columns=columns)
    order(site, 4, "4,4")
    result = dagster.materialize("orders", days=WEEK)
    assert site.rows() == [(1, 1), (4, 4)] and len(site.table().snapshots()) == 1
    assert dagster.shown() == {1: "green", 2: "red", 4: "green"}
    assert list(failed_checks(result)) == [("orders", check)]
    assert "1 date refused: 2023-01-02. The rest is loaded." in error_of(result)
    assert "orders_2023-01-02.csv" in error_of(result) and "--" not in error_of(result)


@pytest.mark.slow
def test_an_unreadable_file_holds_back_its_date_for_every_table(dagster, site):
    site.contract.write_text(
        site.contract.read_text() + "  items: {partition_by: [_source_date], columns: {id: long}}\n"
    )
    site.deliver("customers.csv", CUSTOMERS)
    order(site, 1, "1,1")
    site.deliver("orders_2023-01-02.parquet", b"PAR1 and no more")
    order(site, 3, "3,-3")
    for day in (1, 2, 3):
        site.deliver(f"items_2023-01-0{day}.csv", f"id\n{day}\n")
    result = dagster.materialize("orders", "items", "customers", days=WEEK)
    assert (site.rows(), site.rows("items"), len(site.rows("customers"))) == ([(1, 1)], [(1,)], 3)
    assert "2 dates refused: 2023-01-02, 2023-01-03." in error_of(result)
    assert dagster.colours() == dagster.shown("items") == {1: "green", 2: "red", 3: "red"}


def test_a_fault_of_the_dates_together_refuses_them_all(dagster, site):
    site.edit(gates=[{"check": "sql", "name": "few", "query": "SELECT 1 FROM result HAVING count(*) > 1"}])
    order(site, 1, "1,1")
    order(site, 2, "2,2")
    assert not dagster.materialize("orders", days=WEEK).success and site.state()[0] == {}
    assert dagster.shown() == {1: "red", 2: "red"}


@pytest.mark.slow
def test_a_skipped_file_leaves_its_date_missing(dagster, site):
    order(site, 1, "1,1")
    order(site, 2, "2,-2")
    refused = dagster.materialize("orders", days=WEEK)
    assert 'skip: ["orders_2023-01-02.csv"]' in error_of(refused)
    assert dagster.paste(refused).success and dagster.shown() == {1: "green"}
    assert dagster.materialize("orders", days=WEEK).success and dagster.colours() == {1: "green"}


@pytest.mark.slow
def test_a_date_whose_rows_are_replaced_says_so_and_one_that_is_rolled_back_is_red(dagster, site):
    site.edit(key=["id"], on_duplicate="replace")
    order(site, 1, "1,1")
    order(site, 2, "2,2", "3,3")
    dagster.tick("source")
    order(site, 3, "1,7", "2,7")
    assert dagster.tick("source").success and set(dagster.shown().values()) == {"green"} and row_count(dagster) == 3
    rows = {day[-1]: metadata["dagster/partition_row_count"] for day, metadata in dagster.history()}
    assert rows == {"1": 0, "2": 1, "3": 2}

    site.project.rollback("shop")
    order(site, 4, "4,4")
    assert dagster.tick("source").success and row_count(dagster) == 4
    assert dagster.colours() == {1: "green", 2: "green", 3: "red", 4: "green"} and row_count(dagster) == 4
    totals = plain(dagster.instance.get_latest_materialization_event(ORDERS).asset_materialization.metadata)
    assert (totals["table_rows"], totals["table_dates"], totals["table_files"]) == (4, 3, 3)


@pytest.mark.slow
def test_a_refused_correction_stays_red_through_other_runs_and_a_rollback(dagster, site):
    order(site, 1, "1,1")
    dagster.tick("source")
    order(site, 2, "2,2")
    dagster.tick("source")
    order(site, 1, "1,5")
    assert not dagster.tick("source").success
    stage(site, "stray.csv", "a\n1\n")
    dagster.tick("staging")
    assert dagster.colours() == {1: "red", 2: "green"}
    site.project.rollback("shop")
    assert dagster.colours() == {1: "red", 2: "red"}
    site.load(site.source / "orders_2023-01-01.csv", on_changed_file="replace")
    assert dagster.colours() == {1: "green", 2: "red"} and dagster.skip_reason("source") == "Nothing new."


@pytest.mark.parametrize("place", [pytest.param("source", marks=pytest.mark.slow), "staging"])
@pytest.mark.slow
def test_one_of_several_refused_dates_is_accepted_and_the_others_wait(dagster, site, place):
    site.edit(key=["id"])
    order(site, 1, "1,1", "2,2", "3,3", "9,9")
    site.load()
    for day in (2, 3, 5):
        name, text = f"orders_2023-01-0{day}.csv", f"id,qty\n{day % 4},{day}0\n"
        site.deliver(name, text) if place == "source" else stage(site, name, text)
    refused = dagster.tick(place)
    assert dagster.colours() == {1: "green", 2: "red", 3: "red", 5: "red"}
    assert dagster.materialize("orders", days="2023-01-03", on_duplicate="replace").success
    assert dagster.tick(place) is None and dagster.colours() == {1: "green", 2: "red", 3: "green", 5: "red"}
    assert "orders_2023-01-02.csv" in dagster.skip_reason(place) and "01-03" not in dagster.skip_reason(place)
    assert dagster.paste(refused).success and sorted(site.rows()) == [(1, 1), (2, 2), (3, 30), (9, 9)]
    assert set(dagster.colours().values()) == {"green"} and dagster.skip_reason(place) == "Nothing new."
    assert not list(site.folder.rglob("*.error"))


def test_a_run_that_finds_nothing_new_keeps_a_dates_warning_and_figures(dagster, site):
    site.edit(gates=[{"check": "range", "column": "qty", "min": 0, "severity": "warn"}])
    order(site, 1, "1,1", "2,2")
    order(site, 2, "3,-3")
    for result in (dagster.materialize("orders", days=WEEK), dagster.materialize("orders", days=WEEK)):
        assert result.success and list(failed_checks(result)) == [("orders", "range_qty")]
        assert dagster.checks()["row_count"].metadata["read"].value == 3
        assert [(m["dagster/partition_row_count"], "range_qty" in m["gates"]) for _, m in dagster.history()] == [
            (2, False),
            (1, True),
        ]


def test_a_failure_that_is_no_refusal_changes_no_colour(dagster, site):
    order(site, 1, "1,1")
    dagster.materialize("orders", days=WEEK)
    assert "dates: write each as" in error_of(dagster.materialize("orders", days=WEEK, dates=["Monday"]))
    assert dagster.shown() == {1: "green"}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_dagster_agrees_with_the_lake_after_each_move_of_a_mix(dagster, site, seed):
    order(site, 1, "1,1")
    mix = Mix(
        site,
        date(2023, 1, 1),
        lambda: error_of(dagster.materialize("orders", days=("2023-01-01", "2023-01-09"))),
        dagster.paste,
        seed,
    )
    for move in ("deliver", *random.Random(seed).sample(MOVES * 2, 10)):
        getattr(mix, move)()
        assert dagster.colours() == {int(day[-2:]): colour for day, colour in mix.colours().items()}, move
        assert not mix.rows() or row_count(dagster) == sum(mix.rows().values()), move


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["append", "overwrite"])
def test_one_date_of_an_archive_is_held_back_and_accepted_later(dagster, site, mode):
    site.edit(mode=mode)
    with zipfile.ZipFile(site.source / "month.zip", "w") as archive:
        for day in range(1, 31):
            archive.writestr(
                f"orders_2023-01-{day:02}.csv", f"id,qty,note\n{day},1,x\n" if day == 9 else f"id,qty\n{day},1\n"
            )
    refused = dagster.tick("source")
    assert len(site.rows()) == 29 and "month.zip/orders_2023-01-09.csv does not match" in error_of(refused)
    assert dagster.shown() == dict.fromkeys(range(1, 31), "green") | {9: "red"} and dagster.tick("source") is None
    assert dagster.paste(refused).success and sorted(row[0] for row in site.rows()) == list(range(1, 31))
    assert dagster.colours() == dict.fromkeys(range(1, 31), "green") and dagster.skip_reason("source") == "Nothing new."
