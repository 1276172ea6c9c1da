"""`lakegate history`, `manifest`, `verify`, `rollback` and `maintain`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lakegate.cli.terminal import Json, Yes, ask, can_ask, open_workspace, show_json, tell
from lakegate.errors import LakegateError, UsageError

if TYPE_CHECKING:
    from lakegate.upkeep.rollback import Rollback

commands = typer.Typer()
Dataset = Annotated[str | None, typer.Argument(metavar="[DATASET]", help="Default: every dataset.")]


@commands.command()
def history(
    context: typer.Context,
    name: Annotated[str | None, typer.Argument(metavar="[DATASET]", help="Or a tenant or table. Default: all.")] = None,
    limit: Annotated[int | None, typer.Option(metavar="N", min=1, help="Only the newest N.")] = None,
    json: Json = False,
) -> None:
    """List loads and rollbacks, newest first."""
    from lakegate.cli.proof_display import show_history
    from lakegate.proof.history import history

    (show_json if json else show_history)(history(open_workspace(context), name)[:limit])


@commands.command()
def manifest(
    context: typer.Context,
    dataset: Dataset = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Default: manifests/DATASET.json; - is standard output."),
    ] = None,
    json: Annotated[bool, typer.Option("--json", help="Print the receipt too; several as an array.")] = False,
) -> None:
    """Write a receipt to commit: each file's SHA-256, and the rows that it gave."""
    from lakegate.cli.proof_display import show_receipt
    from lakegate.proof.inventory import ledgered_tables
    from lakegate.proof.receipt import make_receipt, write_receipt

    workspace = open_workspace(context)
    loaded = (one.name for one in workspace.datasets.all() if ledgered_tables(workspace.catalog, one.namespace))
    names = [dataset] if dataset else list(loaded)
    if not names:
        raise LakegateError("Nothing is loaded yet, so there is no receipt to write. `lakegate load SOURCE` loads.")
    if output and names[1:]:
        raise UsageError(f"--output takes one dataset's receipt. Name one of {', '.join(names)}.")
    if str(output) == "-":
        sys.stdout.buffer.write(make_receipt(workspace, names[0]).text.encode())
        return
    written = [write_receipt(workspace, name, output) for name in names]
    if json:
        receipts = [receipt.model_dump() for receipt, _ in written]
        show_json(receipts if receipts[1:] else receipts[0])
    else:
        for receipt, path in written:
            show_receipt(receipt, path)


@commands.command()
def verify(
    context: typer.Context,
    dataset: Dataset = None,
    manifest: Annotated[Path | None, typer.Option(metavar="FILE", help="Also compare with this receipt.")] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Hash and count, but do not read bronze again.")] = False,
    json: Json = False,
) -> None:
    """Hold sources, bronze and tables against the record, and name each difference."""
    from lakegate.cli.proof_display import show_verification
    from lakegate.proof.verify import verify

    results = verify(open_workspace(context), dataset, manifest, values=not quick)
    success = all(result.success for result in results)
    if json:
        show_json({"success": success, "datasets": results})
    else:
        for result in results:
            show_verification(result)
    raise typer.Exit(0 if success else 1)


@commands.command()
def rollback(
    context: typer.Context,
    dataset: Annotated[str, typer.Argument(metavar="DATASET")],
    to: Annotated[str | None, typer.Option(metavar="LOAD", help="Return to the state after this load.")] = None,
    yes: Yes = False,
    json: Json = False,
) -> None:
    """Undo a dataset's last load, in every table that it touched."""
    from lakegate.cli.proof_display import show_rollback, tell_rollback_plan
    from lakegate.upkeep.rollback import rollback

    def confirm(plan: "Rollback") -> bool:
        tell_rollback_plan(plan)
        return yes or (can_ask() and ask("Roll back?", ("yes", "no"), "no") == "yes")

    result = rollback(open_workspace(context), dataset, to, confirm)
    if json:
        show_json(result)
    elif result.done:
        show_rollback(result)
    if not result.done:
        tell("Nothing was rolled back." + ("" if can_ask() else " Pass --yes to go ahead without a terminal."), "red")
        raise typer.Exit(1)


@commands.command()
def maintain(
    context: typer.Context,
    dataset: Dataset = None,
    keep_days: Annotated[
        float | None, typer.Option(metavar="DAYS", help="How long a replaced snapshot is kept. Default: 30.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would be done.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", hidden=True)] = False,  # scripts pass it to every command
    json: Json = False,
) -> None:
    """Compact small files, expire old snapshots and remove orphans. Safe beside a running load."""
    from lakegate.cli.proof_display import show_upkeep
    from lakegate.upkeep.maintain import KEEP_DAYS, maintain

    done = maintain(open_workspace(context), dataset, KEEP_DAYS if keep_days is None else keep_days, dry_run)
    (show_json if json else show_upkeep)(done)
