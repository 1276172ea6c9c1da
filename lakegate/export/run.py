"""`lakegate export`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa

from lakegate.errors import UsageError
from lakegate.export.files import write_csv, write_parquet
from lakegate.export.order import ordered_rows
from lakegate.export.package import RECEIPT, Writer, fingerprint, write_package
from lakegate.export.state import DatasetToExport, TableToExport, state_of
from lakegate.export.target import Destination
from lakegate.export.workbook import require_room, write_workbook
from lakegate.interrupts import interruptible
from lakegate.lake.failures import explained
from lakegate.lake.scratch import scratch_folder
from lakegate.lake.workspace import Workspace
from lakegate.load.views import Displayed
from lakegate.proof.past import When


def _write_sheet(path: Path, table: TableToExport, batches: Iterable[pa.Table]) -> None:
    write_workbook(path, [(table, batches)])


_OF_ONE_TABLE: dict[str, Writer] = {"csv": write_csv, "parquet": write_parquet, "xlsx": _write_sheet}


@dataclass(frozen=True)
class ExportedTable:
    name: str
    rows: int | None
    """None in a contract."""


@dataclass(frozen=True, repr=False)
class Export(Displayed):
    path: str
    format: str
    tables: Sequence[ExportedTable]
    receipt_sha256: str | None
    """For a folder. It stands for all of it."""
    warnings: Sequence[str]


@explained()
def export(
    workspace: Workspace,
    name: str,
    to: str,
    format: str | None = None,
    as_of: When | None = None,
    lineage: bool = False,
    force: bool = False,
) -> Export:
    target = Destination.of(to, format, force)
    if workspace.store.local and target.path.resolve().is_relative_to(Path(workspace.store.root).resolve()):
        raise UsageError(f"{to} is inside the lake. Export to another folder.")
    with interruptible(), scratch_folder() as folder, target.written() as path:
        if target.format == "odcs":
            from lakegate.export.odcs import write_odcs

            names, warnings = write_odcs(path, workspace, name, as_of, folder)
            tables = [ExportedTable(name, None) for name in names]
        else:
            state, warnings = _fitting(state_of(workspace, name, as_of, lineage, folder), target)
            _write(path, state, target)
            tables = [ExportedTable(table.name, table.row_count) for table in state.tables]
        digest = fingerprint(path / RECEIPT).sha256 if target.is_folder else None
    return Export(str(target.path), target.format, tables, digest, warnings)


def _fitting(state: DatasetToExport, target: Destination) -> tuple[DatasetToExport, list[str]]:
    """What the target can hold, and the warnings about the rest."""
    warnings = []
    if not target.is_folder and target.format in ("csv", "parquet") and state.tables[1:]:
        main, *others = (table for table in state.tables if not table.is_history)
        if others:
            names = ", ".join(table.name for table in state.tables)
            raise UsageError(f"{target.path} holds one table, and there are {names}. Name one, or export to a folder.")
        warnings.append(f"{main.name}_history is not in this file. A folder, workbook or DuckDB file has it too.")
        state = replace(state, tables=[main])
    for table in state.tables if target.format == "xlsx" else ():
        require_room(table)
    if target.is_folder and state.about.license != state.dataset.contract.license:
        warnings.append("The package has the `license` that the contract had when it was tagged, and not today's.")
    return state, [*warnings, *state.left_out()]


def _write(path: Path, state: DatasetToExport, target: Destination) -> None:
    if target.is_folder:
        write_package(path, state, target.format, _OF_ONE_TABLE[target.format])
        return
    tables = [(table, ordered_rows(table, path.parent)) for table in state.tables]
    if target.format == "duckdb":
        from lakegate.export.database import write_database

        write_database(path, tables)
    elif target.format == "xlsx":
        write_workbook(path, tables)
    else:
        _OF_ONE_TABLE[target.format](path, *tables[0])
