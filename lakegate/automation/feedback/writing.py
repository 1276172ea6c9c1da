"""`lakegate feedback`: judges a waiting file once more, and writes what its sender needs to correct it."""

from dataclasses import dataclass
from pathlib import Path

from lakegate.automation.decisions import dataset_of, find_refusal, request_for
from lakegate.automation.feedback.workbook import fits, notes_for, write_workbook
from lakegate.automation.grids.layout import SentSheet, grid_of
from lakegate.automation.grids.marks import marks_of
from lakegate.automation.grids.reading import sheets_of_delivery
from lakegate.durable import write_atomically
from lakegate.errors import LakegateError, UsageError
from lakegate.export.workbook import sheet_names
from lakegate.lake.failures import explained
from lakegate.lake.scratch import scratch_folder
from lakegate.lake.workspace import Workspace
from lakegate.limits import MAX_FAULTS_OF_A_FILE
from lakegate.load.refusals import Refusal
from lakegate.load.request import LoadRequest
from lakegate.load.run import run_load
from lakegate.load.views import Displayed
from lakegate.sources.feedback_marks import faults_sheet
from lakegate.sources.paths import split_name

_CORRECTED = " (corrected)"
_MOST_BYTES = 200 * 2**20


@dataclass(frozen=True, repr=False)
class Feedback(Displayed):
    id: str
    file: str
    workbook: str
    faults: int
    has_rows: bool


@explained()
def feedback(workspace: Workspace, text: str, target: Path | None = None, overwrite: bool = False) -> Feedback:
    """By default the workbook is named as the sender should name the corrected file."""
    stored = find_refusal(workspace, text)
    target = target or Path(workbook_name(stored))
    if target.suffix.lower() != ".xlsx" or target.is_dir():
        raise UsageError(f"{target}: feedback is a workbook, so give a file name that ends in .xlsx.")
    if target.exists() and (not overwrite or (stored.url and str(target.resolve()) == stored.url)):
        raise UsageError(f"{target} exists. Name another file, or pass --force if it is not the waiting file itself.")
    request = request_for([stored], dry_run=True)
    refusal = _judged_again(workspace, stored, request)
    grids = _grids(workspace, refusal, request)
    is_masked = any(table.masks for table in dataset_of(workspace, refusal).contract.tables.values())
    marks = sorted(
        marks_of(refusal.faults, grids, is_masked), key=lambda m: (m.grid.name if m.grid else "", m.row or 0)
    )
    notes = notes_for(refusal.name, len(marks), _unlisted(refusal), grids)
    with scratch_folder() as folder:
        write_workbook(folder / "feedback.xlsx", faults_sheet(refusal.id), notes, marks, grids)
        write_atomically(target, (folder / "feedback.xlsx").read_bytes())
    return Feedback(refusal.id, refusal.file, str(target), len(marks), bool(grids))


def workbook_name(refusal: Refusal) -> str:
    return f"{split_name(refusal.name)[0].removesuffix(_CORRECTED)}{_CORRECTED}.xlsx"


def _judged_again(workspace: Workspace, stored: Refusal, request: LoadRequest) -> Refusal:
    """The contract may have changed since, and with it the faults and the masks."""
    report = run_load(workspace, request)
    refusal = next((one for one in report.waiting if one.file == stored.file), None)
    if refusal is None and report.errors:
        raise LakegateError("\n".join(report.errors))
    if refusal is None or refusal.behind:
        cause = f"waits for {refusal.behind}" if refusal else f"would now be loaded by `lakegate accept {stored.id}`"
        raise LakegateError(f"{stored.file} has no fault of its own, and {cause}. No feedback was written.")
    return refusal


def _grids(workspace: Workspace, refusal: Refusal, request: LoadRequest) -> list[SentSheet]:
    """None for a file that cannot be read, or that a workbook cannot hold."""
    if refusal.is_stray or any(part.unit.size > _MOST_BYTES for part in refusal.parts):
        return []
    alone = request.but(admit=lambda file: file.location == refusal.location)
    grids = [grid_of(sheet, refusal.faults) for sheet in sheets_of_delivery(workspace, alone, refusal.file)]
    for grid, name in zip(grids, sheet_names(grid.name for grid in grids), strict=True):
        grid.name = name
    return grids if all(map(fits, grids)) else []


def _unlisted(refusal: Refusal) -> int:
    counts = (
        gate.figures.get(name, 0)
        for gate in refusal.failed
        for name in ("offending_rows", "rejected", "duplicate", "nulls")
    )
    return sum(max(0, int(count) - MAX_FAULTS_OF_A_FILE) for count in counts)
