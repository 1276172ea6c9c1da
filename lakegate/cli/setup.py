"""`lakegate init`, `connect` and `doctor`."""

from pathlib import Path
from typing import Annotated

import typer

from lakegate.cli.terminal import Json, open_workspace, show, show_json, tell

commands = typer.Typer()
_STYLES = {"ok": "green", "warning": "yellow", "fault": "red", "skipped": "dim"}


@commands.command()
def init(
    context: typer.Context,
    folder: Annotated[Path | None, typer.Argument(help="Default: the project folder.", show_default=False)] = None,
) -> None:
    """Make a project that the dagster command can use too. No existing file is changed."""
    from lakegate.display.text import plain
    from lakegate.lake.workspace import project_folder
    from lakegate.onboarding.scaffold import definitions_file, scaffold

    project = project_folder(folder or context.obj)
    made = scaffold(project)
    for name, new in made.items():
        show(plain(f"{'made' if new else 'kept'}  {project / name}"))
    definitions = definitions_file(project)
    if definitions not in (project / "workspace.yaml").read_text(errors="replace"):
        tell(f"Your workspace.yaml does not load {definitions}. Add `- python_file: {definitions}` to it.", "yellow")
    if ".env" not in (project / ".gitignore").read_text(errors="replace"):
        tell("Add .env and lake/ to your .gitignore, so that no secret or table is committed.", "yellow")
    tell("Next, in that folder: `lakegate load SOURCE`, then `lakegate dev`.")


@commands.command()
def connect(
    context: typer.Context,
    engine: Annotated[str, typer.Argument(help="duckdb, spark, polars, pyiceberg, clickhouse or trino.")],
) -> None:
    """Print what to paste into another engine to reach this project's tables. Secrets are named, not shown."""
    from lakegate.upkeep.connect.engines import snippet

    print(snippet(open_workspace(context), engine), end="")


@commands.command()
def doctor(context: typer.Context, json: Json = False) -> None:
    """Check the settings, store, catalog and cluster, and say what to set for each fault."""
    from lakegate.display.text import plain
    from lakegate.upkeep.doctor import check_up

    findings = []
    for finding in check_up(context.obj):
        findings.append(finding)
        if not json:
            message = finding.message.replace("\n", "\n" + " " * 19)
            show(plain(f"{finding.status:<8}", _STYLES[finding.status]) + plain(f" {finding.check:<9} {message}"))
    healthy = all(finding.status != "fault" for finding in findings)
    if json:
        show_json({"success": healthy, "checks": findings})
    raise typer.Exit(0 if healthy else 1)
