"""A table's history: each version of each row, with the times from and to which it stood."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from lakegate.commit.changes import Changes
from lakegate.commit.entries import Counts, Entry
from lakegate.commit.keyed.contest import Contest
from lakegate.commit.keyed.events import Events, Origin
from lakegate.commit.precedence import Delivery, Timeline
from lakegate.commit.removal import Removal, remove_struck
from lakegate.commit.row_sets import RowSet
from lakegate.commit.write import HistoryTable, Write
from lakegate.contracts.names import VALID_FROM, VALID_TO
from lakegate.cores import in_batches, run_ahead
from lakegate.lake.parts import DataPart, field_id
from lakegate.lake.writer import FileLayout, write_parts

_FILE_BYTES = 64 * 2**20
"""In memory. Small files can be written again side by side, and fewer rows of them have to be."""


def files_of(timeline: Timeline, deliveries: Sequence[Delivery]) -> list[Entry]:
    """The entries whose rows those deliveries consist of."""
    files = (entry for delivery in deliveries for version in delivery.versions for entry in version)
    return sorted({timeline.owner(entry) for entry in files})


def replay(events: Events, entries: Sequence[Entry]) -> Contest:
    """Decides over all that a table was given, with the versions."""
    source = events.source
    entries = [entry for entry in entries if entry.whole or not entry.overwritten]
    timeline = Timeline(entries, source.dataset, not source.timed_by, source.contract.scope)
    files = files_of(timeline, timeline.deliveries)
    events.add(Origin.BRONZE, source.rows_of(files), hashed=True)
    events.add_rejected([entry for entry in files if entry.whole and not source.timed_by])
    (contest := Contest(events, timeline, timeline.deliveries, versions=True)).decide()
    return contest


def version_files(events: Events, layout: FileLayout, relation: str = "versions") -> list[DataPart]:
    """Closed versions go to files of their own, which later loads then leave alone."""
    source, written = events.source, []
    columns = [name for name in layout.schema.names if name not in (VALID_FROM, VALID_TO)]
    for which in ("_to IS NULL", "_to IS NOT NULL"):
        taken = events.take(f"FROM {relation} WHERE {which}", columns, ("_from", "_to"))
        named = (table.rename_columns(layout.schema.names).cast(layout.schema) for table in taken)
        groups = in_batches(named, lambda rows: rows.nbytes, _FILE_BYTES)
        with ThreadPoolExecutor(1) as pool:  # one file is written while the next one's rows are gathered
            for _, parts in run_ahead(pool, partial(write_parts, source.store, source.folder, layout), groups, 2):
                written += parts.result()
    return written


def made_anew(events: Events, history: HistoryTable) -> Changes:
    """The versions take the place of all that the history has."""
    added = version_files(events, history.definition.layout)
    return _changes(added, history.live.rows, Removal(frozenset(part.url for part in history.live.parts)))


def held_versions(write: Write, history: HistoryTable) -> RowSet:
    return RowSet(write.store, history.definition.layout, history.live, write.known)


def extended(events: Events, write: Write, history: HistoryTable) -> Changes:
    """Adds the new rows' versions, and ends those that they follow."""
    if not history.current:
        return made_anew(events, history)
    if write.timed_by:  # a row can come between two others, so all versions of its key were among the events
        events.strike("FROM rows", Origin.VERSION)
        events.sql.execute("CREATE VIEW written AS FROM versions")
    else:
        _end_open_versions(events, held_versions(write, history))
        events.strike("FROM written", Origin.VERSION)
    held = events.sets[Origin.VERSION]
    removal = remove_struck(held, history.live, write.folder, write.delete_files)
    added = version_files(events, history.definition.layout, "written")
    return _changes(added, held.struck.total(), removal)


def _end_open_versions(events: Events, held: RowSet) -> None:
    events.sql.execute(f"""
        CREATE TABLE written AS SELECT _set, _part, _offset, _entry, _from, _to FROM versions
        WHERE _set != {Origin.HELD};
        CREATE TABLE ended AS FROM versions WHERE _set = {Origin.HELD} AND _to IS NOT NULL
    """)
    identity = field_id(held.layout.schema.field(VALID_TO))
    with_open_versions = [index for index, part in enumerate(held.parts) if part.nulls.get(identity, 1)]
    events.add(Origin.VERSION, held, with_open_versions, keys_of="ended", where=f"{VALID_TO} IS NULL", as_given=False)
    events.sql.execute(f"""
        INSERT INTO written SELECT rows._set, rows._part, rows._offset, rows._entry, _since, _to
        FROM rows JOIN ended ON {events.same("rows", "ended")} WHERE rows._set = {Origin.VERSION}
    """)


def _changes(added: Sequence[DataPart], replaced: int, removal: Removal) -> Changes:
    written = sum(part.rows for part in added)
    return Changes([], Counts(written, written, rows_replaced=replaced), added, removal)
