"""Times `lakegate index` against a plain one-process lxml loop on a generated corpus of House filings.

    python benchmarks/index_figures.py [--files 100000] [--rounds 1] [--folder DIR]

Both run as whole processes, in turn, with the example profile's mapper, and must give the same rows. The plain loop
inserts Arrow batches and makes the same keys and indexes; it hashes nothing and keeps no checkpoints.
"""

import argparse
import hashlib
import json
import os
import random
import runpy
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

PROFILE = Path(__file__).resolve().parents[1] / "examples" / "lobbying" / "profile.py"
BATCH_FILES = 5_000
WORDS = "energy water budget tariff rural health safety transit spectrum grant credit reform act program".split()  # noqa: SIM905
BLANK_FIELDS = [f"{kind}{part}" for kind in ("principal_", "contact") for part in ("City", "State", "Zip", "Country")]


def element(tag, text=""):
    return f"<{tag}>{text or chr(10) + '  '}</{tag}>\n"


def filing(dice):
    """Like the real ones: about 6 kB, much of it empty placeholders."""

    def words(count):
        return " ".join(dice.choices(WORDS, k=count))

    def lobbyist(named):
        cells = {
            "lobbyistFirstName": named and f"First{dice.randrange(900)}",
            "lobbyistLastName": named and f"Last{dice.randrange(9000)}",
            "lobbyistSuffix": "",
            "coveredPosition": named and dice.random() < 0.3 and words(5),
            "lobbyistNew": dice.choice("NNNY"),
        }
        return element("lobbyist", "".join(element(*cell) for cell in cells.items()))

    def activity():
        named = dice.randint(1, 6)
        return element(
            "ali_info",
            element("issueAreaCode", dice.choice(("BUD", "ENG", "HCR", "TAX", "TRA")))
            + element("specific_issues", element("description", words(dice.randint(5, 40))))
            + element("federal_agencies", "U.S. SENATE, U.S. HOUSE OF REPRESENTATIVES")
            + element("lobbyists", "".join(lobbyist(place < named) for place in range(9))),
        )

    cells = {
        "organizationName": f"Firm {dice.randrange(5000)}",
        "zip": f"{dice.randrange(100000):05}",
        **dict.fromkeys(BLANK_FIELDS, ""),
        "clientName": f"Client {dice.randrange(20000)}",
        "senateID": f"{dice.randrange(1, 400000)}-{dice.randrange(1, 300)}",
        "houseID": str(dice.randrange(3 * 10**8, 5 * 10**8)),
        "reportYear": "2024",
        "reportType": f"Q{dice.randint(1, 4)}",
        "income": dice.choice(("", f"{dice.randrange(1, 90) * 10000}.00")),
        "expenses": "",
        "signedDate": f"{dice.randint(1, 12)}/{dice.randint(1, 28)}/2024 {dice.randint(1, 12)}:05:09 PM",
        "alis": "".join(activity() for _ in range(dice.randint(1, 4))),
    }
    body = "".join(element(*cell) for cell in cells.items())
    return '<?xml version="1.0" encoding="utf-8"?>\n' + element("LOBBYINGDISCLOSURE2", body)


def generate(root, files):
    dice = random.Random(6)
    for number in range(files):
        folder = root / "house" / f"2024_Q{number * 4 // files + 1}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{300_000_000 + number}.xml").write_text(filing(dice))


def plain_loop(root, database):
    """Prints the seconds that went to each of its steps."""
    import duckdb
    import pyarrow as pa
    from lxml import etree

    profile, sql = runpy.run_path(str(PROFILE)), duckdb.connect(database)
    for table, declared in profile["TABLES"].items():
        sql.execute(f"CREATE TABLE {table} ({', '.join(map(' '.join, declared['columns'].items()))})")
    paths, spent = sorted(Path(root).glob("house/*/*.xml")), defaultdict(float)
    for start in range(0, len(paths), BATCH_FILES):
        waiting = defaultdict(list)
        for path in paths[start : start + BATCH_FILES]:
            began = time.perf_counter()
            tree = etree.parse(str(path))
            parsed = time.perf_counter()
            for table, rows in profile["map_house_filing"](tree.getroot(), path).items():
                waiting[table] += rows
            spent["parse"] += parsed - began
            spent["mapper"] += time.perf_counter() - parsed
        for table, rows in waiting.items():
            keyed = any("PRIMARY KEY" in kind for kind in profile["TABLES"][table]["columns"].values())
            sql.register("batch", pa.Table.from_pylist(rows))
            sql.execute(f"INSERT {'OR IGNORE' * keyed} INTO {table} BY NAME FROM batch")
    for table, columns in profile["INDEXES"]:
        sql.execute(f"CREATE INDEX idx_{table}_{'_'.join(columns)} ON {table} ({', '.join(columns)})")
    sql.close()
    print(json.dumps(spent))


class Run(NamedTuple):
    seconds: float
    cpu: float
    memory: int
    output: str

    def __str__(self):
        return f"{self.seconds:7.2f} s   {self.cpu:7.2f} s of CPU   {self.memory / 1e6:5.0f} MB"


def measure(command):
    """Memory is the peak of the resident sizes of the process and all its children, added up."""
    import psutil

    before, began, peak = os.times(), time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=errors)
        while process.poll() is None:
            with suppress(psutil.Error):
                parent = psutil.Process(process.pid)
                peak = max(peak, sum(each.memory_info().rss for each in (parent, *parent.children(recursive=True))))
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.1)
        seconds, after = time.perf_counter() - began, os.times()
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            sys.exit(errors.read())
        return Run(seconds, sum(after[2:4]) - sum(before[2:4]), peak, output.read())


def compare(ours, theirs):
    import duckdb

    sql, total = duckdb.connect(), 0
    sql.execute(f"ATTACH '{ours}' AS ours (READ_ONLY); ATTACH '{theirs}' AS theirs (READ_ONLY)")
    for table, declared in runpy.run_path(str(PROFILE))["TABLES"].items():
        one, other = (f"SELECT {', '.join(declared['columns'])} FROM {side}.{table}" for side in ("ours", "theirs"))
        if sql.sql(f"({one} EXCEPT ALL {other}) UNION ALL ({other} EXCEPT ALL {one}) LIMIT 1").fetchall():
            sys.exit(f"The rows of {table} differ.")
        total += sql.sql(f"SELECT count(*) FROM ({one})").fetchall()[0][0]
    sql.close()
    return total


def digest(path):
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def figures(folder, files, rounds):
    root, ours, theirs = folder / "corpus", folder / "lakegate.duckdb", folder / "plain.duckdb"
    generate(root, files)
    size = sum(path.stat().st_size for path in root.rglob("*.xml"))
    cores = len(os.sched_getaffinity(0))
    print(f"{files:,} XML files, {size / 1e6:,.0f} MB, {cores} cores")
    index = [sys.executable, "-m", "lakegate", "index", "--profile", PROFILE, "--data-root", root, "--db", ours]
    index += ["--source", "house", "--json"]
    plain_runs, our_runs = [], []
    for _ in range(rounds):
        ours.unlink(missing_ok=True)
        theirs.unlink(missing_ok=True)
        plain_runs.append(measure([sys.executable, __file__, "--plain", root, theirs]))
        our_runs.append(measure(index))
        print(f"plain loop      {plain_runs[-1]}\nlakegate index  {our_runs[-1]}")
    plain, indexed = min(plain_runs), min(our_runs)
    ratio = plain.seconds / indexed.seconds
    print(f"{compare(ours, theirs):,} rows, equal in both; lakegate is {ratio:.2f} times as fast")
    spent = json.loads(plain.output)
    floor = (spent["parse"] + spent["mapper"]) / cores
    print(
        f"The plain loop spends {spent['parse']:.1f} s parsing and {spent['mapper']:.1f} s in the mapper. That alone, "
        f"shared by {cores} cores, is {floor:.1f} s: a ratio of {plain.seconds / floor:.2f}. "
        f"lakegate keeps {indexed.cpu / indexed.seconds:.2f} cores busy."
    )

    before = digest(ours)
    print(f"re-run          {measure(index)}   the file is {'unchanged' if digest(ours) == before else 'CHANGED'}")
    min(root.rglob("*.xml")).write_text(filing(random.Random(7)))
    changed = measure(index)
    tables = json.loads(changed.output)["tables"]
    written, replaced = (sum(table[name] for table in tables) for name in ("rows_written", "rows_replaced"))
    print(f"one file changed{changed}   {replaced} rows out, {written} in")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--files", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=1, help="of both, in turn; the best of each is compared")
    parser.add_argument("--folder", help="where the temporary corpus goes")
    parser.add_argument("--plain", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.plain:
        plain_loop(*options.plain)
        return
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        figures(Path(folder), options.files, options.rounds)


if __name__ == "__main__":
    main()
