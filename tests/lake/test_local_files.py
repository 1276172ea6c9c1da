"""The store on a disk: moves between file systems, scratch folders and odd paths."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from lakegate import LakegateError, Project

ORDERS = "id,item\n" + "".join(f"{number},a\n" for number in range(100))


def bronze_files(site):
    return [path for path in (site.folder / "lake").glob("*/raw/datasets/shop/files/*/*") if path.is_file()]


@pytest.fixture
def distant_bronze(site):
    """Puts bronze on another file system than the rest of the lake."""
    if not Path("/dev/shm").is_dir() or Path("/dev/shm").stat().st_dev == site.root.stat().st_dev:
        pytest.skip("needs a second file system")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        (site.folder / "lake").mkdir()
        (site.folder / "lake/tenant-general-warehouse").symlink_to(folder)
        yield


def test_a_full_disk_leaves_no_cut_file_in_bronze_on_another_file_system(site, distant_bronze, monkeypatch):
    def half(source, target, **_):
        Path(target).write_bytes(Path(source).read_bytes()[:50])
        raise OSError(28, "No space left on device")

    site.deliver("orders.csv", ORDERS)
    with monkeypatch.context() as patch, pytest.raises(LakegateError, match="disk is full"):
        patch.setattr(shutil, "copyfile", half)
        site.load()
    assert bronze_files(site) == []
    site.load()
    assert [path.read_text() for path in bronze_files(site)] == [ORDERS]


def test_a_cut_file_that_is_in_bronze_already_is_replaced(site):
    site.deliver("orders.csv", ORDERS)
    site.load()
    [kept] = bronze_files(site)
    kept.write_text(ORDERS[:50])
    site.load(reload=True)
    assert kept.read_text() == ORDERS


def test_the_scratch_folder_of_a_killed_first_load_goes_with_the_next_load(site):
    site.deliver("orders.csv", ORDERS)
    script = (
        "import os, sys; from lakegate import Project; from lakegate.lake.catalog import Catalog\n"
        "Catalog.create = lambda *_: os.kill(os.getpid(), 9)\n"
        "Project(sys.argv[1]).load(sys.argv[2], dataset='shop')"
    )
    killed = subprocess.run([sys.executable, "-c", script, site.folder, site.source], check=False)
    assert killed.returncode == -signal.SIGKILL
    assert list(site.folder.rglob(".lakegate-scratch-*"))
    site.load()
    assert list(site.folder.rglob(".lakegate-scratch-*")) == []


@pytest.mark.parametrize("name", ["~x", "~", "~root"])
def test_a_folder_whose_name_starts_with_a_tilde_is_no_home(site, name, monkeypatch):
    monkeypatch.setenv("HOME", os.fspath(site.source))
    monkeypatch.chdir(site.folder)
    (site.folder / name).mkdir()
    (site.folder / name / "orders.csv").write_text("id,item\n1,a\n")
    site.load(f"./{name}")
    (site.folder / name / "orders_2.csv").write_text("id,item\n2,b\n")
    site.project.load("shop")
    assert site.rows() == [(1, "a"), (2, "b")]


def test_the_demo_leaves_its_contract_as_it_is(tmp_path):
    checkout = Path(__file__).parents[2]
    for folder in ("datasets", "examples/shop"):
        shutil.copytree(checkout / folder, tmp_path / folder)
    assert Project(tmp_path).load("shop").success
    assert (tmp_path / "datasets/shop.yaml").read_text() == (checkout / "datasets/shop.yaml").read_text()


def test_importing_lakegate_keeps_the_hosts_retry_hooks():
    script = (
        "import stamina.instrumentation as hooks; hooks.set_on_retry_hooks([print]); import lakegate.lake.s3\n"
        "import lakegate.sources.web.fetching, lakegate.load.alerts\n"
        "import lakegate.sources.web.downloads, lakegate.load.alerts\n"
        "assert hooks.get_on_retry_hooks() == (print,)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_path_with_a_nul_character_is_refused(site):
    with pytest.raises(LakegateError, match="NUL character"):
        site.load("orders\0.csv")
