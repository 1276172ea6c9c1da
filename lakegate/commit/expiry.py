"""Expires a table's old snapshots, within the limits that its properties, tags and branches set."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from itertools import pairwise, takewhile

from pyiceberg.exceptions import CommitFailedException
from pyiceberg.table import Table, update
from pyiceberg.table.refs import SnapshotRefType
from pyiceberg.table.snapshots import Snapshot, ancestors_of

from lakegate.commit.other_writers import UNEDITED_PROPERTY, edited_elsewhere
from lakegate.commit.snapshot import unchanged
from lakegate.errors import LakegateError, StaleCommit
from lakegate.lake.catalog import Catalog
from lakegate.lake.table_change import TableChange


def may_delete(table: Table) -> bool:
    """`gc.enabled=false` says that the table's files may belong to another table too."""
    return table.properties.get("gc.enabled", "true").lower() == "true"


def superseded(table: Table, now: datetime, keep: timedelta) -> list[Snapshot]:
    """The snapshots that a later one replaced more than `keep` ago, and that nothing asks to have kept."""
    in_order = sorted(table.snapshots(), key=lambda snapshot: snapshot.sequence_number or 0)
    old = takewhile(lambda pair: pair[1].timestamp_ms <= (now - keep).timestamp() * 1000, pairwise(in_order))
    kept = set()
    for ref in table.refs().values():
        kept.add(ref.snapshot_id)
        if ref.snapshot_ref_type == SnapshotRefType.BRANCH:
            least = ref.min_snapshots_to_keep or _number(table, "history.expire.min-snapshots-to-keep")
            age = ref.max_snapshot_age_ms or _number(table, "history.expire.max-snapshot-age-ms")
            line = list(ancestors_of(table.snapshot_by_id(ref.snapshot_id), table.metadata))
            kept |= {snapshot.snapshot_id for snapshot in line[:least]}
            kept |= {s.snapshot_id for s in line if age and s.timestamp_ms > now.timestamp() * 1000 - age}
    return [snapshot for snapshot, _ in old if snapshot.snapshot_id not in kept]


def _number(table: Table, name: str) -> int:
    if not (value := table.properties.get(name, "0")).isdecimal():
        raise LakegateError(f"{'.'.join(table.name())} has the property {name}={value}. Set it to a whole number.")
    return int(value)


def expire(catalog: Catalog, table: Table, snapshot_ids: list[int], refs: Iterable[str] = ()) -> None:
    """Removes snapshots, and the tags and branches in `refs`. Raises StaleCommit if the table has changed."""
    updates: list[update.TableUpdate] = [update.RemoveSnapshotRefUpdate.model_validate({"ref-name": r}) for r in refs]
    updates.append(update.RemoveSnapshotsUpdate.model_validate({"snapshot-ids": snapshot_ids}))
    if not edited_elsewhere(table):  # the snapshots that show this may be among them
        updates.append(update.SetPropertiesUpdate(updates={UNEDITED_PROPERTY: str(table.metadata.current_snapshot_id)}))
    commit_updates(catalog, table, *updates)


def commit_updates(catalog: Catalog, table: Table, *updates: update.TableUpdate) -> None:
    commit_changes(catalog, [TableChange(table, unchanged(table), updates)])


def commit_changes(catalog: Catalog, changes: Sequence[TableChange]) -> None:
    try:
        if changes:
            catalog.commit(changes)
    except (CommitFailedException, ValueError):  # the second, if a rival expired one of the snapshots first
        raise StaleCommit(changes[0].table.name()) from None
