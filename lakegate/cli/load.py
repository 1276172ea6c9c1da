"""`lakegate load` and `index`: the commands that take source files in."""

from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from lakegate.cli.options import Json, Note, Paging, Text, TokenVariable, Yes, argument, flag, option
from lakegate.cli.terminal import open_workspace, show, show_json, tell
from lakegate.errors import LakegateError, UsageError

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
    reload: Annotated[Text, option("[GLOB]", "Read loaded files again from bronze, under today's contract.")] = None,
    discard_edits: Annotated[
        bool, flag("--discard-edits", "Let --reload take back what other programs updated or deleted.")
    ] = False,
    skip: Annotated[list[str] | None, option("GLOB", "Decline these files until they change.")] = None,
    profile: Annotated[Text, option("FILE", "For a new dataset: a profile whose mappers read SOURCE.")] = None,
    paging: Paging = None,
    token_env: TokenVariable = None,
    resume_from: Annotated[Text, option("CHECKPOINT", "Go on with an API fetch that stopped; or `latest`.")] = None,
    each_file: Annotated[bool, flag("--each-file", "Load the files that pass; the others wait.")] = False,
    note: Note = None,
    dry_run: Annotated[bool, flag("--dry-run", "Read and gate everything; write nothing.")] = False,
    verbose: Annotated[
        bool, flag("--verbose", "Also show columns, settings, paths and each file passed over.")
    ] = False,
    yes: Yes = False,
    json: Json = False,
) -> None:
    """Load files into tables, if every gate passes."""
    started_at = datetime.now(UTC)
    from lakegate.cli.loading import load_with_questions
    from lakegate.load.report import LoadReport
    from lakegate.load.request import LoadRequest
    from lakegate.load.run import requests_for

    options = {name: value for name, value in context.params.items() if name not in ("yes", "json", "verbose")}
    try:
        workspace = open_workspace()
        requests = requests_for(workspace, LoadRequest.of(**options))
        report = LoadReport.joined(
            [load_with_questions(workspace, request, yes, json, verbose) for request in requests]
        )
    except LakegateError as error:
        report = LoadReport.ending_now(started_at, [str(error)], exit_code=error.exit_code)
        show(report, quiet=json)
    except KeyboardInterrupt:
        tell("Interrupted. Every table is whole. Run this again to finish; no file is loaded twice.")
        raise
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


def index(
    db: Annotated[Path, option("FILE", "The DuckDB file to make or bring up to date.")],
    dataset: Annotated[Text, argument("[DATASET]", "Export this dataset, in place of running a profile.")] = None,
    profile: Annotated[Path | None, option("FILE", "A Python module of sources and mappers.")] = None,
    data_root: Annotated[Path | None, option("DIR", "Where the profile's globs start.")] = None,
    manifest: Annotated[Path | None, option("FILE", "Default: the database's path with .manifest.json.")] = None,
    source: Annotated[list[str] | None, option("ID", "Only this source. May be repeated.")] = None,
    year: Annotated[int | None, option("YYYY", "What {year} in a glob stands for.", min=0, max=9999)] = None,
    limit: Annotated[int | None, option("N", "At most N records of each source.", min=1)] = None,
    force: Annotated[bool, flag("--force", "Index unchanged files too, in place of their rows.")] = False,
    prune: Annotated[bool, flag("--prune", "Remove the rows of files that are gone.")] = False,
    workers: Annotated[int | None, option("N", "Mapper processes. Default: one a core.", min=1, max=256)] = None,
    json: Json = False,
) -> None:
    """Index a corpus into one DuckDB file with a profile, or export a dataset to one."""
    from lakegate.cli.loading import Terminal
    from lakegate.index.build import IndexRequest, build_index
    from lakegate.index.report import IndexReport
    from lakegate.lake.failures import explained

    try:
        with explained(), closing(Terminal()) as terminal:
            if dataset and not (profile or data_root or source or year or limit or workers or prune):
                from lakegate.export.database import export_index

                report = export_index(open_workspace(), dataset, db, manifest, force)
            elif profile and data_root and not dataset:
                terminal.stage("stage")
                request = IndexRequest(
                    profile, data_root, db, manifest, tuple(source or ()), year, limit, force, workers, prune
                )
                report = build_index(request, terminal.progress)
            else:
                raise UsageError(
                    "Give either --profile and --data-root, or a DATASET to export, which takes only --db, --manifest "
                    "and --force."
                )
    except LakegateError as error:
        if json:
            show_json(IndexReport(str(db), "").fail(str(error)).to_dict())
        raise
    if json:
        show_json(report.to_dict())
    show(report, quiet=json)
    raise typer.Exit(0 if report.success else 1)
