"""Writes what goes with an onboarded dataset's contract: its dictionary, notebook, recipe, fixtures and test."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from lakegate.contracts.files import Dataset
from lakegate.contracts.names import fold
from lakegate.gates.results import listed
from lakegate.lake.workspace import Workspace
from lakegate.load.report import TableReport
from lakegate.onboarding.fixtures import try_fixture
from lakegate.onboarding.inspection.profile import Profile
from lakegate.onboarding.regenerating import renew_markdown, renew_notebook, renew_python
from lakegate.onboarding.rendering import render, render_markdown, text

_LONGEST_SKILL_NAME = 64
_LONGEST_SKILL_DESCRIPTION = 1024


def dictionary_path(project: Path, dataset: Dataset) -> Path:
    return project / "docs" / "data-dictionary" / f"{dataset.name}.md"


def write_documents(workspace: Workspace, dataset: Dataset, profile: Profile) -> Iterator[tuple[Path, str]]:
    """Each file, with what became of it."""
    project, name, contract = workspace.folder, dataset.name, dataset.contract
    path, body = dictionary_path(project, dataset), render_markdown("dictionary.md", dataset=dataset, profile=profile)
    yield path, renew_markdown(path, f"# {text(contract.title or name)}\n", body)
    path = project / "notebooks" / "profiling" / f"{name}_profile.ipynb"
    cells = re.findall(
        r"# %% (\w+)\n(.*?)\s*(?=\n# %%|\Z)", render_markdown("notebook", dataset=dataset, profile=profile), re.S
    )
    yield path, renew_notebook(path, cells)
    yield write_recipe(project, f"load_{name}", dataset, list(contract.tables), contract.description)
    passing = {}
    for table in profile.tables:
        folder = project / "tests" / "fixtures" / name / table.name
        existed, outcome = folder.exists(), try_fixture(dataset, table, folder)
        if isinstance(outcome, TableReport):
            passing[table.name] = outcome
            yield folder, "unchanged" if existed else "written; it holds real rows, so look before you commit"
        else:
            yield folder, f"left out of the test: {outcome.splitlines()[0].rstrip(':')}"
    if passing:
        path = project / "tests" / f"test_{fold(name)}.py"
        yield path, renew_python(path, render("test.py", dataset=dataset, reports=passing))


def write_recipe(
    project: Path, name: str, dataset: Dataset, tables: Sequence[str], description: str | None
) -> tuple[Path, str]:
    """Writes a `SKILL.md` that tells an assistant, or a colleague, how to load the next delivery."""
    name = fold(name).replace("_", "-")[:_LONGEST_SKILL_NAME].rstrip("-")
    columns = ", ".join(listed(list(dataset.contract.tables[tables[0]].columns), 8))
    purpose = f"Load a new delivery into {dataset.identifier(tables[0]) if len(tables) == 1 else dataset.namespace}."
    purpose += f" Use for files with columns such as {columns}." if columns else ""
    summary = " ".join(f"{description or ''} {purpose}".split())[:_LONGEST_SKILL_DESCRIPTION]
    quoted = json.dumps(summary, ensure_ascii=not summary.isprintable())  # a JSON string is also one in YAML
    opening = f'---\nname: "{name}"\ndescription: {quoted}\n---\n\n# Load {dataset.name}\n'
    body = render_markdown("recipe.md", dataset=dataset, tables=tables, description=description)
    return (path := project / "skills" / name / "SKILL.md"), renew_markdown(path, opening, body)
