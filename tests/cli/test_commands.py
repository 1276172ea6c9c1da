import bz2
import gzip
import json
import resource
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest


@pytest.mark.slow
def test_load_shows_plan_and_summary_and_sql_answers_in_three_forms(site):
    site.deliver("orders.csv", 'id,note,big\n1,"[bold]a, b",89014103211118510721\n2,,1\n')
    done = site.run("load", site.source, "--dataset", "shop", "--yes")
    assert done.returncode == 0
    assert "id long, note string, big decimal(38,0)" in done.stderr
    assert "Loaded 2 rows into raw.shop" in done.stdout
    assert "The contract is datasets/shop.yaml" in done.stdout

    query = "SELECT id, note, big FROM raw.shop.orders ORDER BY id"
    assert "[bold]a, b   89014103211118510721" in site.run("sql", query).stdout
    assert site.run("sql", query, "--csv").stdout == '"id","note","big"\n1,"[bold]a, b",89014103211118510721\n2,,1\n'
    assert json.loads(site.run("sql", query, "--json").stdout) == [
        {"id": 1, "note": "[bold]a, b", "big": 89014103211118510721},
        {"id": 2, "note": None, "big": 1},
    ]
    assert [(t["identifier"], t["rows"]) for t in json.loads(site.run("tables", "--json").stdout)] == [
        ("raw.shop.orders", 2)
    ]


@pytest.mark.slow
def test_the_json_report_and_the_rejects(site):
    site.deliver("orders.csv", "id,a\n1,x\n2,x\n3,x,extra\n4,x\n")
    report = json.loads(site.run("load", site.source, "--dataset", "shop", "--json").stdout)
    assert report.keys() >= {"success", "started_at", "ended_at", "duration_sec", "errors"}
    table = report["tables"][0]
    assert [table[f"rows_{name}"] for name in ("read", "written", "rejected", "duplicate", "replaced")] == [
        4,
        3,
        1,
        0,
        0,
    ]
    assert table["metadata_location"] == site.table().metadata_location
    (row,) = json.loads(site.run("rejects", "--json").stdout)
    assert (row["file"], row["line"], row["raw"]) == ("orders.csv", 4, "3,x,extra")
    assert json.loads(site.run("load", "shop", "--reload", "--json").stdout)["tables"][0]["rows_replaced"] == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("files", "arguments", "code", "shown"),
    [
        ({}, ["nowhere"], 2, "no such file or folder"),
        ({}, ["{source}"], 1, "has no data files"),
        ({}, [], 2, "no datasets yet"),
        ({"a.parquet": "id\n1\n"}, ["{source}"], 1, "a.parquet"),
        ({"a.csv": b"PAR1\x00\x01\x02" * 9}, ["{source}"], 1, "a.csv"),
        ({"a.csv.gz": gzip.compress(b"id,a\n" + b"1,2\n" * 999)[:-9]}, ["{source}"], 1, "not a whole"),
        ({"a.csv": "id,b\n1,2\n"}, ["{source}", "--key", "nope"], 2, "Its columns are id, b"),
        ({"a.csv": "id,b\n1,2\n"}, ["{source}", "--tenant", "marts"], 2, "raw data does not land"),
        ({"a.csv": "id,b\n1,2\n"}, ["{source}", "--mode", "merge"], 2, "'append', 'overwrite' or 'snapshot'"),
        ({"a.csv": "id,b\n1,2\n"}, ["{source}", "--date", "31.1."], 2, "2024-01-31"),
    ],
)
def test_bad_input_gets_one_message_and_a_report(site, files, arguments, code, shown):
    for name, content in files.items():
        site.deliver(name, content)
    done = site.run("load", *(argument.format(source=site.source) for argument in arguments), "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["success"], len(report["errors"])) == (code, False, 1)
    assert shown in done.stderr
    assert site.state() == ({}, False)


def test_json_loses_no_value_that_it_has_no_type_for(site):
    done = site.run("sql", "SELECT ['nan'::DOUBLE] AS x, INTERVAL 1 DAY AS x", "--json")
    assert json.loads(done.stdout) == [{"x": ["nan"], "x_2": "1 day"}]


def test_a_wrong_query_names_the_mistake(site):
    done = site.run("sql", "SELECT * FROM nothing")
    assert done.returncode == 1
    assert "lakegate tables" in done.stderr


def test_help_imports_nothing_heavy():
    code = "import sys, lakegate.cli.main; print(*{'pyarrow', 'pydantic', 'dagster', 'polars'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"


@pytest.mark.slow
def test_pandas_is_imported_only_for_those_who_ask_for_it(site):
    """Only the slow tests have it installed."""
    site.deliver("orders/1.csv", "id,item\n1,a\n1,b\n")
    code = """if True:
        import sys, duckdb, pyarrow
        from lakegate.cli.main import main
        try:
            main()
        except SystemExit as ended:
            print(ended.code, "pandas" in sys.modules)
        print(pyarrow.table({"n": [1]}).to_pandas().n[0], duckdb.sql("SELECT 2 AS n").df().n[0])
    """
    arguments = site.command("load", site.source, "--key", "id", "--on-duplicate", "replace", "--yes")[3:]
    done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)
    assert done.stdout.splitlines()[-2:] == ["0 False", "1 2"], done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "imported"), [(["inspect"], "0"), (["load", "--dry-run"], "0"), (["load", "--yes"], "0 sqlalchemy")]
)
def test_a_first_look_at_a_database_imports_only_what_it_uses(site, command, imported):
    with closing(sqlite3.connect(site.deliver("orders.db", b""))) as database:
        database.executescript("CREATE TABLE orders (id INTEGER, item TEXT); INSERT INTO orders VALUES (1, 'a')")
    code = """if True:
        import sys
        from lakegate.cli.main import main
        try:
            main()
        except SystemExit as ended:
            print(ended.code, *sorted({"polars", "sqlalchemy"} & set(sys.modules)))
        import polars
        print(polars.Series([1, 2]).sum())
    """
    done = subprocess.run(
        [sys.executable, "-c", code, *site.command(*command, site.source)[3:]], capture_output=True, text=True
    )
    assert done.stdout.splitlines()[-2:] == [imported, "3"], done.stderr


def _bomb(path):
    path.write_bytes(bz2.compress(b"1" * 2**24) * 4096)


@pytest.mark.parametrize(
    ("name", "write", "shown"),
    [
        ("a.csv.bz2", _bomb, "unpacks to more than"),
        ("a.csv", lambda path: path.write_bytes(b"id,note\n1," + b"x" * (140 * 2**20)), "128"),
        ("a.csv", lambda path: path.write_text("\n".join([",".join(f"c{n}" for n in range(30_000))] * 2)), "20,000"),
        ("a.json", lambda path: path.write_text('{"a":' * 100_000 + "1" + "}" * 100_000), "40"),
    ],
    ids=["expansion", "record", "columns", "nesting"],
)
@pytest.mark.slow
def test_input_past_a_limit_is_refused_within_caps_on_memory_and_processor_time(site, name, write, shown):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (3 * 2**30, 3 * 2**30))
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))

    write(site.source / name)
    done = site.run("load", site.source, "--dataset", "shop", preexec_fn=cap)
    assert done.returncode == 1
    assert name in done.stderr
    assert shown in done.stderr


@pytest.mark.slow
def test_a_receipt_with_the_name_of_an_exports_is_compared_with_the_lake(site):
    site.deliver("orders.csv", "id\n1\n")
    site.load()
    site.run("manifest", "shop", "--output", site.root / "receipt.json", check=True)
    assert "raw.shop is as recorded" in site.run("verify", "--manifest", site.root / "receipt.json").stdout
