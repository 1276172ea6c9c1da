"""lakegate as a component of a `dg` project."""

import dagster as dg
from pydantic import Field

from ingest_assets.build import build_definitions
from lakegate.errors import LakegateError
from resources.iceberg_catalog import IcebergCatalogResource
from resources.object_store import ObjectStoreResource


class LakegateComponent(dg.Component, dg.Model, dg.Resolvable):
    """The assets, checks, sensors and schedules of a lakegate project."""

    project: str = Field(".", description="The folder that has datasets/, relative to the root of the dg project.")
    store: str | None = Field(None, description="In place of storage.url in lakegate.yaml.")
    catalog: str | None = Field(None, description="In place of catalog.uri in lakegate.yaml.")

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        if not (folder := context.project_root / self.project).is_dir():
            raise LakegateError(f"project: there is no folder {folder}. Name the one that has datasets/.")
        store, catalog = ObjectStoreResource(url=self.store), IcebergCatalogResource(uri=self.catalog)
        return build_definitions(folder, store=store, catalog=catalog)
