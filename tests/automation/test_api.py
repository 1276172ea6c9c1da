import pytest
from fastapi.testclient import TestClient

from lakegate.automation.serving.api import ingest_api
from tests.in_process import stage, start


def test_two_datasets_with_the_folder_need_one_named(dagster, site, api):
    (site.folder / "datasets" / "other.yaml").write_text("")
    stage(site, "s/a.csv")
    stage(site, "../other/s/a.csv")
    answers = [start(api, "s"), *(start(api, "s", dataset=name) for name in ("shop", "other", "shop", "third"))]
    assert answers == [400, 200, 200, 409, 404]
    assert api.get("/ingest/s", params={"dataset": "shop"}).json()["dataset"] == "shop"


def test_wrong_calls_start_nothing(dagster, site, api):
    stage(site, "s/a.csv")
    assert {start(api, name) for name in ("..", ".", "", "../shop/s", str(site.source), "s\0", "s" * 300, 7)} == {400}
    assert [start(api, "s", mode="replace"), start(api, "s", mod="merge")] == [400, 400]
    assert [api.post("/ingest", content=body).status_code for body in ("{", " " * 20_000)] == [400, 413]
    pages = [{"Origin": "https://example.org"}, {"Host": "example.org"}, {"Content-Type": "text/plain"}]
    assert [api.post("/ingest", content='{"name": "s"}', headers=page).status_code for page in pages] == [403, 403, 415]
    assert api.get("/ingest").json() == [] and api.get("/ingest/s").status_code == 404
    assert set(api.get("/openapi.json").json()["paths"]) == {"/ingest", "/ingest/{name}"}


def test_any_address_but_loopback_needs_the_token(site):
    refused = site.run("api", "--host", "0.0.0.0", timeout=120)
    assert refused.returncode == 2 and "LAKEGATE_API_TOKEN" in refused.stderr
    api = TestClient(ingest_api(site.folder, "the-token"))
    tokens = ("", "Bearer other", "Bearer the-token")
    assert [api.get("/ingest", headers={"Authorization": token}).status_code for token in tokens] == [401, 401, 200]


@pytest.mark.parametrize("label", [{}, {"Content-Type": "application/x-www-form-urlencoded"}])
def test_json_is_taken_as_curl_labels_it_and_only_the_status_is_shown(dagster, site, api, label):
    stage(site, "s/a.csv")
    answer = api.post("/ingest", content='{"name": "s", "mode": "merge"}', headers=label).json()
    assert (answer["status"], answer["mode"]) == ("pending", "append")
    schemas = api.get("/openapi.json").json()["components"]["schemas"]
    assert answer.keys() == schemas["SessionStatus"]["properties"].keys()
    assert not answer.keys() & {"kept", "hashes", "attempts"}


def test_every_refusal_has_its_reason_under_error(dagster, site, api):
    assert "body.mod: Extra inputs" in api.post("/ingest", json={"name": "s", "mod": "merge"}).json()["error"]
    assert api.get("/nowhere").json() == {"error": "Not Found"}
    (site.folder / "lakegate.yaml").write_text("stroage: {}")
    answer = api.get("/ingest")
    assert answer.status_code == 503 and "stroage" in answer.json()["error"]
