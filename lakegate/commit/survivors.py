"""When held files are read again, rows that had left the table must stay out."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from lakegate.commit.entries import Entry
from lakegate.commit.rejects import rejected_lines
from lakegate.commit.row_sets import RowSet
from lakegate.lake.duck import connect


def keep_survivors(
    reread: RowSet, table: RowSet, entries: Sequence[Entry], folder: Path, with_rejected: bool = False
) -> None:
    """Strikes out the entries' rows that the table does not hold. `with_rejected` spares those that it rejected."""
    if not entries:
        return
    hashes = [entry.unit.sha256 for entry in entries]
    with connect(folder) as sql:
        sql.register("reread", reread.stream(among=reread.holding(hashes)))
        sql.register("held_rows", table.stream(among=table.holding(hashes)))
        sql.register("returned", rejected_lines(table.store, entries if with_rejected else ()))
        sql.register("entries", pa.table({"_entry": [entry.number for entry in entries]}))
        sql.execute("""
            CREATE TABLE wanted AS SELECT _entry, _line FROM held_rows UNION ALL SELECT _entry, _line FROM returned;
            CREATE TABLE candidates AS FROM reread;
        """)
        gone = sql.sql("FROM candidates SEMI JOIN entries USING (_entry) ANTI JOIN wanted USING (_entry, _line)")
        for batch in gone.to_arrow_reader():
            reread.strike(batch)
