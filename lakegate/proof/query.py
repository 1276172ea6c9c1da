"""SQL over the lake's tables."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import duckdb
import pyarrow as pa

from lakegate.commit.ledger import Ledger
from lakegate.commit.live import LiveFiles
from lakegate.commit.rejects import rejected_rows
from lakegate.conform.rejects import REJECTS_SCHEMA
from lakegate.contracts.names import quoted, unclaimed
from lakegate.errors import LakegateError
from lakegate.lake.catalog import Catalog
from lakegate.lake.duck import connect, name_view, words_of
from lakegate.lake.failures import explained
from lakegate.lake.scratch import scratch_folder
from lakegate.lake.workspace import Workspace
from lakegate.proof.inventory import LedgeredTable, identifiers_in, ledgered, reading

if TYPE_CHECKING:
    from lakegate.proof.moments import When
    from lakegate.proof.past import Past

REJECTS_VIEW = "_rejects"
INGEST_PREFIX = "ingest_"
_DUCKDB_ERROR = re.compile(r"[A-Z][A-Za-z ]+ Error: ")  # DuckDB's errors are OSErrors once rows are streaming
_UNREADABLE = re.compile(r".*exporting a stream from the object registered as '(.*)' failed")


def short_names(identifier: str, identifiers: Collection[str]) -> list[str]:
    """`dataset.table` and `table`, where they can mean only this table."""
    tenants = {other.partition(".")[0] for other in identifiers}
    _, dataset, table = identifier.split(".")
    names = [table] if dataset in tenants else [f"{dataset}.{table}", table]
    return [name for name in names if sum(other.endswith(f".{name}") for other in identifiers) == 1]


def ingest_names(identifiers: Collection[str]) -> dict[str, str]:
    """`ingest_<table>` is an assistant's name for that table in the dataset `ingest`, or else for the only one."""
    namesakes = defaultdict(list)
    for identifier in identifiers:
        namesakes[identifier.rpartition(".")[2]].append(identifier)
    meant = {
        name: [one for one in found if one.endswith(f".ingest.{name}")] or found for name, found in namesakes.items()
    }
    return {
        INGEST_PREFIX + name: found[0]
        for name, found in meant.items()
        if not found[1:] and INGEST_PREFIX + name not in meant
    }


def expose(
    connection: duckdb.DuckDBPyConnection,
    catalog: Catalog,
    query: str | None = None,
    aliases: Mapping[str, str] | None = None,
    past: "tuple[Past, Path] | None" = None,
) -> list[str]:
    """Makes a view of each table, or only of those that a query may mean. `aliases` maps further names to identifiers.

    A table that cannot be read gets no view, so that it stops only the queries that need it. The reasons are returned.
    """
    tables = [name for name in (past[0].identifiers if past else catalog.identifiers()) if name.count(".") == 2]
    identifiers = [*tables, *{f"{table.rpartition('.')[0]}.{REJECTS_VIEW}" for table in tables}]
    words, unreadable = words_of(query or ""), []
    aliases = {name: meant for name, meant in {**ingest_names(tables), **(aliases or {})}.items() if name in words}
    everything = query is None or words & {"information_schema", "show", "duckdb_views", "duckdb_columns"}
    for identifier in identifiers:
        others = [alias for alias, meant in aliases.items() if meant == identifier]
        if everything or words & {identifier.rpartition(".")[2], *others}:
            try:
                connection.register(
                    identifier, _past_rows(identifier, *past) if past else _rows_of(catalog, identifier)
                )
            except LakegateError as error:
                unreadable.append(str(error))
                continue
            for alias in (identifier, *short_names(identifier, identifiers), *others):
                name_view(connection, alias, f"temp.main.{quoted(identifier)}")
    return unreadable


def _rows_of(catalog: Catalog, identifier: str) -> object:
    import polars as pl

    from lakegate.commit.deletes import lazy_rows

    if identifier.endswith(f".{REJECTS_VIEW}"):
        return rejects_of(catalog, identifiers_in(catalog, identifier.rpartition(".")[0]))
    os.environ.setdefault("POLARS_ICEBERG_PLANNER", "pyiceberg")
    with reading(identifier):
        if table := catalog.table(identifier):
            live = LiveFiles(table)
            return lazy_rows(live.parts, live.schema) if live.has_deletes else pl.scan_iceberg(table)
    raise LakegateError(f"{identifier} has just been dropped.")


def _past_rows(identifier: str, past: "Past", folder: Path) -> object:
    from lakegate.commit.deletes import lazy_rows

    namespace, _, name = identifier.rpartition(".")
    if name == REJECTS_VIEW:
        return _rejects(past.tables(other for other in past.identifiers if other.startswith(f"{namespace}.")))
    rows = past.rows(identifier, folder)
    return lazy_rows(rows.parts(), rows.schema)


@explained()
def rejects_of(catalog: Catalog, identifiers: Collection[str]) -> pa.Table:
    """The rejected rows of the files that the tables hold."""
    return _rejects((table, table.ledger) for table in ledgered(catalog, identifiers))


def _rejects(tables: Iterable[tuple[LedgeredTable, Ledger]]) -> pa.Table:
    found = [REJECTS_SCHEMA.insert(0, pa.field("table_name", pa.string())).empty_table()]
    for table, ledger in tables:
        for _, rows in rejected_rows(ledger.store, ledger.held):
            found.append(
                rows.select(REJECTS_SCHEMA.names).add_column(0, "table_name", pa.repeat(table.name, len(rows)))
            )
    return pa.concat_tables(found).sort_by([(column, "ascending") for column in ("table_name", "file", "line")])


def past_at(workspace: Workspace, when: "When | None") -> "Past | None":
    if when is None:
        return None
    from lakegate.proof.past import Past  # it imports the whole load

    return Past(workspace, when)


@contextmanager
def run_query(
    catalog: Catalog,
    query: str,
    read_only: bool = False,
    aliases: Mapping[str, str] | None = None,
    memory: str | None = None,
    past: "Past | None" = None,
) -> Iterator[pa.RecordBatchReader]:
    """A query's rows as a stream. With `read_only` it must be one SELECT, and it can read no file."""
    unreadable: list[str] = []
    with scratch_folder() as spill, connect(spill, memory, files=True) as connection:
        try:
            statements = connection.extract_statements(query)
            if not statements:
                raise LakegateError("The query is empty. Try: SELECT * FROM tenant.dataset.table LIMIT 10")
            if read_only and [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
                raise LakegateError("Only one SELECT statement is allowed here.")
            unreadable = expose(connection, catalog, query, aliases, (past, spill) if past else None)
            if read_only:
                connection.execute("SET enable_external_access = false; SET lock_configuration = true")
            result = connection.sql(query)
            yield pa.table({}).to_reader() if result is None else _portable(result).to_arrow_reader(65_536)
        except (duckdb.CatalogException, duckdb.BinderException) as error:
            raise LakegateError("\n".join([*unreadable, str(error), "`lakegate tables` lists the tables."])) from None
        except (duckdb.Error, OSError) as error:
            if isinstance(error, OSError) and not _DUCKDB_ERROR.match(str(error)):
                raise
            raise LakegateError(_UNREADABLE.sub(r"\1 cannot be read", str(error))) from None


def _portable(result: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
    """Polars, CSV and JSON have no type for an interval, and need each column to have a name of its own."""
    names: list[str] = []
    columns = []
    for place, (name, kind) in enumerate(zip(result.columns, map(str, result.types), strict=True), 1):
        names.append(unclaimed(name, names))
        columns.append(f"#{place}{'::VARCHAR' if kind == 'INTERVAL' else ''} AS {quoted(names[-1])}")
    changed = names != result.columns or "INTERVAL" in map(str, result.types)
    return result.project(", ".join(columns)) if changed else result
