"""Shows in Dagster the commits that no run made: loads and rollbacks from the shell, Python or an assistant."""

import json
import time
from collections import defaultdict
from collections.abc import Iterator
from datetime import date, datetime
from itertools import islice, takewhile

import dagster as dg

from ingest_assets.event_log import connections_kept
from ingest_assets.manifests import column_schema, manifest, preview
from ingest_assets.names import DATASET_TAG, load_tag, partition_key, table_key
from ingest_assets.runs import is_alive, unfinished_runs
from lakegate.automation.forecast import note_dates
from lakegate.automation.holdings import Holdings
from lakegate.commit.entries import Commit
from lakegate.commit.ledger import Ledger
from lakegate.contracts.files import Dataset
from lakegate.contracts.model import TableContract
from lakegate.errors import LakegateError
from lakegate.gates.register import gates_of
from lakegate.lake.failures import explained
from lakegate.lake.secrets import redact
from lakegate.lake.workspace import Workspace
from resources.lake import LakeResource
from resources.lake_duckdb import LakeDuckDBResource

_TICK_SECONDS = 20  # Dagster ends a tick after 60; what is left is reported by the next
_MOST_COMMITS = 20


def outside_loads_sensor() -> dg.SensorDefinition:
    @dg.sensor(
        name="outside_loads",
        description="Reports the loads and rollbacks that were made outside Dagster.",
        minimum_interval_seconds=15,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def sensor(
        context: dg.SensorEvaluationContext, lake: LakeResource, lake_duckdb: LakeDuckDBResource
    ) -> dg.SkipReason:
        workspace, mirror = lake.workspace(), _Mirror(context, lake_duckdb)
        with explained(), connections_kept(context.instance):
            for name in workspace.datasets.names():
                try:
                    mirror.catch_up(workspace, workspace.datasets.get(name))
                except LakegateError as error:
                    context.log.info(f"{name} is passed over. {redact(str(error))}")
        context.update_cursor(json.dumps(mirror.cursor))
        return dg.SkipReason(f"Reported {mirror.reported} materializations.")

    return sensor


class _Mirror:
    def __init__(self, context: dg.SensorEvaluationContext, duckdb: LakeDuckDBResource) -> None:
        self._instance, self._duckdb, self._stop_at = context.instance, duckdb, time.monotonic() + _TICK_SECONDS
        self.cursor: dict[str, tuple[str | None, int]] = json.loads(context.cursor or "{}")
        """For each table: the last commit that is reported, and how many dates of the next one are."""
        self.reported = 0

    def catch_up(self, workspace: Workspace, dataset: Dataset) -> None:
        for name in dataset.contract.tables:
            if time.monotonic() > self._stop_at:
                return
            current = Holdings.of(workspace, dataset.identifier(name))
            if current.ledger.path != self.cursor.get(current.identifier, (None, 0))[0]:
                if any(map(is_alive, unfinished_runs(self._instance, {DATASET_TAG: dataset.name}))):
                    return  # the commit may be that run's own
                note_dates(workspace, dataset, current.by_date)
                self._report_table(dataset, name, current)

    def _report_table(self, dataset: Dataset, name: str, current: Holdings) -> None:
        shown, done = self.cursor.get(current.identifier, (None, 0))
        unseen = takewhile(lambda step: step[0].path != shown, current.ledger.history())
        for ledger, commit in reversed(list(islice(unseen, _MOST_COMMITS))):
            by_run = self._instance.get_runs(dg.RunsFilter(tags={load_tag(dataset): commit.load_id}), limit=1)
            if not by_run:
                then = Holdings(current.identifier, current.table, ledger)
                days: list[date | None] = [None]
                if dataset.contract.tables[name].dated_by_path:
                    days = [*then.dates_changed_since(Ledger(ledger.store, shown))]
                key = table_key(dataset, name)
                newer = self._reported_by_runs_since(key, commit)
                for events in self._events(key, then, commit, days[done:], ledger.path == current.ledger.path):
                    if time.monotonic() > self._stop_at:
                        self.cursor[current.identifier] = shown, done
                        return
                    for event in (event for event in events if event.partition not in newer):
                        self._instance.report_runless_asset_event(event)
                    done, self.reported = done + 1, self.reported + 1
            shown, done = self.cursor[current.identifier] = ledger.path, 0

    def _reported_by_runs_since(self, key: dg.AssetKey, commit: Commit) -> set[str | None]:
        """The partitions whose manifest is newer than the commit's, and must stay the one that is shown."""
        since = datetime.fromisoformat(commit.at).timestamp() + 1  # a commit's time is in whole seconds
        records = self._instance.fetch_materializations(
            dg.AssetRecordsFilter(key, after_timestamp=since), 10_000
        ).records
        return {record.partition_key for record in records if record.run_id}

    def _events(
        self, key: dg.AssetKey, then: Holdings, commit: Commit, days: list[date | None], latest: bool
    ) -> Iterator[list[dg.AssetMaterialization | dg.AssetCheckEvaluation]]:
        read = defaultdict(list)
        for entry in (entry for entry in then.ledger.held if entry.load_id == commit.load_id):
            read[entry.unit.date if days != [None] else None].append(entry)
        gates = _gates_passed(commit)
        for day in days:
            metadata = manifest(then, day, commit.load_id, read[day]) | {"committed_at": commit.at}
            if latest and day == days[-1]:
                with self._duckdb.get_connection(then.identifier) as connection:
                    metadata |= preview(connection, then, day) | column_schema(then)
            partition, note = partition_key(day), f"A {commit.kind} made outside Dagster."
            passed = [
                dg.AssetCheckEvaluation(key, gate, True, description=f"{note} It passed.", partition=partition)
                for gate in gates
            ]
            yield [dg.AssetMaterialization(key, note, metadata, partition), *passed]


def _gates_passed(commit: Commit) -> list[str]:
    """A load commits only past its gates, so the commit vouches for all but those that merely warn."""
    if commit.kind != "load":
        return []
    contract = TableContract.model_validate(commit.contract)
    warning = {gate.title for gate in contract.gates if gate.severity == "warn"}
    return [name for name in gates_of(contract) if name not in warning]
