"""What faulty files cost a load with --each-file: 2,000 senders' files, with none and with 100 of them at fault.

python -m benchmarks.senders [--files 2000] [--rows 500] [--format csv|xlsx] [--no-scope] [--keep FOLDER]
"""

import argparse
import csv
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import xlsxwriter

from lakegate import Project

CONTRACT = """source: ../in
tables:
  results:
    files: ["{office}.*"]
    scope: SCOPE
    key: [office, ward]
    gates: [{check: allowed, column: party, values: [red, blue]}, {check: range, column: votes, min: 0}]
"""
HEADER = ["ward", "day", "party", "votes", "share"]
SLIPS = ("value", "number", "column", "repeat", "damage")


def write_file(path: Path, rows: int, slip: str | None) -> None:
    chance = random.Random(path.name)
    grid = [list(HEADER)] + [
        [f"w{ward}", f"2024-05-{ward % 28 + 1:02}", chance.choice(["red", "blue"]), chance.randrange(999), ward / 8]
        for ward in range(rows)
    ]
    changes = {"value": (1, 2, "green"), "number": (2, 3, "lots"), "column": (0, 4, "part"), "repeat": (2, 0, "w0")}
    if slip in changes:
        row, column, grid[row][column] = changes[slip]
    if slip == "damage":
        path.write_bytes(b"%PDF-1.7\n\x00\xff\xfe\x00\x00" * 50)
    elif path.suffix == ".csv":
        with path.open("w", newline="") as file:
            csv.writer(file).writerows(grid)
    else:
        with xlsxwriter.Workbook(path) as book:
            sheet = book.add_worksheet()
            for number, cells in enumerate(grid):
                sheet.write_row(number, 0, cells)


def load(project: Path) -> float:
    started = time.perf_counter()
    command = [sys.executable, "-m", "lakegate", "--project", project, "load", "votes", "--each-file", "--yes"]
    subprocess.run(command, capture_output=True, check=False)
    return time.perf_counter() - started


def measure(folder: Path, options: argparse.Namespace, faulty: int) -> float:
    """The table has had one good file, from which its types were guessed."""
    first, project, source = folder / "first", folder / "project", folder / "in"
    (first / "datasets").mkdir(parents=True)
    (first / "datasets/votes.yaml").write_text(CONTRACT.replace("SCOPE", "[]" if options.no_scope else "[office]"))
    source.mkdir()
    write_file(source / f"first.{options.format}", options.rows, None)
    load(first)
    slips = dict(zip(random.Random(1).sample(range(options.files), faulty), SLIPS * faulty, strict=False))
    for number in range(options.files):
        write_file(source / f"office{number}.{options.format}", options.rows, slips.get(number))
    times = []
    for _ in range(3):
        shutil.rmtree(project, ignore_errors=True)
        times.append(load(shutil.copytree(first, project)))
    loaded = Project(project)
    assert len(loaded.waiting()) == faulty and loaded.tables()[0].rows == (options.files + 1 - faulty) * options.rows
    return median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=2000)
    parser.add_argument("--rows", type=int, default=500)
    parser.add_argument("--format", choices=["csv", "xlsx"], default="csv")
    parser.add_argument("--no-scope", action="store_true")
    parser.add_argument("--keep", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.keep or Path(temporary)
        good, mixed = (measure(folder / str(faulty), options, faulty) for faulty in (0, options.files // 20))
    print(f"All good: {good:.2f} s. One in twenty at fault: {mixed:.2f} s, which is {mixed / good:.2f} times as long.")


if __name__ == "__main__":
    main()
