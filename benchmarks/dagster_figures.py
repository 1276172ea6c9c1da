"""What Dagster costs: a year's backfill, 500 tables' definitions, a sensor's tick, and a load against the shell's.

    python -m benchmarks.dagster_figures [--days 365] [--tables 500] [--files 10000] [--rows 2000000]

Commands are timed whole, with Python's start, on the SQLite instance that `lakegate dev` uses.
"""

import argparse
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path
from statistics import median

import dagster as dg

from ingest_assets import build_definitions
from lakegate import Project
from lakegate.automation import settling
from lakegate.automation.serving.dagster_process import dagster_folder

DEFINITIONS = Path(__file__).parents[1] / "definitions.py"
COLUMNS = "columns: {id: long, region: string, amount: double}"
FIRST_DAY = date(2023, 1, 1)


def write_rows(path: Path, count: int, seed: int) -> None:
    chance = random.Random(seed)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        file.write("id,region,amount\n")
        file.writelines(f"{seed * count + n},r{chance.randrange(9)},{chance.random():.4f}\n" for n in range(count))


def write_contract(project: Path, name: str, tables: dict[str, str], frequency: str = "on-demand") -> None:
    lines = [f"  {table}: {{{settings}}}\n" for table, settings in tables.items()]
    (project / "datasets").mkdir(parents=True, exist_ok=True)
    (project / "datasets" / f"{name}.yaml").write_text(f"source: in\nfrequency: {frequency}\ntables:\n{''.join(lines)}")


def timed(project: Path, *arguments: str) -> float:
    environment = {**os.environ, "LAKEGATE_PROJECT": str(project), "DAGSTER_HOME": str(dagster_folder(project))}
    started = time.perf_counter()
    done = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr[-3000:])
    return time.perf_counter() - started


def materialize(project: Path, *options: str) -> float:
    command = ("-m", "dagster", "asset", "materialize", "-f", str(DEFINITIONS), "--select", "raw/shop/orders")
    return timed(project, *command, *options)


def check_rows(project: Path, expected: int) -> None:
    if (found := Project(project).sql("SELECT count(*) FROM raw.shop.orders").item()) != expected:
        sys.exit(f"{project} has {found} rows, not {expected}.")


def backfill(project: Path, days: int) -> None:
    for day in range(days):
        write_rows(project / "in" / f"orders_{FIRST_DAY + timedelta(day)}.csv", 1000, day)
    write_contract(project, "shop", {"orders": f"partition_by: [_source_date], {COLUMNS}"})
    seconds = materialize(project, "--partition-range", f"{FIRST_DAY}...{FIRST_DAY + timedelta(days - 1)}")
    check_rows(project, days * 1000)
    print(f"A backfill of {days} days, 1,000 rows each: {seconds:.1f} s")


def definitions(project: Path, tables: int, a_dataset: int) -> None:
    for first in range(0, tables, a_dataset):
        numbers = range(first, min(first + a_dataset, tables))
        write_contract(project, f"set_{first}", {f"table_{number}": COLUMNS for number in numbers}, "daily")
    load = f"import runpy; runpy.run_path({str(DEFINITIONS)!r})['defs'].get_repository_def().load_all_definitions()"
    print(f"Definitions of {tables} tables, {a_dataset} a dataset: {timed(project, '-c', load):.1f} s")


def sensor_tick(project: Path, files: int) -> None:
    for number in range(files):
        write_rows(project / "in" / "orders" / f"part_{number}.csv", 3, number)
    write_contract(project, "shop", {"orders": COLUMNS}, "on-arrival")
    Project(project).load("shop")
    time.sleep(settling.QUIET_SECONDS)
    defs, seconds = build_definitions(project), []
    with dg.instance_for_test() as instance:
        for _ in range(2):
            started = time.perf_counter()
            with dg.build_sensor_context(instance, resources=defs.resources) as context:
                tick = defs.resolve_sensor_def("shop_source").evaluate_tick(context)
            seconds.append(time.perf_counter() - started)
            if tick.run_requests:
                sys.exit("The sensor asked for a run, though nothing is new.")
    print(f"A tick over {files:,} unchanged files: {seconds[1]:.2f} s (the first, which hashes: {seconds[0]:.2f} s)")


def against_the_shell(work: Path, rows: int) -> None:
    for door in ("shell", "dagster"):
        write_rows(work / door / "in" / "orders.csv", rows, 0)
        write_contract(work / door, "shop", {"orders": COLUMNS})
    rounds = []
    for _ in range(5):
        rounds.append((timed(work / "shell", "-m", "lakegate", "load", "shop", "--yes"), materialize(work / "dagster")))
        for door in ("shell", "dagster"):
            check_rows(work / door, rows)
            shutil.rmtree(work / door / "lake")
    shell, dagster = map(median, zip(*rounds, strict=True))
    print(f"A load of {rows:,} rows: {shell:.1f} s from the shell, {dagster:.1f} s through Dagster")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("days", 365), ("tables", 500), ("files", 10_000), ("rows", 2_000_000)):
        parser.add_argument(f"--{name}", type=int, default=default)
    sizes = parser.parse_args()
    os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        backfill(work / "backfill", sizes.days)
        definitions(work / "many", sizes.tables, 10)
        definitions(work / "one", sizes.tables, sizes.tables)
        sensor_tick(work / "sensor", sizes.files)
        against_the_shell(work, sizes.rows)


if __name__ == "__main__":
    main()
