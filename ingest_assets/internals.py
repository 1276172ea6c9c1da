"""Everything that lakegate needs of Dagster and that Dagster does not mark as public.

tests/ingest_assets/test_internals.py tries each on the installed release, and pyproject.toml bounds that release.
"""

import dagster as dg
from dagster._core.definitions.asset_checks.asset_check_evaluation import AssetCheckEvaluationTargetMaterializationData
from dagster._core.definitions.source_asset import SYSTEM_METADATA_KEY_SOURCE_ASSET_OBSERVATION

HIDDEN_TAG_PREFIX = ".dagster/"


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
