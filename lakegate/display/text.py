"""The pieces that every view is made of. Text from files is never taken for markup or terminal codes."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Number
from typing import Any

from rich import box
from rich.console import Console, ConsoleOptions
from rich.table import Table
from rich.text import Text

_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


class Notice(Text):
    """A line that is no part of the result. The shell prints it to standard error."""


NOTHING_YET = Notice("Nothing is loaded yet. Start with `lakegate load SOURCE`.")


def plain(value: object, style: str = "") -> Text:
    return Text(_CONTROLS.sub(lambda found: repr(found[0])[1:-1], str(value)), style)


def notice(message: str, style: str = "") -> Notice:
    return Notice(plain(message).plain, style)


def warning(message: str) -> Notice:
    return notice(f"Warning: {message}", "yellow")


@dataclass(frozen=True)
class Facts:
    """Labels with values that wrap beside them. Empty values are left out. A grid would pad every line with spaces."""

    facts: Mapping[str, object]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        width = max(map(len, self.facts)) + 2
        for label, value in self.facts.items():
            lines = plain(value).wrap(console, max(options.max_width - width - 2, 20)) if value else ()
            for number, line in enumerate(lines):
                line.rstrip()
                yield Text.assemble((f"  {'' if number else label:<{width}}", "dim"), line)


def grid(headers: Sequence[str], rows: Iterable[Sequence[Any]], separators: bool = True) -> Table:
    """A table with its numbers right-aligned. Counts get thousands `separators`; data should not."""

    def cell(value: Any) -> Text:
        if value is None:
            return plain("NULL", "dim")
        return plain(f"{value:,}" if separators and type(value) is int else value)

    rows = list(rows)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for place, header in enumerate(headers):
        numeric = any(isinstance(row[place], Number) and not isinstance(row[place], bool) for row in rows)
        table.add_column(plain(header), justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(cell, row))
    return table
