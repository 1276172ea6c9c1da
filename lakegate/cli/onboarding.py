"""`lakegate inspect`, `onboard`, `import` and `mcp`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from lakegate.cli.terminal import Json, open_workspace, show, show_json, tell
from lakegate.errors import UsageError

commands = typer.Typer()
Text = str | None


@commands.command()
def inspect(
    context: typer.Context,
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="A file, folder, pattern, URL or dataset.")],
    all_rows: Annotated[bool, typer.Option("--all", help="Read every row, not only the first 10,000.")] = False,
    rows: Annotated[int, typer.Option(metavar="N", min=0, max=10_000, help="How many first rows to show.")] = 5,
    dataset: Annotated[Text, typer.Option(metavar="NAME", help="Read SOURCE under this dataset's contract.")] = None,
    table: Annotated[
        Text, typer.Option(metavar="NAME", help="Take all of SOURCE for this table, or only this one of a dataset.")
    ] = None,
    sql: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write the draft to a new FILE as CREATE TABLE statements; - prints them."),
    ] = None,
    json: Json = False,
) -> None:
    """Show what a source holds, and how it would be read."""
    from lakegate.cli.loading import Terminal
    from lakegate.engine.request import LoadRequest
    from lakegate.profiling.inspection import inspect_source

    printed = sql == Path("-")
    if printed and json:
        raise UsageError("Choose one of --json and --sql -.")
    if sql and not printed and sql.exists():
        raise UsageError(f"--sql {sql}: that file exists. Remove it, or name another.")
    request = LoadRequest.of(source=source, dataset=dataset, table=table)
    with closing(Terminal()) as terminal:
        profile = inspect_source(open_workspace(context), request, all_rows, rows, terminal)
    if not printed:
        (show_json if json else show)(profile)
    if sql:
        from lakegate.lake.durable import write_atomically
        from lakegate.readers.ddl import write_ddl

        statements = write_ddl([found.declared() for found in profile.tables if found.columns])
        if printed:
            print(statements, end="")
        else:
            write_atomically(sql, statements.encode())
            tell(f"Wrote {sql}. Beside the data, it declares the tables' names, types and keys to a first load.")
        if any(found.sampled for found in profile.tables):
            tell(
                "These types fit the first rows, and declared types reject rows that do not. --all is surer.", "yellow"
            )
