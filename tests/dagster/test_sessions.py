import hashlib

import pytest
from starlette.testclient import TestClient

from lakegate.automation.sessions.api import ingest_api
from lakegate.automation.sessions.folders import StagingFolder
from tests.dagster.room import stage, write_contract


@pytest.fixture
def api(site):
    return TestClient(ingest_api(site.folder), base_url="http://127.0.0.1")


def start(api, name, **body):
    return api.post("/ingest", json={"name": name, **body}).status_code


def load_three_days(site):
    for day in (1, 2, 3):
        site.deliver(f"orders_2023-01-0{day}.csv", f"id,qty\n{day},0\n")
    site.load()


def test_a_session_replaces_just_its_dates_and_is_cleared_into_bronze(room, site, api):
    load_three_days(site)
    stage(site, "fix/2023.01.01/orders/a.csv", "id,qty\n11,1\n")
    stage(site, "fix/2023.01.03/orders/a.csv", "id,qty\n13,1\n")
    stage(site, "fix/scan.pdf", "no table")
    folder = stage(site, "fix/.notes/why.md", "a correction").parents[1]
    assert room.tick("staging") is None
    assert [start(api, "fix"), start(api, "fix"), start(api, "other")] == [200, 409, 404]
    assert room.tick("staging").success
    assert sorted(site.rows()) == [(2, 0), (11, 1), (13, 1)] and room.partitions() == ["2023-01-01", "2023-01-03"]
    status = api.get("/ingest/fix").json()
    assert (status["status"], status["error"], status["rows_written"]) == ("completed", "", {"orders": 2})
    assert ["scan.pdf is not loaded" in warning for warning in status["warnings"]] == [True]
    assert not folder.exists() and start(api, "fix") == 409
    (kept,) = (site.folder / "lake").rglob(f"{hashlib.sha256(b'a correction').hexdigest()}/why.md")
    assert kept.read_text() == "a correction"
    assert [session["name"] for session in api.get("/ingest").json()] == ["fix"]


@pytest.mark.parametrize(("marker", "rows"), [("", 4), ("overwrite\n", 3), ('{"mode": "merge"}', 4)])
def test_a_marker_starts_a_session_in_its_mode(room, site, marker, rows):
    load_three_days(site)
    stage(site, "día #1/2023.01.01/orders/a.csv", "id,qty\n11,1\n")
    folder = stage(site, "día #1/_READY", marker).parent
    assert room.tick("staging").success and len(site.rows()) == rows and not folder.exists()


def test_a_failed_session_stays_with_its_reason_until_something_changes(room, site, api):
    file = stage(site, "s/2023.01.01/orders/a.csv", "id,qty,note\n1,1,x\n")
    stage(site, "s/_READY", "ovrewrite")
    reason = site.folder / "staging/shop/s.error"
    assert not room.tick("staging").success and "names no mode" in reason.read_text()
    stage(site, "s/_READY")
    assert not room.tick("staging").success and "+ note" in api.get("/ingest/s").json()["error"]
    assert room.tick("staging") is None and file.exists()
    write_contract(site, extra="on_drift: evolve\n")
    assert room.tick("staging").success and not list(reason.parent.iterdir())


def test_an_undated_table_with_rows_needs_a_stated_mode(room, site, api):
    site.deliver("customers.csv", "id,name\n1,Ana\n")
    site.load()
    stage(site, "s/customers.csv", "id,name\n2,Bo\n")
    start(api, "s")
    assert not room.tick("staging").success and '"mode"' in api.get("/ingest/s").json()["error"]
    assert start(api, "s", mode="merge") == 200
    assert room.tick("staging").success and sorted(site.rows("customers")) == [(1, "Ana"), (2, "Bo")]


@pytest.mark.parametrize("ending", [RuntimeError, PermissionError])
def test_a_half_cleared_session_is_not_loaded_again(room, site, api, monkeypatch, ending):
    first = stage(site, "s/2023.01.01/orders/a.csv", "id,qty\n1,1\n")
    stage(site, "s/2023.01.01/orders/b.csv", "id,qty\n2,2\n")

    def stop_midway(*_):
        first.unlink()
        raise ending("stopped")

    start(api, "s")
    with monkeypatch.context() as patch:
        patch.setattr(StagingFolder, "clear", stop_midway)
        assert not room.tick("staging").success
    start(api, "s")
    assert room.tick("staging").success and site.rows() == [(1, 1), (2, 2)]
    assert api.get("/ingest/s").json()["status"] == "completed" and not first.parent.exists()


def test_clearing_follows_no_link(room, site, api):
    outside = site.deliver("orders/a.csv", "id,qty\n1,1\n")
    folder = stage(site, "s/_READY").parent
    (folder / "2023.01.01").symlink_to(site.source)
    (folder.parent / "link").symlink_to(site.source)
    assert start(api, "link") == 404
    assert room.tick("staging").success and site.rows() == [(1, 1)]
    assert outside.exists() and not folder.exists()


def test_two_datasets_with_the_folder_need_one_named(room, site, api):
    (site.folder / "datasets" / "other.yaml").write_text("")
    stage(site, "s/a.csv")
    stage(site, "../other/s/a.csv")
    answers = [start(api, "s"), *(start(api, "s", dataset=name) for name in ("shop", "other", "shop", "third"))]
    assert answers == [400, 200, 200, 409, 404]
    assert api.get("/ingest/s", params={"dataset": "shop"}).json()["dataset"] == "shop"


def test_wrong_calls_start_nothing(room, site, api):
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


@pytest.mark.slow
def test_source_and_staging_on_s3(room, site, api, moto):
    bucket = moto.new_bucket()
    site.configure(moto.variables, storage={"url": bucket.url("lake")}, staging=bucket.url("staging"))
    site.contract.write_text(site.contract.read_text().replace(str(site.source), bucket.url("in")))
    assert room.tick("staging") is None and room.tick("source") is None
    files = {
        "in/orders_2023-01-01.csv": "id,qty\n1,1\n",
        "staging/shop/s/2023.01.01/orders/a.csv": "id,qty\n2,2\n",
        "staging/shop/s/README.md": "why",
        "staging/shop/s2/2023.01.02/orders/a.csv": "id,qty\n3,3\n",
        "staging/shop/orders_2023-01-03.csv": "id,qty\n4,4\n",
    }
    for path, text in files.items():
        bucket.write(bucket.url(path), text.encode())
    s3 = bucket.filesystem(bucket.root)
    s3.call_s3("put_object", Bucket=bucket.root.removeprefix("s3://"), Key="staging/shop/s/2023.01.01/")
    assert room.tick("source").success and room.tick("source") is None
    assert start(api, "s") == 200 and room.tick("staging").success
    assert StagingFolder.of(site.project.workspace, "shop").entries() == (["s2"], ["orders_2023-01-03.csv"])
    bucket.write(bucket.url("staging/shop/s2/_READY"), b"")
    assert room.tick("staging").success and room.tick("staging").success and room.tick("staging") is None
    assert sorted(site.rows()) == [(2, 2), (3, 3), (4, 4)]
    assert [session["status"] for session in api.get("/ingest").json()] == ["completed", "completed"]
