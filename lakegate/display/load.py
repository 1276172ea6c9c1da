"""Plans, reports and rows as people read them. Text from files is never taken for markup or terminal codes."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from rich import box
from rich.console import Console, ConsoleOptions, Group, RenderableType
from rich.filesize import decimal as file_size
from rich.table import Table
from rich.text import Text

from lakegate.gates.results import counted, listed
from lakegate.load.report import LoadReport, Plan, TablePlan
from lakegate.load.views import view

_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_SKIPPED = {
    "seen": "loaded before",
    "copy": "with content that is held",
    "unchanged": "with the same rows",
    "declined": "declined",
}


def plain(value: object, style: str = "") -> Text:
    return Text(_CONTROLS.sub(lambda found: repr(found[0])[1:-1], str(value)), style)


def grid(headers: Sequence[str], rows: Iterable[Sequence[Any]], separators: bool = True) -> Table:
    """Numbers are right-aligned, and counts get thousands separators unless they are data."""
    rows = list(rows)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for place, header in enumerate(headers):
        numeric = any(hasattr(row[place], "as_integer_ratio") and not isinstance(row[place], bool) for row in rows)
        table.add_column(plain(header), justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(
            *(
                plain("NULL", "dim") if v is None else plain(f"{v:,}" if separators and type(v) is int else v)
                for v in row
            )
        )
    return table


@view.register
def plan_view(plan: Plan) -> RenderableType:
    return Group(*_plan(plan))


@view.register
def report_view(report: LoadReport) -> RenderableType:
    return Group(outcome(report), *notices(report))


def outcome(report: LoadReport) -> RenderableType:
    """Without its warnings and errors, which a shell prints to standard error."""
    return Group(*_report(report))


def notices(report: LoadReport) -> Iterator[Text]:
    for warning in report.warnings:
        yield plain(f"Warning: {warning}", "yellow")
    for table in report.tables:
        for warning in table.warnings:
            yield plain(f"Warning: {table.name}: {warning}", "yellow")
    for error in report.errors:
        yield plain(error, "red")


def _plan(plan: Plan) -> Iterator[RenderableType]:
    yield plain(f"{'Dry run' if plan.dry_run else 'Plan'}: {plan.source} -> {plan.namespace} in {plan.target}", "bold")
    yield from (plain(note, "yellow") for note in plan.notes)
    for table in plan.tables:
        if table.has_work:
            yield from _table_plan(table)
    if idle := [table.name for table in plan.tables if not table.has_work]:
        yield plain(f"Nothing new for {', '.join(listed(idle, 20))}.")
    if plan.passed_over:
        yield plain("Not loaded:")
        yield from (plain(f"  {line}") for line in listed([f"{path}: {why}" for path, why in plan.passed_over], 20))


def _table_plan(table: TablePlan) -> Iterator[RenderableType]:
    reading = [file for file in table.files if file.read]
    size = file_size(sum({file.sha256: file.size for file in reading}.values()))
    what = "new table" if table.new else table.mode
    yield Text.assemble(plain(table.identifier, "bold cyan"), f" ({what}): {counted(len(reading), 'file')}, {size}")
    skipped = Counter(file.action for file in table.files if not file.read)
    names = [
        f"{file.file} ({file.note or file.action})" if file.note or file.action != "load" else file.file
        for file in reading
    ]
    facts = {
        "files": ", ".join(listed(names, 4)),
        "skipping": ", ".join(f"{count:,} {_SKIPPED[action]}" for action, count in skipped.items()),
        "read as": ", ".join(value if name == "format" else f"{name} {value}" for name, value in table.read_as.items()),
        "columns": ", ".join(listed([f"{name} {kind[:60]}" for name, kind in table.columns.items()], 60)),
        "key": ", ".join(table.key),
        "partitions": ", ".join(table.partition_by),
        "note": " ".join(table.notes),
    }
    yield from (_Fact(name, plain(value)) for name, value in facts.items() if value)


@dataclass(frozen=True)
class _Fact:
    """A label and a value that wraps beside it. A grid would pad every line with spaces."""

    label: str
    value: Text

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        for number, line in enumerate(self.value.wrap(console, max(options.max_width - 14, 20))):
            line.rstrip()
            yield Text.assemble((f"  {'' if number else self.label:<12}", "dim"), line)


def _report(report: LoadReport) -> Iterator[RenderableType]:
    tables = [table for table in report.tables if table.status != "unchanged"]
    if tables and (report.success or any(table.status == "loaded" for table in tables)):
        yield grid(
            ["table", "read", "written", "rejected", "duplicate", "replaced", "total"],
            (
                [
                    t.identifier,
                    t.rows_read,
                    t.rows_written,
                    t.rows_rejected,
                    t.rows_duplicate,
                    t.rows_replaced,
                    t.rows_total,
                ]
                for t in tables
            ),
        )
    if not report.success:
        return
    yield from (
        plain(gate.message)
        for table in tables
        for gate in table.gates
        if gate.passed and gate.details and gate.name != "rejected_rows"
    )
    namespaces = ", ".join(dataset.namespace for dataset in report.datasets)
    written = counted(sum(table.rows_written for table in tables), "row")
    if report.dry_run:
        yield plain(
            f"Dry run: every gate passed. A load would write {written} to {namespaces}; nothing was written.", "green"
        )
    elif not tables:
        yield plain(f"Nothing new: {namespaces} is up to date.", "green")
    else:
        yield plain(f"Loaded {written} into {namespaces} in {report.duration_sec:.1f} s. Every gate passed.", "green")
        for dataset in report.datasets:
            places = {"contract": dataset.contract_path, "bronze": dataset.bronze, "records": dataset.records}
            yield from (Text(f"  {name:<9}{place}", overflow="ignore", no_wrap=True) for name, place in places.items())
