"""However a rollback is interrupted, running it again undoes one load in all."""

import errno
import json

import pytest

from lakegate import Project
from lakegate.errors import LakegateError
from lakegate.lake.store import Store
from lakegate.upkeep.rollback import rollback
from tests.guarantees.processes import die, outcome


@pytest.fixture
def loaded(site):
    for number in (1, 2, 3):
        site.deliver(f"orders/{number}.csv", f"id,amount\n{number},0\n")
        site.deliver(f"items/{number}.csv", f"sku,name\n{number},pen\n")
        site.load()
    return site


def sizes(site):
    return [table.rows for table in site.project.tables()]


def logged(site):
    (log,) = site.folder.rglob("_ingest_progress.jsonl")
    return [
        event["table"] for event in map(json.loads, log.read_text().splitlines()) if event["status"] == "rolled_back"
    ]


def fill_the_disk(site, monkeypatch, **options):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(LakegateError, match=r"disk is full.*\n.*Run it again"):
        patch.setattr(Store, "append", full)
        site.project.rollback("shop", **options)


def roll_back_unannounced(folder):
    rollback(Project(folder).workspace, "shop", announce=lambda done: die())


@pytest.mark.slow
def test_killed_before_it_could_say_that_it_was_done(loaded):
    outcome(roll_back_unannounced, loaded.folder)
    assert sizes(loaded) == [2, 2]
    assert "No further load was undone" in repr(loaded.project.rollback("shop"))
    assert (sizes(loaded), logged(loaded)) == ([2, 2], ["items", "orders"])
    loaded.project.rollback("shop")
    assert sizes(loaded) == [1, 1]


def test_a_full_disk_after_the_last_commit(loaded, monkeypatch):
    fill_the_disk(loaded, monkeypatch)
    fill_the_disk(loaded, monkeypatch)
    assert loaded.project.rollback("shop").resumed
    assert (sizes(loaded), logged(loaded)) == ([2, 2], ["items", "orders"])


def test_a_later_load_or_another_target_is_a_rollback_of_its_own(loaded, monkeypatch):
    fill_the_disk(loaded, monkeypatch)
    loaded.load()
    assert not loaded.project.rollback("shop").resumed
    assert sizes(loaded) == [2, 2]
    first, second = (event.load_id for event in loaded.project.history()[:-3:-1])
    fill_the_disk(loaded, monkeypatch, to=first)
    assert not loaded.project.rollback("shop", to=second).resumed
    assert sizes(loaded) == [2, 2]
