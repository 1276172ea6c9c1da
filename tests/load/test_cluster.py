import gzip
import json
import os
import signal
import threading
import time
import zipfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lakegate import LoadRefused
from lakegate.lake.workspace import Workspace
from lakegate.load import supply, workers
from lakegate.load.request import LoadRequest, Observer
from lakegate.load.run import run_load
from lakegate.sources import cluster_bronze
from lakegate.sources.cluster_bronze import ClusterBronze
from lakegate.sources.receiving import Receiver
from tests.relay import relay_to
from tests.servers import free_port
from tests.site import Site

TABLES = ("orders", "events", "prices", "packed", "unnamed")


@pytest.fixture(autouse=True)
def small_tasks(monkeypatch):
    monkeypatch.setattr(workers, "_LEAST_TASK_BYTES", 16 * 2**10)


@pytest.fixture
def plain(tmp_path_factory):
    return Site(tmp_path_factory.mktemp("plain"))


def deliver(*sites, rows=6_000):
    """Files that are cut into parts, with a bad row, line breaks in values and a type that widens at the very end."""
    orders = "".join(f'{number},"caf\xe9\n{number * 7919}",{number % 50}\n' for number in range(rows))
    events = "".join(json.dumps({"id": number, "tags": [f"t{number}"]}) + "\n" for number in range(rows))
    prices = pa.table({"id": range(rows * 4), "kind": [f"k{number % 977}" for number in range(rows * 4)]})
    for site in sites:
        site.deliver("orders.csv", f"id,note,code\n{orders}1,2,3,4\n{rows},last,007\n".encode("cp1252"))
        site.deliver("events.jsonl", events)
        site.deliver("packed.csv.gz", gzip.compress(f"number,text,size\n{orders}".encode(), mtime=0))
        site.deliver("unnamed.csv", gzip.compress(f"count,text,size\n{orders}".encode(), mtime=0))
        pq.write_table(prices, site.source / "prices.parquet", row_group_size=rows // 4)


def outcome(site):
    rejects = site.project.sql("SELECT * FROM raw.shop._rejects").rows()
    return [(site.types(name), site.rows(name, lineage=True)) for name in TABLES], rejects


@contextmanager
def dask_cluster(site, workers=2, **settings):
    from distributed import LocalCluster

    # Without a nanny's restarts a killed worker stays lost, so only the scheduler can make up for it.
    with LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        scheduler_port=0,
        dashboard_address="127.0.0.1:0",
        local_directory=str(site.root / "dask"),
        memory_limit=0,
    ) as cluster:
        for nanny in cluster.workers.values():
            nanny.auto_restart = False
        site.configure(cluster={"scheduler": cluster.scheduler_address, **settings})
        yield cluster


class Midway(Observer):
    """Acts once, when some of the staging is done and some is not."""

    def __init__(self, action):
        self.action, self.acted = action, False

    def progress(self, done, total):
        if 0 < done < total and not self.acted:
            self.acted = True
            self.action()


def load_watched(site, observer):
    report = run_load(site.project.workspace, LoadRequest.of(source=site.source, dataset="shop"), observer)
    assert observer.acted
    return report


def use_executor(monkeypatch, executor):
    @contextmanager
    def elsewhere(address, patience, store, folder):
        store.write(f"{folder}/marker", b"")
        yield executor, [1, 1]

    monkeypatch.setattr(Workspace, "scheduler", "tcp://127.0.0.1:1")
    monkeypatch.setattr(supply, "open_cluster", elsewhere)


@pytest.mark.slow
def test_workers_elsewhere_fetch_only_their_parts_and_stage_the_same_rows(site, plain, s3, monkeypatch):
    deliver(site, plain)
    plain.load()
    with relay_to(s3) as relay, ThreadPoolExecutor(2) as executor:
        relay.s3.host(site)
        use_executor(monkeypatch, executor)
        site.load()
        for name in ("orders.csv", "events.jsonl", "prices.parquet"):
            fetched = [r.answered_bytes for r in relay.requests if r.method == "GET" and r.path.endswith(name)]
            assert len(fetched) > 2
            assert max(fetched) < (site.source / name).stat().st_size * 0.6
        assert outcome(site) == outcome(plain)


@pytest.fixture
def received(monkeypatch):
    """The names of the files that were read whole, by whether the committer or a worker did."""
    names, receive = {"committer": [], "worker": []}, Receiver._receive

    def noted(receiver, file, keep):
        names["committer" if isinstance(receiver, ClusterBronze) else "worker"].append(file.name)
        return receive(receiver, file, keep)

    monkeypatch.setattr(Receiver, "_receive", noted)
    return names


@pytest.mark.parametrize("place", ["disk", pytest.param("s3", marks=pytest.mark.slow)])
def test_the_committer_neither_hashes_nor_copies_a_file(site, plain, moto, place, monkeypatch, request):
    deliver(site, plain)
    plain.load()
    source, received = site.source, request.getfixturevalue("received")
    if place == "s3":
        moto.host(site)
        bucket = moto.new_bucket()
        bucket.copy([(str(path), bucket.url("in", path.name)) for path in site.source.iterdir()])
        source = bucket.url("in")
    with ThreadPoolExecutor(2) as executor:
        use_executor(monkeypatch, executor)
        site.load(source)
        assert (received["committer"], set(received["worker"])) == ([], {p.name for p in site.source.iterdir()})
        received["worker"].clear()
        site.load(source)
        assert received == {"committer": [], "worker": []}
    assert outcome(site) == outcome(plain)
    assert site.project.verify("shop").success


def test_an_archive_of_many_tables_is_not_fetched_once_for_each(site, received, monkeypatch):
    with zipfile.ZipFile(site.source / "all.zip", "w") as archive:
        for name in ("ants", "bees", "cows", "dogs", "eels", "fish"):
            archive.writestr(f"{name}.csv", f"{name}\n1\n")
    with ThreadPoolExecutor(2) as executor:
        use_executor(monkeypatch, executor)
        assert len(site.load().tables) == 6
    assert received["committer"] == ["all.zip"]
    assert len(received["worker"]) <= 4


def test_the_committer_steps_in_where_workers_have_other_files_at_the_source(site, plain, received, monkeypatch):
    deliver(site, plain)
    monkeypatch.setattr(cluster_bronze, "local_stamp", lambda _: "that of another file")
    with ThreadPoolExecutor(2) as executor, monkeypatch.context() as patched:
        use_executor(patched, executor)
        site.load()
    assert (sorted(received["committer"]), received["worker"]) == (sorted(p.name for p in site.source.iterdir()), [])
    plain.load()
    assert outcome(site) == outcome(plain)


def test_nothing_enters_bronze_that_is_declined_or_changes_after_its_hash(site, monkeypatch):
    site.deliver("secret.csv", "pin\n1234\n")
    path = site.deliver("orders.csv", "id,item\n1,a\n")

    class Changing(Observer):
        def confirm(self, plan):
            return path.write_text("id,item\n1,b\n")

    with ThreadPoolExecutor(2) as executor:
        use_executor(monkeypatch, executor)
        request = LoadRequest.of(source=site.source, dataset="shop", skip=["secret.csv"])
        assert "changed while it was being read" in run_load(site.project.workspace, request, Changing()).errors[0]
        site.load(skip=["secret.csv"])
    assert [(kept.name, kept.read_text()) for kept in site.folder.rglob("*.csv")] == [("orders.csv", path.read_text())]


@pytest.mark.parametrize("name", ["orders.csv", "packed.csv.gz"])
def test_a_worker_refuses_a_bronze_copy_that_was_altered(site, name, monkeypatch):
    deliver(site)
    with ThreadPoolExecutor(2) as executor:
        use_executor(monkeypatch, executor)
        site.load(site.source / name)
        [bronze] = site.folder.rglob(name)
        content = bronze.read_bytes()
        bronze.write_bytes(content[:9000] + b"0" + content[9001:])
        with pytest.raises(LoadRefused, match=r"bronze copy .* is missing or altered"):
            site.load(site.source / name, mode="overwrite")


def test_a_dry_run_needs_no_cluster_and_writes_nothing(site):
    site.configure(cluster={"scheduler": f"tcp://127.0.0.1:{free_port()}"})
    site.deliver("orders.csv", "id,item\n1,a\n")
    before = site.files()
    assert site.load(dry_run=True).tables[0].rows_written == 1
    assert site.files() == before


@pytest.mark.slow
def test_any_executor_will_do(site, plain, monkeypatch):
    deliver(site, plain)
    plain.load()
    with ProcessPoolExecutor(2, mp_context=get_context("spawn")) as executor:
        use_executor(monkeypatch, executor)
        site.load()
    assert outcome(site) == outcome(plain)


@pytest.mark.slow
@pytest.mark.parametrize("store", ["disk", "s3"])
def test_a_worker_killed_midway_costs_no_row(site, plain, store, request):
    if store == "s3":
        request.getfixturevalue("moto").host(site)
    deliver(site, plain, rows=20_000)
    plain.load()
    with dask_cluster(site) as cluster:
        victims = []

        def kill_a_busy_worker():
            busy = max(cluster.scheduler.workers.values(), key=lambda worker: len(worker.processing))
            victims.append((busy.address, len(busy.processing)))
            os.kill(cluster.workers[busy.name].pid, signal.SIGKILL)

        report = load_watched(site, Midway(kill_a_busy_worker))
        [(address, unfinished)] = victims
        assert unfinished > 0
        assert address not in cluster.scheduler.workers
    assert report.success, report.errors
    assert outcome(site) == outcome(plain)
    assert receipt(site) == receipt(plain)
    assert not [url for url in site.files() if "/_staging/" in url]


def receipt(site):
    manifest = site.run("manifest", "shop", "-o", "-").stdout
    assert "prices.parquet" in manifest
    return manifest


@pytest.mark.slow
def test_losing_every_worker_ends_the_load(site):
    deliver(site, rows=40_000)
    with dask_cluster(site, workers=1, patience=2) as cluster:
        report = load_watched(site, Midway(lambda: cluster.scale(0)))
    assert "had no worker for 2 s" in report.errors[0]
    assert site.table() is None


@pytest.mark.slow
def test_nothing_is_asked_of_a_client_while_it_is_closed_for_lack_of_workers(site, monkeypatch):
    """Such a call would wait for a loop that is about to stop."""
    from distributed import Client

    closing, too_late, close, sync = set(), [], Client.close, Client.sync

    def close_slowly(client, *arguments):
        if is_watcher := threading.current_thread() is not threading.main_thread():
            closing.add(client)
        close(client, *arguments)
        time.sleep(1 if is_watcher else 0)
        closing.discard(client)

    def noting(client, function, *arguments, **options):
        if client in closing and threading.current_thread() is threading.main_thread():
            too_late.append(function)
            raise RuntimeError
        return sync(client, function, *arguments, **options)

    monkeypatch.setattr(Client, "close", close_slowly)
    monkeypatch.setattr(Client, "sync", noting)
    deliver(site, rows=40_000)
    with dask_cluster(site, workers=1, patience=2) as cluster:
        report = load_watched(site, Midway(lambda: cluster.scale(0)))
    assert "had no worker for 2 s" in report.errors[0] and not too_late


@pytest.mark.slow
def test_losing_the_scheduler_ends_the_load(site):
    deliver(site, rows=40_000)
    with dask_cluster(site, workers=1) as cluster:
        report = load_watched(site, Midway(cluster.close))
    assert "went away" in report.errors[0]
    assert site.table() is None


@pytest.mark.slow
def test_the_doctor_sees_the_cluster_and_a_workers_refusal_comes_back_in_words(site):
    site.deliver("orders.csv", "id,item\n1,a\n")
    with dask_cluster(site, workers=1):
        assert "1 thread" in site.run("doctor").stdout
        site.load()
        site.deliver("orders_2.csv.gz", gzip.compress(b"id,item\n2,b\n"))
        site.load()
        [bronze] = site.folder.rglob("orders_2.csv.gz")
        bronze.write_bytes(bronze.read_bytes()[::-1])  # one of another size would be replaced
        assert "is missing or altered" in str(site.refused(mode="overwrite"))


@pytest.mark.slow
def test_a_scheduler_that_does_not_answer_is_named(site):
    site.configure(cluster={"scheduler": f"tcp://127.0.0.1:{free_port()}"})
    site.deliver("orders.csv", "id,item\n1,a\n")
    assert "cluster.scheduler" in str(site.refused())
