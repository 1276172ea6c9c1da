"""Finds the state that a rollback returns each table to, and the snapshot that still has it."""

import json
from collections.abc import Sequence
from itertools import takewhile

from pyiceberg.table.snapshots import Operation, Snapshot, ancestors_of

from lakegate.commit.ledger import LEDGER_PROPERTY, Ledger
from lakegate.errors import LakegateError, UsageError
from lakegate.lake.layout import DatasetHome
from lakegate.proof.inventory import LedgeredTable

Targets = dict[str, Ledger]
"""For each table, its ledger as a load left it, or the empty ledger."""
_MARKER = "ledger/_rollback.json"


def mark_unfinished(home: DatasetHome, load_id: str, targets: Targets) -> None:
    paths = {name: ledger.path for name, ledger in targets.items()}
    home.store.write(home.url(_MARKER), json.dumps({"load_id": load_id, "targets": paths}).encode())


def mark_finished(home: DatasetHome) -> None:
    home.store.remove(home.url(_MARKER))


def unfinished(
    home: DatasetHome, tables: Sequence[LedgeredTable], wanted: Targets | None
) -> tuple[str, Targets] | None:
    """The id and targets of an interrupted rollback, if it made the dataset's latest commit and is the one `wanted`."""
    if not tables or not home.store.exists(home.url(_MARKER)):
        return None
    marker = json.loads(home.store.read(home.url(_MARKER)))
    latest = max((table.commit for table in tables), key=lambda commit: commit.at)
    targets = {name: Ledger(home.store, path) for name, path in marker["targets"].items()}
    return (latest.load_id, targets) if latest.load_id == marker["load_id"] and wanted in (None, targets) else None


def before_last_load(tables: Sequence[LedgeredTable]) -> Targets:
    """Two rivals can commit to two tables in opposite orders. Then neither can be undone alone, and both are."""
    standing = {table.name: list(table.ledger.standing()) for table in tables}
    commits = [commit for loads in standing.values() for _, commit in loads]
    if not commits:
        return {}
    undone, count = {max(commits, key=lambda commit: commit.at).load_id}, 0
    while count < len(undone):
        count = len(undone)
        for loads in standing.values():
            while any(commit.load_id in undone for _, commit in loads):
                undone.add(loads.pop(0)[1].load_id)
    return {t.name: standing[t.name][0][0] if standing[t.name] else Ledger(t.ledger.store) for t in tables}


def after_load(tables: Sequence[LedgeredTable], wanted: str) -> Targets:
    """`wanted` is the id of a load or rollback, or enough of its start or end."""
    histories = {table.name: list(table.ledger.history()) for table in tables}
    commits = [commit for history in histories.values() for _, commit in history]
    ids = {c.load_id for c in commits if wanted and (c.load_id.startswith(wanted) or c.load_id.endswith(wanted))}
    if len(ids) != 1:
        problem = f"could be any of {len(ids)} loads" if ids else "is not a load of this dataset"
        raise UsageError(f"--to {wanted} {problem}. `lakegate history` lists them.")
    moment = max(commit.at for commit in commits if commit.load_id in ids)
    targets = {}
    for table in tables:
        history = histories[table.name]
        own = [ledger for ledger, commit in history if commit.load_id in ids]
        then = own or [ledger for ledger, commit in history if commit.at <= moment]
        targets[table.name] = Ledger(table.ledger.store, then[0].last_load if then else None)
    return targets


def loads_undone(now: Ledger, target: Ledger) -> tuple[str, ...]:
    kept = {ledger.path for ledger, _ in target.standing()}
    undone = takewhile(lambda load: load[0].path not in kept, now.standing())
    return tuple(dict.fromkeys(commit.load_id for _, commit in undone))


def snapshot_with(table: LedgeredTable, target: Ledger) -> Snapshot | None:
    """The newest snapshot that has the target's rows, compacted or not. None for a target without any load."""
    ancestors = list(ancestors_of(table.table.current_snapshot(), table.table.metadata))
    foreign: list[Snapshot] = []
    for snapshot in ancestors:
        path = snapshot.summary[LEDGER_PROPERTY] if snapshot.summary else None
        if path is None:
            foreign.append(snapshot)
        elif target.path and Ledger(target.store, path).last_load == target.path:
            return foreign[0] if foreign else snapshot
        else:
            _refuse_to_undo(table, foreign)
            foreign = []
    if target.commit:
        raise LakegateError(
            f"{table.identifier} cannot return to load {target.commit.load_id}: its snapshot has expired. Nothing was "
            "rolled back. The files are still in bronze, and can be loaded again with --mode overwrite."
        )
    _refuse_to_undo(table, foreign)
    return None


def _refuse_to_undo(table: LedgeredTable, foreign: Sequence[Snapshot]) -> None:
    for snapshot in foreign:
        if not snapshot.summary or snapshot.summary.operation != Operation.REPLACE:
            raise LakegateError(
                f"Another program changed the rows of {table.identifier} (snapshot {snapshot.snapshot_id}), and a "
                "rollback would lose that. Nothing was rolled back. Undo that change first, with that program."
            )
