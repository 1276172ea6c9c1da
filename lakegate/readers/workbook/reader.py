"""Reads the tables of a workbook. A sheet's first has the sheet's name, and its second is `Sheet:2`."""

import csv
import io
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, groupby, islice, pairwise, takewhile
from operator import length_hint

from lakegate.contracts.reader_settings import CellRange
from lakegate.cores import in_batches
from lakegate.errors import UnreadableFile
from lakegate.readers.chunks import CHUNK_BYTES, SAMPLE_ROWS, Chunk, Input
from lakegate.readers.grid.body import REMARKS, Body
from lakegate.readers.grid.evidence import Row, value_kind
from lakegate.readers.grid.footer import TAIL_ROWS, Footer, TailRow, find_footer, may_end_in_footer
from lakegate.readers.grid.header import find_header, has_plain_header
from lakegate.readers.grid.tables import OPENING_ROWS, later_tables, table_opened_by
from lakegate.readers.passed_over import OUTSIDE, PassedOver, as_facts, describe, runs_of, skipped_lines
from lakegate.readers.workbook.cells import as_chunk, as_texts
from lakegate.readers.workbook.package import Workbook
from lakegate.readers.workbook.sheets import NumberedRow, Sheet, load_sheet, sheet_names, survey_of

_HEAD_ROWS, _PLAIN_HEAD_ROWS = 200, 50
_CELL_BYTES = 16
_OPENINGS_JUDGED = 500


def parts(source: Input) -> list[str]:
    book, names = Workbook.of(source), []
    for name in sheet_names(book):
        names += [name, *(f"{name}:{number}" for number in range(2, len(_regions(book, name)) + 1))]
    return names


def read(source: Input) -> Iterator[Chunk]:
    book, (name, _, number) = Workbook.of(source), source.part.partition(":")
    region, area = _areas(source, book, name, int(number or 1))
    sheet = load_sheet(book, name)
    if not source.sample:
        load_sheet.cache_clear()
    rows = sheet.rows(area)
    top = list(islice(rows, _PLAIN_HEAD_ROWS))
    if not has_plain_header([row for _, row in _with_gaps(top[:3])], source.settings):
        top += islice(rows, _HEAD_ROWS - len(top))
    numbers, texts = zip(*_with_gaps(top), strict=True) if top else ((), ())
    layout = find_header(texts, source.settings, source.known_columns, source.known_comments)
    layout.require_units(source.name, source.known_comments)
    if not layout.headers:
        raise UnreadableFile(source.name, f"Sheet {name!r} has no values where `reader: range` or `skip_rows` points.")
    above = max(numbers[: layout.first_data_row], default=0)
    table = _SheetTable(
        source, sheet, area._replace(first_row=max(above + 1, area.first_row or 1)), Body(layout, texts)
    )
    for at, kind in layout.passed_over.items():
        table.skip(numbers[at], kind, texts[at])
    if region != area:
        inside = {number for number, _ in sheet.rows(area)}
        for outside, row in (entry for entry in sheet.rows(region) if entry[0] not in inside):
            table.skip(outside, OUTSIDE, as_texts(row))
    records = table.records(chain((entry for entry in top if entry[0] > above), rows))
    notes = layout.notes(numbers, "row")
    for chunk in table.chunks(islice(records, SAMPLE_ROWS) if source.sample else records):
        skipped, table.skipped = skipped_lines(table.skipped), []
        facts = {**notes.facts, **as_facts(runs_of(skipped))}
        warnings = (*notes.warnings, *sheet.survey.warnings, *table.footer.warnings)
        columns = table.inside_margins(chunk := chunk.labelled(layout.labels))
        corner = above, max(area.first_column or 0, sheet.left) + columns.start
        data = chunk.table if len(columns) == chunk.table.num_columns else chunk.table.select(columns)
        yield replace(
            chunk, data=data, notes=replace(notes, facts=facts, warnings=warnings, corner=corner), skipped=skipped
        )


def _regions(book: Workbook, name: str) -> list[CellRange]:
    """A sheet's tables, which blank rows or columns set apart, from left to right and top to bottom. They cover it."""
    if survey_of(book, name).is_solid:
        return [CellRange()]
    sheet = load_sheet(book, name)
    return [region for columns in _side_by_side(sheet) for region in _stacked(sheet, columns)]


def _areas(source: Input, book: Workbook, name: str, number: int) -> tuple[CellRange, CellRange]:
    """The part's share of its sheet, and where its table lies in that."""
    stated = source.settings.area
    if source.settings.range:
        return CellRange(), stated
    regions = _regions(book, name)[number - 1 :]
    region = next(one for one in regions if (one.last_row or 2**63) >= (stated.first_row or 1))
    if not stated.first_row:
        return region, region
    return region._replace(first_row=regions[0].first_row), region._replace(
        first_row=max(region.first_row or 1, stated.first_row)
    )


@dataclass
class _SheetTable:
    source: Input
    sheet: Sheet
    area: CellRange
    """Of its records and whatever lies beneath them."""
    body: Body
    footer: Footer = field(default_factory=Footer)
    skipped: list[tuple[int, str, str]] = field(default_factory=list)

    def skip(self, number: int, kind: str, cells: Row) -> None:
        """A row's text is its cells as a line of CSV."""
        csv.writer(line := io.StringIO(), lineterminator="\r\n").writerow(cells)
        self.skipped.append((number, kind, line.getvalue().removesuffix("\r\n").rstrip(",")))

    def records(self, rows: Iterable[NumberedRow]) -> Iterator[NumberedRow]:
        """The last rows are held back until it is known which of them are totals and footnotes."""
        settings, body = self.source.settings, self.body
        firsts = {cell for row in body.repeatable.values() for cell in islice(filter(None, row), 1)}
        held: deque[NumberedRow] = deque()
        # Subtotals can only be left out while they are held. A sample need not read so far ahead.
        most = max(0 if self.source.sample else SAMPLE_ROWS, TAIL_ROWS, settings.skip_footer or 0)
        for entry in rows:
            number, row = entry
            first = row[0] or next(filter(None, row), "")
            is_suspect = type(first) is str and (first.strip() in firsts or first.startswith(REMARKS))
            if is_suspect and (kind := body.kind_of(as_texts(row))):
                self.skip(number, kind, as_texts(row))
                continue
            held.append(entry)
            if len(held) > most:
                yield held.popleft()
        if held:
            last = list(held)[-max(TAIL_ROWS, settings.skip_footer or 0) :]
            self.footer = self._footer([TailRow(number, number, as_texts(row)) for number, row in last])
        if gone := [lines for lines in self.footer.lines if lines.last < held[0][0]]:
            doubt = f"The sheet is too long for these to be left out, so they are records: {describe(gone)}."
            self.footer = self.footer._replace(warnings=(doubt,))
        kinds = {line: kind for first, last, kind in self.footer.lines for line in range(first, last + 1)}
        # These are noted first, since the chunk with the last record must have them.
        for number, row in (entry for entry in held if entry[0] in kinds):
            self.skip(number, kinds[number], as_texts(row))
        yield from (entry for entry in held if entry[0] not in kinds)

    def _footer(self, tail: list[TailRow]) -> Footer:
        settings, last = self.source.settings, tail[-1].line
        if settings.skip_footer:
            return Footer((PassedOver(max(last - settings.skip_footer + 1, tail[0].line), last, OUTSIDE),))
        if (
            settings.skip_footer == 0
            or settings.exact
            or settings.area.last_row
            or not may_end_in_footer(tail[-1].cells, self.body)
        ):
            return Footer()
        return find_footer(tail, self.body, self._rows_before)

    def _rows_before(self, line: int) -> Iterator[Chunk]:
        return self.chunks(takewhile(lambda entry: entry[0] < line, self.sheet.rows(self.area)))

    def chunks(self, rows: Iterator[NumberedRow]) -> Iterator[Chunk]:
        """At least one, each of about CHUNK_BYTES."""
        headers = self.body.layout.headers
        least = _CELL_BYTES * len(headers)
        if self.sheet.has_short_texts:
            batches = iter(lambda: list(islice(rows, CHUNK_BYTES // least + 1)), [])
        else:
            batches = in_batches(rows, lambda entry: least + sum(map(length_hint, entry[1])), CHUNK_BYTES)
        yield as_chunk(headers, next(batches, []))
        yield from (as_chunk(headers, batch) for batch in batches)

    def inside_margins(self, chunk: Chunk) -> range:
        """A title or another table may reach further left or right than this one, which makes no column of it."""
        data, headers = chunk.table, self.body.layout.headers
        named = [at for at, header in enumerate(headers) if header]
        if not named or len(self.source.known_columns) == len(headers):
            return range(data.num_columns)
        used = [at for at, column in enumerate(data.columns) if headers[at] or column.null_count < len(column)]
        # Unnamed columns are known by their places, so those must not move.
        return range(used[0] if len(named) == len(used) else 0, used[-1] + 1)


def _with_gaps(rows: Iterable[NumberedRow]) -> list[tuple[int, list[str]]]:
    """The rows as text, with one blank row, numbered 0, for each run of them."""
    grid: list[tuple[int, list[str]]] = []
    for number, row in rows:
        if grid and number > grid[-1][0] + 1:
            grid.append((0, [""] * len(row)))
        grid.append((number, as_texts(row)))
    return grid


def _stacked(sheet: Sheet, area: CellRange) -> list[CellRange]:
    starts = list(later_tables(map(_with_gaps, islice(_openings(sheet.rows(area)), _OPENINGS_JUDGED))))
    return [area._replace(first_row=first, last_row=end and end - 1) for first, end in pairwise([None, *starts, None])]


def _openings(rows: Iterable[NumberedRow]) -> Iterator[list[NumberedRow]]:
    """The first rows of the sheet and those after each gap, unless they start with numbers other than years."""
    growing: list[list[NumberedRow]] = []
    last = -1
    for number, row in rows:
        if number > last + 1 and not any(map(_is_amount, row)):
            growing.append([])
        last = number
        for opening in growing:
            opening.append((number, row))
        if growing and len(growing[0]) == OPENING_ROWS:
            yield growing.pop(0)
    yield from growing


def _is_amount(cell: object) -> bool:
    return (
        not 1900 <= cell < 2100
        if type(cell) is float
        else type(cell) is str and value_kind(cell) == "number" and "%" in cell
    )


def _side_by_side(sheet: Sheet) -> list[CellRange]:
    top = _with_gaps(islice(sheet.rows(CellRange()), 2 * OPENING_ROWS))
    used = [any(column) for column in zip(*(row for _, row in top), strict=True)]
    starts = [next(run)[0] for is_used, run in groupby(enumerate(used), lambda entry: entry[1]) if is_used]
    cuts, left = [], None
    for start, end in pairwise([*starts, len(used)]) if starts[1:] else ():
        if not (table := table_opened_by([row[start:end] for _, row in top], None)):
            continue
        area = CellRange(first_column=sheet.left + start, end_column=sheet.left + end)
        numbers = [number for number, row in sheet.rows(area) if len(row) - row.count("") > 1]
        is_own = left is not None and _is_own_table(table, (numbers[0], numbers[-1]), *left)
        cuts += [sheet.left + start] * is_own
        left = (table, (numbers[0], numbers[-1])) if is_own or not left else left
    return [CellRange(first_column=start, end_column=end) for start, end in pairwise([None, *cuts, None])]


def _is_own_table(table: Body, rows: tuple[int, int], left: Body, left_rows: tuple[int, int]) -> bool:
    """A blank column may only space the groups of one table, whose rows then have one label, on the far left."""
    return table.layout.headers[0] == left.layout.headers[0] or (table.kinds[0] != "number" and rows != left_rows)
