"""Finds the header, if there is one, among the first rows of a grid of text cells: a CSV file or a sheet."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from lakegate.contracts.names import fold
from lakegate.contracts.reader_settings import ReaderSettings
from lakegate.readers.header_evidence import (
    Evidence,
    Row,
    differs_in_style,
    has_values,
    is_all_names,
    numbers_its_columns,
    value_kind,
    weigh,
)

_MAX_TITLE_ROWS = 50
_ROWS_WEIGHED = 12


@dataclass(frozen=True)
class Layout:
    headers: tuple[str, ...]
    """Without a header: the known columns if their number fits, or else empty strings."""
    first_data_row: int
    has_header: bool
    header_row: int | None = None
    passed_over: tuple[int, ...] = ()
    """The titles and comments that are neither header nor data. Blank rows are not listed."""
    warnings: tuple[str, ...] = ()


def find_header(rows: Sequence[Row], settings: ReaderSettings, known_columns: Sequence[str]) -> Layout:
    """Rows may be ragged or padded, with "" for an empty cell. `skip_rows` counts from `rows[0]`, blank rows too."""
    skipped = min(settings.skip_rows or 0, len(rows))
    if settings.header is not False and _starts_plainly(rows[skipped:]):
        return Layout(tuple(rows[skipped]), skipped + 1, has_header=True, header_row=skipped)
    grid = _Grid(rows, skipped, known_columns)
    if not grid.rows:
        return Layout((), len(rows), has_header=False)
    if settings.skip_rows is not None:
        top = 0
    elif settings.header is False:
        top = grid.past_comments()
    else:
        top = grid.top()
    has_header, doubt = grid.judge(top) if settings.header is None else (settings.header, None)
    warnings = [doubt] if doubt else []
    above = list(range(top))
    if not has_header:
        headers = tuple(known_columns) if len(known_columns) == grid.width else ("",) * grid.width
        first_data_row = grid.positions[top]
    else:
        headers, last = tuple(grid.rows[top]), grid.last_header_row(top)
        if top and (grouped := _under_groups(grid.rows[top - 1], headers)):
            headers, above = grouped, above[:-1]
        above += range(top + 1, last + 1)
        first_data_row = grid.positions[last] + 1
        if last + 1 < len(grid.rows) and grid.is_second_header(last + 1):
            warnings.append(
                f"{_shown(grid.rows[last + 1])} is read as a record, but looks like units or more of the header. "
                "Remove it, or make it the header with `reader: skip_rows`."
            )
    if doubtful := [grid.rows[at] for at in above if grid.might_be_record(at)]:
        warnings.append(
            f"Passed over {len(doubtful)} row(s) as titles, first {_shown(doubtful[0])}. "
            "If that is wrong, set `reader: skip_rows`."
        )
    passed_over = tuple(grid.positions[at] for at in above)
    header_row = grid.positions[top] if has_header else None
    return Layout(headers, first_data_row, has_header, header_row, passed_over, tuple(warnings))


def is_comment(row: Row) -> bool:
    return bool(row) and row[0].startswith(("#", "//"))


def _starts_plainly(rows: Sequence[Row]) -> bool:
    """Names right above even rows of values: the usual file, which thousands at a time must not be slow."""
    if len(rows) < 2 or len(set(map(len, rows))) > 1 or is_comment(rows[0]) or not is_all_names(tuple(rows[0])):
        return False
    return has_values(rows[1], at_least=2)


class _Grid:
    """The rows that are not blank, with the shape of the table that most of them form."""

    def __init__(self, rows: Sequence[Row], skipped: int, known_columns: Sequence[str]) -> None:
        self.positions = [at for at in range(skipped, len(rows)) if "".join(rows[at]).strip()]
        self.rows = [rows[at] for at in self.positions]
        self.known_count = len(known_columns)
        self.known = {_letters(name) for name in known_columns} - {""}
        table = [row for row in self.rows if not is_comment(row)] or self.rows
        widths = Counter(len(row) for row in table if len(row) > 1)
        # On a tie, rows that agree at the bottom are the table, and those at the top are its details.
        bottom = len(table[-1]) if table and widths[len(table[-1])] > 1 else 0
        self.width = max(widths, key=lambda width: (widths[width], width == bottom), default=1)
        self.usual_fill = max((_fill(row) for row in table[-_ROWS_WEIGHED:]), default=0)
        self._weighed: dict[int, Evidence] = {}

    def beneath(self, at: int) -> list[Row]:
        # A header that comes again, as in joined files, says nothing about the values.
        alike = (row for row in self.rows[at + 1 :] if len(row) == self.width and row != self.rows[at])
        return list(islice(alike, _ROWS_WEIGHED))

    def evidence(self, at: int) -> Evidence:
        if at not in self._weighed:
            self._weighed[at] = weigh(self.rows[at], self.beneath(at))
        return self._weighed[at]

    def is_known_header(self, at: int) -> bool:
        found = len(self.known and self.known & {_letters(cell) for cell in self.rows[at]})
        return 2 * found > max(_fill(self.rows[at]), min(len(self.known), self.usual_fill))

    def past_comments(self) -> int:
        """The first row that is more than a remark; `#1,red` and `#id,name` are more."""
        for at, row in enumerate(self.rows):
            if not is_comment(row):
                return at
            if self.width == 1:
                if row[0][1:2] not in ("", " ", "#", "/"):
                    return at
            elif len(row) == self.width and _fill(row) >= min(2, self.usual_fill) and not _is_prose(row):
                return at
        return 0

    def top(self) -> int:
        """The header, or else the first record."""
        for at in range(min(_MAX_TITLE_ROWS, len(self.rows)) if self.known else 0):
            if self.is_known_header(at):
                return at
            if len(self.rows[at]) == self.width and self.evidence(at).is_record:
                break
        start = self.past_comments()
        for at in range(start, min(start + _MAX_TITLE_ROWS, len(self.rows))):
            if self.is_known_header(at) or (at > start and self._heads_the_table(at, start)):
                return at
            if self._is_surely_in_table(at):
                break
        lone = start
        while lone + 1 < len(self.rows) and self._is_lone_title(lone):
            lone += 1
        return lone

    def _heads_the_table(self, at: int, start: int) -> bool:
        """Whether a row is plainly a header, and everything above it is less of one."""
        row = self.rows[at]
        if len(row) != self.width or 2 * _fill(row) <= self.usual_fill or not self.evidence(at).is_clearly_header:
            return False
        return all(
            is_comment(above) != is_comment(row)
            or (_fill(above) < _fill(row) and not self._lacks_only_outer_names(index))
            or (len(above) != self.width and self.evidence(at).names == self.evidence(at).typed_columns)
            or self.positions[at] - self.positions[at - 1] > 1 > self.evidence(start).names
            for index, above in enumerate(self.rows[start:at], start)
        )

    def _lacks_only_outer_names(self, at: int) -> bool:
        row = self.rows[at]
        is_solid = all(cell.strip() for cell in row[1:-1]) and _fill(row) > 1
        return is_solid and len(row) == self.width and self.evidence(at).is_clearly_header

    def _is_surely_in_table(self, at: int) -> bool:
        row = self.rows[at]
        if numbers_its_columns(row) and not value_kind(row[0]):
            return False
        if _fill(row) > 1 and all(value_kind(cell) for cell in row if cell.strip()):
            return True
        if len(row) != self.width or _fill(row) < self.usual_fill or is_comment(row):
            return False
        return not self._is_set_apart(at) or self.evidence(at).is_record

    def _is_set_apart(self, at: int) -> bool:
        return at + 1 < len(self.rows) and self.positions[at + 1] - self.positions[at] > 1

    def _is_lone_title(self, at: int) -> bool:
        """Whether a single text stands above wider rows, where no header is plain to see."""
        row = self.rows[at]
        if _fill(row) > 1 or self.usual_fill < 2 or value_kind("".join(row)):
            return False
        if len(row) < self.width:
            # Beneath a lone name, one wide row among narrow ones is a bad row, not the table.
            return 2 * sum(len(other) > 1 for other in self.rows[at + 1 :]) >= len(self.rows[at + 1 :])
        if self.evidence(at).is_record or self.evidence(at + 1).is_record:
            return False
        return self._is_set_apart(at) or self.usual_fill > 2

    def judge(self, top: int) -> tuple[bool, str | None]:
        """Whether the top row is a header, and any doubt about that."""
        if self.is_known_header(top):
            return True, None
        row, evidence = self.rows[top], self.evidence(top)
        fits_known = self.known_count == len(row)
        shares_a_name = bool(self.known & {_letters(cell) for cell in row})
        as_data = f"No header was found, so {_shown(row)} is a record. If it is the header, set `reader: header: true`."
        as_header = f"Took {_shown(row)} for the header. If it is a record, set `reader: header: false`."
        if evidence.is_record:
            return False, None if fits_known and not evidence.names else as_data
        if evidence.names:
            return True, as_header if evidence.values or 3 * evidence.names < evidence.typed_columns else None
        if fits_known and not shares_a_name:
            return False, as_data if differs_in_style(row, self.beneath(top)) else None
        if evidence.typed_columns and 2 * _fill(row) < self.usual_fill:
            return False, as_data
        return True, None if shares_a_name or differs_in_style(row, self.beneath(top)) else as_header

    def last_header_row(self, top: int) -> int:
        """A header that is itself a comment may have more comments beneath it, such as the columns' types."""
        last = top
        while last + 1 < len(self.rows) and is_comment(self.rows[last]) and is_comment(self.rows[last + 1]):
            evidence = self.evidence(last + 1)
            if evidence.values or not evidence.is_clearly_header:
                break
            last += 1
        return last

    def is_second_header(self, at: int) -> bool:
        return not has_values(self.rows[at], 1) and self.evidence(at).names > 0 and self.evidence(at).typed_columns > 1

    def might_be_record(self, at: int) -> bool:
        row = self.rows[at]
        return not is_comment(row) and (_fill(row) > 1 or not any(map(self.is_sure_header, (at + 1, at + 2, at + 3))))

    def is_sure_header(self, at: int) -> bool:
        return at < len(self.rows) and (self.is_known_header(at) or self.evidence(at).is_clearly_header)


def _under_groups(groups: Row, names: Row) -> tuple[str, ...] | None:
    """Repeated names told apart by the row of groups above them, as `min` under `North` and under `South`."""
    named = [name for name in names if name.strip()]
    if len(groups) != len(names) or _fill(groups) < 2 or len(set(named)) == len(named) or is_comment(groups):
        return None
    group, joined = "", []
    for above, name in zip(groups, names, strict=True):
        group = above.strip() or group
        joined.append(f"{group} {name}".strip())
    return tuple(joined)


def _fill(row: Row) -> int:
    return sum(1 for cell in row if cell.strip())


def _is_prose(row: Row) -> bool:
    return row[0][1:2] == " " and all(cell.startswith(" ") for cell in row[1:]) and " " in row[0][2:]


def _letters(name: str) -> str:
    return fold(name[:300]).replace("_", "")


def _shown(row: Row) -> str:
    text = ", ".join(cell.strip() for cell in row if cell.strip())
    return repr(text if len(text) <= 60 else text[:57] + "...")
