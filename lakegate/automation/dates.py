"""The dates for which a dataset has files, which are its partitions in Dagster."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date
from itertools import pairwise

from lakegate.automation.forecast import listed_files
from lakegate.contracts.files import Dataset
from lakegate.errors import LakegateError
from lakegate.gates.results import listed
from lakegate.lake.failures import explained
from lakegate.lake.workspace import Workspace
from lakegate.load.request import LoadRequest
from lakegate.sources.archives import is_zip
from lakegate.sources.bronze import Bronze
from lakegate.sources.discovery import Discovery
from lakegate.sources.kinds import is_fetched
from lakegate.sources.path_times import date_order_of
from lakegate.sources.paths import path_date
from lakegate.sources.routing import Router

_FAR_DAYS, _FAR_TIMES = 300, 10


def dates_of(workspace: Workspace, dataset: Dataset) -> dict[date, str]:
    """Those of the files in its source, each with one file's path, and those that its tables hold or have refused."""
    dates: dict[date, str] = {}
    if dated := [name for name, table in dataset.contract.tables.items() if table.dated_by_path]:
        for name in dated:
            with suppress(LakegateError), explained():
                dates |= dict.fromkeys(_noted(workspace, dataset, name), "")
        with suppress(LakegateError), explained():  # a load will say what is wrong with the source
            dates |= _in_the_source(workspace, dataset, dated) if listable_source(workspace, dataset) else {}
    return dict(sorted(dates.items()))


def _in_the_source(workspace: Workspace, dataset: Dataset, dated: Collection[str]) -> Iterator[tuple[date, str]]:
    files, contract = listed_files(workspace, LoadRequest(dataset=dataset.name)), dataset.contract.as_fed
    order = contract.path_date_order or date_order_of([file.relative for file in files])
    discovery = Discovery(contract, Bronze(workspace.home(dataset), workspace.folder), order, len(files) == 1)
    router, seen = Router(contract), set()
    for file in files:
        if (day := path_date(file.relative, order)) and day not in seen:
            is_data = discovery.lone or is_zip(file.name) or discovery.format_of(file.relative)
            tables = router.by_path(candidate) if (candidate := discovery.preview(file)) else []
            if is_data and (not tables or any(table in dated for table in tables)):
                seen.add(day)
                yield day, file.relative


def doubt_about(dates: Mapping[date, str]) -> str:
    """A warning if a few dates lie far from all the others, as a mistyped year does."""
    days = sorted(dates)
    gaps = sorted(((later - day).days, later) for day, later in pairwise(days))
    if len(gaps) < 2 or gaps[-1][0] < max(_FAR_DAYS, _FAR_TIMES * gaps[-2][0]):
        return ""
    split = days.index(gaps[-1][1])
    far = listed([dates[day] or str(day) for day in min(days[:split], days[split:], key=len)], 3)
    return f"Check the date of {', '.join(far)}: it lies {gaps[-1][0]:,} days from any other date of the dataset."


def listable_source(workspace: Workspace, dataset: Dataset) -> str | None:
    source = dataset.contract.source
    return workspace.locate(source) if source and not is_fetched(workspace, source) else None


def note_dates(workspace: Workspace, dataset: Dataset, table: str, days: Collection[date | None]) -> None:
    """Remembers a table's dates, so that `dates_of` needs neither the catalog nor the files that they came from."""
    if (known := sorted(filter(None, days))) != _noted(workspace, dataset, table):
        workspace.store.write(_url(workspace, dataset, table), json.dumps(list(map(str, known))).encode())


def _noted(workspace: Workspace, dataset: Dataset, table: str) -> Sequence[date]:
    with suppress(FileNotFoundError, ValueError):
        return list(map(date.fromisoformat, json.loads(workspace.store.read(_url(workspace, dataset, table)))))
    return []


def _url(workspace: Workspace, dataset: Dataset, table: str) -> str:
    return workspace.store.url("_watch", dataset.name, "dates", f"{table}.json")
