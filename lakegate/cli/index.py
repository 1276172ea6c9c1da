"""`lakegate index`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lakegate.cli.terminal import Json, console, open_workspace, show, show_json, tell
from lakegate.errors import LakegateError, UsageError

if TYPE_CHECKING:
    from lakegate.index.report import IndexReport
    from lakegate.index.run import IndexRequest

commands = typer.Typer()
_ERRORS_SHOWN = 20


@commands.command()
def index(
    context: typer.Context,
    db: Annotated[Path, typer.Option(metavar="FILE", help="The DuckDB file to make or bring up to date.")],
    dataset: Annotated[
        str | None, typer.Argument(metavar="[DATASET]", help="Export this dataset, in place of running a profile.")
    ] = None,
    profile: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A Python module of sources and mappers.")
    ] = None,
    data_root: Annotated[Path | None, typer.Option(metavar="DIR", help="Where the profile's globs start.")] = None,
    manifest: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Default: the database's path with .manifest.json.")
    ] = None,
    source: Annotated[list[str] | None, typer.Option(metavar="ID", help="Only this source. May be repeated.")] = None,
    year: Annotated[
        int | None, typer.Option(metavar="YYYY", min=0, max=9999, help="What {year} in a glob stands for.")
    ] = None,
    limit: Annotated[int | None, typer.Option(metavar="N", min=1, help="At most N records of each source.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Index unchanged files too, in place of their rows.")] = False,
    workers: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=256, help="Mapper processes. Default: one a core.")
    ] = None,
    json: Json = False,
) -> None:
    """Index a corpus into one DuckDB file with a profile, or export a dataset to one."""
    from lakegate.index.report import IndexReport
    from lakegate.lake.failures import explained

    try:
        with explained():
            if dataset and not (profile or data_root or source or year or limit or workers):
                from lakegate.index.export import export_index

                report = export_index(open_workspace(context), dataset, db, manifest, force)
            elif profile and data_root and not dataset:
                from lakegate.index.run import IndexRequest

                sources = tuple(source or ())
                report = _build(IndexRequest(profile, data_root, db, manifest, sources, year, limit, force, workers))
            else:
                raise UsageError(
                    "Give either --profile and --data-root, or a DATASET to export, which takes only --db, --manifest "
                    "and --force."
                )
    except LakegateError as error:
        if json:
            _present(IndexReport(str(db), "", False, errors=[str(error)]), json, quiet=True)
        raise
    _present(report, json)
    raise typer.Exit(0 if report.success else 1)


def _build(request: "IndexRequest") -> "IndexReport":
    from rich.progress import Progress

    from lakegate.index.build import build_index

    errors = console(stderr=True)
    with Progress(console=errors, transient=True, disable=not errors.is_terminal) as bar:
        task = bar.add_task("Indexing", total=None)
        return build_index(request, lambda done, total: bar.update(task, completed=done, total=total))


def _present(report: "IndexReport", json: bool, quiet: bool = False) -> None:
    from dataclasses import asdict, astuple

    from lakegate.display.text import grid, plain
    from lakegate.gates.results import listed
    from lakegate.lake.secrets import redact

    report.errors, report.warnings = list(map(redact, report.errors)), list(map(redact, report.warnings))
    sources, tables = list(report.sources.values()), [report.tables[name] for name in sorted(report.tables)]
    if json:
        show_json(asdict(report) | {"sources": sources, "tables": tables})
    else:
        if sources:
            headers = ["source", "files", "indexed", "changed", "unchanged", "failed", "records read", "skipped"]
            show(grid([*headers, "rejected", "rows"], map(astuple, sources)))
            show("")
        show(grid(["table", "read", "written", "rejected", "duplicate", "replaced", "total"], map(astuple, tables)))
        show(plain(f"\nIndex: {report.database}\nManifest: {report.manifest}"))
    if not quiet:
        for warning in report.warnings:
            tell(f"Warning: {warning}", "yellow")
        for error in listed(report.errors[:-1], _ERRORS_SHOWN) + report.errors[-1:]:
            tell(error, "red")
