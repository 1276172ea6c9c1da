"""Turns a project's contracts into Dagster definitions."""

import os

import dagster as dg

from ingest_assets.broken import broken_contracts
from ingest_assets.freshness import freshness_definitions
from ingest_assets.launching import Job, Launcher
from ingest_assets.loading import first_load_op, table_assets
from ingest_assets.names import ascii_name
from ingest_assets.outside_loads import outside_loads_sensor
from ingest_assets.schedules import load_schedules, upkeep_schedule
from ingest_assets.sensors import file_sensors
from ingest_assets.specs import daily_partitions, files_spec
from lakegate.contracts.files import Dataset
from lakegate.errors import LakegateError
from lakegate.lake.workspace import Workspace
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
        except Exception as error:  # whatever Dagster refuses in one dataset, the others must go on
            mistakes[name] = f"{workspace.datasets.path(name)}: {error}"
    resources = {"lake": lake, "lake_duckdb": LakeDuckDBResource(lake=lake)}
    resources |= {"lake_store": lake.store, "lake_catalog": lake.catalog}
    shared = dg.Definitions(
        assets=broken_contracts(mistakes),
        sensors=[outside_loads_sensor()],
        schedules=[upkeep_schedule(workspace)],
        resources=resources,
    )
    return dg.Definitions.merge(shared, *parts)


def _dataset_definitions(workspace: Workspace, dataset: Dataset) -> dg.Definitions:
    name, description = f"{ascii_name(dataset.name)}_load", f"Loads {dataset.namespace}."
    days = daily_partitions(workspace, dataset)
    assets: list[dg.AssetSpec | dg.AssetsDefinition] = [files_spec(workspace, dataset)]
    job: Job
    if dataset.contract.tables:
        assets.append(tables := table_assets(dataset, days))
        selection = dg.AssetSelection.assets(*tables.keys).without_checks()
        selection |= dg.AssetSelection.checks(*tables.check_keys)
        job = dg.define_asset_job(name, selection, description=description, executor_def=dg.in_process_executor)
    else:
        graph = dg.GraphDefinition(name, node_defs=[first_load_op(dataset)])
        job = graph.to_job(description=description, executor_def=dg.in_process_executor)
    launcher = Launcher(dataset, job, days)
    own = dg.Definitions(assets=assets, jobs=[job], sensors=file_sensors(launcher), schedules=load_schedules(launcher))
    return dg.Definitions.merge(own, freshness_definitions(dataset))
