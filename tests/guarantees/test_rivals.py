"""Loads at the same time: in one project folder, which has a lock, and in two that share only the lake."""

import shutil
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from lakegate.errors import LakegateError
from lakegate.upkeep.maintain import maintain
from lakegate.upkeep.rollback import rollback
from tests.guarantees.processes import FORKS, PATIENCE, At, child, load
from tests.site import Site


def neighbour(site, name="neighbour"):
    """Another project folder with the same settings, contracts and lake."""
    (site.root / name).mkdir()
    other = Site(site.root / name)
    shutil.copytree(site.folder, other.folder, ignore=shutil.ignore_patterns("lake"), dirs_exist_ok=True)
    if site.store.local:
        other.configure(storage={"url": site.store.root})
    other.source = site.source
    return other


def race(*entrants, **options):
    """Each has planned and staged before any commits."""
    line = FORKS.Barrier(len(entrants))
    with ExitStack() as stack:
        racers = [
            stack.enter_context(
                child(load, site.folder, source, At("bronze", None, partial(line.wait, PATIENCE)), **options)
            )
            for site, source in entrants
        ]
        return [racer.result() for racer in racers]


def written(reports):
    assert [report.errors for report in reports if report.errors] == []
    return sum(table.rows_written for report in reports for table in report.tables)


@pytest.mark.parametrize("first_load", [True, pytest.param(False, marks=pytest.mark.slow)], ids=["first", "later"])
@pytest.mark.parametrize("shared_folder", [True, False], ids=["one-folder", "two-folders"])
def test_two_processes_load_the_same_files_once(site, shared_folder, first_load):
    site.deliver("items/1.csv", "sku,name\n1,pen\n")
    site.deliver("orders/1.csv", "id,amount\n1,10\n")
    if not first_load:
        site.load()
    site.deliver("items/2.csv", "sku,name\n2,ink\n")
    site.deliver("orders/2.csv", "id,amount\n2,20\n")
    other = site if shared_folder else neighbour(site)
    assert written(race((site, site.source), (other, site.source))) == (4 if first_load else 2)
    assert (site.rows("items"), site.rows()) == ([(1, "pen"), (2, "ink")], [(1, 10), (2, 20)])


@pytest.mark.parametrize("count", [2, pytest.param(6, marks=pytest.mark.slow)])
def test_racing_merges_lose_no_row_and_double_no_key(site, count):
    site.deliver("orders/0.csv", "id,amount\n0,0\n")
    site.load(key="id")
    files = [site.deliver(f"orders/{n}.csv", f"id,amount\n0,{n}\n{n},{n}\n") for n in range(1, count + 1)]
    sites = [site if n % 3 == 0 else neighbour(site, f"neighbour{n}") for n in range(count)]
    assert written(race(*zip(sites, files, strict=True), on_duplicate="replace")) == 2 * count
    assert sorted(key for key, _ in site.rows()) == list(range(count + 1))
    assert not site.project.verify().findings


def test_two_first_loads_from_different_sources_keep_both(site):
    site.deliver("orders/1.csv", "id,amount\n1,10\n")
    elsewhere = site.root / "elsewhere" / "orders"
    elsewhere.mkdir(parents=True)
    (elsewhere / "2.csv").write_text("id,amount\n2,20\n")
    assert load(site.folder, elsewhere.parent, At("bronze", None, site.load)).success
    assert site.rows(lineage=True)[0][2] == str(elsewhere / "2.csv")  # a one-off, since the rival named the source
    assert sorted(site.rows()) == [(1, 10), (2, 20)]


def test_the_loser_is_gated_again_and_leaves_its_contract_as_it_was(site):
    site.deliver("orders/1.csv", "id,amount\n1,10\n")
    site.load(key="id")
    other, contract = neighbour(site), site.contract.read_text()
    ours = site.deliver("orders/2.csv", "id,amount,note\n2,20,new\n")
    theirs = site.deliver("orders/3.csv", "id,amount\n2,21\n")

    report = load(site.folder, ours, At("commit", "orders", partial(other.load, theirs)), on_drift="evolve")
    assert [gate.name for gate in report.tables[0].gates if gate.blocks] == ["duplicates"]
    assert (site.rows(), site.contract.read_text()) == ([(1, 10), (2, 21)], contract)
    assert len(list(site.store.find(f"{site.table().location()}/data/"))) == 2


def test_a_refusal_that_a_rival_has_made_out_of_date_is_not_reported(site):
    site.deliver("orders/1.csv", "id,amount\n1,10\n")
    site.load()
    site.deliver("orders/2.csv", "id,amount,note\n2,20,new\n")
    report = load(site.folder, site.source, At("gates", None, partial(site.load, on_drift="evolve")))
    assert (report.errors, report.tables[0].status, len(site.rows())) == ([], "unchanged", 2)


def test_a_rival_on_one_table_withholds_the_others_too(site):
    site.deliver("items/1.csv", "id,name\n1,pen\n")
    site.deliver("orders/1.csv", "id,amount\n1,10\n")
    site.load(key="id")
    other, theirs = neighbour(site), site.root / "orders_9.csv"
    theirs.write_text("id,amount\n2,21\n")
    site.deliver("items/2.csv", "id,name\n2,ink\n")
    site.deliver("orders/2.csv", "id,amount\n2,20\n")

    report = load(site.folder, site.source, At("commit", "orders", partial(other.load, theirs, table="orders")))
    assert {table.name: table.status for table in report.tables} == {"items": "withheld", "orders": "refused"}
    assert "Nothing was loaded" in report.errors[-1]
    assert site.rows("items") == [(1, "pen")]


def test_a_rollback_that_a_load_overtakes_changes_nothing(site):
    for number in (1, 2):
        site.deliver(f"orders/{number}.csv", f"id,amount\n{number},0\n")
        site.load()
    site.deliver("orders/3.csv", "id,amount\n3,0\n")
    with pytest.raises(LakegateError, match="changed while it was being rolled back"):
        rollback(site.project.workspace, "shop", confirm=lambda _: site.load().success)
    assert len(site.rows()) == 3


@pytest.mark.parametrize(("stage", "days"), [("stage", 40), ("gates", 40), ("bronze", 40), ("commit", 0)])
def test_maintenance_beside_a_running_merge(site, stage, days):
    """Forty days on, it also deletes the data files that the load has planned to read."""
    for number in (1, 2):
        site.deliver(f"orders/{number}.csv", f"id,amount\n{number},0\n{number + 10},0\n")
        site.load(key="id")
    site.deliver("orders/3.csv", "id,amount\n1,5\n")
    done = []

    def upkeep():
        done.extend(maintain(site.project.workspace, keep_days=0, now=datetime.now(UTC) + timedelta(days, 5)).tables)

    observer = At(stage, "orders" if stage == "commit" else None, upkeep)
    assert load(site.folder, site.source, observer, on_duplicate="replace").errors == []
    assert (done[0].files_compacted, done[0].snapshots_expired, bool(done[0].orphans_removed)) == (2, 2, bool(days))
    assert sorted(site.rows()) == [(1, 5), (2, 0), (11, 0), (12, 0)]
