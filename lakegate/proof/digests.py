"""Hashes of rows, by the file that they came from. They do not depend on row order, file layout or machine."""

import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import duckdb

from lakegate.commit.definition import Definition
from lakegate.commit.row_sets import RowSet
from lakegate.contracts.names import SOURCE_FILE, SOURCE_ROW, SOURCE_SHA256, quoted
from lakegate.errors import LakegateError
from lakegate.lake.duck import connect
from lakegate.lake.parts import DataPart
from lakegate.proof.inventory import LedgeredTable


class Digest(NamedTuple):
    rows: int
    values: str


def hash_rows(table: LedgeredTable, parts: Sequence[DataPart], folder: Path, without: Sequence[str] = ()) -> Path:
    """Writes a file with the ledger entry, line and hash of each row in `parts`, which have the table's schema."""
    ledger, layout, path = table.ledger, Definition.of(table.table).layout, folder / f"{uuid.uuid4().hex}.parquet"
    columns = sorted(set(layout.schema.names) - {SOURCE_FILE, SOURCE_SHA256, SOURCE_ROW, *without})
    rows = RowSet(ledger.store, layout, parts, {entry.lineage: entry.number for entry in ledger.held})
    texts = ", ".join(f"CAST({column} AS VARCHAR)" for column in ("_line", *map(quoted, columns)))
    # Rows only stream through. A memory limit would refuse a long value, since to_json reserves ten times its size.
    with connect(folder, memory=None, files=True) as sql:
        sql.execute("SET preserve_insertion_order = false")
        try:
            hashes = sql.from_arrow(rows.stream(columns)).project(f"_entry, _line, md5_number(to_json([{texts}])) AS h")
            halves = f"(h >> 64)::UBIGINT AS high, (h & {2**64 - 1}::UHUGEINT)::UBIGINT AS low"
            hashes.project(f"_entry, _line, {halves}").write_parquet(str(path))
        except duckdb.Error as error:
            raise LakegateError(str(error).splitlines()[0]) from None
    return path


def digests_by_entry(hashes: Path) -> dict[int, Digest]:
    with connect(hashes.parent, files=True) as sql:
        sums = sql.read_parquet(str(hashes)).aggregate("_entry, count(*), sum(high), sum(low)").fetchall()
    return {entry: Digest(rows, f"{high % 2**64:016x}{low % 2**64:016x}") for entry, rows, high, low in sums}


def rows_not_among(hashes: Path, others: Path) -> list[tuple[int, int, int]]:
    """For each entry with rows that `others` lacks: its number, how many there are, and the line of the first."""
    with connect(hashes.parent, files=True) as sql:
        lacking = sql.read_parquet(str(hashes)).except_(sql.read_parquet(str(others)))  # this is EXCEPT ALL
        return lacking.aggregate("_entry, count(*), min(_line)").order("_entry").fetchall()
