"""What a gate is shown: the facts of one table's load, and SQL over its rows before they are committed."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa

from lakegate.commit.changes import Comparison, Duplicates
from lakegate.commit.entries import Counts, Entry
from lakegate.commit.ledger import Ledger
from lakegate.commit.steps import Step
from lakegate.conform.drift import Drift
from lakegate.contracts.files import Dataset
from lakegate.contracts.model import Policies, TableContract
from lakegate.contracts.names import LINEAGE, quoted
from lakegate.errors import LakegateError
from lakegate.lake.duck import connect, name_view
from lakegate.lake.parts import DataPart, field_id, read_part
from lakegate.lake.store import Store
from lakegate.readers.chunks import Reject

if TYPE_CHECKING:
    import duckdb

EXAMPLES = 5


@dataclass(frozen=True)
class Rows:
    schema: pa.Schema
    parts: Callable[[], Sequence[DataPart]]

    def nulls(self) -> dict[str, int]:
        """In each column, by the statistics of files that lakegate has just written."""
        counts: Counter[int] = Counter()
        for part in self.parts():
            counts.update(part.nulls)
        return {column.name: counts[field_id(column)] for column in self.schema}

    def stream(self, store: Store, columns: Sequence[str]) -> pa.RecordBatchReader:
        fields = [self.schema.field(name) for name in dict.fromkeys(columns)]
        tables = (table for part in self.parts() for table in read_part(store, part, fields))
        return pa.RecordBatchReader.from_batches(pa.schema(fields), (b for table in tables for b in table.to_batches()))


Relations = Mapping[str, tuple[Rows, Sequence[str]]]
"""The tables that a query may name, each with the columns that it needs."""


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

    def count(self) -> int:
        return sum(part.rows for part in self.incoming.parts())

    def offenders(
        self, query: str, relations: Relations, parameters: Sequence[Any] = (), most: int = EXAMPLES
    ) -> Offenders:
        """How many rows a query returns, and the first few."""
        count, examples, places = 0, list[dict[str, Any]](), []
        with self.connected(query, relations) as sql:
            for batch in sql.sql(query, params=parameters).to_arrow_reader(65_536):
                count += len(batch)
                examples += batch[: most - len(examples)].to_pylist()
                if self.with_lineage:
                    places.append(batch.select([name for name in LINEAGE if name in batch.schema.names]))
        return Offenders(count, examples, pa.Table.from_batches(places) if places else None)

    @contextmanager
    def connected(self, query: str, relations: Relations) -> Iterator["duckdb.DuckDBPyConnection"]:
        """Each relation is a view of a temporary table, whose name starts with `_`."""
        import duckdb

        with connect(self.folder) as sql:
            for name, (rows, columns) in relations.items():
                sql.register("stream", rows.stream(self.store, columns))
                sql.execute(f"CREATE TEMP TABLE {quoted(f'_{name}')} AS FROM stream")
                name_view(sql, name, f"temp.main.{quoted(f'_{name}')}")
            try:
                if [statement.type for statement in sql.extract_statements(query)] != [duckdb.StatementType.SELECT]:
                    raise LakegateError("it must be one SELECT statement")
                yield sql
            except duckdb.Error as error:
                raise LakegateError(str(error).splitlines()[0]) from None

    def first(self, columns: Sequence[str], most: int) -> pa.Table:
        """Some columns of the first incoming rows."""
        stream, batches = self.incoming.stream(self.store, columns), []
        for batch in stream if columns else ():
            batches.append(batch[:most])
            if (most := most - len(batch)) <= 0:
                break
        return pa.Table.from_batches(batches, stream.schema)


@dataclass(frozen=True)
class Evidence:
    """One table's load, staged but not committed."""

    dataset: Dataset
    name: str
    contract: TableContract
    ledger: Ledger
    rows: RowQueries
    entries: Sequence[Entry]
    """Of the files that were read."""
    counts: Counts
    rows_staged: int
    """Counted apart from `counts`, from the footers of the files to be committed."""
    nulls: Mapping[str, int]
    """Among `rows.incoming`."""
    policies: Policies = field(default_factory=Policies)
    steps: Sequence[Step] = ()
    delivered: Sequence[int] = ()
    """How many good rows each new file has. A file that is read again is no delivery."""
    rows_returned: int = 0
    """Of earlier files, which come back from bronze."""
    bad_rows: Mapping[int, Sequence[Reject]] = field(default_factory=dict)
    rejected_by_gates: Mapping[int, int] = field(default_factory=dict)
    unfit: Mapping[int, int] = field(default_factory=dict)
    """How many of each file's rejected rows only need a wider type, which is for the drift gate to refuse."""
    most_faults: int = EXAMPLES
    comparisons: Sequence[Comparison] = ()
    drift: Drift = field(default_factory=Drift)
    duplicates: Duplicates = field(default_factory=Duplicates)
    is_at_rest: bool = False
    """Nothing is to be loaded, so a gate on what has not come can fail without holding back what has."""

    @property
    def identifier(self) -> str:
        return self.dataset.identifier(self.name)
