"""Shows in Dagster the commits that no run made: loads and rollbacks from the shell, Python or an assistant."""

import json
import time
from collections.abc import Iterator

import dagster as dg

from ingest_assets.checks import evaluations
from ingest_assets.manifests import VERSION_TAG, materialization, preview
from ingest_assets.names import DATASET_TAG, partition_key, table_key
from ingest_assets.runs import is_running
from lakegate.automation.dates import note_dates
from lakegate.automation.table_state import TableState
from lakegate.contracts.files import Dataset
from lakegate.errors import LakegateError
from lakegate.gates.register import gates_of
from lakegate.gates.results import GateResult
from lakegate.lake.failures import explained
from lakegate.lake.secrets import redact
from lakegate.lake.workspace import Workspace
from resources.lake import LakeResource

_TICK_SECONDS = 20  # Dagster ends a tick after 60; the next tick reports what is left


@dg.sensor(minimum_interval_seconds=15, default_status=dg.DefaultSensorStatus.RUNNING)
def outside_loads(context: dg.SensorEvaluationContext, lake: LakeResource) -> dg.SkipReason:
    """Reports the loads and rollbacks that were made outside Dagster."""
    workspace, stop_at = lake.workspace(), time.monotonic() + _TICK_SECONDS
    shown: dict[str, str | None] = json.loads(context.cursor or "{}")  # each table's ledger, when it was last reported
    for name in workspace.datasets.names():
        try:
            dataset = workspace.datasets.get(name)
            for table, contract in dataset.contract.tables.items():
                with explained():
                    state = TableState.of(workspace, dataset.identifier(table), contract.dated_by_path)
                    if state.ledger.path == shown.get(state.identifier):
                        continue
                    if is_running(context.instance, {DATASET_TAG: name}):  # the commit may be that run's own
                        break
                    for _ in _catch_up(context.instance, workspace, dataset, table, state):
                        if time.monotonic() > stop_at:
                            return dg.SkipReason("The next tick reports the rest.")
                shown[state.identifier] = state.ledger.path
                context.update_cursor(json.dumps(shown))
        except LakegateError as error:
            context.log.info(f"{name} is passed over. {redact(str(error))}")
    return dg.SkipReason("Dagster shows what the tables hold.")


def _catch_up(
    instance: dg.DagsterInstance, workspace: Workspace, dataset: Dataset, table: str, state: TableState
) -> Iterator[None]:
    """Reports each date whose rows differ from those that Dagster last heard of, and pauses after each."""
    key, contract = table_key(dataset, table), dataset.contract.tables[table]
    versions: dict[str | None, str | None] = {}
    page = instance.fetch_materializations(key, 1000)
    while page.records:
        for event in filter(None, (record.asset_materialization for record in page.records)):
            versions.setdefault(event.partition, (event.tags or {}).get(VERSION_TAG))
        page = instance.fetch_materializations(key, 1000, page.cursor)
    note_dates(workspace, dataset, state.files)
    if versions.keys() - {partition_key(day) for day in state.files}:
        instance.wipe_assets([key])  # Dagster cannot take back the materialization of one date
        versions = {}
    stale = [day for day in state.files if versions.get(partition_key(day)) != state.version(day)]
    # A load commits only if it passes its gates, except those that merely warn.
    warning = {gate.title for gate in contract.gates if gate.severity == "warn"}
    gates = [GateResult(name, True, "The load passed it.") for name in gates_of(contract) if name not in warning]
    for day in stale:
        load_id = max(entry.load_id for entry in state.files[day])
        read = [entry for entry in state.files[day] if entry.load_id == load_id]
        more = preview(workspace.catalog, state, day) if day == stale[-1] else {}
        instance.report_runless_asset_event(materialization(key, state, day, load_id, read, more))
        for evaluation in evaluations(instance, key, day, gates):
            instance.report_runless_asset_event(evaluation)
        yield
