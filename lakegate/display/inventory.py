"""How a lake's tables and its history look."""

from collections.abc import Iterator

from rich.console import RenderableType, group

from lakegate.display.text import grid, notice, plain, warning
from lakegate.gates.results import counted, listed
from lakegate.load.views import view
from lakegate.proof.history import History
from lakegate.proof.inventory import Tables

NOTHING_YET = notice("Nothing is loaded yet. Start with `lakegate load SOURCE`.")


@view.register
@group()
def tables_view(tables: Tables) -> Iterator[RenderableType]:
    rows = [
        [table.identifier, table.rows, len(table.columns), table.files, ", ".join(table.partition_by), table.loaded_at]
        for table in tables
    ]
    yield grid(["table", "rows", "columns", "files", "partitioned by", "last change"], rows) if rows else NOTHING_YET
    if len(tables) == 1:
        yield from ("", grid(["column", "type"], tables[0].columns.items()))
    yield from (warning(table.error) for table in tables if table.error)


@view.register
@group()
def history_view(events: History) -> Iterator[RenderableType]:
    if not events:
        yield NOTHING_YET
    for event in events:
        undone = " (undone)" if all(table.undone for table in event.tables) else ""
        undoes = f" of {', '.join(listed(event.undoes, 3))}" if event.undoes else ""
        when = event.at.replace("T", " ").replace("+00:00", " UTC")
        yield plain(f"{event.load_id}  {when}  {event.namespace}  {event.kind}{undoes}{undone}", "bold")
        width = max(len(table.name) for table in event.tables)
        for table in event.tables:
            others = ((getattr(table, f"rows_{name}"), name) for name in ("rejected", "duplicate", "replaced"))
            counts = [counted(table.files, "file"), f"{table.rows_written:,} written"]
            counts += [f"{count:,} {name}" for count, name in others if count]
            counts = [f"dropped the {table.dropped}"] if table.dropped else counts
            did = "" if event.kind == "rollback" else f"{', '.join(counts)}; "
            partly = " (undone)" if table.undone and not undone else ""
            yield plain(f"  {table.name:<{width}}  {did}then {counted(table.rows_total, 'row')}{partly}")
