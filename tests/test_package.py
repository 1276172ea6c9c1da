"""lakegate as a user gets it: installed by plain pip, and run far from this checkout."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.manual.pages import DOCS, follow
from tests.processes import asset_keys, eventually, running
from tests.servers import free_port

pytestmark = pytest.mark.slow

CHECKOUT = Path(__file__).parents[1]
PACKAGES = ("lakegate", "ingest_assets", "resources")
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "VIRTUAL_ENV"))}


def run(*command, cwd=None, status=0, **variables):
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, env=ENVIRONMENT | variables, capture_output=True, text=True, check=False
    )
    assert done.returncode == status, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout + done.stderr * bool(status)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, committed or not, as a repository."""
    copy = tmp_path_factory.mktemp("repository")
    for name in PACKAGES:
        shutil.copytree(CHECKOUT / name, copy / name)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(CHECKOUT / name, copy)
    run("git", "init", cwd=copy)
    run("git", "add", ".", cwd=copy)
    run("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-m", "All", cwd=copy)
    return copy


@pytest.fixture(scope="module")
def scripts(tmp_path_factory, repository):
    """The bin folder of a new environment that has the wheel."""
    folder = tmp_path_factory.mktemp("installed")
    run(sys.executable, "-m", "venv", folder / "environment")
    scripts = folder / "environment" / "bin"
    run(scripts / "pip", "wheel", "--no-deps", "--wheel-dir", folder, repository)
    [wheel] = folder.glob("*.whl")
    assert {f"{package}/py.typed" for package in PACKAGES} <= set(zipfile.ZipFile(wheel).namelist())
    assert "lakegate/contracts/contract.schema.json" in zipfile.ZipFile(wheel).namelist()
    pins = [f"--constraint={path}" for path in CHECKOUT.glob("constraints.txt")]
    run(scripts / "pip", "install", "--no-compile", *pins, wheel)
    yield scripts
    shutil.rmtree(folder)


@pytest.fixture
def project(site):
    """A user's folder, with modules of their own that have the names of ours."""
    for name in ("resources.py", "definitions.py"):
        (site.folder / name).write_text("raise SystemExit('this file is not for lakegate')\n")
    site.deliver("orders.csv", "id,item\n007,a\n")
    return site.folder


def load_and_read(scripts, project):
    run(scripts / "lakegate", "load", "../source", "--dataset", "shop", "--yes", cwd=project)
    rows = run(scripts / "lakegate", "sql", "SELECT id, item FROM raw.shop.orders", "--json", cwd=project)
    assert json.loads(rows) == [{"id": "007", "item": "a"}]


def follow_the_tutorial(scripts, folder):
    assert any("orders_2026-12-07.csv" in inbox for inbox in follow(DOCS / "tutorial.md", folder, scripts))


def test_the_wheel_runs_the_tutorial(scripts, tmp_path):
    follow_the_tutorial(scripts, tmp_path)


def test_the_wheel_loads_a_file_from_another_folder(scripts, project):
    load_and_read(scripts, project)
    run(scripts / "lakegate", "verify", cwd=project)
    run(scripts / "lakegate", "onboard", "../source/orders.csv", "--dataset", "more", "--yes", cwd=project)
    assert run(scripts / "lakegate", "--version").startswith("lakegate 0.")


def test_dev_serves_a_folder_that_has_modules_named_like_ours(scripts, project):
    load_and_read(scripts, project)
    port, log = free_port(), project.parent / "dev.log"
    command = [scripts / "lakegate", "dev", "--port", port, "--api-port", free_port()]
    with running(command, log, cwd=project, env=ENVIRONMENT):
        assert ["raw", "shop", "orders"] in eventually(lambda: asset_keys(port), log)


def test_the_dagster_command_uses_a_new_project_as_it_is(scripts, project, site):
    run(scripts / "lakegate", "init", cwd=project)
    load_and_read(scripts, project)
    site.deliver("orders_2.csv", "id,item\n008,b\n")
    run(scripts / "dagster", "definitions", "validate", cwd=project)
    selection = ("-f", "lakegate_definitions.py", "--select", "raw/shop/orders")
    run(scripts / "dagster", "asset", "materialize", *selection, cwd=project)
    assert site.rows() == [("007", "a"), ("008", "b")]


def test_a_missing_extra_is_named(scripts, site):
    nowhere = f"127.0.0.1:{free_port()}"
    site.configure(catalog={"uri": f"postgresql://{nowhere}/lake"}, cluster={"scheduler": f"tcp://{nowhere}"})
    findings = run(scripts / "lakegate", "doctor", cwd=site.folder, status=1)
    assert "[postgres]" in findings
    assert "[dask]" in findings


def test_a_git_url_installs_too(scripts, repository, tmp_path):
    run(scripts / "pip", "uninstall", "--yes", "lakegate")
    run(scripts / "pip", "install", f"git+{repository.as_uri()}")
    follow_the_tutorial(scripts, tmp_path)
