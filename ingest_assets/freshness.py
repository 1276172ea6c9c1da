"""A check that a scheduled dataset still gets data. A run that finds nothing new does not make a table fresh."""

from collections.abc import Iterator
from datetime import UTC, datetime

import dagster as dg

from ingest_assets.names import ascii_name, table_key
from ingest_assets.schedules import cron_of
from lakegate.automation.table_state import TableState
from lakegate.contracts.files import Dataset
from lakegate.lake.failures import explained
from resources.lake import LakeResource

CHECK = "freshness"
_LONG_AGO = datetime(2000, 1, 1, tzinfo=UTC)


def freshness_definitions(dataset: Dataset) -> dg.Definitions:
    cron, name = cron_of(dataset.contract), ascii_name(dataset.name)
    # A gate of the contract's own may have taken the name.
    tables = {
        table_key(dataset, title): title
        for title, table in dataset.contract.tables.items()
        if all(gate.title != CHECK for gate in table.gates)
    }
    if not cron or not tables:
        return dg.Definitions()
    description = "New files were loaded by one of the last two scheduled loads, or since."

    @dg.multi_asset_check(
        name=f"check_freshness_{name}",
        specs=[dg.AssetCheckSpec(CHECK, asset=key, description=description) for key in tables],
        can_subset=True,
    )
    def checks(context: dg.AssetCheckExecutionContext, lake: LakeResource) -> Iterator[dg.AssetCheckResult]:
        workspace, due = lake.workspace(), deadline(cron, datetime.now(UTC))
        for key in sorted(check.asset_key for check in context.selected_asset_check_keys):
            with explained():
                result = _freshness(key, TableState.of(workspace, dataset.identifier(tables[key])), due)
            yield result

    job = dg.define_asset_job(
        f"{name}_freshness", dg.AssetSelection.checks(checks), executor_def=dg.in_process_executor
    )
    hourly = dg.ScheduleDefinition(job=job, cron_schedule="30 * * * *", default_status=dg.DefaultScheduleStatus.RUNNING)
    return dg.Definitions(asset_checks=[checks], schedules=[hourly])


def deadline(cron: str, now: datetime) -> datetime:
    """The last scheduled time but one, so that the load which is due just now has time to run."""
    periods = dg.TimeWindowPartitionsDefinition(start=_LONG_AGO, cron_schedule=cron, fmt="%Y-%m-%dT%H:%M")
    with dg.partition_loading_context(effective_dt=now):
        last = periods.get_last_partition_window()
    return last.start if last else _LONG_AGO


def _freshness(key: dg.AssetKey, state: TableState, due: datetime) -> dg.AssetCheckResult:
    loads = (commit for _, commit in state.ledger.history() if commit.kind == "load" and commit.files)
    last = next((datetime.fromisoformat(commit.at) for commit in loads if not commit.reloaded), None)
    latest = f"Its last new files came at {last:%Y-%m-%d %H:%M} UTC" if last else "It has never been loaded"
    return dg.AssetCheckResult(
        asset_key=key,
        check_name=CHECK,
        passed=last is not None and last >= due,
        severity=dg.AssetCheckSeverity.WARN,
        description=f"{latest}; some were due since {due:%Y-%m-%d %H:%M} UTC.",
        metadata={"hours_since_load": round((datetime.now(UTC) - last).total_seconds() / 3600, 1)} if last else {},
    )
