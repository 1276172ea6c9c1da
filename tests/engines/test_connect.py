"""What `lakegate connect` prints is run in each engine that installs here. test_spark.py does so for Spark."""

import os
import re
import subprocess
import sys
from contextlib import ExitStack
from urllib.parse import urlsplit

import pyarrow as pa
import pytest

from lakegate.upkeep.connect.engines import ENGINES, snippet
from tests.export.awkward import TEXTS, parquet
from tests.servers import RestServer, on_services, service

_DUCKDB = """
import os, sys, duckdb, duckdb_extension_avro, duckdb_extension_httpfs, duckdb_extension_iceberg
from pathlib import Path
sql = duckdb.connect(config={"autoinstall_known_extensions": False, "custom_extension_repository": "none-here"})
for package in (duckdb_extension_avro, duckdb_extension_httpfs, duckdb_extension_iceberg):
    sql.install_extension(str(next(Path(package.__file__).parent.rglob("*.duckdb_extension"))))
script = sys.stdin.read()
for name, value in os.environ.items():  # only DuckDB's shell has getenv
    script = script.replace(f"getenv('{name}')", f"'{value}'")
print(sql.sql(script) or sql.sql("FROM raw.shop.orders"))
"""
_DBT = """
import sys, duckdb
from pathlib import Path
from dbt.cli.main import dbtRunner
profile, sources = sys.stdin.read().split("\\n---\\n")
Path("models").mkdir()
files = {"profiles.yml": profile, "models/sources.yml": sources, "dbt_project.yml": "name: mine\\nprofile: lakegate"}
files["models/items.sql"] = "{{ config(materialized='table') }} select item from {{ source('shop', 'orders') }}"
for name, text in files.items():
    Path(name).write_text(text)
assert dbtRunner().invoke(["build", "--no-send-anonymous-usage-stats", "--no-version-check"]).success
print(duckdb.connect("dbt.duckdb").sql("FROM items"))
"""
_CLICKHOUSE = "import os, sys, chdb; print(chdb.query(sys.stdin.read(), 'CSV', params=dict(os.environ)))"


def deliver_and_merge(site):
    site.configure(delete_files="always")
    site.deliver("orders/1.csv", "id,item\n1,stale\n2,kept\n")
    site.load(key="id")
    site.deliver("orders/2.csv", "id,item\n1,merged\n")
    site.load(on_duplicate="replace")


@pytest.mark.services
@pytest.mark.parametrize("place", ["disk", "postgres", "rest"])
def test_each_snippet_runs_and_shows_the_tables_rows(site, place):
    commands = {
        "pyiceberg": [sys.executable, "-"],
        "polars": [sys.executable, "-"],
        "pandas": [sys.executable, "-"],
        "r": ["Rscript", "-"],
        "dbt": [f"{service('LAKEGATE_TEST_ENGINES')}/dbt/bin/python", "-c", _DBT],
        "duckdb": [f"{service('LAKEGATE_TEST_ENGINES')}/duckdb/bin/python", "-c", _DUCKDB],
        "clickhouse": [sys.executable, "-c", _CLICKHOUSE],
    }
    with ExitStack() as stack:
        if place != "disk":
            stack.enter_context(on_services(site)) if place == "postgres" else RestServer.new().host(site)
        deliver_and_merge(site)
        workspace = site.project.workspace
        variables = {name: value for name, value in workspace.environment.items() if name not in os.environ}
        variables |= {"PGPASSWORD": urlsplit(workspace.catalog.uri).password or "", "AWS_EC2_METADATA_DISABLED": "true"}
        variables |= {"HOME": str(site.root), "PATH": os.environ["PATH"]}
        for engine, command in commands.items():
            text = snippet(workspace, engine)
            done = subprocess.run(command, input=text, env=variables, cwd=site.root, capture_output=True, text=True)
            shown = [word for word in ("stale", "kept", "merged") if word in done.stdout]
            assert shown == ["kept", "merged"], f"{text}\n{done.stdout[-2000:]}{done.stderr[-2000:]}"


_QUERIES = (
    "SELECT count(*) FROM {}",
    "SELECT sum(id * version) FROM {}",
    "SELECT sum(id * version) FROM {} WHERE id BETWEEN 140000 AND 150000",
    "SELECT count(*) FROM {} WHERE region = 'r1' AND version = 1",
    "SELECT count(*) FROM (SELECT id FROM {} LIMIT 199999) AS first",
)


@pytest.mark.services
@pytest.mark.parametrize("partition_by", [None, "region"])
def test_engines_count_and_filter_around_delete_files(site, partition_by, monkeypatch):
    monkeypatch.setattr("lakegate.lake.writer._ROW_GROUP_BYTES", 1)
    monkeypatch.setattr("lakegate.load.workers._LEAST_TASK_BYTES", 2**30)
    site.configure(delete_files="always")
    versions = {}
    for version, ids in enumerate([range(200_000), range(0, 200_000, 7), range(100_000, 200_000, 5)], 1):
        lines = (f"{n},{version},r{n % 2},{'padding' * 20}\n" for n in ids)
        site.deliver(f"orders/{version}.csv", "id,version,region,text\n" + "".join(lines))
        site.load(key="id", on_duplicate="replace", partition_by=partition_by)
        versions |= dict.fromkeys(ids, version)
    assert any(len(offsets) > 1 for offsets in site.table().inspect.data_files()["split_offsets"].to_pylist())
    sums = [sum(n * versions[n] for n in ids) for ids in (versions, range(140_000, 150_001))]
    expected = [200_000, *sums, sum(n % 2 and version == 1 for n, version in versions.items()), 199_999]

    def answer(command, text):
        done = subprocess.run(command, input=text, cwd=site.root, capture_output=True, text=True, check=True)
        return int(re.findall(r"\b\d+\b", done.stdout)[-1])

    folder, duck = (
        site.table().location().removeprefix("file://"),
        service("LAKEGATE_TEST_ENGINES") + "/duckdb/bin/python",
    )
    scanned, local = f"iceberg_scan('{folder}')", f"icebergLocal('{folder}', SETTINGS iceberg_use_version_hint = 1)"
    engines = {
        "lakegate": lambda query: site.project.sql(query.format("orders")).item(),
        "duckdb": lambda query: answer([duck, "-c", _DUCKDB], f"LOAD iceberg; {query.format(scanned)}"),
        "clickhouse": lambda query: answer([sys.executable, "-c", _CLICKHOUSE], query.format(local)),
    }
    for name, ask in engines.items():
        assert list(map(ask, _QUERIES)) == expected, name
    filtered = site.table().scan("id >= 140000 and id <= 150000").to_arrow()
    assert filtered["id"].to_numpy() @ filtered["version"].to_numpy() == expected[2]


@pytest.mark.services
def test_r_changes_no_value(site):
    service("LAKEGATE_TEST_ENGINES")
    site.deliver("orders.csv", "zip,big,qty,day,note\n00501,1234567890123456789,2,2024-02-29,NA\n01000,1,,,Zoë\n")
    site.load()
    show = 'frame <- read_lake("raw.shop.orders"); cat("\\n", sapply(frame, class), sapply(frame, format), sep = "|")'
    script = snippet(site.project.workspace, "r") + show
    done = subprocess.run(["Rscript", "-"], input=script, capture_output=True, text=True, check=True)
    cells = [cell.strip() for cell in done.stdout.splitlines()[-1].split("|")[1:]]
    assert cells[:5] == ["character", "character", "numeric", "Date", "character"]
    assert cells[5:13] == ["00501", "01000", "1234567890123456789", "1", "2", "NA", "2024-02-29", "NA"]


def test_no_snippet_shows_a_secret(site, moto):
    moto.host(site)
    deliver_and_merge(site)
    for engine in ENGINES:
        text = snippet(site.project.workspace, engine)
        assert "MINIO_SECRET_KEY" in text or engine == "r"  # which leaves the store to lakegate
        assert moto.secret_key not in text and moto.access_key not in text


@pytest.mark.services
def test_a_secret_that_is_written_in_the_settings_becomes_a_variable(site):
    server = RestServer.new()
    credential = f"{server.s3.access_key}:{server.s3.secret_key}"
    server.host(site).configure(catalog={**server.settings, "credential": credential})
    deliver_and_merge(site)
    assert "oauth2.credential=${ENV:CATALOG_CREDENTIAL}\n" in snippet(site.project.workspace, "trino")
    assert not any(server.s3.secret_key in snippet(site.project.workspace, engine) for engine in ENGINES)


@pytest.mark.slow
def test_the_command_prints_only_the_snippet_and_names_the_engines(site):
    deliver_and_merge(site)
    assert site.run("connect", "DuckDB").stdout == snippet(site.project.workspace, "duckdb")
    wrong = site.run("connect", "flink")
    assert (wrong.returncode, "clickhouse, trino" in wrong.stderr) == (2, True)


@pytest.mark.services
def test_r_keeps_each_text(site):
    service("LAKEGATE_TEST_ENGINES")
    texts = [*TEXTS, 'a,",b', '"', None]
    site.deliver("orders.parquet", parquet(pa.table({"id": range(len(texts)), "text": texts})))
    site.load()
    show = """
    texts <- read_lake("raw.shop.orders")$text
    cat("\\n", ifelse(is.na(texts), "null", sapply(texts, function(x) paste(charToRaw(x), collapse = ""))), sep = "|")
    """
    script = snippet(site.project.workspace, "r") + show
    done = subprocess.run(["Rscript", "-"], input=script, capture_output=True, text=True, check=True)
    assert done.stdout.splitlines()[-1].split("|")[1:] == ["null" if x is None else x.encode().hex() for x in texts]
