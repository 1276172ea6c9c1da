"""`lakegate sql`, `tables` and `rejects`: reading the lake."""

import sys
from typing import Annotated

import typer

from lakegate.cli.terminal import Json, open_workspace, show, show_json, tell

Csv = Annotated[bool, typer.Option("--csv", help="Print CSV.")]
Dataset = Annotated[str | None, typer.Argument(metavar="[DATASET]", help="Default: every dataset.")]


def sql(
    context: typer.Context,
    query: Annotated[str, typer.Argument(help="DuckDB SQL over tenant.dataset.table; - reads standard input.")],
    json: Json = False,
    csv: Csv = False,
) -> None:
    """Query the tables."""
    from lakegate.cli.rows import print_rows
    from lakegate.proof.query import run_query

    with run_query(open_workspace(context).catalog, sys.stdin.read() if query == "-" else query) as rows:
        print_rows(rows, json, csv)


def tables(
    context: typer.Context,
    name: Annotated[str | None, typer.Argument(help="A tenant or dataset to list, or a table to describe.")] = None,
    json: Json = False,
) -> None:
    """List tenants, datasets and tables."""
    from lakegate.display.load import grid
    from lakegate.proof.inventory import list_tables

    found = list_tables(open_workspace(context).catalog, name)
    if json:
        show_json(found)
    elif not found:
        tell("No tables yet. `lakegate load SOURCE` makes some.")
    else:
        rows = (
            [t.identifier, t.rows, len(t.columns), t.files, ", ".join(t.partition_by), t.loaded_at or ""] for t in found
        )
        show(grid(["table", "rows", "columns", "files", "partitioned by", "last change"], rows))
        if name and len(found) == 1:
            show("")
            show(grid(["column", "type"], found[0].columns.items()))


def rejects(context: typer.Context, name: Dataset = None, json: Json = False, csv: Csv = False) -> None:
    """Show rejected rows: file, line, reason and raw text."""
    from lakegate.cli.rows import print_rows
    from lakegate.proof.inventory import identifiers_under
    from lakegate.proof.query import rejects_of

    catalog = open_workspace(context).catalog
    rows = rejects_of(catalog, identifiers_under(catalog, name))
    if json or csv or len(rows):
        print_rows((rows if json or csv else rows.drop_columns("sha256")).to_reader(), json, csv)
    else:
        tell("No rows were rejected.")
