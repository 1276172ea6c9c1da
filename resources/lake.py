"""A project joined with its store and catalog: what every load works on."""

from dataclasses import replace

import dagster as dg

from lakegate.lake.workspace import Workspace
from resources.iceberg_catalog import IcebergCatalogResource
from resources.object_store import ObjectStoreResource


class LakeResource(dg.ConfigurableResource["LakeResource"]):
    """A project's contracts, with the store and the catalog that they are loaded into."""

    project: str
    store: ObjectStoreResource
    catalog: IcebergCatalogResource

    def workspace(self) -> Workspace:
        project = Workspace.open(self.project)
        store = self.store.open(project)
        return replace(project, store=store, catalog=self.catalog.open(project, store))
