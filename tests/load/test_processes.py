"""Files whose reading is Python's work are shared among processes, which changes no row and no refusal."""

import json
import os

import openpyxl
import pytest

from lakegate import LoadRefused, processes
from lakegate.load import workers
from tests.site import Site

pytestmark = pytest.mark.slow


@pytest.fixture
def in_processes(monkeypatch):
    """Turns them on for the smallest load, and gives the list of the pools that are started."""
    started, start = [], workers.worker_processes
    monkeypatch.setattr(workers, "_LEAST_TASK_BYTES", 1)
    monkeypatch.setattr(processes, "may_start_processes", lambda: True)
    monkeypatch.setattr(workers, "worker_processes", lambda count: started.append(count) or start(count))
    return lambda: monkeypatch.setattr(processes, "_LEAST_SECONDS", 1e-9) or started


def deliver(site):
    for number in range(8):
        code = "007" if number == 6 else number
        site.deliver(f"orders/{number}.xml", f"<orders><order id='{number}' code='{code}' mail='a@b.c'/></orders>")
        site.deliver(f"items/{number}.json", json.dumps([{"id": number, "tags": ["a"] * number}]))
        book = openpyxl.Workbook()
        for row in (["id", "price"], [number, 1.5], [number + 100, "many" if number == 3 else 2]):
            book.active.append(row)
        book.save(site.deliver(f"prices/{number}.xlsx", b""))


def test_the_rows_are_those_that_threads_give(tmp_path, in_processes):
    def loaded(name):
        (tmp_path / name).mkdir()
        site = Site(tmp_path / name)
        site.configure({"LAKEGATE_MASK_KEY": "k" * 32})
        site.state_tables("""
            orders: {columns: {id: long, code: string, mail: {type: string, mask: hash}}}
            prices: {columns: {id: long, price: double}}
            items: {}
        """)
        deliver(site)
        report = site.load()
        site.require_provable()
        return {table.name: (table.rows_rejected, sorted(site.rows(table.name))) for table in report.tables}

    by_threads, started = loaded("threads"), in_processes()
    assert not started and loaded("processes") == by_threads and started
    assert by_threads["prices"][0] == 1 and len(by_threads["items"][1]) == len(by_threads["orders"][1]) == 8


def test_a_guess_is_widened_and_a_faulty_file_named(site, in_processes):
    started = in_processes()
    for number in range(40):
        site.deliver(f"orders/{number}.xml", f"<orders><order code='{'007' if number == 22 else number}'/></orders>")
    site.deliver("orders/23.xml", "<orders><order code='1'></orders>")
    assert "23.xml" in str(site.refused()) and started
    with pytest.raises(LoadRefused):
        site.load(each_file=True)
    assert len(site.rows()) == 39 and ("007",) in site.rows() and len(site.project.waiting()) == 1


def die(task, cancelled=None):
    """Only the share of the process that runs the load can be `cancelled`."""
    if cancelled is None:
        os._exit(1)
    cancelled.wait(30)


def test_a_process_that_dies_loads_nothing(site, in_processes, monkeypatch):
    deliver(site)
    in_processes()
    with monkeypatch.context() as patched:
        patched.setattr(workers, "stage", die)
        assert "died" in str(site.refused())
    assert not site.project.tables() and site.load().success


def test_a_look_at_the_first_rows_says_that_it_is_one(site, in_processes):
    for number in range(3):
        site.deliver(f"orders/{number}.json", json.dumps([{"id": n, "file": number} for n in range(12_000)]))
    in_processes()
    assert "the first" in site.project.inspect(site.source)["orders"].sampled
    assert site.project.inspect(site.source, all_rows=True)["orders"].rows == 36_000


@pytest.mark.parametrize("least_task_bytes", [1, 2**20], ids=["used", "unused"])
def test_processes_that_are_started_ahead_end_with_the_load(site, in_processes, monkeypatch, least_task_bytes):
    pools, start = [], processes._started
    monkeypatch.setattr(processes, "_started", lambda *given: pools.append(start(*given)) or pools[-1])
    monkeypatch.setattr(workers, "_LEAST_TASK_BYTES", least_task_bytes)
    for number in range(8):
        site.deliver(f"orders/{number}.json", json.dumps([{"id": number}]))
    in_processes()
    site.load()
    assert len(site.rows()) == 8 and len(pools) == 1
    with pytest.raises(RuntimeError, match="shutdown"):
        pools[0].submit(int)
    site.load()
    assert len(pools) == 1
