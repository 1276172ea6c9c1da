"""Finds the header, if there is one, among the first rows of a grid of text cells: a CSV file or a sheet."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from lakegate.contracts.reader_settings import ReaderSettings
from lakegate.errors import UnreadableFile
from lakegate.readers.chunks import DeclaredColumn, DeclaredTable, Notes
from lakegate.readers.grid.evidence import (
    Row,
    filled,
    is_comment,
    is_rule,
    shown,
    starts_plainly,
)
from lakegate.readers.grid.joining import has_units, header_around
from lakegate.readers.grid.names import best_known, comments, fewest_telling_apart, joined, labels_by_column, letters
from lakegate.readers.grid.top import Grid

_WITH_UNIT = re.compile(r"(.+) \(([^()]+)\)")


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
    labels: tuple[Row, ...] = ()
    """For such a header, each column's label in each of its rows."""

    def require_units(self, file: str, known_comments: Sequence[str]) -> None:
        """Feet must not land in a column of metres."""
        known = {found[1]: found[2] for found in map(_WITH_UNIT.fullmatch, known_comments) if found}
        for labels, unit in (found.groups() for text in self.comments if (found := _WITH_UNIT.fullmatch(text or ""))):
            if known.get(labels, unit) != unit:
                raise UnreadableFile(
                    file,
                    f"Its column {labels!r} is in {unit!r}, and the table's is in {known[labels]!r}. Convert the file, "
                    "or load it into another table. If both mean the same, take the unit out of the column's "
                    "`description`.",
                )

    def notes(self, lines: Sequence[int], noun: str) -> Notes:
        """`lines` has the line, or the row in its sheet, of each row above the data."""
        header = "none"
        if len(self.header_rows) > 1:
            header = f"{noun}s {lines[self.header_rows[0]]}-{lines[self.header_rows[-1]]}"
        elif self.header_rows:
            header = f"{noun} {lines[self.header_rows[0]]}"
        described = zip(self.headers, self.comments, strict=False)
        columns = [DeclaredColumn(name, None, description=None if text == name else text) for name, text in described]
        declared = DeclaredTable("", tuple(columns)) if columns else None
        return Notes({"header": header}, self.warnings, declared, len(self.header_rows))


def has_plain_header(rows: Sequence[Row], settings: ReaderSettings) -> bool:
    """Whether the first row is the header, and no further study is needed."""
    is_plain = (settings.exact and bool(rows)) or (not settings.header_rows and starts_plainly(rows))
    return settings.header is not False and is_plain


def find_header(
    rows: Sequence[Row], settings: ReaderSettings, known_columns: Sequence[str], known_comments: Sequence[str] = ()
) -> Layout:
    """Rows may be ragged or padded, with "" for an empty cell. Those above a stated first row are left out already."""
    if has_plain_header(rows, settings):
        return Layout(tuple(rows[0]), 1, (0,))
    grid = Grid(rows, known_columns)
    if not grid.rows:
        return Layout((), len(rows))
    is_placed, has_header = settings.area.first_row is not None, True if settings.header_rows else settings.header
    top = 0 if is_placed else grid.past_comments() if has_header is False else grid.top()
    has_header, doubt = grid.judge(top) if has_header is None else (has_header, None)
    warnings, named, first_data_row = [doubt] if doubt else [], range(top, top), grid.positions[top]
    names: Row = known_columns if len(known_columns) == grid.width else ("",) * grid.width
    described: tuple[str | None, ...] = ()
    if has_header:
        named = _header_rows(grid, top, settings)
        named = _without_records(grid, named, top, known_comments) if settings.header is None else named
        names, described = _names(grid, named, top, joins_all=bool(settings.header_rows))
        if len(named) < (settings.header_rows or 0) and named.stop < len(grid.rows):
            warnings.append(
                f"{shown(grid.rows[named.stop])} may be a record, so it is read as one despite "
                "`reader: header_rows`. If it is part of the header, also set `header: true`."
            )
        end = named.stop
        # A header that is itself a comment may have more comments beneath it, such as the columns' types.
        while is_comment(grid.rows[end - 1]) and grid.names_columns(end) and is_comment(grid.rows[end]):
            end += 1
        first_data_row = grid.positions[end - 1] + 1
        if first_data_row < len(rows) and is_rule(rows[first_data_row]):
            first_data_row += 1
    if doubtful := [grid.rows[at] for at in range(named.start) if grid.might_be_record(at)]:
        warnings.append(
            f"Of the titles that were passed over, {len(doubtful)} could be a record, first {shown(doubtful[0])}. "
            "If that is wrong, set `reader: skip_rows`."
        )
    header_rows = tuple(grid.positions[at] for at in named)
    above = {at: _kind(rows[at]) for at in range(first_data_row) if at not in header_rows and "".join(rows[at]).strip()}
    labels = labels_by_column(_padded(grid, named)) if named[1:] else ()
    return Layout(tuple(names), first_data_row, header_rows, above, tuple(warnings), described, labels)


def _kind(row: Row) -> str:
    return "ruled line" if is_rule(row) else "comment" if is_comment(row) else "title"


def _header_rows(grid: Grid, top: int, settings: ReaderSettings) -> range:
    """As many rows as the contract states, or those that give the table's columns. Only failing both is it a guess."""
    may_rise, count = settings.area.first_row is None, settings.header_rows or settings.header
    if count == 1:
        return range(top, top + 1)
    guessed = header_around(grid, top, may_rise)
    if count:
        return guessed if len(guessed) == count else _counted_rows(grid, top, guessed, settings)
    if known := best_known(_padded(grid, guessed), grid.known):
        start = guessed.start + known[0].start
        return range(start, start + len(known[0]))
    return guessed


def _counted_rows(grid: Grid, top: int, guessed: range, settings: ReaderSettings) -> range:
    """The run of `header_rows` rows around `top` that is most like a header."""
    count = settings.header_rows or 1

    def likeness(rows: range) -> tuple[int, ...]:
        known = best_known(_padded(grid, rows), grid.known)
        unlike = sum(grid.looks_like_record(at) or (at < top and not filled(grid.rows[at][1:])) for at in rows)
        return len(grid.known & letters(known[1])) if known else 0, -unlike, len(set(rows) & set(guessed)), rows.start

    starts = range(max(top - count + 1, 0), top + 1) if settings.area.first_row is None else [top]
    return max((range(start, min(start + count, len(grid.rows))) for start in starts), key=likeness)


def _without_records(grid: Grid, named: range, top: int, known_comments: Sequence[str]) -> range:
    """A later file may lack the row of units that the first one had, and its first record must not take that place."""
    if len(named) < 2 or not (known := best_known(_padded(grid, named), grid.known)):
        return named
    if set(filter(None, _names(grid, named, top, joins_all=False)[1])) & set(known_comments) - set(known[1]):
        return named
    evident = header_around(grid, top, may_rise=False)
    for at in range(named.start + known[0].stop, named.stop):
        # Without comments to go by, a person has stated the rows, and only a row with values is doubted.
        if at not in evident and (known_comments or grid.looks_like_record(at)):
            return range(named.start, at)
    return named


def _names(grid: Grid, named: range, top: int, joins_all: bool) -> tuple[Row, tuple[str | None, ...]]:
    """The columns' names, and their comments."""
    if len(named) == 1:
        return grid.rows[named.start], ()
    rows = dict(zip(named, _padded(grid, named), strict=True))
    known = best_known(list(rows.values()), grid.known)
    units = next((rows.pop(at) for at in named if at > max(top, named.start) and has_units(grid, at)), None)
    levels, main = list(rows.values()), min(max(top - named.start, 0), len(rows) - 1)
    names = known[1] if known else joined(levels) if joins_all else fewest_telling_apart(levels, main)
    if not names[0].strip():  # the first column, of labels, may have its name in any row
        firsts = (grid.rows[at][0] for at in reversed(named) if grid.rows[at][0].strip())
        names = (next((name for name in firsts if not known or letters([name]) & grid.known), ""), *names[1:])
    return names, comments(levels, units and [cell * (cell != name) for cell, name in zip(units, names, strict=True)])


def _padded(grid: Grid, rows: range) -> list[Row]:
    width = max(len(grid.rows[at]) for at in rows)
    return [[*grid.rows[at], *[""] * (width - len(grid.rows[at]))] for at in rows]
