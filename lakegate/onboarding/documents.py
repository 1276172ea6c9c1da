"""Writes an onboarded dataset's contract and everything that goes with it."""

from collections.abc import Collection, Iterator
from pathlib import Path

from lakegate.contracts.files import Dataset
from lakegate.contracts.model import Contract
from lakegate.lake.workspace import Workspace
from lakegate.load.report import TableReport
from lakegate.onboarding.dictionary import dictionary_path, write_dictionary
from lakegate.onboarding.fixtures import code_of_test, fixtures_folder, settle_fixture
from lakegate.onboarding.gates import with_first_gates
from lakegate.onboarding.inspection.profile import Profile
from lakegate.onboarding.keeping import keep_python
from lakegate.onboarding.notebook import notebook_path, write_notebook
from lakegate.onboarding.recipe import recipe_path, write_recipe


def new_to_onboarding(workspace: Workspace, profile: Profile) -> list[str]:
    """The tables that get suggestions. The others' keys and gates are as people left them."""
    dataset = profile.dataset
    before = dataset.contract.tables if dictionary_path(workspace.folder, dataset.name).exists() else {}
    return [table.name for table in profile.tables if table.name not in before]


def gated(contract: Contract, profile: Profile, names: Collection[str]) -> Contract:
    tables = {t.name: with_first_gates(contract.tables[t.name], t) for t in profile.tables if t.name in names}
    return contract.model_copy(update={"tables": contract.tables | tables})


def write_documents(workspace: Workspace, dataset: Dataset, profile: Profile) -> Iterator[tuple[Path, str]]:
    """Each file, with what became of it."""
    project, name = workspace.folder, dataset.name
    path = dictionary_path(project, name)
    yield path, write_dictionary(path, dataset, profile)
    path = notebook_path(project, name)
    yield path, write_notebook(path, dataset, profile)
    path = recipe_path(project, f"load_{name}")
    yield path, write_recipe(path, dataset, list(dataset.contract.tables), dataset.contract.description)
    passing = {}
    for table in profile.tables:
        folder = fixtures_folder(project, name) / table.name
        existed, outcome = folder.exists(), settle_fixture(workspace, dataset, table)
        if isinstance(outcome, TableReport):
            passing[table.name] = outcome
            yield folder, "unchanged" if existed else "written; it holds real rows, so look before you commit"
        else:
            yield folder, f"left out of the test: {outcome.splitlines()[0].rstrip(':')}"
    if passing:
        path = project / "tests" / f"test_{name}.py"
        yield path, keep_python(path, code_of_test(dataset, passing))
