"""Keeps what Dagster shows of a table true.

A date is red if its latest delivery was refused, green if the table holds its rows, and otherwise missing.
"""

import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import dagster as dg

from ingest_assets.checks import evaluations, gates_on_record
from ingest_assets.internals import last_planned, plan_materialization, report_check
from ingest_assets.manifests import ROW_COUNT, VERSION_TAG, materialization, preview, totals
from ingest_assets.names import is_dated, partition_key, table_key
from ingest_assets.specs import column_lineage
from lakegate.automation.dates import note_dates
from lakegate.automation.refusals import Refusal, latest_refused
from lakegate.automation.table_state import Day, TableState
from lakegate.contracts.files import Dataset
from lakegate.gates.results import GateResult
from lakegate.lake.workspace import Workspace

Event = dg.AssetMaterialization | dg.AssetCheckEvaluation
_PAGE = 1000
_PREVIEWED_DATES = 7  # each preview is a query


@dataclass
class TableView:
    """Its events must each be stored before the next is asked for, since a check names its materialization."""

    instance: dg.DagsterInstance
    workspace: Workspace
    dataset: Dataset
    name: str
    days: dg.PartitionsDefinition | None
    waiting: Sequence[Refusal]
    _failures: dict[str, tuple[Day, GateResult]] = field(default_factory=dict)
    _report_id: str = field(default_factory=lambda: str(uuid.uuid4()))

    def __post_init__(self) -> None:
        dated = is_dated(self.dataset, self.name)
        self.key = table_key(self.dataset, self.name)
        self.state = TableState.of(self.workspace, self.dataset.identifier(self.name), dated)
        self.refused = latest_refused(self.waiting, self.name, self.state)

    def loaded(
        self,
        days: Sequence[Day],
        load_id: str | None,
        gates: Mapping[Day, Sequence[GateResult]],
        more: Mapping[str, Any],
    ) -> Iterator[Event]:
        """Without a load or a date's gates, those of the date's last load are taken from the ledger."""
        lineage = {"dagster/column_lineage": column_lineage(self.dataset, self.name)}
        for day in days:
            metadata = totals(self.state) | dict(more) | lineage if day == days[-1] else {}
            metadata |= preview(self.workspace.catalog, self.state, day) if day in days[-_PREVIEWED_DATES:] else {}
            yield materialization(self.key, self.state, day, load_id or self.state.last_load(day), metadata)
            yield from self.checked(day, gates.get(day) or gates_on_record(self.dataset, self.state, day))

    def checked(self, day: Day, gates: Iterable[GateResult], dry_run: bool = False) -> Iterator[Event]:
        gates = list(gates)
        self._failures |= {gate.name: (day, gate) for gate in gates if not gate.passed and not dry_run}
        return evaluations(self.instance, self.key, day, gates, dry_run)

    def summarize(self) -> None:
        """Dagster heads a check with its last result, so a date that fails it is reported once more at the end."""
        if self.state.dated:
            note_dates(self.workspace, self.dataset, [*self.state.files, *self.refused])
            self._failures |= {gate.name: (day, gate) for day, one in self.refused.items() for gate in one.failed}
            self._report_id = str(uuid.uuid4())
            for day, gate in self._failures.values():
                self.store(evaluations(self.instance, self.key, day, [gate]))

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
        shown = self.days and self.instance.get_status_by_partition(self.key, self.days.get_partition_keys(), self.days)
        return {date.fromisoformat(day): status.name for day, status in (shown or {}).items() if status}

    def repair(self, leave: Collection[Day] = (), were_red: Collection[Day] = ()) -> Iterator[None]:
        """Reports each date that Dagster shows wrongly, and pauses between them. A run reports those in `leave`."""
        held, statuses, latest = self.state.files, self.statuses(), self._latest()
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
        for event in self.loaded(green, None, {}, {}):
            if isinstance(event, dg.AssetMaterialization):
                yield
            self.store([event])
        for day in refused:
            plan_materialization(self.instance, self.key, partition_key(day), self.refused[day].run_id)
            self.store(self.checked(day, self.refused[day].gates))
            yield
        if green or refused:
            self.summarize()

    def _latest(self) -> dict[Day, dg.AssetMaterialization]:
        """Each date's latest materialization, newest first."""
        latest: dict[Day, dg.AssetMaterialization] = {}
        page = self.instance.fetch_materializations(self.key, _PAGE)
        while page.records:
            for event in filter(None, (record.asset_materialization for record in page.records)):
                latest.setdefault(date.fromisoformat(event.partition) if event.partition else None, event)
            page = self.instance.fetch_materializations(self.key, _PAGE, page.cursor)
        return latest
