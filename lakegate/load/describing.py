"""A table's share of a load, as its plan shows it."""

import pyarrow as pa

from lakegate.commit.entries import READING_RULES
from lakegate.commit.steps import Step
from lakegate.contracts.types import spell
from lakegate.gates.results import counted
from lakegate.load.report import FileReport, TablePlan
from lakegate.load.table_load import TableLoad


def table_plan(load: TableLoad) -> TablePlan:
    overwrites = load.replaces_everything and load.live.rows > 0
    return TablePlan(
        load.name,
        load.identifier,
        load.live.table is None,
        load.policies.mode or "",
        list(map(file_report, load.steps)),
        {c.name: spell(c.dtype) + (f" (mask: {c.mask})" if c.mask else "") for c in load.draft.columns()},
        load.contract.key,
        load.contract.partition_by,
        load.read_as,
        table_notes(load) + [f"This replaces the table's {counted(load.live.rows, 'row')}."] * overwrites,
        load.has_work,
    )


def file_report(step: Step) -> FileReport:
    changed = "no longer in its file" if step.action == "absent" else "changed since it was loaded"
    note = step.skipped.removeprefix("has the ") or (changed if step.changes else "")
    unit = step.unit
    return FileReport(unit.shown, unit.sha256, unit.size, unit.date, step.action, note, location=unit.location)


def table_notes(load: TableLoad) -> list[str]:
    notes = []
    reloading = load.replaces_everything or any(step.action == "reload" for step in load.steps)
    if load.newly_masked:
        notes.append(
            f"To mask {', '.join(load.newly_masked)}, the table is rebuilt from bronze, and its earlier snapshots and "
            "the text of its rejected rows are erased. Copies elsewhere, such as Dagster's old previews, are not."
        )
    elif load.remasked:
        notes.append(f"The mask of {', '.join(load.remasked)} is changed or gone, so the table is rebuilt from bronze.")
    elif load.live.table is not None and load.rebuilt:
        notes.append("A type or the partitioning changes, so the table's rows are rebuilt from bronze.")
    elif load.needs_reload and not reloading:
        notes.append("The reading settings have changed since the held files were loaded. --reload applies them.")
    if load.rebuilt and any(entry.reading_rules < READING_RULES for entry in load.ledger.held):
        notes.append("Files that an earlier lakegate loaded are read again under this one's rules, which may differ.")
    if load.live.table is not None and load.rules_changed:
        notes.append("The rules for snapshots or change files are new, so the rows are chosen again from bronze.")
    if load.live.table is not None and load.history and not load.history.current:
        notes.append(f"{load.history.name} is made from all the table's files in bronze.")
    if load.resembles_snapshots:
        notes.append(
            "These files look like snapshots of one table, since they repeat many rows or keys. They are being "
            "appended. To keep the table equal to the newest, load with --mode snapshot and a --key."
        )
    if load.contract.dated_by_path and (undated := [step.unit.shown for step in load.reads if not step.unit.date]):
        notes.append(f"{undated[0]} has no date in its path, so its _source_date is null.")
    fields = load.sample.table.schema if load.sample and load.drafting else ()
    if durations := [field.name for field in fields if pa.types.is_duration(field.type)]:
        notes.append(f"Iceberg has no durations, so these are counts of nanoseconds: {', '.join(durations)}.")
    return notes
