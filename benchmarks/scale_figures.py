"""What a file, a byte and a load cost in S3 requests and storage, and what 10 TB and a million files come to.

    python -m benchmarks.scale_figures [--files 200] [--rows 1000000] [--write]

A cost per file is the difference between two loads of different sizes, so the fixed cost of a load drops out.
"""

import argparse
import logging
import re
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date, timedelta
from pathlib import Path

from distributed import LocalCluster

from benchmarks.data import orders, write_csv, write_large_csv
from lakegate.load.request import LoadRequest
from lakegate.load.run import run_load
from tests.servers import moto_server
from tests.site import Site

PAGE = Path(__file__).parents[1] / "docs/reference/figures.md"
ROWS_A_FILE = 50
MILLION, GB, TEN_TB = 10**6, 10**9, 10**13
TASK_BYTES = 256 * 2**20
Costs = Counter[str]


def sizes(site: Site) -> Costs:
    found: Costs = Counter()
    for url, details in site.store.find(site.store.root):
        kind = re.search(r"/(ledger|metadata(?=/.*\.(avro|json))|data)/", url)
        found[kind[1] if kind else "other"] += details["size"]
    return found


def measured_load(site: Site) -> Costs:
    before, costs = sizes(site), Counter()
    events = site.store.filesystem(site.store.root).s3.meta.events

    def count(**_: object) -> None:
        costs["requests"] += 1

    events.register("before-send.s3", count)
    report = run_load(site.project.workspace, LoadRequest.of(source=site.source, dataset="shop", table="orders"))
    events.unregister("before-send.s3", count)
    assert report.success, report.errors
    return costs + (sizes(site) - before)


@contextmanager
def new_site(scheduler: str) -> Iterator[Site]:
    with tempfile.TemporaryDirectory() as folder, moto_server() as s3:
        s3.host(site := Site(Path(folder)))
        site.configure(cluster={"scheduler": scheduler})
        yield site


def deliver(site: Site, files: int, name: Callable[[int], str], first: int = 0) -> None:
    for number, rows in enumerate(orders(files * ROWS_A_FILE, first * ROWS_A_FILE).iter_slices(ROWS_A_FILE), first):
        write_csv(rows, site.source / name(number))


def numbered(number: int) -> str:
    return f"orders_n{number}.csv"


def dated(number: int) -> str:
    return f"orders_{date(2000, 1, 1) + timedelta(number)}.csv"


def per(large: Costs, small: Costs, units: float) -> Costs:
    return Counter({name: max(0, large[name] - small[name]) / units for name in large})


def file_costs(scheduler: str, files: int, name: Callable[[int], str]) -> tuple[Costs, Costs]:
    """Of loading one more small file, and of passing over one that the table has."""
    loads = []
    for count in (files // 10, files):
        with new_site(scheduler) as site:
            deliver(site, count, name)
            loads.append((measured_load(site), measured_load(site)))
    (few, few_again), (many, many_again) = loads
    return per(many, few, files - files // 10), per(many_again, few_again, files - files // 10)


def byte_costs(scheduler: str, rows: int) -> Costs:
    loads = []
    for count in (rows // 4, rows):
        with new_site(scheduler) as site:
            write_large_csv(site.source / "orders.csv", count)
            loads.append((measured_load(site), (site.source / "orders.csv").stat().st_size))
    (small, small_size), (large, large_size) = loads
    return per(large, small, (large_size - small_size) / GB)


def load_costs(scheduler: str, loads: int = 20) -> Costs:
    """The mean over a table's first appends of one small file."""
    with new_site(scheduler) as site:
        costs = []
        for number in range(loads + 1):
            deliver(site, 1, numbered, number)
            costs.append(measured_load(site))
    return per(sum(costs[1:], Counter()), Counter(), loads)


def rounded(number: float) -> str:
    return f"{float(f'{number:.3g}'):,g}"


def size(count: float) -> str:
    power = min(4, (len(str(int(count))) - 1) // 3)
    return f"{rounded(count / 1000**power)} {('B', 'kB', 'MB', 'GB', 'TB')[power]}"


def times(costs: Costs, factor: float) -> Costs:
    return Counter({name: cost * factor for name, cost in costs.items()})


def counts_table(rows: dict[str, Costs]) -> str:
    lines = ["| | S3 requests | Ledger | Iceberg metadata | Parquet |", "|---|--:|--:|--:|--:|"]
    for name, costs in rows.items():
        requests = f"{costs['requests']:,.{1 if costs['requests'] < 100 else 0}f}"
        lines.append(f"| {name} | {requests} | {' | '.join(size(costs[k]) for k in ('ledger', 'metadata', 'data'))} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--files", type=int, default=200)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--write", action="store_true", help=f"put the table in docs/reference/{PAGE.name}")
    options = parser.parse_args()
    logging.getLogger("werkzeug").setLevel(logging.ERROR)  # moto would print every request

    # One worker thread in this process, so that its requests are counted.
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, host="127.0.0.1", protocol="tcp://",
                      dashboard_address="127.0.0.1:0", memory_limit=0) as cluster:  # fmt: skip
        scheduler = cluster.scheduler_address
        load = load_costs(scheduler)
        file, known = file_costs(scheduler, options.files, numbered)
        partition, _ = file_costs(scheduler, options.files // 4, dated)
        gigabyte = byte_costs(scheduler, options.rows)
    # The trial's tasks are smaller than those of a large load, where each task of full size makes one data file.
    gigabyte["metadata"] = partition["metadata"] * GB / TASK_BYTES
    gigabyte["ledger"] = file["ledger"]
    rows = {
        "A load, whatever its size": load,
        "A small file": file,
        "A small file that is a partition of its own": partition,
        "A small file that is loaded already": known,
        "A CSV file of 1 GB": gigabyte,
        "**A million small files**": times(file, MILLION),
        "**A million small files, each a partition**": times(partition, MILLION),
        "**Passing over a million loaded files**": times(known, MILLION),
        "**10 TB of CSV in files of 1 GB**": times(gigabyte, TEN_TB / GB),
    }
    command = f"`python -m benchmarks.scale_figures --files {options.files} --rows {options.rows}`"
    show("counts", f"{counts_table(rows)}\n\n{command}", options.write)


def show(name: str, text: str, write: bool) -> None:
    print(text)
    if write:
        block = f"<!-- {name} -->\n{text}\n<!-- end -->"
        PAGE.write_text(re.sub(f"<!-- {name} -->.*?<!-- end -->", block, PAGE.read_text(), flags=re.DOTALL))


if __name__ == "__main__":
    main()
