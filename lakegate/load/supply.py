"""The first stage: the files that a load is offered, and the temporary folder that holds their copies."""

import uuid
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

from lakegate.commit.entries import READING_RULES
from lakegate.conform.read_once import ReadOnce
from lakegate.cores import Workers
from lakegate.errors import FaultyFile
from lakegate.lake.layout import WORKERS_FOLDER
from lakegate.lake.scratch import scratch_folder
from lakegate.lake.workspace import Workspace
from lakegate.load.cluster import open_cluster
from lakegate.load.feed import Feed, find_feed, importing_stages, list_files
from lakegate.load.request import LoadRequest, Observer
from lakegate.processes import are_worth_starting, started_ahead
from lakegate.readers.formats import Format, format_for
from lakegate.sources.archives import unpacking
from lakegate.sources.bronze import Bronze
from lakegate.sources.cluster_bronze import ClusterBronze
from lakegate.sources.fingerprints import FingerprintCache
from lakegate.sources.kinds import kind_of
from lakegate.sources.listing import Listing, SourceFile
from lakegate.sources.paths import split_name
from lakegate.sources.units import exact_or_pattern

if TYPE_CHECKING:
    from lakegate.conform.staged_once import StagedOnce

_LARGE_BYTES = 32 * 2**20


@dataclass(frozen=True)
class Supply:
    workspace: Workspace
    request: LoadRequest
    observer: Observer
    feed: Feed
    listing: Listing
    bronze: Bronze
    left_out: tuple[SourceFile, ...] = ()
    """Listed files that this load does not take. Their paths still show how dates are written."""
    not_taken: Container[str] = frozenset()
    """Their locations, and the names of such members of archives."""
    read_once: ReadOnce = field(default_factory=ReadOnce)
    staged_once: "StagedOnce | None" = None

    def without(self, locations: Container[str]) -> "Supply":
        gone = tuple(file for file in self.listing.files if file.location in locations)
        files = tuple(file for file in self.listing.files if file.location not in locations)
        return replace(self, listing=replace(self.listing, files=files), left_out=gone, not_taken=locations)

    def renewed(self) -> "Supply | None":
        """The same files under the contract as it is now. None if that has another source, since locations differ."""
        self.bronze.look_again()
        feed = find_feed(self.workspace, self.request)
        then, now = self.feed.dataset, feed.dataset
        same = (then.namespace, then.contract.source) == (now.namespace, now.contract.source)
        return replace(self, feed=feed, read_once=ReadOnce()) if same else None

    def for_dry_run(self, workspace: Workspace, request: LoadRequest, observer: Observer) -> "Supply | None":
        """The files of a trial. None if they were fetched, since a dry run should try the saved address too."""
        assert request.dry_run
        again = replace(self, workspace=workspace, request=request, observer=observer).renewed()
        is_same = again and (again.feed.source, again.feed.own) == (self.feed.source, self.feed.own)
        return again if is_same and not kind_of(self.feed.source).fetched else None

    def save_fingerprints(self, has_committed: bool) -> None:
        is_whole = self.feed.own and not self.request.bounds.admit
        self.bronze.cache.save(self.listing.files if is_whole else None, has_committed, self.bronze.has_extract)


@contextmanager
def open_supply(
    workspace: Workspace, request: LoadRequest, observer: Observer, keeper: type[Bronze] = Bronze
) -> Iterator[Supply]:
    observer.stage("fingerprint")
    feed = find_feed(workspace, request)
    root_of = feed.dataset.contract.root_of  # a list's table is loaded with the table that its files are given to
    table = root_of(request.table) if request.table and request.source is None else request.table
    request = request.but(table=table, only=tuple(dict.fromkeys(map(root_of, request.bounds.only))))
    if not request.dry_run:
        workspace.folder.mkdir(parents=True, exist_ok=True)
    home = workspace.home(feed.dataset)
    # A reload hashes everything again, and a keeper of another kind has hashes of its own.
    afresh = feed.dataset.text is None or bool(request.reload) or keeper is not Bronze
    cache = FingerprintCache(home, READING_RULES, is_empty=afresh)
    with ExitStack() as stack:
        folder = stack.enter_context(scratch_folder() if request.dry_run else workspace.store.scratch())
        stack.enter_context(unpacking(folder))
        if workspace.scheduler and not request.dry_run:  # a cluster works through the store, so it writes there
            staging, patience = home.url(WORKERS_FOLDER, uuid.uuid4().hex), workspace.settings.cluster.patience
            executor, threads = stack.enter_context(open_cluster(workspace.scheduler, patience, home.store, staging))
            bronze: Bronze = ClusterBronze(home, folder, cache, Workers(executor, max(1, sum(threads)), staging))
        else:
            bronze = keeper(home, folder, cache)
        listing = list_files(workspace, feed, request, folder, observer)
        if not (request.bounds.dates or request.bounds.only or feed.mappers):
            is_first = feed.dataset.text is None
            if not (request.dry_run or workspace.scheduler):
                stack.enter_context(_readers_for([file for file in listing.files if is_first or cache.is_news(file)]))
            _hash_while_importing(workspace, bronze, listing.files, is_first)
        exact = partial(exact_or_pattern, names=[file.location for file in listing.files])
        request = replace(
            request, skip=tuple(map(exact, request.skip)), reload=request.reload and exact(request.reload)
        )
        yield Supply(workspace, request, observer, feed, listing, bronze)


def _readers_for(files: Sequence[SourceFile]) -> AbstractContextManager[None]:
    """Starts the processes that will most likely read these."""
    sizes = [(found, file.size) for file in files if (found := format_for(split_name(file.name)[1]))]
    if not are_worth_starting([found.python_seconds(size) for found, size in sizes]):
        return nullcontext()
    return started_ahead(["lakegate.conform.task", *_modules_of(found for found, _ in sizes)])


def _modules_of(formats: Iterable[Format]) -> set[str]:
    return {f"lakegate.readers.{found.module_name}" for found in formats if not found.extra}


def _hash_while_importing(workspace: Workspace, bronze: Bronze, files: Sequence[SourceFile], is_first: bool) -> None:
    """A first load copies every file, and a later one most likely the large ones that the cache does not know."""
    wanted = (file for file in files if is_first or (file.size > _LARGE_BYTES and bronze.cache.is_news(file)))
    if due := {file: found for file in wanted if (found := format_for(split_name(file.name)[1]))}:
        # In a later load the plan will meet a faulty file again, if it matters.
        faults = nullcontext() if is_first else suppress(FaultyFile)
        with importing_stages(workspace.catalog, _modules_of(due.values())), faults:
            bronze.fingerprint(list(due))
