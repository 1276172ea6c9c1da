"""An index's report as people read it."""

from collections.abc import Iterator
from dataclasses import astuple

from rich.console import RenderableType, group

from lakegate.display.text import grid, notice, plain, warning
from lakegate.gates.results import listed
from lakegate.index.report import IndexReport

_SOURCES = ("source", "files", "indexed", "changed", "unchanged", "failed", "records read", "skipped", "rejected")
_TABLES = ("table", "read", "written", "rejected", "duplicate", "replaced", "total")


@group()
def index_view(report: IndexReport) -> Iterator[RenderableType]:
    if report.sources:
        yield from (grid([*_SOURCES, "rows"], map(astuple, report.sources.values())), "")
    yield grid(_TABLES, sorted(map(astuple, report.tables.values())))
    first_run = not any(s.files_unchanged or s.files_replaced for s in report.sources.values()) and not report.gone
    drift = {"Added": [] if first_run else report.added, "Changed": report.changed, "Gone": report.gone}
    for what, paths in drift.items():
        if paths:
            yield plain("\n  ".join([f"\n{what}:", *listed(paths, 20)]))
    yield plain(f"\nIndex: {report.database}\nManifest: {report.manifest}")
    if report.earlier_manifest:
        yield plain(f"The earlier manifest is kept as {report.earlier_manifest}.")
    yield from map(warning, report.warnings)
    yield from (notice(error, "red") for error in listed(report.errors[:-1], 20) + report.errors[-1:])
