"""`lakegate connect`: what to paste into another engine."""

from lakegate.errors import UsageError
from lakegate.lake.failures import explained
from lakegate.lake.workspace import Workspace
from lakegate.upkeep.connect.connection import Connection
from lakegate.upkeep.connect.dbt import dbt
from lakegate.upkeep.connect.python_engines import pandas, polars, pyiceberg, spark
from lakegate.upkeep.connect.r import r
from lakegate.upkeep.connect.sql_engines import clickhouse, duckdb, trino

ENGINES = {write.__name__: write for write in (duckdb, dbt, spark, pandas, polars, r, pyiceberg, clickhouse, trino)}


@explained()
def snippet(workspace: Workspace, engine: str) -> str:
    if engine.lower() not in ENGINES:
        raise UsageError(f"{engine} is not an engine that lakegate knows. Name one of {', '.join(ENGINES)}.")
    connection = Connection(workspace)
    if not any(connection.tables()):
        raise UsageError("The lake has no table yet. Load one with `lakegate load SOURCE`.")
    return "\n".join(ENGINES[engine.lower()](connection)) + "\n"
