"""The screens of what is loaded: the datasets, a table, what one load changed, and a row's line in its file."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from lakegate.automation.decisions import readable_datasets
from lakegate.automation.grids.reading import ReadSheet, sheets_in_bronze
from lakegate.automation.uploads import asked_of_uploads
from lakegate.contracts.files import Dataset
from lakegate.contracts.names import LINEAGE
from lakegate.errors import UsageError
from lakegate.lake.schemas import spell_iceberg
from lakegate.lake.workspace import Workspace
from lakegate.proof.diff import diff
from lakegate.proof.history import Event, history
from lakegate.proof.inventory import LedgeredTable, find_table, list_tables
from lakegate.proof.search import ANY_COLUMN, find_origin, find_rows
from lakegate.review.desk import AtDesk, Opened
from lakegate.review.files import EXAMPLES, Place, grid_values
from lakegate.review.rendering import screen
from lakegate.review.tasks import await_briefly

router = APIRouter()
_LOADS, _ROWS, _FIRST_ROWS = 30, 50, 5
_PLOT_HEIGHT = 100


class RowPlace(Place):
    file: str
    sha256: str
    row: int = Field(ge=0, le=10**12)


class Bar(NamedTuple):
    event: Event
    rows: int
    height: float


@router.get("/tables")
def datasets(request: Request, workspace: Opened, desk: AtDesk) -> Response:
    found, mistakes = readable_datasets(workspace)
    await_briefly(tables := desk.overviews.start(("tables",), lambda _: list_tables(workspace.catalog)))
    return screen(request, "tables", datasets=found, mistakes=mistakes, tables=tables)


@router.get("/deliver")
def deliver(request: Request, workspace: Opened) -> Response:
    found, mistakes = readable_datasets(workspace)
    asked = [(dataset, asked_of_uploads(dataset)) for dataset in found if dataset.text]
    return screen(request, "deliver", datasets=asked, mistakes=mistakes)


@router.get("/tables/{name}")
def one_table(
    request: Request, workspace: Opened, desk: AtDesk, name: str, loads: Annotated[int, Query(ge=1)] = _LOADS
) -> Response:
    table = find_table(workspace.catalog, name)
    dataset, state = _dataset(workspace, table), (table.identifier, table.table.metadata_location)
    contract = (dataset.contract.tables.get(table.name) if dataset else None) or table.contract
    columns = [field for field in table.table.schema().fields if field.name not in LINEAGE]
    key = [name for name in contract.key if name in table.live.schema.names] or [ANY_COLUMN]
    texts = {name: text for name in key if (text := request.query_params.get(f"is_{name}", "").strip())}
    most = _ROWS if texts else _FIRST_ROWS
    rows = desk.answers.start((state, *texts.items()), lambda _: find_rows(workspace.catalog, table, texts, most))
    events = desk.answers.start((state, loads), lambda _: history(workspace, table.identifier, loads + 1))
    await_briefly(rows, events)
    shown = None if events.result is None else events.result[:loads]
    values: dict[str, object] = {
        "table": table,
        "dataset": dataset,
        "contract": contract,
        "key": key,
        "texts": texts,
        "most": most,
    }
    values |= {"columns": [(field, spell_iceberg(field.field_type)) for field in columns], "loads": loads}
    return screen(request, "table", 200, **values, rows=rows, events=events, shown=shown, bars=_bars(shown or []))


def _bars(events: Sequence[Event]) -> list[Bar]:
    loads = [(event, event.tables[0].rows_written) for event in reversed(events) if event.tables[0].files]
    most = max((rows for _, rows in loads), default=0) or 1
    return [Bar(event, rows, max(1, round(_PLOT_HEIGHT * rows / most, 1))) for event, rows in loads[-_LOADS:]]


@router.get("/tables/{name}/loads/{load_id}")
def one_load(request: Request, workspace: Opened, desk: AtDesk, name: str, load_id: str) -> Response:
    table = find_table(workspace.catalog, name)
    if not (commit := next((commit for _, commit in table.ledger.history() if commit.load_id == load_id), None)):
        raise UsageError(f"{table.identifier} has no load {load_id[:40]}.")
    key = table.identifier, table.table.metadata_location, load_id
    change = desk.answers.start(key, lambda _: diff(workspace, table.identifier, None, load_id, EXAMPLES))
    await_briefly(change)
    return screen(request, "load", table=table, commit=commit, change=change)


@router.get("/tables/{name}/origin")
def origin(
    request: Request, workspace: Opened, desk: AtDesk, name: str, asked: Annotated[RowPlace, Query()]
) -> Response:
    table = find_table(workspace.catalog, name)
    entry = find_origin(workspace.catalog, table, asked.file, asked.sha256)
    if not (dataset := _dataset(workspace, table)):
        raise UsageError(f"This project has no contract for {table.namespace}, so its masks are not known here.")

    def read(lines: range) -> list[ReadSheet]:
        return sheets_in_bronze(workspace, dataset, entry, lines)

    key = entry.unit, dataset.text, table.ledger.path
    values = grid_values(desk, key, read, (), asked, wanted=asked.row)
    return screen(request, "origin", 200, **values, table=table, entry=entry, row=asked.row)


def _dataset(workspace: Workspace, table: LedgeredTable) -> Dataset | None:
    return next((one for one in readable_datasets(workspace)[0] if one.namespace == table.namespace), None)
