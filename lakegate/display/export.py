"""How an export looks."""

from collections.abc import Iterator

from rich.console import RenderableType

from lakegate.display.text import plain, warning
from lakegate.export.run import Export
from lakegate.gates.results import counted, listed


def export_view(export: Export) -> Iterator[RenderableType]:
    tables = [one.name if one.rows is None else f"{one.name} ({counted(one.rows, 'row')})" for one in export.tables]
    yield plain(f"Wrote {export.path}: {', '.join(listed(tables, 20))}.", "green")
    if export.receipt_sha256:
        yield plain(
            f"It is a Data Package, which `lakegate verify` checks. Its receipt's SHA-256 is {export.receipt_sha256}."
        )
    yield from map(warning, export.warnings)
