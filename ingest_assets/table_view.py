"""Keeps the colours that Dagster shows for a table true, and never takes an event away.

A date is red if its latest delivery was refused, or if it was loaded and then taken back. It is green if it is loaded.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import date, timedelta
from functools import cached_property
from typing import Any, NamedTuple

import dagster as dg

from ingest_assets.events import (
    EMPTY,
    ROW_COUNT,
    TAKEN_BACK,
    VERSION_TAG,
    emptied_date,
    empty_date,
    materialization,
    preview,
    totals,
)
from ingest_assets.internals import NO_RUN, last_planned, plan_materialization, recount_partitions
from ingest_assets.names import DatasetAssets, partition_key
from ingest_assets.specs import column_lineage
from lakegate.automation.dates import note_dates
from lakegate.automation.refused_dates import by_date, by_runs, latest_refused
from lakegate.automation.table_state import Day, TableState
from lakegate.automation.wording import taken_back
from lakegate.gates.results import listed
from lakegate.lake.workspace import Workspace
from lakegate.load.refusals import Refusal

_PAGE = 1000
_PREVIEWED_DATES = 7  # each preview is a query
_SHOWN = ("load_id", ROW_COUNT)
FAILED, IN_PROGRESS = "FAILED", "IN_PROGRESS"


class Shown(NamedTuple):
    """What a date's latest materialization says."""

    version: str | None
    load_id: object
    table_rows: object


class TableView:
    """`run_id` is that of the run which reports, and `planned` are the dates that Dagster expects of that run."""

    def __init__(
        self,
        instance: dg.DagsterInstance,
        workspace: Workspace,
        assets: DatasetAssets,
        name: str,
        refusals: Sequence[Refusal],
        run_id: str = NO_RUN,
        planned: Collection[Day] = (),
    ) -> None:
        self.instance, self.workspace, self.assets, self.name = instance, workspace, assets, name
        self.key, self.run_id, self.planned = assets.key(name), run_id, set(planned)
        self.state = TableState(workspace, assets.dataset.identifier(name), assets.is_dated(name))
        self.waiting = latest_refused(by_date(refusals), name, self.state)
        self.refused = latest_refused(by_runs(refusals), name, self.state)
        self._reported: set[Day] = set()

    @cached_property
    def statuses(self) -> dict[Day, str]:
        """MATERIALIZED, FAILED or IN_PROGRESS, for the dates that Dagster did not show as missing when first asked."""
        if not self.state.dated:
            if (run := last_planned(self.instance, self.key)) and (run.is_failure or not run.is_finished):
                return {None: FAILED if run.is_failure else IN_PROGRESS}
            return {None: "MATERIALIZED"} if self.instance.get_latest_materialization_event(self.key) else {}
        days = self.assets.days
        shown = days and self.instance.get_status_by_partition(self.key, list(map(str, self.assets.dates)), days)
        return {date.fromisoformat(day): status.name for day, status in (shown or {}).items() if status}

    @cached_property
    def shown(self) -> dict[Day, Shown]:
        """Newest first."""
        latest: dict[Day, Shown] = {}
        page = self.instance.fetch_materializations(self.key, _PAGE if self.state.dated else 1)
        while True:
            for event in filter(None, (record.asset_materialization for record in page.records)):
                values = (event.metadata[name].value if name in event.metadata else None for name in _SHOWN)
                day = date.fromisoformat(event.partition) if event.partition and self.state.dated else None
                latest.setdefault(day, Shown((event.tags or {}).get(VERSION_TAG), *values))
            if not (page.has_more and self.state.dated):
                return {day: one for day, one in latest.items() if day or not self.state.dated}
            page = self.instance.fetch_materializations(self.key, _PAGE, page.cursor)

    @cached_property
    def withdrawn(self) -> dict[Day, str]:
        """The dates that Dagster has been told are loaded, and that no longer are, each with the reason."""
        gone = [day for day, one in self.shown.items() if one.version != EMPTY and day not in self.state.files]
        commits = self.state.withdrawals(gone)
        return {day: taken_back(commits.get(day)) for day in gone}

    @cached_property
    def _unemptied(self) -> list[Day]:
        return [day for day in self.withdrawn if self.shown[day].version != TAKEN_BACK]

    def emptied_dates(self) -> Iterator[dg.AssetMaterialization]:
        """Dagster shows a date's last materialization even while it is red, so that must not have the old rows."""
        for day in self._unemptied:
            self._reported.add(day)
            yield emptied_date(self.key, self.state, day, self.withdrawn[day], self.shown[day].load_id)

    def stale(self) -> set[Day]:
        """The loaded dates that Dagster shows wrongly or not at all, or else one to carry the table's new totals."""
        state, stale = self.state, set()
        for day in state.files:
            shown, load = self.shown.get(day), state.last_load(day)
            if not shown or (shown.version, shown.load_id) != (state.version(day), load and load.load_id):
                stale.add(day)
        newest = next(iter(self.shown.values()), None)
        if not stale and state.files and newest and (newest.table_rows != state.rows or self._unemptied):
            stale.add(next(day for day in self.shown if day in state.files))
        return stale - self._left_to_other_runs()

    def materializations(self, days: Collection[Day], more: Mapping[str, Any]) -> Iterator[dg.AssetMaterialization]:
        """Each must be stored before the next is asked for. `more` goes to the last, which the overview shows."""
        state, ordered = self.state, sorted(days, key=lambda day: (day in self.state.files, str(day)))
        for left, day in zip(range(len(ordered), 0, -1), ordered, strict=True):
            metadata = preview(self.workspace.catalog, state, day) if left <= _PREVIEWED_DATES else {}
            if left == 1:
                metadata |= totals(state) | dict(more) | self._about_the_table()
            if day not in self.planned and (day in self.shown or day in self.statuses):
                self._plan(day, self.run_id)  # or Dagster goes on naming the last run that failed on it
            self._reported.add(day)
            if day in state.files:
                yield materialization(self.key, state, day, self._is_news(day), metadata)
            else:
                yield empty_date(self.key, day, metadata)

    def paint(self, red: Mapping[Day, str], run_fails: bool = False, only: Collection[Day] | None = None) -> None:
        """Turns these dates red, each for its failed run, and no others."""
        failed = {day for day, status in self.statuses.items() if status == FAILED} - self._reported
        unanswered, keep_red = self.planned - self._reported, red.keys() | self.withdrawn.keys()
        wrongly_red = (failed | (unanswered if run_fails else set())) - keep_red
        changes = dict.fromkeys(wrongly_red, NO_RUN)
        for day, run_id in red.items():
            if day not in (unanswered if run_id == self.run_id else failed):
                changes[day] = run_id
        for day in sorted(changes.keys() - self._left_to_other_runs(), key=str):
            if only is None or day in only:
                self._plan(day, changes[day])
        if self.state.dated:
            if wrongly_red or unanswered:
                recount_partitions(self.instance, self.key)
            dates = [*self.state.files, *self.refused, *self._days_after(keep_red)]
            note_dates(self.workspace, self.assets.dataset, self.name, dates)

    def _days_after(self, red: Collection[Day]) -> list[date]:
        """Dagster's bar paints a red date green if it was green before, and the next day is no partition."""
        turned = self.shown.keys() | self._reported
        return [day + timedelta(1) for day in self.assets.dates[:-1] if day in red and day in turned]

    def _left_to_other_runs(self) -> set[Day]:
        return {day for day, status in self.statuses.items() if status == IN_PROGRESS} - self.planned

    def _plan(self, day: Day, run_id: str) -> None:
        plan_materialization(self.instance, self.key, partition_key(day), run_id)

    def _is_news(self, day: Day) -> bool:
        """A load is news once. It is none when a rollback returns to it."""
        load, shown = self.state.last_load(day), self.shown.get(day)
        earlier = shown and self.state.loads.get(str(shown.load_id))
        return not (load and earlier) or load.at > earlier.at

    def _about_the_table(self) -> dict[str, Any]:
        facts: dict[str, Any] = {"dagster/column_lineage": column_lineage(self.assets, self.name)}
        gone = listed([f"{day}: {why}" for day, why in sorted(self.withdrawn.items(), key=str, reverse=True)], 5)
        return facts | ({"dates_taken_back": " ".join(gone)} if gone else {})
