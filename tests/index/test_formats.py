"""Mappers take the rows of any format, read as a load reads them."""

import datetime
import gzip
import json
import sqlite3
import zipfile
from contextlib import closing

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from lakegate import LakegateError
from lakegate.index.verify import verify_index
from lakegate.sources.profiles import pool
from tests.kdb_writer import write_splayed

pytestmark = pytest.mark.slow

PROFILE = """
NAME = "shop"
SOURCES = [{"id": "s", "mapper": "map_row", **SOURCE}]


def map_row(record, path):
    assert record.get("Zip") != "fail"
    rows = [{"record": repr(record), "place": f"{record.part}:{record.line}"}]
    return {} if record.get("Zip") == "void" else {"orders": rows, "twice": rows * 2}
"""
REPORT = "Sales of 2024\n\nZip,Amount\n007,5\nvoid,1\n08001,\n1,2,3\n" + "01,1\n" * 3


def use(corpus, format, glob, **others):
    corpus.profile.write_text(PROFILE.replace("**SOURCE", f"**{dict(format=format, glob=glob, **others)!r}"))


def indexed(corpus):
    report = corpus.index()
    assert report.success, report.errors
    assert verify_index(corpus.database, None).findings == []
    rows = corpus.rows("SELECT place, record FROM orders")
    return [(place, eval(record)) for place, record in rows]


def workbook(corpus):
    with xlsxwriter.Workbook(corpus.root / "book.xlsx") as book:
        for name, code in (("North", "007"), ("South", "008")):
            sheet = book.add_worksheet(name)
            for number, row in enumerate((["Zip", "Amount"], [code, 2.5])):
                sheet.write_row(number, 0, row)


def test_an_index_accounts_for_every_line_of_a_csv(corpus):
    corpus.site.deliver("a.csv.gz", gzip.compress(REPORT.encode()))
    use(corpus, "csv", "*.csv.gz")
    counts = corpus.index().sources["s"]
    assert (counts.records_read, counts.records_skipped, counts.records_rejected, counts.rows_emitted) == (7, 1, 1, 15)
    assert indexed(corpus)[:2] == [(":4", {"Zip": "007", "Amount": "5"}), (":6", {"Zip": "08001", "Amount": None})]
    assert corpus.rows("SELECT _source_file, _source_row FROM twice LIMIT 2") == [("a.csv.gz", 4)] * 2
    assert corpus.rows("SELECT line, raw FROM _ingest_rejects") == [(7, "1,2,3")]
    skipped = corpus.rows("SELECT line, raw FROM _ingest.skipped")
    assert skipped[0] == (1, "Sales of 2024") and len(skipped) == counts.lines_skipped

    corpus.site.deliver("a.csv.gz", gzip.compress(b"Zip,Amount\n1,2\n"))
    assert len(indexed(corpus)) == 1 and corpus.rows("FROM _ingest.skipped") == []


def test_a_load_accounts_for_every_line_of_a_csv(corpus):
    site = corpus.site
    site.deliver("a.csv", REPORT)
    use(corpus, "csv", "*.csv")
    assert "its mapper" not in str(site.load(profile=corpus.profile).warnings)
    lines = site.project.sql("SELECT _source_row, place FROM raw.shop.orders ORDER BY 1").rows()
    assert lines == [(line, f":{line}") for line in (4, 6, 8, 9, 10)]
    twice = site.project.sql("SELECT _source_row, _source_item FROM raw.shop.twice ORDER BY ALL").rows()
    assert twice == [(line, item) for line in (4, 6, 8, 9, 10) for item in (1, 2)]
    assert site.project.rejects()["raw"].to_list() == ["1,2,3"]
    skipped = site.project.sql("SELECT line, reason FROM raw.shop._skipped ORDER BY 1").rows()
    assert (skipped[0], skipped[-1]) == ((1, "title"), (5, "its mapper gives no row"))
    site.project.drop("twice", where="_source_row = 6")
    assert len(site.rows("twice")) == 8
    site.require_provable()


def test_repeated_and_empty_headers_lose_nothing(corpus):
    corpus.site.deliver("a.txt", "x\na|a||a_2|column_3\n1|2|3|4|5\n")
    use(corpus, "csv", "*.txt", reader={"separator": "|", "skip_rows": 1, "header": True})
    assert indexed(corpus) == [(":3", {"a": "1", "a_3": "2", "column_3_2": "3", "a_2": "4", "column_3": "5"})]


def test_every_sheet_is_mapped_unless_the_glob_names_some(corpus):
    workbook(corpus)
    use(corpus, "xlsx", "*.xlsx")
    assert indexed(corpus) == [("North:2", {"Zip": "007", "Amount": 2.5}), ("South:2", {"Zip": "008", "Amount": 2.5})]
    assert corpus.rows("SELECT _source_part, _source_row FROM orders") == [("North", 2), ("South", 2)]
    corpus.site.load(profile=corpus.profile)
    assert [row[1] for row in corpus.site.rows()] == ["North:2", "South:2"]

    use(corpus, "xlsx", "*.xlsx#s*")
    corpus.site.load(reload=True)
    assert [row[1] for row in corpus.site.rows()] == ["South:2"]
    use(corpus, "xlsx", "*.xlsx#East")
    assert "no sheet or table 'East', only North, South" in corpus.index(force=True).errors[0]


def test_a_zip_is_read_like_a_folder(corpus):
    with zipfile.ZipFile(corpus.root / "all.zip", "w") as archive:
        for name, text in (("a.csv", "Zip,n\n01,1\n"), ("b/c.csv", "Zip,n\n02,1\n"), ("d.json", "{}")):
            archive.writestr(name, text)
    use(corpus, "csv", "*.zip")
    assert "all.zip/d.json is not mapped" in corpus.index().warnings[0]
    assert [(place, record["Zip"]) for place, record in indexed(corpus)] == [("a.csv:2", "01"), ("b/c.csv:2", "02")]


def test_typed_values_keep_their_types_and_their_digits(corpus):
    times = pa.array([1_000, 1_001], pa.timestamp("ns"))
    pq.write_table(pa.table({"Zip": ["007", None], "at": times, "tags": [[1], []]}), corpus.root / "a.parquet")
    use(corpus, "parquet", "*.parquet")
    assert [record for _, record in indexed(corpus)] == [
        {"Zip": "007", "at": datetime.datetime(1970, 1, 1, microsecond=1), "tags": [1]},
        {"Zip": None, "at": "1970-01-01 00:00:00.000001001", "tags": []},
    ]


@pytest.mark.parametrize(
    ("format", "content", "expected"),
    [
        ("json", json.dumps({"2024": [{"Zip": "007"}]}), {"key": "2024", "Zip": "007"}),
        ("xml", "<rows><row><Zip>007</Zip></row><row><Zip>void</Zip></row></rows>", {"Zip": "007"}),
        ("sql", "CREATE TABLE t (Zip TEXT); INSERT INTO t VALUES ('007');", {"Zip": "007"}),
    ],
)
def test_other_formats_give_the_records_of_a_load(corpus, format, content, expected):
    corpus.site.deliver("data", content)
    use(corpus, format, "data")
    assert [record for _, record in indexed(corpus)] == [expected]


def test_json_array_still_gives_values_as_parsed(corpus):
    corpus.site.deliver("legacy/a.json", json.dumps({"2024": [{"id": 1}, {"id": 2}]}))
    corpus.edit('record["id"], "total": record.get("total")', 'record["id"], "total": len(record)')
    corpus.index()
    assert corpus.rows("SELECT id, total FROM orders") == [(1, 1), (2, 1)]


def test_rows_in_a_databases_journal_are_loaded_or_refused(corpus):
    use(corpus, "sqlite", "*.db#t")
    with closing(sqlite3.connect(corpus.root / "a.db")) as database:
        database.executescript("PRAGMA journal_mode=wal; CREATE TABLE t (Zip TEXT); INSERT INTO t VALUES ('007')")
        assert "open journal" in corpus.index().errors[0]
        corpus.site.load(profile=corpus.profile)
    assert corpus.site.rows() == [("{'Zip': '007'}", "t:1")]
    assert indexed(corpus) == [("t:1", {"Zip": "007"})]


def test_a_table_that_is_a_folder_is_loaded_or_refused(corpus):
    write_splayed(corpus.root / "trades", {"n": pa.array([7])}, corpus.root / "sym")
    use(corpus, "kdb", "trades")
    assert "it is a folder" in corpus.index().errors[0]
    corpus.site.load(profile=corpus.profile)
    assert corpus.site.rows() == [("{'n': 7}", ":1")]


def test_a_large_csv_is_shared_among_workers(corpus, monkeypatch):
    monkeypatch.setattr(pool, "TASK_BYTES", 20_000)
    corpus.site.deliver("a.csv", "Title\n\nZip,n\n" + "".join(f'{n:06},"a\nb"\n' for n in range(9_000)))
    use(corpus, "csv", "*.csv")
    assert corpus.index(workers=2).sources["s"].records_read == 9_000
    assert [(place, one["Zip"]) for place, one in indexed(corpus)] == [
        (f":{4 + 2 * n}", f"{n:06}") for n in range(9_000)
    ]


def test_a_failing_mapper_names_the_member_and_line(corpus):
    with zipfile.ZipFile(corpus.root / "all.zip", "w") as archive:
        archive.writestr("a.csv", "Zip,n\n01,1\nfail,2\n")
    use(corpus, "csv", "*.zip")
    assert corpus.index().errors[0].startswith("all.zip, a.csv, line 3: the mapper map_row failed")


@pytest.mark.parametrize(("reader", "problem"), [({"nulls": ["-"]}, "remove nulls"), ({"sep": ";"}, "reader.sep")])
def test_a_reader_setting_without_effect_is_refused(corpus, reader, problem):
    use(corpus, "csv", "*.csv", reader=reader)
    with pytest.raises(LakegateError, match=problem):
        corpus.index()
