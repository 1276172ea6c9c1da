"""How a lake's tables and history look, and the results of `manifest`, `verify`, `diff` and `check`."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import RenderableType

from lakegate.display.text import NOTHING_YET, grid, plain, warning
from lakegate.gates.results import counted, listed, shortened
from lakegate.load.views import to_plain

if TYPE_CHECKING:  # some of these import the whole load, which a list of tables does not need
    from lakegate.proof.check import CheckReport
    from lakegate.proof.comparing import Example
    from lakegate.proof.diff import Diff
    from lakegate.proof.findings import VerifyReport
    from lakegate.proof.history import History
    from lakegate.proof.inventory import Tables
    from lakegate.proof.receipt import Receipt

_SIGNS = {"added": ("+", "green"), "changed": ("~", "yellow"), "removed": ("-", "red")}
_WIDTH = 60


def tables_view(tables: "Tables") -> Iterator[RenderableType]:
    rows = [
        [table.identifier, table.rows, len(table.columns), table.files, ", ".join(table.partition_by), table.loaded_at]
        for table in tables
    ]
    yield grid(["table", "rows", "columns", "files", "partitioned by", "last change"], rows) if rows else NOTHING_YET
    if len(tables) == 1:
        yield from ("", grid(["column", "type"], tables[0].columns.items()))
    yield from (warning(table.error) for table in tables if table.error)


def history_view(events: "History") -> Iterator[RenderableType]:
    if not events:
        yield NOTHING_YET
    for event in events:
        undone = " (undone)" if all(table.undone for table in event.tables) else ""
        undoes = f" of {', '.join(listed(event.undoes, 3))}" if event.undoes else ""
        who = f" by {event.user}" if event.user else ""
        when = event.at.replace("T", " ").replace("+00:00", " UTC")
        yield plain(f"{event.load_id}  {when}  {event.namespace}  {event.kind}{undoes}{who}{undone}", "bold")
        yield from [plain(f"  Note: {event.note}")] if event.note else ()
        yield from [plain(f"  Files: {', '.join(listed(event.files, 4))}")] if event.files else ()
        width = max(len(table.name) for table in event.tables)
        for table in event.tables:
            others = ((getattr(table, f"rows_{name}"), name) for name in ("rejected", "duplicate", "replaced"))
            counts = [counted(table.files, "file"), f"{table.rows_written:,} written"]
            counts += [f"{count:,} {name}" for count, name in others if count]
            counts = [f"dropped the {table.dropped}"] if table.dropped else counts
            did = "" if event.kind == "rollback" else f"{', '.join(counts)}; "
            partly = " (undone)" if table.undone and not undone else ""
            yield plain(f"  {table.name:<{width}}  {did}then {counted(table.rows_total, 'row')}{partly}")


def receipt_view(receipt: "Receipt", path: Path) -> RenderableType:
    tables = receipt.tables.values()
    files = len({(file.file.partition("#")[0], file.sha256) for table in tables for file in table.files})
    rows = sum(table.rows for table in tables)
    return plain(f"Wrote {path}: {counted(len(tables), 'table')}, {counted(files, 'file')}, {counted(rows, 'row')}.")


def verification_view(report: "VerifyReport") -> Iterator[RenderableType]:
    for result in report.datasets:
        failures = [str(finding) for finding in result.findings if finding.severity == "fail"]
        yield from map(warning, listed([str(finding) for finding in result.findings if finding.severity == "warn"], 20))
        yield from (plain(line, "red") for line in failures)
        bronze = f"{counted(result.bronze_files, 'bronze file')}, " if result.bronze_files else ""
        sources = "" if result.receipt_sha256 else f"{counted(result.sources, 'source file')}, "
        checked = f"{sources}{bronze}{counted(result.tables, 'table')}"
        checked += f" with {counted(result.rows, 'row')}"
        checked += f"; {result.rows_compared:,} compared with bronze, value by value" if result.rows_compared else ""
        verdict = f"has {counted(len(failures), 'difference')}" if failures else "is as recorded"
        yield plain(f"{result.namespace} {verdict}. Checked {checked}.", "red" if failures else "green")
        if result.receipt_sha256:
            yield plain(f"The receipt's SHA-256 is {result.receipt_sha256}.")


def diff_view(diff: "Diff") -> Iterator[RenderableType]:
    yield plain(f"{diff.table}, from {diff.from_load or 'before its first load'} to {diff.to_load or 'then'}", "bold")
    yield from difference_view(diff)


def difference_view(diff: "Diff") -> Iterator[RenderableType]:
    yield plain(f"{diff.added:,} added, {diff.changed:,} changed, {diff.removed:,} removed")
    if not diff.key and diff.added and diff.removed:
        yield plain("The table has no key, so a changed row counts as one removed and one added.", "dim")
    yield from _details(diff.schema_changes, diff.columns, diff.examples)


def check_view(report: "CheckReport") -> Iterator[RenderableType]:
    for table in report.tables:
        passed = f"{sum(gate.passed for gate in table.gates)} of {counted(len(table.gates), 'gate')} passed"
        changes = f"; {table.rejected:,} would be rejected and {table.changed:,} changed" if report.contract else ""
        changes = " in the source" if table.from_source else changes
        effects = [f"{verb} {rows:,}" for verb, rows in (("remove", table.removed), ("add", table.added)) if rows]
        changes += f", and its new rules would {' and '.join(effects)}" if effects else ""
        outcome = table.error or f"{counted(table.rows, 'row')}{changes}; {passed}."
        yield plain(f"{table.identifier}: {outcome}", "green" if table.success else "red")
        yield from (plain(f"  {reason}") for reason in table.reasons)
        yield from _details(table.schema_changes, table.columns, table.examples)
        for gate in (gate for gate in table.gates if not gate.passed):
            yield warning(gate.message) if gate.severity == "warn" else plain(gate.message, "red")
    yield from map(warning, report.warnings)


def _details(
    schema: Sequence[str], columns: Mapping[str, int], examples: Sequence["Example"]
) -> Iterator[RenderableType]:
    if schema:
        yield plain("\n  ".join(["Columns:", *listed(schema, 20)]))
    if columns:
        counts = [f"{name} {count:,}" for name, count in sorted(columns.items(), key=lambda pair: -pair[1])]
        yield plain(f"Changed by column: {', '.join(listed(counts, 20))}")
    if examples:
        yield plain("For example:")
    for example in examples:
        key = [f"{name}={_short(value)}" for name, value in example.key.items() if name != "_source_sha256"]
        sides = [side for side in (example.before, example.after) if side] or [{}]
        values = [f"{name}: {' -> '.join(_short(side[name]) for side in sides)}" for name in sides[0]]
        sign, style = _SIGNS[example.change]
        yield plain(f"  {sign} {'  '.join([*key, ', '.join(listed(values, 8))])}", style)


def _short(value: Any) -> str:
    text = "NULL" if value is None else repr(value) if isinstance(value, str) else str(to_plain(value))
    return shortened(text, _WIDTH)
