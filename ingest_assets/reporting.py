"""Tells Dagster what a load did: a materialization and check results for each table, or for each of its dates."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date
from typing import Any

import dagster as dg

from ingest_assets.checks import evaluations, for_date
from ingest_assets.internals import bare_output
from ingest_assets.manifests import COUNTS, materialization, preview
from ingest_assets.names import output_name, table_key
from lakegate.automation.dates import note_dates
from lakegate.automation.table_state import Day, TableState
from lakegate.contracts.files import Dataset
from lakegate.gates.results import listed
from lakegate.lake.workspace import Workspace
from lakegate.load.report import FileReport, LoadReport, TableReport

_PREVIEWED_DATES = 7  # each preview is a query


def report_events(
    context: dg.OpExecutionContext, workspace: Workspace, dataset: Dataset, report: LoadReport, asked: Sequence[date]
) -> Iterator[Any]:
    """`asked` has the run's partitions, and is empty if it was launched without any."""
    for table in report.tables:
        key, contract = table_key(dataset, table.name), report.datasets[0].contract.tables.get(table.name)
        selected = key in context.selected_asset_keys
        if table.status == "unchanged" and not selected and not report.dry_run:
            continue
        state = TableState.of(workspace, table.identifier, bool(contract and contract.dated_by_path))
        read: dict[Day, list[FileReport]] = defaultdict(list)
        for file in (file for file in table.files if file.read):
            read[file.date if state.dated else None].append(file)
        days: list[Day] = [*sorted({*asked, *filter(None, read)})] if state.dated else [None]
        committed = not report.dry_run and (report.success or table.status == "loaded")
        held = [day for day in days if committed and day in state.files]
        if report.dry_run:
            figures = {f"dry_run_{name}": getattr(table, name) for name in (*COUNTS, "rows_replaced", "status")}
            yield dg.AssetObservation(key, "A dry run: nothing was written.", figures)
        note_dates(workspace, dataset, held)
        for day in days:
            if day in held:
                more = preview(workspace.catalog, state, day) if day in held[-_PREVIEWED_DATES:] else {}
                more |= _whole_load(table) if day == held[-1] else {}
                yield materialization(key, state, day, report.datasets[0].load_id, read[day], more)
            gates = [for_date(gate, read[day]) if day and len(days) > 1 else gate for gate in table.gates]
            yield from evaluations(context.instance, key, day, gates, report.dry_run)
        if selected and committed:
            yield bare_output(output_name(table.name))


def _whole_load(table: TableReport) -> dict[str, Any]:
    touched = {"partitions_touched": ", ".join(listed(table.partitions, 100))} if table.partitions else {}
    return {"rows_replaced": table.rows_replaced, "status": table.status, **touched}
