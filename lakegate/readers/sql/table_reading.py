"""Turns the blocks of one table into chunks, with what the database would add: defaults, numbers and zones."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakegate.readers.chunks import Chunk, DeclaredColumn, DeclaredTable, Notes, Reject
from lakegate.readers.sql.blocks import Block
from lakegate.readers.sql.dump_columns import DATED_TYPES, ZERO_DATE, Converted, declared_column, sqlite_column
from lakegate.readers.sql.dump_index import UTC, Run
from lakegate.readers.sql.insert_rows import UNKNOWN_DEFAULT
from lakegate.readers.sql.literals import NULL, literal_values
from lakegate.readers.sql.numbering import Counter
from lakegate.readers.sql.statements import Script
from lakegate.readers.sql.tables import Column, Table


class TableReading:
    """Makes the chunks of one table from its blocks, in order."""

    def __init__(self, script: Script, table: Table, name: str, runs: list[Run], warnings: list[str]) -> None:
        self.records = 0
        self._script, self._table, self._counter = script, table, Counter()
        unknown = _unknown_columns(table, runs)
        self._declared = _declaration(script, table, name, runs, unknown)
        all_warnings = (*warnings, *map(UNKNOWN_DEFAULT.format, unknown))
        self._notes = Notes({"dialect": table.dialect.name or "standard SQL"}, all_warnings, self._declared)

    def chunk(self, run: Run, block: Block) -> Chunk:
        script, first = self._script, self.records + 1
        self.records += block.count
        records = np.delete(np.arange(block.count), list(block.problems))
        columns = list(self._columns(run, block, len(records)))

        def raw(line: int) -> str:
            return script.data[slice(*block.spans()[line - first])].rstrip(b"\r\n").decode(errors="backslashreplace")

        data = pa.table([column.array for column in columns], schema=pa.schema(column.field for column in columns))
        unfit = {int(records[row]): problem for column in columns for row, problem in column.problems.items()}
        rejects = [
            Reject(first + record, f"line {script.line_at(block.spans()[record][0])}: {problem}", raw(first + record))
            for record, problem in sorted((block.problems | unfit).items())
        ]
        warnings = (*self._notes.warnings, *block.warnings, *(each for column in columns for each in column.warnings))
        return Chunk(data, records + first, notes=replace(self._notes, warnings=warnings), raw=raw).rejecting(rejects)

    def _columns(self, run: Run, block: Block, rows: int) -> Iterator[Converted]:
        supplied, dialect = dict(zip(run.columns, block.columns, strict=True)), self._table.dialect
        for column, stated in zip(self._table.columns, self._declared.columns, strict=True):
            default = pa.scalar((column.default or NULL).plain_literal(dialect))
            values = supplied.get(column) or literal_values(pa.repeat(default, rows), dialect)
            if column.sequence and not (run.copy and column in supplied):
                values = self._counter.numbered(values, block, run.sequence if column is self._table.numbered else None)
            # A moment without an offset is taken for UTC.
            if stated.type == "timestamptz" and dialect.name == "mysql" and run.zone != UTC:
                values = replace(values, data=pc.binary_join_element_wise(values.data, run.zone, b""))
            if dialect.name == "sqlite":
                yield sqlite_column(values, column)
            else:
                yield declared_column(values, column, stated.type, dialect.name, self._script.encoding)


def _unknown_columns(table: Table, runs: list[Run]) -> list[str]:
    """Those that some rows leave out, and whose values only a running database could work out."""
    unknown = {
        column
        for given, is_numbered in {(run.columns, bool(run.sequence)) for run in runs}
        for column in set(table.columns).difference(given)
        if column.default is None
        or (column.sequence and not (is_numbered and column is table.numbered))
        or (column.default == NULL and table.key == [column])
    }
    return [column.name for column in table.columns if column in unknown]


def _declaration(script: Script, table: Table, name: str, runs: list[Run], unknown: list[str]) -> DeclaredTable:
    """The table as declared, less the promises that only a running database would keep."""
    declared, is_mysql = table.declared(name, typed=table.dialect.name != "sqlite"), table.dialect.name == "mysql"
    has_zone = is_mysql and all(run.zone for run in runs)
    has_zero_dates = is_mysql and any(
        script.contains(f"'{ZERO_DATE}".encode(), start, end) for run in runs for start, end in run.ranges
    )

    def as_dumped(column: Column, stated: DeclaredColumn) -> DeclaredColumn:
        may_be_null = stated.name in unknown or (has_zero_dates and stated.type in DATED_TYPES)
        stated = replace(stated, required=stated.required and not may_be_null)
        if has_zone and column.sql_type.upper().startswith("TIMESTAMP"):
            return replace(stated, type="timestamptz")
        return replace(stated, type="string") if "<" in (stated.type or "") else stated  # An array is its text, {1,2}.

    key = () if set(unknown) & set(declared.key) else declared.key
    return replace(declared, columns=tuple(map(as_dumped, table.columns, declared.columns)), key=key)
