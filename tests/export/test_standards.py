"""The standards' own validators accept what is exported."""

import json
import subprocess

import pytest

from tests.export.awkward import load_awkward
from tests.export.test_package import people  # noqa: F401
from tests.onboarding.test_standards import GATES
from tests.servers import service

pytestmark = pytest.mark.services
_ODCS = """
import json, sys, jsonschema, yaml
from importlib.resources import files
from open_data_contract_standard.model import OpenDataContractStandard
print(len(OpenDataContractStandard.from_file(sys.argv[1]).schema_))
schema = json.loads(files("open_data_contract_standard").joinpath("schema.json").read_text())
jsonschema.validate(yaml.safe_load(open(sys.argv[1])), schema)
"""


def outside(program, *arguments):
    command = [f"{service('LAKEGATE_TEST_ENGINES')}/standards/bin/{program}", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize("form", ["csv", "parquet", "xlsx"])
def test_frictionless_accepts_a_tagged_package(people, form):  # noqa: F811
    load_awkward(people)
    people.project.tag("shop", "v1")
    people.project.export("shop", out := people.root / "out", form, as_of="v1")
    report = json.loads(outside("frictionless", "validate", "--json", out / "datapackage.json").stdout)
    errors = [error["message"] for task in (report, *report["tasks"]) for error in task["errors"]]
    assert (errors[:5], report["valid"], len(report["tasks"])) == ([], True, 4)


def test_the_odcs_model_and_schema_accept_a_contract(site):
    site.state_tables(GATES)
    load_awkward(site, name="awkward")
    site.project.export("shop", path := site.root / "shop.yaml", "odcs")
    done = outside("python", "-c", _ODCS, path)
    assert (done.returncode, done.stdout) == (0, "3\n"), done.stderr[-3000:]
