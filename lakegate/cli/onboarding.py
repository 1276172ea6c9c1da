"""`lakegate inspect`, `onboard`, `import` and `mcp`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from lakegate.cli.terminal import Json, can_ask, open_workspace, option, show, show_json, tell
from lakegate.errors import LakegateError, UsageError

commands = typer.Typer()
Text = str | None
Paging = Annotated[Text, option("HOW", "For an API, as in `load`.")]
TokenVariable = Annotated[Text, option("NAME", "The variable that holds an API's token.")]


@commands.command()
def inspect(
    context: typer.Context,
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="A file, folder, pattern, URL or dataset.")],
    all_rows: Annotated[bool, typer.Option("--all", help="Read every row, not only the first 10,000.")] = False,
    rows: Annotated[int, typer.Option(metavar="N", min=0, max=10_000, help="How many first rows to show.")] = 5,
    dataset: Annotated[Text, option("NAME", "Read SOURCE under this dataset's contract.")] = None,
    table: Annotated[Text, option("NAME", "Take all of SOURCE for this table, or only this one of a dataset.")] = None,
    sql: Annotated[
        Path | None,
        option("FILE", "Write the draft to a new FILE as CREATE TABLE statements; - prints them."),
    ] = None,
    paging: Paging = None,
    token_env: TokenVariable = None,
    json: Json = False,
) -> None:
    """Show what a source holds, and how it would be read."""
    from lakegate.cli.loading import Terminal
    from lakegate.display.inspection import profile_view
    from lakegate.load.request import LoadRequest
    from lakegate.onboarding.inspection.source import inspect_source

    printed = sql == Path("-")
    if printed and json:
        raise UsageError("Choose one of --json and --sql -.")
    if sql and not printed and sql.exists():
        raise UsageError(f"--sql {sql}: that file exists. Remove it, or name another.")
    request = LoadRequest.of(source=source, dataset=dataset, table=table, paging=paging, token_env=token_env)
    with closing(Terminal()) as terminal:
        profile = inspect_source(open_workspace(context), request, all_rows, rows, terminal)
    if json:
        show_json(profile)
    elif not printed:
        show(profile_view(profile))
    if sql:
        from lakegate.durable import write_atomically
        from lakegate.readers.sql.ddl import write_ddl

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


@commands.command()
def onboard(
    context: typer.Context,
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="A file, folder, pattern, URL or dataset.")],
    dataset: Annotated[Text, option("NAME", "Default: named after the source.")] = None,
    owner: Annotated[Text, option("WHO", "The person or team that answers for it.")] = None,
    contact: Annotated[Text, option("WHERE", "An address or channel for questions.")] = None,
    frequency: Annotated[Text, option("F", "on-demand, on-arrival, daily, weekly or cron.")] = None,
    description: Annotated[Text, option("TEXT", "What the dataset is.")] = None,
    tenant: Annotated[Text, option("NAME", "Default: raw.")] = None,
    table: Annotated[Text, option("NAME", "Put all of SOURCE in this table.")] = None,
    key: Annotated[Text, option("A,B", "The business key, or none. Default: suggested.")] = None,
    rename: Annotated[list[str] | None, option("OLD=NEW", "Rename a column.")] = None,
    types: Annotated[list[str] | None, typer.Option("--type", metavar="COLUMN=TYPE", help="Declare a type.")] = None,
    paging: Paging = None,
    token_env: TokenVariable = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Take the suggestions.")] = False,
) -> None:
    """Write a dataset's contract, dictionary, notebook, test and recipe."""
    from lakegate.cli import conversation
    from lakegate.load.request import LoadRequest
    from lakegate.onboarding.drafting import Flags

    settings = {"tenant": tenant, "owner": owner, "contact": contact, "frequency": frequency}
    flags = Flags(settings | {"description": description}, key, rename or (), types or ())
    request = LoadRequest.of(source=source, dataset=dataset, table=table, paging=paging, token_env=token_env)
    raise typer.Exit(conversation.onboard(open_workspace(context), request, flags, can_ask() and not yes))


@commands.command("import")
def import_(
    context: typer.Context,
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="A BERDL config JSON or a kdb schema YAML; a path or URL.")
    ],
    dataset: Annotated[Text, option("NAME", "Default: as in the file, or its name.")] = None,
    tenant: Annotated[Text, option("NAME", "Default: as in the file.")] = None,
    source: Annotated[Text, option("PATH", "Where the data is. Default: as in the file.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the contract; write nothing.")] = False,
) -> None:
    """Turn another tool's configuration into a contract."""
    from lakegate.display.text import plain
    from lakegate.gates.results import counted
    from lakegate.onboarding.importing.importer import import_file

    new, found = import_file(open_workspace(context), file, dataset, {"tenant": tenant, "source": source})
    if dry_run:
        print(new.render(new.contract), end="")
    else:
        new.save(new.contract)
        show(plain(f"Wrote {new.shown_path}: {counted(len(new.contract.tables), 'table')} in {new.namespace}."))
    for heading, lines in (("Not carried over:", found.left_out), ("Worth knowing:", found.differences)):
        if lines:
            tell("\n  ".join([heading, *lines]), "yellow")
    if not dry_run:
        what = new.name if new.contract.source else f"FOLDER --dataset {new.name}"
        show(plain(f"Next: lakegate load {what} --dry-run", "bold"))


@commands.command()
def mcp(
    context: typer.Context,
    dataset: Annotated[str, option("NAME", "The dataset for new tables.")] = "ingest",
    allow: Annotated[
        list[str] | None,
        option("DIR|URL", "Read sources only from here and from the project. May be repeated."),
    ] = None,
    sql_seconds: Annotated[int, typer.Option(metavar="N", min=1, help="Stop a query after this long.")] = 30,
    sql_memory: Annotated[int, typer.Option(metavar="MB", min=512, help="Stop a query that takes more memory.")] = 2048,
    skill: Annotated[bool, typer.Option("--skill", help="Print the workflow's SKILL.md, and stop.")] = False,
) -> None:
    """Serve tools for an assistant, over standard input and output."""
    from importlib.resources import files
    from importlib.util import find_spec

    workflow = files("lakegate.assistant").joinpath("SKILL.md").read_text("utf-8")
    if skill:
        print(workflow, end="")
        return
    if find_spec("mcp") is None:
        raise LakegateError('`lakegate mcp` needs an extra: install lakegate with `pip install ".[mcp]"`.')
    from lakegate.assistant.access import Access
    from lakegate.assistant.queries import QueryLimits
    from lakegate.assistant.server import build_server
    from lakegate.assistant.tools import Tools
    from lakegate.onboarding.choices import name_from

    workspace = open_workspace(context)
    home = workspace.datasets.name_for(dataset if "." in dataset else name_from(dataset))
    tools = Tools(workspace, Access(workspace.folder, allow or ()), home, QueryLimits(sql_seconds, sql_memory))
    build_server(tools, workflow).run()
