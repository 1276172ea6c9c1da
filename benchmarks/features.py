"""Each feature from the shell, at two sizes, on inputs that are less kind than the race's.

python -m benchmarks.features [JOB ...] [--rows 200000 2000000]
"""

import argparse
import shutil
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from benchmarks import data
from benchmarks.processes import LAKEGATE, timed

PROJECT = data.HOME / "lake"
SOURCE = PROJECT / "in"
LOAD = ["load", "bench", "--yes"]
_FINDS_SOMETHING = ("`check --contract` of a new map", "Two files that must wait")
Steps = Iterator[tuple[str, list[object]]]
"""Commands with their titles. One without a title only prepares for the next."""


def _state(tables: str, path: Path = PROJECT / "datasets" / "bench.yaml") -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"source: in\ntables: {{{tables}}}\n")


def snapshots(rows: int) -> Steps:
    _state("orders: {files: ['*'], mode: snapshot, key: [sku, id], history: true}")
    orders, half = data.orders(rows), pl.col("id") % 2
    exports = {
        "Snapshot with history, the first": orders,
        "The same rows in another order": orders.sample(fraction=1, shuffle=True, seed=1),
        "Half of them changed": orders.with_columns(pl.col("quantity") + half),
        "All of them changed": orders.with_columns(pl.col("customer") + 1),
        "A tenth of them gone": orders.with_columns(pl.col("customer") + 1).filter(pl.col("id") % 10 > 0),
    }
    for month, (title, export) in enumerate(exports.items(), 1):
        data.write_csv(export, SOURCE / f"orders_2024-0{month}.csv")
        yield title, LOAD
    yield "`verify` of those five", ["verify", "bench"]


def merges(rows: int) -> Steps:
    _state("orders: {files: ['*'], key: [id], on_duplicate: replace}")
    for day, title in enumerate(("A table with a key", "A merge that replaces every row"), 1):
        data.write_csv(data.orders(rows).with_columns(pl.col("quantity") + day), SOURCE / f"orders_2024-01-0{day}.csv")
        yield title, LOAD
    yield "`diff` of that merge", ["diff", "bench.orders"]


def rules(rows: int) -> Steps:
    data.write_csv(data.orders(rows), SOURCE / "orders.csv")
    _state("orders: {where: paid}")
    yield "A `where` that skips half", LOAD
    names = ", ".join(f"B{number}: bin {number}" for number in range(999))
    _state(
        edit := f"orders: {{where: paid, columns: {{bin: {{type: string, map: {{{names}}}}}}}}}", PROJECT / "new.yaml"
    )
    yield "`check --contract` of a new map", ["check", "bench", "--contract", PROJECT / "new.yaml"]
    _state(edit)
    yield "That map, applied to the held rows", LOAD


def failing_rule(rows: int) -> Steps:
    data.write_csv(data.orders(rows), SOURCE / "orders.csv")
    failing = 'code: {type: long, expression: "if(id % 100 = 0, sku, sku[2:])::BIGINT"}'
    _state(f"orders: {{columns: {{{failing}}}, gates: [{{check: rejected_rows, max_share: 1}}]}}")
    yield "An expression that fails on 1 %", LOAD


def lists(rows: int) -> Steps:
    _state("orders: {files: ['*'], key: [id], on_duplicate: replace}, tags: {parent: {table: orders, list: tags}}")
    SOURCE.mkdir()
    for day, (title, share) in enumerate((("JSON Lines with a table of a list", 1), ("A merge of 1 % into both", 100))):
        data.nested(rows // share).write_ndjson(SOURCE / f"orders_2024-01-0{day + 1}.jsonl")
        yield title, LOAD


def senders(rows: int) -> Steps:
    gate = "{check: range, column: quantity, max: 99}"
    _state(f"orders: {{files: ['{{office}}.csv'], scope: [office], key: [office, id], gates: [{gate}]}}")
    data.write_csv(data.orders(100), SOURCE / "first.csv")
    yield "", LOAD
    data.write_csv(data.orders(rows // 4).with_columns(pl.col("quantity") + 1), SOURCE / "faulty.csv")
    data.write_csv(data.orders(rows).with_columns(more=1), SOURCE / "wider.csv")
    yield "Two files that must wait", [*LOAD, "--each-file"]
    yield "`feedback` on a quarter as many rows", ["feedback", "faulty.csv", "-o", PROJECT / "feedback.xlsx"]
    yield "`accept --dry-run` of a new column", ["accept", "wider.csv", "--dry-run"]
    yield "`accept`", ["accept", "wider.csv", "--yes"]


def handing_over(rows: int) -> Steps:
    data.write_csv(data.orders(rows), SOURCE / "orders.csv")
    _state("orders: {}")
    yield "A plain load", LOAD
    yield "`tag`", ["tag", "bench", "v1"]
    yield "`export` to DuckDB", ["export", "bench", "--to", PROJECT / "orders.duckdb"]
    yield "`export` to a package", ["export", "bench", "--as-of", "v1", "--to", PROJECT / "package"]
    yield "`verify` of the package", ["verify", PROJECT / "package"]
    yield "", ["import", PROJECT / "package" / "datapackage.json", "--dataset", "again"]
    yield "A load of the package", ["load", "again", "--yes"]


def workbook(rows: int) -> Steps:
    data.write_csv(data.orders(rows // 4), SOURCE / "orders.csv")
    _state("orders: {}")
    yield "", LOAD
    yield "`export` of a quarter as many to xlsx", ["export", "bench", "--to", PROJECT / "orders.xlsx"]


JOBS = {job.__name__: job for job in (snapshots, merges, rules, failing_rule, lists, senders, handing_over, workbook)}


def measure(job: str, rows: int) -> dict[str, str]:
    data.emptied(PROJECT)
    runs = (
        (title, timed([LAKEGATE, "--project", PROJECT, *command], status=int(title in _FINDS_SOMETHING)))
        for title, command in JOBS[job](rows)
    )
    return {title: f"{run.seconds:.1f} s, {run.peak_mb:,.0f} MB" for title, run in runs if title}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(JOBS), help=", ".join(JOBS))
    parser.add_argument("--rows", type=int, nargs="+", default=[200_000, 2_000_000])
    options = parser.parse_args()
    print(f"| Work | {' | '.join(f'{rows:,} rows' for rows in options.rows)} |\n|---{'|--:' * len(options.rows)}|")
    for job in options.jobs:
        figures = [measure(job, rows) for rows in options.rows]
        for title in figures[0]:
            print(f"| {title} | {' | '.join(one[title] for one in figures)} |", flush=True)
    shutil.rmtree(PROJECT)


if __name__ == "__main__":
    main()
