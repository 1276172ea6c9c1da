"""Loads that are killed with SIGKILL, and run again. LAKEGATE_TEST_KILLS sets how many die at random times."""

import json
import os
import random
import time
from functools import partial

import pytest
from ruamel.yaml import YAML

from lakegate.proof.history import history
from lakegate.upkeep.rollback import rollback
from tests.guarantees.processes import FORKS, PATIENCE, At, child, die, load, outcome, roll_back_until

TABLES = ("items", "orders")
BOUNDARIES = [
    *((stage, None) for stage in ("fingerprint", "plan", "stage", "gates", "bronze", "contract")),
    ("commit", "orders"),
    *(("records", table) for table in TABLES),
]
CORRECTING = {"on_changed_file": "replace", "on_drift": "evolve", "on_duplicate": "replace"}


def held(site):
    return {name: site.rows(name) if site.table(name) else None for name in TABLES}


def first(site):
    site.deliver("items.csv", "id,name\n1,pen\n")
    site.deliver("orders/1.csv", "id,amount\n1,10\n2,20\n")
    return {"key": "id"}, {"items": [(1, "pen")], "orders": [(1, 10), (2, 20)]}


def correction(site):
    """A changed file, a merge, a new column and a widened type at once."""
    site.load(**first(site)[0])
    site.deliver("items.csv", "id,name\n1,ink\n")
    site.deliver("orders/2.csv", "id,amount,note\n2,2.5,late\n3,30,\n")
    return CORRECTING, {"items": [(1, "ink")], "orders": [(1, 10.0, None), (2, 2.5, "late"), (3, 30.0, None)]}


def overwrite(site):
    site.load(**first(site)[0])
    site.deliver("orders/1.csv", "id,amount\n5,50\n")
    return {"mode": "overwrite"}, {"items": [(1, "pen")], "orders": [(5, 50)]}


def reload(site):
    options, rows = correction(site)
    site.load(**options)
    return {"reload": True}, rows


def kill_points():
    quick = [(first, "commit", "orders"), (correction, "commit", "orders"), (correction, "records", "items")]
    points = ((scenario, *boundary) for scenario in (correction, first, overwrite, reload) for boundary in BOUNDARIES)
    return [pytest.param(*point, marks=() if point in quick else pytest.mark.slow) for point in points]


@pytest.mark.parametrize(("scenario", "stage", "table"), kill_points())
def test_a_load_killed_at_a_stage_boundary_ends_in_the_same_rows(site, scenario, stage, table):
    options, expected = scenario(site)
    before = held(site)
    assert outcome(load, site.folder, site.source, At(stage, table, die), **options) is None

    assert held(site) == (expected if stage == "records" else before)

    site.load(**options)
    assert held(site) == expected
    assert [change.name for change in history(site.project.workspace)[0].tables] == list(TABLES)
    assert_records_are_complete(site)


def assert_records_are_complete(site):
    workspace = site.project.workspace
    home = workspace.home(workspace.datasets.get("shop"))
    log = [json.loads(line) for line in home.store.read(home.url("_ingest_progress.jsonl")).splitlines()]
    for name in TABLES:
        assert YAML().load(home.store.read(home.url("metadata", f"{name}.yaml")))["status"] == "completed"
        logged = [line["snapshot_id"] for line in log if (line["table"], line["status"]) == (name, "complete")]
        assert logged == [snapshot.snapshot_id for snapshot in site.table(name).snapshots()]
    assert not home.store.exists(home.url("_committing.json"))


@pytest.mark.parametrize("kills", [2, pytest.param(None, marks=pytest.mark.slow, id="many")])
def test_loads_killed_at_random_times_end_in_the_same_rows(site, kills):
    kills = kills or int(os.environ.get("LAKEGATE_TEST_KILLS", 30))
    chance, orders, killed, number = random.Random(kills), {}, 0, 0
    # Counted from one of three stages, so that the short commit gets its share; shortened when a load outruns it.
    spans = dict.fromkeys(("fingerprint", "bronze", "contract"), 0.1)
    while killed < kills:
        number += 1
        before = held(site)
        rows = {key: chance.randrange(1000) for key in chance.sample(range(60), 8)}
        orders |= rows
        site.deliver(f"orders/{number}.csv", "id,amount\n" + "".join(f"{k},{v}\n" for k, v in rows.items()))
        site.deliver("items.csv", f"id,name\n1,version {number}\n")
        expected = {"items": [(1, f"version {number}")], "orders": sorted(orders.items())}

        stage, (ours, theirs) = chance.choice(list(spans)), FORKS.Pipe()
        observer = At(stage, None, partial(theirs.send, stage))
        with child(load, site.folder, site.source, observer, key="id", **CORRECTING) as victim:
            assert ours.poll(PATIENCE)
            time.sleep(chance.uniform(0, spans[stage]))
            victim.process.kill()
            died = victim.result() is None
        killed += died
        spans[stage] *= 1.1 if died else 0.6

        now = held(site)
        assert now == before or {name: sorted(rows or ()) for name, rows in now.items()} == expected
        site.load(key="id", **CORRECTING)
        assert {name: sorted(rows) for name, rows in held(site).items()} == expected
    assert_records_are_complete(site)
    assert not site.project.verify().findings
    print(f"{killed} of {number} loads were killed")


def test_other_files_after_a_kill_are_a_load_of_their_own(site):
    options, expected = correction(site)
    outcome(load, site.folder, site.source, At("records", "items", die), **options)
    site.deliver("orders/3.csv", "id,amount,note\n9,90,\n")
    site.load(**options)
    assert_records_are_complete(site)
    rollback(site.project.workspace, "shop")
    assert held(site) == expected


@pytest.mark.parametrize("committed", [pytest.param(False, marks=pytest.mark.slow), True])
def test_a_killed_rollback_is_finished_by_running_it_again(site, committed):
    options, loaded = correction(site)
    before, contract = held(site), site.contract.read_text()
    site.load(**options)
    outcome(roll_back_until, site.folder, committed)
    assert held(site) == (before if committed else loaded)
    rollback(site.project.workspace, "shop")
    assert (held(site), site.contract.read_text()) == (before, contract)


@pytest.mark.disk_only
def test_the_next_load_clears_a_killed_ones_temporary_files(site):
    options, _ = correction(site)
    outcome(load, site.folder, site.source, At("gates", None, die), **options)
    assert list(site.folder.rglob(".lakegate-scratch-*"))
    site.load(**options)
    assert not list(site.folder.rglob(".lakegate-scratch-*"))
