"""`lakegate index`."""

from pathlib import Path
from typing import Annotated

import typer

from lakegate.cli.options import Json, Text, argument, flag, option
from lakegate.cli.terminal import open_workspace, show, show_json
from lakegate.errors import LakegateError, UsageError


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
    show(index_view(report), quiet=json)
    raise typer.Exit(0 if report.success else 1)
