import hashlib
import json
import random
from decimal import Decimal

import duckdb
import pytest

from lakegate.errors import LakegateError
from lakegate.index import build
from lakegate.sources.profiles import pool


def test_a_profile_gives_tables_keys_indexes_checkpoints_and_a_manifest(corpus):
    first = corpus.orders(
        "a",
        {"id": 1, "total": "12.50", "who": "x", "city": "Oslo", "skus": ["007", 8]},
        {"void": True},
        {"id": 2, "who": "x", "city": "Bern"},
    )
    corpus.site.deliver("legacy/old.json", '[{"id": 1, "total": 9}, {"id": 3, "total": 0.1}]')
    note = corpus.site.deliver("notes_1/n.xml", "<note><text>é</text></note>")
    corpus.site.deliver("notes_1/._n.xml", b"\0\5")

    report = corpus.index()

    assert report.success and not report.warnings
    assert corpus.rows("FROM orders") == [
        (1, Decimal("12.50"), "orders_2024a.jsonl", "orders", "2024/orders_2024a.jsonl", 1),
        (2, None, "orders_2024a.jsonl", "orders", "2024/orders_2024a.jsonl", 3),
        (3, Decimal("0.10"), "old.json", "legacy", "legacy/old.json", 2),
    ]
    assert corpus.rows("SELECT name, city FROM customers") == [("x", "Oslo")]
    assert corpus.rows("SELECT sku FROM items") == [("007",), ("8",)]
    assert corpus.rows("SELECT path, text, size FROM notes") == [(str(note), "é", "1")]
    assert corpus.rows("SELECT index_name FROM duckdb_indexes()") == [("idx_items_order_id_sku",)]
    keyed = "SELECT table_name FROM duckdb_constraints() WHERE constraint_type = 'PRIMARY KEY' ORDER BY 1"
    assert corpus.rows(keyed) == [("customers",), ("orders",)]
    sha256 = hashlib.sha256(first.read_bytes()).hexdigest()
    checkpoints = corpus.rows("SELECT source_id, file_path, file_sha256, row_count FROM _ingest_checkpoints")
    assert len(checkpoints) == 3 and checkpoints[0] == ("orders", "2024/orders_2024a.jsonl", sha256, 6)
    assert (report.sources["orders"].records_read, report.sources["orders"].records_skipped) == (3, 1)
    assert (report.tables["orders"].rows_read, report.tables["orders"].rows_duplicate) == (4, 1)
    manifest = json.loads(corpus.manifest.read_text())
    assert manifest["profile"] == "shop" and manifest["generated_at"]
    assert manifest["table_counts"] == {"customers": 1, "items": 2, "notes": 1, "orders": 3}
    source = manifest["sources"][0]
    assert (source["files_ingested"], source["rows_emitted"], source["files"][0]["sha256"]) == (1, 6, sha256)


def test_a_second_run_writes_nothing_and_force_doubles_nothing(corpus):
    corpus.orders("a", {"id": 1, "who": "x", "skus": ["s", "s"]})
    corpus.index()
    rows = corpus.everything()

    def files():
        return {path.name: (path.stat().st_mtime_ns, path.read_bytes()) for path in corpus.database.parent.iterdir()}

    before = files()
    assert corpus.index().sources["orders"].files_unchanged == 1
    assert files() == before
    assert corpus.index(force=True).tables["items"].rows_replaced == 2
    assert corpus.everything() == rows


def test_a_changed_file_replaces_only_its_rows_and_frees_its_keys(corpus):
    corpus.orders("a", {"id": 1, "who": "x", "city": "Oslo", "skus": ["s"]})
    corpus.orders("b", {"id": 2, "who": "x", "city": "Bern", "skus": ["t"]})
    corpus.index()
    corpus.orders("a", {"id": 1, "total": 5})

    report = corpus.index()

    assert (report.sources["orders"].files_replaced, report.sources["orders"].records_read) == (1, 1)
    assert corpus.rows("SELECT id, total FROM orders ORDER BY id") == [(1, 5), (2, None)]
    assert corpus.rows("SELECT sku FROM items") == [("t",)]
    assert corpus.rows("SELECT city FROM customers") == [("Bern",)]


def test_a_dropped_table_is_made_again(corpus):
    corpus.orders("a", {"id": 1, "who": "x", "skus": ["s"]})
    corpus.index()
    rows = corpus.everything()
    with duckdb.connect(corpus.database) as sql:
        sql.execute("DROP TABLE customers")
    assert corpus.index().success and corpus.everything() == rows


def random_orders(dice):
    return [
        {"id": dice.randrange(25), "who": f"c{dice.randrange(6)}", "city": str(dice.random()), "skus": ["s"]}
        for _ in range(dice.randint(1, 6))
    ]


@pytest.mark.slow
def test_after_any_changes_the_tables_are_those_of_a_fresh_index(corpus, monkeypatch):
    monkeypatch.setattr(build, "ROUND_ROWS", 25)
    monkeypatch.setattr(pool, "TASK_BYTES", 300)
    dice = random.Random(1)
    for name in "abcdef":
        corpus.orders(name, *random_orders(dice))
    corpus.index()
    for turn in range(3):
        for name in dice.sample("abcdef", 3):
            corpus.orders(name, *random_orders(dice))
        assert corpus.index().success
        fresh = corpus.database.with_name(f"fresh{turn}.duckdb")
        corpus.index(database=fresh)
        assert corpus.everything(order="ORDER BY ALL") == corpus.everything(fresh, order="ORDER BY ALL")


@pytest.mark.slow
def test_rows_and_their_order_do_not_depend_on_workers_or_on_splitting(corpus, monkeypatch):
    dice = random.Random(2)
    for name in range(8):
        corpus.orders(name, *(order for _ in range(1 + 10 * (name == 3)) for order in random_orders(dice)))
    corpus.index()
    monkeypatch.setattr(pool, "TASK_BYTES", 400)
    other = corpus.database.with_name("other.duckdb")

    assert corpus.index(database=other, workers=2).success

    assert corpus.everything(other) == corpus.everything()
    checkpoints = "SELECT * EXCLUDE (ingested_at) FROM _ingest_checkpoints"
    assert corpus.rows(checkpoints, other) == corpus.rows(checkpoints)
    assert corpus.index(database=other).sources["orders"].files_unchanged == 8


def test_a_fault_late_in_a_split_file_leaves_none_of_its_rows(corpus, monkeypatch):
    monkeypatch.setattr(pool, "TASK_BYTES", 100)
    corpus.orders("a", {"id": 0})
    corpus.orders("b", *({"id": number} for number in range(1, 50)), {"no": "id"})
    assert "line 50" in corpus.index().errors[0]
    assert corpus.rows("SELECT id FROM orders") == [(0,)]


def test_limit_leaves_a_file_to_be_finished(corpus):
    corpus.orders("a", *({"id": number, "skus": ["s"]} for number in range(5)))
    corpus.orders("b", {"id": 9})
    assert "in part" in corpus.index(limit=2).warnings[-1]
    assert corpus.rows("SELECT id FROM orders") == [(0,), (1,)]
    assert corpus.rows("FROM _ingest_checkpoints") == []
    corpus.index()
    assert corpus.rows("SELECT count(*) FROM items") == [(5,)]
    assert corpus.rows("SELECT count(*) FROM orders") == [(6,)]


def test_year_and_source_choose_files_and_an_empty_glob_is_told(corpus):
    corpus.orders("", {"id": 1}, year=2023)
    corpus.orders("", {"id": 2}, year=2024)
    corpus.site.deliver("legacy/old.json", '[{"id": 3}]')
    assert not corpus.index(year=2024, sources=("orders",)).warnings
    assert corpus.rows("SELECT id FROM orders") == [(2,)]
    assert "notes: notes_* matches no folder" in corpus.index().warnings[0]
    with pytest.raises(LakegateError, match="Nothing was indexed"):
        corpus.index(year=1999, sources=("orders",))
    with pytest.raises(LakegateError, match="orders, legacy, notes"):
        corpus.index(sources=("nope",))


@pytest.mark.parametrize(
    ("record", "problem"),
    [
        ({"who": "x"}, "KeyError: 'id' (profile.py, line"),
        ({"raw": [1]}, "it returned a list"),
        ({"raw": {"items": {"sku": "s"}}}, "not a list of dicts"),
        ({"raw": {"items": ["s"]}}, "a row must be a dict"),
        ({"raw": {"items": [{"_source_file": "s"}]}}, "cannot name a column"),
        ({"raw": {"_ingest_checkpoints": [{"a": 1}]}}, "cannot name a table"),
    ],
)
def test_a_mappers_error_names_the_file_and_record(corpus, record, problem):
    corpus.orders("a", {"id": 1})
    corpus.orders("b", {"id": 2}, record)
    corpus.orders("c", {"id": 3})
    [error] = corpus.index().errors
    assert error.startswith("2024/orders_2024b.jsonl, line 2: the mapper map_order failed") and problem in error
    assert corpus.rows("SELECT id FROM orders") == [(1,)]


def test_an_unreadable_file_fails_the_run_and_keeps_its_old_rows(corpus):
    secret = corpus.site.deliver("secret.txt", "hidden")
    corpus.site.deliver("notes_1/a.xml", "<n><text>old</text></n>")
    corpus.index()
    corpus.site.deliver("notes_1/a.xml", "<n><text>new")
    corpus.site.deliver("notes_1/b.xml", f'<!DOCTYPE n [<!ENTITY e SYSTEM "{secret}">]><n><text>&e;</text></n>')
    corpus.site.deliver("notes_1/c.xml", "<n><text>fine</text></n>")
    corpus.site.deliver("legacy/cut.json", '[{"id": 1}, {"id"')
    report = corpus.index()
    assert [error.partition(":")[0] for error in report.errors] == ["legacy/cut.json", "notes_1/a.xml", "notes_1/b.xml"]
    assert corpus.rows("SELECT text FROM notes") == [("old",), ("fine",)]
    assert corpus.rows("FROM orders") == []


def test_rows_that_a_type_would_change_are_rejected_and_kept(corpus):
    good = [{"id": number} for number in range(10, 20)]
    corpus.orders("a", {"id": 1, "total": 1.239}, {"id": 2.5}, {"id": None}, "{broken", *good)
    corpus.orders("b", {"id": "x"})
    report = corpus.index()
    assert corpus.rows("SELECT count(*) FROM orders") == [(10,)]
    rejects = corpus.rows("SELECT line, table_name, reason, raw FROM _ingest_rejects ORDER BY line")
    assert [row[:2] for row in rejects] == [(1, "orders"), (2, "orders"), (3, "orders"), (4, None)]
    assert "'1.239' is not a decimal(10,2)" in rejects[0][2] and rejects[3][3] == "{broken"
    assert (report.tables["orders"].rows_rejected, report.sources["orders"].records_rejected) == (3, 1)
    assert "orders_2024b.jsonl: 1 of 1 row" in report.errors[0]


def test_a_value_too_large_for_its_column_is_named(corpus):
    corpus.orders("a", {"id": 1}, {"id": 2**40})
    assert "orders_2024a.jsonl, record 2: orders.id is INTEGER" in corpus.index().errors[0]
    assert corpus.rows("FROM _ingest_checkpoints") == []


def test_undeclared_keys_and_odd_names_are_kept_as_text(corpus):
    corpus.orders("a", {"id": 1, "who": "x"})
    corpus.index()
    odd = 'x"; DROP TABLE orders; --'
    corpus.orders("b", {"raw": {"customers": [{"name": "y", odd: {"a": [1]}}], odd: [{"b": True}, {"c": 1.5}]}})
    report = corpus.index()
    assert report.success and "customers has keys that TABLES does not declare" in report.warnings[-1]
    name = '"x""; DROP TABLE orders; --"'
    assert corpus.rows(f"SELECT {name} FROM customers") == [(None,), ('{"a":[1]}',)]
    assert corpus.rows(f"SELECT b, c FROM {name}") == [("true", None), (None, "1.5")]


def test_python_values_reach_their_duckdb_types(corpus):
    corpus.profile.write_text("""
import datetime, decimal, uuid
NAME = "types"
SOURCES = [{"id": "s", "format": "xml_dir", "glob": ".", "mapper": "m"}]
CELLS = {
    "DATE": datetime.date(2024, 2, 29), "TIMESTAMP": datetime.datetime(2024, 1, 2, 3, 4, 5, 6), "BLOB": b"\\xff",
    "DECIMAL(30,2)": decimal.Decimal("12345678901234567890.10"), "HUGEINT": 2**100, "UUID": uuid.UUID(int=5),
    "VARCHAR[]": ["a", "b"], "BOOLEAN NOT NULL": True, "DOUBLE": 0.1, "STRUCT(a INTEGER)": {"a": 1}, "JSON": '{"a":1}',
}
TABLES = {"t": {"columns": {f"c{place}": kind for place, kind in enumerate(CELLS)}}}
def m(root, path):
    return {"t": [{f"c{place}": cell for place, cell in enumerate(CELLS.values())}]}
""")
    corpus.site.deliver("a.xml", "<a/>")
    assert corpus.index().errors == []
    stated = {}
    exec(corpus.profile.read_text(), stated)
    assert corpus.rows("FROM t")[0][:-3] == tuple(stated["CELLS"].values())


def test_an_edited_profile_adds_columns_and_refuses_a_new_type(corpus):
    corpus.orders("a", {"id": 1})
    corpus.index()
    corpus.edit('"file": "VARCHAR"}', '"file": "VARCHAR", "extra": "DATE"}')
    assert "--force" in corpus.index().warnings[-1]
    assert corpus.index(force=True).success and corpus.rows("SELECT id, extra FROM orders") == [(1, None)]
    corpus.edit("DECIMAL(10,2)", "DOUBLE")
    with pytest.raises(LakegateError, match="another type for total"):
        corpus.index()


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ('NAME = "shop"', "", "NAME: Field required"),
        ('NAME = "shop"', "NAME = (", "SyntaxError"),
        ('"jsonl",', '"excel",', "SOURCES.0.format"),
        ('"map_note"}', '"gone"}', "no such function"),
        ('"BIGINT"', '"NUMBERISH"', "no DuckDB type"),
    ],
)
def test_a_mistake_in_a_profile_is_explained(corpus, old, new, problem):
    corpus.orders("a", {"id": 1})
    corpus.edit(old, new)
    with pytest.raises(LakegateError, match=problem):
        corpus.index()


@pytest.mark.parametrize("table", ["_ingest_checkpoints", "orders"])
def test_another_tools_tables_are_left_alone(corpus, table):
    corpus.orders("a", {"id": 1})
    corpus.database.parent.mkdir()
    with duckdb.connect(corpus.database) as sql:
        sql.execute(f"CREATE TABLE {table} AS SELECT 7")
    with pytest.raises(LakegateError, match="--db"):
        corpus.index()
    assert corpus.rows(f"FROM {table}") == [(7,)]


def test_the_command_prints_one_json_object_and_fails_with_a_mapper(corpus):
    corpus.edit('    if record.get("void")', '    print("chatter")\n    if record.get("void")')
    corpus.orders("a", {"id": 1}, {"void": True})
    corpus.orders("b", {})
    done = corpus.site.run(*corpus.arguments(), "--json")
    report = json.loads(done.stdout)
    assert done.returncode == 1 and not report["success"] and "orders_2024b.jsonl, line 1" in done.stderr
    assert report["sources"][0]["records_skipped"] == 1
    assert corpus.site.run("index", "--db", corpus.database).returncode == 2


@pytest.mark.slow
def test_a_worker_that_dies_is_an_error(corpus):
    corpus.edit("def map_note(root, path):", "def map_note(root, path):\n    __import__('os')._exit(3)")
    for number in range(1_100):
        corpus.site.deliver(f"notes_1/{number}.xml", "<n/>")
    done = corpus.site.run(*corpus.arguments(), "--workers", 2)
    assert done.returncode == 1 and "process died" in done.stderr
    assert sorted(path.name for path in corpus.database.parent.iterdir()) == ["shop.duckdb", "shop.manifest.json"]


def test_a_file_that_cannot_be_opened_fails_also_when_forced(corpus):
    first, note = corpus.orders("a", {"id": 1}), corpus.site.deliver("notes_1/n.xml", "<n/>")
    corpus.index()
    for path in (first, note):
        path.unlink()
        path.symlink_to(corpus.root / "absent")
    errors = corpus.index(force=True).errors
    assert [error.partition(": cannot be read")[0] for error in errors] == ["2024/orders_2024a.jsonl", "notes_1/n.xml"]
    assert corpus.rows("SELECT id FROM orders") == [(1,)]


@pytest.mark.parametrize("glob", ["../else[[]where]/*.json", "{root}/else*/*.json", "./../else*/old.json"])
def test_a_glob_may_leave_the_data_root_and_a_file_passed_over_is_named(corpus, glob):
    (folder := corpus.site.root / "else[where]").mkdir()
    (folder / "old.json").write_text('[{"id": 3}]')
    (folder / "~$old.json").write_text('[{"id": 4}]')
    corpus.edit("legacy/*.json", glob.format(root=corpus.site.root))
    report = corpus.index(sources=("legacy",))
    assert corpus.rows("SELECT id FROM orders") == [(3,)]
    assert ("~$old.json is not indexed" in "".join(report.warnings)) == glob.endswith("*.json")
