"""`lakegate init`, `inspect`, `onboard`, `import` and `mcp`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from lakegate.cli.options import Json, Paging, Text, TokenVariable, argument, flag, option
from lakegate.cli.terminal import can_ask, open_workspace, present, show, tell
from lakegate.errors import UsageError, missing_extra

Source = Annotated[str, argument("SOURCE", "A file, folder, pattern, URL or dataset.")]


def init(
    folder: Annotated[Path | None, typer.Argument(help="Default: the project folder.", show_default=False)] = None,
    example: Annotated[bool, flag("--example", "Add the example dataset, shop.")] = False,
) -> None:
    """Make a project that the dagster command can use too. No existing file is changed."""
    from lakegate.lake.workspace import project_folder
    from lakegate.onboarding.scaffold import add_example, definitions_file, scaffold

    project = project_folder(folder)
    made = scaffold(project) | (add_example(project) if example else {})
    for name, new in made.items():
        show(f"{'made' if new else 'kept'}  {(folder or project) / name}")
    definitions = definitions_file(project)
    if definitions not in (project / "workspace.yaml").read_text(errors="replace"):
        tell(f"Your workspace.yaml does not load {definitions}. Add `- python_file: {definitions}` to it.", "yellow")
    if ".env" not in (project / ".gitignore").read_text(errors="replace"):
        tell("Add .env and lake/ to your .gitignore, so that no secret or table is committed.", "yellow")
    tell(f"Next, in that folder: `lakegate load {'shop' if example else 'SOURCE'}`, then `lakegate dev`.")


def inspect(
    source: Source,
    all_rows: Annotated[bool, flag("--all", "Read every row, not only the first 10,000.")] = False,
    rows: Annotated[int, option("N", "How many first rows to show.", min=0, max=10_000)] = 5,
    dataset: Annotated[Text, option("NAME", "Read SOURCE under this dataset's contract.")] = None,
    table: Annotated[Text, option("NAME", "Take all of SOURCE for this table, or only this one of a dataset.")] = None,
    sql: Annotated[
        Path | None, option("FILE", "Write the draft to a new FILE as CREATE TABLE statements; - prints them.")
    ] = None,
    paging: Paging = None,
    token_env: TokenVariable = None,
    json: Json = False,
) -> None:
    """Show what a source holds, and how it would be read."""
    from lakegate.cli.loading import Terminal
    from lakegate.load.request import LoadRequest
    from lakegate.onboarding.inspection.source import inspect_source

    printed = sql == Path("-")
    if printed and json:
        raise UsageError("Choose one of --json and --sql -.")
    if sql and not printed and sql.exists():
        raise UsageError(f"--sql {sql}: that file exists. Remove it, or name another.")
    request = LoadRequest.of(source=source, dataset=dataset, table=table, paging=paging, token_env=token_env)
    with closing(Terminal()) as terminal:
        profile = inspect_source(open_workspace(), request, all_rows, rows, terminal)
    if not printed:
        present(profile, json)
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


def onboard(
    source: Source,
    dataset: Annotated[Text, option("NAME", "Default: named after the source.")] = None,
    owner: Annotated[Text, option("WHO", "The person or team that answers for it.")] = None,
    contact: Annotated[Text, option("WHERE", "An address or channel for questions.")] = None,
    frequency: Annotated[Text, option("F", "on-demand, on-arrival, daily, weekly or cron.")] = None,
    description: Annotated[Text, option("TEXT", "What the dataset is.")] = None,
    tenant: Annotated[Text, option("NAME", "Default: raw.")] = None,
    table: Annotated[Text, option("NAME", "Put all of SOURCE in this table.")] = None,
    key: Annotated[Text, option("A,B", "The business key, or none. Default: suggested.")] = None,
    rename: Annotated[list[str] | None, option("OLD=NEW", "Rename a column.")] = None,
    types: Annotated[list[str] | None, option("COLUMN=TYPE", "Declare a type.", "--type")] = None,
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
    raise typer.Exit(conversation.onboard(open_workspace(), request, flags, can_ask() and not yes))


def import_(
    file: Annotated[str, argument("FILE", "A Data Package, an ODCS contract, a BERDL config or a kdb schema.")],
    dataset: Annotated[Text, option("NAME", "Default: as in the file, or its name.")] = None,
    tenant: Annotated[Text, option("NAME", "Default: as in the file.")] = None,
    source: Annotated[Text, option("PATH", "Where the data is. Default: as in the file.")] = None,
    dry_run: Annotated[bool, flag("--dry-run", "Print the contract; write nothing.")] = False,
) -> None:
    """Turn another tool's configuration into a contract."""
    from lakegate.gates.results import counted
    from lakegate.onboarding.importing.importer import import_file

    new, found = import_file(open_workspace(), file, dataset, {"tenant": tenant, "source": source})
    if dry_run:
        print(new.render(new.contract), end="")
    else:
        new.save(new.contract)
        show(f"Wrote {new.shown_path}: {counted(len(new.contract.tables), 'table')} in {new.namespace}.")
    for heading, lines in (("Not carried over:", found.left_out), ("Worth knowing:", found.differences)):
        if lines:
            tell("\n  ".join([heading, *lines]), "yellow")
    if not dry_run:
        what = new.name if new.contract.source else f"FOLDER --dataset {new.name}"
        show(f"Next: lakegate load {what} --dry-run", "bold")


def mcp(
    dataset: Annotated[str, option("NAME", "The dataset for new tables.")] = "ingest",
    allow: Annotated[
        list[str] | None,
        option("DIR|URL", "Let it read this too, besides the project and public downloads. Repeatable."),
    ] = None,
    sql_seconds: Annotated[int, option("N", "Stop a query after this long.", min=1)] = 30,
    sql_memory: Annotated[int, option("MB", "Stop a query that takes more memory.", min=512)] = 2048,
    skill: Annotated[bool, flag("--skill", "Print the workflow's SKILL.md, and stop.")] = False,
) -> None:
    """Serve tools for an assistant, over standard input and output."""
    from importlib.resources import files
    from importlib.util import find_spec

    workflow = files("lakegate.assistant").joinpath("SKILL.md").read_text("utf-8")
    if skill:
        print(workflow, end="")
        return
    if find_spec("mcp") is None:
        raise missing_extra("`lakegate mcp`", "mcp")
    from lakegate.assistant.access import Access
    from lakegate.assistant.queries import QueryLimits
    from lakegate.assistant.server import build_server
    from lakegate.assistant.tools import Tools
    from lakegate.onboarding.choices import name_from

    workspace = open_workspace()
    home = workspace.datasets.name_for(dataset if "." in dataset else name_from(dataset))
    tools = Tools(workspace, Access(workspace, allow or ()), home, QueryLimits(sql_seconds, sql_memory))
    build_server(tools, workflow).run()
