"""Follows rows through successive exports of a whole table, to find when each version begins and ends."""

from collections.abc import Mapping
from itertools import compress

from lakegate.commit.changes import Comparison, Duplicates
from lakegate.commit.keyed.comparing import NEWEST_FIRST, OLDEST_FIRST, KeyedRows
from lakegate.commit.keyed.rejected_keys import RejectedKeys
from lakegate.commit.keyed.timeline import Export
from lakegate.commit.rejects import rejected_rows
from lakegate.commit.write import Write

HELD = 0
"""The set of rows that stood before the first export."""


class Spans:
    """Keeps the table `spans`: the lines of `rows` that begin a version, with the times `_from` and `_to`."""

    def __init__(self, write: Write, rows: KeyedRows, new: int, numbers: Mapping[tuple[str, str], int]) -> None:
        """`numbers` gives the `_entry` of each file's rows, by its lineage."""
        self._write, self._rows, self._new, self._numbers = write, rows, new, numbers
        self.duplicates = Duplicates()
        rows.sql.execute(f"""
            CREATE TABLE spans AS SELECT *, NULL::TIMESTAMPTZ AS _from, NULL::TIMESTAMPTZ AS _to
            FROM rows WHERE _set = {HELD};
            DELETE FROM rows WHERE _set = {HELD};
            CREATE VIEW standing AS SELECT rowid AS _span, * FROM spans WHERE _to IS NULL
        """)

    def advance(self, export: Export) -> Comparison:
        rows, sql = self._rows, self._rows.sql
        self._choose(export)
        held = rows.count("FROM standing")
        sql.execute(f"""
            CREATE OR REPLACE TABLE ended AS
            FROM standing ANTI JOIN given ON {rows.same("standing", "given", "_hash")};
            CREATE OR REPLACE TABLE started AS
            FROM given ANTI JOIN standing ON {rows.same("standing", "given", "_hash")};
            CREATE OR REPLACE TABLE gone AS FROM ended ANTI JOIN started ON {rows.same("ended", "started")};
        """)
        spared = self._rejected_among_gone(export)
        ended, started, gone, given = (rows.count(f"FROM {name}") for name in ("ended", "started", "gone", "given"))
        sql.execute("DELETE FROM ended WHERE _span IN (SELECT unnest(?::BIGINT[]))", [spared])
        if held - ended > given - started:  # the table had some rows twice before it had this key
            sql.execute(f"""
                INSERT INTO ended FROM standing
                QUALIFY row_number() OVER (PARTITION BY {rows.keys}, _hash ORDER BY _entry, _line) > 1
            """)
        sql.execute("UPDATE spans SET _to = ? WHERE rowid IN (SELECT _span FROM ended)", [export.time])
        sql.execute("INSERT INTO spans SELECT *, ?, NULL FROM started", [export.time])
        changed = min(ended - gone, started)
        files = [entry.unit.shown for entry in export.entries]
        return Comparison(files, held, gone - len(spared), started - changed, changed, given - started, len(spared))

    def _choose(self, export: Export) -> None:
        """Makes the view `given`: the export's one row for each key that it does not delete."""
        rows, numbers = self._rows, ", ".join(str(self._numbers[entry.lineage]) for entry in export.entries)
        rows.sql.execute(f"CREATE OR REPLACE VIEW delivered AS FROM rows WHERE _entry IN ({numbers})")
        self.duplicates += rows.find_shared("delivered", self._new)
        rows.find_losers("delivered", OLDEST_FIRST if self._write.policies.on_duplicate == "skip" else NEWEST_FIRST)
        losing = "ANTI JOIN losers USING (_set, _part, _position)" if rows.count("FROM losers") else ""
        rows.sql.execute(f"CREATE OR REPLACE VIEW given AS FROM delivered {losing} WHERE NOT _deletes")

    def _rejected_among_gone(self, export: Export) -> list[int]:
        """A key whose row was rejected has not left the source, so its held row stays."""
        keys = RejectedKeys(self._write.contract)
        for _, rejected in rejected_rows(self._write.ledger.store, export.entries):
            keys.add(rejected)
        if not keys.known:
            return []
        gone = self._rows.sql.sql(f"SELECT {self._rows.keys}, _span FROM gone").to_arrow_table()
        return list(compress(gone["_span"].to_pylist(), keys.may_include(gone.drop_columns("_span"))))
