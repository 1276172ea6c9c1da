"""`sql` beside a load, with filters, when it is stopped, and on a table that is larger than its memory."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lakegate.errors import LakegateError
from lakegate.lake.catalog import Catalog
from tests.processes import eventually, running


@pytest.mark.parametrize("as_of", [None, pytest.param("2999-01-01", marks=pytest.mark.slow)])
def test_a_query_sees_a_load_in_all_of_its_tables_or_in_none(site, monkeypatch, as_of):
    for table in ("items", "orders"):
        site.deliver(f"{table}/1.csv", "id,amount\n1,10\n")
    site.load()
    for table in ("items", "orders"):
        site.deliver(f"{table}/2.csv", "id,amount\n2,20\n3\n")
    open_table = Catalog.table

    def overtaken(catalog, identifier):
        monkeypatch.undo()
        table = open_table(catalog, identifier)
        site.load()
        return table

    monkeypatch.setattr(Catalog, "table", overtaken)
    counts = ", ".join(f"(SELECT count(*) FROM {table})" for table in ("items", "orders", "_rejects"))
    assert site.project.sql(f"SELECT {counts}", as_of=as_of).rows() == [(2, 2, 2)]


@pytest.mark.parametrize("as_of", [None, "2999-01-01"])
def test_filters_on_columns_that_are_not_shown(site, as_of):
    site.deliver("orders.jsonl", '{"id": 1, "i": "a", "home": {"town": "Ely"}}\n{"id": 2, "home": {"town": "Rye"}}\n')
    site.load()
    answers = {
        "SELECT id FROM orders WHERE home.town = 'Rye'": [(2,)],
        "SELECT home.town FROM orders WHERE i IS NULL AND _source_file = 'orders.jsonl'": [("Rye",)],
        "SELECT count(*) FROM orders WHERE id > 1": [(1,)],
        "SELECT count(*) FROM orders a, orders b": [(4,)],
        "SELECT i FROM orders WHERE id = 3": [],
    }
    assert {query: site.project.sql(query, as_of=as_of).rows() for query in answers} == answers


@pytest.mark.parametrize("as_of", [None, "2999-01-01"])
def test_filters_on_nested_columns(site, as_of):
    jo = {"id": 1, "name": {"first": "Jo", "last": "Smith", "at": {"x": 1, "y": 2}}, "pets": [{"a": 1, "b": 2}]}
    site.deliver("people/1.jsonl", json.dumps(jo) + '\n{"id": 2, "name": {"first": "Al", "last": "Brown"}}\n')
    site.deliver("people/2.jsonl", '{"id": 3, "name": null, "pets": []}\n')
    site.load()
    answers = {
        "name.last = 'Smith'": [1],
        "name.last IN ('Brown', 'Lee') AND id > 1": [2],
        "name.at.y >= 2": [1],
        "name.at IS NULL": [2, 3],
        "name IS NULL": [3],
        "name IS NOT NULL": [1, 2],
        "pets IS NULL": [2],
        "pets[1].b = 2": [1],
    }
    for condition, ids in answers.items():
        assert (
            site.project.sql(f"SELECT id FROM people WHERE {condition} ORDER BY id", as_of=as_of)["id"].to_list() == ids
        )


@pytest.mark.slow
@pytest.mark.parametrize("command", ["sql", "load"])
@pytest.mark.parametrize("attempt", range(3))  # DuckDB stops by itself when the main thread happens to do the work
def test_ctrl_c_stops_a_running_query(site, tmp_path, command, attempt):
    endless = "SELECT sum(hash(i)) FROM range(1_000_000_000_000) AS numbers(i)"
    site.deliver("orders.csv", "id\n1\n")
    site.state_tables(f"orders: {{gates: [{{check: sql, name: endless, query: '{endless}'}}]}}")
    arguments = {"sql": [endless], "load": ["shop", "--yes"]}[command]
    with running(site.command(command, *arguments), log := tmp_path / "log") as process:
        eventually(lambda: psutil.Process(process.pid).cpu_times().user > 4, log)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    assert command == "sql" or "Run this again to finish" in log.read_text()
    assert "Traceback" not in log.read_text()


def test_a_lost_data_file_is_named_without_a_traceback(site):
    site.deliver("orders.csv", "id\n1\n")
    site.load()
    [url] = site.table().inspect.files()["file_path"].to_pylist()
    (path := Path(url.removeprefix("file://"))).unlink()
    with pytest.raises(LakegateError, match=f"raw.shop.orders cannot be read.*{path.name}") as error:
        site.project.sql("FROM orders")
    assert "Traceback" not in str(error.value)


@pytest.mark.slow
def test_a_query_does_not_hold_the_table_in_memory(site):
    """With their lineage, these rows take 2 GB."""
    pq.write_table(pa.table({"id": np.arange(12_000_000)}), site.deliver("orders.parquet", b""))
    site.load()
    measured = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    for query in ("FROM orders LIMIT 3", "SELECT max(COLUMNS(*)) FROM orders"):
        for past in ((), ("--as-of", "2999-01-01")):
            command = [sys.executable, "-c", measured, *site.command("sql", query, *past)]
            assert int(subprocess.run(command, capture_output=True, check=True).stdout.split()[-1]) < 1_200_000
