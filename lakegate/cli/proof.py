"""`lakegate manifest`, `verify`, `check` and `diff`: the commands that prove what the lake holds."""

from pathlib import Path
from typing import Annotated

import typer

import lakegate
from lakegate.cli.terminal import Dataset, Json, open_workspace, option, present, show, show_json
from lakegate.errors import LakegateError, UsageError

commands = typer.Typer()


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
    from lakegate.display.proof import receipt_view
    from lakegate.proof.inventory import ledgered_tables
    from lakegate.proof.receipt import make_receipt, write_receipt

    workspace = open_workspace(context)
    loaded = (one.namespace for one in workspace.datasets.all() if ledgered_tables(workspace.catalog, one.namespace))
    names = [dataset] if dataset else list(loaded)
    if not names:
        raise LakegateError("Nothing is loaded yet, so there is no receipt to write. `lakegate load SOURCE` loads.")
    if output and names[1:]:
        raise UsageError(f"--output takes one dataset's receipt. Name one of {', '.join(names)}.")
    if str(output) == "-":
        print(make_receipt(workspace, names[0]).text, end="")
        return
    receipts = []
    for receipt, path in (write_receipt(workspace, name, output) for name in names):
        show(receipt_view(receipt, path), quiet=json)
        receipts.append(receipt.model_dump())
    if json:
        show_json(receipts if receipts[1:] else receipts[0])


@commands.command()
def verify(
    context: typer.Context,
    dataset: Dataset = None,
    manifest: Annotated[Path | None, option("FILE", "Also compare with this receipt.")] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Hash and count, but do not read bronze again.")] = False,
    db: Annotated[Path | None, option("FILE", "Verify this index, and not a dataset.")] = None,
    data_root: Annotated[Path | None, option("DIR", "Where the index's sources are, if they have moved.")] = None,
    json: Json = False,
) -> None:
    """Compare sources, bronze and tables with the ledgers, or an index with its manifest."""
    report = lakegate.Project(context.obj).verify(dataset, manifest, quick, db, data_root)
    present(report, json)
    raise typer.Exit(0 if report.success else 1)


@commands.command()
def check(
    context: typer.Context,
    dataset: Dataset = None,
    contract: Annotated[
        Path | None, option("FILE", "Try this contract against bronze, in place of the dataset's.")
    ] = None,
    json: Json = False,
) -> None:
    """Run the gates on the rows that the tables hold. It writes nothing."""
    report = lakegate.Project(context.obj).check(dataset, contract)
    present(report, json)
    raise typer.Exit(0 if report.success else 1)


@commands.command()
def diff(
    context: typer.Context,
    table: Annotated[str, typer.Argument(metavar="TABLE")],
    start: Annotated[str | None, typer.Option("--from", metavar="LOAD", help="Default: just before --to.")] = None,
    end: Annotated[str | None, typer.Option("--to", metavar="LOAD", help="Default: the table's last load.")] = None,
    json: Json = False,
) -> None:
    """Show the rows that a load added, changed and removed."""
    present(lakegate.Project(context.obj).diff(table, start, end), json)
