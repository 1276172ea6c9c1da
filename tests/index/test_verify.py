import json
import shutil
from pathlib import Path

import duckdb
import pytest

from lakegate import LakegateError, Project

A, B = "2024/orders_2024a.jsonl", "2024/orders_2024b.jsonl"


@pytest.fixture
def indexed(corpus):
    good = [{"id": number} for number in range(10, 20)]
    corpus.orders("a", {"id": 1, "who": "x", "city": "Oslo", "skus": ["s"]}, {"id": 2.5}, "{broken", *good)
    corpus.orders("b", {"id": 2, "who": "x", "city": "Bern", "skus": ["t"]})
    assert corpus.index().added == [A, B]
    return corpus


def findings(corpus, **options):
    report = corpus.site.project.verify(**options or {"manifest": corpus.manifest})
    assert report.success == all(finding.severity == "warn" for finding in report.findings)
    return [f"{finding.severity} {finding}" for finding in report.findings]


def test_an_untouched_index_verifies_by_either_file_and_after_a_move(indexed, tmp_path_factory):
    before = indexed.database.read_bytes()
    assert (
        findings(indexed) == findings(indexed, db=indexed.database) == findings(indexed, dataset=indexed.database) == []
    )
    assert indexed.database.read_bytes() == before
    moved = shutil.move(indexed.site.root, tmp_path_factory.mktemp("elsewhere") / "case")
    assert Project(moved).verify(manifest=Path(moved) / "out" / "shop.manifest.json").success


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("UPDATE items SET sku = 'z' WHERE sku = 's'", "fail table items: has other values"),
        ("DELETE FROM items WHERE sku = 's'", "fail table items: has 1 rows, and the manifest says 2"),
        ("DELETE FROM items WHERE sku = 't'", f"fail source {B}: gave 3 rows, and the index accounts for 2"),
        ("INSERT INTO items (sku) VALUES ('mine')", "fail source (none): gave 0 rows"),
        ("DROP TABLE customers", "fail table customers: is not in the index"),
        ("UPDATE _ingest._files SET file_sha256 = 'x'", f"fail manifest {A}: the index has another version"),
    ],
)
def test_an_edit_of_the_index_is_found(indexed, statement, expected):
    with duckdb.connect(indexed.database) as sql:
        sql.execute(statement)
    assert expected in "\n".join(findings(indexed))


def test_a_run_does_not_pass_an_edit_off_as_its_own(indexed):
    with duckdb.connect(indexed.database) as sql:
        sql.execute("UPDATE items SET sku = 'z'")
    indexed.orders("c", {"id": 3, "skus": ["u"]})
    assert "items was edited" in "\n".join(indexed.index().warnings)
    assert "items: has other values" in findings(indexed)[0]
    indexed.index(force=True)
    assert findings(indexed) == []


def test_added_changed_and_gone_sources_are_named_by_verify_and_by_the_next_run(indexed):
    receipt = indexed.manifest.read_bytes()
    (indexed.root / A).unlink()
    indexed.orders("b", {"id": 2, "who": "x", "city": "Rome"})
    indexed.orders("c", {"id": 3})
    assert [line.split(",")[0] for line in findings(indexed)] == [
        f"fail source {A}: is gone",
        f"fail source {B}: has changed since it was indexed.",
        "warn source 2024/orders_2024c.jsonl: is not indexed.",
    ]
    report = indexed.index()
    assert (report.added, report.changed, report.gone) == (["2024/orders_2024c.jsonl"], [B], [A])
    assert Path(report.earlier_manifest).read_bytes() == receipt
    assert indexed.rows("SELECT city FROM customers") == [("Oslo",)]
    assert [line[:4] for line in findings(indexed)] == ["fail"]

    indexed.index(prune=True)
    assert indexed.rows("SELECT city FROM customers") == [("Rome",)]
    assert indexed.rows("FROM _ingest_rejects") == findings(indexed) == indexed.index().gone == []


def test_files_outside_a_narrowed_run_are_not_gone_and_a_new_file_keeps_no_copy(indexed):
    indexed.orders("", {"id": 5}, year=2023)
    report = indexed.index(year=2023, prune=True)
    assert (report.gone, report.earlier_manifest, report.tables["items"].rows_total) == ([], None, 2)


def test_a_new_index_is_compared_with_a_colleagues_manifest(indexed):
    indexed.orders("b", {"id": 7})
    indexed.database.unlink()
    report = indexed.index()
    assert (report.added, report.changed) == ([], [B]) and report.earlier_manifest


def test_a_manifest_of_the_first_release_needs_the_data_root(indexed):
    manifest = json.loads(indexed.manifest.read_text())
    for key in ("database", "data_root", "duckdb", "table_checksums"):
        del manifest[key]
    for source in manifest["sources"]:
        del source["glob"], source["format"]
    indexed.manifest.write_text(json.dumps(manifest))
    with pytest.raises(LakegateError, match="--data-root"):
        findings(indexed)
    (found,) = findings(indexed, manifest=indexed.manifest, data_root=indexed.root)
    assert found.startswith("warn manifest") and indexed.index().earlier_manifest is None


def test_a_renamed_file_does_not_double_its_rows(indexed):
    (indexed.root / B).rename(indexed.root / "2024/orders_2024z.jsonl")
    report = indexed.index()
    assert (report.added, report.gone) == (["2024/orders_2024z.jsonl"], [B]) and report.earlier_manifest
    assert indexed.rows("SELECT sku FROM items ORDER BY sku") == [("s",), ("t",)] and findings(indexed) == []


def test_a_manifest_that_was_edited_out_of_shape_is_named_and_written_again(indexed):
    manifest = json.loads(indexed.manifest.read_text())
    source = manifest["sources"][0]
    for edit in (
        {"database": None},
        {"table_counts": {"orders": "2"}},
        {"sources": [source | {"format": "excel"}]},
        {"sources": [source | {"files": [{"path": 1, "sha256": ""}]}]},
        {"table_checksums": []},
    ):
        indexed.manifest.write_text(json.dumps(manifest | edit))
        with pytest.raises(LakegateError, match="manifest"):
            findings(indexed)
    assert indexed.index().earlier_manifest and findings(indexed) == []
