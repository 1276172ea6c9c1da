"""Shows in Dagster what no run has reported: loads and rollbacks from the shell, Python or an assistant."""

import hashlib
import json
import time
from collections.abc import Iterator, Mapping

import dagster as dg

from ingest_assets.names import DATASET_TAG, asset_tables
from ingest_assets.runs import is_running
from ingest_assets.table_view import TableView
from lakegate.automation.refusals import Refusals
from lakegate.errors import LakegateError
from lakegate.lake.failures import explained
from lakegate.lake.secrets import redact
from lakegate.lake.workspace import Workspace
from resources.lake import LakeResource

_TICK_SECONDS = 20  # Dagster ends a tick after 60; the next tick reports what is left


def outside_loads(partitions: Mapping[str, dg.PartitionsDefinition | None]) -> dg.SensorDefinition:
    """`partitions` are those of each dataset."""

    @dg.sensor(name="outside_loads", minimum_interval_seconds=15, default_status=dg.DefaultSensorStatus.RUNNING)
    def sensor(context: dg.SensorEvaluationContext, lake: LakeResource) -> dg.SkipReason:
        """Compares what Dagster shows with the lake, and reports what differs."""
        workspace, stop_at = lake.workspace(), time.monotonic() + _TICK_SECONDS
        compared = json.loads(context.cursor or "{}")
        for name, days in partitions.items():
            try:
                with explained():
                    for _ in _repair(context.instance, workspace, name, days, compared):
                        context.update_cursor(json.dumps(compared))
                        if time.monotonic() > stop_at:
                            return dg.SkipReason("The next tick reports the rest.")
            except LakegateError as error:
                context.log.info(f"{name} is passed over. {redact(str(error))}")
        return dg.SkipReason("Dagster shows what the tables hold.")

    return sensor


def _repair(
    instance: dg.DagsterInstance,
    workspace: Workspace,
    name: str,
    days: dg.PartitionsDefinition | None,
    compared: dict[str, str],
) -> Iterator[None]:
    """`compared` has a digest of both sides for each table, so that a table is compared only when one has changed."""
    dataset = workspace.datasets.get(name)
    waiting = Refusals(workspace, dataset).waiting()
    for table in asset_tables(dataset):
        view = TableView(instance, workspace, dataset, table, days, waiting)
        sides = view.state.ledger.path, [refusal.at for refusal in view.refused.values()], view.statuses()
        if (digest := hashlib.sha256(repr(sides).encode()).hexdigest()[:16]) == compared.get(view.state.identifier):
            continue
        # A run reports its own load, and may have ended since the refusals were read.
        if is_running(instance, {DATASET_TAG: name}) or waiting != Refusals(workspace, dataset).all():
            return
        yield from view.repair()
        compared[view.state.identifier] = digest
        yield
