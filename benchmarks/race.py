"""lakegate with its defaults against dlt and bare scripts: `make bench`, or `make bench WORK="tiny many"`."""

import argparse
import json
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

import duckdb
import polars as pl
from pyiceberg.table import StaticTable

from benchmarks import data, postgres
from benchmarks.chart import draw
from benchmarks.processes import Crashed, Run, load, timed

PEERS = Path(__file__).with_name("peers")
PYTHON = data.HOME / "peers" / "bin" / "python"
_REPEAT_BELOW_SECONDS = 20
_WITHOUT_RULES = "no rules"
"""lakegate's plain load of the file that it also loads with rules."""


@dataclass(frozen=True)
class Work:
    title: str
    kind: str
    write: Callable[[Path, bool], object]
    """Writes the data into a folder, with plain text or as people have it."""
    key: str = ""
    plain: bool = False


def _one_file(rows: int) -> Callable[[Path, bool], object]:
    return lambda folder, plain: data.write_large_csv(folder / "orders.csv", rows, plain)


def _nested_file(folder: Path, plain: bool) -> None:
    data.nested(10**6, plain).write_ndjson(folder / "orders.jsonl")


def _merge_files(folder: Path, plain: bool) -> None:
    held = data.orders(2_000_000, plain=plain)
    data.write_csv(held, folder / "held" / "orders_1.csv")
    changed = held.sample(10_000, seed=1).with_columns(pl.col("quantity") + 1)
    data.write_csv(pl.concat([changed, data.orders(10_000, len(held), plain)]), folder / "new" / "orders_2.csv")


def _snapshot_files(folder: Path, plain: bool) -> None:
    held = data.orders(2_000_000, plain=plain)
    data.write_csv(held, folder / "held" / "orders_2024-01.csv")
    changed = held.with_columns(pl.col("quantity") + (pl.col("id") % 100 == 7))
    data.write_csv(changed, folder / "new" / "orders_2024-02.csv")


def _untidy_file(folder: Path, plain: bool) -> None:
    data.write_csv(data.untidy(2_000_000, plain), folder / "orders.csv")


def _wide_file(folder: Path, plain: bool) -> None:
    data.write_csv(data.wide(100_000, 100), folder / "orders.csv")


WORKS = {
    "large": Work("One CSV, 8M rows", "csv", _one_file(8 * 10**6)),
    "plain": Work("The same, with no quotes", "csv", _one_file(8 * 10**6), plain=True),
    "many": Work("2,000 CSVs of 500 rows", "csv", lambda to, plain: data.write_many(to, 2000, 500, plain)),
    "dated": Work("365 date folders, 2M rows", "dated", lambda to, plain: data.write_days(to, 365, 2 * 10**6, plain)),
    "nested": Work("Nested JSON Lines, 1M", "jsonl", _nested_file),
    "sqlite": Work(
        "SQLite, 2M rows", "sqlite", lambda to, plain: data.write_sqlite(to / "orders.db", 2 * 10**6, plain)
    ),
    "postgres": Work("PostgreSQL, 2M rows", "postgres", _one_file(2 * 10**6)),
    "merge": Work("Merge 20,000 keys into 2M", "merge", _merge_files, "id"),
    "merge2": Work("The same, two-column key", "merge", _merge_files, "id,customer"),
    "snapshot": Work("Snapshot of 2M, 1 % changed", "replace", _snapshot_files),
    "snapshot2": Work("The same, with history", "scd2", _snapshot_files),
    "rules": Work("Four rules on 2M rows", "rules", _untidy_file),
    "unpivot": Work("Unpivot to 10M rows", "unpivot", _wide_file),
    "tiny": Work("1,000 rows", "csv", _one_file(1000)),
}


def commands(work: Work, source: Path | str, lake: Path) -> dict[str, list[list[object]]]:
    """For each tool, the commands to run in an empty lake. Only the last is timed."""
    bare, dlt = [PYTHON, PEERS / "bare.py", "plain" if work.plain else "quoted"], [PYTHON, PEERS / "with_dlt.py"]
    held, new = f"{source}/held", f"{source}/new"
    contract = ["install", "-D", PEERS.with_name("contracts") / f"{work.kind}.yaml", lake / "datasets" / "bench.yaml"]
    if work.kind == "rules":
        return {"lakegate": [contract, load(lake, source)], _WITHOUT_RULES: [load(lake, source)]}
    if work.kind == "unpivot":
        return {"lakegate": [contract, load(lake, source)], "dlt": [[*dlt, work.kind, source, lake]]}
    if work.kind == "merge":
        return {
            "lakegate": [
                load(lake, held, "--table", "orders", "--key", work.key),
                load(lake, new, "--table", "orders", "--on-duplicate", "replace"),
            ],
            "pyarrow": [[*bare, "pyarrow", "csv", held, lake], [*bare, "pyarrow", "merge", new, lake, work.key]],
        }
    if work.kind in ("replace", "scd2"):
        return {
            "lakegate": [contract, *(load(lake, export, "--table", "orders") for export in (held, new))],
            "dlt": [[*dlt, work.kind, export, lake] for export in (held, new)],
        }
    tools = {"lakegate": [load(lake, source)], "dlt": [[*dlt, work.kind, source, lake]]}
    if work.kind in ("csv", "dated", "jsonl"):
        tools |= {library: [[*bare, library, work.kind, source, lake]] for library in ("polars", "pyarrow")}
    if work.kind in ("csv", "dated", "jsonl", "postgres"):
        tools["floor"] = [[PYTHON, PEERS / "floor.py", work.kind, source, lake]]
    if work.kind in ("csv", "dated", "postgres"):
        tools["traced floor"] = [[PYTHON, PEERS / "traced_floor.py", work.kind, source, lake]]
    return tools


def _batches(lake: Path) -> Iterator[pl.DataFrame]:
    """The table's rows, from Iceberg or from the DuckDB file in which dlt keeps snapshots."""
    if (lake / "lake.duckdb").exists():
        with duckdb.connect(lake / "lake.duckdb", read_only=True) as sql:
            sql.execute("SET TimeZone = 'UTC'")
            rows = sql.sql("FROM bench.orders")
            rows = rows.filter("_dlt_valid_to IS NULL") if "_dlt_valid_to" in rows.columns else rows
            yield from map(pl.DataFrame, rows.to_arrow_reader())
        return
    newest = max(lake.glob("**/orders/metadata/0*.metadata.json"))
    yield from map(pl.DataFrame, StaticTable.from_metadata(str(newest)).scan().to_arrow_batch_reader())


def content(frames: Iterable[pl.DataFrame]) -> tuple[int, int]:
    """The number of rows, and a digest of every flat column that does not depend on their order."""
    rows = digest = 0
    for frame in frames:
        names = [name for name in (*data.orders(1).columns, "dozens", "sold_on", "sold") if name in frame.columns]
        # The tools differ in whether they type dates, zones, booleans and empty text, not in what those say.
        same = [pl.col(name).cast(pl.String).str.slice(0, 19) for name in ("due", "ordered") if name in names]
        same += [pl.col(name).cast(pl.Int64) for name in ("paid", "id", "quantity") if name in names]
        same += [pl.col("note").fill_null("")] if "note" in names else []
        frame = frame.select(names).with_columns(same)
        rows, digest = rows + len(frame), (digest + int(frame.hash_rows().sum())) % 2**64
    return rows, digest


def race(name: str, work: Work, rounds: int, only: list[str]) -> dict[str, Run | None]:
    """Each tool's median time and highest memory; None for a peer that crashes."""
    folder = name.rstrip("2").replace("plain", "large") + "-plain" * work.plain
    files = data.generated(folder, lambda to: work.write(to, work.plain))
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
                if tool in ("lakegate", _WITHOUT_RULES):
                    raise
                del runs[tool]
                crashed[tool] = None
                continue
            frames = map(data.tidied, _batches(lake)) if tool == _WITHOUT_RULES else _batches(lake)
            contents[tool] = contents.get(tool) or content(frames)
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
    parser.add_argument("--tools", nargs="*", default=[], help="such as lakegate, dlt or floor; default: all")
    parser.add_argument("--plain", action="store_true", help="text without quotes, accents or empty fields throughout")
    options = parser.parse_args()
    install_peers()
    print("| Work | lakegate | dlt | polars | pyarrow | Times dlt | Times bare |\n|---" + "|---:" * 6 + "|")
    seconds, notes = {}, []
    for name in options.works:
        work = replace(WORKS[name], plain=True) if options.plain else WORKS[name]
        runs = race(name, work, options.rounds, options.tools)
        shown = {
            tool: f"{run.seconds:.2f} s, {run.peak_mb:,.0f} MB" if run else "crashes" for tool, run in runs.items()
        }
        runs = {tool: run for tool, run in runs.items() if run}
        times = {tool: runs[tool].seconds for tool in ("lakegate", "dlt") if tool in runs}
        if bare := [runs[tool].seconds for tool in ("polars", "pyarrow") if tool in runs]:
            times["bare"] = min(bare)
        ratios = [
            f"{times[peer] / times['lakegate']:.2f}" if peer in times and "lakegate" in times else ""
            for peer in ("dlt", "bare")
        ]
        cells = [work.title, *(shown.get(tool, "") for tool in ("lakegate", "dlt", "polars", "pyarrow")), *ratios]
        print("| " + " | ".join(cells) + " |", flush=True)
        if {"lakegate", _WITHOUT_RULES} <= runs.keys():
            ratio = runs["lakegate"].seconds / runs[_WITHOUT_RULES].seconds
            notes.append(f"\n{work.title}: {ratio:.2f} times the load without them ({shown[_WITHOUT_RULES]}).")
        for floor in (floor for floor in ("floor", "traced floor") if {"lakegate", floor} <= runs.keys()):
            ratio = runs["lakegate"].seconds / runs[floor].seconds
            notes.append(f"\n{work.title}: {ratio:.2f} times the {floor} ({shown[floor]}).")
        if times:
            seconds[work.title] = times
    print(*notes, sep="\n")
    (data.HOME / "race.json").write_text(json.dumps(seconds, indent=1))
    (data.HOME / "race.svg").write_text(draw(seconds))


if __name__ == "__main__":
    main()
