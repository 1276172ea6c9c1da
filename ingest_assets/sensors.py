"""The sensors that start loads of new files."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import dagster as dg

from ingest_assets.names import DATASET_TAG, RANGE_TAGS, SESSION_TAG, DatasetAssets
from ingest_assets.runs import fail_dead_runs, is_running
from lakegate.automation.arrivals import NothingThere, Place, Watcher
from lakegate.automation.forecast import forecast
from lakegate.automation.refused_dates import LOOSE
from lakegate.automation.sessions.statuses import Sessions
from lakegate.contracts.files import Dataset
from lakegate.gates.results import listed
from lakegate.lake.failures import explained
from lakegate.lake.secrets import redact
from lakegate.lake.workspace import Workspace
from lakegate.load.alerts import Webhook, alerting_of_contracts
from lakegate.load.report import Plan
from lakegate.load.request import LoadRequest
from resources.lake import LakeResource

_ATTEMPTS = 3
_SILENCE_SECONDS = 600
_PLACES = {"staging": (5, "sessions and loose files in its staging folder"), "source": (10, "new files in its source")}


def file_sensor(assets: DatasetAssets, place: Place) -> dg.SensorDefinition:
    seconds, what = _PLACES[place]
    dataset, name = assets.dataset, f"{assets.name}_{place}"
    tags = {DATASET_TAG: dataset.name, "dagster/sensor_name": name}

    @dg.sensor(
        name=name,
        description=f"Loads {dataset.namespace} from {what}.",
        job_name=assets.job,
        minimum_interval_seconds=seconds,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def sensor(context: dg.SensorEvaluationContext, lake: LakeResource) -> dg.RunRequest | dg.SkipReason:
        fail_dead_runs(context.instance, tags)
        if is_running(context.instance, tags):
            return dg.SkipReason("Its last load is still running.")
        try:
            with explained(), alerting_of_contracts(workspace := lake.workspace()):
                tick = _Tick(context, workspace, workspace.datasets.get(dataset.name), assets, tags)
                return tick.staging() if place == "staging" else tick.files(place)
        except NothingThere as error:
            return dg.SkipReason(redact(str(error)))

    return sensor


@dataclass(frozen=True)
class _Tick:
    context: dg.SensorEvaluationContext
    workspace: Workspace
    dataset: Dataset
    assets: DatasetAssets
    """The dataset as it was when the definitions were loaded."""
    tags: dict[str, str]

    def files(self, place: Place, errored: Sequence[str] = ()) -> dg.RunRequest | dg.SkipReason:
        watcher = Watcher(self.workspace, self.dataset, place)
        if (state := watcher.state()).ordered and (reason := self._reason_to_give_up(state.attempts)):
            watcher.refuse(state.ordered, dict.fromkeys(state.ordered, reason))
        due, plan = watcher.look()
        if due:
            return self._request(plan, watch=place)
        own = [one for one in watcher.refusals.waiting() if one.origin == (LOOSE if place == "staging" else {})]
        unlisted = watcher.state().refused.keys() - {one.location for one in own}
        files = [*(f"{one.file} ({one.id})" for one in own), *sorted(unlisted)]
        waiting = [*(f"the session {name}" for name in errored), *files]
        reason = f"Refused and waiting: {', '.join(listed(waiting))}." if waiting else "Nothing new."
        return dg.SkipReason(redact(reason))

    def staging(self) -> dg.RunRequest | dg.SkipReason:
        """Sessions go before loose files."""
        workspace, dataset, sessions = self.workspace, self.dataset, Sessions(self.workspace, self.dataset.name)
        sessions.staging.create()
        errored = sessions.errored()
        self._notice_silence()
        sessions.start_marked()
        for session in sessions.open():
            if is_running(self.context.instance, {DATASET_TAG: dataset.name, SESSION_TAG: session.name}):
                break  # launched by hand
            if session.attempts and (reason := self._reason_to_give_up(session.attempts)):
                sessions.fail(session, reason)
                continue
            if not session.kept and (busy := sessions.staging.unsettled(session.name)):  # later ones keep their order
                reason = f"The session {session.name} waits for {', '.join(listed(busy, 5))} to be complete."
                loose = self.files("staging", errored)
                return loose if isinstance(loose, dg.RunRequest) else dg.SkipReason(redact(reason))
            sessions.save(session, attempts=session.attempts + 1)
            request = LoadRequest(sessions.staging.session(session.name), dataset.name).but(
                session=True, unattended=True
            )
            plan = None if session.attempts else forecast(workspace, dataset, request)
            return self._request(plan, session=session.name)
        return self.files("staging", errored)

    def _notice_silence(self) -> None:
        """A feed that is loaded on arrival has no load to find out that it has gone silent."""
        if self.workspace.settings.webhook and time.time() - float(self.context.cursor or 0) > _SILENCE_SECONDS:
            from lakegate.proof.check import silence_of

            self.context.update_cursor(str(time.time()))
            webhook = Webhook(self.workspace, self.dataset.name, None, self.context.log)
            webhook.tell_of_silence(self.dataset, silence_of(self.workspace, self.dataset))

    def _request(self, plan: Plan | None, **config: str) -> dg.RunRequest:
        """The plan only shapes what the UI shows of the run; `config` decides what it loads."""
        tables = [t for t in (plan.tables if plan else ()) if t.has_work and t.name in self.assets.contract.tables]
        dates = sorted({file.date for table in tables for file in table.files if file.date and file.read})
        names, tags = {table.name for table in tables}, dict(self.tags)
        if dates:  # a run's partitions are one unbroken range of known dates; any other run lists its dates in a tag
            if dates == [day for day in self.assets.dates if dates[0] <= day <= dates[-1]]:
                tags |= dict(zip(RANGE_TAGS, (str(dates[0]), str(dates[-1])), strict=True))
            else:
                tags["lakegate/dates"] = ", ".join(listed(list(map(str, dates)), 5))
        selection = [self.assets.key(name) for name, table in self.assets.tables.items() if table in names]
        return dg.RunRequest(asset_selection=selection or None, run_config=self.assets.run_config(**config), tags=tags)

    def _reason_to_give_up(self, attempts: int) -> str | None:
        """For work whose run ended without an answer."""
        records = self.context.instance.get_run_records(dg.RunsFilter(tags=self.tags), limit=1)
        run_id = records[0].dagster_run.run_id if records else ""
        if records and records[0].dagster_run.status == dg.DagsterRunStatus.CANCELED:
            return f"Its run {run_id} was cancelled."
        if attempts < _ATTEMPTS:
            return None
        reason = f"{attempts} runs ended without finishing the load. See their logs in Dagster."
        Webhook(self.workspace, self.dataset.name, run_id, self.context.log).tell_of_failure([reason])
        return reason
