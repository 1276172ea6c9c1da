"""Turns a project's contracts into Dagster definitions."""

import os

import dagster as dg

from ingest_assets.broken import broken_contracts
from ingest_assets.loading import first_load_op, table_assets
from ingest_assets.names import ascii_name
from ingest_assets.specs import daily_partitions, files_spec
from lakegate.contracts.files import Dataset
from lakegate.errors import LakegateError
from lakegate.workspace import Workspace
from resources.iceberg_catalog import IcebergCatalogResource
from resources.lake import LakeResource
from resources.lake_duckdb import LakeDuckDBResource
from resources.object_store import ObjectStoreResource


def build_definitions(
    project: str | os.PathLike[str] | None = None,
    *,
    store: ObjectStoreResource | None = None,
    catalog: IcebergCatalogResource | None = None,
) -> dg.Definitions:
    """Everything that the project's contracts call for, ready for `Definitions.merge`.

    `project` is its folder: by default LAKEGATE_PROJECT, or else the current one. `store` and `catalog` take the place
    of those in its settings.
    """
    workspace = Workspace.open(getattr(project, "path", project))
    lake = LakeResource(
        project=str(workspace.folder), store=store or ObjectStoreResource(), catalog=catalog or IcebergCatalogResource()
    )
    with lake.process_config_and_initialize_cm() as resolved:
        workspace = resolved.workspace()
    parts, mistakes = [], {}
    for name in workspace.datasets.names():
        try:
            if dataset := workspace.datasets.find(name):
                parts.append(_dataset_definitions(workspace, dataset))
        except LakegateError as error:
            mistakes[name] = str(error)
        except dg.DagsterInvalidDefinitionError as error:
            mistakes[name] = f"{workspace.datasets.path(name)}: {error}"
    resources = {"lake": lake, "lake_duckdb": LakeDuckDBResource(lake=lake)}
    resources |= {"lake_store": lake.store, "lake_catalog": lake.catalog}
    shared = dg.Definitions(assets=broken_contracts(mistakes), resources=resources)
    return dg.Definitions.merge(shared, *parts)


def _dataset_definitions(workspace: Workspace, dataset: Dataset) -> dg.Definitions:
    name, description = f"{ascii_name(dataset.name)}_load", f"Loads {dataset.namespace}."
    files = files_spec(workspace, dataset)
    if not dataset.contract.tables:
        graph = dg.GraphDefinition(name, node_defs=[first_load_op(dataset)])
        job = graph.to_job(description=description, executor_def=dg.in_process_executor)
        return dg.Definitions(assets=[files], jobs=[job])
    tables = table_assets(dataset, daily_partitions(workspace, dataset))
    return dg.Definitions(assets=[files, tables])
