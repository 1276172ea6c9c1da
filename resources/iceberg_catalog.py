"""The catalog that names the tables."""

from dataclasses import replace

import dagster as dg
from pydantic import Field

from lakegate.lake.catalog import Catalog
from lakegate.lake.store import Store
from lakegate.settings import expand
from lakegate.workspace import Workspace


class IcebergCatalogResource(dg.ConfigurableResource["IcebergCatalogResource"]):
    """An Iceberg catalog; by default, the project's."""

    uri: str | None = Field(default=None, description="As catalog.uri in lakegate.yaml. Write a password as ${NAME}.")

    def open(self, project: Workspace, store: Store) -> Catalog:
        if self.uri:
            return Catalog(expand(self.uri, project.environment), store)
        return replace(project.catalog, store=store)
