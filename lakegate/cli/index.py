"""`lakegate index`."""

from pathlib import Path
from typing import Annotated

import typer

from lakegate.cli.terminal import Json, open_workspace, option, show, show_json
from lakegate.errors import LakegateError, UsageError

commands = typer.Typer()


@commands.command()
def index(
    context: typer.Context,
    db: Annotated[Path, option("FILE", "The DuckDB file to make or bring up to date.")],
    dataset: Annotated[
        str | None, typer.Argument(metavar="[DATASET]", help="Export this dataset, in place of running a profile.")
    ] = None,
    profile: Annotated[Path | None, option("FILE", "A Python module of sources and mappers.")] = None,
    data_root: Annotated[Path | None, option("DIR", "Where the profile's globs start.")] = None,
    manifest: Annotated[Path | None, option("FILE", "Default: the database's path with .manifest.json.")] = None,
    source: Annotated[list[str] | None, option("ID", "Only this source. May be repeated.")] = None,
    year: Annotated[
        int | None, typer.Option(metavar="YYYY", min=0, max=9999, help="What {year} in a glob stands for.")
    ] = None,
    limit: Annotated[int | None, typer.Option(metavar="N", min=1, help="At most N records of each source.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Index unchanged files too, in place of their rows.")] = False,
    prune: Annotated[bool, typer.Option("--prune", help="Remove the rows of files that are gone.")] = False,
    workers: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=256, help="Mapper processes. Default: one a core.")
    ] = None,
    json: Json = False,
) -> None:
    """Index a corpus into one DuckDB file with a profile, or export a dataset to one."""
    from contextlib import closing

    from lakegate.cli.loading import Terminal
    from lakegate.display.index import index_view
    from lakegate.index.build import IndexRequest, build_index
    from lakegate.index.report import IndexReport
    from lakegate.lake.failures import explained

    try:
        with explained(), closing(Terminal()) as terminal:
            if dataset and not (profile or data_root or source or year or limit or workers or prune):
                from lakegate.index.export import export_index

                report = export_index(open_workspace(context), dataset, db, manifest, force)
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
    show(index_view(report), quiet=json)
    raise typer.Exit(0 if report.success else 1)
