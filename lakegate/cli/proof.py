"""The commands that read the lake, from `sql` to `history`, and that prove what it holds, from `manifest` to `diff`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import lakegate
from lakegate.cli.options import Dataset, Json, Text, argument, flag, option
from lakegate.cli.terminal import console, open_workspace, present, show, show_json, tell
from lakegate.errors import LakegateError, UsageError

if TYPE_CHECKING:
    import pyarrow as pa

Csv = Annotated[bool, flag("--csv", "Print CSV.")]
_UNWRAPPED_WIDTH = 100_000


def sql(
    query: Annotated[str, typer.Argument(help="DuckDB SQL over tenant.dataset.table; - reads standard input.")],
    as_of: Annotated[Text, option("TAG|LOAD|TIME", "Read the tables as they stood then.")] = None,
    json: Json = False,
    csv: Csv = False,
) -> None:
    """Query the tables."""
    from lakegate.proof.query import past_at, run_query

    workspace, query = open_workspace(), sys.stdin.read() if query == "-" else query
    with run_query(workspace.catalog, query, past=past_at(workspace, as_of)) as rows:
        _print_rows(rows, json, csv)


def tables(
    name: Annotated[Text, typer.Argument(help="A tenant or dataset to list, or a table to describe.")] = None,
    json: Json = False,
) -> None:
    """List tenants, datasets and tables."""
    present(lakegate.Project().tables(name), json)


def rejects(name: Dataset = None, json: Json = False, csv: Csv = False) -> None:
    """Show rejected rows: file, line, reason and raw text."""
    rows = lakegate.Project().rejects(name).to_arrow()
    if json or csv or len(rows):
        _print_rows((rows if json or csv else rows.drop_columns("sha256")).to_reader(), json, csv)
    else:
        tell("No rows were rejected.")


def history(
    name: Annotated[Text, argument("[DATASET]", "Or a tenant or table. Default: all.")] = None,
    limit: Annotated[int | None, option("N", "Only the newest N.", min=1)] = None,
    json: Json = False,
) -> None:
    """List loads, rollbacks and drops, newest first."""
    present(lakegate.Project().history(name, limit), json)


def _print_rows(rows: "pa.RecordBatchReader", json: bool, csv: bool) -> None:
    from lakegate.display.rows import rows_view, write_csv, write_json

    if json and csv:
        raise UsageError("Choose one of --json and --csv.")
    if json:
        write_json(rows, sys.stdout)
    elif csv:
        write_csv(rows, sys.stdout.buffer)
    else:
        if not console().is_terminal or len(rows.schema) * 12 > console().width:  # long lines beat shredded cells
            console().width = _UNWRAPPED_WIDTH
        show(rows_view(rows))


def manifest(
    dataset: Dataset = None,
    output: Annotated[
        Path | None, option("FILE", "Default: manifests/DATASET.json; - is standard output.", "--output", "-o")
    ] = None,
    json: Annotated[bool, flag("--json", "Print the receipt too; several as an array.")] = False,
) -> None:
    """Write a receipt to commit: each file's SHA-256, and the rows that it gave."""
    from lakegate.display.proof import receipt_view
    from lakegate.proof.inventory import ledgered_tables
    from lakegate.proof.receipt import make_receipt, write_receipt

    workspace = open_workspace()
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


def verify(
    dataset: Annotated[Text, argument("[DATASET]", "Or an exported folder. Default: every dataset.")] = None,
    manifest: Annotated[Path | None, option("FILE", "Also compare with this receipt.")] = None,
    quick: Annotated[bool, flag("--quick", "Hash and count, but do not read bronze again.")] = False,
    db: Annotated[Path | None, option("FILE", "Verify this index, and not a dataset.")] = None,
    data_root: Annotated[Path | None, option("DIR", "Where the index's sources are, if they have moved.")] = None,
    json: Json = False,
) -> None:
    """Compare sources, bronze and tables with the ledgers, or an export or index with its receipt."""
    report = lakegate.Project().verify(dataset, manifest, quick, db, data_root)
    present(report, json)
    raise typer.Exit(0 if report.success else 1)


def check(
    dataset: Dataset = None,
    contract: Annotated[
        Path | None, option("FILE", "Try this contract against bronze, in place of the dataset's.")
    ] = None,
    json: Json = False,
) -> None:
    """Run the gates on the rows that the tables hold. It writes nothing."""
    report = lakegate.Project().check(dataset, contract)
    present(report, json)
    raise typer.Exit(0 if report.success else 1)


def diff(
    table: Annotated[str, argument("TABLE")],
    start: Annotated[Text, option("LOAD", "Default: just before --to.", "--from")] = None,
    end: Annotated[Text, option("LOAD", "Default: the table's last load.", "--to")] = None,
    json: Json = False,
) -> None:
    """Show the rows that a load added, changed and removed."""
    present(lakegate.Project().diff(table, start, end), json)
