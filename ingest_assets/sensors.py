"""The sensors that start loads: on each dataset's staging folder, and on the source of an on-arrival one."""

from dataclasses import dataclass

import dagster as dg

from ingest_assets.names import (
    DATASET_TAG,
    RANGE_TAGS,
    SESSION_TAG,
    ascii_name,
    asset_tables,
    job_name,
    run_config,
    table_key,
)
from ingest_assets.runs import fail_dead_runs, is_running
from lakegate.automation.alerts import alert_of_failure
from lakegate.automation.arrivals import NothingThere, Place, Watcher
from lakegate.automation.sessions.running import fail_session, session_plan
from lakegate.automation.sessions.starting import errored_sessions, start_marked
from lakegate.automation.sessions.statuses import Statuses
from lakegate.contracts.files import Dataset
from lakegate.gates.results import listed
from lakegate.lake.failures import explained
from lakegate.lake.secrets import redact
from lakegate.lake.workspace import Workspace
from lakegate.load.report import Plan
from resources.lake import LakeResource

_ATTEMPTS = 3
_PLACES = {"staging": (5, "sessions and loose files in its staging folder"), "source": (10, "new files in its source")}


def file_sensor(dataset: Dataset, days: dg.DailyPartitionsDefinition | None, place: Place) -> dg.SensorDefinition:
    seconds, what = _PLACES[place]
    name = f"{ascii_name(dataset.name)}_{place}"
    tags = {DATASET_TAG: dataset.name, "dagster/sensor_name": name}

    @dg.sensor(
        name=name,
        description=f"Loads {dataset.namespace} from {what}.",
        job_name=job_name(dataset),
        minimum_interval_seconds=seconds,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def sensor(context: dg.SensorEvaluationContext, lake: LakeResource) -> dg.RunRequest | dg.SkipReason:
        fail_dead_runs(context.instance, tags)
        if is_running(context.instance, tags):
            return dg.SkipReason("Its last load is still running.")
        try:
            with explained():
                workspace = lake.workspace()
                tick = _Tick(context, workspace, workspace.datasets.get(dataset.name), dataset, days, tags)
                errored = errored_sessions(workspace, tick.dataset) if place == "staging" else []
                return (place == "staging" and tick.session()) or tick.files(place, errored)
        except NothingThere as error:
            return dg.SkipReason(redact(str(error)))

    return sensor


@dataclass(frozen=True)
class _Tick:
    context: dg.SensorEvaluationContext
    workspace: Workspace
    dataset: Dataset
    defined: Dataset
    """The dataset as it was when the definitions were loaded."""
    days: dg.DailyPartitionsDefinition | None
    tags: dict[str, str]

    def files(self, place: Place, errored: list[str]) -> dg.RunRequest | dg.SkipReason:
        watcher = Watcher(self.workspace, self.dataset, place)
        if (state := watcher.memory.read()).ordered and (reason := self._reason_to_give_up(state.attempts)):
            watcher.refuse(state.ordered, dict.fromkeys(state.ordered, reason))
        due, plan = watcher.look()
        if due:
            return self._request(plan, watch=place)
        waiting = [*(f"the session {name}" for name in errored), *watcher.memory.read().refused]
        return dg.SkipReason(
            redact(f"Refused and waiting: {', '.join(listed(waiting))}.") if waiting else "Nothing new."
        )

    def session(self) -> dg.RunRequest | None:
        workspace, dataset, statuses = self.workspace, self.dataset, Statuses(self.workspace.store)
        start_marked(workspace, dataset)
        for session in statuses.open(dataset.name):
            if is_running(self.context.instance, {DATASET_TAG: dataset.name, SESSION_TAG: session.name}):
                return None  # launched by hand
            if session.attempts and (reason := self._reason_to_give_up(session.attempts)):
                fail_session(workspace, dataset, session, reason)
                continue
            statuses.save(session.model_copy(update={"attempts": session.attempts + 1}))
            plan = None if session.attempts else session_plan(workspace, dataset, session.name)
            return self._request(plan, session=session.name)
        return None

    def _request(self, plan: Plan | None, **config: str) -> dg.RunRequest:
        """The plan only shapes what the UI shows of the run; `config` decides what it loads."""
        tables = [t for t in (plan.tables if plan else ()) if t.has_work and t.name in self.defined.contract.tables]
        dates = sorted({file.date for table in tables for file in table.files if file.date and file.read})
        names, tags = {table.name for table in tables}, dict(self.tags)
        if dates:  # a run's partitions are one unbroken range of known dates; any other run lists its dates in a tag
            ends, unbroken = [str(dates[0]), str(dates[-1])], (dates[-1] - dates[0]).days + 1 == len(dates)
            if unbroken and self.days and all(map(self.days.has_partition_key, ends)):
                tags |= dict(zip(RANGE_TAGS, ends, strict=True))
            else:
                tags["lakegate/dates"] = ", ".join(listed(list(map(str, dates)), 5))
        selection = [
            table_key(self.defined, name) for name, table in asset_tables(self.defined).items() if table in names
        ] or None
        return dg.RunRequest(asset_selection=selection, run_config=run_config(self.dataset, **config), tags=tags)

    def _reason_to_give_up(self, attempts: int) -> str | None:
        """For work whose run ended without an answer."""
        records = self.context.instance.get_run_records(dg.RunsFilter(tags=self.tags), limit=1)
        run_id = records[0].dagster_run.run_id if records else ""
        if records and records[0].dagster_run.status == dg.DagsterRunStatus.CANCELED:
            return f"Its run {run_id} was cancelled."
        if attempts < _ATTEMPTS:
            return None
        reason = f"{attempts} runs ended without finishing the load. See their logs in Dagster."
        alert_of_failure(self.workspace, self.dataset.name, [reason], run_id, self.context.log)
        return reason
