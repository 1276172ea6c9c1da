"""Turns a project's contracts into Dagster definitions, for a definitions.py or as a component of a `dg` project."""

import os

import dagster as dg
from pydantic import Field

from ingest_assets.events import as_code
from ingest_assets.loading import load_op, table_assets
from ingest_assets.names import DatasetAssets, ascii_name
from ingest_assets.schedules import scheduled_loads, upkeep_schedule
from ingest_assets.sensors import file_sensor, outside_loads
from ingest_assets.specs import daily_partitions, files_spec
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
    parts, datasets = [], []
    for name in workspace.datasets.names():
        try:
            if dataset := workspace.datasets.find(name):
                assets = DatasetAssets(dataset, daily_partitions(workspace, dataset))
                parts.append(_dataset_definitions(workspace, assets))
                datasets.append(assets)
        except LakegateError as error:
            parts.append(_broken_contract(name, redact(str(error))))
            Webhook(workspace, name).tell_of_contract(str(error))
        except Exception as error:  # whatever Dagster refuses in one dataset, the others must go on
            parts.append(_broken_contract(name, redact(f"{workspace.datasets.path(name)}: {error}")))
    resources = {"lake": lake, "lake_duckdb": LakeDuckDBResource(lake=lake)}
    resources |= {"lake_store": lake.store, "lake_catalog": lake.catalog}
    shared = dg.Definitions(
        sensors=[outside_loads(datasets)], schedules=[upkeep_schedule(workspace)], resources=resources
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
    return dg.Definitions.merge(tables, dg.Definitions(jobs=[accept], sensors=sensors), scheduled_loads(assets))


def _broken_contract(name: str, mistake: str) -> dg.Definitions:
    """An asset that says what is wrong. Under `dagster definitions validate`, which sets this variable, an error."""
    if os.environ.get("DAGSTER_IS_DEFS_VALIDATION_CLI"):
        raise LakegateError(mistake)
    dg.get_dagster_logger().warning(f"The dataset {name} is left out. {mistake}")

    @dg.asset(
        key=["broken_contracts", ascii_name(name)],
        group_name="broken_contracts",
        description=f"Nothing of this dataset is loaded until its contract is corrected.\n\n{as_code(mistake)}",
    )
    def refuse() -> None:
        raise dg.Failure(mistake, allow_retries=False)

    return dg.Definitions(assets=[refuse])
