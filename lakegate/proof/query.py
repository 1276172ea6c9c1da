"""SQL over the lake's tables."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

import pyarrow as pa

from lakegate.commit.ledger import Ledger
from lakegate.commit.rejects import rejected_rows
from lakegate.conform.rejects import REJECTS_SCHEMA
from lakegate.contracts.names import quoted
from lakegate.errors import LakegateError
from lakegate.lake.catalog import Catalog
from lakegate.lake.duck import connect, name_view, words_of
from lakegate.lake.scratch import scratch_folder

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection, DuckDBPyRelation
    from pyiceberg.table import Table

REJECTS_VIEW = "_rejects"
_DUCKDB_ERROR = re.compile(r"[A-Z][A-Za-z ]+ Error: ")  # as it comes through a stream of rows


def short_names(identifier: str, identifiers: Collection[str]) -> list[str]:
    """`dataset.table` and `table`, where they can mean only this table."""
    tenants = {other.partition(".")[0] for other in identifiers}
    _, dataset, table = identifier.split(".")
    names = [table] if dataset in tenants else [f"{dataset}.{table}", table]
    return [name for name in names if sum(other.endswith(f".{name}") for other in identifiers) == 1]


def expose(
    connection: "DuckDBPyConnection",
    catalog: Catalog,
    query: str | None = None,
    aliases: Mapping[str, str] | None = None,
) -> None:
    """Makes the tables views in a connection: all of them, or only those that a query may mean.

    `aliases` are further names, each with the identifier that it stands for.
    """
    tables = [identifier for identifier in catalog.identifiers() if identifier.count(".") == 2]
    namespaces = Counter(identifier.rpartition(".")[0] for identifier in tables)
    identifiers = [*tables, *(f"{namespace}.{REJECTS_VIEW}" for namespace in namespaces)]
    words = words_of(query or "")
    everything = query is None or words & {"information_schema", "show", "duckdb_views", "duckdb_columns"}
    for identifier in identifiers:
        namespace, _, name = identifier.rpartition(".")
        others = [alias for alias, meant in (aliases or {}).items() if meant == identifier]
        if not everything and words.isdisjoint([name, *others]):
            continue
        if name == REJECTS_VIEW:
            rows = rejects_of(catalog, [table for table in tables if table.startswith(f"{namespace}.")])
            connection.register(identifier, rows)
        elif table := catalog.table(identifier):
            _register(connection, identifier, table)
        for alias in (identifier, *short_names(identifier, identifiers), *others):
            name_view(connection, alias, f"temp.main.{quoted(identifier)}")


def _register(connection: "DuckDBPyConnection", identifier: str, table: "Table") -> None:
    import os

    import polars as pl

    os.environ.setdefault("POLARS_ICEBERG_PLANNER", "pyiceberg")
    connection.register(identifier, pl.scan_iceberg(table))


def rejects_of(catalog: Catalog, identifiers: Collection[str]) -> pa.Table:
    """The rejected rows of the files that the tables hold."""
    found = [REJECTS_SCHEMA.insert(0, pa.field("table_name", pa.string())).empty_table()]
    for identifier in identifiers:
        ledger = Ledger.of(catalog.store, catalog.table(identifier))
        for _, rows in rejected_rows(catalog.store, ledger.held):
            found.append(rows.add_column(0, "table_name", pa.repeat(identifier.rpartition(".")[2], len(rows))))
    return pa.concat_tables(found).sort_by([(name, "ascending") for name in ("table_name", "file", "line")])


@contextmanager
def run_query(
    catalog: Catalog, query: str, read_only: bool = False, aliases: Mapping[str, str] | None = None
) -> Iterator[pa.RecordBatchReader]:
    """A query's rows as a stream. With `read_only` it is one SELECT, which reaches the lake's tables and no file."""
    import duckdb

    with scratch_folder() as spill, connect(spill, memory=None, files=True) as connection:
        try:
            statements = connection.extract_statements(query)
            if not statements:
                raise LakegateError("The query is empty. Try: SELECT * FROM tenant.dataset.table LIMIT 10")
            if read_only and [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
                raise LakegateError("Only one SELECT statement is allowed here.")
            expose(connection, catalog, query, aliases)
            if read_only:
                connection.execute("SET enable_external_access = false; SET lock_configuration = true")
            result = connection.sql(query)
            yield (
                pa.table({}).to_reader() if result is None else _with_intervals_as_text(result).to_arrow_reader(65_536)
            )
        except duckdb.CatalogException as error:
            raise LakegateError(f"{error}\n`lakegate tables` lists the tables.") from None
        except (duckdb.Error, OSError) as error:
            if isinstance(error, OSError) and not _DUCKDB_ERROR.match(str(error)):
                raise
            raise LakegateError(str(error)) from None


def _with_intervals_as_text(result: "DuckDBPyRelation") -> "DuckDBPyRelation":
    """Neither polars, CSV nor JSON has a type for months and days together."""
    casts = ["::VARCHAR" if str(kind) == "INTERVAL" else "" for kind in result.types]
    columns = (
        f"#{place}{cast} AS {quoted(name)}"
        for place, (name, cast) in enumerate(zip(result.columns, casts, strict=True), 1)
    )
    return result.project(", ".join(columns)) if any(casts) else result
