"""What the web is asked for a second time: `incremental`, ETags and dates, and OAuth tokens."""

import base64
import shutil
from urllib.parse import parse_qs

import pytest

CSV = b"id,zip\n1,007\n"


def contract(site, text):
    site.contract.parent.mkdir(exist_ok=True)
    site.contract.write_text(text)


def serve_since(web, records):
    """In pages of two. Its times are compared as text, so it answers rightly only to its own spelling."""

    def answer(request):
        found = [record for record in records if record["updatedAt"] >= request.query.get("since", "")]
        offset = int(request.query.get("offset", 0))
        return {"offset": offset, "total": len(found), "took": len(web.requests), "data": found[offset : offset + 2]}

    web.answer = answer


def record(id_, day):
    return {"id": id_, "updatedAt": f"2024-01-0{day}T00:00:00.000+01:00"}


@pytest.mark.parametrize("key", ["[id]", "[]"])
def test_an_api_is_asked_from_the_last_value_on(site, web, key):
    serve_since(web, records := [record(1, 1), record(2, 3), record(3, 2)])
    incremental = "{column: updatedat, parameter: since}"
    contract(site, f"source: {web.url}/v1/sales\ntables:\n  orders: {{key: {key}, incremental: {incremental}}}\n")

    def load():
        web.requests.clear()
        written = site.project.load("shop").tables[0].rows_written
        return web.requests[0].query.get("since"), written

    assert [load(), load(), load()] == [(None, 3), (record(0, 3)["updatedAt"], 0), (record(0, 3)["updatedAt"], 0)]
    records += [record(4, 3), record(5, 4), record(6, 4)]
    web.mishaps = [None, web.Reply(status=400)]
    site.refused(f"{web.url}/v1/sales")
    assert load() == (record(0, 3)["updatedAt"], 3)
    site.project.rollback("shop")
    assert [load(), load()] == [(record(0, 3)["updatedAt"], 3), (record(0, 4)["updatedAt"], 0)]
    records.clear()
    assert [load(), load()] == [(record(0, 4)["updatedAt"], 0)] * 2
    assert sorted(row[0] for row in site.rows()) == [1, 2, 3, 4, 5, 6] and site.project.verify().success


def test_a_changed_record_takes_the_place_of_its_earlier_version(site, web):
    serve_since(web, records := [record(1, 1), record(2, 2)])
    site.load(f"{web.url}/orders", key="id")
    site.edit(incremental={"column": "updatedAt", "parameter": "since"})
    site.project.load("shop")
    records[0] = record(1, 5)
    site.project.load("shop")
    assert "since" in web.requests[-1].query and sorted((id_, at.day) for id_, at in site.rows()) == [(1, 4), (2, 1)]


@pytest.mark.parametrize(
    ("values", "last"),
    [
        (["9", "10"], "10"),
        ([1700000000, 99], "1700000000"),
        (["2024-01-02T01:00:00+05:00", "2024-01-01T23:00:00Z", "9999-12-31T00:00:00Z"], "2024-01-01T23:00:00Z"),
        (["01/02/2024", "02/01/2024"], None),
    ],
)
def test_the_last_value_is_the_latest_and_not_the_last_in_the_alphabet(site, web, values, last):
    web.answer = lambda _: [{"at": value} for value in values]
    contract(site, f"source: {web.url}/orders\ntables:\n  orders: {{incremental: {{column: at, parameter: from}}}}\n")
    if last is None:
        assert "numbers or of ISO dates" in str(site.refused(f"{web.url}/orders"))
        return
    site.project.load("shop")
    site.project.load("shop")
    assert web.requests[-1].query == {"from": last} and len(site.rows()) == len(values)


@pytest.mark.parametrize(
    ("header", "condition", "versions"),
    [
        ("ETag", "if-none-match", ['W/"1"', 'W/"2"']),
        ("Last-Modified", "if-modified-since", ["Mon, 01 Jan 2024 00:00:00 GMT", "Tue, 02 Jan 2024 00:00:00 GMT"]),
    ],
)
def test_a_304_is_nothing_new(site, web, header, condition, versions):
    version, sent = 0, []

    def answer(request):
        sent.append(304 if request.headers.get(condition) == versions[version] else 200)
        body = b"" if sent[-1] == 304 else CSV + b"2,008\n" * version
        return web.Reply(body, sent[-1], {header: versions[version]})

    web.answer = answer
    site.load(url := f"{web.url}/orders.csv")
    assert site.load(url).tables[0].status == "unchanged" and sent == [200, 304]
    version = 1
    site.refused(url)
    site.load(url, on_changed_file="replace")
    site.project.rollback("shop")
    site.load(url, on_changed_file="replace")
    assert sent[2:] == [200, 200, 200] and len(site.rows()) == 2
    shutil.rmtree(next(site.folder.rglob("shop/files")))
    assert site.load(url).tables[0].status == "unchanged" and sent[5:] == [304, 200]


def test_the_etag_of_a_first_page_says_nothing_of_the_others(site, web):
    web.answer = lambda request: web.Reply(
        {"data": [{"id": len(request.query)}], "next": None if request.query else "?p=2"}, headers={"ETag": '"1"'}
    )
    for _ in range(2):
        site.load(f"{web.url}/orders")
    assert not any("if-none-match" in request.headers for request in web.requests)


@pytest.mark.parametrize(("expires_in", "login"), [(3600, "header"), (0, "form")])
def test_an_oauth_token_is_renewed_when_it_expires(site, web, elsewhere, stored, expires_in, login):
    issued = []

    def token_server(request):
        form = {name: value for name, [value] in parse_qs(request.body.decode()).items()}
        in_header = request.headers.get("authorization") == "Basic " + base64.b64encode(b"me:hush%2Bhush").decode()
        if not (in_header if login == "header" else form.get("client_secret") == "hush+hush"):
            return elsewhere.Reply({"error": "invalid_client"}, 401)
        assert (form["grant_type"], form["scope"]) == ("client_credentials", "read")
        issued.append(f"hush-token-{len(issued)}")
        return {"access_token": issued[-1], "expires_in": expires_in}

    def api(request):
        """A token serves for one page."""
        page = int(request.query.get("p", 0))
        if request.headers["authorization"] != f"Bearer hush-token-{page}":
            return web.Reply(status=401)
        return {"data": [{"id": page}], "next": f"?p={page + 1}" if page < 2 else None}

    web.answer, elsewhere.answer = api, token_server
    oauth = f"token_url: {elsewhere.url}/token, client_id: me, client_secret: '${{S}}', scope: read"
    contract(site, f"source: {web.url}/orders\napi:\n  oauth: {{{oauth}}}\n")
    site.configure({"S": "hush-wrong"})
    assert "gave no token (401 invalid_client)" in str(site.refused(f"{web.url}/orders"))
    site.configure({"S": "hush+hush"})
    site.project.load("shop")
    assert site.rows() == [(0,), (1,), (2,)] and b"hush" not in stored()
    assert len(web.requests) == (5 if expires_in else 3)
