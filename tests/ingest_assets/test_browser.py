import hashlib
import os
import shutil
from datetime import UTC, datetime, timedelta

import pytest

from tests.dev_server import PATIENCE_SECONDS, DevServer
from tests.in_process import write_contract

pytestmark = pytest.mark.slow
ROWS = "id,qty\n3,7\n4,8\n"


@pytest.fixture
def page():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Debian's chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 1400, "height": 1400})
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        page.route(lambda url: not url.startswith("http://127.0.0.1:"), lambda route: route.abort())
        yield page
        browser.close()


def test_a_range_launched_in_the_ui_shows_its_checks_and_manifest(site, page):
    # The dialog offers the last 90 days. The day between these two has no file.
    first, last = (datetime.now(UTC).date() - timedelta(days) for days in (5, 3))
    write_contract(site, "on-demand")
    site.deliver(f"orders_{first}.csv", "id,qty\n1,5\n")
    site.deliver(f"orders_{last}.csv", ROWS)
    with DevServer(site) as dev:
        dev.wait_for(lambda: "raw/shop/orders" in dev.assets())
        asset = f"{dev.ui}/assets/raw/shop/orders"
        page.goto(f"{asset}?view=partitions")
        page.get_by_role("button", name="Materialize").first.click()
        dialog = page.get_by_role("dialog")
        dialog.get_by_text("Backfills all partitions in a single run.").wait_for()
        dialog.get_by_role("textbox").first.fill(f"[{first}...{last}]")
        dialog.get_by_role("textbox").first.press("Enter")
        dialog.get_by_text("3 partitions").first.wait_for()
        dialog.get_by_role("button", name="Launch backfill").click()

        backfills = "{partitionBackfillsOrError {... on PartitionBackfills {results {status}}}}"
        done = [{"status": "COMPLETED_SUCCESS"}]
        dev.wait_for(lambda: dev.query(backfills)["partitionBackfillsOrError"]["results"] == done)
        assert dev.runs() == ["SUCCESS"] and len(site.table().snapshots()) == 1 and len(site.rows()) == 3

        page.goto(f"{asset}?view=partitions&partition={last}")
        page.get_by_text(f"orders_{last}.csv").first.wait_for()
        assert hashlib.sha256(ROWS.encode()).hexdigest() in page.inner_text("body")
        page.goto(f"{asset}?view=checks&checkDetail=row_count")
        page.get_by_text("2 read = 2 written + 0 rejected + 0 duplicate.").first.wait_for()
        assert page.get_by_text("Succeeded").count() >= 6
