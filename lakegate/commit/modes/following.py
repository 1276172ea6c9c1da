"""How a list's table is written: it holds the items of exactly those rows that its parent holds."""

from collections.abc import Collection, Sequence

from lakegate.commit.changes import Changes
from lakegate.commit.entries import Entry
from lakegate.commit.modes.base import WriteMode, keeping_rejects
from lakegate.commit.row_sets import RowSet
from lakegate.commit.write import ParentRows, Write
from lakegate.contracts.model import Policies, TableContract
from lakegate.contracts.names import quoted
from lakegate.lake.duck import connect
from lakegate.readers.chunks import LINE_MASK


class Following(WriteMode):
    def mistake_in(self, contract: TableContract, policies: Policies) -> str | None:
        return None

    def changes(self, write: Write) -> Changes:
        parent, incoming, held = write.parent_rows, write.staged_rows(), write.staying_rows()
        assert parent
        earlier = [entry for entry in write.known if entry.counts and entry.number not in write.read]
        gaining = [entry for entry in earlier if entry.lineage in parent.gaining and entry.rows_read]
        held.strike_files(gaining)
        returning = write.rows_of(gaining)
        _strike_orphans(write, parent, incoming, [e for e in write.read.values() if e.lineage in parent.thinned])
        _strike_orphans(write, parent, held, [entry for entry in earlier if entry.lineage in parent.losing])
        _strike_orphans(write, parent, returning, gaining)
        return keeping_rejects(write.settled(incoming, held, returning))


def _strike_orphans(write: Write, parent: ParentRows, items: RowSet, entries: Collection[Entry]) -> None:
    """Takes out those items of the entries' files whose row the parent does not hold."""
    if not (among := items.holding(entries)):
        return
    rows, positions = RowSet(write.store, parent.layout, parent.parts(), entries), parent.positions
    numbers = ", ".join(str(entry.number) for entry in entries)

    def identified(relation: str, columns: Sequence[str]) -> str:
        named = "".join(f", {quoted(name)} AS p{depth}" for depth, name in enumerate(columns))
        return f"SELECT _part, _offset, _entry, _line & {LINE_MASK} AS line{named} FROM {relation}"

    with connect(write.spill) as sql:
        sql.register("parents", rows.stream(list(positions.values()), rows.holding(entries)))
        sql.register("items", items.stream(list(positions), among))
        shared = ", ".join(["_entry", "line", *(f"p{depth}" for depth in range(len(positions)))])
        sql.execute(f"""
            CREATE TABLE held AS SELECT {shared} FROM ({identified("parents", list(positions.values()))});
            CREATE TABLE orphans AS FROM ({identified("items", list(positions))}) ANTI JOIN held USING ({shared})
            WHERE _entry IN ({numbers})
        """)
        for batch in sql.sql("FROM orphans").to_arrow_reader():
            items.strike(batch)
