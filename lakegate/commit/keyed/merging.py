"""Merges rows by key: under `on_duplicate`, or for change files by `latest_by` and `deleted_when`.

Only a key's winner is in the table, and that is all that a new row has to be held against. The rows that lost come
from bronze when a winner is withdrawn, or when the rules change.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import pyarrow as pa

from lakegate.commit.changes import Changes, Comparison, Duplicates
from lakegate.commit.entries import Entry
from lakegate.commit.keyed import history
from lakegate.commit.keyed.contest import Contest
from lakegate.commit.keyed.events import Events, Origin, events_of
from lakegate.commit.keyed.unchanged import has_distinct_keys
from lakegate.commit.ledger import Ledger
from lakegate.commit.precedence import Timeline
from lakegate.commit.row_sets import RowSet
from lakegate.commit.write import Write
from lakegate.contracts.model import TableContract
from lakegate.contracts.names import LINEAGE
from lakegate.lake.parts import DataPart
from lakegate.lake.store import Store
from lakegate.lake.writer import FileLayout, write_parts

_SORTED_ROWS = range(200_000, 20_000_000)
"""Fewer are not worth importing polars for, which most keys need, and more would take too much memory."""


def merge(write: Write, incoming: RowSet, held: RowSet, rivals: Sequence[Entry] = ()) -> Changes:
    """`held` lacks the rows of the withdrawn files already. `rivals` are the files whose lost rows may come back."""
    contract, every_key = write.contract, write.chooses_again
    renews_history = write.history is not None and (write.rereads or not write.history.current)
    if not (every_key or renews_history or (contract.key and (incoming.parts or write.withdrawn))):
        return write.settled(incoming, held)
    among = None if every_key else overlapping(write, incoming, held, contract.key)
    is_plain = not (every_key or among or write.withdrawn or write.history or contract.applies_changes)
    if is_plain and _has_distinct_keys(write, incoming):
        return write.settled(incoming, held)
    timeline = Timeline(write.known, write.dataset, bool(write.history and not write.timed_by), contract.scope)
    with events_of(write) as events:
        extends = write.history if _extends_history(write, timeline) else None
        hashed = bool(extends or any(entry.whole for entry in rivals))
        events.add(Origin.NEW, incoming, hashed=hashed)
        events.require_usable(write.entries)
        replays = every_key or _want_withdrawn_keys(events, write, rivals)
        wanted = None if every_key else "wanted" if replays else "rows"
        events.add(Origin.HELD, held, None if replays else among, hashed=hashed, keys_of=wanted)
        if extends and extends.current and write.timed_by:
            events.add(Origin.VERSION, history.held_versions(write, extends), hashed=True, keys_of="rows")
        if replays:
            events.add(Origin.BRONZE, write.rows_of(rivals), hashed=hashed, keys_of=wanted)
            events.add_rejected([entry for entry in rivals if entry.whole and not write.timed_by])
        elif contract.deleted_when:
            events.add(Origin.TOMBSTONE, _tombstones_of(write))
        # Under `fail`, the duplicates gate will refuse the load. It is the new rows that are at fault.
        at_fault = write.read.keys() if write.policies.on_duplicate == "fail" and not replays else ()
        applied = timeline.deliveries if replays and contract.key else None
        contest = Contest(events, timeline, applied, bool(extends), () if contract.latest_by else at_fault)
        contest.decide()
        changes = replace(_applied(events, write, replays), duplicates=_duplicates(contest, write))
        if extends:
            return replace(changes, history=history.extended(events, write, extends))
    if write.history:
        with events_of(write) as events:
            history.replay(events, write.known)
            return replace(changes, history=history.made_anew(events, write.history))
    return changes


def _extends_history(write: Write, timeline: Timeline) -> bool:
    """A repeated row leaves no trace in it, so a file that comes between two others needs them all read again."""
    if write.history is None or not any(entry.counts for entry in write.before):
        return write.history is not None
    if write.rereads or not write.history.current:
        return False
    arrived = [entry.number in write.read for delivery in timeline.deliveries for entry in delivery.entries]
    mixed = any(len({entry.number in write.read for entry in one.entries}) > 1 for one in timeline.deliveries)
    return bool(write.timed_by) or (arrived == sorted(arrived) and not mixed)


def _want_withdrawn_keys(events: Events, write: Write, rivals: Sequence[Entry]) -> bool:
    """Whether rows that had lost can win now. If so, the table `wanted` has the keys of the new and withdrawn rows."""
    if not (write.withdrawn and rivals):
        return False
    # Under `skip`, even a row that lost has had a say, by being the first of its key.
    skips = any(entry.on_duplicate == "skip" for entry in write.known)
    gone = write.rows_before(write.withdrawn, every_row=skips)
    numbers = ", ".join(str(entry.number) for entry in write.withdrawn)
    events.add(Origin.WITHDRAWN, gone, gone.holding(write.withdrawn), where=f"_entry IN ({numbers})")
    events.sql.execute(f"""
        CREATE TABLE wanted AS SELECT {events.keys}, bool_or(_set = {Origin.NEW}) AS _renewed FROM rows GROUP BY ALL;
        DELETE FROM rows WHERE _set = {Origin.WITHDRAWN}
    """)
    return skips or events.count("FROM wanted WHERE NOT _renewed") > 0


def _duplicates(contest: Contest, write: Write) -> Duplicates:
    """Under new rules the held rows can be each other's duplicates. A reloaded file's were settled by its own load."""
    is_new, is_held = f"_set = {Origin.NEW}", f"_set = {Origin.HELD}"
    if write.rereading.chooses_again:
        return contest.duplicates(write.refuses_duplicates, f"({is_new} OR {is_held})")
    return contest.duplicates(write.refuses_duplicates, f"({is_new} AND {write.is_unsettled})", is_held, others=is_new)


def _applied(events: Events, write: Write, replays: bool) -> Changes:
    incoming, held, returning = (events.sets.get(origin) for origin in (Origin.NEW, Origin.HELD, Origin.BRONZE))
    assert incoming and held
    events.strike("FROM lost", Origin.NEW)
    if returning:
        events.keep_only("FROM kept", Origin.BRONZE)
    # Held rows that share a key, such as another program's, do not put each other out unless the rules are new.
    held_winners = f"(FROM outcome WHERE _wins AND _set = {Origin.HELD}) AS winner"
    settles_held = write.rereading.chooses_again and write.contract.key
    spared = "" if settles_held else f"ANTI JOIN {held_winners} ON {events.same('lost', 'winner')}"
    events.strike(f"FROM lost {spared}", Origin.HELD)
    changes = write.settled(incoming, held, returning)
    if write.contract.applies_changes or write.contract.rejects_by_gate or write.history:
        # A row that a gate would reject must not lose, unseen, to one that the gate rejects first.
        judged = events.without_deleting(write.staged_rows()).parts_left(write.folder)
        changes = replace(changes, judged=[*judged, *changes.returned])
    if not write.contract.deleted_when:
        return changes
    winners = "(FROM outcome WHERE _wins) AS winner"
    removed = events.count(
        f"FROM lost ANTI JOIN {winners} ON {events.same('lost', 'winner')} WHERE _set = {Origin.HELD}"
    )
    comparison = Comparison([entry.unit.shown for entry in write.read.values()], write.live.rows, removed)
    deletes = replays or events.count(f"FROM rows WHERE _deletes AND _set = {Origin.NEW}")
    return replace(changes, comparisons=[comparison], tombstones=_tombstones(events, write) if deletes else None)


def _has_distinct_keys(write: Write, incoming: RowSet) -> bool:
    """Sorting their hashes proves it several times faster than DuckDB groups them. False where it cannot tell."""
    is_worth_it = sum(part.rows for part in incoming.parts) in _SORTED_ROWS
    return is_worth_it and has_distinct_keys(incoming, write.contract.key)


def tombstones_of(
    store: Store, schema: pa.Schema, contract: TableContract, ledger: Ledger, entries: Sequence[Entry]
) -> RowSet:
    """The deleting rows that the table's last commit kept, with only the columns that identify and order them."""
    named, commit = {*contract.key, contract.latest_by, *LINEAGE}, ledger.standing_commit
    parts = [DataPart(store.url(path), rows, 0, ()) for path, rows in (commit.tombstones if commit else ())]
    return RowSet(store, FileLayout(pa.schema(field for field in schema if field.name in named)), parts, entries)


def _tombstones_of(write: Write) -> RowSet:
    return tombstones_of(write.store, write.definition.layout.schema, write.contract, write.ledger, write.known)


def _tombstones(events: Events, write: Write) -> list[DataPart]:
    """Every deleting row so far. They are kept, so that an older row that arrives later still loses."""
    layout = _tombstones_of(write).layout
    deleting = f"SELECT DISTINCT ON (_entry, _line) * FROM rows WHERE _deletes AND _set != {Origin.HELD}"
    taken = events.take(deleting, layout.schema.names)
    return write_parts(write.store, write.folder, layout, (one.cast(layout.schema) for one in taken))


def overlapping(write: Write, incoming: RowSet, held: RowSet, columns: Sequence[str]) -> list[int]:
    """The table's files whose bounds allow an incoming row's values in these columns."""
    from pyiceberg.conversions import from_bytes
    from pyiceberg.types import PrimitiveType

    candidates = list(range(len(held.parts))) if incoming.parts else []
    for column in map(write.definition.schema.find_field, columns if candidates else ()):
        identity, kind = column.field_id, cast(PrimitiveType, column.field_type)
        if any(identity not in p.lower or p.nulls.get(identity) or p.nans.get(identity) for p in incoming.parts):
            continue
        least = min(from_bytes(kind, part.lower[identity]) for part in incoming.parts)
        most = max(from_bytes(kind, part.upper[identity]) for part in incoming.parts)
        candidates = [
            index
            for index in candidates
            if identity not in (part := held.parts[index]).lower
            or identity not in part.upper
            or (from_bytes(kind, part.lower[identity]) <= most and from_bytes(kind, part.upper[identity]) >= least)
        ]
    return candidates
