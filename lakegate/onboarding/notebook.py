"""A dataset's profiling notebook."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import nbformat
from nbformat import v4

from lakegate.contracts.files import Dataset
from lakegate.onboarding.inspection.plottable import plots_for
from lakegate.onboarding.inspection.profile import Profile
from lakegate.onboarding.keeping import KEPT, Fate, digest, save
from lakegate.onboarding.markdown import text

_KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
_SETUP = """\
from pathlib import Path

import lakegate
from lakegate.inspection import plots

root = next(folder for folder in (Path.cwd(), *Path.cwd().parents) if (folder / {contract!r}).exists())
profile = lakegate.Project(root).inspect({dataset!r}, all_rows=True)"""


def notebook_path(project: Path, dataset: str) -> Path:
    return project / "notebooks" / "profiling" / f"{dataset}_profile.ipynb"


def write_notebook(path: Path, dataset: Dataset, profile: Profile) -> Fate:
    """It is saved without outputs, which would hold rows. Running it is not editing it."""
    library: Any = nbformat  # which has no type hints
    cells = [
        (v4.new_code_cell if is_code else v4.new_markdown_cell)(source, id=f"cell-{number}")  # type: ignore[no-untyped-call]
        for number, (is_code, source) in enumerate(_cells(dataset, profile))
    ]
    if path.exists():
        try:
            old = library.read(path, as_version=4)
        except (ValueError, AttributeError, nbformat.ValidationError):
            return KEPT
        if _stamp(old.cells) != old.metadata.get("lakegate"):
            return KEPT
        if _stamp(old.cells) == _stamp(cells):
            return "unchanged"
    metadata = {"kernelspec": _KERNEL, "lakegate": _stamp(cells)}
    return save(path, library.writes(library.v4.new_notebook(cells=cells, metadata=metadata)) + "\n")


def _stamp(cells: Sequence[Any]) -> str:
    return digest("\n".join(cell.source for cell in cells))


def _cells(dataset: Dataset, profile: Profile) -> Iterator[tuple[bool, str]]:
    about = (
        "This reads the source files as a load would, under the contract, and writes nothing. "
        "It needs lakegate's `notebooks` extra."
    )
    yield (
        False,
        "\n\n".join(filter(None, [f"# Profile of `{dataset.namespace}`", text(dataset.contract.description), about])),
    )
    yield True, _SETUP.format(contract=dataset.shown_path, dataset=dataset.name)
    for table in profile.tables:
        yield False, f"## `{table.name}`\n\n{text(table.contract.description)}".strip()
        yield True, f"table = profile[{table.name!r}]\ntable"
        for plot, caption in plots_for(table).items():
            yield False, caption
            yield True, f"plots.{plot}(table)"
    yield False, "## Your own questions\n\n`table.frame` is a polars frame with a sample of up to 10,000 typed rows."
    yield True, "table.frame.head()"
