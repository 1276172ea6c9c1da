"""The catalog that names the tables."""

from dataclasses import replace

import dagster as dg
from pydantic import Field

from lakegate.lake.catalog import Catalog
from lakegate.lake.store import Store
from lakegate.lake.workspace import Workspace


class IcebergCatalogResource(dg.ConfigurableResource["IcebergCatalogResource"]):
    """An Iceberg catalog; by default, the project's."""

    uri: str | None = Field(default=None, description="As catalog.uri in lakegate.yaml. Write a password as ${NAME}.")

    def open(self, project: Workspace, store: Store) -> Catalog:
        if self.uri:
            return project.catalog_at(self.uri, store)
        return replace(project.catalog, store=store)
