import json
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from lakegate import LakegateError
from lakegate.onboarding.importing.importer import import_file
from tests.kdb_writer import write_splayed

KDB_SCHEMA = """
tables:
  trade:
    description: One row a trade.
    type: partitioned
    prtnCol: realTime
    blockSize: 10000
    sortColsDisk: [sym]
    columns:
      - {name: realTime, type: timestamp, description: When it happened.}
      - {name: sym, type: symbol, attrDisk: parted}
      - {name: price, type: float}
      - {name: size, type: int}
      - {name: flag, type: byte}
      - {name: levels, type: floats}
"""


def imported(site, config, name="config.json", **settings):
    (path := site.root / name).write_text(config if isinstance(config, str) else json.dumps(config))
    dataset, found = import_file(site.project.workspace, path, None, settings)
    return dataset.save(dataset.contract), "\n".join(found.left_out + found.differences)


def berdl(site, *tables, **more):
    return {"dataset": "Shop", "tenant": "raw", "paths": {"bronze_base": str(site.source)}, "tables": tables} | more


def test_a_berdl_config_loads_as_it_did_there(site):
    site.deliver("o/2024/a.csv", "Order ID;price\n1;1.50\n")
    site.deliver("codes.tsv", "007\tBond\n008\tBill\n")
    site.deliver("events.json", '{"id": 1, "tags": ["a"]}\n')
    site.deliver("feed/1.xml", "<all><item><n>1</n></item><item><n>2</n></item></all>")
    schema = [
        {"column": "Order ID", "type": "BIGINT", "nullable": False, "comment": "It's the key."},
        {"column": "price", "type": "DECIMAL(9,2)", "comment": {"unit": "EUR"}},
    ]
    site.deliver("old.csv", "id\n1\n")
    config = berdl(
        site,
        {"name": "Orders", "bronze_path": "${bronze_base}/o/*/*.csv", "format": "csv", "schema": schema},
        {"name": "codes", "bronze_path": "codes.tsv", "schema": [], "schema_sql": "code STRING, who STRING"},
        {"name": "log", "bronze_path": f"{site.source}/events.json", "schema_sql": "id INT, tags ARRAY<STRING>"},
        {"name": "items", "bronze_path": "feed/", "format": "xml", "mode": "append", "partition_by": "n", "odd": 1},
        {"name": "old", "bronze_path": "old.csv", "enabled": False},
        defaults={"csv": {"header": True, "delimiter": ";", "multiLine": True}, "xml": {"rowTag": "item"}},
    )
    dataset, said = imported(site, config)
    site.project.load("shop")
    assert site.rows() == [(1, Decimal("1.50"))] and site.table("old") is None
    assert site.rows("codes") == [("007", "Bond"), ("008", "Bill")]
    assert (site.rows("log"), sorted(site.rows("items"))) == ([(1, ["a"])], [(1,), (2,)])
    tables = dataset.contract.tables
    assert (tables["orders"].mode, tables["items"].mode, tables["items"].partition_by) == (
        "overwrite",
        "append",
        ("n",),
    )
    assert [c.description for c in tables["orders"].columns.values()] == ["It's the key.", '{"unit": "EUR"}']
    for line in ("old: it is not enabled", "items: odd:", "Orders: mode is overwrite", "null in Order ID now fails"):
        assert line in said


def test_a_config_without_a_tenant_is_private_and_s3a_is_s3(site):
    tables = [
        {"name": n, "bronze_path": f"s3a://lake/in/{n}/{{x,y}}.parquet", "format": "parquet"} for n in ("ab", "ac")
    ]
    dataset, _ = imported(site, {"dataset": "d", "tables": tables})
    assert (dataset.namespace, dataset.contract.source) == ("my.d", "s3://lake/in")
    assert dataset.contract.tables["ab"].files[:2] == ("ab/x.parquet", "ab/y.parquet")


@pytest.mark.slow
def test_a_kdb_schema_takes_a_session_that_lacks_columns(site):
    (site.root / "shop.yaml").write_text(KDB_SCHEMA)
    done = site.run("import", site.root / "shop.yaml")
    assert done.returncode == 0 and all(word in done.stderr for word in ("blockSize", "attrDisk", "realtime_nanos"))
    columns = {
        "realTime": pa.array([1_700_000_000_000_000_007], pa.timestamp("ns")),
        "sym": ["IBM"],
        "price": pa.array([1.5]),
        "size": pa.array([3], pa.int32()),
    }
    write_splayed(site.source / "2023.11.14" / "trade", columns, site.source / "sym")
    site.load()
    assert site.rows("trade") == [(datetime(2023, 11, 14, 22, 13, 20), 7, "IBM", 1.5, 3, None, None)]
    assert site.rows("trade", lineage=True)[0][-1] == date(2023, 11, 14)
    assert list(site.types("trade").values())[3:] == ["double", "int", "int", "list<double>"]
    before = site.state()
    assert site.run("import", site.root / "shop.yaml").returncode == 2 and site.state() == before


TABLE = {"name": "t", "bronze_path": "s3://a/t.csv"}


@pytest.mark.parametrize(
    ("config", "complaint"),
    [
        ("{\n nope", "line 2: not valid JSON"),
        pytest.param("[" * 5000, "nested too deeply", id="deep"),
        ("[]", "has no `tables`"),
        ({"tables": [TABLE]}, "dataset: Field required"),
        ({"dataset": "d", "tables": [{"name": "t"}]}, "tables.0.bronze_path"),
        ({"dataset": "d", "tenant": "marts", "tables": [TABLE]}, "raw data does not land"),
        ({"dataset": "d", "tables": [TABLE | {"mode": "ignore"}]}, "tables.t.mode"),
        ({"dataset": "d", "tables": [TABLE | {"format": "orc"}]}, "use one of"),
        ({"dataset": "d", "tables": [TABLE | {"schema_sql": "a INT); CREATE TABLE x (b INT"}]}, "schema_sql"),
        ({"dataset": "d", "tables": [TABLE | {"bronze_path": "${bronze_base}/t.csv"}]}, "Add paths.bronze_base"),
        ({"dataset": "d", "tables": [TABLE, {"name": "u", "bronze_path": "s3://b/u.csv"}]}, "one source"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(site, config, complaint):
    with pytest.raises(LakegateError, match=complaint):
        imported(site, config)
    assert not list(site.folder.iterdir())


def test_a_map_in_schema_sql_is_loaded(site):
    site.deliver("orders.json", '{"id": 1, "m": {"A+": [1.5], "A-": []}}\n')
    table = {"name": "orders", "bronze_path": "orders.json", "schema_sql": "id INT, m MAP<STRING, ARRAY<DOUBLE>>"}
    imported(site, berdl(site, table))
    site.load()
    assert site.rows() == [(1, [("A+", [1.5]), ("A-", [])])]


def test_an_overwrite_that_the_config_only_implies_asks_before_rows_go(site):
    site.deliver("o/a.csv", "id\n1\n2\n")
    tables = [
        {"name": "orders", "bronze_path": "o/*.csv"},
        {"name": "said", "bronze_path": "s.csv", "mode": "overwrite"},
    ]
    site.deliver("s.csv", "id\n1\n")
    imported(site, berdl(site, *tables, defaults={"csv": {"header": True}}))
    site.load()
    site.deliver("o/b.csv", "id\n3\n")
    site.deliver("s.csv", "id\n7\n")
    site.load()  # no row of orders goes for good, and the other table's config says overwrite
    assert (site.rows(), site.rows("said")) == ([(1,), (2,), (3,)], [(7,)])
    (site.source / "o/a.csv").unlink()
    assert "would lose 2 rows" in str(site.refused())
    site.load(on_changed_file="replace")
    assert site.rows() == [(3,)]
