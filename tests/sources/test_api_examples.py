"""The examples of docs/reference/sources.md, as written, against servers in the shapes that the services document."""

import json
import re
from pathlib import Path

import pytest

DOCS = (Path(__file__).parents[2] / "docs/reference/sources.md").read_text("utf-8")
TOKEN = "hush-t0ken-of-the-api"
COUNT = 205


def stripe(web, request):
    kind = request.path.removeprefix("/v1/")
    ids = [f"{kind[:2]}_{number}" for number in range(COUNT)]
    start = ids.index(request.query["starting_after"]) + 1 if "starting_after" in request.query else 0
    end = start + int(request.query.get("limit", 10))
    data = [{"id": id_, "object": kind[:-1], "metadata": {}} for id_ in ids[start:end]]
    return {"object": "list", "url": request.path, "has_more": end < COUNT, "data": data}


def world_bank(web, request):
    page, size = int(request.query.get("page", 1)), min(100, int(request.query["per_page"]))
    rows = [{"country": {"id": f"C{n}"}, "date": "2023", "value": n or None} for n in range(COUNT)]
    about = {"page": page, "pages": 3, "per_page": size, "total": COUNT, "sourceid": "2", "lastupdated": "2024-06-28"}
    return [about, rows[(page - 1) * size : page * size]]


def notion(web, request):
    body = json.loads(request.body)
    if (
        request.headers.get("notion-version") != "2022-06-28"
        or request.query
        or set(body) - {"page_size", "start_cursor"}
    ):
        return web.Reply({"object": "error", "status": 400, "code": "validation_error"}, 400)
    assert request.path == "/v1/databases/d9824bdc/query"
    end = (start := int(body.get("start_cursor", "c0")[1:])) + body["page_size"]
    results = [{"object": "page", "id": f"p{n}", "properties": {"Done": {"checkbox": True}}} for n in range(COUNT)]
    onward = {"next_cursor": f"c{end}" if end < COUNT else None, "has_more": end < COUNT}
    return {
        "object": "list",
        "results": results[start:end],
        **onward,
        "type": "page_or_database",
        "page_or_database": {},
    }


def github(web, request):
    if found := re.fullmatch(r"/repos/[^/]+/[^/]+/issues/(\d+)/comments", request.path):
        number = int(found[1])
        rows = [{"id": 1000 * number + n, "body": "Yes"} for n in range([0, 100, 105][number])]
    else:
        assert request.query["state"] == "all"
        rows = [{"id": 70 + n, "number": n, "updated_at": f"2024-01-0{n + 1}T00:00:00Z"} for n in (2, 1, 0)]
        rows = [row for row in rows if row["updated_at"] >= request.query.get("since", "")]
    page, size = int(request.query.get("page", 1)), int(request.query["per_page"])
    link = f'<{web.url}{request.path}?per_page={size}&page={page + 1}>; rel="next"'
    return web.Reply(rows[(page - 1) * size : page * size], headers={"Link": link} if page * size < len(rows) else {})


def graphql(web, request):
    body = json.loads(request.body)
    assert "after: $after" in body["query"] and set(body) <= {"query", "variables"}
    end = min(COUNT, (start := int(body.get("variables", {}).get("after", "c0")[1:])) + 100)
    edges = [{"node": {"id": f"R{n}", "name": f"v{n}"}} for n in range(start, end)]
    releases = {"edges": edges, "pageInfo": {"hasNextPage": end < COUNT, "endCursor": f"c{end}"}}
    return {"data": {"repository": {"releases": releases}}}


SERVICES = {
    "Stripe": (stripe, {"customers": COUNT, "charges": COUNT}),
    "The World Bank": (world_bank, {"population": COUNT}),
    "Notion": (notion, {"tasks": COUNT}),
    "GitHub": (github, {"issues": 3, "comments": COUNT}),
    "GraphQL": (graphql, {"releases": COUNT}),
}


@pytest.mark.parametrize("by_shell", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", SERVICES)
def test_an_example_loads_every_record_and_can_be_loaded_again(site, web, contract, stored, name, by_shell):
    service, counts = SERVICES[name]
    example = re.search(rf"#### {name}\n.*?```yaml\n(.*?)```", DOCS, re.DOTALL)[1]
    contract(re.sub("https://[^/]+", web.url, example))
    site.configure(dict.fromkeys(re.findall(r"token_env: (\w+)", example), TOKEN) | {"NOTION_DATABASE": "d9824bdc"})
    web.answer = lambda request: service(web, request)
    for _ in range(2):
        site.run("load", "shop", check=True) if by_shell else site.project.load("shop")
        assert {table: len(set(map(str, site.rows(table)))) for table in counts} == counts
        assert {table: len(site.rows(table)) for table in counts} == counts
    sent = {request.headers.get("authorization") for request in web.requests}
    assert sent == {f"Bearer {TOKEN}" if "token_env" in example else None} and b"hush" not in stored()
    if by_shell:
        site.run("verify", check=True)
