"""Finds each fault's cell in a grid, and says what is needed there."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from lakegate.automation.grids.layout import SentSheet
from lakegate.faults import Fault


class Mark(NamedTuple):
    grid: SentSheet | None
    row: int | None
    column: int | None
    header: str
    sent: str
    needed: str


def needed_for(fault: Fault) -> str:
    # A reader's message ends in advice about the contract, which its sender does not have.
    told = " ".join(one for one in re.split(r"(?<=[.?]) ", fault.rule) if "`" not in one and " --" not in one)
    return f"This needs {fault.wanted}." if fault.wanted else f"This cannot be read: {told or 'it is damaged.'}"


def marks_of(faults: Sequence[Fault], grids: Sequence[SentSheet], is_masked: bool) -> Iterator[Mark]:
    by_unit = {shown: (grid, placed) for grid in grids for shown, placed in grid.units.items()}
    for fault in faults:
        needed = needed_for(fault)
        if fault.file not in by_unit:
            yield Mark(None, fault.line, None, fault.column or "", "" if is_masked else fault.cell or "", needed)
            continue
        grid, placed = by_unit[fault.file]
        row = placed.rows.get(fault.line) if fault.line else placed.header_row if fault.column else None
        cells = grid.rows.get(row or 0, [])
        alike = (at for at, cell in enumerate(cells) if fault.cell and cell_text(cell) == fault.cell)
        column = placed.columns[fault.column] if fault.column in placed.columns else next(alike, None)
        sent = cell_text(cells[column]) if column is not None and column < len(cells) else ""
        yield Mark(
            grid, row or fault.line, column, "" if column is None else placed.headers.get(column, ""), sent, needed
        )


def cell_text(cell: Any) -> str:
    from lakegate.readers.workbook.cells import as_texts

    return cell if isinstance(cell, str) else as_texts([cell])[0]
