"""The sensor that shows what no run has reported: the shell's loads and rollbacks, and what a killed run left out."""

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

import dagster as dg

from ingest_assets.broken import show_mistake
from ingest_assets.checks import TableChecks, checks_of_silence
from ingest_assets.events import waiting_files
from ingest_assets.internals import last_check_ids
from ingest_assets.names import DATASET_TAG, DatasetAssets, digest
from ingest_assets.notices import give_notice, withdrawal
from ingest_assets.runs import fail_dead_runs, is_running
from ingest_assets.table_view import TableView
from lakegate.errors import BrokenContract, LakegateError
from lakegate.lake.failures import explained
from lakegate.lake.secrets import redact
from lakegate.lake.workspace import Workspace
from lakegate.load.links import review_link
from lakegate.load.waiting import Refusals
from resources.lake import LakeResource

_TICK_SECONDS = 20  # Dagster ends a tick after 60; the next tick reports what is left
_MOST_ROWS_CHECKED = 20_000_000  # in one tick


def outside_loads(datasets: Sequence[DatasetAssets], mistakes: Mapping[str, str]) -> dg.SensorDefinition:
    """`mistakes` are those of the datasets that the definitions have left out."""

    @dg.sensor(name="outside_loads", minimum_interval_seconds=15, default_status=dg.DefaultSensorStatus.RUNNING)
    def sensor(context: dg.SensorEvaluationContext, lake: LakeResource) -> dg.SkipReason:
        """Compares what Dagster shows with the lake, and reports what differs."""
        comparison, stop_at = _Comparison(context, lake.workspace()), time.monotonic() + _TICK_SECONDS
        for name, mistake in mistakes.items():
            comparison.contract(name, mistake, is_defined=False)
        for assets in datasets:
            try:
                with explained():
                    if any(time.monotonic() > stop_at for _ in comparison.dataset(assets)):
                        return dg.SkipReason("The next tick reports the rest.")
            except BrokenContract as error:
                comparison.contract(assets.dataset.name, redact(str(error)))
            except LakegateError as error:
                context.log.info(f"{assets.dataset.name} is passed over. {redact(str(error))}")
        return dg.SkipReason("Dagster shows what the tables hold.")

    return sensor


class _Comparison:
    """The cursor has a digest of both sides for each subject, so that one is compared only when either has changed."""

    def __init__(self, context: dg.SensorEvaluationContext, workspace: Workspace) -> None:
        self._context, self.instance, self.workspace = context, context.instance, workspace
        self._compared: dict[str, str] = json.loads(context.cursor or "{}")

    def contract(self, name: str, mistake: str | None, is_defined: bool = True) -> None:
        if self._differs(subject := f"{name} contract", sides := [mistake, is_defined] if mistake else []):
            show_mistake(self.instance, self.workspace, name, mistake)
            self._note(subject, sides)

    def dataset(self, defined: DatasetAssets) -> Iterator[None]:
        """Pauses after each thing that it has reported."""
        dataset = self.workspace.datasets.get(defined.dataset.name)
        self.contract(dataset.name, None)
        assets, files = DatasetAssets(dataset, defined.days), Refusals(self.workspace, dataset).waiting()
        if self._differs(dataset.name, listed := [(one.id, one.reason) for one in files]):
            self.instance.report_runless_asset_event(
                waiting_files(assets.files_key, files, review_link(self.workspace))
            )
            self._note(dataset.name, listed)
        fail_dead_runs(self.instance, tags := {DATASET_TAG: dataset.name})
        for table in assets.tables:
            checks = TableChecks(view := TableView(self.instance, self.workspace, assets, table, files))
            results = last_check_ids(self.instance, [dg.AssetCheckKey(view.key, name) for name in checks.names])
            waiting = [one.at for one in view.waiting.values()]
            sides = view.state.ledger.path, waiting, view.statuses, results, dataset.text
            if not self._differs(view.state.identifier, sides):
                continue
            # A run reports its own load, and may have ended since the refusals were read.
            if is_running(self.instance, tags) or files != Refusals(self.workspace, dataset).waiting():
                return
            yield from self._table(view, checks)
            self._note(view.state.identifier, sides)
            yield

    def _table(self, view: TableView, checks: TableChecks) -> Iterator[None]:
        report = self.instance.report_runless_asset_event
        for event in chain(view.emptied_dates(), view.materializations(view.stale(), {})):
            report(event)
            yield
        identifier = view.state.identifier
        runs = {why: give_notice(self.instance, withdrawal(identifier, why)) for why in set(view.withdrawn.values())}
        red = {day: runs[why] for day, why in view.withdrawn.items()}
        view.paint(red | {day: refusal.run_id for day, refusal in view.refused.items()})
        if names := checks.not_shown():
            due = [name for name in checks_of_silence(view.assets, view.name) if name in names]
            due += checks.outdated_failures(names) if view.state.rows <= _MOST_ROWS_CHECKED else []
            for result in checks.results(names, {}, checks.on_held_rows(due)):
                report(result)

    def _differs(self, subject: str, sides: object) -> bool:
        return digest(sides) != self._compared.get(subject, digest([]))

    def _note(self, subject: str, sides: object) -> None:
        self._compared[subject] = digest(sides)
        self._context.update_cursor(json.dumps(self._compared))
