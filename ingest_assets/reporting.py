"""Tells Dagster what a load did: a materialization and check results for each table, or for each of its dates."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import dagster as dg
from duckdb import DuckDBPyConnection

from ingest_assets.checks import check_fields, for_date
from ingest_assets.manifests import column_schema, manifest, preview
from ingest_assets.names import partition_key, table_key
from lakegate.automation.forecast import note_dates
from lakegate.automation.holdings import Holdings
from lakegate.contracts.files import Dataset
from lakegate.lake.workspace import Workspace
from lakegate.load.report import FileReport, LoadReport, TableReport

Event = Any
_PREVIEWED_DATES = 7  # a query each, so a long range previews only its last dates
_BACKFILL_TAG = "dagster/backfill"


@dataclass(frozen=True)
class Reporter:
    context: dg.OpExecutionContext
    workspace: Workspace
    dataset: Dataset
    report: LoadReport
    connection: DuckDBPyConnection
    asked: Sequence[date]
    """The run's partitions; none, if it was launched without."""

    def events(self) -> Iterator[Event]:
        for table in (*self.report.tables, *self._awaited_tables()):
            key = table_key(self.dataset, table.name)
            contract = self.report.datasets[0].contract.tables.get(table.name)
            read: dict[date | None, list[FileReport]] = defaultdict(list)
            dated = bool(contract and contract.dated_by_path)
            for file in table.files:
                if file.read:
                    read[file.date if dated else None].append(file)
            asked = self.asked if self._has_partitions(key) else ()
            days: list[date | None] = [*sorted({*asked, *filter(None, read)})] if dated else []
            if self.report.dry_run:
                yield _foreseen(key, table)
            elif table.status == "loaded" or (self.report.success and key in self._selected):
                yield from self._materializations(key, table, days or ([] if dated else [None]), read)
            if table.status != "unchanged" or key in self._selected or self.report.dry_run:
                yield from self._checks(key, table, days or [None], read)

    def _awaited_tables(self) -> Iterator[TableReport]:
        """A load says nothing of a table that has neither rows nor files, but a backfill waits to hear of it."""
        if _BACKFILL_TAG in self.context.run.tags and self.report.success and self.report.datasets:
            for name in self.dataset.contract.tables.keys() - {table.name for table in self.report.tables}:
                if table_key(self.dataset, name) in self._selected:
                    yield TableReport(name, self.dataset.identifier(name), "unchanged")

    @property
    def _selected(self) -> set[dg.AssetKey]:
        return set(self.context.selected_asset_keys)

    def _has_partitions(self, key: dg.AssetKey) -> bool:
        spec = self.context.assets_def.specs_by_key.get(key) if self.context.has_assets_def else None
        return spec is not None and spec.partitions_def is not None

    def _materializations(
        self, key: dg.AssetKey, table: TableReport, days: list[date | None], read: dict[date | None, list[FileReport]]
    ) -> Iterator[Event]:
        holdings, load_id = Holdings.of(self.workspace, table.identifier), self.report.datasets[0].load_id
        note_dates(self.workspace, self.dataset, holdings.by_date)
        metadata = {day: manifest(holdings, day, load_id, read.get(day, ())) for day in days}
        filled = [day for day in days if day is None or holdings.held(day) or day in read]
        for day in filled[-_PREVIEWED_DATES:]:
            metadata[day] |= preview(self.connection, holdings, day) | column_schema(holdings)
        for day in filled[-1:]:
            metadata[day] |= _totals(table)

        # An output lets the run's later steps go on, but it marks every partition of the run as materialized.
        outputs: Sequence[date | None] = self.asked if self._has_partitions(key) else [None]
        if key not in self._selected or not outputs or not set(outputs) <= set(days):
            outputs = []
        elif not set(outputs) <= set(filled) and not self._needs_output(key):
            self.context.log.info(f"{table.identifier} has no files for {len(set(outputs) - set(filled))} dates.")
            outputs = []
        elif outputs[0] and not self._is_partition(outputs[0]):
            filled, outputs = days, []
        for day in filled:
            if day not in outputs:
                yield dg.AssetMaterialization(key, metadata=metadata[day], partition=partition_key(day))
        for day in outputs:
            self.context.get_step_execution_context().add_asset_metadata(metadata[day], key, partition_key(day))
        if outputs:
            yield dg.MaterializeResult(asset_key=key, data_version=dg.DataVersion(str(table.snapshot_id)))

    def _is_partition(self, day: date) -> bool:
        days = self.context.assets_def.partitions_def
        return days is not None and days.has_partition_key(str(day))

    def _needs_output(self, key: dg.AssetKey) -> bool:
        """A backfill waits for every partition that it asked for, and a later step for its input."""
        downstream = self.context.job_def.asset_layer.get(key).child_keys
        in_run = self.context.job_def.asset_layer.executable_asset_keys
        return _BACKFILL_TAG in self.context.run.tags or not downstream.isdisjoint(in_run)

    def _checks(
        self, key: dg.AssetKey, table: TableReport, days: list[date | None], read: dict[date | None, list[FileReport]]
    ) -> Iterator[Event]:
        whole = days == [None] and not self._has_partitions(key)
        lone = whole or (self.context.has_partition_key and days == list(self.asked))
        for gate in table.gates:
            planned = dg.AssetCheckKey(key, gate.name) in self.context.selected_asset_check_keys
            for day in days:
                share = for_date(gate, read.get(day, ())) if day and len(days) > 1 else gate
                fields = check_fields(share, self.report.dry_run)
                if planned and lone:
                    yield dg.AssetCheckResult(asset_key=key, **fields)
                else:  # a result cannot name its partition
                    yield dg.AssetCheckEvaluation(key, partition=partition_key(day), blocking=True, **fields)


def _totals(table: TableReport) -> dict[str, Any]:
    """What is known only for the load as a whole."""
    totals: dict[str, Any] = {"rows_replaced": table.rows_replaced, "status": table.status}
    if table.partitions:
        shown, more = table.partitions[:100], len(table.partitions) - 100
        totals["partitions_touched"] = ", ".join(shown) + (f" and {more:,} more" if more > 0 else "")
    return totals


def _foreseen(key: dg.AssetKey, table: TableReport) -> dg.AssetObservation:
    names = ("rows_read", "rows_written", "rows_rejected", "rows_duplicate", "rows_replaced")
    figures = {f"dry_run_{name}": getattr(table, name) for name in names}
    return dg.AssetObservation(key, "A dry run: nothing was written.", {"dry_run_status": table.status, **figures})
