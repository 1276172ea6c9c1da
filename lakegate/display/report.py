"""How a load's report looks."""

from collections.abc import Iterator

from rich.console import RenderableType, group
from rich.text import Text

from lakegate.display.text import grid, notice, plain, warning
from lakegate.gates.results import counted
from lakegate.load.report import LoadReport, TableReport
from lakegate.load.views import view

_COUNTS = ("read", "written", "rejected", "duplicate", "replaced", "total")


@view.register
@group()
def report_view(report: LoadReport) -> Iterator[RenderableType]:
    tables = [table for table in report.tables if table.status != "unchanged"]
    if tables and (report.success or any(table.status == "loaded" for table in tables)):
        rows = ([table.identifier, *(getattr(table, f"rows_{count}") for count in _COUNTS)] for table in tables)
        yield grid(["table", *_COUNTS], rows)
    if report.success:
        yield from _success(report, tables)
    yield from map(warning, report.warnings)
    yield from (warning(f"{table.name}: {message}") for table in report.tables for message in table.warnings)
    yield from (notice(error, "red") for error in report.errors)


def _success(report: LoadReport, tables: list[TableReport]) -> Iterator[Text]:
    gates = (gate for table in tables for gate in table.gates if gate.name != "rejected_rows")
    yield from (plain(gate.message) for gate in gates if gate.passed and gate.details)
    namespaces = ", ".join(dataset.namespace for dataset in report.datasets)
    written = counted(sum(table.rows_written for table in tables), "row")
    if not any(table.files for table in report.tables):
        yield plain(f"There are no files to load into {namespaces}.", "yellow")
    elif report.dry_run:
        outcome = f"A load would write {written} to {namespaces}; nothing was written."
        yield plain(f"Dry run: every gate passed. {outcome}", "green")
    elif not tables:
        yield plain(f"Nothing new: {namespaces} is up to date.", "green")
    else:
        yield plain(f"Loaded {written} into {namespaces} in {report.duration_sec:.1f} s. Every gate passed.", "green")
        for dataset in report.datasets:
            places = {"contract": dataset.contract_path, "bronze": dataset.bronze, "records": dataset.records}
            yield from (Text(f"  {name:<9}{place}", overflow="ignore", no_wrap=True) for name, place in places.items())
