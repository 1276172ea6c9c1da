"""Keeps what Dagster shows of a table true.

A date is red if its latest delivery was refused, green if the table holds its rows, and otherwise missing.
"""

import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import date
from typing import Any

import dagster as dg

from ingest_assets.events import ROW_COUNT, VERSION_TAG, evaluation, gates_on_record, materialization, preview, totals
from ingest_assets.internals import last_planned, plan_materialization, report_check
from ingest_assets.names import DatasetAssets, partition_key
from ingest_assets.specs import column_lineage
from lakegate.automation.dates import note_dates
from lakegate.automation.refused_dates import RefusedDate, latest_refused
from lakegate.automation.table_state import Day, TableState
from lakegate.cores import in_batches
from lakegate.gates.results import GateResult
from lakegate.lake.workspace import Workspace

Event = dg.AssetMaterialization | dg.AssetCheckEvaluation
Gates = Mapping[Day, Iterable[GateResult]]
_PAGE = 1000
_PREVIEWED_DATES = 7  # each preview is a query
_BATCH = 20  # dates that share a query; if their run is killed, they can be left green without check results


class TableView:
    """Its events must each be stored before the next is asked for, since a check names its materialization."""

    def __init__(
        self,
        instance: dg.DagsterInstance,
        workspace: Workspace,
        assets: DatasetAssets,
        name: str,
        waiting: list[RefusedDate],
    ) -> None:
        self.instance, self.workspace, self.assets, self.name = instance, workspace, assets, name
        self.key = assets.key(name)
        self.state = TableState(workspace, assets.dataset.identifier(name), assets.is_dated(name))
        self.refused = latest_refused(waiting, name, self.state)
        self._failures: dict[str, tuple[Day, GateResult]] = {}
        self._report_id = str(uuid.uuid4())

    def loaded(
        self, days: Sequence[Day], load_id: str | None, gates: Gates, more: Mapping[str, Any]
    ) -> Iterator[Iterator[Event]]:
        """In batches. Without a load or a date's gates, those of the date's last load are taken from the ledger."""
        dataset, state = self.assets.dataset, self.state
        lineage = {"dagster/column_lineage": column_lineage(self.assets, self.name)}

        def events(batch: Sequence[Day]) -> Iterator[Event]:
            for day in batch:
                metadata = totals(state) | dict(more) | lineage if day == days[-1] else {}
                metadata |= preview(self.workspace.catalog, state, day) if day in days[-_PREVIEWED_DATES:] else {}
                yield materialization(self.key, state, day, load_id or state.last_load(day), metadata)
            yield from self.checked({day: gates.get(day) or gates_on_record(dataset, state, day) for day in batch})

        return map(events, _batches(days))

    def checked(self, gates: Gates, dry_run: bool = False) -> Iterator[Event]:
        for batch in _batches(gates):
            latest = self._latest(batch)
            for day in batch:
                for gate in gates[day]:
                    if not gate.passed and not dry_run:
                        self._failures[gate.name] = day, gate
                    yield evaluation(self.key, day, gate, latest.get(day), dry_run)

    def summarize(self) -> None:
        """Dagster heads a check with its last result, so a date that fails it is reported once more at the end."""
        if self.state.dated:
            note_dates(self.workspace, self.assets.dataset, [*self.state.files, *self.refused])
            refusing = {gate.name: (day, gate) for day, refusal in self.refused.items() for gate in refusal.failed}
            self._report_id = str(uuid.uuid4())
            for day, gate in (self._failures | refusing).values():
                self.store(self.checked({day: [gate]}))

    def store(self, events: Iterable[Event]) -> None:
        for event in events:
            if isinstance(event, dg.AssetCheckEvaluation):
                report_check(self.instance, event, self._report_id)
            else:
                self.instance.report_runless_asset_event(event)

    def statuses(self) -> dict[Day, str]:
        """MATERIALIZED, FAILED or IN_PROGRESS, for the dates that Dagster does not show as missing."""
        if not self.state.dated:
            if (run := last_planned(self.instance, self.key)) and (run.is_failure or not run.is_finished):
                return {None: "FAILED" if run.is_failure else "IN_PROGRESS"}
            return {None: "MATERIALIZED"} if self.instance.get_latest_materialization_event(self.key) else {}
        days = self.assets.days
        shown = days and self.instance.get_status_by_partition(self.key, days.get_partition_keys(), days)
        return {date.fromisoformat(day): status.name for day, status in (shown or {}).items() if status}

    def repair(self, leave: Collection[Day] = (), were_red: Collection[Day] = ()) -> Iterator[None]:
        """Reports each date that Dagster shows wrongly, and pauses between batches. A run reports those in `leave`."""
        held, statuses = self.state.files, self.statuses()
        latest = {day: event for day, record in self._latest().items() if (event := record.asset_materialization)}
        red = {*were_red, *(day for day, status in statuses.items() if status == "FAILED")}
        leave = {*leave, *(day for day, status in statuses.items() if status == "IN_PROGRESS")}
        if latest.keys() - held.keys() or red - held.keys() - self.refused.keys():
            self.instance.wipe_assets([self.key])  # Dagster's open-source storages cannot wipe single partitions
            latest, red = {}, set()
        versions = {day: (event.tags or {}).get(VERSION_TAG) for day, event in latest.items()}
        stale = {day for day in held if versions.get(day) != self.state.version(day)} | (red - self.refused.keys())
        row_count = next((event.metadata.get(ROW_COUNT) for event in latest.values()), None)
        if latest and not leave and not stale and (row_count and row_count.value) != self.state.rows:
            stale.add(next(iter(latest)))
        green = sorted(stale - leave, key=str)
        refused = sorted((self.refused.keys() - (red - stale)) - leave, key=str)
        for events in self.loaded(green, None, {}, {}):
            yield
            self.store(events)
        for batch in _batches(refused):
            for day in batch:
                plan_materialization(self.instance, self.key, partition_key(day), self.refused[day].run_id)
            self.store(self.checked({day: self.refused[day].gates for day in batch}))
            yield
        if green or refused:
            self.summarize()

    def _latest(self, days: Sequence[Day] = ()) -> dict[Day, dg.EventLogRecord]:
        """The latest materialization of each of these dates, or else of every date. Newest first."""
        of_dates = dg.AssetRecordsFilter(self.key, [str(day) for day in days if day])
        latest: dict[Day, dg.EventLogRecord] = {}
        page = self.instance.fetch_materializations(of_dates, len(days) or _PAGE)
        while True:
            for record in page.records:
                latest.setdefault(date.fromisoformat(record.partition_key) if record.partition_key else None, record)
            if not page.has_more or (days and latest.keys() >= set(days)):
                return latest
            page = self.instance.fetch_materializations(of_dates, _PAGE, page.cursor)


def _batches(days: Iterable[Day]) -> Iterator[list[Day]]:
    return in_batches(days, lambda _: 1, _BATCH)
