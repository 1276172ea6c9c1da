import sys

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

FILES = {
    "in/orders_1.csv": b"id\n1\n",
    "in/orders_2.csv": b"id\n2\n",
    "in/.orders_3.csv": b"id\n3\n",
    "in/old/orders_4.csv": b"id\n4\n",
    "inner/orders_5.csv": b"id\n5\n",
    "odd [1]/orders_6.csv": b"id\n6\n",
}
CHOICES = [
    ("in", [1, 2, 4]),
    ("in/", [1, 2, 4]),
    ("in/orders_1.csv", [1]),
    ("in/*.csv", [1, 2]),
    ("in*/**/orders_[245].csv", [2, 4, 5]),
    ("odd [1]", [6]),
]


def ids_in(site):
    return sorted(row[0] for row in site.rows())


@pytest.fixture
def bucket(site, moto):
    store = moto.new_bucket()
    site.configure(moto.variables)
    for name, content in FILES.items():
        store.write(store.url(name), content)
    return store


@pytest.mark.parametrize(("source", "ids"), CHOICES)
def test_local_paths_and_patterns(site, source, ids):
    for file in FILES.items():
        site.deliver(*file)
    site.load(f"{site.source}/{source}", table="orders")
    assert ids_in(site) == ids


@pytest.mark.parametrize(("source", "ids"), CHOICES)
def test_s3_prefixes_and_patterns(site, bucket, source, ids):
    site.load(bucket.url(source), table="orders")
    assert ids_in(site) == ids


def test_s3a_is_the_same_place_and_content_of_the_same_size_is_noticed(site, bucket, moto, stored):
    site.load(bucket.url("in").replace("s3:", "s3a:"), table="orders")
    assert site.load(bucket.url("in")).tables[0].rows_written == 0
    bucket.write(bucket.url("in/orders_2.csv"), b"id\n9\n")
    assert "orders_2.csv" in str(site.refused(bucket.url("in")))
    assert moto.secret_key.encode() not in stored()


def test_a_place_with_nothing_in_it_is_explained(site, bucket):
    for source in (f"{site.source}/gone", f"{site.source}/*.csv", bucket.url("gone"), f"{bucket.root}-gone/in"):
        assert source.rpartition("/")[0].removeprefix("s3://") in str(site.refused(source))
    assert "ftp:// address is not supported" in str(site.refused("ftp://127.0.0.1/orders.csv"))


def test_gs_names_its_extra(site, monkeypatch):
    monkeypatch.setitem(sys.modules, "gcsfs", None)
    assert "[gcs]" in str(site.refused("gs://bucket/orders.csv"))


def test_gs_goes_through_whichever_filesystem_has_that_scheme(site, monkeypatch):
    class StandIn(MemoryFileSystem):
        """Names its files as gcsfs does, which would look for credentials on the network."""

        protocol, store, pseudo_dirs = "gs", {}, [""]

        @classmethod
        def _strip_protocol(cls, path):
            return path.removeprefix("gs://").rstrip("/")

    monkeypatch.setitem(sys.modules["fsspec.registry"]._registry, "gs", StandIn)
    fsspec.filesystem("gs").pipe({f"gs://bucket/{name}": content for name, content in FILES.items()})
    site.load("gs://bucket/in/*.csv")
    assert ids_in(site) == [1, 2]
