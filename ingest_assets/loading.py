"""A dataset's tables as one multi-asset, so that whichever are selected are one load."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from typing import Any

import dagster as dg

from ingest_assets.config import LoadConfig
from ingest_assets.internals import tag_run
from ingest_assets.names import DATASET_TAG, SESSION_TAG, files_key, op_name, output_name, table_key
from ingest_assets.reporting import report_events
from ingest_assets.runs import heartbeat
from ingest_assets.specs import check_specs, table_spec
from lakegate.automation.alerts import alert_of_failure, alert_of_report
from lakegate.automation.arrivals import Watcher, load_complete_files
from lakegate.automation.sessions.running import run_session
from lakegate.contracts.files import Dataset
from lakegate.errors import LakegateError
from lakegate.lake.failures import explained
from lakegate.lake.secrets import redact
from lakegate.lake.workspace import Workspace
from lakegate.load.report import LoadReport
from lakegate.load.request import LoadRequest, Observer, Stage
from lakegate.load.run import run_load
from resources.lake import LakeResource


def load_definition(
    dataset: Dataset, days: dg.DailyPartitionsDefinition | None
) -> dg.AssetsDefinition | dg.OpDefinition:
    """A plain op for a contract without tables, which has no assets until a load has drafted them."""

    def load(context, config: LoadConfig, lake: LakeResource) -> Any:  # type: ignore[no-untyped-def]
        yield from _load(context.op_execution_context, dataset, config, lake.workspace())

    if not (tables := dataset.contract.tables):
        description = f"Loads {dataset.namespace} and drafts its tables."
        return dg.op(name=op_name(dataset), description=description, out=dg.Out(dg.Nothing, is_required=False))(load)
    return dg.multi_asset(
        name=op_name(dataset),
        description=f"Loads the selected tables of {dataset.namespace} together.",
        outs={
            output_name(name): dg.AssetOut.from_spec(table_spec(dataset, name, days), dg.Nothing, is_required=False)
            for name in tables
        },
        deps=[files_key(dataset)],
        check_specs=[spec for name in tables for spec in check_specs(dataset, name, days)],
        can_subset=True,
        backfill_policy=dg.BackfillPolicy.single_run(),
    )(load)


def _load(context: dg.OpExecutionContext, dataset: Dataset, config: LoadConfig, workspace: Workspace) -> Iterator[Any]:
    session = {SESSION_TAG: config.session} if config.session else {}
    tag_run(context.instance, context.run_id, {DATASET_TAG: dataset.name, **session})
    with heartbeat(context.instance, context.run_id):
        days, started_at = _days(context), datetime.now(UTC)
        try:
            with explained():
                report = _run(context, workspace, _request(context, dataset, config, days), config)
        except LakegateError as error:
            report = LoadReport.ending_now(started_at, [str(error)], dry_run=config.dry_run)
        except Exception as error:
            alert_of_failure(workspace, dataset.name, [repr(error)], context.run_id, context.log)
            raise
        _log(context, report)
        alert_of_report(workspace, dataset.name, report, context.run_id, context.log)
        try:
            with explained():
                yield from report_events(context, workspace, dataset, report, days)
        except LakegateError as error:  # the catalog or store, which may well be why the load failed
            report = replace(report, success=False, errors=report.errors or [f"Loaded, but not reported. {error}"])
    if not report.success:
        raise dg.Failure("\n".join(report.errors), allow_retries=False)


def _days(context: dg.OpExecutionContext) -> list[date]:
    """Counted here: this process defines the partitions anew, and the first file may have gone since the launch."""
    partitioned = context.has_partition_key or context.has_partition_key_range
    if not partitioned or not context.has_assets_def or context.assets_def.partitions_def is None:
        return []
    first, last = map(date.fromisoformat, context.partition_key_range)
    return [first + timedelta(days) for days in range((last - first).days + 1)]


def _request(context: dg.OpExecutionContext, dataset: Dataset, config: LoadConfig, days: Sequence[date]) -> LoadRequest:
    tables = dataset.contract.tables
    keys = context.selected_asset_keys or {check.asset_key for check in context.selected_asset_check_keys}
    only = tuple(name for name in tables if table_key(dataset, name) in keys)
    only_checks = bool(keys) and not context.selected_asset_keys
    return LoadRequest(
        dataset=dataset.name,
        only=only,
        dates=(days[0], days[-1]) if days else None,
        undated=tuple(name for name in only if not tables[name].dated_by_path),
        policies=config.policies,
        reload=config.reload,
        skip=tuple(config.skip),
        dry_run=config.dry_run or only_checks,
        unattended=True,
    )


def _run(context: dg.OpExecutionContext, workspace: Workspace, request: LoadRequest, config: LoadConfig) -> LoadReport:
    observer = _Logger(context)
    if config.session:
        return run_session(workspace, config.session, request, observer, context.run_id)
    if config.watch == "schedule":
        return load_complete_files(workspace, request, observer)
    if config.watch != "none":
        return Watcher(workspace, workspace.datasets.get(request.dataset or ""), config.watch).load(request, observer)
    return run_load(workspace, request, observer)


class _Logger(Observer):
    def __init__(self, context: dg.OpExecutionContext) -> None:
        self._log = context.log

    def stage(self, stage: Stage, table: str | None = None) -> None:
        self._log.debug(f"Stage: {stage} {table or ''}".strip())


def _log(context: dg.OpExecutionContext, report: LoadReport) -> None:
    for table in report.tables:
        counts = f"{table.rows_read:,} rows read, {table.rows_written:,} written, {table.rows_rejected:,} rejected"
        context.log.info(f"{table.identifier}: {table.status}; {counts}, {table.rows_duplicate:,} duplicate.")
    for warning in (*report.warnings, *(warning for table in report.tables for warning in table.warnings)):
        context.log.warning(redact(warning))
