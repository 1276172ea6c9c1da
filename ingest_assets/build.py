"""Turns a project's contracts into Dagster definitions, for a definitions.py or as a component of a `dg` project."""

import os

import dagster as dg
from pydantic import Field

from ingest_assets.broken import broken_dataset
from ingest_assets.loading import load_op, table_assets
from ingest_assets.names import DatasetAssets
from ingest_assets.outside import outside_loads
from ingest_assets.partitions import partitions_of
from ingest_assets.schedules import schedules_of, upkeep_schedule
from ingest_assets.sensors import file_sensor
from ingest_assets.specs import files_spec
from lakegate.automation.dates import dates_of, doubt_about
from lakegate.errors import LakegateError
from lakegate.lake.secrets import redact
from lakegate.lake.workspace import Workspace, project_folder
from lakegate.load.alerts import Webhook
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
    folder = str(project_folder(getattr(project, "path", project)))
    lake = LakeResource(
        project=folder, store=store or ObjectStoreResource(), catalog=catalog or IcebergCatalogResource()
    )
    with lake.process_config_and_initialize_cm() as resolved:
        workspace = resolved.workspace()
    parts, datasets, mistakes = [], [], {}
    for name in workspace.datasets.names():
        try:
            if dataset := workspace.datasets.find(name):
                dates = dates_of(workspace, dataset)
                assets = DatasetAssets(dataset, partitions_of(dataset.contract, dates), doubt_about(dates))
                parts.append(_dataset_definitions(workspace, assets))
                datasets.append(assets)
        except LakegateError as error:
            mistakes[name] = redact(str(error))
            Webhook(workspace, name).tell_of_contract(str(error))
        except Exception as error:  # whatever Dagster refuses in one dataset, the others must go on
            mistakes[name] = redact(f"{workspace.datasets.path(name)}: {error}")
    parts += [broken_dataset(workspace, name, mistake) for name, mistake in mistakes.items()]
    resources = {"lake": lake, "lake_duckdb": LakeDuckDBResource(lake=lake)}
    resources |= {"lake_store": lake.store, "lake_catalog": lake.catalog}
    shared = dg.Definitions(
        sensors=[outside_loads(datasets, mistakes)], schedules=[upkeep_schedule(workspace)], resources=resources
    )
    return dg.Definitions.merge(shared, *parts)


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


def _dataset_definitions(workspace: Workspace, assets: DatasetAssets) -> dg.Definitions:
    files, op, description = files_spec(workspace, assets), load_op(assets), f"Loads {assets.dataset.namespace}."

    if assets.doubt:
        dg.get_dagster_logger().warning(assets.doubt)

    def plain_job(name: str, description: str) -> dg.JobDefinition:
        @dg.job(name=name, description=description, executor_def=dg.in_process_executor)
        def job() -> None:
            op.alias(assets.step)()

        return job

    if assets.tables:
        load = table_assets(assets)
        selection = dg.AssetSelection.assets(*load.keys).without_checks() | dg.AssetSelection.checks(*load.check_keys)
        job = dg.define_asset_job(assets.job, selection, description=description, executor_def=dg.in_process_executor)
        tables = dg.Definitions(assets=[files, load], jobs=[job])
    else:  # it has no assets until a load has drafted its tables
        tables = dg.Definitions(assets=[files], jobs=[plain_job(assets.job, description)])
    accept = plain_job(assets.accept_job, "Paste the run config of a refusal into this job's Launchpad.")
    sensors = [file_sensor(assets, "staging")]
    if assets.contract.frequency == "on-arrival" and assets.contract.source:
        sensors.append(file_sensor(assets, "source"))
    return dg.Definitions.merge(tables, dg.Definitions(jobs=[accept], sensors=sensors, schedules=schedules_of(assets)))
