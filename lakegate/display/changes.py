"""How the results of `diff` and `check` look."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rich.console import RenderableType, group

from lakegate.display.text import plain, warning
from lakegate.gates.results import counted, listed
from lakegate.load.views import to_plain, view
from lakegate.proof.check import CheckReport
from lakegate.proof.comparing import Example
from lakegate.proof.diff import Diff

_SIGNS = {"added": ("+", "green"), "changed": ("~", "yellow"), "removed": ("-", "red")}
_WIDTH = 60


@view.register
@group()
def diff_view(diff: Diff) -> Iterator[RenderableType]:
    yield plain(f"{diff.table}, from {diff.from_load or 'before its first load'} to {diff.to_load or 'then'}", "bold")
    yield plain(f"{diff.added:,} added, {diff.changed:,} changed, {diff.removed:,} removed")
    if not diff.key and diff.added and diff.removed:
        yield plain("The table has no key, so a changed row counts as one removed and one added.", "dim")
    yield from _details(diff.schema_changes, diff.columns, diff.examples)


@view.register
@group()
def check_view(report: CheckReport) -> Iterator[RenderableType]:
    for table in report.tables:
        passed = f"{sum(gate.passed for gate in table.gates)} of {counted(len(table.gates), 'gate')} passed"
        changes = f"; {table.rejected:,} would be rejected and {table.changed:,} changed" if report.contract else ""
        changes += f", and its new rules would remove {table.removed:,}" if table.removed else ""
        outcome = table.error or f"{counted(table.rows, 'row')}{changes}; {passed}."
        yield plain(f"{table.identifier}: {outcome}", "green" if table.success else "red")
        yield from (plain(f"  {reason}") for reason in table.reasons)
        yield from _details(table.schema_changes, table.columns, table.examples)
        for gate in (gate for gate in table.gates if not gate.passed):
            yield warning(gate.message) if gate.severity == "warn" else plain(gate.message, "red")
    yield from map(warning, report.warnings)


def _details(
    schema: Sequence[str], columns: Mapping[str, int], examples: Sequence[Example]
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
    return text if len(text) <= _WIDTH else text[: _WIDTH - 1] + "…"
