"""Loads at a contract's frequency, and the lake's upkeep."""

import dagster as dg

from ingest_assets.names import DATASET_TAG, ascii_name, job_name, run_config
from lakegate.contracts.files import Dataset
from lakegate.contracts.model import Contract
from lakegate.errors import LakegateError
from lakegate.lake.failures import explained
from lakegate.lake.workspace import Workspace
from resources.lake import LakeResource

_CRON_LINES = {"on-demand": None, "on-arrival": None, "daily": "0 2 * * *", "weekly": "0 2 * * 1"}


def cron_of(contract: Contract) -> str | None:
    return _CRON_LINES.get(contract.frequency, " ".join(contract.frequency.split()))


def load_schedules(dataset: Dataset) -> list[dg.ScheduleDefinition]:
    if not (cron := cron_of(dataset.contract)):
        return []
    return [
        dg.ScheduleDefinition(
            f"{ascii_name(dataset.name)}_schedule",
            description=f"Loads whatever is new in the source of {dataset.namespace}, of any date.",
            cron_schedule=cron,
            job_name=job_name(dataset),
            run_config=run_config(dataset, watch="schedule"),
            tags={DATASET_TAG: dataset.name},
            default_status=dg.DefaultScheduleStatus.RUNNING,
        )
    ]


@dg.op(description="Does what `lakegate maintain` does.")
def maintain_lake(context: dg.OpExecutionContext, lake: LakeResource) -> None:
    from lakegate.upkeep.maintain import maintain

    with explained():
        upkeep = maintain(lake.workspace())
    for table in upkeep.tables:
        done = f"{table.files_compacted:,} files compacted, {table.snapshots_expired:,} snapshots expired"
        context.log.info(f"{table.identifier}: {done}, {table.bytes_freed:,} bytes freed. {' '.join(table.notes)}")


@dg.job(executor_def=dg.in_process_executor, description="Compacts the tables, and clears what they no longer need.")
def lake_upkeep() -> None:
    maintain_lake()


def upkeep_schedule(workspace: Workspace) -> dg.ScheduleDefinition:
    try:
        return dg.ScheduleDefinition(
            "lake_upkeep_schedule",
            cron_schedule=workspace.settings.upkeep,
            job=lake_upkeep,
            default_status=dg.DefaultScheduleStatus.RUNNING,
        )
    except dg.DagsterInvalidDefinitionError:
        raise LakegateError("lakegate.yaml: upkeep is not a cron line. Write one such as '0 3 * * 0'.") from None
