"""Reads the sheets of a file once, so that any of their lines can then be laid out at little cost."""

import pickle
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lakegate.commit.entries import Entry
from lakegate.commit.reading import ReadWith
from lakegate.contracts.files import Dataset
from lakegate.contracts.reader_settings import CellRange
from lakegate.errors import FaultyFile
from lakegate.lake.workspace import Workspace
from lakegate.load.open_dataset import open_dataset
from lakegate.load.request import LoadRequest
from lakegate.load.run import open_trial
from lakegate.load.table_draft import TableDraft
from lakegate.load.table_planning import completed
from lakegate.readers.chunks import LINE_MASK, Chunk
from lakegate.readers.formats import FORMATS, MAPPED
from lakegate.sources.bronze import Bronze
from lakegate.sources.extracts import is_extract
from lakegate.sources.opening import Opener, as_table
from lakegate.sources.units import Unit

ALL_LINES = range(LINE_MASK)
_BLOCK_ROWS = 1_000


@dataclass(frozen=True)
class ReadUnit:
    table: TableDraft
    unit: Unit
    opener: Opener
    chunks: Sequence[Chunk] = ()
    """The first, which has the header, and those with the lines that were asked for."""

    def within(self, lines: range) -> "ReadUnit":
        """With only these lines, and those up to its first record."""
        top = self.chunks[0]
        first = min([*top.lines[:1].tolist(), *(row.line for row in top.rejects[:1])], default=lines.stop)

        def wanted(numbers: Any) -> Any:
            return (numbers <= first) | ((numbers >= lines.start) & (numbers < lines.stop))

        def cut(chunk: Chunk) -> Chunk:
            kept, skipped = wanted(chunk.lines), chunk.skipped
            rejects = tuple(row for row in chunk.rejects if wanted(row.line))
            skipped = skipped.filter(wanted(skipped.column(0).to_numpy() & LINE_MASK)) if skipped else None
            data = chunk.table.filter(kept) if kept.any() else chunk.table[:0]
            return replace(chunk, data=data, lines=chunk.lines[kept], rejects=rejects, skipped=skipped)

        return replace(self, chunks=list(map(cut, self.chunks)))


@dataclass(frozen=True)
class ReadSheet:
    """The units of one sheet, or one unit of another format, each with a table that it is given to."""

    part: str
    """The sheet's name. A file of one table has none."""
    units: Sequence[ReadUnit]
    blocks: dict[int, bytes] | None
    """For a workbook: its cells, which take a fifth of the memory when they are pickled."""

    @property
    def lines(self) -> NDArray[np.int64]:
        """Those on which its records start, rising."""
        chunks = [chunk for one in self.units for chunk in one.chunks]
        rejected = np.array([row.line for chunk in chunks for row in chunk.rejects], np.int64)
        return np.sort(np.concatenate([*(chunk.lines for chunk in chunks), rejected]), kind="stable")

    def rows(self, *wanted: range) -> dict[int, list[Any]]:
        """A workbook's rows with these numbers."""

        def is_wanted(block: int) -> bool:
            return any(one.start // _BLOCK_ROWS <= block <= one.stop // _BLOCK_ROWS for one in wanted)

        blocks = (pickle.loads(rows) for block, rows in (self.blocks or {}).items() if is_wanted(block))
        return {number: row for rows in blocks for number, row in rows if any(number in one for one in wanted)}


def sheets_of_delivery(
    workspace: Workspace, request: LoadRequest, file: str | None, lines: range = ALL_LINES
) -> list[ReadSheet]:
    """Of one file of a load, or of all. There are none for a file that cannot be read, or that no table reads."""
    with suppress(FaultyFile), open_trial(workspace, request.but(holds_back=None, each_file=False)) as planned:
        units = [
            _unread(load, step.unit, load.senders.reading(step.unit))
            for load in planned.tables
            for step in load.reads
            if not (load.parent or load.may_show_masked) and file in (None, step.unit.file)
        ]
        return _read(units, planned.opened.bronze, lines)
    return []


def sheets_in_bronze(workspace: Workspace, dataset: Dataset, entry: Entry, lines: range) -> list[ReadSheet]:
    """The sheet of a loaded unit. Every table that reads it is asked, since any may have a masked column in it."""
    with open_dataset(workspace, dataset, maps=False, writes=False) as opened:
        units = []
        for name, stated in (dataset.contract.fed_tables | dataset.contract.dropped).items():
            found = opened.current(name)
            own = {e.unit: e for e in found[1].entries if e.has_file and _sheet(e.unit) == _sheet(entry.unit)}
            if own:
                table = opened.draft(name, completed(dataset, name, stated, found), found, ())
                units += [_unread(table, unit, ReadWith.of(one, table.contract)) for unit, one in own.items()]
        return _read(units, opened.bronze, lines)


def _unread(table: TableDraft, unit: Unit, read_with: ReadWith) -> ReadUnit:
    return ReadUnit(table, unit, table.opener.with_settings(read_with.reader.model_dump(exclude_defaults=True)))


def _sheet(unit: Unit) -> tuple[str, str, int, str]:
    name = unit.part.partition(":")[0] if FORMATS[unit.format].has_sheets else unit.part
    return unit.sha256, unit.file, unit.page, name


def _read(units: Iterable[ReadUnit], bronze: Bronze, lines: range) -> list[ReadSheet]:
    grouped, sheets = defaultdict(list), []
    for one in (one for one in units if one.unit.format != MAPPED):
        grouped[_sheet(one.unit)].append(one)
    for (*_, name), own in grouped.items():
        path = bronze.path(unit := own[0].unit)
        has_cells = FORMATS[unit.format].has_sheets and not is_extract(unit, path)
        read = [replace(one, chunks=list(_chunks(one, path, lines))) for one in own]
        sheets.append(ReadSheet(name, read, _cells(own[0], path, name) if has_cells else None))
    return sheets


def _chunks(one: ReadUnit, path: Path, lines: range) -> Iterator[Chunk]:
    for number, chunk in enumerate(one.opener.read(one.unit, path)):
        last = chunk.lines[-1] if len(chunk.lines) else lines.start
        if not number or last >= lines.start:
            yield replace(chunk, data=as_table(chunk.data, chunk.records_kind, one.unit), raw=None, raws=None)
        if last >= lines.stop:
            return


def _cells(one: ReadUnit, path: Path, name: str) -> dict[int, bytes]:
    from lakegate.readers.workbook.package import Workbook
    from lakegate.readers.workbook.sheets import load_sheet

    sheet = load_sheet(Workbook.of(one.opener.input(one.unit, path)), name)
    rows = ((number, [""] * sheet.left + row) for number, row in sheet.rows(CellRange()))
    return {block: pickle.dumps(list(own)) for block, own in groupby(rows, lambda row: row[0] // _BLOCK_ROWS)}
