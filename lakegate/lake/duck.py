"""DuckDB connections as lakegate wants them: offline, in UTC, and spilling to disk."""

import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from lakegate.contracts.expressions import OFFLINE
from lakegate.contracts.names import quoted
from lakegate.interrupts import stop_on_interrupt

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_LOAD_MEMORY = "512MB"


def connect(spill: Path, memory: str | None = _LOAD_MEMORY, files: bool = False) -> "DuckDBPyConnection":
    """A connection that reaches only what is registered with it, unless it is given `files`."""
    import duckdb

    limit = {"memory_limit": memory} if memory else {}
    connection = duckdb.connect(config={**OFFLINE, **limit, "temp_directory": str(spill / "spill")})
    stop_on_interrupt(connection)
    connection.execute("SET GLOBAL TimeZone = 'UTC'")
    with suppress(duckdb.InvalidInputException):  # in a notebook without ipywidgets, where it is off already
        connection.execute("SET enable_progress_bar = false")
    if not files:
        connection.execute("SET enable_external_access = false")
    return connection


def words_of(query: str) -> set[str]:
    return set(re.findall(r"[^\s\"'`.,;()=<>*+/|:\[\]-]+", query.lower()))


def name_view(connection: "DuckDBPyConnection", name: str, relation: str) -> None:
    """Lets `table`, `dataset.table` or `tenant.dataset.table` stand for a relation, which is given as SQL."""
    names = [quoted(part) for part in name.split(".")]
    if len(names) == 3:
        connection.execute(f"ATTACH IF NOT EXISTS ':memory:' AS {names[0]}")
    if len(names) > 1:
        connection.execute(f"CREATE SCHEMA IF NOT EXISTS {'.'.join(names[:-1])}")
    connection.execute(f"CREATE OR REPLACE VIEW {'.'.join(names)} AS FROM {relation}")
