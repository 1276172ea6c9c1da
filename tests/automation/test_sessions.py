import hashlib
import os
import shutil

import pytest

from lakegate.automation import settling
from lakegate.automation.sessions.folders import StagingFolder
from lakegate.automation.sessions.running import SessionRun
from tests.in_process import error_of, manifests, stage, start, write_contract


def load_three_days(site):
    for day in (1, 2, 3):
        site.deliver(f"orders_2023-01-0{day}.csv", f"id,qty\n{day},0\n")
    site.load()


def test_a_session_replaces_just_its_dates_and_is_cleared_into_bronze(dagster, site, api):
    load_three_days(site)
    stage(site, "fix/2023.01.01/orders/a.csv", "id,qty\n11,1\n")
    stage(site, "fix/2023.01.03/orders/a.csv", "id,qty\n13,1\n")
    stage(site, "fix/scan.pdf", "no table")
    folder = stage(site, "fix/.notes/why.md", "a correction").parents[1]
    assert dagster.tick("staging") is None
    assert [start(api, "fix"), start(api, "fix"), start(api, "other")] == [200, 409, 404]
    assert (result := dagster.tick("staging")).success
    assert sorted(site.rows()) == [(2, 0), (11, 1), (13, 1)]
    assert [m["load_id"] for m in manifests(result).values()].count(site.project.history("shop")[0].load_id) == 2
    status = api.get("/ingest/fix").json()
    assert (status["status"], status["error"], status["rows_written"]) == ("completed", "", {"orders": 2})
    assert ["scan.pdf is not loaded" in warning for warning in status["warnings"]] == [True]
    assert not folder.exists() and start(api, "fix") == 409
    (kept,) = (site.folder / "lake").rglob(f"{hashlib.sha256(b'a correction').hexdigest()}/why.md")
    assert kept.read_text() == "a correction"
    assert [session["name"] for session in api.get("/ingest").json()] == ["fix"]


@pytest.mark.parametrize(("marker", "rows"), [("", 4), ("overwrite\n", 3), ('{"mode": "merge"}', 4)])
def test_a_marker_starts_a_session_in_its_mode(dagster, site, marker, rows):
    load_three_days(site)
    stage(site, "día #1/2023.01.01/orders/a.csv", "id,qty\n11,1\n")
    folder = stage(site, "día #1/_READY", marker).parent
    assert dagster.tick("staging").success and len(site.rows()) == rows and not folder.exists()


def test_a_failed_session_stays_with_its_reason_until_something_changes(dagster, site, api):
    file = stage(site, "s/2023.01.01/orders/a.csv", "id,qty,note\n1,1,x\n")
    stage(site, "s/_READY", "ovrewrite")
    reason = site.folder / "staging/shop/s.error"
    assert not dagster.tick("staging").success and "names no mode" in reason.read_text()
    stage(site, "s/_READY")
    assert not dagster.tick("staging").success and "+ note" in api.get("/ingest/s").json()["error"]
    assert dagster.tick("staging") is None and file.exists()
    write_contract(site, extra="on_drift: evolve\n")
    assert dagster.tick("staging") is None  # an old session must not overwrite newer rows because of an edit
    stage(site, "s/_READY", "\n")
    assert dagster.tick("staging").success and not list(reason.parent.iterdir())


def test_an_undated_table_with_rows_needs_a_stated_mode(dagster, site, api):
    site.deliver("customers.csv", "id,name\n1,Ana\n")
    site.load()
    stage(site, "s/customers.csv", "id,name\n2,Bo\n")
    start(api, "s")
    assert not dagster.tick("staging").success and '"mode"' in api.get("/ingest/s").json()["error"]
    assert start(api, "s", mode="merge") == 200
    assert dagster.tick("staging").success and sorted(site.rows("customers")) == [(1, "Ana"), (2, "Bo")]


@pytest.mark.slow
@pytest.mark.parametrize("ending", [RuntimeError, PermissionError])
def test_a_half_cleared_session_is_not_loaded_again(dagster, site, api, monkeypatch, ending):
    first = stage(site, "s/2023.01.01/orders/a.csv", "id,qty\n1,1\n")
    stage(site, "s/2023.01.01/orders/b.csv", "id,qty\n2,2\n")

    def stop_midway(*_):
        first.unlink()
        raise ending("stopped")

    start(api, "s")
    with monkeypatch.context() as patch:
        patch.setattr(StagingFolder, "clear", stop_midway)
        assert not dagster.tick("staging").success
    start(api, "s")
    assert dagster.tick("staging").success and site.rows() == [(1, 1), (2, 2)]
    assert api.get("/ingest/s").json()["status"] == "completed" and not first.parent.exists()


@pytest.mark.slow
def test_a_posted_session_waits_for_its_files_and_keeps_its_place(dagster, site, api, monkeypatch):
    file = stage(site, "s/2023.01.01/orders/a.csv")
    stage(site, "later/2023.01.01/orders/a.csv", "id,qty\n3,3\n")
    with file.open("w", buffering=1) as writer:
        writer.write("id,qty\n1,1\n")
        assert [start(api, "s"), start(api, "later", mode="merge")] == [200, 200]
        assert dagster.skip_reason("staging") == "The session s waits for 2023.01.01/orders/a.csv to be complete."
        assert api.get("/ingest/s").json()["status"] == "pending"
        writer.write("2,2\n")
    with monkeypatch.context() as patch:
        patch.setattr(settling, "QUIET_SECONDS", 3600)
        assert dagster.tick("staging") is None
    assert dagster.tick("staging").success and dagster.tick("staging").success
    assert sorted(site.rows()) == [(1, 1), (2, 2), (3, 3)] and not file.exists()


@pytest.mark.slow
def test_a_run_loads_no_file_that_was_opened_after_the_sensor_looked(dagster, site, api):
    file = stage(site, "s/2023.01.01/orders/a.csv", "id,qty\n1,1\n")
    start(api, "s")
    [request] = dagster.requests("shop_staging")
    with file.open("a"):
        assert not dagster.run(request).success
    assert "still being written" in api.get("/ingest/s").json()["error"] and file.exists() and site.state()[0] == {}


@pytest.mark.slow
@pytest.mark.parametrize(("step", "rows"), [("gates", None), ("keep", [(1, 1), (2, 2)]), ("clear", [(1, 1), (2, 2)])])
def test_a_file_that_changes_after_it_was_read_stays_with_the_rest(dagster, site, api, monkeypatch, step, rows):
    first = stage(site, "s/2023.01.01/orders/a.csv", "id,qty\n1,1\n")
    file, note = stage(site, "s/2023.01.01/orders/b.csv", "id,qty\n2,2\n"), SessionRun._note

    def rewrite_as_a_copy_does(run, **changes):
        note(run, **changes)
        if changes.get("stage") == step:
            before = file.stat()
            file.write_text("id,qty\n2,9\n")
            os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))

    start(api, "s")
    with monkeypatch.context() as patch:
        patch.setattr(SessionRun, "_note", rewrite_as_a_copy_does)
        assert not dagster.tick("staging").success
    status = api.get("/ingest/s").json()
    assert status["status"] == "errored" and "orders/b.csv" in status["error"] and first.exists() and file.exists()
    assert (site.table() and site.rows()) == rows
    assert start(api, "s") == 200 and dagster.tick("staging").success and sorted(site.rows()) == [(1, 1), (2, 9)]


@pytest.mark.slow
def test_clearing_follows_no_link(dagster, site, api):
    outside = site.deliver("orders/a.csv", "id,qty\n1,1\n")
    folder = stage(site, "s/_READY").parent
    (folder / "2023.01.01").symlink_to(site.source)
    (folder.parent / "link").symlink_to(site.source)
    assert start(api, "link") == 404
    assert dagster.tick("staging").success and site.rows() == [(1, 1)]
    assert outside.exists() and not folder.exists()


@pytest.mark.slow
def test_source_and_staging_on_s3(dagster, site, api, moto):
    bucket = moto.new_bucket()
    site.configure(moto.variables, storage={"url": bucket.url("lake")}, staging=bucket.url("staging"))
    site.contract.write_text(site.contract.read_text().replace(str(site.source), bucket.url("in")))
    assert dagster.tick("staging") is None and dagster.tick("source") is None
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
    assert dagster.tick("source").success and dagster.tick("source") is None
    assert start(api, "s") == 200 and dagster.tick("staging").success
    assert StagingFolder(site.project.workspace, "shop").entries() == (["s2"], ["orders_2023-01-03.csv"])
    bucket.write(bucket.url("staging/shop/s2/_READY"), b"")
    assert dagster.tick("staging").success and dagster.tick("staging").success and dagster.tick("staging") is None
    assert sorted(site.rows()) == [(2, 2), (3, 3), (4, 4)]
    assert [session["status"] for session in api.get("/ingest").json()] == ["completed", "completed"]


@pytest.mark.slow
def test_a_session_is_refused_whole_and_its_dates_are_red_until_it_is_accepted(dagster, site, api):
    stage(site, "s/2023.01.01/orders/a.csv", "id,qty\n1,1\n")
    stage(site, "s/2023.01.03/orders/a.csv", "id,qty,note\n3,3,x\n")
    start(api, "s")
    refused = dagster.tick("staging")
    assert not refused.success and site.state()[0] == {} and dagster.colours() == {1: "red", 3: "red"}
    assert "--on" not in api.get("/ingest/s").json()["error"]
    assert dagster.skip_reason("staging") == "Refused and waiting: the session s."
    elsewhere = dagster.materialize("orders", days="2023-01-03", on_drift="evolve")
    assert not elsewhere.success and 'session: "s"' in error_of(elsewhere)
    assert dagster.paste(refused).success and dagster.colours() == {1: "green", 3: "green"}
    assert api.get("/ingest/s").json()["status"] == "completed" and dagster.skip_reason("staging") == "Nothing new."


@pytest.mark.slow
def test_removing_a_refused_session_clears_its_dates(dagster, site, api):
    load_three_days(site)
    stage(site, "s/2023.01.01/orders/a.csv", "id,qty\n1,-1\n")
    folder = stage(site, "s/2023.01.05/orders/a.csv", "id,qty\n5,5\n").parents[2]
    start(api, "s")
    assert not dagster.tick("staging").success and dagster.colours() == {1: "red", 2: "green", 3: "green", 5: "red"}
    shutil.rmtree(folder)
    assert dagster.tick("staging") is None and dagster.colours() == dict.fromkeys((1, 2, 3), "green")


@pytest.mark.slow
def test_a_merge_says_what_it_passed_over_and_appends_it_on_request(dagster, site, api):
    for name, asked, rows, skipped in [("a", {}, 1, 0), ("b", {}, 1, 1), ("c", {"append_copies": True}, 2, 0)]:
        stage(site, f"{name}/2023.01.01/orders/x.csv", "id,qty\n1,1\n")
        assert start(api, name, mode="merge", **asked) == 200 and dagster.tick("staging").success
        status = api.get(f"/ingest/{name}").json()
        assert (status["status"], len(site.rows())) == ("completed", rows)
        assert ["b/2023.01.01/orders/x.csv: same content as" in line for line in status["skipped"]] == [True] * skipped
    assert site.project.verify().success


@pytest.mark.slow
@pytest.mark.parametrize("path", ["2023.01.01/quotes/a.csv", "2023.01.01/quotes/bid", "reference"])
def test_a_session_with_a_table_that_the_contract_lacks_errors_and_stays(dagster, site, api, path):
    stage(site, "s/2023.01.01/orders/a.csv", "id,qty\n1,1\n")
    unknown = stage(site, f"s/{path}", "bid\n1.5\n")
    start(api, "s")
    assert not dagster.tick("staging").success and unknown.exists() and site.state()[0] == {}
    status = api.get("/ingest/s").json()
    assert status["status"] == "errored" and "has no table for" in status["error"] and path in status["error"]
