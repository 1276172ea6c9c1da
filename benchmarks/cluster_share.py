"""The committer's share of a load's CPU time, with a scheduler and two workers in network namespaces of their own.

eval "$(.ci/services start postgres s3)"; python -m benchmarks.cluster_share [--files 2000] [--rows 2000000] [--write]
"""

import argparse
import os
import platform
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import polars as pl

from benchmarks import data
from benchmarks.scale_figures import ROWS_A_FILE, show
from lakegate.lake.store import side_by_side
from tests.hosts import cpu_seconds
from tests.machines import several_machines
from tests.site import Site

_TABLES = """
  warm: {}
  orders: {key: [id], on_duplicate: replace}
  stock: {key: [id], mode: snapshot}
  small: {}
"""


def _loads(rows: int, files: int) -> Iterator[tuple[str, Mapping[str, pl.DataFrame]]]:
    """Each one's title and files. One without a title only prepares for the next."""
    held = data.orders(rows)
    changed = held.with_columns(pl.col("quantity") + (pl.col("id") % 100 == 7))
    yield "", {"warm.csv": held.head(200_000)}
    yield f"One CSV of {rows:,} rows with a key", {"orders_1.csv": held}
    yield "A merge of 1 % into those", {"orders_2.csv": changed.filter(pl.col("id") % 100 == 7)}
    yield "", {"stock_2024-01.csv": held}
    yield "A snapshot of as many, 1 % changed", {"stock_2024-02.csv": changed}
    small = {f"small_{n}.csv": held.slice(n * ROWS_A_FILE, ROWS_A_FILE) for n in range(files)}
    yield f"{files:,} CSVs of {ROWS_A_FILE} rows", small


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--files", type=int, default=2000)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--write", action="store_true", help="put the table in docs/reference/figures.md")
    options = parser.parse_args()
    lines = ["| Seconds of CPU | Committer | Scheduler | Workers | The committer's share |", "|---|--:|--:|--:|--:|"]
    with tempfile.TemporaryDirectory() as folder, several_machines(site := Site(Path(folder))) as machines:
        site.contract.write_text(f"source: {machines.source}\ntables:{_TABLES}")
        others = [machines.scheduler, *machines.workers]
        for title, frames in _loads(options.rows, options.files):
            contents = {name: frame.write_csv(datetime_format=data.TIMES).encode() for name, frame in frames.items()}
            side_by_side(lambda file: machines.deliver(*file), contents.items())
            before = list(map(cpu_seconds, others))
            committer = machines.finish(machines.start_load())
            scheduler, *workers = (cpu_seconds(one) - then for one, then in zip(others, before, strict=True))
            share = committer / (committer + scheduler + sum(workers))
            lines += [f"| {title} | {committer:.1f} | {scheduler:.1f} | {sum(workers):.1f} | {share:.0%} |"] * bool(
                title
            )
    command = f"`python -m benchmarks.cluster_share --files {options.files} --rows {options.rows}`"
    text = "\n".join([*lines, "", f"{command}, on {os.cpu_count()} {platform.machine()} cores."])
    show("shares", text, options.write)


if __name__ == "__main__":
    main()
