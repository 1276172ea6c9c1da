"""SQL over a load's rows before they are committed, for the gates that look at values."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from lakegate.contracts.names import LINEAGE, quoted
from lakegate.errors import LakegateError
from lakegate.lake.duck import connect, name_view
from lakegate.lake.parts import DataPart, read_part
from lakegate.lake.store import Store

_EXAMPLES = 5


@dataclass(frozen=True)
class Rows:
    schema: pa.Schema
    parts: Callable[[], Sequence[DataPart]]


class Offenders(NamedTuple):
    rows: int
    examples: list[dict[str, Any]]
    lineage: pa.Table | None = None


@dataclass(frozen=True)
class RowQueries:
    store: Store
    folder: Path
    incoming: Rows
    result: Rows
    """The table as the load would leave it."""
    other: Callable[[str], Rows | None]
    """Another table by its identifier, as the load would leave it."""
    with_lineage: bool = False
    """The lineage of every offending row is wanted."""

    def offenders(
        self, query: str, relations: Mapping[str, tuple[Rows, Sequence[str]]], parameters: Sequence[Any] = ()
    ) -> Offenders:
        """How many rows a query returns, and the first few. Each relation is loaded with just the given columns."""
        import duckdb

        with connect(self.folder) as sql:
            for name, (rows, columns) in relations.items():
                sql.register("stream", self._stream(rows, columns))
                sql.execute(f"CREATE TEMP TABLE {quoted(f'_{name}')} AS FROM stream")
                name_view(sql, name, f"temp.main.{quoted(f'_{name}')}")
            try:
                if [statement.type for statement in sql.extract_statements(query)] != [duckdb.StatementType.SELECT]:
                    raise LakegateError("it must be one SELECT statement")
                count, examples, places = 0, list[dict[str, Any]](), []
                for batch in sql.sql(query, params=parameters).to_arrow_reader(65_536):
                    count += len(batch)
                    examples += batch[: _EXAMPLES - len(examples)].to_pylist()
                    if self.with_lineage:
                        places.append(batch.select([name for name in LINEAGE if name in batch.schema.names]))
            except duckdb.Error as error:
                raise LakegateError(str(error).splitlines()[0]) from None
        return Offenders(count, examples, pa.Table.from_batches(places) if places else None)

    def _stream(self, rows: Rows, columns: Sequence[str]) -> pa.RecordBatchReader:
        fields = [rows.schema.field(name) for name in dict.fromkeys(columns)]
        tables = (table for part in rows.parts() for table in read_part(self.store, part, fields))
        return pa.RecordBatchReader.from_batches(pa.schema(fields), (b for table in tables for b in table.to_batches()))
