"""How the result of `inspect` looks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderableType
from rich.text import Text

from lakegate.conform.suggestions import to_paste
from lakegate.display.text import Facts, grid, plain
from lakegate.gates.results import counted, listed
from lakegate.onboarding.inspection.profile import (
    ColumnProfile,
    Profile,
    TableProfile,
    read_as,
    share,
    short,
    value_range,
)


def profile_view(profile: Profile) -> Iterator[RenderableType]:
    under = f", read under {profile.contract_path}" if profile.contract_path else ""
    yield plain(f"{profile.source}: {counted(len(profile.tables), 'table')}{under}", "bold")
    yield from (plain(note, "yellow") for note in profile.notes)
    yield from (Group("", *table_view(table)) for table in profile.tables)
    if profile.passed_over:
        yield plain("\n  ".join(["\nNot read:", *listed([f"{path}: {why}" for path, why in profile.passed_over], 20)]))
    if suggestions := [one for table in profile.tables for one in table.suggestions]:
        yield from ("", plain("Suggestions", "bold"))
        for table in profile.tables:
            yield from (plain(f"- {table.name}: {one.why}") for one in table.suggestions)
        yield ""
        # A line that was wrapped could not be pasted.
        lines = to_paste(suggestions, profile.dataset)
        yield from (Text(plain(line).plain, overflow="ignore", no_wrap=True) for line in lines)


def table_view(table: TableProfile) -> Iterator[RenderableType]:
    size = f": {counted(table.rows, 'row')}, {counted(len(table.columns), 'column')}"
    yield Text.assemble(plain(table.name, "bold cyan"), size)
    facts = {
        "looked at": table.sampled and f"{table.sampled} only; --all reads everything",
        "files": ", ".join(listed(table.files, 4)),
        "read as": read_as(table),
        "partitions": ", ".join(table.partition_by),
        "key" if table.key_is_stated else "suggested key": ", ".join(table.key) or "none found",
    }
    yield from (Facts(facts), "", _Fitted(table))
    if anomalies := table.anomalies:
        yield from ("", plain("Anomalies", "bold"))
        yield from (plain(f"- {line}", "yellow") for line in listed(anomalies, 40))


@dataclass(frozen=True)
class _Fitted:
    """A table's columns and first rows, shortened to the width of the screen."""

    table: TableProfile

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[RenderableType]:
        yield _columns(self.table.columns, options.max_width)
        if self.table.first_rows:
            yield from _first_rows(self.table, options.max_width)


def _columns(columns: Sequence[ColumnProfile], width: int) -> RenderableType:
    type_width, range_width = (24, 19) if width >= 120 else (13, 11)
    rows: list[list[Any]] = []
    for column in columns:
        distinct = "" if column.distinct is None else column.distinct
        kind, values = short(column.type, type_width), value_range(column, range_width)
        rows.append([column.name, kind, share(column.null_rate), distinct, values])
    headers = ["column", "type", "null", "distinct", "range"]
    used = sum(3 + max(cell_len(str(cell)) for cell in cells) for cells in zip(headers, *rows, strict=True))
    for row, column in zip(rows, columns, strict=True):
        row.append(short(", ".join(column.examples), min(60, max(12, width - used))))
    return grid([*headers, "examples"], rows)


def _first_rows(table: TableProfile, room: int) -> Iterator[RenderableType]:
    rows = [{name: v if v is None else short(v) for name, v in row.items()} for row in table.first_rows]
    names: list[str] = []
    for name in rows[0]:
        room -= 3 + max(cell_len(short(name)), *(cell_len(row[name] or "NULL") for row in rows))
        if room < 0 and names:
            break
        names.append(name)
    yield from ("", grid(list(map(short, names)), [[row[name] for name in names] for row in rows]))
    if hidden := len(rows[0]) - len(names):
        yield plain(f"and {counted(hidden, 'more column')}", "dim")
