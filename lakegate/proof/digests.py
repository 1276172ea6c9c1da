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
from lakegate.lake.scratch import scratch_folder
from lakegate.proof.inventory import LedgeredTable


class Digest(NamedTuple):
    rows: int
    values: str


def _rows(table: LedgeredTable, parts: Sequence[DataPart], without: Sequence[str] = ()) -> tuple[RowSet, list[str]]:
    ledger, layout = table.ledger, Definition.of(table.table).layout
    columns = sorted(set(layout.schema.names) - {SOURCE_FILE, SOURCE_SHA256, SOURCE_ROW, *without})
    return RowSet(ledger.store, layout, parts, {entry.lineage: entry.number for entry in ledger.held}), columns


def digests_by_entry(table: LedgeredTable, parts: Sequence[DataPart], without: Sequence[str] = ()) -> dict[int, Digest]:
    """As receipts have them. The rows in `parts` have the table's schema."""
    rows, columns = _rows(table, parts, without)
    texts = ", ".join(f"CAST({column} AS VARCHAR)" for column in ("_line", *map(quoted, columns)))
    # Rows only stream through. A memory limit would refuse a long value, since to_json reserves ten times its size.
    with scratch_folder() as folder, connect(folder, memory=None) as sql:
        try:
            hashes = sql.from_arrow(rows.stream(columns)).project(f"_entry, md5_number(to_json([{texts}])) AS h")
            halves = f"sum((h >> 64)::UBIGINT), sum((h & {2**64 - 1}::UHUGEINT)::UBIGINT)"
            sums = hashes.aggregate(f"_entry, count(*), {halves}").fetchall()
        except duckdb.Error as error:
            raise LakegateError(str(error).splitlines()[0]) from None
    return {entry: Digest(rows, f"{high % 2**64:016x}{low % 2**64:016x}") for entry, rows, high, low in sums}


class RowHashes:
    """The ledger entry, line and hash of each row, in a file. They are far quicker than digests, but last one run."""

    def __init__(self, table: LedgeredTable, parts: Sequence[DataPart], folder: Path) -> None:
        rows, columns = _rows(table, parts)
        self._path = folder / f"{uuid.uuid4().hex}.parquet"
        with connect(folder, files=True) as sql:
            try:
                hashes = sql.from_arrow(rows.stream(hashed=[SOURCE_ROW, *columns])).project("_entry, _line, _hash")
                hashes.write_parquet(str(self._path))
            except duckdb.Error as error:
                raise LakegateError(str(error).splitlines()[0]) from None
            sums = sql.read_parquet(str(self._path)).aggregate("_entry, count(*), sum(_hash)").fetchall()
        self.by_entry = {entry: Digest(count, str(total)) for entry, count, total in sums}

    def not_among(self, others: "RowHashes") -> list[tuple[int, int, int]]:
        """For each entry with rows that `others` lacks: its number, how many there are, and the line of the first."""
        if not (unlike := [entry for entry, digest in self.by_entry.items() if digest != others.by_entry.get(entry)]):
            return []
        with connect(self._path.parent, files=True) as sql:
            is_unlike = f"_entry IN ({', '.join(map(str, unlike))})"
            ours, theirs = (sql.read_parquet(str(side._path)).filter(is_unlike) for side in (self, others))
            # This is EXCEPT ALL.
            return ours.except_(theirs).aggregate("_entry, count(*), min(_line)").order("_entry").fetchall()
