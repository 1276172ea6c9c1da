"""How rollbacks, drops, rebuilds and upkeep look."""

from collections.abc import Iterator
from dataclasses import astuple

from rich.console import RenderableType, group
from rich.filesize import decimal as file_size

from lakegate.display.text import NOTHING_YET, grid, plain, warning
from lakegate.gates.results import counted, listed
from lakegate.upkeep.drop import Drop
from lakegate.upkeep.maintain import Upkeep
from lakegate.upkeep.rebuild import Rebuild
from lakegate.upkeep.rollback import Rollback
from lakegate.upkeep.tagging import Tags


def rollback_view(rollback: Rollback) -> Iterator[RenderableType]:
    tables = rollback.tables
    if not rollback.done:
        yield plain(f"Rollback of {rollback.namespace}", "bold")
        rows = (
            [t.name, ", ".join(listed(t.undoes, 2)), t.returns_to or "empty", t.rows_before, t.rows_after]
            for t in tables
        )
        yield grid(["table", "undoes", "returns to", "rows", "after"], rows)
        if rollback.contract_changes:
            yield plain("\n  ".join(["The contract changes:", *rollback.contract_changes]))
    elif rollback.resumed:
        yield plain(
            f"Finished rollback {rollback.load_id}, which was interrupted. No further load was undone.", "green"
        )
    elif tables:
        yield plain(f"Rolled back {counted(len(tables), 'table')} of {rollback.namespace}.", "green")
        yield plain("Sensors and schedules pass over undone files until they change; a load by hand takes them.")
    else:
        yield plain(f"{rollback.namespace} is in that state already.", "green")
    yield from map(warning, rollback.warnings)


def drop_view(drop: Drop) -> Iterator[RenderableType]:
    verb = ("Purged" if drop.purge else "Dropped") if drop.done else "To purge" if drop.purge else "To drop"
    yield plain(f"{verb}: {drop.what}", "green" if drop.done else "bold")
    if not drop.done:
        rows = ([table.identifier, table.rows, ", ".join(listed(table.files, 10))] for table in drop.tables)
        yield grid(["table", "rows", "files"], rows)
    yield from map(plain, drop.notes)
    if drop.purge:
        yield plain("A purge cannot be undone, and ends rollback and time travel to before it in these tables.")
        if drop.tags_ended:
            yield plain(f"It ends these tags, which can no longer be read: {', '.join(drop.tags_ended)}.", "yellow")
        yield plain("\n  ".join(["It does not reach:", *drop.unreached]), "yellow")
    elif drop.tables and drop.done:
        yield plain(f"`lakegate rollback {drop.namespace}` brings it back.")
    elif drop.tables:
        yield plain("It stays in bronze, so a rollback can bring it back. --purge would erase it.")
    yield from map(warning, drop.warnings)


def rebuild_view(rebuild: Rebuild) -> Iterator[RenderableType]:
    if rebuild.done:
        rows = counted(sum(table.rows for table in rebuild.tables), "row")
        yield plain(f"Rebuilt {counted(len(rebuild.tables), 'table')} with {rows} in {rebuild.target}.", "green")
    else:
        yield plain(f"To rebuild from bronze, in {rebuild.target}:", "bold")
        yield from (plain(f"Bronze and records are first copied from {origin}.") for origin in rebuild.copied_from)
        yield grid(["table", "now", "as of load", "files", "rows"], map(astuple, rebuild.tables))
    yield from map(warning, rebuild.warnings)
    yield from (plain(error, "red") for error in rebuild.errors)


@group()
def upkeep_view(upkeep: Upkeep) -> Iterator[RenderableType]:
    rows = []
    for table in upkeep.tables:
        joined = f"{table.files_compacted:,} -> {table.files_written:,}" if table.files_compacted else "none"
        rows.append(
            [table.identifier, joined, table.snapshots_expired, table.orphans_removed, file_size(table.bytes_freed)]
        )
    yield (
        grid(["table", "files joined", "snapshots expired", "orphans removed", "freed"], rows) if rows else NOTHING_YET
    )
    yield from (warning(f"{table.identifier}: {note}") for table in upkeep.tables for note in table.notes)
    if upkeep.staged_files_removed:
        yield plain(f"Removed {counted(upkeep.staged_files_removed, 'file')} that killed loads had left.")
    if upkeep.dry_run:
        yield plain("Dry run: nothing was changed.", "green")


def tags_view(tags: Tags) -> Iterator[RenderableType]:
    rows = ([tag.name, tag.load_id, tag.user, ", ".join(listed(tag.tables, 8))] for tag in tags)
    yield grid(["tag", "after load", "by", "tables"], rows) if tags else plain("The dataset has no tag.")
