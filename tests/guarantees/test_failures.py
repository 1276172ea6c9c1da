"""A full disk, a vanished store, a lost answer and an interrupt leave whole tables and a true report."""

import errno
import os
import random
import threading

import pytest

from lakegate import LakegateError
from lakegate.export import run as export_run
from lakegate.lake.catalog import Catalog
from tests.guarantees.processes import At, load, load_within, outcome


@pytest.fixture
def waiting(site):
    """Two loaded tables, each with a new file."""
    site.deliver("items/1.csv", "id,name\n1,pen\n")
    site.deliver("orders/1.csv", "id,amount\n1,10\n")
    site.load(key="id")
    site.deliver("items/2.csv", "id,name\n2,ink\n")
    site.deliver("orders/2.csv", "id,amount,note\n2,20,new\n")
    return site


def fill_the_disk():
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.disk_only
@pytest.mark.parametrize(
    "limit", [10, 3_000, *(pytest.param(size, marks=pytest.mark.slow) for size in (100, 1_000, 2_000, 4_000, 6_000))]
)
@pytest.mark.slow
def test_a_full_disk_gives_a_clear_error_and_whole_tables(waiting, limit):
    """The limits stop, in turn, the copy of a source, the records, staging, the ledger and the commit."""
    before = waiting.state()
    report = outcome(load_within, limit, waiting.folder, waiting.source, on_drift="evolve")
    assert not report.success and "disk" in report.errors[0]
    assert waiting.state() == before
    assert not list(waiting.folder.rglob(".lakegate-scratch-*"))
    assert len(list(waiting.folder.glob("lake/warehouse/**/data/*"))) == 2
    waiting.load(on_drift="evolve")
    assert (waiting.rows("items"), waiting.rows()) == ([(1, "pen"), (2, "ink")], [(1, 10, None), (2, 20, "new")])


@pytest.mark.disk_only
def test_a_disk_that_fills_while_rows_are_written(site):
    chance = random.Random(0)
    site.deliver("orders/1.csv", "id,amount\n0,0\n")
    site.load()
    for number in range(2, 30):
        rows = "".join(f"{chance.getrandbits(60)},{chance.getrandbits(60)}\n" for _ in range(1000))
        site.deliver(f"orders/{number}.csv", f"id,amount\n{rows}")
    report = outcome(load_within, 100_000, site.folder, site.source)
    assert "The disk is full" in report.errors[0]
    assert site.rows() == [(0, 0)]
    assert site.load().tables[0].rows_total == 28_001


@pytest.mark.disk_only
def test_a_store_that_vanishes_is_reported(waiting):
    lake, away = waiting.folder / "lake", waiting.root / "away"

    def unplug():
        lake.rename(away)
        lake.touch()

    before = waiting.state()
    report = load(waiting.folder, waiting.source, At("gates", None, unplug), on_drift="evolve")
    assert not report.success and str(lake) in report.errors[0]
    lake.unlink()
    away.rename(lake)
    assert waiting.state() == before
    assert waiting.load(on_drift="evolve").tables[1].rows_total == 2


def test_a_failure_before_the_commit_takes_the_contract_back(waiting):
    before = waiting.state()
    report = load(waiting.folder, waiting.source, At("commit", "items", fill_the_disk), on_drift="evolve")
    assert [table.status for table in report.tables] == ["withheld", "withheld"]
    assert waiting.state() == before
    assert not waiting.load(on_drift="evolve").warnings


def test_a_failure_after_the_commit_is_reported_as_it_is(waiting):
    report = load(waiting.folder, waiting.source, At("records", "items", fill_the_disk), on_drift="evolve")
    assert [(t.status, t.rows_written, t.rows_total) for t in report.tables] == [("loaded", 1, 2), ("loaded", 1, 2)]
    assert report.errors[-1] == "Loaded before that: items, orders. Only records are lacking."
    assert [table.rows_written for table in waiting.load(on_drift="evolve").tables] == [0, 0]
    assert waiting.rows() == [(1, 10, None), (2, 20, "new")]


def test_a_commit_whose_answer_is_lost_counts_once(waiting, monkeypatch):
    commit = Catalog.commit

    def unanswered(*arguments):
        commit(*arguments)
        raise ConnectionResetError

    monkeypatch.setattr(Catalog, "commit", unanswered)
    assert [table.rows_written for table in waiting.load(on_drift="evolve").tables] == [1, 1]
    assert waiting.rows("items") == [(1, "pen"), (2, "ink")]


def test_an_interrupt_is_recorded_and_changes_nothing(waiting):
    def interrupt():
        raise KeyboardInterrupt

    before = waiting.state()
    with pytest.raises(KeyboardInterrupt):
        load(waiting.folder, waiting.source, At("contract", None, interrupt), on_drift="evolve")
    assert waiting.state() == before
    record = waiting.store.url("tenant-general-warehouse/raw/datasets/shop/metadata/orders.yaml")
    assert b"status: failed" in waiting.store.read(record)


@pytest.fixture
def lost_write(monkeypatch):
    """The first fsync beside the main thread fails, and as on Linux no later one does. It gives the event of that."""
    failed, fsync = threading.Event(), os.fsync

    def failing_once(descriptor):
        if threading.current_thread() is not threading.main_thread() and not failed.is_set():
            failed.set()
            raise OSError(errno.EIO, "Input/output error")
        fsync(descriptor)

    return lambda: monkeypatch.setattr(os, "fsync", failing_once) or failed


@pytest.mark.disk_only
def test_a_copy_that_the_disk_lost_is_not_taken_for_kept(waiting, lost_write):
    before, failed = waiting.state(), lost_write()
    report = load(waiting.folder, waiting.source, on_drift="evolve")
    assert failed.is_set() and not report.success and "Input/output error" in report.errors[0]
    assert waiting.state() == before
    assert waiting.load(on_drift="evolve").success


def test_an_export_that_the_disk_lost_does_not_appear(waiting, lost_write, monkeypatch):
    failed, write = lost_write(), export_run._write
    monkeypatch.setattr(export_run, "_write", lambda *arguments: (write(*arguments), failed.wait(30)))
    with pytest.raises(LakegateError, match="Input/output error"):
        waiting.project.export("orders", out := waiting.root / "orders.parquet")
    assert not out.exists()
