"""A few rows of each table as a fixture, and the test that loads them under the contract."""

import io
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from lakegate.contracts.files import Dataset
from lakegate.contracts.gate_specs import NullRate
from lakegate.contracts.names import SOURCE_DATE
from lakegate.durable import write_atomically
from lakegate.lake.scratch import scratch_folder
from lakegate.lake.workspace import Workspace
from lakegate.load.report import TableReport
from lakegate.load.request import LoadRequest
from lakegate.load.run import run_load
from lakegate.onboarding.inspection.profile import TableProfile
from lakegate.onboarding.inspection.source import EXCERPT_ROWS, with_empty_lake

_TEST = '''\
"""Loads a few rows of {namespace} under its contract, into a lake that is thrown away."""

from pathlib import Path

import pytest
from ruamel.yaml import YAML

from lakegate import Project

ROOT = Path(__file__).resolve().parents[1]
DATASET = "{dataset}"
FIXTURES = ROOT / "tests" / "fixtures" / DATASET
# For each table, the rows of its fixture that are written and that are rejected.
EXPECTED = {{
{expected}
}}


@pytest.fixture
def project(tmp_path):
    yaml = YAML()
    contract = yaml.load(ROOT / "datasets" / f"{{DATASET}}.yaml")
    contract.pop("source", None)
    (tmp_path / "datasets").mkdir()
    yaml.dump(contract, tmp_path / "datasets" / f"{{DATASET}}.yaml")
    (tmp_path / "lakegate.yaml").write_text("storage: {{url: lake}}\\n")
    return Project(tmp_path)


def load(project, table):
    """Raises if a gate fails."""
    (report,) = project.load(FIXTURES / table, dataset=DATASET, table=table).tables
    return report


@pytest.mark.parametrize("table", EXPECTED)
def test_the_fixture_passes_every_gate(project, table):
    report = load(project, table)
    assert (report.rows_written, report.rows_rejected) == EXPECTED[table]


@pytest.mark.parametrize("table", EXPECTED)
def test_loading_it_again_adds_no_rows(project, table):
    load(project, table)
    assert load(project, table).rows_total == EXPECTED[table][0]
'''


def fixtures_folder(project: Path, dataset: str) -> Path:
    return project / "tests" / "fixtures" / dataset


def code_of_test(dataset: Dataset, reports: Mapping[str, TableReport]) -> str:
    expected = "\n".join(f'    "{name}": ({r.rows_written}, {r.rows_rejected}),' for name, r in reports.items())
    return _TEST.format(namespace=dataset.namespace, dataset=dataset.name, expected=expected)


def settle_fixture(workspace: Workspace, dataset: Dataset, table: TableProfile) -> TableReport | str:
    """What loading the table's fixture comes to, or why it has none that passes. One that exists is never changed."""
    folder = fixtures_folder(workspace.folder, dataset.name) / table.name
    if folder.exists():
        return _trial(workspace, dataset, table.name, folder)
    outcome: TableReport | str = "It has no rows."
    for path, content in _candidates(table):
        with scratch_folder() as scratch:
            write_atomically(scratch / table.name / path, content)
            outcome = _trial(workspace, dataset, table.name, scratch / table.name)
        if isinstance(outcome, TableReport):
            write_atomically(folder / path, content)
            break
    return outcome


def _candidates(table: TableProfile) -> Iterator[tuple[str, bytes]]:
    """The start of the file itself where that can be cut off, since it also tries the reader's settings."""
    if not table.rows:
        return
    if table.excerpt:  # a name from inside an archive may point anywhere
        yield "/".join(name for name in table.excerpt.path.split("/") if name.strip(".")), table.excerpt.content
    rows, day = table.head, None
    if table.contract.dated_by_path and (day := rows[SOURCE_DATE][0].as_py()):
        rows = rows.filter(np.asarray(rows[SOURCE_DATE]) == np.datetime64(day))
    gated = [gate.column for gate in table.contract.gates if isinstance(gate, NullRate)]
    nulls = sum((np.asarray(rows[name].is_null()) for name in gated), np.zeros(len(rows)))
    fullest = np.sort(np.argsort(nulls, kind="stable")[:EXCERPT_ROWS])
    content = io.BytesIO()
    pq.write_table(rows.select(list(table.contract.columns)).take(fullest), content, store_schema=False)
    yield f"{day}/rows.parquet" if day else "rows.parquet", content.getvalue()


def _trial(workspace: Workspace, dataset: Dataset, table: str, source: Path) -> TableReport | str:
    request = LoadRequest(str(source), dataset.name, table=table, dry_run=True, draft=dataset.contract)
    with scratch_folder() as folder:
        report = run_load(replace(with_empty_lake(workspace, folder), folder=folder), request)
    return next(found for found in report.tables if found.name == table) if report.success else report.errors[0]
