"""What the paths of a dataset's files say about a load, before any of them is opened."""

import json
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date

from lakegate.contracts.files import Dataset
from lakegate.errors import LakegateError
from lakegate.lake.failures import explained
from lakegate.lake.store import is_local
from lakegate.lake.workspace import Workspace
from lakegate.load.feed import Feed, list_files
from lakegate.load.request import LoadRequest
from lakegate.sources.bronze import Bronze
from lakegate.sources.discovery import Discovery
from lakegate.sources.kinds import kind_of
from lakegate.sources.listing import SourceFile
from lakegate.sources.paths import date_order_of, path_facts
from lakegate.sources.routing import Router

Span = tuple[date, date]


@dataclass(frozen=True)
class Forecast:
    tables: Sequence[str]
    """Every table, where a path does not tell."""
    dates: Sequence[date]


def forecast(workspace: Workspace, dataset: Dataset, files: Sequence[SourceFile]) -> Forecast:
    contract = dataset.contract
    discovery = Discovery(contract, Bronze(workspace.home(dataset), workspace.folder), None, lone=False)
    router = Router(contract)
    claimed: set[str] = set()
    for file in files:
        candidate = discovery.preview(file)
        claimed.update((candidate and router.by_path(candidate)) or contract.tables)
    tables = [name for name in contract.tables if name in claimed]
    dated = any(contract.tables[name].dated_by_path for name in tables)
    return Forecast(tables, dates_of(dataset, files) if dated else [])


def dates_of(dataset: Dataset, files: Sequence[SourceFile]) -> list[date]:
    order = dataset.contract.path_date_order or date_order_of([file.relative for file in files])
    return sorted({day for file in files if (day := path_facts(file.relative, order).date)})


def watchable_source(workspace: Workspace, dataset: Dataset) -> str | None:
    """The dataset's source, if it is something that can be listed."""
    source = dataset.contract.source
    return workspace.locate(source) if source and not kind_of(source).fetched else None


def source_files(workspace: Workspace, dataset: Dataset) -> Sequence[SourceFile]:
    feed = Feed(dataset, watchable_source(workspace, dataset), own=True)
    return list_files(workspace, feed, LoadRequest(dataset=dataset.name), workspace.folder).files


def date_span(workspace: Workspace, dataset: Dataset) -> Span | None:
    """The first and last date that the dataset is known to have, in its source or in its tables."""
    days: list[date] = []
    with suppress(LakegateError), explained():
        days += noted_span(workspace, dataset)
    with suppress(LakegateError), explained():  # the load will say what is wrong with the source
        source = watchable_source(workspace, dataset)
        if source and (is_local(source) or not days):
            days += dates_of(dataset, source_files(workspace, dataset))
    return (min(days), max(days)) if days else None


def noted_span(workspace: Workspace, dataset: Dataset) -> list[date]:
    url = _span_url(workspace, dataset)
    return list(map(date.fromisoformat, json.loads(workspace.store.read(url)))) if workspace.store.exists(url) else []


def note_dates(workspace: Workspace, dataset: Dataset, days: Iterable[date]) -> None:
    """Remembers dates that tables hold, so that `date_span` needs neither the catalog nor the files they came from."""
    noted = noted_span(workspace, dataset)
    known: Collection[date] = [*noted, *days]
    if known and (span := [min(known), max(known)]) != noted:
        workspace.store.write(_span_url(workspace, dataset), json.dumps(list(map(str, span))).encode())


def _span_url(workspace: Workspace, dataset: Dataset) -> str:
    return workspace.store.url("_watch", dataset.name, "dates.json")
