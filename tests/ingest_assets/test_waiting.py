"""Sensors go file by file, and Dagster shares the list of waiting files with the shell."""

import json

import dagster as dg
import pytest

from tests.automation.test_feedback import RESULTS, correct, require_all_twenty, send_twenty
from tests.dev_server import DevServer
from tests.in_process import order, stage
from tests.load.test_each_file import waiting

pytestmark = pytest.mark.slow


def test_each_loose_file_has_its_own_error_and_the_webhook_hears_once(dagster, site, listener):
    site.configure(webhook=f"{listener[0]}/hook")
    for name, row in {1: "1,-71", 2: "2,2", 3: "3,-73"}.items():
        stage(site, f"orders_2023-01-0{name}.csv", f"id,qty\n{row}\n")
    assert not dagster.tick("staging").success and site.rows() == [(2, 2)]
    errors = {path.name[16]: path.read_text() for path in (site.folder / "staging/shop").glob("*.error")}
    assert errors.keys() == {"1", "3"} and "qty=-71" in errors["1"]
    assert "-73" not in errors["1"].replace(str(site.root), "") and "03.csv" not in errors["1"]
    assert dagster.tick("staging") is None and len(listener[1]) == 1
    for refusal in site.project.waiting():
        assert refusal.id in dagster.skip_reason("staging")
        site.project.decline(refusal.id)
    dagster.tick("staging")
    assert dagster.skip_reason("staging") == "Nothing new." and not list((site.folder / "staging/shop").glob("*.error"))


def test_a_file_that_matches_no_table_waits(dagster, site):
    site.deliver("returns.csv", "id\n1\n")
    assert dagster.tick("source").success and dagster.tick("source") is None
    assert f"returns.csv ({waiting(site)['returns.csv'].id})" in dagster.skip_reason("source")


def test_what_the_shell_refused_is_shown_and_accepted_in_dagster(dagster, site):
    order(site, 1, "1,1")
    site.load()
    site.deliver("orders_2023-01-02.csv", "id,qty,note\n2,2,x\n")
    site.refused()
    assert dagster.colours() == {1: "green"}
    (record,) = dagster.instance.fetch_observations(dg.AssetKey(["files", "shop"]), 5).records
    (row,) = record.asset_observation.metadata["waiting"].records
    assert dagster.materialize("orders", days="2023-01-02", accept=[row.data["id"]], note="new form").success
    assert site.project.history()[0].note == "new form" and dagster.colours() == {1: "green", 2: "green"}


def test_a_session_is_accepted_whole_from_the_shell(dagster, site):
    for name, content in {
        "2023-01-01/orders.csv": "id,qty\n1,1\n",
        "2023-01-02/orders.csv": "id,qty,x\n2,2,2\n",
    }.items():
        stage(site, f"s/{name}", content)
    stage(site, "s/_READY", "")
    assert not dagster.tick("staging").success
    (faulty,) = (refusal for refusal in site.project.waiting() if not refusal.behind)
    site.project.accept(faulty.id)
    assert len(site.rows()) == 2 and waiting(site) == {} and not (site.folder / "staging/shop/s").exists()


def test_a_refusal_of_the_release_is_still_listed(dagster, site):
    site.deliver("orders_2023-01-02.csv", "id,qty,note\n2,2,x\n")
    choice = {"policy": "on_drift", "options": ["evolve"], "recommended": "evolve", "advice": ""}
    gate = {"name": "schema_drift", "passed": False, "summary": "It differs.", "severity": "fail", "choice": choice}
    old = {"table": "orders", "day": "2023-01-02", "files": ["orders_2023-01-02.csv"], "origin": {}, "gates": [gate]}
    old |= {"reason": "It differs.", "run_id": "run", "at": "2026-01-01T00:00:00.000000+00:00"}
    site.store.write(site.store.url("_watch/shop/refusals/run.json"), json.dumps([old]).encode())
    (refusal,) = site.project.waiting()
    assert (refusal.file, refusal.reason) == ("orders_2023-01-02.csv", "It differs.")
    site.project.accept(refusal.id)
    assert site.rows() == [(2, 2, "x")] and waiting(site) == {}


def test_twenty_workbooks_under_lakegate_dev(site):
    site.state_tables(RESULTS)
    site.rewrite("tables:", "frequency: on-arrival\ntables:")
    faulty = send_twenty(site.source)
    with DevServer(site) as dev:
        dev.wait_for(lambda: waiting(site).keys() == faulty.keys())
        for name, refusal in waiting(site).items():
            correct(site, refusal, faulty[name], site.root / name)
        for name in faulty:
            (site.root / name).rename(site.source / name.replace(".", " (corrected)."))
        dev.wait_for(lambda: not waiting(site))
        require_all_twenty(site)
