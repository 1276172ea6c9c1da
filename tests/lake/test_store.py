import random
import resource
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import pytest

from lakegate import LakegateError, LoadRefused
from lakegate.lake.s3_access import S3Access
from lakegate.lake.settings import StorageSettings
from lakegate.lake.store import PART_BYTES, Store, side_by_side
from tests.relay import relay_to
from tests.servers import S3Server, free_port


@pytest.fixture
def no_waiting(monkeypatch):
    monkeypatch.setattr("lakegate.lake.s3.LONGEST_WAIT", 0)


def access(**environment):
    return S3Access.configured(StorageSettings(), environment)


def test_berdl_variables_come_first_and_are_never_mixed_with_those_of_aws():
    aws = {"AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b", "AWS_SESSION_TOKEN": "c", "AWS_REGION": "eu-west-1"}
    assert access(**aws) == S3Access(None, "eu-west-1", "a", "b", "c")
    assert access(**aws, MINIO_ACCESS_KEY="m", MINIO_SECRET_KEY="n") == S3Access(None, "eu-west-1", "m", "n")
    with pytest.raises(LakegateError, match="Set both MINIO_ACCESS_KEY and MINIO_SECRET_KEY"):
        access(**aws, MINIO_ACCESS_KEY="m").resolved()


def test_an_endpoint_without_a_scheme_is_secure_unless_told_otherwise():
    assert access(MINIO_ENDPOINT_URL="localhost:9000").endpoint == "https://localhost:9000"
    assert access(MINIO_ENDPOINT_URL="localhost:9000", MINIO_SECURE="False").endpoint == "http://localhost:9000"


def test_a_full_disk_leaves_no_half_line_in_a_log(tmp_path):
    log = tmp_path / "log"
    log.write_bytes(b"first\n")
    script = f"from lakegate.lake.store import Store; Store('').append({str(log)!r}, b'x' * 20)"
    done = subprocess.run(
        [sys.executable, "-B", "-c", script],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10)),
        capture_output=True,
        check=False,
    )
    assert b"File too large" in done.stderr
    assert log.read_bytes() == b"first\n"


def test_everything_of_a_load_lies_in_the_bucket(site, s3):
    bucket = s3.new_bucket()
    site.configure(s3.variables, storage={"url": bucket.root.replace("s3://", "s3a://")})
    bucket.write(bucket.url("in/orders/a b+c?ü#[1].csv"), b"id,item\n1,a\n2,b,spare\n3,c\n")
    [table] = site.load(bucket.url("in")).tables
    assert (table.rows_written, table.rows_rejected) == (2, 1)
    assert site.project.sql("SELECT item FROM raw.shop.orders ORDER BY id")["item"].to_list() == ["a", "c"]
    assert site.project.sql("SELECT line FROM raw.shop._rejects").rows() == [(3,)]
    home = bucket.url("tenant-general-warehouse/raw/datasets/shop/")
    kept = {url.removeprefix(home).partition("/")[0] for url, _ in bucket.find(home)}
    assert kept >= {"files", "ledger", "rejects", "metadata", "config", "_ingest_progress.jsonl"}
    assert [path.name for path in (site.folder / "lake").iterdir()] == ["catalog.db"]
    assert site.load(bucket.url("in")).tables[0].rows_written == 0


def test_a_profile_gives_the_keys_to_every_reader(site, s3, monkeypatch):
    profile, keys = f"team{free_port()}", site.root / "credentials"
    keys.write_text(f"[{profile}]\naws_access_key_id={s3.access_key}\naws_secret_access_key={s3.secret_key}\n")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(keys))
    site.configure({"AWS_ENDPOINT_URL": s3.endpoint, "AWS_PROFILE": profile}, storage={"url": s3.new_bucket().root})
    site.deliver("orders.csv", "id,item\n1,a\n")
    site.load()
    assert site.project.sql("SELECT item FROM raw.shop.orders").rows() == [("a",)]


def test_a_large_upload_goes_in_parts_that_each_carry_a_checksum(relay, tmp_path):
    store, content = relay.s3.new_bucket(), random.Random(1).randbytes(2 * PART_BYTES + 5)
    (tmp_path / "large").write_bytes(content)
    store.place([(str(tmp_path / "large"), store.url("large"))])
    parts = [request for request in relay.requests if "partNumber=" in request.path]
    assert len(parts) == 3
    assert all("Content-MD5" in part.headers for part in parts)
    store.download(store.url("large"), tmp_path / "back")
    assert (tmp_path / "back").read_bytes() == content


def test_the_first_upload_that_fails_ends_those_that_have_not_begun(relay, tmp_path):
    store, path = relay.s3.new_bucket(), tmp_path / "file"
    path.write_bytes(b"rows")
    relay.spoil = lambda request: 403 if request.path.endswith("/3") else None
    with pytest.raises(LakegateError, match=r"refused access to s3://\S+/3 "):
        store.place([(str(path), store.url(str(number))) for number in range(500)])
    sent = [request for request in relay.requests if request.method == "PUT" and request.path[-1].isdigit()]
    assert 0 < len(list(store.find(store.root))) < len(sent) < 250


@pytest.mark.services
def test_an_upload_that_is_damaged_on_the_way_is_sent_again():
    with relay_to(S3Server.real()) as relay:
        store, faults = relay.s3.new_bucket(), ["garble"]
        relay.spoil = lambda _: faults and faults.pop()
        store.write(store.url("file"), b"as it was")
        assert store.read(store.url("file")) == b"as it was"
        assert [request.method for request in relay.requests[1:]] == ["PUT", "PUT", "GET"]


@pytest.mark.slow
def test_a_load_outlasts_passing_faults(site, relay, no_waiting):
    relay.s3.host(site)
    tries = Counter()

    def spoil(request):
        tries[request.method, request.path] += 1
        faults = {1: 503, 2: "cut" if request.method == "GET" else "drop"}
        return faults.get(tries[request.method, request.path])

    relay.spoil = spoil
    for day in (1, 2):
        site.deliver(f"orders_{day}.csv", f"id,item\n{day},a\n")
        site.load(table="orders")
    assert site.rows() == [(1, "a"), (2, "a")]


def test_a_large_download_that_is_cut_off_is_fetched_again(relay, tmp_path):
    store, content, faults = relay.s3.new_bucket(), random.Random(2).randbytes(PART_BYTES + 5), ["cut"]
    store.write(store.url("large"), content)
    relay.spoil = lambda request: ("Range" in request.headers and faults and faults.pop()) or None
    store.download(store.url("large"), tmp_path / "back")
    assert (faults, (tmp_path / "back").read_bytes()) == ([], content)


def test_a_store_that_vanishes_midway_fails_the_load_and_a_rerun_completes_it(site, relay, no_waiting):
    relay.s3.host(site)
    site.deliver("orders.csv", "id,item\n1,a\n")
    relay.spoil = lambda _: "drop" if any("/data/" in request.path for request in relay.requests) else None
    with pytest.raises(LoadRefused, match=r"does not answer.*MINIO_ENDPOINT_URL"):
        site.load()
    assert site.table() is None
    relay.spoil = lambda _: None
    site.load()
    assert site.rows() == [(1, "a")]


def test_a_missing_bucket_is_named_and_not_made(site, s3):
    site.configure(s3.variables, storage={"url": "s3://no-such-bucket/lake"})
    site.deliver("orders.csv", "id,item\n1,a\n")
    with pytest.raises(LoadRefused, match="has no bucket no-such-bucket"):
        site.load()


@pytest.mark.services
@pytest.mark.parametrize(
    ("keys", "remedy"),
    [({"secret_key": "not-the-secret"}, "Check MINIO_ACCESS_KEY"), ({"access_key": None, "secret_key": None}, "wants")],
)
def test_wrong_or_missing_keys_are_told_apart(keys, remedy):
    store = S3Server.real().new_bucket()
    with pytest.raises(LakegateError, match=remedy):
        Store(store.root, replace(store.s3, **keys)).write(store.url("file"), b"x")


@pytest.mark.services
def test_rival_writers_lose_no_line_of_a_log():
    store, lines = S3Server.real().new_bucket(), [f"line {number}\n".encode() for number in range(6)]
    side_by_side(lambda line: store.append(store.url("log"), line), lines)
    assert sorted(store.read(store.url("log")).splitlines(keepends=True)) == lines


def test_removing_takes_no_name_for_a_pattern_or_a_prefix(s3):
    store = s3.new_bucket()
    for name in ("a*/x", "a*b/x", "ab/x"):
        store.write(store.url(name), b"x")
    store.remove(store.url("a*"))
    assert sorted(url for url, _ in store.find(store.root)) == [store.url("a*b/x"), store.url("ab/x")]
