"""Finds the header, if there is one, among the first rows of a grid of text cells: a CSV file or a sheet."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from lakegate.contracts.reader_settings import ReaderSettings
from lakegate.readers.chunks import DeclaredColumn, DeclaredTable, Notes
from lakegate.readers.grid.evidence import Row, is_comment, is_rule, shown, starts_plainly, value_kind
from lakegate.readers.grid.labels import whole_header
from lakegate.readers.grid.top import Grid
from lakegate.readers.passed_over import LONG_HEADER, PassedOver


@dataclass(frozen=True)
class Layout:
    """Rows are given by their places in the grid."""

    headers: tuple[str, ...]
    """Without a header: the known columns if their number fits, or else empty strings."""
    first_data_row: int
    header_rows: tuple[int, ...] = ()
    passed_over: Mapping[int, str] = field(default_factory=dict)
    """What each row above the data is, unless it is blank or the header."""
    warnings: tuple[str, ...] = ()
    comments: tuple[str | None, ...] = ()
    """For a header of several rows, each column's labels and unit."""

    def notes(self, lines: Sequence[int], noun: str) -> Notes:
        """`lines` has the line, or the row in its sheet, of each row above the data."""
        header, passed_over = "none", [PassedOver(lines[at], lines[at], kind) for at, kind in self.passed_over.items()]
        if len(self.header_rows) > 1:
            first, last = lines[self.header_rows[0]], lines[self.header_rows[-1]]
            header = f"{noun}s {first}-{last}"
            passed_over.append(PassedOver(first, last, LONG_HEADER))
        elif self.header_rows:
            header = f"{noun} {lines[self.header_rows[0]]}"
        described = zip(self.headers, self.comments, strict=False)
        columns = tuple(
            DeclaredColumn(name, None, description=None if comment == name else comment) for name, comment in described
        )
        declared = DeclaredTable("", columns) if columns else None
        return Notes({"header": header}, self.warnings, declared, tuple(passed_over))


def find_header(rows: Sequence[Row], settings: ReaderSettings, known_columns: Sequence[str]) -> Layout:
    """Rows may be ragged or padded, with "" for an empty cell. Those above a stated first row are left out already."""
    if settings.header is not False and starts_plainly(rows):
        return Layout(tuple(rows[0]), 1, (0,))
    grid = Grid(rows, known_columns)
    if not grid.rows:
        return Layout((), len(rows))
    is_stated = settings.area.first_row is not None
    top = 0 if is_stated else grid.past_comments() if settings.header is False else grid.top()
    has_header, doubt = grid.judge(top) if settings.header is None else (settings.header, None)
    warnings, start, end = [doubt] if doubt else [], top, top
    names = tuple(known_columns) if len(known_columns) == grid.width else ("",) * grid.width
    header = whole_header(grid, top, may_rise=not is_stated, may_descend=not settings.header) if has_header else None
    if header:
        names, start, end = header.names, header.rows.start, header.rows.stop
        # A header that is itself a comment may have more comments beneath it, such as the columns' types.
        while is_comment(grid.rows[end - 1]) and grid.names_columns(end) and is_comment(grid.rows[end]):
            end += 1
        if (below := grid.weigh(end)).names and below.typed_columns > 1 and not any(map(value_kind, grid.rows[end])):
            warnings.append(
                f"{shown(grid.rows[end])} is read as a record, though it has words where the others have values. "
                "If it is the header, say so with `reader: skip_rows`."
            )
    if doubtful := [grid.rows[at] for at in range(start) if grid.might_be_record(at)]:
        warnings.append(
            f"Passed over {len(doubtful)} row(s) as titles, first {shown(doubtful[0])}. "
            "If that is wrong, set `reader: skip_rows`."
        )
    first_data_row = grid.positions[end - 1] + 1 if header else grid.positions[top]
    if header and first_data_row < len(rows) and is_rule(rows[first_data_row]):
        first_data_row += 1
    header_rows = tuple(grid.positions[at] for at in header.rows) if header else ()
    above = {at: _kind(rows[at]) for at in range(first_data_row) if at not in header_rows and "".join(rows[at]).strip()}
    comments = header.comments if header else ()
    return Layout(names, first_data_row, header_rows, above, tuple(warnings), comments)


def _kind(row: Row) -> str:
    return "ruled line" if is_rule(row) else "comment" if is_comment(row) else "title"
