"""A dataset's tables as one multi-asset, so that whichever are selected are one load."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import dagster as dg

from ingest_assets.checks import check_specs
from ingest_assets.internals import tag_run
from ingest_assets.names import DATASET_TAG, SESSION_TAG, DatasetAssets, output_name
from ingest_assets.reporting import Reporter, check_held_rows
from ingest_assets.runs import heartbeat, plain_failure
from ingest_assets.scope import LoadConfig, Scope
from ingest_assets.specs import table_spec
from lakegate.automation.arrivals import Watcher, complete_files
from lakegate.automation.decisions import accept, decline
from lakegate.automation.loader import Loader
from lakegate.automation.refused_dates import LOOSE, RefusedDate, by_runs
from lakegate.automation.sessions.running import SessionRun
from lakegate.automation.wording import as_run_config, config_to_paste, errors_of
from lakegate.errors import BrokenContract, LakegateError, UsageError
from lakegate.lake.failures import explained
from lakegate.lake.secrets import redact
from lakegate.lake.workspace import Workspace
from lakegate.load.alerts import Webhook, alerting_of_contracts
from lakegate.load.report import LoadReport
from lakegate.load.request import LoadRequest, Observer, Stage
from lakegate.load.waiting import Refusals
from resources.lake import LakeResource


def load_op(assets: DatasetAssets) -> dg.OpDefinition:
    """The load with no assets or partitions to select, for which the run config says everything."""

    @dg.op(name=f"{assets.step}__by_config", out=dg.Out(dg.Nothing, is_required=False))
    def load(context: dg.OpExecutionContext, config: LoadConfig, lake: LakeResource) -> Any:
        yield from _load(context, assets, config, lake.workspace())

    return load


def table_assets(assets: DatasetAssets) -> dg.AssetsDefinition:
    specs = {output_name(name): table_spec(assets, name) for name in assets.tables}

    @dg.multi_asset(
        name=assets.step,
        description=f"Loads the selected tables of {assets.dataset.namespace} together.",
        outs={output: dg.AssetOut.from_spec(spec, dg.Nothing, is_required=False) for output, spec in specs.items()},
        internal_asset_deps={output_name(name): {assets.upstream(name)} for name in assets.tables},
        deps=[assets.files_key],
        check_specs=[spec for name in assets.contract.tables for spec in check_specs(assets, name)],
        can_subset=True,
        backfill_policy=dg.BackfillPolicy.single_run(),
    )
    def load(context: dg.AssetExecutionContext, config: LoadConfig, lake: LakeResource) -> Any:
        yield from _load(context.op_execution_context, assets, config, lake.workspace())

    return load


def _load(
    context: dg.OpExecutionContext, assets: DatasetAssets, config: LoadConfig, workspace: Workspace
) -> Iterator[Any]:
    dataset = assets.dataset
    session = {SESSION_TAG: config.session} if config.session else {}
    tag_run(context.instance, context.run_id, {DATASET_TAG: dataset.name, **session})
    scope = Scope(context, assets)
    with heartbeat(context.instance, context.run_id):
        if not scope.only_checks:
            yield from _load_and_report(scope, config, workspace)
            return
        try:
            with explained():
                failures = yield from check_held_rows(scope, workspace)
        except LakegateError as error:
            failures = [str(error)]
        if failures:
            raise plain_failure(redact(as_run_config("\n\n".join(failures))))


def _load_and_report(scope: Scope, config: LoadConfig, workspace: Workspace) -> Iterator[Any]:
    context, assets, dataset = scope.context, scope.assets, scope.assets.dataset
    started_at, webhook = datetime.now(UTC), Webhook(workspace, dataset.name, context.run_id, context.log)
    is_told = repeats = scope.await_turn()
    try:
        with explained(), alerting_of_contracts(workspace):
            request = scope.request(config)
            request = request.but(automatic=True, reload=None) if repeats else request
            loader = Loader(workspace, workspace.datasets.get(dataset.name), context.run_id)
            report = _run(scope, loader, request, config)
    except LakegateError as error:
        report = LoadReport.ending_now(started_at, [str(error)], dry_run=config.dry_run)
        is_told = is_told or isinstance(error, BrokenContract)
    except Exception as error:
        scope.leave_unchanged()
        webhook.tell_of_failure([repr(error)])
        raise
    errors = errors_of(workspace, report, assets.step, assets.accept_job)
    _log(context, report, assets.doubt)
    if not is_told:
        with suppress(LakegateError), explained():
            webhook.tell_of_load(dataset, report)
    try:
        with explained():
            yield from Reporter(scope, workspace, report, bool(errors)).events()
    except LakegateError as error:  # the catalog or store, which may well be why the load failed
        scope.leave_unchanged()
        errors = errors or [f"Loaded, but not reported. {error}"]
    if errors:
        raise plain_failure(redact("\n\n".join(errors)))


def _run(scope: Scope, loader: Loader, request: LoadRequest, config: LoadConfig) -> LoadReport:
    watch, observer = config.watch, _Logger(scope.context)
    if config.accept or config.decline:
        return _decide(loader, config)
    if config.session:
        return SessionRun(loader, config.session, request, observer).run()
    if watch == "schedule":
        return loader.load(complete_files(loader.workspace, loader.dataset, request), observer, {}, "files")
    # A policy that answers only staged deliveries is meant for those, and a load of the source would pass them over.
    waiting = by_runs(Refusals(loader.workspace, loader.dataset).waiting()) if watch == "none" else []
    answered = [one for date in waiting if _answers(request, date) for one in date.refusals]
    if answered and all(refusal.origin == LOOSE for refusal in answered):
        watch = "staging"
    elif answered and all(refusal.origin for refusal in answered):
        staged = [refusal for refusal in answered if refusal.origin == answered[-1].origin]
        paste = config_to_paste(staged, scope.assets.step, scope.assets.accept_job)
        raise LakegateError(f"The delivery that waits for this policy is in the staging folder. {paste}")
    if watch == "none":
        return loader.load(request, observer, {}, "dates")
    return Watcher(loader.workspace, loader.dataset, watch).load(loader, request, observer)


def _decide(loader: Loader, config: LoadConfig) -> LoadReport:
    options = config.policies.model_dump() | {"note": config.note}
    if config.dry_run and config.decline:
        raise UsageError("decline has no dry run. Leave one of the two out.")
    decisions = [accept(loader.workspace, one, None, config.dry_run, None, **options) for one in config.accept]
    decisions += [decline(loader.workspace, one, config.note) for one in config.decline]
    return LoadReport.joined([report for one in decisions for report in (one.report, one.followers) if report])


def _answers(request: LoadRequest, refused: RefusedDate) -> bool:
    """Whether the request covers the refused date, and sets a policy that the refusal asked for."""
    day, dates = refused.day, request.bounds.dates
    covered = not day or not dates or (dates[0] <= day <= dates[1] and day not in request.bounds.other_dates)
    asked = any(gate.choice and getattr(request.policies, gate.choice.policy) for gate in refused.failed)
    return covered and asked and (not request.bounds.only or refused.table in request.bounds.only)


class _Logger(Observer):
    def __init__(self, context: dg.OpExecutionContext) -> None:
        self._log = context.log

    def stage(self, stage: Stage, table: str | None = None) -> None:
        self._log.debug(f"Stage: {stage} {table or ''}".strip())

    def waiting(self, message: str) -> None:
        self._log.warning(message)


def _log(context: dg.OpExecutionContext, report: LoadReport, doubt: str) -> None:
    for table in report.tables:
        counts = f"{table.rows_read:,} rows read, {table.rows_written:,} written, {table.rows_rejected:,} rejected"
        context.log.info(f"{table.identifier}: {table.status}; {counts}, {table.rows_duplicate:,} duplicate.")
    for warning in filter(None, (doubt, *report.warnings, *(one for table in report.tables for one in table.warnings))):
        context.log.warning(redact(warning))
