"""A load reads only the files whose identity has changed."""

import gzip
import os
import shutil
import sqlite3
import sys
import time
import zipfile
from contextlib import closing, contextmanager
from pathlib import Path

import polars as pl
import pytest

from lakegate import Project
from lakegate.load import supply
from lakegate.sources import fingerprints
from lakegate.sources.listing import SourceFile
from lakegate.sources.receiving import Receiver

_watchers = []
sys.addaudithook(lambda event, details: event in ("open", "sqlite3.connect") and [w(details[0]) for w in _watchers])


@contextmanager
def opened(folder):
    """The names of the files in a folder that this process opens."""
    names = set()
    _watchers.append(lambda path: f"{folder}/" in str(path) and names.add(Path(path).name.partition("?")[0]))
    try:
        yield names
    finally:
        _watchers.clear()


def read_by_load(site, **options):
    with opened(site.source) as names:
        site.load(**options)
    return names


def cache_of(site):
    [path] = site.folder.rglob("fingerprints.json.gz")
    return path


def rewrite_unnoticeably(path, content):
    before = path.stat()
    path.write_text(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (path.stat().st_size, path.stat().st_mtime_ns) == (before.st_size, before.st_mtime_ns)


def deliver_every_kind(site):
    site.deliver("orders_1.csv", "id,item\n1,a\n")
    site.deliver("orders_2.csv.gz", gzip.compress(b"id,item\n2,b\n"))
    site.deliver("schema.sql", "CREATE TABLE orders (id BIGINT PRIMARY KEY, item TEXT);")
    site.deliver("dump.sql", "CREATE TABLE towns (id INT); INSERT INTO towns VALUES (1);")
    for path, sheet in ((site.source / "book.xlsx", "Prices"), (site.root / "inner.xlsx", "Stock")):
        pl.DataFrame({"sku": ["a"], sheet.lower(): [1]}).write_excel(path, sheet)
    with zipfile.ZipFile(site.source / "packed.zip", "w") as archive:
        archive.writestr("people.csv", "name,age\nAda,36\n")
        archive.write(site.root / "inner.xlsx", "inner.xlsx")
    with closing(sqlite3.connect(site.source / "app.db")) as database:
        database.executescript("CREATE TABLE users (id INTEGER); INSERT INTO users VALUES (1);")


def test_only_new_files_are_opened_whatever_their_kind(site):
    deliver_every_kind(site)
    assert read_by_load(site) == {path.name for path in site.source.iterdir()}
    before = site.state(), cache_of(site).stat().st_mtime_ns
    assert read_by_load(site) == read_by_load(site, dry_run=True) == set()
    assert (site.state(), cache_of(site).stat().st_mtime_ns) == before
    site.deliver("orders_3.csv", "id,item\n3,c\n")
    assert read_by_load(site) == {"orders_3.csv", "schema.sql"}  # a commit copies the schema to config/
    assert site.rows() == [(1, "a"), (2, "b"), (3, "c")]
    with opened(site.source) as names:
        assert not site.project.plan(site.source, dataset="shop").has_work
    assert names == set()


@pytest.fixture
def loaded(site):
    site.deliver("orders.csv", "id,item\n1,a\n")
    site.load()
    return site


@pytest.mark.parametrize("how", ["in place", "by renaming"])
def test_a_file_rewritten_with_its_size_and_time_kept_is_caught(loaded, how):
    path = loaded.source / "orders.csv"
    target = path if how == "in place" else shutil.copy2(path, loaded.root / "other")
    rewrite_unnoticeably(target, "id,item\n1,b\n")
    target.replace(path)
    assert "orders.csv" in str(loaded.refused())
    loaded.load(on_changed_file="replace")
    assert loaded.rows() == [(1, "b")]


def test_a_file_that_changes_just_after_it_was_read_is_read_again(site, monkeypatch):
    path, read = site.deliver("orders.csv", "id,item\n1,a\n"), Receiver._read

    def read_then_change(*arguments):
        found = read(*arguments)
        rewrite_unnoticeably(path, "id,item\n1,b\n")
        return found

    with monkeypatch.context() as patched:
        patched.setattr(Receiver, "_read", read_then_change)
        site.load()
    site.load(on_changed_file="replace")
    assert site.rows() == [(1, "b")]


def test_every_rewrite_in_quick_succession_gives_a_new_identity(tmp_path):
    path, identities = tmp_path / "a.csv", set()
    path.write_text("0")
    for number in range(10):
        rewrite_unnoticeably(path, str(number))
        identities.add(fingerprints.identity_of(SourceFile(str(path), "a.csv", "a.csv", "", 1)))
    assert len(identities - {""}) == 10


@pytest.mark.parametrize("times", ["in the future", "coarse"])
def test_times_that_prove_nothing_are_not_trusted(site, times, monkeypatch):
    path = site.deliver("orders.csv", "id,item\n1,a\n")
    if times == "coarse":
        monkeypatch.setattr("lakegate.sources.stamps._COARSE_NS", 1)
    else:
        os.utime(path, (0, time.time() + 3600))
    site.load()
    assert read_by_load(site) == {"orders.csv"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stamp", "trusted"),
    [
        ('"9bb5-2"', True),
        ("0x8DC1", True),
        ("None", False),
        ("12:1.7e9", False),
        (f'"{"0" * 32}-1"', False),
        ("a|", False),
    ],
)
def test_only_a_real_etag_is_an_identity(stamp, trusted):
    assert bool(fingerprints.identity_of(SourceFile("s3://b/a.csv", "a.csv", "a.csv", "", 1, stamp))) == trusted


@pytest.mark.slow
def test_rows_that_are_only_in_a_databases_journal_are_noticed(site):
    path = site.source / "app.db"
    with closing(sqlite3.connect(path)) as database:
        database.executescript(
            "PRAGMA journal_mode=WAL; CREATE TABLE orders (id INTEGER); INSERT INTO orders VALUES (1);"
        )
    site.load()
    assert read_by_load(site) == set()
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        for number in (2, 3):
            database.execute("INSERT INTO orders VALUES (?)", [number])
            site.load(on_changed_file="replace")
            assert len(site.rows()) == number


@pytest.mark.slow
def test_verify_and_reload_always_read(loaded):
    with opened(loaded.source) as names:
        loaded.project.verify("shop")
    assert names == read_by_load(loaded, reload=True) == {"orders.csv"}


@pytest.mark.slow
@pytest.mark.parametrize(
    "content", [None, b"", b"\x1f\x8b\x08 cut", gzip.compress(b"[]", mtime=0), gzip.compress(b"{}", mtime=0)]
)
def test_a_missing_or_damaged_cache_only_costs_a_hash(loaded, content):
    path = cache_of(loaded)
    path.unlink() if content is None else path.write_bytes(content)
    before = loaded.state(), loaded.files()
    assert read_by_load(loaded) == {"orders.csv"}
    assert (loaded.state(), loaded.files()) == before


@pytest.mark.slow
def test_a_load_with_nothing_new_saves_the_hashes_of_many_touched_files(site):
    paths = [site.deliver(f"orders_n{number}.csv", f"id,item\n{number},a\n") for number in range(60)]
    site.load()
    for path in paths:
        path.touch()
    assert [len(read_by_load(site, dry_run=dry_run)) for dry_run in (True, False, False)] == [60, 60, 0]


@pytest.mark.slow
def test_new_reading_rules_open_archives_again(site, monkeypatch):
    deliver_every_kind(site)
    site.load()
    monkeypatch.setattr(supply, "READING_RULES", 10**6)
    assert read_by_load(site) == {"schema.sql", "dump.sql", "book.xlsx", "packed.zip", "app.db"}


@pytest.mark.slow
def test_an_unchanged_file_is_loaded_again_after_a_rollback(loaded):
    loaded.project.rollback("shop")
    assert read_by_load(loaded) == {"orders.csv"}
    assert loaded.rows() == [(1, "a")]


@pytest.mark.slow
def test_a_copied_project_does_not_take_its_own_files_for_the_originals(tmp_path):
    source = tmp_path / "first" / "data"
    source.mkdir(parents=True)
    (source / "orders.csv").write_text("id,item\n1,a\n")
    Project(tmp_path / "first").load(source, dataset="shop")
    shutil.copytree(tmp_path / "first", tmp_path / "second")
    rewrite_unnoticeably(tmp_path / "second" / "data" / "orders.csv", "id,item\n1,b\n")
    for name, item in (("first", "a"), ("second", "b")):
        Project(tmp_path / name).load(dataset="shop", on_changed_file="replace")
        assert Project(tmp_path / name).sql("SELECT item FROM raw.shop.orders").rows() == [(item,)]


@pytest.mark.slow
def test_a_purge_removes_the_cache_and_the_file_stays_out(loaded):
    loaded.deliver("orders_2.csv", "id,item\n2,b\n")
    loaded.load()
    loaded.project.drop("shop", file="orders_2.csv", purge=True)
    assert not list(loaded.folder.rglob("fingerprints*"))
    loaded.load()
    assert loaded.rows() == [(1, "a")]


@pytest.fixture
def bucket(site, relay):
    """A source on S3, with the lake in another bucket."""
    relay.s3.host(site)
    return relay.s3.new_bucket()


def requests_of_load(site, relay, bucket, **options):
    """Those to the source's files, and all others."""
    relay.requests.clear()
    site.load(bucket.url("in"), table="orders", **options)
    to_files = [r for r in relay.requests if r.path.startswith(f"/{bucket.root[5:]}/in/orders")]
    return [(r.method, r.path.rpartition("/")[2]) for r in to_files], [r for r in relay.requests if r not in to_files]


@pytest.mark.slow
def test_on_s3_a_load_asks_only_for_new_files(site, relay, bucket):
    def put(numbers, item="a"):
        for number in numbers:
            bucket.write(bucket.url(f"in/orders_n{number}.csv"), f"id,item\n{number},{item}\n".encode())

    put(range(2))
    requests_of_load(site, relay, bucket)
    none, few = requests_of_load(site, relay, bucket)
    put(range(2, 22))
    new, others = requests_of_load(site, relay, bucket)
    assert sorted(new) == sorted(("GET", f"orders_n{number}.csv") for number in range(2, 22))
    assert [r.method for r in others if "/files/" in r.path and r.path.endswith(".csv")] == ["PUT"] * 20
    assert not [r for r in others if "Expect" in r.headers]
    still_none, many = requests_of_load(site, relay, bucket)
    assert none == still_none == []
    assert len(many) <= len(few) + 1 < 30  # the ledger has one more segment at most
    assert {request.method for request in many} <= {"GET", "HEAD"}
    put([7], "b")
    assert requests_of_load(site, relay, bucket, on_changed_file="replace")[0] == [("GET", "orders_n7.csv")]
    assert (7, "b") in site.rows()


@pytest.mark.slow
def test_an_etag_is_not_tied_to_bytes_of_another_version(site, relay, bucket):
    url, versions = bucket.url("in/orders.csv"), [b"id,item\n1,b\n"]
    bucket.write(url, b"id,item\n1,a\n")

    def replace_after_listing(request):
        if request.method == "GET" and request.path.endswith("in/orders.csv") and versions:
            bucket.write(url, versions.pop())

    relay.spoil = replace_after_listing
    requests_of_load(site, relay, bucket)
    assert site.rows() == [(1, "b")]
    bucket.write(url, b"id,item\n1,a\n")  # which brings the listed ETag back
    requests_of_load(site, relay, bucket, on_changed_file="replace")
    assert site.rows() == [(1, "a")]


@pytest.mark.slow
def test_a_download_in_parts_never_mixes_two_versions(relay, tmp_path):
    store, size = relay.s3.new_bucket(), 9 * 2**20
    store.write(store.url("large"), b"a" * size)
    parts = []

    def replace_between_parts(request):
        if "Range" in request.headers and not request.headers["Range"].startswith("bytes=0-") and not parts:
            parts.append(request)
            store.write(store.url("large"), b"b" * size)

    relay.spoil = replace_between_parts
    etag = store.download(store.url("large"), tmp_path / "copy")
    assert parts
    assert (set((tmp_path / "copy").read_bytes()), etag) == ({ord("b")}, store.etag(store.url("large")))
