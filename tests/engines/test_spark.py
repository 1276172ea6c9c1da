"""Spark 3.5 with Iceberg's Java runtime reads what lakegate writes, and writes beside it."""

import shutil
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from urllib.parse import urlsplit

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

from lakegate.lake import writer
from lakegate.upkeep.doctor import check_up
from lakegate.upkeep.maintain import maintain
from tests.servers import new_database
from tests.site import Site

pytestmark = [pytest.mark.services, pytest.mark.xdist_group("spark")]
ORDERS = "raw.shop.orders"
MODES = ["copy-on-write", "merge-on-read"]


def agreed(spark, site, where="true", columns="*"):
    """The rows that Spark and `lakegate sql` both give."""
    query = f"SELECT {columns} FROM {ORDERS} WHERE {where} ORDER BY id"
    ours = site.project.sql(query)
    assert_frame_equal(pl.DataFrame(spark.query(query)), ours)
    return ours.rows()


def pairs(spark, site):
    rows = agreed(spark, site, columns="id, item")
    assert site.project.tables()[0].rows == len(rows)
    return dict(rows)


def upkeep(site, days=0):
    return maintain(site.project.workspace, now=datetime.now(UTC) + timedelta(days)).tables[0]


def deliver_every_type(site, name, ids, **changed):
    values = {
        "flag": pa.array([True]),
        "small": pa.array([-7], pa.int32()),
        "ratio": pa.array([1.5], pa.float32()),
        "wave": pa.array([float("nan")]),
        "price": pa.array([Decimal("1234567.89")], pa.decimal128(9, 2)),
        "vast": pa.array([Decimal("9" * 30 + ".5")], pa.decimal128(38, 1)),
        "day": pa.array([date(1500, 2, 28)]),
        "clock": pa.array([time(9, 30, 0, 1)]),
        "local": pa.array([datetime(1969, 12, 31, 23, 59, 59, 1)]),
        "moment": pa.array([datetime(2024, 3, 10, 7, 30, tzinfo=UTC)]),
        "word": pa.array(["Ünï 😀 " * 9]),
        "raw": pa.array([b"\xff\x00"]),
        "flags": pa.array([[True, None, False]]),
        "home": pa.array([{"town": "Ely", "open": False, "since": time(8)}]),
        "lookup": pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int64())),
    } | changed
    picks = pa.array([0 if number % 2 else None for number in ids], pa.int32())  # even ids have only nulls
    pq.write_table(pa.table({"id": ids, **{k: v.take(picks) for k, v in values.items()}}), site.deliver(name, b""))


@pytest.mark.parametrize("partition_by", [None, "small,month(moment)"])
def test_spark_reads_every_type_after_each_kind_of_write(spark, site, partition_by):
    site.configure(delete_files="always")

    def ids():
        assert len(agreed(spark, site, "flag AND id > 2 AND price > 1")) == len(agreed(spark, site, "id > 2 AND flag"))
        return [row[0] for row in agreed(spark, site)]

    deliver_every_type(site, "orders/1.parquet", [1, 2])
    site.load(key="id", partition_by=partition_by)
    assert agreed(spark.open(site), site, "id = 1", "clock, home.since") == [("09:30:00.000001", "08:00:00")]
    deliver_every_type(site, "orders/2.parquet", [3, 4])
    site.edit(sort_by=["word"])
    site.load()
    assert ids() == [1, 2, 3, 4]
    deliver_every_type(site, "orders/3.parquet", [3, 5], added=pa.array(["new"]))
    site.load(on_duplicate="replace", on_drift="evolve")
    assert ids() == [1, 2, 3, 4, 5]
    deliver_every_type(site, "orders/1.parquet", [1], added=pa.array(["new"]))
    site.load(on_changed_file="replace")
    assert upkeep(site).files_compacted
    assert ids() == [1, 3, 4, 5]
    deliver_every_type(site, "orders/4.parquet", [7], added=pa.array(["new"]), small=pa.array(["seven"]))
    site.load(on_drift="evolve")
    assert (ids(), site.types()["small"]) == ([1, 3, 4, 5, 7], "string")
    site.project.rollback("shop")
    assert ids() == [1, 3, 4, 5]
    site.load(on_drift="evolve", reload=True)
    assert ids() == [1, 3, 4, 5, 7]
    site.load(mode="overwrite", on_duplicate="replace")
    spark.execute(f"CALL system.rewrite_manifests('{ORDERS}')", f"SELECT * FROM {ORDERS}.partitions")
    assert upkeep(site, days=40).orphans_removed
    assert ids() == [1, 3, 4, 5, 7]


def test_manifests_have_what_sparks_planner_uses(spark, site):
    site.deliver("orders/1.csv", "id,item\n1,a\n")
    site.load()
    site.edit(sort_by=["item"])
    site.deliver("orders/2.csv", "id,item\n3,c\n2,b\n")
    site.load()
    files = spark.open(site).query(f"SELECT * FROM {ORDERS}.files ORDER BY record_count").to_pylist()
    assert [(file["sort_order_id"], file["split_offsets"]) for file in files] == [(0, [4]), (1, [4])]
    footer = pq.read_metadata(files[0]["file_path"].removeprefix("file://")).row_group(0)
    assert dict(files[0]["column_sizes"]) == {n + 1: footer.column(n).total_compressed_size for n in range(5)}


def test_the_doctor_finds_booleans_that_spark_cannot_read_and_maintain_mends_them(spark, site, monkeypatch):
    site.deliver("orders.csv", "id,paid\n1,true\n2,false\n")
    with monkeypatch.context() as as_in_the_first_release:
        encodings = writer.encodings_for
        as_in_the_first_release.setattr(
            writer, "encodings_for", lambda rows: encodings(rows) | {"data_page_version": "2.0"}
        )
        as_in_the_first_release.setattr(writer, "column_sizes", lambda *_: {})
        site.load()
    with pytest.raises(AssertionError, match="RLE"):
        spark.open(site)
    [warning] = [finding.message for finding in check_up(site.folder) if finding.status != "ok"]
    assert "1 data file of raw.shop.orders" in warning
    assert upkeep(site).files_written == 1
    assert agreed(spark.open(site), site, columns="id, paid") == [(1, True), (2, False)]
    assert {finding.status for finding in check_up(site.folder)} == {"ok"}


def test_maintain_mends_a_retyped_partition_column_that_spark_cannot_parse(spark, site, monkeypatch):
    site.deliver("orders/1.csv", "id,item\n1,7\n")
    site.load(partition_by="item")
    site.deliver("orders/2.csv", "id,item\n2,b\n")
    with monkeypatch.context() as as_in_the_first_release:
        as_in_the_first_release.setattr("lakegate.lake.sql_catalog.without_clashes", lambda metadata: metadata)
        site.load(on_drift="evolve")
    # Spark is not asked here, since it tries to parse such metadata again for a minute and a half.
    assert "maintain shop" in next(finding.message for finding in check_up(site.folder) if finding.status != "ok")
    upkeep(site)
    assert pairs(spark.open(site), site) == {1: "7", 2: "b"}


@pytest.mark.parametrize("partition_by", [None, "day"])
def test_spark_reads_deletes_beside_and_compacts_lakegates_delete_files(spark, site, partition_by):
    def merge(number, ids):
        lines = (f"{n},v{number},2024-01-0{1 + n % 2}\n" for n in ids)
        site.deliver(f"orders/{number}.csv", "id,item,day\n" + "".join(lines))
        site.load(key="id", on_duplicate="replace", partition_by=partition_by)
        expected.update(dict.fromkeys(ids, f"v{number}"))

    site.configure(delete_files="always")
    expected = {}
    merge(1, range(20))
    merge(2, [2, 3])
    merge(3, [4, 9])
    assert pairs(spark.open(site), site) == expected and site.table().inspect.delete_files()
    assert spark.query(f"SELECT count(*) AS n FROM {ORDERS}")["n"].to_pylist() == [20]
    spark.execute(f"ALTER TABLE {ORDERS} SET TBLPROPERTIES ('write.delete.mode' = 'merge-on-read')")
    spark.execute(f"DELETE FROM {ORDERS} WHERE id = 12")
    del expected[12]
    merge(4, [14])
    assert pairs(spark, site) == expected
    spark.execute(f"CALL system.rewrite_data_files(table => '{ORDERS}', options => map('rewrite-all', 'true'))")
    merge(5, [15])
    assert pairs(spark, site) == expected


def shared(spark, site, mode, **options):
    site.deliver("orders/1.csv", "id,item,amount\n1,a,1\n2,b,1\n3,c,2\n4,d,2\n")
    site.load(key="id", **options)
    modes = ", ".join(f"'write.{verb}.mode' = '{mode}'" for verb in ("delete", "update", "merge"))
    spark.open(site).execute(f"ALTER TABLE {ORDERS} SET TBLPROPERTIES ({modes})")


@pytest.mark.parametrize("mode", MODES)
def test_sparks_writes_alternate_with_loads_and_nothing_is_lost(spark, site, mode):
    shared(spark, site, mode)
    spark.execute(
        f"INSERT INTO {ORDERS} VALUES (10, 'spark', 1, null, null, null)", f"DELETE FROM {ORDERS} WHERE id = 2"
    )
    site.deliver("orders/2.csv", "id,item,amount\n2,again,1\n5,e,1\n6,f,1\n")  # its key 2 is free again
    assert site.load().tables[0].rows_total == 7
    spark.execute(f"UPDATE {ORDERS} SET item = 'updated' WHERE id = 3", f"DELETE FROM {ORDERS} WHERE id = 6")
    expected = {1: "a", 2: "again", 3: "updated", 4: "d", 5: "e", 10: "spark"}
    assert pairs(spark, site) == expected

    site.deliver("orders/3.csv", "id,item,amount\n1,merged,1\n5,merged,1\n")
    assert site.load(on_duplicate="replace").tables[0].rows_total == 6
    assert pairs(spark, site) == expected | {1: "merged", 5: "merged"}
    site.project.rollback("shop")
    assert pairs(spark, site) == expected

    spark.execute(f"CALL system.rewrite_data_files(table => '{ORDERS}', options => map('rewrite-all', 'true'))")
    spark.execute(f"DELETE FROM {ORDERS} WHERE id = 4")
    site.deliver("orders/3.csv", "id,item,amount\n7,g,1\n")
    site.load()
    assert upkeep(site, days=40).files_written == 1
    assert site.table().current_snapshot().summary["total-delete-files"] == "0"
    del expected[4]
    assert pairs(spark, site) == expected | {7: "g"}
    found = [finding.problem for finding in site.project.verify().findings]
    assert "has 2 rows of orders/1.csv; the ledger has 4" in found


@pytest.mark.parametrize("mode", MODES)
def test_reading_bronze_again_never_takes_back_an_update_unasked(spark, site, mode):
    shared(spark, site, mode)
    spark.execute(f"UPDATE {ORDERS} SET item = 'updated' WHERE id = 3")
    site.deliver("orders/2.csv", "id,item,amount\n5,e,1\n")
    site.load()
    maintain(site.project.workspace, keep_days=0, expire_foreign=True)  # Spark's snapshot is gone now
    assert "--discard-edits" in str(site.refused(reload=True))
    site.deliver("orders/3.csv", "id,item,amount\n6,f,many\n")
    assert "--discard-edits" in str(site.refused(on_drift="evolve"))
    assert pairs(spark, site)[3] == "updated"
    site.load(on_drift="evolve", reload=True, discard_edits=True)
    site.load(reload=True)
    assert pairs(spark, site) == dict(enumerate("abcdef", 1))


def test_sparks_inserts_and_upkeep_leave_a_reload_possible(spark, site):
    shared(spark, site, MODES[0])
    spark.execute(
        f"INSERT INTO {ORDERS} VALUES (10, 'spark', 1, null, null, null)",
        f"CALL system.expire_snapshots('{ORDERS}', TIMESTAMP '2100-01-01')",
    )
    site.load(reload=True)
    assert pairs(spark, site) == {1: "a", 2: "b", 3: "c", 4: "d", 10: "spark"}
    site.deliver("orders/2.csv", "id,item,amount\n6,f,many\n")
    assert "another program added" in str(site.refused(on_drift="evolve"))


@pytest.mark.parametrize(("field", "ours"), [("amount", None), ("bucket(4, id)", None), ("bucket(4, id)", "amount")])
def test_a_layout_that_spark_set_stays(spark, site, field, ours):
    shared(spark, site, MODES[0], partition_by=ours)
    spark.execute(
        f"ALTER TABLE {ORDERS} ADD PARTITION FIELD {field}",
        f"ALTER TABLE {ORDERS} WRITE ORDERED BY item DESC",
        f"CALL system.rewrite_data_files(table => '{ORDERS}', options => map('rewrite-all', 'true'))",
    )
    layout = site.table().spec(), site.table().sort_order()
    assert site.load().tables[0].status == "unchanged"
    later = site.deliver("orders/2.csv", "id,item,amount\n5,e,2\n")
    site.load(later, **({"mode": "overwrite"} if ours else {}))
    upkeep(site)
    assert pairs(spark, site) == {1: "a", 2: "b", 5: "e"} | ({} if ours else {3: "c", 4: "d"})
    if field == "amount":
        assert spark.query(f"SELECT DISTINCT spec_id FROM {ORDERS}.files").to_pylist() == [{"spec_id": 1}]
    site.project.rollback("shop")
    assert pairs(spark, site) == dict(enumerate("abcd", 1))
    assert (site.table().spec(), site.table().sort_order()) == layout


def test_files_that_spark_added_from_a_hive_table_keep_their_values(spark, site):
    site.deliver("orders/1.csv", "id,item,day,at\n1,a,2024-01-31,2024-01-31 09:00:00Z\n")
    site.load(key="id", partition_by="day")
    (folder := site.root / "hive/day=2024-01-31").mkdir(parents=True)
    rows = pa.table({"at": [datetime(9999, 1, 1, tzinfo=UTC)] * 2, "item": ["b", "c"], "id": [2, 3]})
    pq.write_table(rows, folder / "0.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    spark.open(site).execute(f"CALL system.add_files('{ORDERS}', '`parquet`.`{folder.parent}`')")
    before = agreed(spark, site, "day = '2024-01-31'")
    assert [(row[0], row[3].year) for row in before] == [(1, 2024), (2, 9999), (3, 9999)]
    assert site.run("maintain", "--keep-days", "0").returncode == 0 and len(site.table().inspect.files()) == 1
    assert agreed(spark, site, "day = '2024-01-31'") == before and (folder / "0.parquet").exists()


def test_spark_reads_a_moved_project_with_its_delete_files(spark, site, tmp_path_factory):
    shared(spark, site, MODES[1], partition_by="amount")
    spark.execute(f"DELETE FROM {ORDERS} WHERE id = 2")
    first = site.table().snapshots()[0].snapshot_id
    moved = Site(shutil.move(site.root, tmp_path_factory.mktemp("elsewhere") / "a é"))
    assert pairs(spark.open(moved), moved) == {1: "a", 3: "c", 4: "d"}
    assert len(spark.query(f"SELECT id FROM {ORDERS} VERSION AS OF {first}")) == 4
    folder = moved.folder / "lake/warehouse/raw.shop/orders"
    spark.run("spark.conf.set('spark.sql.catalog.default_iceberg', 'org.apache.iceberg.spark.SparkCatalog')")
    spark.run("spark.conf.set('spark.sql.catalog.default_iceberg.type', 'hadoop')")
    spark.run(f"spark.conf.set('spark.sql.catalog.default_iceberg.warehouse', {str(folder)!r})")
    spark.run(f"assert spark.read.format('iceberg').load({str(folder)!r}).count() == 3")


def test_spark_shares_a_postgres_catalog(spark, site):
    with new_database() as uri:
        site.configure({"CATALOG_URI": uri}, catalog={"uri": "${CATALOG_URI}"})
        site.deliver("orders/1.csv", "id,item\n1,a\n")
        site.load()
        spark.open(site, PGPASSWORD=urlsplit(uri).password).execute(f"UPDATE {ORDERS} SET item = 'b'")
        site.deliver("orders/2.csv", "id,item\n2,c\n")
        site.load()
        assert pairs(spark, site) == {1: "b", 2: "c"}
