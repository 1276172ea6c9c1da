"""`lakegate load`: its options."""

from datetime import UTC, datetime
from typing import Annotated

import typer

from lakegate.cli.terminal import Json, Yes, open_workspace
from lakegate.errors import LakegateError

Text = str | None


def load(
    context: typer.Context,
    source: Annotated[
        Text,
        typer.Argument(
            metavar="[SOURCE|DATASET]", help="A file, folder, pattern, URL or dataset. Default: every dataset."
        ),
    ] = None,
    dataset: Annotated[Text, typer.Option(metavar="NAME", help="Default: named after the source.")] = None,
    tenant: Annotated[Text, typer.Option(metavar="NAME", help="For a new dataset. Default: raw.")] = None,
    table: Annotated[
        Text, typer.Option(metavar="NAME", help="Put all of SOURCE in this table, or load only this one of DATASET.")
    ] = None,
    key: Annotated[Text, typer.Option(metavar="A,B", help="The business key of a new table.")] = None,
    partition_by: Annotated[
        Text, typer.Option(metavar="COLUMN", help="For a new table: a column, or month(column).")
    ] = None,
    frequency: Annotated[
        Text, typer.Option(metavar="F", help="For a new dataset: on-demand, on-arrival, daily, weekly or cron.")
    ] = None,
    mode: Annotated[
        Text, typer.Option(metavar="append|overwrite", help="Overwrite replaces the partitions supplied.")
    ] = None,
    on_drift: Annotated[
        Text, typer.Option(metavar="fail|evolve", help="When columns are added, missing or retyped.")
    ] = None,
    on_duplicate: Annotated[Text, typer.Option(metavar="fail|skip|replace", help="When rows share the key.")] = None,
    on_changed_file: Annotated[
        Text, typer.Option(metavar="fail|replace|append", help="When a known file has new content.")
    ] = None,
    date: Annotated[Text, typer.Option(metavar="D[..D]", help="Only files whose paths have these dates.")] = None,
    reload: Annotated[
        Text, typer.Option(metavar="[GLOB]", help="Read held files again from bronze, under today's contract.")
    ] = None,
    skip: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="Decline these files until they change.")
    ] = None,
    profile: Annotated[
        Text, typer.Option(metavar="FILE", help="For a new dataset: a profile whose mappers read SOURCE.")
    ] = None,
    paging: Annotated[
        Text, typer.Option(metavar="next-link|cursor|page|none", help="How an API's pages follow one another.")
    ] = None,
    token_env: Annotated[Text, typer.Option(metavar="NAME", help="The variable that holds an API's token.")] = None,
    resume_from: Annotated[
        Text, typer.Option(metavar="CHECKPOINT", help="Go on with an API fetch that stopped; or `latest`.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Read and gate everything; write nothing.")] = False,
    yes: Yes = False,
    json: Json = False,
) -> None:
    """Load files into tables, if every gate passes."""
    started_at = datetime.now(UTC)
    from lakegate.cli.loading import load_with_questions, present
    from lakegate.load.report import LoadReport
    from lakegate.load.request import LoadRequest

    options = {name: value for name, value in context.params.items() if name not in ("yes", "json")}
    try:
        report = load_with_questions(open_workspace(context), LoadRequest.of(**options), yes, quiet=json)
    except LakegateError as error:
        report = LoadReport.ending_now(started_at, [str(error)], exit_code=error.exit_code)
        present(report, quiet=json)
    if json:
        from lakegate.cli.terminal import show_json

        show_json(report)
    raise typer.Exit(report.exit_code)


def with_reload_value(arguments: list[str]) -> list[str]:
    """Typer has no option whose value may be left out, so a bare --reload is given the pattern for every file."""
    following = [*arguments[1:], "-"]
    return [
        "--reload=*" if argument == "--reload" and after.startswith("-") else argument
        for argument, after in zip(arguments, following, strict=False)
    ]
