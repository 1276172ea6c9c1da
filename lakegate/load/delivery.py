"""The files that a load is offered, and the temporary folder that holds their copies."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from lakegate.commit.journal import PROGRESS_LOG
from lakegate.lake.scratch import scratch_folder
from lakegate.lake.store import is_local
from lakegate.lake.workspace import Workspace
from lakegate.load.feed import Feed, find_feed, list_files
from lakegate.load.request import LoadRequest
from lakegate.readers.formats import format_for
from lakegate.sources.bronze import Bronze
from lakegate.sources.listing import Listing
from lakegate.sources.paths import split_name

_SLOW_IMPORTS = ("lakegate.load.stages", "lakegate.lake.sql_catalog")


@dataclass(frozen=True)
class Delivery:
    feed: Feed
    listing: Listing
    bronze: Bronze

    def listed_for(self, feed: Feed) -> bool:
        """Not so once a rival's first load has named another source: the files then have other locations."""
        then, now = self.feed.dataset, feed.dataset
        return (then.namespace, then.contract.source) == (now.namespace, now.contract.source)


@contextmanager
def open_delivery(workspace: Workspace, request: LoadRequest) -> Iterator[Delivery]:
    feed = find_feed(workspace, request)
    # Beside a local lake, files are renamed into it and not copied again.
    beside = Path(workspace.store.root) if workspace.store.local else None
    parent = beside and next(folder for folder in (beside, *beside.parents) if folder.exists())
    if not request.dry_run:
        workspace.folder.mkdir(parents=True, exist_ok=True)
    with scratch_folder(None if request.dry_run else parent) as folder:
        bronze = Bronze(workspace.home(feed.dataset), folder)
        delivery = Delivery(feed, list_files(workspace, feed, request, folder), bronze)
        if not (request.dates or request.only or feed.mappers or (request.table and request.source is None)):
            _hash_while_importing(delivery)
        yield delivery


def _hash_while_importing(delivery: Delivery) -> None:
    """Hashing need not wait for the catalog where it is plain whether a file should be copied on the way.

    A first load copies everything, and a file older than the last load has probably been loaded. If that is wrong,
    it is only read once more.
    """
    files = [file for file in delivery.listing.files if format_for(split_name(file.name)[1])]
    seen = set()
    if delivery.feed.dataset.text is not None:
        last_load = _modified(delivery.bronze.home.url(PROGRESS_LOG)) or 0
        files = [file for file in files if 0 < (_modified(file.url) or 0) < last_load]
        seen = {(file.location, file.size) for file in files}
    with ThreadPoolExecutor(1) as pool:
        imports = pool.submit(list, map(import_module, _SLOW_IMPORTS))
        delivery.bronze.fingerprint(files, seen)
    imports.result()


def _modified(url: str) -> float | None:
    try:
        return Path(url).stat().st_mtime if is_local(url) else None
    except OSError:
        return None
