"""Finds a table's rows by their key, and the file that a row came from."""

from collections.abc import Mapping
from typing import Any

from lakegate.commit.entries import Entry
from lakegate.contracts.names import LINEAGE, quoted
from lakegate.errors import UsageError
from lakegate.lake.catalog import Catalog
from lakegate.lake.failures import explained
from lakegate.proof.inventory import LedgeredTable, find_table
from lakegate.proof.query import run_query

ANY_COLUMN = ""


@explained()
def find_rows(catalog: Catalog, table: LedgeredTable, texts: Mapping[str, str], most: int) -> list[dict[str, Any]]:
    """The first rows whose columns are written as these texts, in any letter case. Their values are text too."""
    own = [name for name in table.live.schema.names if name not in LINEAGE]

    def equals(column: str, number: int) -> str:
        names = own if column == ANY_COLUMN else [column]
        return f"({' OR '.join(f'lower({quoted(name)}::VARCHAR) = lower(${number})' for name in names)})"

    where = " AND ".join(equals(column, number) for number, column in enumerate(texts, 1)) or "true"
    name = ".".join(map(quoted, table.identifier.split(".")))
    query = f"SELECT COLUMNS(*)::VARCHAR FROM (FROM {name} WHERE {where} LIMIT {most})"
    with run_query(catalog, query, parameters=list(texts.values())) as rows:
        return list(rows.read_all().to_pylist())


@explained()
def find_origin(catalog: Catalog, table: LedgeredTable, file: str, sha256: str) -> Entry:
    """The entry that a row's `_source_file` and `_source_sha256` name."""
    entries = [entry for entry in table.ledger.entries if entry.has_file and entry.lineage == (file, sha256)]
    if entries:
        return entries[-1]
    if table.commit.follows:
        return find_origin(catalog, find_table(catalog, f"{table.namespace}.{table.commit.follows}"), file, sha256)
    raise UsageError(f"{table.identifier} has no such file. It may have been purged, or another program wrote the row.")
