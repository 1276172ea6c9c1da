"""Many small files are copied and hashed in processes, with the result that each would have had alone."""

import hashlib
import os
import sqlite3
from contextlib import closing

import pytest

from lakegate.sources import receiving, small_copies
from tests.sources.test_unchanged_files import read_by_load

COUNT = 20


@pytest.fixture
def many(site, monkeypatch):
    monkeypatch.setattr(receiving, "_FILES_A_PROCESS", 5)
    monkeypatch.setattr(receiving, "may_start_processes", lambda: True)
    for number in range(COUNT):
        site.deliver(f"orders/{number} é.csv", f"id,item\n{number},a\n")
    return site


def require_loaded(site):
    hashes = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in (site.source / "orders").iterdir()}
    found = site.project.sql("SELECT id, parse_filename(_source_file), _source_sha256 FROM orders ORDER BY id").rows()
    assert found == [(number, f"{number} é.csv", hashes[f"{number} é.csv"]) for number in range(COUNT)]
    assert site.project.verify().success


def test_this_process_opens_none_of_them_and_the_next_load_knows_them(many):
    assert not {name for name in read_by_load(many) if name.endswith(".csv")}
    require_loaded(many)
    many.deliver("orders/new.csv", "id,item\n99,b\n")
    assert {name for name in read_by_load(many) if name.endswith(".csv")} == {"new.csv"}


@pytest.mark.parametrize("failure", ["_PROGRAM", "executable"])
def test_the_files_of_a_process_that_fails_are_read_here(many, monkeypatch, failure):
    monkeypatch.setattr(small_copies if failure == "_PROGRAM" else small_copies.sys, failure, "/no/such/program")
    many.load()
    require_loaded(many)


def test_a_module_in_the_working_folder_is_not_run(many, monkeypatch):
    (many.root / "hashlib.py").write_text("open('was-run', 'w')")
    monkeypatch.chdir(many.root)
    many.load()
    assert not (many.root / "was-run").exists()


def test_a_database_among_them_still_gets_its_journal(many):
    with closing(sqlite3.connect(many.source / "towns.db")) as database:
        database.executescript("PRAGMA journal_mode = WAL; CREATE TABLE towns (id INT); INSERT INTO towns VALUES (7)")
        many.load()
    assert many.rows("towns") == [(7,)]


def test_a_file_that_changes_while_it_is_read_is_left_to_the_caller(tmp_path, monkeypatch):
    (source := tmp_path / "source").write_text("id\n1\n")

    def overtaken(path):
        source.write_text("id\n1\n2\n")
        return b"id\n1"

    monkeypatch.setattr(small_copies, "read_small", overtaken)
    assert small_copies.copy_small(str(source), str(tmp_path / "copy")) is None


def test_so_is_what_is_no_small_plain_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "large").write_bytes(bytes(small_copies.SMALL_BYTES + 1))
    (tmp_path / "small").write_bytes(b"x")
    orders = [(str(tmp_path / name), str(tmp_path / f"{name}.copy")) for name in ("pipe", "gone", "small", "large")]
    copies = small_copies.copy_in_processes(orders, 3)
    assert [copy and copy.sha256 for copy in copies] == [None, None, hashlib.sha256(b"x").hexdigest(), None]
    assert [path.name for path in tmp_path.glob("*.copy")] == ["small.copy"]
