"""A dataset's tables as one multi-asset, so that whichever are selected are one load."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from typing import Any

import dagster as dg

from ingest_assets.config import LoadConfig
from ingest_assets.event_log import connections_kept
from ingest_assets.names import DATASET_TAG, ascii_name, files_key, load_tag, op_name, table_key
from ingest_assets.reporting import Event, Reporter
from ingest_assets.runs import heartbeat
from ingest_assets.specs import check_specs, table_spec
from lakegate.automation.alerts import alert_for, failure_alert, send_alert
from lakegate.automation.arrivals import Watcher, load_complete_files
from lakegate.automation.sessions.running import run_session
from lakegate.contracts.files import Dataset
from lakegate.errors import LakegateError
from lakegate.lake.failures import explained
from lakegate.lake.secrets import redact
from lakegate.lake.workspace import Workspace
from lakegate.load.report import LoadReport
from lakegate.load.request import LoadRequest, Observer, Stage
from resources.lake import LakeResource
from resources.lake_duckdb import LakeDuckDBResource


def table_assets(dataset: Dataset, days: dg.DailyPartitionsDefinition | None) -> dg.AssetsDefinition:
    tables = dataset.contract.tables

    @dg.multi_asset(
        name=op_name(dataset),
        description=f"Loads the selected tables of {dataset.namespace}. None commits unless all pass their gates.",
        # Named here, since Dagster would give a table orders_nulls the same output as the check nulls of orders.
        outs={f"table__{ascii_name(name)}": _output(table_spec(dataset, name, days)) for name in tables},
        deps=[files_key(dataset)],
        check_specs=[spec for name in tables for spec in check_specs(dataset, name, days)],
        can_subset=True,
        backfill_policy=dg.BackfillPolicy.single_run(),
    )
    def load(
        context: dg.AssetExecutionContext, config: LoadConfig, lake: LakeResource, lake_duckdb: LakeDuckDBResource
    ) -> Any:
        yield from _load(context.op_execution_context, dataset, config, lake.workspace(), lake_duckdb)

    return load


def _output(spec: dg.AssetSpec) -> dg.AssetOut:
    return dg.AssetOut.from_spec(spec, dagster_type=dg.Nothing, is_required=False)


def first_load_op(dataset: Dataset) -> dg.OpDefinition:
    """A contract without tables has no assets until a load has drafted them."""

    @dg.op(
        name=op_name(dataset),
        out=dg.Out(dg.Nothing, is_required=False),
        description=f"Loads {dataset.namespace} and drafts its tables.",
    )
    def load(
        context: dg.OpExecutionContext, config: LoadConfig, lake: LakeResource, lake_duckdb: LakeDuckDBResource
    ) -> Any:
        yield from _load(context, dataset, config, lake.workspace(), lake_duckdb)

    return load


def _load(
    context: dg.OpExecutionContext,
    dataset: Dataset,
    config: LoadConfig,
    workspace: Workspace,
    duckdb: LakeDuckDBResource,
) -> Iterator[Event]:
    context.instance.add_run_tags(context.run_id, {DATASET_TAG: dataset.name})
    with heartbeat(context.instance, context.run_id), connections_kept(context.instance, context.run_id):
        days, started_at = _days(context), datetime.now(UTC)
        try:
            with explained():
                report = _run(context, workspace, _request(context, dataset, config, days), config)
        except LakegateError as error:
            report = LoadReport.ending_now(started_at, [str(error)], dry_run=config.dry_run)
        except Exception as error:
            _alert(context, workspace, failure_alert(dataset.name, [repr(error)]))
            raise
        _log(context, report)
        _alert(context, workspace, alert_for(dataset.name, report))
        try:
            loaded = [table.identifier for table in report.tables if report.success or table.status == "loaded"]
            with explained(), duckdb.get_connection(" ".join(loaded)) as connection:
                yield from Reporter(context, workspace, dataset, report, connection, days).events()
            if report.datasets:
                context.instance.add_run_tags(context.run_id, {load_tag(dataset): report.datasets[0].load_id})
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
    from lakegate.load.run import run_load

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


def _alert(context: dg.OpExecutionContext, workspace: Workspace, alert: dict[str, Any] | None) -> None:
    try:
        if alert:
            send_alert(workspace, alert | {"run_id": context.run_id})
    except LakegateError as error:
        context.log.warning(str(error))
