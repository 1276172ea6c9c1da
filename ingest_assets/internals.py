"""Everything that lakegate needs of Dagster and that Dagster does not mark as public.

tests/ingest_assets/test_internals.py tries each on the installed release, and pyproject.toml bounds that release.
"""

import threading
from collections.abc import Sequence
from typing import NamedTuple

import dagster as dg
from dagster._core.definitions.source_asset import SYSTEM_METADATA_KEY_SOURCE_ASSET_OBSERVATION
from dagster._core.events import AssetMaterializationPlannedData

HIDDEN_TAG_PREFIX = ".dagster/"
NO_RUN = ""
"""The id under which Dagster itself stores runless events."""
_CHECK_RECORDS = 20
_TAGGING = threading.Lock()


def tag_run(instance: dg.DagsterInstance, run_id: str, tags: dict[str, str]) -> None:
    with _TAGGING:  # Dagster reads the run and writes it back, so two threads would lose each other's tags
        instance.add_run_tags(run_id, tags)


def fail_run(instance: dg.DagsterInstance, run: dg.DagsterRun, reason: str) -> None:
    instance.report_run_failed(run, reason)


def bare_output(name: str) -> dg.Output[None]:
    """Lets a run's later steps go on. A public result would also materialize each of the run's dates, new or not."""
    return dg.Output(None, name, {SYSTEM_METADATA_KEY_SOURCE_ASSET_OBSERVATION: True})


def plan_materialization(instance: dg.DagsterInstance, key: dg.AssetKey, partition: str | None, run_id: str) -> None:
    """Dagster shows a partition as failed if the last run that planned it has failed, and nothing came since.

    So planning it for a failed run makes it red, and planning it for `NO_RUN` keeps a failing run from doing so.
    """
    planned = AssetMaterializationPlannedData(key, partition)
    instance.report_dagster_event(
        dg.DagsterEvent("ASSET_MATERIALIZATION_PLANNED", "", event_specific_data=planned), run_id, "DEBUG"
    )


def recount_partitions(instance: dg.DagsterInstance, key: dg.AssetKey) -> None:
    """Dagster's cache keeps a partition red until it is materialized. This drops that cache, and no event."""
    instance.wipe_asset_cached_status([key])


def last_planned(instance: dg.DagsterInstance, key: dg.AssetKey) -> dg.DagsterRun | None:
    """For an asset without partitions: the last run that planned it, unless it has been materialized since."""
    planned, latest = instance.get_latest_planned_materialization_info(key), instance.fetch_materializations(key, 1)
    if planned and all(record.storage_id < planned.storage_id for record in latest.records):
        return instance.get_run_by_id(planned.run_id)
    return None


class CheckRecord(NamedTuple):
    run_id: str
    timestamp: float
    evaluation: dg.AssetCheckEvaluation | None
    """None where a run planned the check, and gave no result."""


def check_records(instance: dg.DagsterInstance, key: dg.AssetCheckKey) -> list[CheckRecord]:
    """Newest first. The public call gives only the newest, which during a run is that run's own plan."""
    records = instance.event_log_storage.get_asset_check_execution_history(key, _CHECK_RECORDS)
    return [
        CheckRecord(one.run_id, one.create_timestamp, None if one.status.name == "PLANNED" else one.evaluation)
        for one in records
    ]


def last_check_ids(instance: dg.DagsterInstance, keys: Sequence[dg.AssetCheckKey]) -> list[int]:
    """In one query, where the public call needs one for each check."""
    latest = instance.event_log_storage.get_latest_asset_check_execution_by_key(keys) if keys else {}
    return sorted(record.id for record in latest.values())


def backfill_targets(context: dg.OpExecutionContext, backfill_id: str | None) -> list[tuple[dg.AssetKey, str | None]]:
    """Each asset and partition that a backfill was launched for. Empty once it has ended."""
    backfill = context.instance.get_backfill(backfill_id) if backfill_id else None
    if not backfill or not backfill.is_asset_backfill or backfill.status.name != "REQUESTED":
        return []
    targets = backfill.get_asset_backfill_data(context.repository_def.asset_graph).target_subset
    return [(target.asset_key, target.partition_key) for target in targets.iterate_asset_partitions()]
