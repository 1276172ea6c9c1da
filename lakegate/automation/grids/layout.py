"""Lays a file's lines out as its sender sees them, less any masked value."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from lakegate.automation.grids.reading import ALL_LINES, ReadSheet, ReadUnit
from lakegate.conform.arrow_types import as_text, simplify
from lakegate.conform.sifting import skipped_in
from lakegate.faults import Fault
from lakegate.load.table_draft import TableDraft
from lakegate.readers.chunks import labels_of
from lakegate.readers.delimited.dialect import SEPARATOR_NAMES
from lakegate.readers.formats import FORMATS
from lakegate.sources.feedback_marks import LEFT_OUT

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
    headings: range = range(0)
    """The rows of its header."""


@dataclass
class SentSheet:
    name: str
    rows: dict[int, list[Any]] = field(default_factory=dict)
    """From 1. An empty cell is "", and the others are text, numbers, truth values or times."""
    units: dict[str, Placed] = field(default_factory=dict)
    left_out: set[str] = field(default_factory=set)
    """The headers of the columns whose values it does not have."""
    skipped: dict[int, str] = field(default_factory=dict)
    """The rows that are neither header nor record, each with what it is."""

    @property
    def headings(self) -> set[int]:
        return {row for placed in self.units.values() for row in placed.headings} - self.skipped.keys()


def grid_of(sheet: ReadSheet, faults: Sequence[Fault], lines: range = ALL_LINES) -> SentSheet:
    """With these lines and the header. It may have other lines from the top of the file too."""
    grid, units = (
        SentSheet(sheet.part or "Sheet1"),
        sheet.units if lines == ALL_LINES else [u.within(lines) for u in sheet.units],
    )
    for one in units:
        grid.units[one.unit.shown] = _laid_out(grid, one) if sheet.blocks is None else _place_in_sheet(one)
        if FORMATS[one.unit.format].has_header:
            grid.skipped |= {row.line: row.reason for chunk in one.chunks for row in skipped_in(chunk)}
    grid.rows |= sheet.rows(lines, *(placed.headings for placed in grid.units.values()))
    if any(one.opener.masked for one in units):
        _hide(grid, units, faults)
    return grid


def _place_in_sheet(one: ReadUnit) -> Placed:
    (header_row, left), headers = one.chunks[0].notes.corner, one.chunks[0].table.column_names
    rows = {line: line for chunk in one.chunks for line in chunk.lines.tolist()}
    return _placed(one, header_row, left, headers, rows)


def _placed(one: ReadUnit, header_row: int, left: int, headers: Sequence[str], rows: dict[int, int]) -> Placed:
    columns = {name: place for place, name in enumerate(one.table.draft.match(headers), left)}
    top = header_row - max(one.chunks[0].notes.header_rows, not FORMATS[one.unit.format].has_header)
    return Placed(header_row, columns, dict(enumerate(headers, left)), rows, range(max(top, 0) + 1, header_row + 1))


def _laid_out(grid: SentSheet, one: ReadUnit) -> Placed:
    """Delimited text keeps its lines, by which the contract may find its table. Other records follow a header."""
    unit, chunks, tables = one.unit, one.chunks, [chunk.table for chunk in one.chunks]
    is_text, notes = FORMATS[unit.format].has_header, chunks[0].notes
    headers = tables[0].column_names if is_text else list(dict.fromkeys(h for t in tables for h in t.column_names))
    left, records = one.opener.settings.area.first_column or 0, {}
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
        return _placed(one, 1, 0, headers, rows)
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
    return _placed(one, max(free, default=0), left, headers, {line: line for line in records | broken})


def _cells(raw: str, separator: str | None) -> list[str]:
    try:
        return next(csv.reader([raw], delimiter=separator), []) if separator else [raw]
    except csv.Error:
        return [raw]


def _hide(grid: SentSheet, units: Sequence[ReadUnit], faults: Sequence[Fault]) -> None:
    """Only headers and the known plain columns stay. Any other cell may have a masked value under another name."""
    plain: dict[int, set[int]] = {}
    masked: dict[int, set[int]] = {}
    for one in units:
        load, unit, own = one.table, one.unit, one.chunks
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
    headings = grid.headings
    kept = {number: row for number, row in grid.rows.items() if number in headings and number not in plain}
    for number in plain.keys() & grid.rows.keys():
        shown = plain[number] - masked[number]
        kept[number] = [cell if at in shown or cell == "" else LEFT_OUT for at, cell in enumerate(grid.rows[number])]
    grid.rows = kept


def _may_be_masked(load: TableDraft, placed: Placed) -> bool:
    """In a first load: whether a masked column is missing, so that any other may be it."""
    return not load.contract.masks.keys() <= placed.columns.keys()
