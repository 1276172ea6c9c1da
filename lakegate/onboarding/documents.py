"""Writes what goes with an onboarded dataset's contract: its dictionary, notebook, recipe, fixtures and test."""

import io
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lakegate.conform.arrow_types import is_number, map_leaves
from lakegate.contracts.columns import ColumnContract, Reading
from lakegate.contracts.files import Dataset
from lakegate.contracts.gate_specs import NullRate
from lakegate.contracts.model import TableContract
from lakegate.contracts.names import SOURCE_DATE, fold
from lakegate.durable import write_atomically
from lakegate.gates.results import listed
from lakegate.lake.scratch import scratch_folder
from lakegate.lake.workspace import Workspace
from lakegate.load.report import TableReport
from lakegate.load.request import LoadRequest
from lakegate.load.run import run_load
from lakegate.onboarding.inspection.profile import EXCERPT_ROWS, Profile, TableProfile
from lakegate.onboarding.regenerating import renew_markdown, renew_notebook, renew_python
from lakegate.onboarding.rendering import render, render_markdown, text

_LONGEST_SKILL_NAME = 64
_LONGEST_SKILL_DESCRIPTION = 1024


def dictionary_path(project: Path, dataset: Dataset) -> Path:
    return project / "docs" / "data-dictionary" / f"{dataset.name}.md"


def write_documents(workspace: Workspace, dataset: Dataset, profile: Profile) -> Iterator[tuple[Path, str]]:
    """Each file, with what became of it."""
    project, name, contract = workspace.folder, dataset.name, dataset.contract
    profile = replace(profile, tables=list(map(_without_personal_data, profile.tables)))
    path, body = dictionary_path(project, dataset), render_markdown("dictionary.md", dataset=dataset, profile=profile)
    yield path, renew_markdown(path, f"# {text(contract.title or name)}\n", body)
    path = project / "notebooks" / "profiling" / f"{name}_profile.ipynb"
    cells = re.findall(
        r"# %% (\w+)\n(.*?)\s*(?=\n# %%|\Z)", render_markdown("notebook", dataset=dataset, profile=profile), re.S
    )
    yield path, renew_notebook(path, cells)
    yield write_recipe(project, f"load_{name}", dataset, list(contract.fed_tables), contract.description)
    passing = {}
    for table in (table for table in profile.tables if not table.contract.parent):
        folder = project / "tests" / "fixtures" / name / table.name
        existed, outcome = folder.exists(), _try_fixture(dataset, table, folder)
        if isinstance(outcome, TableReport):
            passing[table.name] = outcome
            yield folder, "unchanged" if existed else "written; it holds real rows, so look before you commit"
        else:
            yield folder, f"left out of the test: {outcome.splitlines()[0].rstrip(':')}"
    if passing:
        path = project / "tests" / f"test_{fold(name)}.py"
        yield path, renew_python(path, render("test.py", dataset=dataset, reports=passing))


def _without_personal_data(table: TableProfile) -> TableProfile:
    """These files are meant to be committed. A fixture gets made-up values, and so cannot be the start of the file."""
    head, personal = table.head, [column.name for column in table.columns if column.personal]
    for name in personal:
        head = head.set_column(head.column_names.index(name), name, map_leaves(head[name].combine_chunks(), _made_up))
    columns = [column.without_values() if column.personal else column for column in table.columns]
    return replace(table, head=head, columns=columns, excerpt=None) if personal else table


def _made_up(values: pa.Array) -> pa.Array:
    """Equal values stay equal, and nulls null, so that keys and gates hold as they did."""
    if not (pa.types.is_string(values.type) or is_number(values.type)):
        return values
    return pc.add(values.dictionary_encode().indices, 1).cast(pa.string()).cast(values.type)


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


def _try_fixture(dataset: Dataset, table: TableProfile, folder: Path) -> TableReport | str:
    """The report of a trial load of the table's fixture, or why it failed. A fixture that exists is never changed."""
    if folder.exists():
        return _trial(dataset, table.name, folder)
    outcome: TableReport | str = "It has masked columns." if table.contract.masks else "It has no rows."
    for path, content in _candidates(table):
        with scratch_folder() as scratch:
            write_atomically(scratch / table.name / path, content)
            outcome = _trial(dataset, table.name, scratch / table.name)
        if isinstance(outcome, TableReport):
            write_atomically(folder / path, content)
            break
    return outcome


def _candidates(table: TableProfile) -> Iterator[tuple[str, bytes]]:
    """Files to try, with their paths. The start of the real file comes first, since it tests the reader too."""
    if not table.rows or table.contract.masks:  # its test would need the plain values, and the key
        return
    if table.excerpt:  # a name from inside an archive may point anywhere
        yield "/".join(name for name in table.excerpt[0].split("/") if name.strip(".")), table.excerpt[1]
    if table.contract.unpivot:  # its rows are not shaped like its files
        return
    rows, day = table.head, None
    if table.contract.dated_by_path and (day := rows[SOURCE_DATE][0].as_py()):
        rows = rows.filter(np.asarray(rows[SOURCE_DATE]) == np.datetime64(day))
    gated = [gate.column for gate in table.contract.gates if isinstance(gate, NullRate)]
    nulls = sum((np.asarray(rows[name].is_null()) for name in gated), np.zeros(len(rows)))
    fullest = np.sort(np.argsort(nulls, kind="stable")[:EXCERPT_ROWS])
    content = io.BytesIO()
    pq.write_table(_with_headers(rows.take(fullest), table.contract), content, store_schema=False)
    yield f"{day}/rows.parquet" if day else "rows.parquet", content.getvalue()


def _with_headers(rows: pa.Table, contract: TableContract) -> pa.Table:
    """Columns and nested fields get the names that the source gave them, since those are what a contract looks for."""
    headers, columns = [column.header for column in contract.columns.values()], {}
    for name in filter(contract.is_read, contract.columns):
        column = contract.columns[name]
        header = column.header if column.header and headers.count(column.header) == 1 else name
        columns[header] = rows[name].combine_chunks().view(_source_type(rows[name].type, column, ""))
    return pa.table(columns)


def _source_type(dtype: pa.DataType, column: ColumnContract, path: str) -> pa.DataType:
    if pa.types.is_map(dtype):
        return pa.map_(dtype.key_type, _source_type(dtype.item_type, column, path))
    if pa.types.is_list(dtype):
        return pa.list_(_source_type(dtype.value_type, column, path))
    if not pa.types.is_struct(dtype):
        return dtype
    headers = [(column.fields.get(path + field.name) or Reading()).header or field.name for field in dtype]
    return pa.struct(zip(headers, (_source_type(f.type, column, f"{path}{f.name}.") for f in dtype), strict=True))


def _trial(dataset: Dataset, table: str, source: Path) -> TableReport | str:
    request = LoadRequest(str(source), dataset.name, table=table, dry_run=True).but(draft=dataset.contract)
    with scratch_folder() as folder:  # an empty project, whose lake is inside it
        report = run_load(Workspace.open(folder), request)
    return next(found for found in report.tables if found.name == table) if report.success else report.errors[0]
