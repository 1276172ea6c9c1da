import time

import polars as pl
import pytest

from tests.hosts import cpu_seconds, kill
from tests.machines import several_machines

ROWS = 600_000


def orders(first, last, raised=lambda key: key < 0):
    key = pl.int_range(first, last).alias("id")
    return pl.select(key, qty=key % 50 + raised(key), note=pl.format('Ring {}, then\n"wait"', key * 7919))


def held(site, table):
    return pl.DataFrame(site.table(table).scan(selected_fields=("id", "qty", "note")).to_arrow()).sort("id")


@pytest.mark.slow
@pytest.mark.services
def test_loads_merges_and_snapshots_go_through_other_hosts_and_outlive_a_worker(site):
    with several_machines(site) as machines:
        site.contract.write_text(
            f"source: {machines.source}\ntables:\n  orders: {{key: [id], on_duplicate: replace}}\n"
            "  stock: {key: [id], mode: snapshot, history: true}\n"
        )
        for name in ("orders_1.csv", "stock_2024-01.csv"):
            machines.deliver(name, orders(0, ROWS).write_csv().encode())
        before = list(map(cpu_seconds, machines.workers))
        machines.finish(machines.start_load())
        assert all(cpu_seconds(worker) > then for worker, then in zip(machines.workers, before, strict=True))
        assert held(site, "orders").equals(orders(0, ROWS)) and held(site, "stock").equals(orders(0, ROWS))

        later = orders(1000, ROWS + 500, lambda key: key % 100 == 7)
        for name in ("orders_2.csv", "stock_2024-02.csv"):
            machines.deliver(name, later.write_csv().encode())
        load, home = machines.start_load(), site.project.workspace.home(site.project.workspace.datasets.get("shop"))
        deadline = time.monotonic() + 300
        while not any(url.endswith(".parquet") for url, _ in machines.store.find(home.url("_staging", ""))):
            assert time.monotonic() < deadline
        kill(machines.workers[0])
        assert len(site.project.history("shop")) == 1, "the load had ended before its worker was killed"
        machines.finish(load)
        assert held(site, "orders").equals(pl.concat([orders(0, 1000), later])) and held(site, "stock").equals(later)
        assert site.project.sql("SELECT count(*) FROM stock_history").item() == ROWS + 500 + (ROWS - 1000) // 100
        assert site.project.verify().success
