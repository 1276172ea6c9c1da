"""`lakegate api`, used through Chromium by someone who goes by what the screens say."""

import httpx
import openpyxl
import pytest

from tests.processes import eventually, running
from tests.review.election import hold_election
from tests.servers import free_port

pytestmark = pytest.mark.slow


def test_a_reviewer_settles_two_files_and_traces_a_row(site, page):
    hold_election(site)
    address, log, problems = f"http://127.0.0.1:{(port := free_port())}", site.root / "api.log", []
    page.set_viewport_size({"width": 375, "height": 740})
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda request: request.url.startswith(address) or problems.append(request.url))

    def press(name, role="link"):
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        page.get_by_role(role, name=name).first.press("Enter")

    with running(site.command("api", "--port", port), log):
        eventually(lambda: httpx.get(f"{address}/ingest", trust_env=False), log)
        assert f"{address}/review/" in log.read_text()
        page.goto(address)
        press("clay/results")
        assert "green" in page.locator("#here").inner_text()
        page.keyboard.press("n")
        page.locator("#here", has_text="-31").wait_for()

        press("Get the feedback workbook", "button")
        with page.expect_download() as download:
            press("Download")
        download.value.save_as(path := site.root / download.value.suggested_filename)
        book = openpyxl.load_workbook(path)
        book.worksheets[1]["B5"], book.worksheets[1]["C6"] = "blue", 31
        book.save(path)
        press("Back to the file")
        page.get_by_label("Upload the corrected file").set_input_files(path)
        press("Check it", "button")
        press("Load it", "button")
        page.get_by_text("is loaded").wait_for()

        press("Back to the inbox")
        press("cook/results")
        page.get_by_label("What is ballots?").select_option(label="votes, renamed")
        page.get_by_label("Note").fill("the same count")
        page.keyboard.press("Enter")
        assert len(site.project.waiting()) == 3
        press("Accept", "button")
        page.get_by_text("is accepted").wait_for()

        press("raw.shop.results")
        page.get_by_label("county").fill("clay")
        page.get_by_label("month").fill("2024-02")
        page.get_by_label("ward").fill("south")
        page.get_by_label("party").fill("red")
        page.keyboard.press("Enter")
        page.get_by_text("1 row found").wait_for()
        press("line 6")
        assert page.locator("#here").inner_text().split() == ["▶", "6", "South", "red", "31"]
    assert not problems and "aliases: [ballots]" in site.contract.read_text()
    assert not (site.folder / ".review-url").exists()
