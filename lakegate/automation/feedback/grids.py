"""A refused file as the grid that its sender sees, less any masked value."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lakegate.conform.arrow_types import as_text, simplify
from lakegate.conform.sifting import skipped_in
from lakegate.faults import Fault
from lakegate.load.table_load import TableLoad
from lakegate.readers.chunks import Chunk, labels_of
from lakegate.readers.delimited.dialect import SEPARATOR_NAMES
from lakegate.readers.formats import FORMATS
from lakegate.sources.feedback_marks import LEFT_OUT
from lakegate.sources.opening import Opener, as_table
from lakegate.sources.units import Unit

_SEPARATORS = {name: sign for sign, name in SEPARATOR_NAMES.items() if len(sign) == 1}


@dataclass
class Placed:
    """Where one unit's table lies in a grid."""

    header_row: int = 0
    columns: dict[str, int] = field(default_factory=dict)
    """By the table's names for them, from 0."""
    headers: dict[int, str] = field(default_factory=dict)
    rows: dict[int, int] = field(default_factory=dict)
    """The row of each record's line."""


@dataclass
class SentSheet:
    name: str
    rows: dict[int, list[Any]] = field(default_factory=dict)
    """From 1. An empty cell is "", and the others are text, numbers, truth values or times."""
    units: dict[str, Placed] = field(default_factory=dict)
    left_out: set[str] = field(default_factory=set)
    """The headers of the columns whose values it does not have."""


def grid_of(readings: Sequence[tuple[TableLoad, Unit]], path: Path, faults: Sequence[Fault]) -> SentSheet:
    """For the units of one sheet, or for one unit of another format, each with a table that it is given to."""
    load, unit = readings[0]
    has_sheets = FORMATS[unit.format].has_sheets
    grid = SentSheet(unit.part.partition(":")[0] if has_sheets else unit.part or "Sheet1")
    chunks = [list(_opener(*reading).read(reading[1], path)) for reading in readings]
    if has_sheets:
        grid.rows = _sheet_rows(_opener(load, unit), unit, path)
    for (load, unit), own in zip(readings, chunks, strict=True):
        grid.units[unit.shown] = (_place_in_sheet if has_sheets else _laid_out)(grid, load, unit, own)
    if any(load.opener.masked for load, _ in readings):
        _hide(grid, readings, chunks, faults)
    return grid


def _opener(load: TableLoad, unit: Unit) -> Opener:
    return load.opener.with_settings(load.senders.reading(unit).reader.model_dump(exclude_defaults=True))


def _sheet_rows(opener: Opener, unit: Unit, path: Path) -> dict[int, list[Any]]:
    from lakegate.contracts.reader_settings import CellRange
    from lakegate.readers.workbook.package import Workbook
    from lakegate.readers.workbook.sheets import load_sheet

    sheet = load_sheet(Workbook.of(opener.input(unit, path)), unit.part.partition(":")[0])
    return {number: [""] * sheet.left + row for number, row in sheet.rows(CellRange())}


def _place_in_sheet(grid: SentSheet, load: TableLoad, unit: Unit, chunks: Sequence[Chunk]) -> Placed:
    (header_row, left), headers = chunks[0].notes.corner, chunks[0].table.column_names
    rows = {line: line for chunk in chunks for line in chunk.lines.tolist()}
    return _placed(load, header_row, left, headers, rows)


def _placed(load: TableLoad, header_row: int, left: int, headers: Sequence[str], rows: dict[int, int]) -> Placed:
    columns = {name: place for place, name in enumerate(load.draft.match(headers), left)}
    return Placed(header_row, columns, dict(enumerate(headers, left)), rows)


def _laid_out(grid: SentSheet, load: TableLoad, unit: Unit, chunks: Sequence[Chunk]) -> Placed:
    """Delimited text keeps its lines, by which the contract may find its table. Other records follow a header."""
    tables = [as_table(chunk.data, chunk.records_kind, unit) for chunk in chunks]
    is_text, notes = FORMATS[unit.format].has_header, chunks[0].notes
    headers = tables[0].column_names if is_text else list(dict.fromkeys(h for t in tables for h in t.column_names))
    left, records = _opener(load, unit).settings.area.first_column or 0, {}
    for chunk, table in zip(chunks, tables, strict=True):
        places = range(table.num_columns) if is_text else map(headers.index, table.column_names)
        columns = {
            at: as_text(simplify(c.combine_chunks())).to_pylist() for at, c in zip(places, table.columns, strict=True)
        }
        for row, line in enumerate(chunk.lines.tolist()):
            records[line] = [""] * left + [(at in columns and columns[at][row]) or "" for at in range(len(headers))]
    separator = _SEPARATORS.get(notes.facts.get("separator", "").partition(" ")[0]) if is_text else None
    broken = {row.line: _cells(row.raw, separator) for chunk in chunks for row in chunk.rejects}
    if not is_text:
        rows = {line: row for row, line in enumerate(sorted(records | broken), 2)}
        grid.rows = {1: headers} | {rows[line]: cells for line, cells in (records | broken).items()}
        return _placed(load, 1, 0, headers, rows)
    skipped = {row.line: _cells(row.raw, separator) for chunk in chunks for row in skipped_in(chunk)}
    first, labels = (
        min(records | broken, default=len(skipped) + notes.header_rows + 1),
        map(labels_of, tables[0].schema),
    )
    header = list(zip(*labels, strict=False)) or [tuple(headers)] * min(notes.header_rows, 1)
    free = [line for line in range(1, first) if line not in skipped][-len(header) :] if header else []
    grid.rows = (
        skipped | {line: [""] * left + list(row) for line, row in zip(free, header, strict=False)} | records | broken
    )
    return _placed(load, max(free, default=0), left, headers, {line: line for line in records | broken})


def _cells(raw: str, separator: str | None) -> list[str]:
    try:
        return next(csv.reader([raw], delimiter=separator), []) if separator else [raw]
    except csv.Error:
        return [raw]


def _hide(
    grid: SentSheet,
    readings: Sequence[tuple[TableLoad, Unit]],
    chunks: Sequence[Sequence[Chunk]],
    faults: Sequence[Fault],
) -> None:
    """Only headers and the known plain columns stay. Any other cell may have a masked value under another name."""
    plain: dict[int, set[int]] = {}
    masked: dict[int, set[int]] = {}
    headings: set[int] = set()
    for (load, unit), own in zip(readings, chunks, strict=True):
        placed, columns = grid.units[unit.shown], load.contract.columns
        is_known = not load.opener.masked or load.drafting
        hidden = {
            place
            for name, place in placed.columns.items()
            if (columns[name].mask if name in columns else not is_known or _may_be_masked(load, placed))
        }
        grid.left_out |= {placed.headers[place] for place in hidden}
        broken: set[int | None] = {row.line for chunk in own for row in chunk.rejects}
        # A load withholds the cell of a row that it rejects, since that row's values may have slipped sideways.
        broken |= {fault.line for fault in faults if fault.file == unit.shown and fault.column and fault.cell is None}
        for line, row in placed.rows.items():
            plain.setdefault(row, set()).update(() if line in broken else placed.headers)
            masked.setdefault(row, set()).update(hidden)
        skipped = {row.line for chunk in own for row in skipped_in(chunk)}
        top = placed.header_row - max(own[0].notes.header_rows, not FORMATS[unit.format].has_header)
        headings |= set(range(top + 1, placed.header_row + 1)) - skipped
    kept = {number: row for number, row in grid.rows.items() if number in headings and number not in plain}
    for number in plain.keys() & grid.rows.keys():
        shown = plain[number] - masked[number]
        kept[number] = [cell if at in shown or cell == "" else LEFT_OUT for at, cell in enumerate(grid.rows[number])]
    grid.rows = kept


def _may_be_masked(load: TableLoad, placed: Placed) -> bool:
    """In a first load: whether a masked column is missing, so that any other may be it."""
    return not load.contract.masks.keys() <= placed.columns.keys()
