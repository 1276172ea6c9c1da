"""`lakegate sql`, `tables`, `rejects` and `history`: the commands that read the lake."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

import lakegate
from lakegate.cli.terminal import Dataset, Json, console, open_workspace, option, present, show, tell
from lakegate.errors import UsageError

if TYPE_CHECKING:
    import pyarrow as pa

commands = typer.Typer()
Csv = Annotated[bool, typer.Option("--csv", help="Print CSV.")]
_UNWRAPPED_WIDTH = 100_000


@commands.command()
def sql(
    context: typer.Context,
    query: Annotated[str, typer.Argument(help="DuckDB SQL over tenant.dataset.table; - reads standard input.")],
    as_of: Annotated[
        str | None, option("LOAD|TIME", "Read the tables as they stood after a load, or at a time.")
    ] = None,
    json: Json = False,
    csv: Csv = False,
) -> None:
    """Query the tables."""
    from lakegate.proof.query import past_at, run_query

    workspace, query = open_workspace(context), sys.stdin.read() if query == "-" else query
    with run_query(workspace.catalog, query, past=past_at(workspace, as_of)) as rows:
        _print_rows(rows, json, csv)


@commands.command()
def tables(
    context: typer.Context,
    name: Annotated[str | None, typer.Argument(help="A tenant or dataset to list, or a table to describe.")] = None,
    json: Json = False,
) -> None:
    """List tenants, datasets and tables."""
    present(lakegate.Project(context.obj).tables(name), json)


@commands.command()
def rejects(context: typer.Context, name: Dataset = None, json: Json = False, csv: Csv = False) -> None:
    """Show rejected rows: file, line, reason and raw text."""
    rows = lakegate.Project(context.obj).rejects(name).to_arrow()
    if json or csv or len(rows):
        _print_rows((rows if json or csv else rows.drop_columns("sha256")).to_reader(), json, csv)
    else:
        tell("No rows were rejected.")


@commands.command()
def history(
    context: typer.Context,
    name: Annotated[str | None, typer.Argument(metavar="[DATASET]", help="Or a tenant or table. Default: all.")] = None,
    limit: Annotated[int | None, typer.Option(metavar="N", min=1, help="Only the newest N.")] = None,
    json: Json = False,
) -> None:
    """List loads, rollbacks and drops, newest first."""
    present(lakegate.Project(context.obj).history(name, limit), json)


def _print_rows(rows: "pa.RecordBatchReader", json: bool, csv: bool) -> None:
    from lakegate.display.rows import rows_view, write_csv, write_json

    if json and csv:
        raise UsageError("Choose one of --json and --csv.")
    if json:
        write_json(rows, sys.stdout)
    elif csv:
        write_csv(rows, sys.stdout.buffer)
    else:
        if not console().is_terminal or len(rows.schema) * 12 > console().width:  # long lines beat shredded cells
            console().width = _UNWRAPPED_WIDTH
        show(rows_view(rows))
