"""Loads at a contract's frequency, the check that they still bring data, and the lake's upkeep."""

from collections.abc import Iterator

import dagster as dg

from ingest_assets.checks import checks_of_silence
from ingest_assets.names import DATASET_TAG, DatasetAssets
from lakegate.errors import LakegateError
from lakegate.lake.failures import explained
from lakegate.lake.workspace import Workspace
from resources.lake import LakeResource

_RUNNING = dg.DefaultScheduleStatus.RUNNING


def schedules_of(assets: DatasetAssets) -> list[dg.ScheduleDefinition]:
    return [*_loads(assets), *_checks_of_silence(assets)]


def _loads(assets: DatasetAssets) -> Iterator[dg.ScheduleDefinition]:
    if cron := assets.contract.cron:
        yield dg.ScheduleDefinition(
            f"{assets.name}_schedule",
            description=f"Loads whatever is new in the source of {assets.dataset.namespace}, of any date.",
            cron_schedule=cron,
            job_name=assets.job,
            run_config=assets.run_config(watch="schedule"),
            tags={DATASET_TAG: assets.dataset.name},
            default_status=_RUNNING,
        )


def _checks_of_silence(assets: DatasetAssets) -> Iterator[dg.ScheduleDefinition]:
    """Dagster's own freshness policies go by the last materialization, which a backfill or a rollback renews."""
    tables = assets.contract.tables
    if keys := [dg.AssetCheckKey(assets.key(one), name) for one in tables for name in checks_of_silence(assets, one)]:
        selection = dg.AssetSelection.checks(*keys)
        job = dg.define_asset_job(f"{assets.name}_freshness", selection, executor_def=dg.in_process_executor)
        yield dg.ScheduleDefinition(job=job, cron_schedule="30 * * * *", default_status=_RUNNING)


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
            "lake_upkeep_schedule", cron_schedule=workspace.settings.upkeep, job=lake_upkeep, default_status=_RUNNING
        )
    except dg.DagsterInvalidDefinitionError:
        raise LakegateError("lakegate.yaml: upkeep is not a cron line. Write one such as '0 3 * * 0'.") from None
