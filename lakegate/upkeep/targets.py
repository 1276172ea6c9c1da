"""Finds the state that a rollback returns each table to, the snapshot that still has it, and what it takes back."""

from collections.abc import Sequence
from itertools import takewhile

from pyiceberg.table.snapshots import Operation, Snapshot, ancestors_of

from lakegate.commit.entries import Entry
from lakegate.commit.ledger import LEDGER_PROPERTY, Ledger
from lakegate.commit.other_writers import edited_elsewhere
from lakegate.errors import LakegateError
from lakegate.proof.from_bronze import rows_from_bronze
from lakegate.proof.inventory import LedgeredTable
from lakegate.proof.past import find_moment, is_whole, ledger_at

Targets = dict[str, Ledger]
"""For each table, its ledger as a load left it, or the empty ledger."""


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
    moment = find_moment(wanted, tables, "--to")
    return {table.name: Ledger(table.ledger.store, ledger_at(table, moment).last_load) for table in tables}


def loads_undone(now: Ledger, target: Ledger) -> tuple[str, ...]:
    kept = {ledger.path for ledger, _ in target.standing()}
    undone = takewhile(lambda load: load[0].path not in kept, now.standing())
    return tuple(dict.fromkeys(commit.load_id for _, commit in undone))


def undone_entries(now: Ledger, target: Ledger) -> list[Entry]:
    """Each version of a file that the rollback takes back, so that sensors and schedules pass over it."""
    shared = {(entry.number, _version(entry)) for entry in target.entries}
    standing, restored = _last_given(now), {_version(entry) for entry in _last_given(target)}
    declines = {commit.load_id for _, commit in now.standing() if commit.decision == "decline"}
    later = {
        _version(entry): entry
        for entry in now.entries
        if not (entry.state == "declined" and entry.load_id in declines)  # that file is to wait again
        and ((entry.number, _version(entry)) not in shared or entry in standing)
        and _version(entry) not in restored
    }
    first = max(now.next_number, target.next_number)
    return [
        entry._replace(number=first + offset, state="undone", rows_held=0, rejects=())
        for offset, entry in enumerate(sorted(later.values(), key=lambda entry: entry.number))
    ]


def _version(entry: Entry) -> tuple[object, ...]:
    return entry.unit.address, entry.unit.sha256


def _last_given(ledger: Ledger) -> set[Entry]:
    given = (entry for entry in ledger.entries if entry.accepted)
    return set({entry.unit.address: entry for entry in given}.values())


def snapshot_with(table: LedgeredTable, target: Ledger) -> Snapshot | None:
    """The newest snapshot that has the target's rows, compacted or not. None if it is lost or never was."""
    ancestors = list(ancestors_of(table.table.current_snapshot(), table.table.metadata))
    foreign: list[Snapshot] = []
    for snapshot in ancestors:
        path = snapshot.summary[LEDGER_PROPERTY] if snapshot.summary else None
        if path is None:
            foreign.append(snapshot)
        elif target.path and Ledger(target.store, path).last_load == target.path:
            if is_whole(table, found := foreign[0] if foreign else snapshot):
                return found
            break
        else:
            _refuse_to_undo(table, foreign)
            foreign = []
    _refuse_to_undo(table, foreign)
    if target.commit and has_foreign_rows(table):  # the snapshot that brought them may have expired too
        raise LakegateError(
            f"Another program changed the rows of {table.identifier}, and the snapshot of load {target.commit.load_id} "
            "has expired, so a rollback would lose that change. Nothing was rolled back."
        )
    return None


def has_foreign_rows(table: LedgeredTable) -> bool:
    """Whether another program added, changed or removed rows, so that bronze does not give the table."""
    return edited_elsewhere(table.table) or table.live.rows != rows_from_bronze(table.ledger)


def _refuse_to_undo(table: LedgeredTable, foreign: Sequence[Snapshot]) -> None:
    for snapshot in foreign:
        if not snapshot.summary or snapshot.summary.operation != Operation.REPLACE:
            raise LakegateError(
                f"Another program changed the rows of {table.identifier} (snapshot {snapshot.snapshot_id}), and a "
                "rollback would lose that. Nothing was rolled back. Undo that change first, with that program."
            )
