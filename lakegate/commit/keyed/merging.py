"""Decides between rows that share a key: by `on_duplicate`, or for change files by `latest_by` and `deleted_when`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np
import pyarrow as pa

from lakegate.commit.changes import Changes, Comparison
from lakegate.commit.entries import Entry
from lakegate.commit.held_lines import keep_survivors
from lakegate.commit.keyed.comparing import NEWEST_FIRST, OLDEST_FIRST, KeyedRows, comparing
from lakegate.commit.precedence import ranks
from lakegate.commit.row_sets import RowSet
from lakegate.commit.write import Write
from lakegate.contracts.names import LINEAGE
from lakegate.lake.parts import DataPart
from lakegate.lake.writer import FileLayout, write_parts

_SORTED_ROWS = range(200_000, 20_000_000)
"""Fewer are not worth importing polars for, and more would take too much memory."""


def merge(write: Write, incoming: RowSet, held: RowSet, corrected: Sequence[Entry] = ()) -> Changes:
    """Only `replace` ever takes a row from the table. The rows of the `corrected` files have gone from `held`."""
    if not write.contract.key or not (incoming.parts or corrected):
        return write.settled(incoming, held)
    among = overlapping(write, incoming, held, write.contract.key)
    if not (corrected or among) and _has_distinct_keys(write, incoming):
        return replace(write.settled(incoming, held), judged=_judged(write))
    with comparing(write) as rows:
        new = rows.add(incoming)
        old = rows.add(held, among, keys_of="rows")
        restored = _add_displaced(write, rows, corrected) if corrected else None
        duplicates, policy = rows.find_shared("rows", new, old), write.policies.on_duplicate
        if rows.count("FROM shared"):
            rows.rank(ranks(write.known, write.dataset) if restored or policy != "fail" else {})
            order = NEWEST_FIRST if policy == "replace" or (restored and policy == "fail") else OLDEST_FIRST
            rows.find_losers("rows", order if policy == "replace" else f"_set != {old}, {order}")
            for number in range(len(rows.sets)):
                if number != old or policy == "replace":
                    rows.strike("FROM losers", number)
    changes, settling = write.settled(incoming, held, restored), duplicates.within_load or duplicates.with_table
    entries = [entry._replace(on_duplicate=policy or "") for entry in changes.entries] if settling else changes.entries
    return replace(changes, entries=entries, duplicates=duplicates, judged=_judged(write))


def _judged(write: Write) -> list[DataPart] | None:
    """A row that a gate would reject must not lose, unseen, to one that the gate rejects first."""
    return write.staged_rows().parts_left(write.folder) if write.contract.rejects_by_gate or write.history else None


def _has_distinct_keys(write: Write, incoming: RowSet) -> bool:
    """Sorting their hashes proves it several times faster than DuckDB groups them. False where it cannot tell."""
    key, schema = write.contract.key, incoming.layout.schema
    is_exact = not any(pa.types.is_floating(kind := schema.field(name).type) or kind.num_fields for name in key)
    if not is_exact or sum(part.rows for part in incoming.parts) not in _SORTED_ROWS:
        return False
    hashes = incoming.stream(hashed=key)
    found = np.concatenate([np.zeros(0, np.uint64), *(batch["_hash"].to_numpy() for batch in hashes)])
    found.sort()
    return not (found[1:] == found[:-1]).any()


def _add_displaced(write: Write, rows: KeyedRows, corrected: Sequence[Entry]) -> RowSet | None:
    """Other files' rows for the keys that a correction leaves without one. They had lost to its old version."""
    losers = [entry for entry in write.earlier if not entry.intact]
    # The first release did not record whether a row that left the table was overwritten.
    losers = [entry for entry in losers if entry.read_at or entry.rows_held == entry.rows_written]
    if not losers:
        return None
    before = write.rows_before(corrected)
    keep_survivors(before, write.live_rows(), corrected if write.rebuilt else ())
    numbers = ", ".join(str(entry.number) for entry in corrected)
    gone = rows.add(before, before.holding(corrected), where=f"_entry IN ({numbers})")
    rows.sql.execute(f"""
        CREATE TABLE orphans AS FROM (FROM rows WHERE _set = {gone}) AS gone
        ANTI JOIN (FROM rows WHERE _set != {gone}) AS kept ON {rows.same("gone", "kept")};
        DELETE FROM rows WHERE _set = {gone}
    """)
    if not rows.count("FROM orphans"):
        return None
    restored = write.reread_rows(losers)
    number = rows.add(restored, keys_of="orphans")
    restored.keep_only(rows.sql.sql(f"FROM rows WHERE _set = {number}").to_arrow_reader())
    return restored


def apply_changes(write: Write) -> Changes:
    """Each key gets its newest row, or none if that one deletes it, in whatever order the files arrived."""
    incoming, held = write.staged_rows(), write.staying_rows()
    if not (incoming.parts or write.replays):
        return write.settled(incoming, held)
    with comparing(write) as rows:
        new = rows.add(incoming)
        rows.require_usable(new)
        # What a corrected file had deleted or displaced comes back, so then all files have their say again.
        restored = write.reread_rows(write.earlier) if write.replays else None
        rows.add(restored or tombstones_of(write), deletes=None if restored else True)
        among = None if restored else overlapping(write, incoming, held, write.contract.key)
        old = rows.add(held, among, keys_of=None if restored else "rows")
        duplicates = rows.find_shared("rows", new, old)
        rows.rank(ranks(write.known, write.dataset) if rows.count("FROM shared") else {})
        rows.find_losers("rows", f"{NEWEST_FIRST}, _set != {old}")
        tombstones = _tombstones(write, rows, old) if restored or rows.count(_deleting(new)) else None
        deleting = "FROM rows ANTI JOIN losers USING (_set, _part, _position) WHERE _deletes"
        removed = rows.count(f"FROM rows SEMI JOIN ({deleting}) AS d ON {rows.same('rows', 'd')} WHERE _set = {old}")
        for number in range(len(rows.sets)):
            rows.strike("FROM losers", number)
            rows.strike("FROM rows WHERE _deletes", number)
        judged = without_deletions(write, rows, new)
    files = [entry.unit.shown for entry in write.read.values()]
    comparisons = [Comparison(files, write.live.rows, removed)] if write.contract.deleted_when else []
    changes = write.settled(incoming, held, restored)
    return replace(changes, duplicates=duplicates, judged=judged, tombstones=tombstones, comparisons=comparisons)


def without_deletions(write: Write, rows: KeyedRows, new: int) -> Sequence[DataPart]:
    """The staged rows that the gates judge. One that deletes its key need have no other value."""
    judged = write.staged_rows()
    rows.strike(_deleting(new), new, judged)
    return judged.parts_left(write.folder)


def _deleting(number: int) -> str:
    return f"FROM rows WHERE _deletes AND _set = {number}"


def tombstones_of(write: Write) -> RowSet:
    """The deleting rows that the table's last commit kept, with only the columns that identify and order them."""
    store, schema, commit = write.ledger.store, write.definition.layout.schema, write.ledger.standing_commit
    named = {*write.contract.key, write.contract.latest_by, *LINEAGE}
    parts = [DataPart(store.url(path), rows, 0, ()) for path, rows in (commit.tombstones if commit else ())]
    layout = FileLayout(pa.schema(field for field in schema if field.name in named))
    return RowSet(store, layout, parts, write.known)


def _tombstones(write: Write, rows: KeyedRows, held: int) -> list[DataPart]:
    """Every deleting row so far. They are kept, so that an older row that arrives later still loses."""
    layout = tombstones_of(write).layout
    taken = rows.take(f"FROM rows WHERE _deletes AND _set != {held}", layout.schema.names)
    return write_parts(write.ledger.store, write.folder, layout, (one.cast(layout.schema) for one in taken))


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
