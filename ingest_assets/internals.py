"""Everything that lakegate needs of Dagster and that Dagster does not mark as public.

tests/ingest_assets/test_internals.py tries each on the installed release, and pyproject.toml bounds that release.
"""

import dagster as dg
from dagster._core.definitions.asset_checks.asset_check_evaluation import (
    AssetCheckEvaluationTargetMaterializationData,
)
from dagster._core.definitions.source_asset import SYSTEM_METADATA_KEY_SOURCE_ASSET_OBSERVATION
from dagster._core.events import AssetMaterializationPlannedData

HIDDEN_TAG_PREFIX = ".dagster/"
NO_RUN = ""


def tag_run(instance: dg.DagsterInstance, run_id: str, tags: dict[str, str]) -> None:
    instance.add_run_tags(run_id, tags)


def fail_run(instance: dg.DagsterInstance, run: dg.DagsterRun, reason: str) -> None:
    instance.report_run_failed(run, reason)


def bare_output(name: str) -> dg.Output[None]:
    """Lets a run's later steps go on. An ordinary output would also materialize every date of the run, held or not."""
    return dg.Output(None, name, {SYSTEM_METADATA_KEY_SOURCE_ASSET_OBSERVATION: True})


def check_target(record: dg.EventLogRecord) -> AssetCheckEvaluationTargetMaterializationData:
    """The UI shows a date's check result only if it names that date's latest materialization."""
    return AssetCheckEvaluationTargetMaterializationData(
        storage_id=record.storage_id, run_id=record.event_log_entry.run_id, timestamp=record.event_log_entry.timestamp
    )


def plan_materialization(instance: dg.DagsterInstance, key: dg.AssetKey, partition: str | None, run_id: str) -> None:
    """Dagster shows a partition as failed if the last run that planned it has failed, and nothing came since.

    So planning it for a failed run makes it red, and planning it for `NO_RUN` keeps a failing run from doing so.
    """
    _report(instance, run_id, "ASSET_MATERIALIZATION_PLANNED", AssetMaterializationPlannedData(key, partition))


def report_check(instance: dg.DagsterInstance, evaluation: dg.AssetCheckEvaluation, run_id: str) -> None:
    """Dagster keeps one result for each check, partition and run id, and `report_runless_asset_event` has one id.

    A date's second result from outside a run therefore needs an id of its own, which no run need have.
    """
    _report(instance, run_id, "ASSET_CHECK_EVALUATION", evaluation)


def _report(instance: dg.DagsterInstance, run_id: str, kind: str, data: object) -> None:
    event = dg.DagsterEvent(kind, "", event_specific_data=data)  # type: ignore[arg-type]
    instance.report_dagster_event(event, run_id, "DEBUG")


def last_planned(instance: dg.DagsterInstance, key: dg.AssetKey) -> dg.DagsterRun | None:
    """For an asset without partitions: the last run that planned it, unless it has been materialized since."""
    planned, latest = instance.get_latest_planned_materialization_info(key), instance.fetch_materializations(key, 1)
    if planned and all(record.storage_id < planned.storage_id for record in latest.records):
        return instance.get_run_by_id(planned.run_id)
    return None


def backfill_targets(context: dg.OpExecutionContext, backfill_id: str | None) -> list[tuple[dg.AssetKey, str | None]]:
    """Each asset and partition that a backfill was launched for. Empty once it has ended."""
    backfill = context.instance.get_backfill(backfill_id) if backfill_id else None
    if not backfill or not backfill.is_asset_backfill or backfill.status.name != "REQUESTED":
        return []
    targets = backfill.get_asset_backfill_data(context.repository_def.asset_graph).target_subset
    return [(target.asset_key, target.partition_key) for target in targets.iterate_asset_partitions()]
