"""`lakegate load`: its options."""

from datetime import UTC, datetime
from typing import Annotated

import typer

from lakegate.cli.options import Json, Paging, Text, TokenVariable, Yes, argument, flag, option
from lakegate.cli.terminal import open_workspace, show, show_json
from lakegate.errors import LakegateError

_SOURCE = "A file, folder, pattern, URL or dataset. Default: every dataset."


def load(
    context: typer.Context,
    source: Annotated[Text, argument("[SOURCE|DATASET]", _SOURCE)] = None,
    dataset: Annotated[Text, option("NAME", "Default: named after the source.")] = None,
    tenant: Annotated[Text, option("NAME", "For a new dataset. Default: raw.")] = None,
    table: Annotated[Text, option("NAME", "Put all of SOURCE in this table, or load only this one of DATASET.")] = None,
    key: Annotated[Text, option("A,B", "The business key of a new table.")] = None,
    partition_by: Annotated[Text, option("COLUMN", "For a new table: a column, or month(column).")] = None,
    frequency: Annotated[Text, option("F", "For a new dataset: on-demand, on-arrival, daily, weekly or cron.")] = None,
    mode: Annotated[Text, option("append|overwrite|snapshot", "Add to, or replace, partitions or all keys.")] = None,
    on_drift: Annotated[Text, option("fail|evolve", "When columns are added, missing or retyped.")] = None,
    on_duplicate: Annotated[Text, option("fail|skip|replace", "When rows share the key.")] = None,
    on_changed_file: Annotated[Text, option("fail|replace|append", "When a known file has new content.")] = None,
    date: Annotated[Text, option("D[..D]", "Only files whose paths have these dates.")] = None,
    reload: Annotated[Text, option("[GLOB]", "Read held files again from bronze, under today's contract.")] = None,
    discard_edits: Annotated[
        bool, flag("--discard-edits", "Let --reload take back what other programs updated or deleted.")
    ] = False,
    skip: Annotated[list[str] | None, option("GLOB", "Decline these files until they change.")] = None,
    profile: Annotated[Text, option("FILE", "For a new dataset: a profile whose mappers read SOURCE.")] = None,
    paging: Paging = None,
    token_env: TokenVariable = None,
    resume_from: Annotated[Text, option("CHECKPOINT", "Go on with an API fetch that stopped; or `latest`.")] = None,
    dry_run: Annotated[bool, flag("--dry-run", "Read and gate everything; write nothing.")] = False,
    yes: Yes = False,
    json: Json = False,
) -> None:
    """Load files into tables, if every gate passes."""
    started_at = datetime.now(UTC)
    from lakegate.cli.loading import load_with_questions
    from lakegate.load.report import LoadReport
    from lakegate.load.request import LoadRequest
    from lakegate.load.run import requests_for

    options = {name: value for name, value in context.params.items() if name not in ("yes", "json")}
    try:
        workspace = open_workspace()
        requests = requests_for(workspace, LoadRequest.of(**options))
        report = LoadReport.joined([load_with_questions(workspace, request, yes, quiet=json) for request in requests])
    except LakegateError as error:
        report = LoadReport.ending_now(started_at, [str(error)], exit_code=error.exit_code)
        show(report, quiet=json)
    if json:
        show_json(report)
    raise typer.Exit(report.exit_code)


def with_reload_value(arguments: list[str]) -> list[str]:
    """Typer has no option whose value may be left out, so a bare --reload is given the pattern for every file."""
    following = [*arguments[1:], "-"]
    return [
        "--reload=*" if argument == "--reload" and after.startswith("-") else argument
        for argument, after in zip(arguments, following, strict=False)
    ]
