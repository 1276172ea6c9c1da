"""A profile as people read it."""

from collections.abc import Iterator, Sequence
from typing import Any

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderableType
from rich.text import Text

from lakegate.display.text import grid, plain
from lakegate.gates.results import counted, listed
from lakegate.load.views import view
from lakegate.onboarding.inspection.profile import ColumnProfile, Profile, TableProfile
from lakegate.onboarding.inspection.wording import read_as, share, short, value_range


@view.register
def render_profile(profile: Profile) -> RenderableType:
    under = f", read under {profile.contract_path}" if profile.contract_path else ""
    parts: list[RenderableType] = [plain(f"{profile.source}: {counted(len(profile.tables), 'table')}{under}", "bold")]
    parts += [plain(note, "yellow") for note in profile.notes]
    parts += [Group("", render_table(table)) for table in profile.tables]
    if profile.passed_over:
        lines = listed([f"{path}: {why}" for path, why in profile.passed_over], 20)
        parts += ["", plain("Not read:"), *(plain(f"  {line}") for line in lines)]
    return Group(*parts)


@view.register
def render_table(table: TableProfile) -> RenderableType:
    size = f": {counted(table.rows, 'row')}, {counted(len(table.columns), 'column')}"
    title = Text.assemble(plain(table.name, "bold cyan"), size)
    return Group(title, *_sections(table))


def _sections(table: TableProfile) -> Iterator[RenderableType]:
    facts = {
        "looked at": table.sampled and f"{table.sampled} only; --all reads everything",
        "files": ", ".join(listed(table.files, 4)),
        "read as": read_as(table),
        "partitions": ", ".join(table.partition_by),
        "key" if table.key_is_stated else "suggested key": ", ".join(table.key) or "none found",
    }
    yield from (Text.assemble((f"  {name:<15}", "dim"), plain(value)) for name, value in facts.items() if value)
    yield from ("", _Columns(table.columns))
    if table.first_rows:
        yield from ("", _FirstRows(table))
    if anomalies := table.anomalies:
        yield from ("", plain("Anomalies", "bold"))
        yield from (plain(f"- {line}", "yellow") for line in listed(anomalies, 40))


class _Columns:
    def __init__(self, columns: Sequence[ColumnProfile]) -> None:
        self._columns = columns

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[RenderableType]:
        wide = options.max_width >= 120
        rows: list[list[Any]] = [
            [
                column.name,
                short(column.type, 24 if wide else 13),
                share(column.null_rate),
                "" if column.distinct is None else column.distinct,
                value_range(column, 19 if wide else 11),
            ]
            for column in self._columns
        ]
        headers = ["column", "type", "null", "distinct", "range"]
        used = sum(3 + max(cell_len(str(cell)) for cell in cells) for cells in zip(headers, *rows, strict=True))
        for row, column in zip(rows, self._columns, strict=True):
            row.append(short(", ".join(column.examples), min(60, max(12, options.max_width - used))))
        yield grid([*headers, "examples"], rows)


class _FirstRows:
    """As many columns as fit."""

    def __init__(self, table: TableProfile) -> None:
        self._rows = [{name: v if v is None else short(v) for name, v in row.items()} for row in table.first_rows]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[RenderableType]:
        names, room = list[str](), options.max_width
        for name in self._rows[0]:
            room -= 3 + max(cell_len(short(name)), *(cell_len(row[name] or "NULL") for row in self._rows))
            if room < 0 and names:
                break
            names.append(name)
        yield grid(list(map(short, names)), [[row[name] for name in names] for row in self._rows])
        if hidden := len(self._rows[0]) - len(names):
            yield plain(f"and {counted(hidden, 'more column')}", "dim")
