"""`lakegate rollback`, `drop`, `rebuild`, `maintain`, `connect` and `doctor`: the commands that look after a lake."""

from functools import partial
from typing import Annotated

import typer

from lakegate.cli.options import Dataset, IdleYes, Json, Note, Text, Yes, argument, flag, option
from lakegate.cli.terminal import ask, can_ask, open_workspace, present, show, show_json, tell

_STYLES = {"ok": "green", "warning": "yellow", "fault": "red", "skipped": "dim"}


def rollback(
    dataset: Annotated[str, argument("DATASET")],
    to: Annotated[Text, option("LOAD|TAG", "Return to the state after this load, or of this tag.")] = None,
    note: Note = None,
    yes: Yes = False,
    json: Json = False,
) -> None:
    """Undo a dataset's last load or drop, in every table that it touched."""
    from lakegate.upkeep.rollback import rollback

    confirm = partial(_confirm, "Roll back?", yes, json)
    rollback(open_workspace().noting(note), dataset, to, confirm, announce=partial(present, json=json))


def drop(
    name: Annotated[str, argument("DATASET|TABLE")],
    column: Annotated[Text, option("NAME", "Drop only this column.")] = None,
    file: Annotated[Text, option("GLOB", "Drop only the rows of these files.")] = None,
    where: Annotated[Text, option("CONDITION", "Drop only the rows for which this SQL condition holds.")] = None,
    purge: Annotated[bool, flag("--purge", "Also erase it from bronze and history, for good.")] = False,
    note: Note = None,
    yes: Yes = False,
    json: Json = False,
) -> None:
    """Remove a dataset, a table, a column, some files or some rows. A rollback undoes it, unless it is purged."""
    from lakegate.upkeep.drop import drop
    from lakegate.upkeep.selection import DropRequest

    confirm = partial(_confirm, "Erase it for good?" if purge else "Drop it?", yes, json)
    present(drop(open_workspace().noting(note), DropRequest(name, column, file, where, purge), confirm), json)


def rebuild(
    dataset: Dataset = None,
    origin: Annotated[Text, option("STORE", "Copy bronze and records from this store first.", "--from")] = None,
    yes: Yes = False,
    json: Json = False,
) -> None:
    """Make the catalog and the tables again from bronze, contracts and records."""
    from lakegate.upkeep.rebuild import rebuild

    present(done := rebuild(open_workspace(), dataset, origin, partial(_confirm, "Rebuild?", yes, json)), json)
    if not done.success:
        raise typer.Exit(1)


def maintain(
    dataset: Dataset = None,
    keep_days: Annotated[float | None, option("DAYS", "How long a replaced snapshot is kept. Default: 30.")] = None,
    expire_foreign: Annotated[
        bool, flag("--expire-foreign", "Expire other programs' snapshots too. Bronze cannot make them again.")
    ] = False,
    dry_run: Annotated[bool, flag("--dry-run", "Say what would be done.")] = False,
    yes: IdleYes = False,
    json: Json = False,
) -> None:
    """Compact small files, expire old snapshots and remove orphans. Safe beside a running load."""
    from lakegate.display.upkeep import upkeep_view
    from lakegate.upkeep.maintain import KEEP_DAYS, maintain

    days = KEEP_DAYS if keep_days is None else keep_days
    done = maintain(open_workspace(), dataset, days, dry_run, expire_foreign=expire_foreign)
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


def connect(
    engine: Annotated[
        str, typer.Argument(help="duckdb, dbt, spark, pandas, polars, r, pyiceberg, clickhouse or trino.")
    ],
) -> None:
    """Print what to paste into another engine to reach this project's tables. Secrets are named, not shown."""
    from lakegate.upkeep.connect.engines import snippet

    print(snippet(open_workspace(), engine), end="")


def doctor(json: Json = False) -> None:
    """Check the settings, store, catalog and cluster, and say what to set for each fault."""
    from lakegate.display.text import plain
    from lakegate.upkeep.doctor import check_up

    findings = []
    for finding in check_up(None):
        findings.append(finding)
        if not json:
            message = finding.message.replace("\n", "\n" + " " * 19)
            show(plain(f"{finding.status:<8}", _STYLES[finding.status]) + plain(f" {finding.check:<9} {message}"))
    healthy = all(finding.status != "fault" for finding in findings)
    if json:
        show_json({"success": healthy, "checks": findings})
    raise typer.Exit(0 if healthy else 1)
