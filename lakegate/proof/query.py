"""SQL over the lake's tables."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path

import duckdb
import pyarrow as pa
from pyiceberg.table import Table

from lakegate.commit.rejects import rejected_rows, skipped_rows
from lakegate.conform.rejects import REJECTS_SCHEMA
from lakegate.contracts.names import quoted, unclaimed
from lakegate.errors import LakegateError, UsageError
from lakegate.interrupts import interruptible
from lakegate.lake.catalog import Catalog, undropped
from lakegate.lake.duck import connect, name_view, words_of
from lakegate.lake.failures import explained
from lakegate.lake.scratch import scratch_folder
from lakegate.lake.workspace import Workspace
from lakegate.proof.inventory import LedgeredTable, ledgered, open_together, reading
from lakegate.proof.past import Past, When

_LEFT_OUT = {"_rejects": rejected_rows, "_skipped": skipped_rows}
"""Each dataset's views of the lines that are in no table."""
_CHANGING = ("CREATE", "INSERT", "UPDATE", "DELETE", "MERGE_INTO", "ALTER", "DROP")
INGEST_PREFIX = "ingest_"
_SYSTEM_TABLE_HINT = re.compile(r'\nDid you mean "(pg_|duckdb_|sqlite_|pragma_|information_schema)[^\n]*')
_DUCKDB_ERROR = re.compile(r"[A-Z][A-Za-z ]+ Error: ")  # DuckDB's errors are OSErrors once rows are streaming
_UNREADABLE = re.compile(r".*(?:exporting a stream from the object|reading the stream) registered as '(.*?)' failed")


def _short_names(identifier: str, identifiers: Collection[str]) -> list[str]:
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
    past: tuple[Past, Path] | None = None,
) -> list[str]:
    """Makes a view of each table, or only of those that a query may mean. `aliases` maps further names to identifiers.

    A table that cannot be read gets no view, so that it stops only the queries that need it. The reasons are returned.
    """
    stored = [identifier for identifier in catalog.identifiers(dropped=bool(past)) if identifier.count(".") == 2]
    views = {undropped(identifier): [identifier] for identifier in stored}  # each with the tables that it reads
    words, unreadable = words_of(query or ""), []
    aliases = {name: meant for name, meant in {**ingest_names(views), **(aliases or {})}.items() if name in words}
    views |= {f"{namespace}.{name}": tables for namespace, tables in _by_dataset(stored) for name in _LEFT_OUT}
    everything = query is None or words & {"information_schema", "show", "duckdb_views", "duckdb_columns"}
    wanted = [view for view in views if everything or view.rpartition(".")[2] in words or view in aliases.values()]
    opened: dict[str, Table] = {}
    for _, together in _by_dataset({identifier for view in wanted for identifier in views[view]}):
        opened |= open_together(catalog, together)
    for view in wanted:
        try:
            if (kind := view.rpartition(".")[2]) in _LEFT_OUT:
                tables = ledgered(catalog, views[view], opened)
                connection.register(view, _left_out(kind, tables, past[0] if past else None))
            else:
                connection.register(view, _rows_of(catalog, views[view][0], opened, past))
        except LakegateError as error:
            unreadable.append(str(error))
            continue
        for name in (view, *_short_names(view, views), *(alias for alias, meant in aliases.items() if meant == view)):
            name_view(connection, name, f"temp.main.{quoted(view)}")
    return unreadable


def _by_dataset(identifiers: Iterable[str]) -> list[tuple[str, list[str]]]:
    return [(name, list(tables)) for name, tables in groupby(sorted(identifiers), lambda one: one.rpartition(".")[0])]


def _rows_of(catalog: Catalog, identifier: str, opened: Mapping[str, Table], past: tuple[Past, Path] | None) -> object:
    from lakegate.proof.scans import PartsScan, scan_of  # it imports polars

    with reading(identifier):
        table = opened.get(identifier) or catalog.table(identifier)
        if table and not past:
            return scan_of(table)
    if not (table and past):
        raise LakegateError(f"{identifier} has just been dropped.")
    rows = past[0].rows(identifier, table, past[1])
    return PartsScan(rows.parts(), rows.schema)


@explained()
def rejects_of(catalog: Catalog, identifiers: Collection[str]) -> pa.Table:
    """The rejected rows of the files that the tables hold."""
    return _left_out("_rejects", ledgered(catalog, identifiers))


def _left_out(kind: str, tables: Iterable[LedgeredTable], past: Past | None = None) -> pa.Table:
    found = [REJECTS_SCHEMA.insert(0, pa.field("table_name", pa.string())).empty_table()]
    for table in tables:
        for _, rows in _LEFT_OUT[kind](table.ledger.store, (past.ledger(table) if past else table.ledger).held):
            names = pa.repeat(table.name, len(rows))
            found.append(rows.select(REJECTS_SCHEMA.names).add_column(0, "table_name", names))
    return pa.concat_tables(found).sort_by([(column, "ascending") for column in ("table_name", "file", "line")])


def past_at(workspace: Workspace, when: When | None) -> Past | None:
    return None if when is None else Past(workspace, when)


@contextmanager
def run_query(
    catalog: Catalog,
    query: str,
    read_only: bool = False,
    aliases: Mapping[str, str] | None = None,
    memory: str | None = None,
    past: Past | None = None,
    parameters: Sequence[object] | None = None,
) -> Iterator[pa.RecordBatchReader]:
    """A query's rows as a stream. With `read_only` it must be one SELECT, and it can read no file."""
    unreadable: list[str] = []
    with interruptible(), scratch_folder() as spill, connect(spill, memory, files=True) as connection:
        try:
            statements = connection.extract_statements(query)
            if not statements:
                raise LakegateError("The query is empty. Try: SELECT * FROM tenant.dataset.table LIMIT 10")
            if read_only and [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
                raise LakegateError("Only one SELECT statement is allowed here.")
            _require_an_effect([statement.type for statement in statements])
            unreadable = expose(connection, catalog, query, aliases, (past, spill) if past else None)
            if read_only:
                connection.execute("SET enable_external_access = false; SET lock_configuration = true")
            result = connection.sql(query, params=parameters)
            yield pa.table({}).to_reader() if result is None else _portable(result).to_arrow_reader(65_536)
        except (duckdb.CatalogException, duckdb.BinderException) as error:
            problem = _SYSTEM_TABLE_HINT.sub("", str(error))
            raise LakegateError("\n".join([*unreadable, problem, "`lakegate tables` lists the tables."])) from None
        except (duckdb.Error, OSError) as error:
            if isinstance(error, OSError) and not _DUCKDB_ERROR.match(str(error)):
                raise
            cause = str(error).partition(". Detail: Python exception")[0]
            problem, is_of_table = _UNREADABLE.subn(r"\1 cannot be read", cause)
            raise LakegateError(problem + "\n`lakegate verify` checks its files." * is_of_table) from None


def _require_an_effect(kinds: Sequence[duckdb.StatementType]) -> None:
    """What a query makes or changes ends with it, unless that is in a database which it has attached."""
    if kinds[-1].name in _CHANGING and duckdb.StatementType.ATTACH not in kinds:
        raise UsageError(
            "`lakegate sql` only reads, so this would keep nothing. To use a view, end with a query: `CREATE VIEW v AS "
            "...; FROM v`. To keep rows, write them with `COPY (...) TO 'file.parquet'`. To change a table, use "
            "`lakegate load` or `lakegate drop`."
        )


def _portable(result: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
    """Polars, CSV and JSON have no type for an interval, and need each column to have a name of its own."""
    names: list[str] = []
    columns = []
    for place, (name, kind) in enumerate(zip(result.columns, map(str, result.types), strict=True), 1):
        names.append(unclaimed(name, names))
        columns.append(f"#{place}{'::VARCHAR' if kind == 'INTERVAL' else ''} AS {quoted(names[-1])}")
    changed = names != result.columns or "INTERVAL" in map(str, result.types)
    return result.project(", ".join(columns)) if changed else result
