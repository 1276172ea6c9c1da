"""Turns a project's contracts into Dagster definitions."""

import os

import dagster as dg

from ingest_assets.checks import as_code
from ingest_assets.freshness import freshness_definitions
from ingest_assets.loading import load_op, table_assets
from ingest_assets.names import accept_job_name, ascii_name, job_name, op_name
from ingest_assets.outside_loads import outside_loads
from ingest_assets.schedules import load_schedules, upkeep_schedule
from ingest_assets.sensors import file_sensor
from ingest_assets.specs import daily_partitions, files_spec
from lakegate.contracts.files import Dataset
from lakegate.errors import LakegateError
from lakegate.lake.secrets import redact
from lakegate.lake.workspace import Workspace, project_folder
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
    parts, partitions = [], {}
    for name in workspace.datasets.names():
        try:
            if dataset := workspace.datasets.find(name):
                days = daily_partitions(workspace, dataset)
                parts.append(_dataset_definitions(workspace, dataset, days))
                partitions[name] = days
        except LakegateError as error:
            parts.append(_broken_contract(name, redact(str(error))))
        except Exception as error:  # whatever Dagster refuses in one dataset, the others must go on
            parts.append(_broken_contract(name, redact(f"{workspace.datasets.path(name)}: {error}")))
    resources = {"lake": lake, "lake_duckdb": LakeDuckDBResource(lake=lake)}
    resources |= {"lake_store": lake.store, "lake_catalog": lake.catalog}
    shared = dg.Definitions(
        sensors=[outside_loads(partitions)], schedules=[upkeep_schedule(workspace)], resources=resources
    )
    return dg.Definitions.merge(shared, *parts)


def _dataset_definitions(
    workspace: Workspace, dataset: Dataset, days: dg.DailyPartitionsDefinition | None
) -> dg.Definitions:
    files, op, description = files_spec(workspace, dataset), load_op(dataset, days), f"Loads {dataset.namespace}."

    def plain_job(name: str, description: str) -> dg.JobDefinition:
        @dg.job(name=name, description=description, executor_def=dg.in_process_executor)
        def job() -> None:
            op.alias(op_name(dataset))()

        return job

    if dataset.contract.tables:
        load = table_assets(dataset, days)
        selection = dg.AssetSelection.assets(*load.keys).without_checks() | dg.AssetSelection.checks(*load.check_keys)
        job = dg.define_asset_job(
            job_name(dataset), selection, description=description, executor_def=dg.in_process_executor
        )
        tables = dg.Definitions(assets=[files, load], jobs=[job])
    else:  # it has no assets until a load has drafted its tables
        tables = dg.Definitions(assets=[files], jobs=[plain_job(job_name(dataset), description)])
    accept = plain_job(accept_job_name(dataset), "Paste the run config of a refusal into this job's Launchpad.")
    sensors = [file_sensor(dataset, days, "staging")]
    if dataset.contract.frequency == "on-arrival" and dataset.contract.source:
        sensors.append(file_sensor(dataset, days, "source"))
    triggers = dg.Definitions(jobs=[accept], sensors=sensors, schedules=load_schedules(dataset))
    return dg.Definitions.merge(tables, triggers, freshness_definitions(dataset))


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
