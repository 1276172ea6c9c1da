"""lakegate with its defaults against dlt and bare scripts: `make bench`, or `make bench WORK="tiny many"`."""

import argparse
import json
import shutil
import subprocess
import sys
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import polars as pl
from pyiceberg.table import StaticTable

from benchmarks import data, postgres
from benchmarks.chart import draw
from benchmarks.processes import Crashed, Run, load, timed

PEERS = Path(__file__).with_name("peers")
PYTHON = data.HOME / "peers" / "bin" / "python"
_REPEAT_BELOW_SECONDS = 20


@dataclass(frozen=True)
class Work:
    title: str
    kind: str
    write: Callable[[Path], object]
    times_dlt: float | None
    times_bare: float | None
    key: str = ""


def _nested_file(folder: Path) -> None:
    data.nested(10**6).write_ndjson(folder / "orders.jsonl")


def _database_rows(folder: Path) -> None:
    data.write_large_csv(folder / "orders.csv", 2 * 10**6)


def _merge_files(folder: Path) -> None:
    held = data.orders(2_000_000)
    data.write_csv(held, folder / "held" / "orders_1.csv")
    changed = held.sample(10_000, seed=1).with_columns(pl.col("quantity") + 1)
    data.write_csv(pl.concat([changed, data.orders(10_000, len(held))]), folder / "new" / "orders_2.csv")


WORKS = {
    "large": Work("One CSV, 8M rows", "csv", lambda to: data.write_large_csv(to / "orders.csv", 8 * 10**6), 2.5, 1.3),
    "many": Work("2,000 CSVs of 500 rows", "csv", lambda to: data.write_many(to, 2000, 500), 40, 1.6),
    "dated": Work("365 date folders, 2M rows", "dated", lambda to: data.write_days(to, 365, 2 * 10**6), 15, 1.3),
    "nested": Work("Nested JSON Lines, 1M", "jsonl", _nested_file, 15, 1),
    "sqlite": Work("SQLite, 2M rows", "sqlite", lambda to: data.write_sqlite(to / "orders.db", 2 * 10**6), 3, None),
    "postgres": Work("PostgreSQL, 2M rows", "postgres", _database_rows, 2, None),
    "merge": Work("Merge 20,000 keys into 2M", "merge", _merge_files, None, 1.5, "id"),
    "merge2": Work("The same, two-column key", "merge", _merge_files, None, 20, "id,customer"),
    "tiny": Work("1,000 rows", "csv", lambda to: data.write_csv(data.orders(1000), to / "orders.csv"), 2, 0.8),
}  # fmt: skip


def commands(work: Work, source: Path | str, lake: Path) -> dict[str, list[list[object]]]:
    """For each tool, the commands to run in an empty lake. Only the last is timed."""
    bare = [PYTHON, PEERS / "bare.py"]
    if work.kind == "merge":
        held, new = f"{source}/held", f"{source}/new"
        return {
            "lakegate": [
                load(lake, held, "--table", "orders", "--key", work.key),
                load(lake, new, "--table", "orders", "--on-duplicate", "replace"),
            ],
            "pyarrow": [[*bare, "pyarrow", "csv", held, lake], [*bare, "pyarrow", "merge", new, lake, work.key]],
        }
    tools = {"lakegate": [load(lake, source)], "dlt": [[PYTHON, PEERS / "with_dlt.py", work.kind, source, lake]]}
    if work.times_bare:
        tools |= {library: [[*bare, library, work.kind, source, lake]] for library in ("polars", "pyarrow")}
    return tools


def content(lake: Path) -> tuple[int, int]:
    """The number of rows, and a digest of every flat column that does not depend on their order."""
    newest = max(lake.glob("**/orders/metadata/*.metadata.json"))
    table, rows, digest = StaticTable.from_metadata(str(newest)), 0, 0
    names = [name for name in data.orders(1).columns if name in table.schema().column_names]
    for batch in table.scan(selected_fields=tuple(names)).to_arrow_batch_reader():
        frame = pl.DataFrame(batch).select(names)
        # The tools differ in whether they type dates, zones and booleans, not in what those say.
        same = [pl.col(name).cast(pl.String).str.slice(0, 19) for name in ("due", "ordered") if name in names]
        frame = frame.with_columns(*same, pl.col("paid", "id", "quantity").cast(pl.Int64))
        rows, digest = rows + len(frame), (digest + int(frame.hash_rows().sum())) % 2**64
    return rows, digest


def race(name: str, rounds: int, only: list[str]) -> dict[str, Run | None]:
    """Each tool's median time and highest memory; None for a peer that crashes."""
    work = WORKS[name]
    files = data.generated(name.rstrip("2"), work.write)
    with postgres.serving(files / "orders.csv") if work.kind == "postgres" else nullcontext(files) as source:
        return _race(work, source, rounds, only)


def _race(work: Work, source: Path | str, rounds: int, only: list[str]) -> dict[str, Run | None]:
    lake = data.HOME / "lake"
    tools = commands(work, source, lake)
    runs: dict[str, list[Run]] = {tool: [] for tool in tools if not only or tool in only}
    contents, crashed = {}, {}
    for _ in range(rounds):
        for tool, done in list(runs.items()):
            if done and done[0].seconds > _REPEAT_BELOW_SECONDS:
                continue
            data.emptied(lake)
            try:
                done.append([timed(command) for command in tools[tool]][-1])
            except Crashed:
                if tool == "lakegate":
                    raise
                del runs[tool]
                crashed[tool] = None
                continue
            contents[tool] = contents.get(tool) or content(lake)
    shutil.rmtree(lake)
    if len(set(contents.values())) > 1:
        raise SystemExit(f"{work.title}: the tables differ: {contents}")
    return crashed | {
        tool: Run(median(r.seconds for r in done), max(r.peak_mb for r in done)) for tool, done in runs.items()
    }


def install_peers() -> None:
    uv = Path(sys.executable).with_name("uv")
    if not PYTHON.exists():
        subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, PYTHON.parents[1]], check=True)
    install = [uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", PYTHON]
    subprocess.run([*install, "--requirement", PEERS / "requirements.txt"], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("works", nargs="*", default=list(WORKS), help=", ".join(WORKS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--tools", nargs="*", default=[], help="lakegate, dlt, polars, pyarrow; default: all")
    options = parser.parse_args()
    install_peers()
    print(
        "| Work | lakegate | dlt | polars | pyarrow | Times dlt (target) | Times bare (target) |\n|---"
        + "|---:" * 6
        + "|"
    )
    seconds = {}
    for name in options.works:
        work, runs = WORKS[name], race(name, options.rounds, options.tools)
        shown = {
            tool: f"{run.seconds:.2f} s, {run.peak_mb:,.0f} MB" if run else "crashes" for tool, run in runs.items()
        }
        runs = {tool: run for tool, run in runs.items() if run}
        times = {tool: runs[tool].seconds for tool in ("lakegate", "dlt") if tool in runs}
        if bare := [runs[tool].seconds for tool in ("polars", "pyarrow") if tool in runs]:
            times["bare"] = min(bare)
        ratios = [
            f"{times[peer] / times['lakegate']:.2f} ({target})" if peer in times and "lakegate" in times else ""
            for peer, target in (("dlt", work.times_dlt), ("bare", work.times_bare))
        ]
        cells = [work.title, *(shown.get(tool, "") for tool in ("lakegate", "dlt", "polars", "pyarrow")), *ratios]
        print("| " + " | ".join(cells) + " |", flush=True)
        seconds[work.title] = times
    (data.HOME / "race.json").write_text(json.dumps(seconds, indent=1))
    (data.HOME / "race.svg").write_text(draw(seconds))


if __name__ == "__main__":
    main()
