"""How soon the review page answers, for a file of 1M rows and an inbox of 2,000 files.

python -m benchmarks.review [--rows 1000000] [--files 2000]
"""

import argparse
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urljoin

import httpx
import polars as pl
from lxml import html

from benchmarks import data, senders
from benchmarks.processes import LAKEGATE
from lakegate import LoadRefused, Project

LARGE = """source: ../in
tables:
  orders:
    files: ["orders_*.csv"]
    key: [id]
    gates: [{check: range, column: quantity, min: 0}]
"""


def start_project(folder: Path, dataset: str, contract: str) -> Project:
    (folder / "in").mkdir(parents=True)
    (folder / "project/datasets").mkdir(parents=True)
    (folder / f"project/datasets/{dataset}.yaml").write_text(contract)
    return Project(folder / "project")


def load_each(project: Project) -> None:
    with suppress(LoadRefused):
        project.load(each_file=True)


@contextmanager
def served(folder: Path) -> Iterator[str]:
    command = [LAKEGATE, "--project", folder / "project", "api", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield next(found[0] for line in server.stderr if (found := re.search(r"http\S+/review/", line)))
        finally:
            server.terminate()


def visit(title: str, address: str) -> dict[str, str]:
    """Prints the slowest answer and the time until nothing on the screen is pending. Returns the screen's links."""
    started, slowest = time.perf_counter(), 0.0
    while True:
        answer = httpx.get(address, timeout=120, trust_env=False).raise_for_status()
        slowest = max(slowest, answer.elapsed.total_seconds())
        if "data-pending" not in answer.text:
            break
    print(f"| {title} | {slowest:.2f} s | {time.perf_counter() - started:.2f} s |")
    links = html.fromstring(answer.text).xpath("//main//a")
    return {" ".join(link.text_content().split()): urljoin(address, link.get("href")) for link in links}


def link_with(links: dict[str, str], text: str) -> str:
    return next(address for label, address in links.items() if text in label)


def large_files(folder: Path, rows: int) -> None:
    project, held = start_project(folder, "shop", LARGE), data.orders(rows)
    data.write_csv(held, folder / "in/orders_a.csv")
    project.load()
    data.write_csv(held.with_columns(pl.col("quantity") + (pl.col("id") % 100 == 7)), folder / "in/orders_a.csv")
    spoilt = pl.when(pl.col("id") % (rows // 10) == 77).then(-1).otherwise("quantity").alias("quantity")
    data.write_csv(data.orders(rows, rows).with_columns(spoilt), folder / "in/orders_b.csv")
    load_each(project)
    with served(folder) as page:
        inbox = visit("The inbox, as the server's first screen", page)
        faulty = link_with(inbox, "orders_b")
        visit("A file with ten faults", faulty)
        visit("Its last fault", f"{faulty}?fault=10")
        visit("A correction, with the rows that it changes", link_with(inbox, "orders_a"))
        table = visit("The table", f"{page}tables/orders")
        found = visit("A search by key", f"{page}tables/orders?is_id={rows - 5}")
        visit("That row's line in its file", link_with(found, ", line "))
        visit("What a load changed", link_with(table, "Loaded"))


def many_files(folder: Path, files: int) -> None:
    project = start_project(folder, "votes", senders.CONTRACT.replace("SCOPE", "[office]"))
    for number in range(files + 1):
        slip = ("value", "column", "repeat")[number % 3] if number else None
        senders.write_file(folder / f"in/office{number}.csv", 20, slip)
        if not number:
            project.load()
    load_each(project)
    with served(folder) as page:
        inbox = visit(f"An inbox of {len(project.waiting()):,} files", page)
        visit("Its last page", f"{page}?page={files // 100}")
        visit("One of those files", link_with(inbox, "office"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10**6)
    parser.add_argument("--files", type=int, default=2000)
    options = parser.parse_args()
    print("| Screen | Slowest answer | Complete after |\n|---|---:|---:|")
    with tempfile.TemporaryDirectory() as temporary:
        large_files(Path(temporary, "large"), options.rows)
        many_files(Path(temporary, "many"), options.files)


if __name__ == "__main__":
    main()
