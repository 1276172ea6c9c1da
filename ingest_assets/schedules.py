"""Loads at a contract's frequency, the check that they still bring data, and the lake's upkeep."""

from collections.abc import Iterator
from datetime import UTC, datetime

import dagster as dg

from ingest_assets.names import DATASET_TAG, DatasetAssets
from lakegate.automation.table_state import TableState
from lakegate.errors import LakegateError
from lakegate.gates.silence import Lateness, deadline, last_delivery
from lakegate.lake.failures import explained
from lakegate.lake.workspace import Workspace
from resources.lake import LakeResource

_CHECK = "freshness"
_RUNNING = dg.DefaultScheduleStatus.RUNNING


def scheduled_loads(assets: DatasetAssets) -> dg.Definitions:
    if not (cron := assets.contract.cron):
        return dg.Definitions()
    schedule = dg.ScheduleDefinition(
        f"{assets.name}_schedule",
        description=f"Loads whatever is new in the source of {assets.dataset.namespace}, of any date.",
        cron_schedule=cron,
        job_name=assets.job,
        run_config=assets.run_config(watch="schedule"),
        tags={DATASET_TAG: assets.dataset.name},
        default_status=_RUNNING,
    )
    return dg.Definitions.merge(dg.Definitions(schedules=[schedule]), _freshness_checks(assets, cron))


def _freshness_checks(assets: DatasetAssets, cron: str) -> dg.Definitions:
    """A run that finds nothing new does not make a table fresh."""
    # A gate of the contract's own may have taken the name.
    tables = {
        assets.key(title): assets.dataset.identifier(title)
        for title, table in assets.contract.tables.items()
        if all(gate.title != _CHECK for gate in table.gates)
    }
    if not tables:
        return dg.Definitions()
    description = "New files were loaded by one of the last two scheduled loads, or since."

    @dg.multi_asset_check(
        name=f"check_freshness_{assets.name}",
        specs=[dg.AssetCheckSpec(_CHECK, asset=key, description=description) for key in tables],
        can_subset=True,
    )
    def checks(context: dg.AssetCheckExecutionContext, lake: LakeResource) -> Iterator[dg.AssetCheckResult]:
        workspace, due = lake.workspace(), deadline(cron, datetime.now(UTC))
        for key in sorted(check.asset_key for check in context.selected_asset_check_keys):
            with explained():
                result = _freshness(key, TableState(workspace, tables[key]), due)
            yield result

    selection = dg.AssetSelection.checks(checks)
    job = dg.define_asset_job(f"{assets.name}_freshness", selection, executor_def=dg.in_process_executor)
    hourly = dg.ScheduleDefinition(job=job, cron_schedule="30 * * * *", default_status=_RUNNING)
    return dg.Definitions(asset_checks=[checks], schedules=[hourly])


def _freshness(key: dg.AssetKey, state: TableState, due: datetime) -> dg.AssetCheckResult:
    lateness = Lateness(last := last_delivery(state.ledger), due)
    return dg.AssetCheckResult(
        asset_key=key,
        check_name=_CHECK,
        passed=not lateness.is_late,
        severity=dg.AssetCheckSeverity.WARN,
        description=str(lateness),
        metadata={"hours_since_load": round((datetime.now(UTC) - last).total_seconds() / 3600, 1)} if last else {},
    )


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
