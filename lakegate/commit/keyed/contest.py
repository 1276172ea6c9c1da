"""Places events among their deliveries, runs the query of winners.py on them, and counts what it did."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa

from lakegate.commit.changes import Comparison, Duplicates, Repeat
from lakegate.commit.keyed.events import Events, Origin
from lakegate.commit.keyed.text_order import IS_CLEAR
from lakegate.commit.keyed.winners import BEGINS_OR_ENDS, Rules, is_renewed, outcome, outcome_of_renewed
from lakegate.commit.precedence import Delivery, Timeline
from lakegate.commit.row_sets import NO_ENTRY
from lakegate.commit.scopes import Scope, scope_of
from lakegate.errors import LakegateError
from lakegate.limits import MAX_FAULTS, MAX_FAULTS_OF_A_FILE
from lakegate.readers.chunks import LINE_MASK

_EXAMPLES = 5
_BEFORE = -1
"""The step, rank and turn of the rows that were there before all deliveries."""
_FILES = pa.schema(
    dict.fromkeys(("_file", "_step", "_rank", "_turn", "_corrections", "_epoch", "_ends"), pa.int32())
    | dict.fromkeys(("_time", "_ends_at"), pa.timestamp("us", "UTC"))
    | dict.fromkeys(("_whole", "_yields"), pa.bool_())
)


@dataclass(frozen=True)
class Contest:
    """`decide` makes the views `kept`, of the rows that the table is to hold, and `lost`, of those with rivals that it
    is not to hold. With `versions` it makes that view too.
    """

    events: Events
    timeline: Timeline
    applied: Sequence[Delivery] | None = None
    """The events have all that these deliveries say about their keys, so whole ones delete keys."""
    versions: bool = False
    yielding: Collection[int] = ()
    """Further entries whose rows give way."""
    paired: int = 0
    """How many held rows are no events, since the one delivery has them unchanged."""

    @cached_property
    def deliveries(self) -> Sequence[Delivery]:
        return self.timeline.deliveries if self.applied is None else self.applied

    @cached_property
    def _whole(self) -> list[bool]:
        applies = self.applied is not None and not self.events.source.timed_by
        return [delivery.whole for delivery in self.deliveries] if applies else []

    def decide(self) -> None:
        events, sql, timed_by = self.events, self.events.sql, self.events.source.timed_by
        sql.register("no_files", _FILES.empty_table())
        sql.execute(f"""
            CREATE TABLE files AS FROM no_files;
            CREATE VIEW placed AS SELECT *, _set = {Origin.REJECTED} AS _rejected, in_order(_order) AS _in_order,
                {"_order" if timed_by else "_time"} AS _from
            FROM rows LEFT JOIN files USING (_file)
        """)
        if any(self._whole):
            self._place()
        unopposed = self._find_contested()
        if not any(self._whole) and (self.versions or events.count("FROM contested")):
            self._place()
        sql.execute(f"""
            CREATE TABLE events AS SELECT placed.*, _renewed, _first_step
            FROM placed JOIN contested ON {events.same("placed", "contested")} WHERE _step IS NOT NULL
        """)
        if any(self._whole):
            self._leave_out_corrected_rows()
        self._require_clear_order()
        moment = "_in_order" if self.versions and timed_by else "_step" * (self.versions or any(self._whole))
        rules = Rules(events.keys, bool(events.count("FROM files WHERE _yields")), moment, any(self._whole))
        places = "_set, _part, _offset, _entry, _line"
        found = f"{events.keys}, {places}, _deletes, _wins" + ", _step, _change, _from, _to" * bool(moment)
        outcomes = [outcome("(FROM events WHERE NOT _renewed)", rules)]
        outcomes += [outcome_of_renewed("events WHERE _renewed")] * any(self._whole)
        sql.execute(f"""
            CREATE TABLE outcome AS {" UNION ALL ".join(f"SELECT {found} FROM ({query})" for query in outcomes)};
            CREATE VIEW unopposed AS FROM placed ANTI JOIN contested ON {events.same("placed", "contested")}
            WHERE {unopposed};
            CREATE VIEW kept AS SELECT {places} FROM outcome WHERE _wins UNION ALL SELECT {places} FROM unopposed;
            CREATE VIEW lost AS FROM events ANTI JOIN (FROM outcome WHERE _wins) USING (_set, _part, _offset)
        """)
        if self.versions:
            sql.execute(f"""
                CREATE VIEW versions AS
                SELECT {places}, {events.keys}, _from, _to FROM outcome WHERE {BEGINS_OR_ENDS} AND NOT _deletes
                UNION ALL SELECT {places}, {events.keys}, _from, NULL FROM unopposed
            """)

    def _place(self) -> None:
        self.events.sql.register("places", pa.Table.from_pylist(list(self._files()), _FILES))
        self.events.sql.execute("INSERT INTO files FROM places")
        if self._befores:
            before = {e.number: self._befores.get(scope_of(e.unit, self.timeline.scope)) for e in self.timeline.entries}
            self.events.sql.register("befores", pa.table({"_entry": list(before), "_file": list(before.values())}))
            self.events.sql.execute(f"""
                UPDATE rows SET _file = befores._file FROM befores
                WHERE rows._file = {NO_ENTRY} AND rows._entry = befores._entry AND befores._file IS NOT NULL
            """)

    @cached_property
    def _befores(self) -> dict[Scope, int]:
        """For each scope that is delivered whole, the `_file` of its rows from before, which only it can delete."""
        scopes = dict.fromkeys(one.scope for one in self.deliveries if one.scope and any(self._whole))
        return {scope: NO_ENTRY - number for number, scope in enumerate(scopes, 1)}

    def _files(self) -> Iterator[dict[str, Any]]:
        timeline, contract, whole = self.timeline, self.events.source.contract, self._whole
        ends: list[dict[str, Any]] = []  # the next whole delivery of its scope, from the last step to the first
        first: dict[Scope, dict[str, Any]] = {}
        for step, delivery in reversed(list(enumerate(self.deliveries))):
            ends.append(first.get(delivery.scope, {}))
            if whole and whole[step]:
                first[delivery.scope] = {"_ends": step, "_ends_at": delivery.time}
        place = dict.fromkeys(("_step", "_rank", "_turn", "_epoch"), _BEFORE) | {"_whole": False, "_corrections": 0}
        for scope, file in {(): NO_ENTRY, **self._befores}.items():
            yield place | first.get(scope, {}) | {"_file": file, "_yields": False}
        for step, delivery in enumerate(self.deliveries):
            is_whole = bool(whole) and whole[step]
            place |= {"_step": step, "_whole": is_whole, "_epoch": step if is_whole else place["_epoch"]}
            common = place | ends.pop() | {"_time": delivery.time}
            # Change files and histories need later rows to change earlier ones.
            may_skip = not (contract.latest_by or (not is_whole and (contract.history or contract.deleted_when)))
            for corrections, entries in enumerate(delivery.versions):
                for entry in (e for e in entries if self.versions or is_whole or timeline.owner(e) == e):
                    yield common | {
                        "_file": timeline.owner(entry).number,
                        "_rank": timeline.ranks[entry.number],
                        "_turn": timeline.turns[entry.number],
                        "_corrections": corrections if is_whole else 0,
                        "_yields": (may_skip and entry.on_duplicate == "skip") or entry.number in self.yielding,
                    }

    @cached_property
    def _first_step(self) -> int:
        return _BEFORE if self.paired or self.events.count(f"FROM rows WHERE _file <= {NO_ENTRY} LIMIT 1") else 0

    def _find_contested(self) -> str:
        """Makes the table of the keys that need the query, which is most of the work saved in a large table.

        It returns the condition on the one row that each other key keeps.
        """
        relation, is_plain, keeps = "rows", "count(*) = 1 AND NOT bool_or(_deletes)", "true"
        renewed, first_step = "false", "NULL"
        if self._befores:  # no delivery speaks of the other scopes' keys
            relation, is_plain = "placed WHERE _step IS NOT NULL", f"bool_and(_step = {_BEFORE} AND _ends IS NULL)"
            keeps = "false"
        elif any(self._whole):
            steps = range(self._first_step, len(self.deliveries))
            # As many rows as steps give this xor only if each step has one.
            every_step = f"(SELECT bit_xor(hash(range::INT)) FROM range({steps.start}, {steps.stop}))"
            relation, keeps = "placed WHERE _step IS NOT NULL", f"_step = {steps.start}"
            are_rows = f"{all(self._whole)} AND NOT bool_or(_deletes OR _rejected OR _corrections > 0)"
            is_plain = f"""{are_rows} AND count(*) = {len(steps)} AND bit_xor(hash(_step)) = {every_step}
                AND min(_hash) = max(_hash)"""
            renewed, first_step = f"{are_rows} AND {is_renewed(steps.stop - 1)}", "min(_step)"
        keys = self.events.keys
        self.events.sql.execute(f"""
            CREATE TABLE contested AS SELECT {keys}, ({renewed}) IS TRUE AS _renewed, {first_step}::INT AS _first_step
            FROM {relation} GROUP BY {keys} HAVING ({is_plain}) IS NOT TRUE
        """)
        return keeps

    def _leave_out_corrected_rows(self) -> None:
        """A row of an earlier version of an export counts only if every later version rejects its key."""
        self.events.sql.execute(f"""
            DELETE FROM events AS old WHERE _corrections > 0 AND NOT _rejected AND _corrections > (
                SELECT count(DISTINCT later._corrections) FROM events AS later
                WHERE {self.events.same("old", "later", "_step")} AND later._rejected
                    AND later._corrections < old._corrections
            );
            DELETE FROM events WHERE _corrections > 0 AND _rejected
        """)

    def _require_clear_order(self) -> None:
        events, source = self.events, self.events.source
        unclear = f"SELECT min(_order), max(_order) FROM events GROUP BY {events.keys}, _epoch HAVING NOT ({IS_CLEAR})"
        for one, other in events.sql.execute(f"{unclear} LIMIT 1").fetchall() if events.by_text else ():
            raise LakegateError(
                f"Two rows of {source.identifier} with one key have {one[:100]!r} and {other[:100]!r} in "
                f"{source.contract.latest_by}, and it is unclear which is the later. Nothing was loaded. In "
                f"{source.dataset.shown_path}, give that column its type (a number, or a date or time with its "
                "`date_order` or `format`), or name another column in latest_by."
            )

    def duplicates(
        self, refuses: bool, is_new: str, is_held: str = "false", others: str = "false", apart: str = ""
    ) -> Duplicates:
        """Counts the keys that a new row shares with another new, a held or one of the `others`.

        The texts are conditions on events. Events that differ in the column `apart` are no duplicates.
        """
        events, key = self.events, self.events.source.contract.key
        group, also = (f"{events.keys}, {apart}", (apart,)) if apart else (events.keys, ())
        counted = f"(FROM events WHERE {is_new} OR {is_held} OR {others})"
        events.sql.execute(f"""
            CREATE OR REPLACE TABLE shared AS SELECT {group}, count(*) FILTER ({is_held}) AS _held, count(*) AS _rows
            FROM {counted} GROUP BY ALL HAVING _rows > 1 AND bool_or({is_new})
        """)
        ((within_load, with_table),) = events.sql.execute(
            "SELECT coalesce(sum(_rows - _held - 1), 0), count(*) FILTER (_held > 0) FROM shared"
        ).fetchall()
        if not (key and (within_load or with_table)):
            return Duplicates()
        examples = events.sql.execute(f"""
            SELECT {events.keys}, min([_entry, _line & {LINE_MASK}], 3) FROM {counted} AS one
            SEMI JOIN (FROM shared ORDER BY ALL LIMIT {_EXAMPLES}) AS shown ON {events.same("one", "shown", *also)}
            GROUP BY {group} ORDER BY {group}
        """).fetchall()
        named = [(dict(zip(key, values, strict=True)), list(map(tuple, places))) for *values, places in examples]
        if not refuses:
            return Duplicates(within_load, with_table, named)
        found = events.sql.execute(f"""
            SELECT {events.keys}, _entry, _line & {LINE_MASK}, _first[1], _first[2] & {LINE_MASK},
                count(*) OVER (PARTITION BY _entry), row_number() OVER (PARTITION BY _entry ORDER BY _line) AS _nth
            FROM (
                SELECT *, first_value([_entry, _line]) OVER in_order AS _first
                FROM {counted} AS one SEMI JOIN shared ON {events.same("one", "shared", *also)}
                WINDOW in_order AS (PARTITION BY {group} ORDER BY {is_new}, _entry, _line)
                QUALIFY {is_new} AND row_number() OVER in_order > 1
            )
            QUALIFY _nth <= {MAX_FAULTS_OF_A_FILE} ORDER BY _nth LIMIT {MAX_FAULTS}
        """).fetchall()
        repeats = [Repeat(dict(zip(key, row, strict=False)), *row[len(key) : -1]) for row in found]
        return Duplicates(within_load, with_table, named, repeats)

    def comparisons(self) -> list[Comparison]:
        """What each of the deliveries, which are whole, does to the keys that were there before it."""
        if not self.deliveries:
            return []
        events, changes = self.events, defaultdict[int, Counter[str]](Counter)
        query = "SELECT _step, _change, count(*) FROM outcome GROUP BY ALL"
        for step, change, count in events.sql.execute(query).fetchall():
            changes[step][change] = count
        unopposed, found = events.count("FROM unopposed") + self.paired, []
        before = dict(events.sql.execute("SELECT _file, count(*) FROM rows WHERE _file < 0 GROUP BY ALL").fetchall())
        held = Counter({scope: before.get(file, 0) for scope, file in self._befores.items()})
        held[()] = changes[_BEFORE]["added"] + unopposed if self._first_step == _BEFORE else 0
        for step, delivery in enumerate(self.deliveries):
            counts = changes[step] + Counter({"added" if step == self._first_step else "unchanged": unopposed})
            files = [entry.unit.shown for entry in delivery.entries]
            lines = (events.unreadable.get(entry.number) for entry in delivery.entries)
            unreadable = next(((file, line) for file, line in zip(files, lines, strict=True) if line), None)
            figures = {name: counts[name] for name in ("removed", "added", "changed", "unchanged", "spared")}
            found.append(Comparison(files, held[delivery.scope], **figures, unreadable=unreadable))
            held[delivery.scope] += counts["added"] - counts["removed"]
        return found
