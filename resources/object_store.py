"""The store that holds bronze, the warehouse and the records."""

from dataclasses import replace

import dagster as dg
from pydantic import Field

from lakegate.lake.store import Store
from lakegate.lake.workspace import Workspace


class ObjectStoreResource(dg.ConfigurableResource["ObjectStoreResource"]):
    """A folder or an S3 prefix. Whatever is left unset comes from the project's settings."""

    url: str | None = Field(default=None, description="A folder, or s3://bucket/prefix.")
    endpoint: str | None = Field(default=None, description="The address of an S3 server other than AWS.")
    region: str | None = None
    access_key: str | None = Field(default=None, description="Pass dagster.EnvVar: the UI shows plain values.")
    secret_key: str | None = Field(default=None, description="Pass dagster.EnvVar: the UI shows plain values.")

    def open(self, project: Workspace) -> Store:
        stated = {name: getattr(self, name) for name in ("endpoint", "region", "access_key", "secret_key")}
        access = replace(project.store.s3, **{name: value for name, value in stated.items() if value})
        return replace(project.store, root=project.locate(self.url) if self.url else project.store.root, s3=access)
