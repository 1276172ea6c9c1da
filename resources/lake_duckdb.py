"""DuckDB with the lake's tables in it."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from dagster_duckdb import DuckDBResource
from duckdb import DuckDBPyConnection

from lakegate.contracts.expressions import OFFLINE
from lakegate.lake.failures import explained
from resources.lake import LakeResource


class LakeDuckDBResource(DuckDBResource):
    """A DuckDB connection in which every table is a view named tenant.dataset.table."""

    lake: LakeResource
    database: str = ":memory:"
    connection_config: dict[str, Any] = {"autoinstall_known_extensions": OFFLINE["autoinstall_known_extensions"]}  # noqa: RUF012

    @contextmanager
    def get_connection(self, query: str | None = None) -> Iterator[DuckDBPyConnection]:
        """Given a query, only the tables that it names are opened, which is quicker in a large lake."""
        from lakegate.proof.query import expose

        with super().get_connection() as connection, closing(connection):
            connection.execute("SET TimeZone = 'UTC'")
            with explained():
                expose(connection, self.lake.workspace().catalog, query)
            yield connection
