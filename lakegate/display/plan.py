"""How a load's plan looks."""

from collections import Counter
from collections.abc import Iterator

from rich.console import RenderableType, group
from rich.filesize import decimal as file_size
from rich.text import Text

from lakegate.display.text import Facts, plain
from lakegate.gates.results import counted, listed
from lakegate.load.report import Plan, TablePlan
from lakegate.load.views import view

_SKIPPED = {
    "seen": "loaded before",
    "copy": "with content that is held",
    "unchanged": "with the same rows",
    "declined": "declined",
}


@view.register
@group()
def plan_view(plan: Plan) -> Iterator[RenderableType]:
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
    yield Facts(facts)
