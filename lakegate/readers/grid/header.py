"""Finds the header, if there is one, among the first rows of a grid of text cells: a CSV file or a sheet."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, islice

from lakegate.contracts.names import fold
from lakegate.contracts.reader_settings import ReaderSettings
from lakegate.readers.grid import evidence
from lakegate.readers.grid.evidence import Evidence, Row, filled, is_comment, value_kind

_MAX_TITLE_ROWS = 50
_ROWS_WEIGHED = 12


@dataclass(frozen=True)
class Layout:
    headers: tuple[str, ...]
    """Without a header: the known columns if their number fits, or else empty strings."""
    first_data_row: int
    header_row: int | None = None
    passed_over: tuple[int, ...] = ()
    """The titles and comments that are neither header nor data. Blank rows are not listed."""
    warnings: tuple[str, ...] = ()

    def facts(self, numbers: Sequence[int], noun: str) -> dict[str, str]:
        """`numbers` has the line, or the row in its sheet, of each row above the data."""
        facts = {"header": "none" if self.header_row is None else f"{noun} {numbers[self.header_row]}"}
        above = ", ".join(str(numbers[at]) for at in self.passed_over)
        return facts | ({"passed over": f"{noun} {above}"} if above else {})


def find_header(rows: Sequence[Row], settings: ReaderSettings, known_columns: Sequence[str]) -> Layout:
    """Rows may be ragged or padded, with "" for an empty cell. Those that `skip_rows` names are left out already."""
    if settings.header is not False and evidence.starts_plainly(rows):
        return Layout(tuple(rows[0]), 1, header_row=0)
    grid = _Grid(rows, known_columns)
    if not grid.rows:
        return Layout((), len(rows))
    top = 0 if settings.skip_rows is not None else grid.past_comments() if settings.header is False else grid.top()
    has_header, doubt = grid.judge(top) if settings.header is None else (settings.header, None)
    warnings, above, last = [doubt] if doubt else [], list(range(top)), top
    headers = tuple(known_columns) if len(known_columns) == grid.width else ("",) * grid.width
    if has_header:
        headers = tuple(grid.rows[top])
        if top and (grouped := _under_groups(grid.rows[top - 1], headers)):
            headers, above = grouped, above[:-1]
        # A header that is itself a comment may have more comments beneath it, such as the columns' types.
        while is_comment(grid.rows[last]) and grid.names_columns(last + 1) and is_comment(grid.rows[last + 1]):
            above.append(last := last + 1)
        below = grid.weigh(last + 1)
        if below.names and below.typed_columns > 1 and not any(map(value_kind, grid.rows[last + 1])):
            warnings.append(
                f"{_shown(grid.rows[last + 1])} is read as a record, but looks like units or more of the header. "
                "Remove it, or make it the header with `reader: skip_rows`."
            )
    if doubtful := [grid.rows[at] for at in above if grid.might_be_record(at)]:
        warnings.append(
            f"Passed over {len(doubtful)} row(s) as titles, first {_shown(doubtful[0])}. "
            "If that is wrong, set `reader: skip_rows`."
        )
    header_row, passed_over = grid.positions[top] if has_header else None, tuple(grid.positions[at] for at in above)
    return Layout(headers, grid.positions[last] + has_header, header_row, passed_over, tuple(warnings))


class _Grid:
    """The rows that are not blank, with the shape of the table that most of them form."""

    def __init__(self, rows: Sequence[Row], known_columns: Sequence[str]) -> None:
        self.positions = [at for at, row in enumerate(rows) if "".join(row).strip()]
        self.rows = [rows[at] for at in self.positions]
        self.known_count = len(known_columns)
        self.known = _letters(known_columns)
        table = [row for row in self.rows if not is_comment(row)] or self.rows
        widths = Counter(len(row) for row in table if len(row) > 1)
        # On a tie, rows that agree at the bottom are the table, and those at the top are its details.
        bottom = len(table[-1]) if table and widths[len(table[-1])] > 1 else 0
        self.width = max(widths, key=lambda width: (widths[width], width == bottom), default=1)
        self.usual_fill = max(map(filled, table[-_ROWS_WEIGHED:]), default=0)
        self.weigh = cache(self._weigh)

    def beneath(self, at: int) -> list[Row]:
        # A header that comes again, as in joined files, says nothing about the values.
        alike = (row for row in self.rows[at + 1 :] if len(row) == self.width and row != self.rows[at])
        return list(islice(alike, _ROWS_WEIGHED))

    def _weigh(self, at: int) -> Evidence:
        return evidence.weigh(self.rows[at], self.beneath(at)) if at < len(self.rows) else Evidence(0, 0, 0)

    def names_columns(self, at: int) -> bool:
        return self.weigh(at).is_clearly_header and not self.weigh(at).values

    def is_known_header(self, at: int) -> bool:
        found = len(self.known and self.known & _letters(self.rows[at]))
        return 2 * found > max(filled(self.rows[at]), min(len(self.known), self.usual_fill))

    def past_comments(self) -> int:
        """The first row that is more than a remark; `#1,red` and `#id,name` are more."""

        def is_more(row: Row) -> bool:
            if self.width == 1:
                return row[0][1:2] not in ("", " ", "#", "/")
            is_prose = row[0][1:2] == " " and all(cell.startswith(" ") for cell in row[1:]) and " " in row[0][2:]
            return len(row) == self.width and filled(row) >= min(2, self.usual_fill) and not is_prose

        return next((at for at, row in enumerate(self.rows) if not is_comment(row) or is_more(row)), 0)

    def top(self) -> int:
        """The header, or else the first record."""
        for at, row in enumerate(self.rows[:_MAX_TITLE_ROWS] if self.known else ()):
            if self.is_known_header(at):
                return at
            if len(row) == self.width and self.weigh(at).is_record:
                break
        start = self.past_comments()
        for at in range(start, min(start + _MAX_TITLE_ROWS, len(self.rows))):
            if self.is_known_header(at) or (at > start and self._heads_the_table(at, start)):
                return at
            if self._is_surely_in_table(at):
                break
        return next(at for at in range(start, len(self.rows)) if not self._is_lone_title(at))

    def _heads_the_table(self, at: int, start: int) -> bool:
        """Whether a row is plainly a header, and everything above it is less of one."""
        row, weight = self.rows[at], self.weigh(at)
        if len(row) != self.width or 2 * filled(row) <= self.usual_fill or not weight.is_clearly_header:
            return False
        return (self._is_set_apart(at - 1) and not self.weigh(start).names) or all(
            is_comment(above) != is_comment(row)
            or (filled(above) < filled(row) and not self._lacks_only_outer_names(index))
            or (len(above) != self.width and weight.names == weight.typed_columns)
            for index, above in enumerate(self.rows[start:at], start)
        )

    def _lacks_only_outer_names(self, at: int) -> bool:
        row = self.rows[at]
        is_solid = all(cell.strip() for cell in row[1:-1]) and filled(row) > 1
        return is_solid and len(row) == self.width and self.weigh(at).is_clearly_header

    def _is_surely_in_table(self, at: int) -> bool:
        row = self.rows[at]
        if evidence.numbers_its_columns(row) and not value_kind(row[0]):
            return False
        if filled(row) > 1 and all(value_kind(cell) for cell in row if cell.strip()):
            return True
        is_whole = len(row) == self.width and filled(row) >= self.usual_fill and not is_comment(row)
        return is_whole and (not self._is_set_apart(at) or self.weigh(at).is_record)

    def _is_set_apart(self, at: int) -> bool:
        return at + 1 < len(self.rows) and self.positions[at + 1] - self.positions[at] > 1

    def _is_lone_title(self, at: int) -> bool:
        """Whether a single text stands above wider rows, where no header is plain to see."""
        row, rest = self.rows[at], self.rows[at + 1 :]
        if not rest or filled(row) > 1 or self.usual_fill < 2 or value_kind("".join(row)):
            return False
        if len(row) < self.width:
            # Beneath a lone name, one wide row among narrow ones is a bad row, not the table.
            return 2 * sum(len(other) > 1 for other in rest) >= len(rest)
        is_above_records = self.weigh(at).is_record or self.weigh(at + 1).is_record
        return not is_above_records and (self._is_set_apart(at) or self.usual_fill > 2)

    def judge(self, top: int) -> tuple[bool, str | None]:
        """Whether the top row is a header, and any doubt about that."""
        if self.is_known_header(top):
            return True, None
        row, weight = self.rows[top], self.weigh(top)
        fits_known, shares_a_name = self.known_count == len(row), bool(self.known & _letters(row))
        as_data = f"No header was found, so {_shown(row)} is a record. If it is the header, set `reader: header: true`."
        as_header = f"Took {_shown(row)} for the header. If it is a record, set `reader: header: false`."
        if weight.is_record:
            return False, None if fits_known and not weight.names else as_data
        if weight.names:
            return True, as_header if weight.values or 3 * weight.names < weight.typed_columns else None
        stands_out = evidence.differs_in_style(row, self.beneath(top))
        if fits_known and not shares_a_name:
            return False, as_data if stands_out else None
        if weight.typed_columns and 2 * filled(row) < self.usual_fill:
            return False, as_data
        return True, None if shares_a_name or stands_out else as_header

    def might_be_record(self, at: int) -> bool:
        near = range(at + 1, min(at + 4, len(self.rows)))
        has_header_near = any(self.is_known_header(other) or self.weigh(other).is_clearly_header for other in near)
        return not is_comment(self.rows[at]) and (filled(self.rows[at]) > 1 or not has_header_near)


def _under_groups(groups: Row, names: Row) -> tuple[str, ...] | None:
    """Repeated names told apart by the row of groups above them, as `min` under `North` and under `South`."""
    named = [name for name in names if name.strip()]
    if len(groups) != len(names) or filled(groups) < 2 or len(set(named)) == len(named) or is_comment(groups):
        return None
    spread: Iterable[str] = accumulate(map(str.strip, groups), lambda left, own: own or left)
    return tuple(f"{group} {name}".strip() for group, name in zip(spread, names, strict=True))


def _letters(names: Row) -> set[str]:
    return {fold(name[:300]).replace("_", "") for name in names} - {""}


def _shown(row: Row) -> str:
    text = ", ".join(cell.strip() for cell in row if cell.strip())
    return repr(text if len(text) <= 60 else text[:57] + "...")
