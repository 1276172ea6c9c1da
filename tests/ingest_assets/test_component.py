"""A `dg` project with lakegate as a component, as docs/reference/dagster.md shows it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.in_process import write_contract
from tests.processes import asset_keys, eventually, running
from tests.servers import free_port

pytestmark = pytest.mark.slow

DG = Path(sys.executable).with_name("dg")
MANUAL = (Path(__file__).parents[2] / "docs/reference/dagster.md").read_text()
FILES = {
    "pyproject.toml": '[project]\nname = "team"\nversion = "1"\n[tool.dg]\ndirectory_type = "project"\n'
    '[tool.dg.project]\nroot_module = "team"\n',
    "src/team/__init__.py": "",
    "src/team/definitions.py": "from pathlib import Path\nimport dagster as dg\n"
    "defs = dg.definitions(lambda: dg.load_from_defs_folder(path_within_project=Path(__file__).parent))\n",
    "src/team/defs/__init__.py": "",
    "src/team/defs/lake/defs.yaml": re.search(r"```yaml\n(# src/.*?)```", MANUAL, re.S)[1].replace(
        "ingest #", "project #"
    ),
    "home/dagster.yaml": "telemetry: {enabled: false}\n",
}


def test_dg_checks_launches_and_serves_the_component(site):
    write_contract(site, "on-demand")
    site.deliver("orders_2023-01-01.csv", "id,qty\n1,5\n")
    for path, text in FILES.items():
        (site.root / path).parent.mkdir(parents=True, exist_ok=True)
        (site.root / path).write_text(text)
    paths = os.pathsep.join(filter(None, [str(site.root / "src"), os.environ.get("PYTHONPATH")]))
    environment = {**os.environ, "PYTHONPATH": paths, "DAGSTER_HOME": str(site.root / "home"), "HOME": str(site.root)}
    environment |= {"DAGSTER_DG_UPDATE_CHECK_ENABLED": "0", "PATH": f"{DG.parent}{os.pathsep}{os.environ['PATH']}"}
    options = {"cwd": site.root, "env": environment}

    def dg(*arguments):
        return subprocess.run([DG, *arguments], capture_output=True, text=True, check=False, **options)

    assert (done := dg("check", "defs")).returncode == 0, done.stdout + done.stderr
    assert (done := dg("launch", "--assets", "raw/shop/orders", "--partition", "2023-01-01")).returncode == 0, (
        done.stderr
    )
    assert site.rows() == [(1, 5)]
    port, log = free_port(), site.root / "dg.log"
    with running([DG, "dev", "--host", "127.0.0.1", "--port", port], log, **options):
        assert ["raw", "shop", "orders"] in eventually(lambda: asset_keys(port), log)
    site.contract.write_text("tabels: {}")
    assert (done := dg("check", "defs")).returncode == 1 and "shop.yaml" in done.stdout + done.stderr
