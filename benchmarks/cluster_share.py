"""The committer's share of a load's CPU time, on a Dask cluster of two worker processes on this machine.

    python -m benchmarks.cluster_share [--files 2000] [--rows 4000000] [--write]

The scheduler runs in the committer's process and counts as part of it.
"""

import argparse
import os
import platform
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from distributed import Client

from benchmarks.data import write_large_csv, write_many
from benchmarks.scale_figures import ROWS_A_FILE, show
from lakegate import Project


def cpu_seconds(client: Client, write: Callable[[Path], None]) -> tuple[float, float]:
    """Of the committer and of the workers, for the first load of what `write` puts in a folder."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "lakegate.yaml").write_text(f"cluster:\n  scheduler: {client.scheduler.address}\n")
        (source := folder / "source").mkdir()
        write(source)
        workers, committer = sum(client.run(time.process_time).values()), time.process_time()
        Project(folder).load(source, table="orders")
        return time.process_time() - committer, sum(client.run(time.process_time).values()) - workers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--files", type=int, default=2000)
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--write", action="store_true", help="put the table in docs/scale.md")
    options = parser.parse_args()
    loads: dict[str, Callable[[Path], None]] = {
        f"One CSV of {options.rows:,} rows": lambda folder: write_large_csv(folder / "orders.csv", options.rows),
        f"{options.files:,} CSVs of {ROWS_A_FILE} rows": lambda folder: write_many(folder, options.files, ROWS_A_FILE),
    }
    lines = ["| | The committer's share of the CPU | Worker threads at which the two are equal |", "|---|--:|--:|"]
    local = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0", "memory_limit": 0}
    with Client(n_workers=2, threads_per_worker=1, set_as_default=False, **local) as client:
        cpu_seconds(client, lambda folder: write_many(folder, 8, 20_000))  # so that every process has done its imports
        for name, write in loads.items():
            committer, workers = cpu_seconds(client, write)
            lines.append(f"| {name} | {committer / (committer + workers):.0%} | {workers / committer:.1f} |")
    command = f"`python -m benchmarks.cluster_share --files {options.files} --rows {options.rows}`"
    show(
        "shares", "\n".join([*lines, "", f"{command}, on {os.cpu_count()} {platform.machine()} cores."]), options.write
    )


if __name__ == "__main__":
    main()
