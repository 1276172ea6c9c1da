"""Exports of 5M rows against DuckDB's own COPY of the table's data files.

python -m benchmarks.export [--rows 5000000]
"""

import argparse
import shutil
import sys
from statistics import median

from benchmarks import data
from benchmarks.processes import LAKEGATE, load, timed

_COPY = """
import sys, duckdb
own = "_source_file, _source_sha256, _source_row"
duckdb.execute(f"COPY (SELECT * EXCLUDE ({own}) FROM read_parquet(?)) TO '{sys.argv[2]}'", [sys.argv[1]])
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    rows = parser.parse_args().rows
    source = data.generated(f"export-{rows}", lambda to: data.write_large_csv(to / "orders.csv", rows, False))
    lake = data.emptied(data.HOME / "lake")
    timed(load(lake, source))
    print("| Format | `export` to a file | To a package | DuckDB's COPY | File to COPY |\n|---" + "|---:" * 4 + "|")
    for form in ("parquet", "csv"):
        export = [LAKEGATE, "--project", lake, "export", "orders", "--format", form, "--to"]
        commands = [
            [*export, lake / "out" / f"orders.{form}"],
            [*export, lake / "out" / "package"],
            [sys.executable, "-c", _COPY, lake / "lake/warehouse/*/orders/data/*.parquet", lake / "out" / f"o.{form}"],
        ]
        rounds = [[data.emptied(lake / "out") and timed(command) for command in commands] for _ in range(3)]
        runs = [
            (median(run.seconds for run in own), max(run.peak_mb for run in own)) for own in zip(*rounds, strict=True)
        ]
        shown = " | ".join(f"{seconds:.2f} s, {megabytes:,.0f} MB" for seconds, megabytes in runs)
        print(f"| {form} | {shown} | {runs[0][0] / runs[2][0]:.2f} |", flush=True)
    shutil.rmtree(lake)


if __name__ == "__main__":
    main()
