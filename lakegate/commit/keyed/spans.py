"""Follows rows through successive exports of a whole table, to find when each version begins and ends."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress, pairwise

import pyarrow as pa

from lakegate.commit.changes import Comparison, Duplicates
from lakegate.commit.entries import PURGED, Entry
from lakegate.commit.keyed.comparing import NEWEST_FIRST, OLDEST_FIRST, KeyedRows
from lakegate.commit.precedence import Export
from lakegate.commit.rejects import rejected_rows
from lakegate.commit.write import Write
from lakegate.conform.arrow_types import as_text
from lakegate.sources.opening import WITHHELD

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
        self.duplicates += self._choose(export.entries)
        held = rows.count("FROM standing")
        sql.execute(f"""
            CREATE OR REPLACE TABLE ended AS
            FROM standing ANTI JOIN given ON {rows.same("standing", "given", "_hash")};
            CREATE OR REPLACE TABLE started AS
            FROM given ANTI JOIN standing ON {rows.same("standing", "given", "_hash")};
            CREATE OR REPLACE TABLE gone AS FROM ended ANTI JOIN started ON {rows.same("ended", "started")};
        """)
        # A key whose row was rejected has not left the source, so its held row stays.
        rejected = _RejectedKeys(self._write, export.entries)
        spared = rejected.among(rows, "gone")
        ended, started, gone, given = (rows.count(f"FROM {name}") for name in ("ended", "started", "gone", "given"))
        sql.execute("DELETE FROM ended WHERE _span IN (SELECT unnest(?::BIGINT[]))", [spared])
        if held - ended > given - started:  # the table had some rows twice before it had this key
            sql.execute(f"""
                INSERT INTO ended FROM standing
                QUALIFY row_number() OVER (PARTITION BY {rows.keys}, _hash ORDER BY _entry, _line) > 1
            """)
        sql.execute("UPDATE spans SET _to = ? WHERE rowid IN (SELECT _span FROM ended)", [export.time])
        sql.execute("INSERT INTO spans SELECT *, ?, NULL FROM started", [export.time])
        kept = len(spared) + (self._add_stand_ins(export) if export.corrected else 0)
        files, removed = [entry.unit.shown for entry in export.entries], gone - len(spared)
        changed = min(ended - gone, started)
        return Comparison(files, held, removed, started - changed, changed, given - started, kept, rejected.unreadable)

    def _choose(self, entries: Sequence[Entry]) -> Duplicates:
        """Makes the view `given`: the files' one row for each key that they do not delete."""
        rows, numbers = self._rows, ", ".join(str(self._numbers[entry.lineage]) for entry in entries)
        rows.sql.execute(f"CREATE OR REPLACE VIEW delivered AS FROM rows WHERE _entry IN ({numbers})")
        duplicates = rows.find_shared("delivered", self._new)
        rows.find_losers("delivered", OLDEST_FIRST if self._write.policies.on_duplicate == "skip" else NEWEST_FIRST)
        losing = "ANTI JOIN losers USING (_set, _part, _position)" if rows.count("FROM losers") else ""
        rows.sql.execute(f"CREATE OR REPLACE VIEW given AS FROM delivered {losing} WHERE NOT _deletes")
        return duplicates

    def _add_stand_ins(self, export: Export) -> int:
        """A key that a correction rejects, and that has no other row, gets that of the version before. Counts them."""
        rows, sql = self._rows, self._rows.sql
        sql.execute("CREATE OR REPLACE TABLE kept AS FROM rows LIMIT 0")
        for older, newer in pairwise([*export.corrected, export.entries]):
            self._choose(older)
            sql.execute("INSERT INTO kept FROM given")
            self._choose(newer)
            lacking = f"(SELECT kept.rowid AS _span, * FROM kept ANTI JOIN given ON {rows.same('kept', 'given')})"
            rejected = _RejectedKeys(self._write, newer).among(rows, lacking)
            sql.execute("DELETE FROM kept WHERE rowid NOT IN (SELECT unnest(?::BIGINT[]))", [rejected])
        wanted = f"FROM kept ANTI JOIN standing ON {rows.same('kept', 'standing')} AND standing._hash IS NOT NULL"
        return int(sql.execute(f"INSERT INTO spans SELECT *, ?, NULL {wanted}", [export.time]).fetchall()[0][0])


class _RejectedKeys:
    """The keys that rejected rows have, or may have. In doubt a key counts, or its held row would be lost."""

    def __init__(self, write: Write, entries: Sequence[Entry]) -> None:
        self._labels = write.contract.key_labels
        self._known: dict[tuple[int, ...], set[tuple[str, ...]]] = defaultdict(set)
        """For the places in the key that some rows have values for, those values."""
        self._words: set[str] = set()
        """Of the rows whose key is not known in full."""
        self.unreadable = self._textless = False
        for _, rejected in rejected_rows(write.ledger.store, entries):
            for row in rejected.to_pylist():
                key = json.loads(row.get("key", "{}"))
                values = {place: key[label] for place, label in enumerate(self._labels.values()) if label in key}
                self._known[tuple(values)].add(tuple(values.values()))
                if len(values) < len(self._labels):
                    self.unreadable = True
                    self._words |= _words(row["raw"])
                    self._textless |= row["raw"] in (WITHHELD, PURGED)

    def among(self, rows: KeyedRows, relation: str) -> list[int]:
        """The `_span` of each of the relation's rows whose key may be one of these."""
        if not self._known:
            return []
        found = rows.sql.sql(f"SELECT {rows.keys}, _span FROM {relation}").to_arrow_table()
        return list(compress(found["_span"].to_pylist(), self._may_include(found.drop_columns("_span"))))

    def _may_include(self, keys: pa.Table) -> Iterator[bool]:
        # A file may spell a date or a decimal in many ways, and never spells a hash.
        spelt = [
            place
            for place, ((name, label), dtype) in enumerate(zip(self._labels.items(), keys.schema.types, strict=True))
            if name == label and not self._textless and (pa.types.is_integer(dtype) or pa.types.is_string(dtype))
        ]
        for key in zip(*(as_text(column.combine_chunks()).to_pylist() for column in keys.columns), strict=True):
            yield any(
                tuple(key[place] for place in places) in values
                and all(_words(key[place] or "") <= self._words for place in spelt if place not in places)
                for places, values in self._known.items()
            )


def _words(text: str) -> set[str]:
    return {word.lstrip("0") for word in re.findall(r"\w+", text)}
