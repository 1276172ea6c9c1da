"""A `SKILL.md` that tells an assistant, or a colleague, how to load the next delivery."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from lakegate.contracts.files import Dataset
from lakegate.contracts.names import fold
from lakegate.gates.results import listed
from lakegate.onboarding import markdown
from lakegate.onboarding.keeping import Fate, keep_markdown
from lakegate.onboarding.markdown import names, text

_LONGEST_NAME = 64
_LONGEST_DESCRIPTION = 1024


def recipe_path(project: Path, name: str) -> Path:
    return project / "skills" / fold(name).replace("_", "-")[:_LONGEST_NAME].rstrip("-") / "SKILL.md"


def write_recipe(path: Path, dataset: Dataset, tables: Sequence[str], description: str | None) -> Fate:
    columns = ", ".join(listed(list(dataset.contract.tables[tables[0]].columns), 8))
    purpose = f"Load a new delivery into {dataset.identifier(tables[0]) if len(tables) == 1 else dataset.namespace}."
    purpose += f" Use for files with columns such as {columns}." if columns else ""
    summary = " ".join(f"{description or ''} {purpose}".split())[:_LONGEST_DESCRIPTION]
    # JSON's strings are YAML's too.
    quoted = json.dumps(summary, ensure_ascii=not summary.isprintable())
    opening = f"---\nname: {json.dumps(path.parent.name)}\ndescription: {quoted}\n---\n\n# Load {dataset.name}\n"
    body = "\n\n".join(filter(None, [text(description), *_paragraphs(dataset, tables)]))
    return keep_markdown(path, opening, f"\n{body}\n\n")


def _paragraphs(dataset: Dataset, tables: Sequence[str]) -> Iterator[str]:
    table = tables[0] if len(tables) == 1 else "TABLE"
    load, identifier = f"lakegate load FILE --dataset {dataset.name} --table {table}", dataset.identifier(table)
    steps = [
        "Check that the file has the columns below: `lakegate inspect FILE`, or the tool `read_tabular`.",
        f"Try it: `{load} --dry-run`, or `check_ingestion_drift` with the table `{identifier}`.",
        "If columns differ or keys repeat, show the report and let the person decide. "
        "`--on-drift evolve` accepts other columns; `--on-duplicate skip` keeps the old rows and `replace` the new.",
        f'Load it: `{load}`, or `write_ingested_table` with `mode="append"` once the person has confirmed.',
        f'Check: `lakegate sql "SELECT count(*) FROM {identifier}"`, or `execute_sql`.',
    ]
    yield "\n".join(f"{number}. {step}" for number, step in enumerate(steps, 1))
    own = f" Files in its own source need only `lakegate load {dataset.name}`." if dataset.contract.source else ""
    yield f"The contract, `{dataset.shown_path}`, has the last word on names, types and gates.{own}"
    for name in tables:
        stated = dataset.contract.tables[name]
        yield f"## `{dataset.identifier(name)}`"
        yield text(stated.description)
        yield f"Business key: {names(stated.key) or 'none'}."
        yield markdown.column_table(stated, inner_fields=False)
        headers = {name: c.header for name, c in stated.columns.items() if c.header and fold(c.header) != name}
        if headers:
            yield "Renamed: " + "; ".join(f"`{name}` is {text(was)} in the file" for name, was in headers.items()) + "."
