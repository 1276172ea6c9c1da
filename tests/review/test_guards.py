import pytest

from lakegate.limits import MAX_UPLOAD_BYTES
from tests.in_process import recording_server
from tests.review.election import GOOD, hold_election, load_each
from tests.review.reviewer import Reviewer

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def refusal(site):
    site.state_tables("orders: {columns: {id: long}}")
    site.deliver("orders.csv", "id,note\n1,x\n")
    load_each(site)
    return site.project.waiting()[0]


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "http://other.example"},
        {"origin": "null"},
        {"origin": "http://127.0.0.1:3000", "sec-fetch-site": "same-site"},
        {"sec-fetch-site": "cross-site", "sec-fetch-dest": "iframe"},
        {"host": "rebound.example", "origin": "http://rebound.example", "sec-fetch-site": "same-origin"},
    ],
)
def test_another_sites_page_can_neither_read_nor_act(site, reviewer, refusal, headers):
    (seen,) = reviewer.file("orders").tree.xpath("//input[@name='seen']/@value")
    read = reviewer.client.get("/review/", headers=headers)
    acted = reviewer.client.post(f"/review/files/{refusal.id}/accept", data={"seen": seen}, headers=headers)
    assert (read.status_code, acted.status_code, site.table()) == (403, 403, None) and "orders" not in read.text


def test_a_link_from_elsewhere_opens_the_page_and_no_frame_can(reviewer):
    link = {"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}
    answer = reviewer.client.get("/review/", headers=link)
    assert answer.status_code == 200 and "frame-ancestors 'none'" in answer.headers["content-security-policy"]
    assert reviewer.client.post("/review/sign-out", headers=link).status_code == 403


def test_with_a_token_nothing_is_shown_or_done_before_a_sign_in(site, refusal):
    reviewer = Reviewer(site, "the-token", "http://lake.example")
    asked = reviewer.open(f"/review/files/{refusal.id}")
    assert asked.status == 401 and "orders" not in asked.text
    assert reviewer.client.post(f"/review/files/{refusal.id}/decline").status_code == 401
    assert reviewer.client.get("/review/static/../tables").status_code == 401
    assert "not the token" in reviewer.press(asked, "Sign in", token="the-tokén").text
    shown = reviewer.press(asked, "Sign in", token="the-token")
    cookie = shown.answer.history[0].headers["set-cookie"]
    assert "note is new" in shown.text and "HttpOnly" in cookie and "the-token" not in cookie
    assert reviewer.client.get("/ingest").status_code == 401
    assert (
        reviewer.press(asked, "Sign in", token="the-token", wanted="//other.example/").answer.url.host == "lake.example"
    )
    assert reviewer.press(shown, "Sign out").status == 401


def test_the_ingest_api_still_refuses_pages_and_large_bodies(reviewer):
    assert reviewer.client.get("/ingest").json() == []
    assert reviewer.client.get("/ingest", headers={"sec-fetch-site": "same-origin"}).status_code == 403
    assert reviewer.client.post("/ingest", json={"name": "x" * 20_000}).status_code == 413


def test_cells_headers_names_and_notes_stay_text(site, reviewer):
    site.state_tables("orders: {files: ['{who}.csv'], scope: [who], columns: {id: long, name: string}}")
    site.deliver(f"{MARKUP}.csv", f"id,name,{MARKUP}\n1,{MARKUP},{{{{ 7 * 7 }}}}\n")
    load_each(site)
    screens = [reviewer.open(), file := reviewer.file("img"), reviewer.press(file, "Accept", note=MARKUP)]
    table = reviewer.open("/review/tables/orders")
    screens += [table, reviewer.follow(table, ", line 2"), reviewer.follow(table, "Accepted")]
    screens += [reviewer.upload(f"{MARKUP}2.csv", f"id,name\n2,{MARKUP}\n"), reviewer.open(f"/review/files/{MARKUP}")]
    assert all(MARKUP in screen.text and not screen.tree.xpath("//img | //*[@onerror]") for screen in screens)
    assert file.grid()["2"] == ["1", MARKUP, "{{ 7 * 7 }}"]


@pytest.mark.parametrize("name", ["../results_1.csv", "/tmp/results_1.csv", "..", ".env", "a/b.csv", "x" * 300])
def test_an_upload_cannot_name_a_path(site, reviewer, name):
    site.state_tables("results: {files: ['{county}/results_*']}")
    before = set(site.root.rglob("*"))
    assert "no plain name" in reviewer.upload(name, GOOD, folder_county="pike").text
    assert "no plain name" in reviewer.upload("results_1.csv", GOOD, folder_county=name).text
    assert reviewer.open("/review/uploads/shop/%2e%2e").status == 400 and set(site.root.rglob("*")) == before


def test_an_upload_has_a_limit(site, reviewer, refusal):
    assert "can be loaded" in reviewer.upload("orders_2.csv", "id\n" + "1234567\n" * 100_000).text
    headers = {"content-length": str(2 * MAX_UPLOAD_BYTES), "content-type": "multipart/form-data; boundary=x"}
    answer = reviewer.client.post("/review/uploads/shop", content=b"--x", headers=headers)
    assert answer.status_code == 413 and "The limit is 500 MB" in reviewer.open("/review/deliver").text


def test_the_webhook_links_to_each_file(site, reviewer):
    with recording_server() as (address, received):
        site.configure(webhook=address, review_url="http://127.0.0.1/")
        hold_election(site)
    (alert,) = [one for one in received if one["event"] == "load_failed"]
    assert alert["text"].endswith("\nhttp://127.0.0.1/review/")
    assert all(one["file"].rpartition("/")[2] in reviewer.open(one["url"]).texts("//h1") for one in alert["waiting"])
