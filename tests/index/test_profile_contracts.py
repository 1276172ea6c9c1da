import json
from decimal import Decimal
from pathlib import Path

import pytest

from lakegate.export.database import export_index
from lakegate.index.build import IndexRequest, build_index
from lakegate.load.request import LoadRequest, Observer
from lakegate.load.run import run_load
from lakegate.sources.profiles import pool

EXAMPLE = Path(__file__).parents[2] / "examples" / "lobbying"


def load(corpus, **options):
    return corpus.site.load(profile=corpus.profile, **options)


def log_calls(corpus):
    log = corpus.site.root / "calls"
    corpus.edit(
        '    if record.get("void")', f'    with open("{log}", "a") as log: log.write("x")\n    if record.get("void")'
    )
    return lambda: len(log.read_text())


def test_each_file_is_mapped_once_for_all_its_tables(corpus):
    site, calls = corpus.site, log_calls(corpus)
    corpus.orders("a", *[{"id": 1, "total": "2.50", "who": "x", "city": c, "skus": ["007"]} for c in "OB"], "{broken")
    site.deliver("stray.csv", "a\n1\n")

    report = load(corpus)

    assert site.rows() == [(1, Decimal("2.50"), "orders_2024a.jsonl")]
    assert site.rows("customers") == [("x", "O")]
    assert site.rows("items") == [(1, "007"), (1, "007")]
    assert sum(table.rows_rejected for table in report.tables) == 1
    assert report.passed_over == [("stray.csv", "no source of the profile matches it")]
    assert "profile: profile.py" in site.contract.read_text()
    assert not any(table.rows_written for table in site.project.load("shop").tables)
    assert calls() == 2


def test_equal_files_at_two_paths_are_both_mapped_with_their_real_paths(corpus, monkeypatch):
    monkeypatch.setattr(pool, "TASK_BYTES", 1)
    paths = [corpus.site.deliver(f"notes_1/{name}.xml", "<n><text>007</text></n>") for name in "ab"]
    load(corpus)
    assert corpus.site.rows("notes") == [(str(path), "007", "1") for path in paths]


def test_a_replaced_file_leaves_the_tables_that_it_no_longer_feeds(corpus):
    site = corpus.site
    corpus.orders("a", {"id": 1, "skus": ["s"]})
    corpus.orders("b", {"id": 2, "skus": ["t"]})
    load(corpus)
    corpus.orders("a", {"id": 3})
    assert "--on-changed-file replace" in str(site.refused())
    site.load(on_changed_file="replace")
    assert [row[0] for row in site.rows()] == [3, 2]
    assert site.rows("items") == [(2, "t")]


def test_a_key_that_leaves_its_file_is_taken_from_the_next_file_that_has_it(corpus):
    corpus.orders("a", {"id": 1, "total": "1.00"})
    corpus.orders("b", {"id": 1, "total": "2.00"})
    load(corpus)
    corpus.orders("a", {"id": 3, "total": "3.00"})
    corpus.site.load(on_changed_file="replace")
    assert sorted(row[:2] for row in corpus.site.rows()) == [(1, Decimal("2.00")), (3, Decimal("3.00"))]


def test_a_load_stopped_at_its_commit_is_finished_by_the_next(corpus):
    class Stop(Observer):
        def stage(self, stage, table=None):
            if (stage, table) == ("commit", "orders"):
                raise KeyboardInterrupt

    site = corpus.site
    corpus.orders("a", {"id": 1, "skus": ["s"]})
    request = LoadRequest.of(source=str(site.source), dataset="shop", profile=str(corpus.profile))
    with pytest.raises(KeyboardInterrupt):
        run_load(site.project.workspace, request, Stop())
    assert not site.table("items") and not site.table()
    site.load(profile=str(corpus.profile))
    assert (len(site.rows()), site.rows("items")) == (1, [(1, "s")])


def test_reload_applies_an_edited_mapper_even_to_a_deleted_file(corpus):
    gone = corpus.orders("a", {"id": 1, "skus": ["s"]})
    corpus.orders("b", {"id": 2, "skus": ["t"]})
    load(corpus)
    gone.unlink()
    corpus.edit('"sku": sku}', '"sku": sku.upper()}')
    corpus.site.load(reload=True)
    assert corpus.site.rows("items") == [(1, "S"), (2, "T")]


def test_a_file_that_cannot_be_mapped_refuses_the_load_until_it_is_declined(corpus):
    corpus.orders("a", {"id": 1})
    corpus.orders("b", {"id": 2}, {})
    assert "orders_2024b.jsonl, line 2" in str(corpus.site.refused(profile=str(corpus.profile)))
    load(corpus, skip="*b.jsonl")
    corpus.site.load()
    assert [row[0] for row in corpus.site.rows()] == [1]


@pytest.mark.slow
def test_a_profiles_tables_are_assets_that_a_sensor_feeds(corpus, monkeypatch):
    import dagster as dg

    from lakegate.automation import settling
    from tests.in_process import InProcessDagster

    monkeypatch.setattr(settling, "QUIET_SECONDS", 0)
    corpus.orders("a", {"id": 1, "skus": ["s"]})
    corpus.orders("void", {"void": True})
    load(corpus, frequency="on-arrival")
    with dg.DagsterInstance.ephemeral() as instance:
        dagster = InProcessDagster(corpus.site, instance)
        assert dagster.tick("source").success  # no ledger has the file that gives no rows, so it is tried once
        assert dagster.tick("source") is None
        corpus.orders("b", {"id": 2, "skus": ["t"]})
        assert dagster.materialize("items").success and len(corpus.site.rows()) == 1
        assert dagster.materialize("orders").success
        corpus.orders("c", {"id": 3, "skus": ["u"]})
        assert dagster.tick("source").success
        assert dagster.tick("source") is None
    assert [row[0] for row in corpus.site.rows()] == [row[0] for row in corpus.site.rows("items")] == [1, 2, 3]


def test_any_dataset_is_exported_and_kept_up_to_date(corpus):
    site = corpus.site
    site.deliver("orders/1.jsonl", '{"id": 1, "zip": "007", "tags": ["a"]}\n')
    site.load(key="id")

    def export():
        return export_index(site.project.workspace, "shop", corpus.database, None, force=False)

    assert export().tables["orders"].rows_written == 1
    before = corpus.database.read_bytes(), corpus.manifest.read_bytes()
    assert export().tables["orders"].rows_written == 0
    assert (corpus.database.read_bytes(), corpus.manifest.read_bytes()) == before
    site.deliver("orders/2.jsonl", '{"id": 2, "zip": "008", "tags": []}\n')
    site.load()
    export()
    assert corpus.rows("SELECT id, zip, tags FROM orders ORDER BY id") == [(1, "007", ["a"]), (2, "008", [])]
    assert corpus.rows("SELECT index_name FROM duckdb_indexes()") == [("idx_orders_id",)]
    hashes = {file["sha256"] for file in json.loads(corpus.manifest.read_text())["sources"][0]["files"]}
    assert hashes == {row[0] for row in corpus.rows("SELECT _source_sha256 FROM orders")}


def test_the_example_gives_the_same_rows_in_an_index_and_in_the_lake(corpus):
    report = build_index(IndexRequest(EXAMPLE / "profile.py", EXAMPLE / "data", corpus.database))
    corpus.site.load(EXAMPLE / "data", profile=str(EXAMPLE / "profile.py"))
    exported = corpus.database.with_name("exported.duckdb")
    export_index(corpus.site.project.workspace, "shop", exported, None, force=False)

    assert report.success and not report.warnings and report.sources["press"].records_skipped == 1
    for table in report.tables:
        query = f"SELECT COLUMNS('^[^_]')::VARCHAR FROM {table} ORDER BY ALL"
        assert corpus.rows(query) == corpus.rows(query, exported) != []
    bridged = corpus.rows("""
        SELECT house.income, senate.income, registrant_zip FROM house_filings house
        JOIN senate_filings senate USING (senate_registrant_id, senate_client_id)
    """)
    assert bridged == [(21200, 21200, "00802")]
    assert corpus.rows("SELECT count(*) FROM house_lobbyists") == [(3,)]
