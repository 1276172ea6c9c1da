"""One `lakegate dev`, used through Chromium and GraphQL. Each test has a dataset of its own."""

import hashlib
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from lakegate.lake.scratch import locked
from tests.dagster_ui import pasted
from tests.dev_server import DevServer
from tests.in_process import recording_server, write_contract
from tests.mixes import Mix
from tests.site import Site

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("dev")]

FIRST = datetime.now(UTC).date() - timedelta(20)  # the dialog that launches a backfill offers the last 90 days
DAYS = [str(FIRST + timedelta(days)) for days in range(5)]
ROWS = "id,qty\n1,7\n2,8\n"
STORE = """\
source: store
tables:
  customers: {columns: {id: long}}
  orders:
    partition_by: [_source_date]
    gates: [{check: range, column: qty, min: 0}, {check: reference, columns: [id], table: customers}]
    columns: {id: long, qty: long}
"""
QUIET = """\
source: quiet
tables:
  notes: {columns: {id: long}, gates: [{check: freshness, max_age: 1s, severity: warn}]}
"""
FAILED_RUN = "did not materialize this asset"
ROOT = Path(__file__).parents[2]


def write(site, path, text):
    (site.folder / path).parent.mkdir(parents=True, exist_ok=True)
    (site.folder / path).write_text(text)


@pytest.fixture(scope="module")
def dev(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("served"))
    write_contract(site, "on-demand")
    site.edit(key=["id"], on_duplicate="replace")
    site.deliver(f"orders_{FIRST}.csv", "id,qty\n1,1\n")
    write(site, "datasets/store.yaml", STORE)
    write(site, "store/customers.csv", "id\n1\n2\n")
    for day, text in zip(DAYS, (ROWS, "id,qty\n1,-1\n", None, "id,qty\n2,3\n", ROWS.replace("8", "9")), strict=True):
        if text:
            write(site, f"store/orders_{day}.csv", text)
    shutil.copytree(ROOT / "examples" / "shop", site.folder / "examples" / "shop")
    write(site, "datasets/tea.yaml", (ROOT / "datasets" / "shop.yaml").read_text().replace("on-arrival", "on-demand"))
    write(site, "datasets/quiet.yaml", QUIET)
    write(site, "quiet/notes.csv", "id\n1\n")
    site.project.load("quiet")
    with recording_server() as (address, received):
        site.configure(webhook=f"{address}/hook")
        with DevServer(site) as server:
            server.alerts = received
            server.wait_for(lambda: "raw/store/orders" in server.ui.assets())
            yield server


def materialize_all(dev, page, group, count):
    """Presses that button, chooses All, and gives the status that the backfill ends with."""
    before = len(dev.ui.backfills())
    page.goto(f"{dev.ui.url}/locations/lakegate/asset-groups/{group}/lineage")
    page.get_by_role("button", name="Materialize all").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_role("button", name="All", exact=True).click()
    dialog.get_by_text(count).first.wait_for()
    dialog.get_by_role("button", name="Launch backfill").click()
    dev.wait_for(lambda: len(found := dev.ui.backfills()) > before and found[0]["status"].startswith("COMPLETED"))
    return dev.ui.backfills()[0]["status"]


def test_an_operator_backfills_and_accepts_in_the_browser(dev, page):
    ui, site = dev.ui, dev.site
    assert materialize_all(dev, page, "store", "4 partitions") == "COMPLETED_FAILED"

    runs = ui.runs(lakegate__dataset="store")
    assert [run["status"] for run in runs] == ["FAILURE"] * 2
    assert {tag["key"] for run in runs for tag in run["tags"] if "lakegate" in tag["key"]} == {"lakegate/dataset"}
    assert len(site.project.history("store")) == 1
    shown = ui.shown(dataset="store")
    assert shown.colours == {DAYS[0]: "green", DAYS[1]: "red", DAYS[3]: "green", DAYS[4]: "green"}
    assert (shown.row_count, shown.rows) == (5, {DAYS[0]: 2, DAYS[3]: 1, DAYS[4]: 2})
    assert shown.failing == {"range_qty"}
    assert [(a["event"], DAYS[1] in a["text"]) for a in dev.alerts if a["dataset"] == "store"] == [
        ("load_failed", True)
    ]

    asset = f"{ui.url}/assets/raw/store/orders"
    page.goto(f"{asset}?view=overview")
    assert page.get_by_role("row").filter(has_text="table_rows").first.inner_text().split()[-1] == "5"
    page.goto(f"{asset}?view=partitions&partition={DAYS[0]}")
    page.get_by_text(hashlib.sha256(ROWS.encode()).hexdigest()).first.wait_for()

    write(site, f"staging/store/orders_{DAYS[2]}.csv", "id,qty,note\n1,1,x\n")
    accepted = f"{asset}?view=partitions&partition={DAYS[2]}"
    (refused,) = dev.wait_for(lambda: ui.runs(dagster__sensor_name="store_staging"))
    ui.error(refused["id"])
    page.goto(f"{ui.url}/runs/{refused['id']}?logs=type:STEP_FAILURE")
    message = page.get_by_text("launch this run config").first.text_content()
    assert "Stack Trace" not in page.inner_text("body") and "--on-drift" not in message
    dev.wait_for(lambda: ui.shown(dataset="store").colours.get(DAYS[2]) == "red")
    page.goto(accepted)
    page.get_by_text(FAILED_RUN).wait_for()
    page.get_by_role("link", name="Jobs").first.click()
    page.get_by_role("link", name="store_accept").click()
    page.get_by_role("tab", name="Launchpad").click()
    page.locator(".CodeMirror").first.click()
    page.keyboard.press("Control+A")
    page.keyboard.insert_text(message.partition("run config:\n\n")[2])
    page.wait_for_timeout(2000)  # the editor hands its text on after a pause
    page.get_by_role("button", name="Launch Run").click()
    dev.wait_for(lambda: ui.shown(dataset="store").colours.get(DAYS[2]) == "green")
    assert site.project.sql("SELECT note FROM raw.store.orders WHERE note NOT NULL").rows() == [("x",)]
    assert ui.shown(dataset="store").colours[DAYS[1]] == "red"
    page.goto(accepted)
    page.get_by_text("rows_written").first.wait_for()
    assert FAILED_RUN not in page.inner_text("body")


def test_the_example_passes_and_stays_true_through_a_drop_and_a_stricter_gate(dev, page):
    ui, site, asset = dev.ui, dev.site, f"{dev.ui.url}/assets/raw/tea/orders"
    assert materialize_all(dev, page, "tea", "5 partitions") == "COMPLETED_SUCCESS"
    page.reload()
    page.get_by_text("8 / 8 Passed").wait_for()

    site.project.drop("raw.tea.orders", file="*-12-03.csv", note="sent twice")
    dev.wait_for(lambda: ui.shown(dataset="tea").colours["2026-12-03"] == "red")
    assert len(ui.shown(dataset="tea").rows) == 5
    page.goto(f"{asset}?view=partitions&partition=2026-12-03")
    page.get_by_text(FAILED_RUN).wait_for()
    page.get_by_text("sent twice").first.wait_for()

    contract = site.folder / "datasets" / "tea.yaml"
    contract.write_text(contract.read_text().replace("quantity, min: 1", "quantity, min: 100"))
    page.goto(f"{asset}?view=checks&checkDetail=range_quantity")
    page.get_by_role("button", name="Execute all").click()
    dev.wait_for(lambda: ui.runs(lakegate__dataset="tea")[0]["status"] == "FAILURE")
    held = site.project.sql("SELECT count(*) FROM raw.tea.orders").item()
    page.goto(f"{asset}?view=checks&checkDetail=range_quantity")
    page.get_by_text(f"{held} rows with quantity below 100").first.wait_for()
    dev.wait_for(lambda: ui.shown(dataset="tea").failing == {"range_quantity"})


def test_a_run_that_finds_nothing_leaves_a_silent_feed_with_its_warning(dev, page):
    ui, asset = dev.ui, f"{dev.ui.url}/assets/raw/quiet/notes"
    assert ui.error(ui.launch("quiet_freshness", {})) is None
    dev.wait_for(lambda: ui.shown("notes", "quiet").row_count == 1)
    assert ui.error(ui.launch("quiet_load", {"ops": {"load_quiet": {"config": {"watch": "schedule"}}}})) is None
    shown = ui.shown("notes", "quiet")
    assert (shown.failing, shown.materializations) == ({"freshness"}, 1)
    page.goto(f"{asset}?view=checks&checkDetail=freshness")
    page.get_by_text("has gone silent").first.wait_for()
    page.goto(f"{asset}?view=checks&checkDetail=row_count")
    page.get_by_role("row").filter(has_text="read").first.wait_for()


def test_the_ui_agrees_with_the_lake_after_each_move_of_a_mix(dev):
    ui = dev.ui
    span = {
        "dagster/asset_partition_range_start": str(FIRST),
        "dagster/asset_partition_range_end": str(FIRST + timedelta(8)),
    }
    mix = Mix(
        dev.site,
        FIRST,
        lambda: ui.error(ui.launch("shop_load", {}, span)),
        lambda message: ui.error(ui.launch("shop_accept", pasted(message))),
        seed=1,
    )

    def agrees():
        shown, rows = ui.shown(), mix.rows()
        green = [day for day, colour in shown.colours.items() if colour == "green"]
        assert shown.colours == mix.colours()
        assert (shown.row_count, {day: shown.rows.get(day) for day in green}) == (
            sum(rows.values()),
            {day: rows.get(day, 0) for day in green},
        )
        assert bool(shown.failing) == bool(mix.red)
        return True

    for move in ("spoil", "merge", "roll_back", "shell", "correct", "accept"):
        getattr(mix, move)()
        dev.wait_for(agrees)


def test_a_schedule_ticks_and_a_cancelled_session_errors(dev):
    ui, site = dev.ui, dev.site
    write(site, "clock/ticks.csv", "id\n1\n")
    write(
        site, "datasets/clock.yaml", "source: clock\nfrequency: '* * * * *'\ntables: {ticks: {columns: {id: long}}}\n"
    )
    write(site, "staging/clock/late/ticks.csv", "id\n2\n")
    dev.wait_for(lambda: "SUCCESS" in [run["status"] for run in ui.runs(dagster__schedule_name="clock_schedule")])
    dev.wait_for(lambda: ui.shown("ticks", "clock").row_count == 1)

    with locked(site.folder):  # the load waits for this just before it commits
        assert dev.post("late", mode="merge") == 200
        dev.wait_for(lambda: dev.status("late")["stage"] == "bronze")
        ui.cancel(run_id := dev.status("late")["run_id"])
        dev.wait_for(lambda: ui.status(run_id) == "CANCELED")
    assert "was cancelled" in dev.ending("late")["error"]
    assert site.project.sql("SELECT id FROM raw.clock.ticks").rows() == [(1,)]
    assert (site.folder / "staging/clock/late/ticks.csv").exists()
