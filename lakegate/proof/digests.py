"""Hashes of rows, by the file that they came from. They do not depend on row order, file layout or machine."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import duckdb

from lakegate.commit.definition import Definition
from lakegate.commit.live import LiveFiles
from lakegate.commit.row_sets import RowSet
from lakegate.contracts.names import SOURCE_FILE, SOURCE_ROW, SOURCE_SHA256, quoted
from lakegate.errors import LakegateError
from lakegate.lake.duck import connect
from lakegate.lake.parts import DataPart
from lakegate.proof.inventory import LedgeredTable


class Digest(NamedTuple):
    rows: int
    values: str


class Altered(NamedTuple):
    entry: int
    rows: int
    first_line: int | None


@dataclass(frozen=True)
class HashedRows:
    """A hash of each row that a table holds."""

    table: LedgeredTable
    sql: duckdb.DuckDBPyConnection

    def by_entry(self) -> dict[int, Digest]:
        sums = self.sql.execute(f"""
            SELECT _entry, count(*), sum((hash >> 64)::UBIGINT), sum((hash & {2**64 - 1}::UHUGEINT)::UBIGINT)
            FROM held GROUP BY _entry
        """).fetchall()
        return {entry: Digest(rows, f"{high % 2**64:016x}{low % 2**64:016x}") for entry, rows, high, low in sums}

    def not_among(self, parts: Sequence[DataPart]) -> list[Altered]:
        """The table's rows that these files, which have the table's schema, do not have at the same line."""
        self.add("other", parts)
        found = self.sql.execute("""
            SELECT _entry, count(*), min(_line) FROM (FROM held EXCEPT ALL FROM other) GROUP BY _entry ORDER BY _entry
        """)
        return list(map(Altered._make, found.fetchall()))

    def add(self, name: str, parts: Sequence[DataPart]) -> None:
        ledger, layout = self.table.ledger, Definition.of(self.table.table).layout
        columns = sorted(set(layout.schema.names) - {SOURCE_FILE, SOURCE_SHA256, SOURCE_ROW})
        rows = RowSet(ledger.store, layout, parts, {entry.lineage: entry.number for entry in ledger.held})
        texts = ", ".join(f"CAST({column} AS VARCHAR)" for column in ("_line", *map(quoted, columns)))
        self.sql.register("stream", rows.stream(columns))
        try:
            self.sql.execute(f"""
                CREATE TABLE {name} AS SELECT _entry, _line, md5_number(to_json([{texts}])) AS hash FROM stream
            """)
        except duckdb.Error as error:
            raise LakegateError(f"{self.table.identifier} cannot be read: {str(error).splitlines()[0]}") from None


@contextmanager
def hashed_rows(table: LedgeredTable, spill: Path) -> Iterator[HashedRows]:
    with connect(spill) as sql:
        sql.execute("SET preserve_insertion_order = false")
        rows = HashedRows(table, sql)
        rows.add("held", LiveFiles(table.table).parts)
        yield rows
