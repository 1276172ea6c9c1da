"""The sensors that start loads: on each dataset's staging folder, and on the source of an on-arrival one."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import dagster as dg

from ingest_assets.launching import Launcher
from ingest_assets.names import SESSION_TAG, ascii_name
from ingest_assets.runs import is_alive, unfinished_runs
from lakegate.automation.alerts import failure_alert, send_alert
from lakegate.automation.arrivals import NothingThere, Place, Watcher
from lakegate.automation.forecast import forecast, watchable_source
from lakegate.automation.sessions.folders import StagingFolder
from lakegate.automation.sessions.running import fail_session, session_files
from lakegate.automation.sessions.starting import start_marked
from lakegate.automation.sessions.statuses import Statuses
from lakegate.contracts.files import Dataset
from lakegate.errors import LakegateError
from lakegate.lake.failures import explained
from lakegate.lake.secrets import redact
from lakegate.lake.workspace import Workspace
from resources.lake import LakeResource

_WATCH_TAG = "lakegate/watch"
_ATTEMPTS = 3


def file_sensors(launcher: Launcher) -> list[dg.SensorDefinition]:
    sensors = [_sensor(launcher, "staging", 5, "sessions and loose files in its staging folder", _Tick.staging)]
    if launcher.dataset.contract.frequency == "on-arrival" and launcher.dataset.contract.source:
        sensors.append(_sensor(launcher, "source", 10, "new and changed files in its source", _Tick.source))
    return sensors


def _sensor(
    launcher: Launcher, place: Place, seconds: int, what: str, look: Callable[["_Tick"], dg.RunRequest | None]
) -> dg.SensorDefinition:
    name = launcher.dataset.name

    @dg.sensor(
        name=f"{ascii_name(name)}_{place}",
        description=f"Loads {launcher.dataset.namespace} from {what}.",
        job=launcher.job,
        minimum_interval_seconds=seconds,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def sensor(context: dg.SensorEvaluationContext, lake: LakeResource) -> dg.RunRequest | dg.SkipReason:
        try:
            with explained():
                workspace = lake.workspace()
                tick = _Tick(
                    context, launcher, workspace, workspace.datasets.get(name), {_WATCH_TAG: f"{name}/{place}"}
                )
                if tick.is_busy():
                    return dg.SkipReason("Its last load is still running.")
                return look(tick) or dg.SkipReason("Nothing new.")
        except NothingThere as error:
            return dg.SkipReason(redact(str(error)))

    return sensor


@dataclass(frozen=True)
class _Tick:
    context: dg.SensorEvaluationContext
    launcher: Launcher
    workspace: Workspace
    dataset: Dataset
    tags: dict[str, str]

    def is_busy(self) -> bool:
        """A sensor has one run at a time. One whose process has died is failed here, and its work starts again."""
        runs = unfinished_runs(self.context.instance, self.tags)
        for dead in (record.dagster_run for record in runs if not is_alive(record)):
            self.context.instance.report_run_failed(dead, "Its process has died. The sensor starts the load again.")
        return any(map(is_alive, runs))

    def source(self) -> dg.RunRequest | None:
        if not watchable_source(self.workspace, self.dataset):
            raise LakegateError(f"{self.dataset.shown_path}: on-arrival needs a source that is a folder or S3 prefix.")
        return self._arrivals("source")

    def staging(self) -> dg.RunRequest | None:
        return self._session() or self._arrivals("staging")

    def _arrivals(self, place: Place) -> dg.RunRequest | None:
        watcher = Watcher(self.workspace, self.dataset, place)
        memory = watcher.recall()
        if memory.ordered and (reason := self._reason_to_give_up(memory.attempts)):
            watcher.refuse(memory.ordered, reason)
        if not (files := watcher.look()):
            return None
        return self.launcher.request(forecast(self.workspace, self.dataset, files), self.tags, watch=place)

    def _session(self) -> dg.RunRequest | None:
        workspace, dataset, statuses = self.workspace, self.dataset, Statuses(self.workspace.store)
        start_marked(workspace, dataset)
        for session in statuses.open(dataset.name):
            if session.run_id and any(map(is_alive, unfinished_runs(self.context.instance, run_id=session.run_id))):
                return None  # launched by hand
            if session.attempts and (reason := self._reason_to_give_up(session.attempts)):
                inventory = StagingFolder.of(workspace, dataset.name).inventory(session.name)
                fail_session(workspace, dataset, session, reason, inventory)
                continue
            expected = None
            with suppress(LakegateError):  # the run will say what is wrong with the folder
                expected = forecast(workspace, dataset, session_files(workspace, dataset, session.name))
            statuses.save(session.model_copy(update={"attempts": session.attempts + 1}))
            return self.launcher.request(expected, {**self.tags, SESSION_TAG: session.name}, session=session.name)
        return None

    def _reason_to_give_up(self, attempts: int) -> str | None:
        """For work whose run ended without an answer."""
        last = self.context.instance.get_runs(dg.RunsFilter(tags=self.tags), limit=1)
        if last and last[0].status == dg.DagsterRunStatus.CANCELED:
            return f"Its run {last[0].run_id} was cancelled."
        if attempts < _ATTEMPTS:
            return None
        reason = f"{attempts} runs ended without finishing the load. See their logs in Dagster."
        try:
            send_alert(self.workspace, failure_alert(self.dataset.name, [reason]))
        except LakegateError as error:
            self.context.log.warning(str(error))
        return reason
