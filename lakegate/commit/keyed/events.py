"""Gathers the keys of rows from several places as events, in DuckDB, which spills what does not fit in memory."""

import json
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from enum import IntEnum
from typing import TYPE_CHECKING

import pyarrow as pa

from lakegate.commit.entries import Entry
from lakegate.commit.keyed.text_order import AS_TEXT, AS_TYPED
from lakegate.commit.rejects import rejected_rows
from lakegate.commit.row_sets import NO_ENTRY, Chosen, RowSet
from lakegate.commit.write import RowSource
from lakegate.contracts.names import LINEAGE, VALID_FROM, VALID_TO, quoted
from lakegate.cores import core_count, run_ahead
from lakegate.errors import FaultyFile, LakegateError
from lakegate.faults import Fault
from lakegate.lake.duck import connect, words_of
from lakegate.limits import MAX_FAULTS_OF_A_FILE
from lakegate.readers.chunks import LINE_MASK

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_FEW_ROWS = 500_000


class Origin(IntEnum):
    """A row's `_set`."""

    NEW = 0
    HELD = 1
    BRONZE = 2
    TOMBSTONE = 3
    VERSION = 4
    REJECTED = 5
    WITHDRAWN = 6


class Events:
    """The table `rows` has each row that was added, with its key as `_k0`, `_k1` and so on.

    Its `_file` is the entry under which it competes. winners.py explains the other columns.
    """

    def __init__(self, sql: "DuckDBPyConnection", source: RowSource) -> None:
        self.sql, self.sets, self.source = sql, dict[Origin, RowSet](), source
        contract, schema = source.contract, source.definition.layout.schema
        # Without a key, a row is the rival only of its own copy.
        self._key_columns = list(map(quoted, contract.key)) or ["_entry", "_line"]
        self.key = [f"_k{place}" for place in range(len(self._key_columns))]
        self.keys = ", ".join(self.key)
        self.by_text = bool(contract.latest_by) and schema.field(contract.latest_by).type == pa.string()
        self.unreadable: dict[int, int] = {}
        """For each entry with a rejected row whose key cannot be read, the first such line."""
        sql.execute(AS_TEXT if self.by_text else AS_TYPED)

    def same(self, left: str, right: str, *also: str) -> str:
        return " AND ".join(f"{left}.{name} IS NOT DISTINCT FROM {right}.{name}" for name in (*self.key, *also))

    def count(self, query: str) -> int:
        return int(self.sql.execute(f"SELECT count(*) FROM ({query})").fetchall()[0][0])

    def add(
        self,
        origin: Origin,
        rows: RowSet,
        among: Sequence[int] | None = None,
        *,
        hashed: bool = False,
        keys_of: str | None = None,
        where: str = "true",
        as_given: bool = True,
        only: Sequence[Chosen] = (),
    ) -> None:
        """`keys_of` names a relation whose keys alone are wanted. Rows not `as_given` stand before all deliveries."""
        contract, schema = self.source.contract, rows.layout.schema
        rule = {Origin.TOMBSTONE: "true", Origin.VERSION: "false"}.get(origin) or self._delete_rule
        named = {*contract.key, contract.latest_by, VALID_FROM, *words_of(rule), *words_of(where)}
        columns, values = [name for name in schema.names if name in named], values_in(schema) if hashed else ()
        self.sql.register("stream", rows.stream_of(only, columns) if only else rows.stream(columns, among, values))
        keys = ", ".join(f"{column} AS {alias}" for column, alias in zip(self._key_columns, self.key, strict=True))
        found = f"""(
            SELECT {origin}::TINYINT AS _set, _part, _offset, _entry, _line, {keys},
                {"_entry" if as_given else NO_ENTRY}::INT AS _file,
                {"_hash" if hashed else "NULL::UBIGINT"} AS _hash,
                {quoted(contract.latest_by) if contract.latest_by else "NULL::BOOLEAN"} AS _order,
                {VALID_FROM if origin == Origin.VERSION and not as_given else "NULL::TIMESTAMPTZ"} AS _since,
                coalesce({rule}, false) AS _deletes
            FROM stream WHERE {where}
        ) AS found"""
        found += f" SEMI JOIN {keys_of} AS wanted ON {self.same('found', 'wanted')}" if keys_of else ""
        # The stream's length is unknown, so the optimizer would take it for the smaller side of the join.
        self.sql.execute(f"""
            SET disabled_optimizers = 'build_side_probe_side,join_order,join_filter_pushdown';
            {"INSERT INTO rows" if self.sets else "CREATE TABLE rows AS"} FROM {found};
            RESET disabled_optimizers;
        """)
        self.sets[origin] = rows

    @property
    def _delete_rule(self) -> str:
        return delete_rule(self.source.contract.deleted_when or "false")

    def add_rejected(self, entries: Sequence[Entry]) -> None:
        """A key whose row was rejected has not left the source."""
        labels = self.source.contract.key_labels.values()
        types = dict(self.sql.sql("SELECT column_name, column_type FROM (DESCRIBE rows)").fetchall())
        keys = ", ".join(f"TRY_CAST({name} AS {types[name]}) AS {name}" for name in self.key)
        for entry, rows in rejected_rows(self.source.store, entries):
            found = [json.loads(row.get("key", "{}")) for row in rows.to_pylist()]
            texts = [pa.array([key.get(label) for key in found], pa.string()) for label in labels]
            self.sql.register("texts", pa.table([rows["line"], *texts], ["_line", *self.key]))
            self.sql.execute(f"""
                INSERT INTO rows BY NAME
                SELECT _line, {keys}, {Origin.REJECTED} AS _set, {entry.number} AS _file, false AS _deletes FROM texts
            """)
        lacking = " OR ".join(f"{name} IS NULL" for name in self.key)
        query = f"SELECT _file, min(_line) FROM rows WHERE _set = {Origin.REJECTED} AND ({lacking}) GROUP BY ALL"
        self.unreadable = dict(self.sql.execute(query).fetchall())

    def strike(self, query: str, origin: Origin) -> None:
        """Takes the query's rows out of their set."""
        for batch in self._places(query, origin):
            self.sets[origin].strike(batch)

    def keep_only(self, query: str, origin: Origin) -> None:
        self.sets[origin].keep_only(self._places(query, origin))

    def _places(self, query: str, origin: Origin) -> pa.RecordBatchReader:
        return self.sql.sql(f"SELECT _part, _offset, _entry FROM ({query}) WHERE _set = {origin}").to_arrow_reader()

    def take(self, query: str, columns: Sequence[str], extra: Sequence[str] = ()) -> Iterator[pa.Table]:
        """The named columns of the query's rows, followed by the query's own `extra` columns."""
        wanted = ", ".join(("_offset", *extra))
        self.sql.execute(f"CREATE OR REPLACE TABLE taken AS SELECT _set, _part, {wanted} FROM ({query}) ORDER BY ALL")

        def of_part(job: tuple[RowSet, int, pa.Table]) -> list[pa.Table]:
            return list(job[0].take(job[1], job[2], columns))

        in_part = f"SELECT {wanted} FROM taken WHERE _set = {{}} AND _part = {{}} ORDER BY ALL".format
        parts = self.sql.execute("SELECT DISTINCT _set, _part FROM taken ORDER BY ALL").fetchall()
        jobs = (
            (self.sets[Origin(one)], part, self.sql.sql(in_part(one, part)).to_arrow_table()) for one, part in parts
        )
        if self.count("FROM taken") > _FEW_ROWS:  # a whole part's rows would take too much memory
            yield from (table for rows, part, places in jobs for table in rows.take(part, places, columns))
            return
        with ThreadPoolExecutor(core_count()) as pool:
            for _, tables in run_ahead(pool, of_part, jobs, core_count()):
                yield from tables.result()

    def require_usable(self, entries: Sequence[Entry]) -> None:
        """A new row that cannot be placed among the others would win or lose by chance."""
        contract = self.source.contract
        no_key = " OR ".join(f"{name} IS NULL" for name in self.key)
        faults = {f"_deletes AND ({no_key})": "deletes a key that it lacks"} if contract.deleted_when else {}
        faults |= {"_order IS NULL": f"has no {contract.latest_by}"} if contract.latest_by else {}
        files, remedy = (
            {e.number: e.unit.shown for e in entries},
            "Fill the value in, or leave the file out with --skip.",
        )
        for condition, fault in faults.items():
            query = f"SELECT _entry, _line FROM rows WHERE _set = {Origin.NEW} AND {condition} ORDER BY ALL"
            rule = f"the row {fault}, so it cannot be applied to {self.source.identifier}. Nothing was loaded."
            wanted = f"a value in {contract.latest_by if '_order' in condition else ' and '.join(contract.key)}"
            if found := self.sql.execute(f"{query} LIMIT {MAX_FAULTS_OF_A_FILE}").fetchall():
                places = ((files[number], line & LINE_MASK) for number, line in found)
                raise FaultyFile(*(Fault(file, rule, line, remedy=remedy, wanted=wanted) for file, line in places))

    def without_deleting(self, rows: RowSet) -> RowSet:
        """A row that deletes its key need have no other value, so the gates do not judge it."""
        if self.source.contract.deleted_when:
            named = words_of(rule := self._delete_rule)
            self.sql.register("stream", rows.stream([name for name in rows.layout.schema.names if name in named]))
            rows.strike(self.sql.sql(f"SELECT _part, _offset, _entry FROM stream WHERE {rule}").to_arrow_table())
        return rows


def values_in(schema: pa.Schema) -> list[str]:
    """The columns in which a row can change."""
    return [name for name in schema.names if name not in (*LINEAGE, VALID_FROM, VALID_TO)]


@contextmanager
def events_of(source: RowSource) -> Iterator[Events]:
    import duckdb

    with connect(source.spill) as sql:
        try:
            yield Events(sql, source)
        except (duckdb.ConversionException, duckdb.BinderException) as error:
            if not source.contract.deleted_when:
                raise
            raise LakegateError(
                f"deleted_when of {source.identifier} cannot be worked out: {str(error).splitlines()[0]}. Correct it "
                f"in {source.dataset.shown_path}."
            ) from None


def delete_rule(text: str) -> str:
    """The condition as one SQL expression, which cannot end the statement that it is put in."""
    import duckdb

    return f"({duckdb.SQLExpression(text)})"
