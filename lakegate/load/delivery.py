"""The first stage: the files that a load is offered, and the temporary folder that holds their copies."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib import import_module

from lakegate.lake.scratch import scratch_folder
from lakegate.lake.workspace import Workspace
from lakegate.load.feed import Feed, find_feed, list_files
from lakegate.load.request import LoadRequest, Observer
from lakegate.readers.formats import format_for
from lakegate.sources.archives import unpacking
from lakegate.sources.bronze import Bronze
from lakegate.sources.listing import Listing
from lakegate.sources.paths import split_name

_SLOW_IMPORTS = ("lakegate.load.stages", "lakegate.lake.sql_catalog")


@dataclass(frozen=True)
class Delivery:
    workspace: Workspace
    request: LoadRequest
    observer: Observer
    feed: Feed
    listing: Listing
    bronze: Bronze

    def renewed(self) -> "Delivery | None":
        """The same files under the contract as it is now. None if that has another source, since locations differ."""
        feed = find_feed(self.workspace, self.request)
        then, now = self.feed.dataset, feed.dataset
        same = (then.namespace, then.contract.source) == (now.namespace, now.contract.source)
        return replace(self, feed=feed) if same else None


@contextmanager
def open_delivery(
    workspace: Workspace, request: LoadRequest, observer: Observer, keeper: type[Bronze] = Bronze
) -> Iterator[Delivery]:
    observer.stage("fingerprint")
    feed = find_feed(workspace, request)
    if not request.dry_run:
        workspace.folder.mkdir(parents=True, exist_ok=True)
    with scratch_folder() if request.dry_run else workspace.store.scratch() as folder, unpacking(folder):
        listing, bronze = list_files(workspace, feed, request, folder), keeper(workspace.home(feed.dataset), folder)
        if feed.dataset.text is None and not (request.dates or request.only or feed.mappers):
            # A first load copies every file, so hashing need not wait for the catalog's libraries.
            with ThreadPoolExecutor(1) as pool:
                imports = pool.submit(list, map(import_module, _SLOW_IMPORTS))
                bronze.fingerprint([file for file in listing.files if format_for(split_name(file.name)[1])])
            imports.result()
        yield Delivery(workspace, request, observer, feed, listing, bronze)
