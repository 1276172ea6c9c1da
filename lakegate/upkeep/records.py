"""Finds a dataset's ledgers without the catalog, and copies its bronze and records from another store."""

from collections import defaultdict
from dataclasses import replace

from lakegate.commit.entries import Commit
from lakegate.commit.journal import PROGRESS_LOG, logged_events
from lakegate.commit.ledger import Ledger
from lakegate.errors import UsageError
from lakegate.lake.layout import WORKERS_FOLDER, DatasetHome
from lakegate.lake.store import plain, side_by_side
from lakegate.lake.workspace import Workspace

_COPIED_AT_ONCE = 200


def latest_ledgers(home: DatasetHome) -> tuple[dict[str, Ledger], list[str]]:
    """Each table's ledger as the last load that the progress log confirms left it, and any warnings.

    A ledger folder also has the records of loads that were killed or overtaken before they committed.
    """
    store, folder, events = home.store, home.url("ledger", ""), list(logged_events(home))
    records: dict[str, list[tuple[Commit, Ledger]]] = defaultdict(list)
    paths = [url.removeprefix(plain(folder)) for url, _ in store.find(folder) if url.endswith(".json")]
    ledgers = {path: Ledger(store, home.path("ledger", path)) for path in paths if "/" in path}
    for path, commit in zip(ledgers, side_by_side(lambda ledger: ledger.commit, ledgers.values()), strict=True):
        assert commit
        records[path.partition("/")[0]].append((commit, ledgers[path]))
    snapshots = {event.get("snapshot_id") for event in events}
    # A load's tables are committed together, so one table's line confirms them all. 0.1 gave rollbacks no snapshot.
    loads = {event["load_id"] for event in events if "snapshot_id" in event or event.get("status") == "rolled_back"}
    failed = {event["load_id"] for event in events if "error" in event}
    latest, warnings = {}, []
    for name, found in sorted(records.items()):
        found.sort(key=lambda pair: pair[0].at)
        head = next((ledger for commit, ledger in reversed(found) if commit.snapshot_id in snapshots), Ledger(store))
        while later := [one for c, one in found if c.previous == head.path and (c.load_id in loads or not events)]:
            head = later[-1]
        if head.path:
            latest[name] = head
        last, newest = found[-1]
        if head != newest and last.load_id not in failed:
            warnings.append(f"Load {last.load_id} did not finish, so what it gave {name} is left out. Load again.")
    if records and not events:
        warnings.append(f"{home.url(PROGRESS_LOG)} is missing, so each table's newest record is taken to be committed.")
    return latest, warnings


def former_home(workspace: Workspace, home: DatasetHome, origin: str | None) -> DatasetHome | None:
    """Where to copy from, if the store lacks the dataset: `origin`, or else the project's own `lake` folder."""
    former = replace(home, store=replace(home.store, root=workspace.locate(origin or "lake")))
    if origin and not former.store.exists(former.store.root):
        raise UsageError(f"--from {origin}: there is no such folder. Name the storage.url that the lake had.")
    there, here = (one.store.size(one.url(PROGRESS_LOG)) is not None for one in (former, home))
    return former if there and not here else None


def copy_home(former: DatasetHome, home: DatasetHome) -> None:
    """The progress log goes last, so a copy that was interrupted is taken up again."""
    store, old = home.store, plain(former.url(""))
    present = {url: details["size"] for url, details in store.find(home.url(""))}
    sizes = {url.removeprefix(old): details["size"] for url, details in former.store.find(old)}
    names = [name for name, size in sizes.items() if present.get(home.url(name)) != size]
    names = [name for name in names if name != PROGRESS_LOG and not name.startswith(WORKERS_FOLDER)]
    batches = [names[start : start + _COPIED_AT_ONCE] for start in range(0, len(names), _COPIED_AT_ONCE)]
    for batch in (*batches, [PROGRESS_LOG]):
        (store.copy if store.local else store.place)([(former.url(name), home.url(name)) for name in batch])
