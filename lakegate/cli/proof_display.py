"""Histories, receipts, verifications, rollbacks and upkeep as a terminal shows them."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rich.filesize import decimal as file_size

from lakegate.cli.terminal import show, tell
from lakegate.display.load import grid, plain
from lakegate.gates.results import counted, listed

if TYPE_CHECKING:
    from lakegate.proof.findings import Verification
    from lakegate.proof.history import Event
    from lakegate.proof.receipt import Receipt
    from lakegate.upkeep.maintain import Upkeep
    from lakegate.upkeep.rollback import Rollback

_WARNINGS_SHOWN = 20


def show_history(events: Sequence["Event"]) -> None:
    if not events:
        tell("No loads yet. `lakegate load SOURCE` makes one.")
    for event in events:
        undone = " (undone)" if all(table.undone for table in event.tables) else ""
        undoes = f" of {', '.join(listed(event.undoes, 3))}" if event.undoes else ""
        when = event.at.replace("T", " ").replace("+00:00", " UTC")
        show(plain(f"{event.load_id}  {when}  {event.namespace}  {event.kind}{undoes}{undone}", "bold"))
        width = max(len(table.name) for table in event.tables)
        for table in event.tables:
            others = {
                "rejected": table.rows_rejected,
                "duplicate": table.rows_duplicate,
                "replaced": table.rows_replaced,
            }
            counts = [counted(table.files, "file"), f"{table.rows_written:,} written"]
            counts += [f"{count:,} {name}" for name, count in others.items() if count]
            did = "" if event.kind == "rollback" else f"{', '.join(counts)}; "
            partly = " (undone)" if table.undone and not undone else ""
            show(plain(f"  {table.name:<{width}}  {did}then {counted(table.rows_total, 'row')}{partly}"))


def show_receipt(receipt: "Receipt", path: Path) -> None:
    tables = receipt.tables.values()
    files = len({(file.file.partition("#")[0], file.sha256) for table in tables for file in table.files})
    rows = sum(table.rows for table in tables)
    show(plain(f"Wrote {path}: {counted(len(tables), 'table')}, {counted(files, 'file')}, {counted(rows, 'row')}."))


def show_verification(result: "Verification") -> None:
    failures, warnings = (
        [f"{f.kind} {f.subject}: {f.problem}." for f in result.findings if f.severity == severity]
        for severity in ("fail", "warn")
    )
    for line in listed(warnings, _WARNINGS_SHOWN):
        tell(f"Warning: {line}", "yellow")
    for line in failures:
        show(plain(line, "red"))
    checked = (
        f"{counted(result.sources, 'source file')}, {counted(result.bronze_files, 'bronze file')}, "
        f"{counted(result.tables, 'table')} with {counted(result.rows, 'row')}"
    )
    checked += f"; {result.rows_compared:,} compared with bronze, value by value" if result.rows_compared else ""
    verdict = "is as recorded" if result.success else f"has {counted(len(failures), 'difference')}"
    show(plain(f"{result.namespace} {verdict}. Checked {checked}.", "green" if result.success else "red"))


def tell_rollback_plan(plan: "Rollback") -> None:
    tell(f"Rollback of {plan.namespace}", "bold")
    rows = (
        [t.name, ", ".join(listed(t.undoes, 2)), t.returns_to or "empty", t.rows_before, t.rows_after]
        for t in plan.tables
    )
    tell(grid(["table", "undoes", "returns to", "rows", "after"], rows))
    if plan.contract_changes:
        tell("\n".join(["The contract changes:", *(f"  {line}" for line in plan.contract_changes)]))


def show_rollback(done: "Rollback") -> None:
    if not done.tables:
        show(plain(f"{done.namespace} is in that state already.", "green"))
        return
    show(plain(f"Rolled back {counted(len(done.tables), 'table')} of {done.namespace}.", "green"))
    if any(table.undoes for table in done.tables):
        show(plain("Sensors and schedules pass over the undone files until they change; a load by hand takes them."))


def show_upkeep(done: "Upkeep") -> None:
    if not done.tables:
        tell("No tables yet. `lakegate load SOURCE` makes some.")
        return
    rows = (
        [
            table.identifier,
            f"{table.files_compacted:,} -> {table.files_written:,}" if table.files_compacted else "none",
            table.snapshots_expired,
            table.orphans_removed,
            file_size(table.bytes_freed),
        ]
        for table in done.tables
    )
    show(grid(["table", "files joined", "snapshots expired", "orphans removed", "freed"], rows))
    for table in done.tables:
        for note in table.notes:
            tell(f"Warning: {table.identifier}: {note}", "yellow")
    if done.staged_files_removed:
        show(plain(f"Left over from killed loads, and removed: {counted(done.staged_files_removed, 'file')}."))
    if done.dry_run:
        show(plain("Dry run: nothing was changed.", "green"))
