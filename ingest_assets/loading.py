"""A dataset's tables as one multi-asset, so that whichever are selected are one load."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import dagster as dg

from ingest_assets.config import LoadConfig
from ingest_assets.internals import tag_run
from ingest_assets.names import (
    DATASET_TAG,
    SESSION_TAG,
    accept_job_name,
    ascii_name,
    asset_tables,
    files_key,
    op_name,
    output_name,
    table_key,
)
from ingest_assets.reporting import Reporter, leave_unchanged
from ingest_assets.runs import heartbeat
from ingest_assets.scope import Scope
from ingest_assets.specs import check_specs, history_spec, table_spec
from lakegate.automation.alerts import alert_of_failure, alert_of_report
from lakegate.automation.arrivals import Watcher, complete_files
from lakegate.automation.holding_back import Loader, Outcome
from lakegate.automation.refusals import LOOSE, Refusal, Refusals
from lakegate.automation.sessions.running import run_session
from lakegate.automation.wording import config_to_paste, errors_of
from lakegate.contracts.files import Dataset
from lakegate.errors import LakegateError
from lakegate.lake.failures import explained
from lakegate.lake.secrets import redact
from lakegate.lake.workspace import Workspace
from lakegate.load.report import LoadReport
from lakegate.load.request import LoadRequest, Observer, Stage
from resources.lake import LakeResource


def load_op(dataset: Dataset, days: dg.DailyPartitionsDefinition | None) -> dg.OpDefinition:
    """The load with no assets or partitions to select, for which the run config says everything."""

    @dg.op(name=f"load_{ascii_name(dataset.name)}__by_config", out=dg.Out(dg.Nothing, is_required=False))
    def load(context: dg.OpExecutionContext, config: LoadConfig, lake: LakeResource) -> Any:
        yield from _load(context, dataset, days, config, lake.workspace())

    return load


def table_assets(dataset: Dataset, days: dg.DailyPartitionsDefinition | None) -> dg.AssetsDefinition:
    tables, made_by = dataset.contract.tables, asset_tables(dataset)
    specs = {
        name: table_spec(dataset, name, days) if name == table else history_spec(dataset, table)
        for name, table in made_by.items()
    }

    @dg.multi_asset(
        name=op_name(dataset),
        description=f"Loads the selected tables of {dataset.namespace} together.",
        outs={
            output_name(name): dg.AssetOut.from_spec(spec, dg.Nothing, is_required=False)
            for name, spec in specs.items()
        },
        internal_asset_deps={
            output_name(name): {files_key(dataset) if name == table else table_key(dataset, table)}
            for name, table in made_by.items()
        },
        deps=[files_key(dataset)],
        check_specs=[spec for name in tables for spec in check_specs(dataset, name, days)],
        can_subset=True,
        backfill_policy=dg.BackfillPolicy.single_run(),
    )
    def load(context: dg.AssetExecutionContext, config: LoadConfig, lake: LakeResource) -> Any:
        yield from _load(context.op_execution_context, dataset, days, config, lake.workspace())

    return load


def _load(
    context: dg.OpExecutionContext,
    dataset: Dataset,
    days: dg.DailyPartitionsDefinition | None,
    config: LoadConfig,
    workspace: Workspace,
) -> Iterator[Any]:
    session = {SESSION_TAG: config.session} if config.session else {}
    tag_run(context.instance, context.run_id, {DATASET_TAG: dataset.name, **session})
    scope, started_at, waiting = Scope.of(context, dataset, days), datetime.now(UTC), []
    with heartbeat(context.instance, context.run_id), scope.turn(context, dataset) as repeats:
        try:
            with explained():
                only_checks = bool(scope.planned) and not context.selected_asset_keys
                request = scope.request(dataset, config, only_checks)
                request = replace(request, automatic=True, reload=None) if repeats else request
                loader = Loader(workspace, workspace.datasets.get(dataset.name), context.run_id)
                waiting = Refusals(workspace, dataset).waiting()
                outcome = _run(loader, request, config, waiting, _Logger(context))
        except LakegateError as error:
            outcome = Outcome(LoadReport.ending_now(started_at, [str(error)], dry_run=config.dry_run))
        except Exception as error:
            leave_unchanged(context, dataset, scope)
            alert_of_failure(workspace, dataset.name, [repr(error)], context.run_id, context.log)
            raise
        report = outcome.report
        errors = errors_of(report, outcome.refusals, op_name(dataset), accept_job_name(dataset))
        _log(context, report)
        alert_of_report(workspace, dataset.name, report, context.run_id, context.log)
        if errors and not report.dry_run and not repeats:
            alert_of_failure(workspace, dataset.name, errors, context.run_id, context.log)
        try:
            with explained():
                loaded = replace(dataset, contract=report.datasets[0].contract) if report.datasets else dataset
                yield from Reporter(context, workspace, loaded, scope, outcome, waiting).events()
        except LakegateError as error:  # the catalog or store, which may well be why the load failed
            leave_unchanged(context, dataset, scope)
            errors = errors or [f"Loaded, but not reported. {error}"]
    if errors:
        raise _failure(redact("\n\n".join(errors)))


def _run(
    loader: Loader, request: LoadRequest, config: LoadConfig, waiting: Sequence[Refusal], observer: Observer
) -> Outcome:
    workspace, dataset, watch = loader.workspace, loader.dataset, config.watch
    if config.session:
        return run_session(loader, config.session, request, observer)
    if watch == "schedule":
        return loader.load(complete_files(workspace, dataset, request), observer, {})
    # A policy that answers only staged deliveries is meant for those, and a load of the source would pass them over.
    answered = [refusal for refusal in waiting if watch == "none" and _answers(request, refusal)]
    if answered and all(refusal.origin == LOOSE for refusal in answered):
        watch = "staging"
    elif answered and all(refusal.origin for refusal in answered):
        staged = [refusal for refusal in answered if refusal.origin == answered[-1].origin]
        paste = config_to_paste(staged, op_name(dataset), accept_job_name(dataset))
        raise LakegateError(f"The delivery that waits for this policy is in the staging folder. {paste}")
    if watch == "none":
        return loader.load(request, observer, {})
    return Watcher(workspace, dataset, watch).load(loader, request, observer)


def _answers(request: LoadRequest, refusal: Refusal) -> bool:
    """Whether the request covers the refused date, and sets a policy that the refusal asked for."""
    day, dates = refusal.day, request.dates
    covered = not day or not dates or (dates[0] <= day <= dates[1] and day not in request.held_back)
    asked = any(gate.choice and getattr(request.policies, gate.choice.policy) for gate in refusal.failed)
    return covered and asked and (not request.only or refusal.table in request.only)


def _failure(message: str) -> Exception:
    """The UI shows no stack trace for this error, as long as its cause has none. Nor does Dagster retry the step."""
    failure = dg.Failure(message, allow_retries=False)
    error = dg.DagsterUserCodeExecutionError(  # type: ignore[no-untyped-call]
        message, user_exception=failure, original_exc_info=(dg.Failure, failure, None)
    )
    error.__cause__ = LakegateError("The load did not go through in full.")
    return error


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
