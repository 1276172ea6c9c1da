"""`lakegate rollback`, `drop`, `rebuild` and `maintain`: the commands that correct and tidy a lake."""

from functools import partial
from typing import Annotated

import typer

from lakegate.cli.terminal import Dataset, Json, Yes, ask, can_ask, open_workspace, option, present, show_json, tell

commands = typer.Typer()


@commands.command()
def rollback(
    context: typer.Context,
    dataset: Annotated[str, typer.Argument(metavar="DATASET")],
    to: Annotated[str | None, option("LOAD", "Return to the state after this load.")] = None,
    yes: Yes = False,
    json: Json = False,
) -> None:
    """Undo a dataset's last load or drop, in every table that it touched."""
    import lakegate.display.upkeep  # noqa: F401
    from lakegate.upkeep.rollback import rollback

    confirm = partial(_confirm, "Roll back?", yes, json)
    rollback(open_workspace(context), dataset, to, confirm, announce=partial(present, json=json))


@commands.command()
def drop(
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="DATASET|TABLE")],
    column: Annotated[str | None, option("NAME", "Drop only this column.")] = None,
    file: Annotated[str | None, option("GLOB", "Drop only the rows of these files.")] = None,
    purge: Annotated[bool, typer.Option("--purge", help="Also erase it from bronze and history, for good.")] = False,
    yes: Yes = False,
    json: Json = False,
) -> None:
    """Remove a dataset, a table, a column or the rows of some files. A rollback undoes it, unless it is purged."""
    import lakegate.display.upkeep  # noqa: F401
    from lakegate.upkeep.drop import drop

    confirm = partial(_confirm, "Erase it for good?" if purge else "Drop it?", yes, json)
    present(drop(open_workspace(context), name, column, file, purge, confirm), json)


@commands.command()
def rebuild(
    context: typer.Context,
    dataset: Dataset = None,
    origin: Annotated[
        str | None, typer.Option("--from", metavar="STORE", help="Copy bronze and records from this store first.")
    ] = None,
    yes: Yes = False,
    json: Json = False,
) -> None:
    """Make the catalog and the tables again from bronze, contracts and records."""
    import lakegate.display.upkeep  # noqa: F401
    from lakegate.upkeep.rebuild import rebuild

    present(rebuild(open_workspace(context), dataset, origin, partial(_confirm, "Rebuild?", yes, json)), json)


@commands.command()
def maintain(
    context: typer.Context,
    dataset: Dataset = None,
    keep_days: Annotated[float | None, option("DAYS", "How long a replaced snapshot is kept. Default: 30.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would be done.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", hidden=True)] = False,  # scripts pass it to every command
    json: Json = False,
) -> None:
    """Compact small files, expire old snapshots and remove orphans. Safe beside a running load."""
    from lakegate.display.upkeep import upkeep_view
    from lakegate.upkeep.maintain import KEEP_DAYS, maintain

    done = maintain(open_workspace(context), dataset, KEEP_DAYS if keep_days is None else keep_days, dry_run)
    present(done if json else upkeep_view(done), json)


def _confirm(question: str, yes: bool, json: bool, plan: object) -> bool:
    """Shows what a command would change, and ends the command unless the user agrees."""
    tell(plan)
    if yes or (can_ask() and ask(question, ("yes", "no"), "no") == "yes"):
        return True
    if json:
        show_json(plan)
    tell("Nothing was changed." + ("" if can_ask() else " Pass --yes to go ahead without a terminal."), "red")
    raise typer.Exit(1)
