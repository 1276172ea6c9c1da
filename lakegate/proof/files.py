"""Holds source files and their bronze copies against the ledgers."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from lakegate.commit.entries import Entry
from lakegate.contracts.files import Dataset
from lakegate.errors import LakegateError, UnreadableFile, UsageError
from lakegate.lake.layout import DatasetHome
from lakegate.lake.store import TRANSFERS
from lakegate.lake.workspace import Workspace
from lakegate.load.feed import find_feed, list_files
from lakegate.load.request import LoadRequest
from lakegate.proof.findings import Finding
from lakegate.proof.inventory import LedgeredTable
from lakegate.readers.formats import may_declare_tables
from lakegate.sources.archives import is_zip
from lakegate.sources.bronze import Bronze, sha256_of
from lakegate.sources.discovery import Discovery
from lakegate.sources.kinds import kind_of
from lakegate.sources.listing import SourceFile, list_source


def check_bronze(home: DatasetHome, tables: Sequence[LedgeredTable]) -> tuple[dict[str, str | None], list[Finding]]:
    """Also gives what is wrong with each bronze file, by its URL: None where nothing is."""
    entries = (entry for table in tables for entry in table.ledger.entries if entry.state not in ("declined", "undone"))
    units = {home.bronze(entry.unit.sha256, entry.unit.name): entry.unit for entry in entries}

    def problem(url: str) -> str | None:
        try:
            return None if sha256_of(home.store, url) == units[url].sha256 else "was altered"
        except FileNotFoundError:
            return "is missing"

    with ThreadPoolExecutor(2 if home.store.local else TRANSFERS) as pool:
        problems = dict(zip(units, pool.map(problem, units), strict=True))
    return problems, [
        Finding("bronze", units[url].location, f"its copy {url} {found}. Put the original there")
        for url, found in problems.items()
        if found
    ]


def check_sources(
    workspace: Workspace, dataset: Dataset, tables: Sequence[LedgeredTable], bronze: Bronze, damaged: Collection[str]
) -> tuple[int, list[Finding]]:
    """Also gives how many were hashed. Downloads are not fetched again."""
    known: dict[str, list[list[Entry]]] = defaultdict(list)
    for table in tables:
        versions: dict[str, list[Entry]] = defaultdict(list)
        for entry in table.ledger.entries:
            if not kind_of(entry.unit.location).fetched:
                versions[entry.unit.location].append(entry)
        for location, entries in versions.items():
            known[location].append(entries)
    own = _own_files(workspace, dataset, bronze)
    present = {file.location: file for file in (*own, *_one_offs(workspace, known)) if file.location in known}
    hashes, findings = _hashed(bronze, list(present.values()))

    for location, histories in known.items():
        given = [[e for e in entries if e.state not in ("declined", "undone")] for entries in histories]
        held = [entry for entries in given for entry in entries if entry.state == "held"]
        if location in hashes:
            findings += _compared(location, hashes[location], histories, [entries[-1] for entries in given if entries])
        elif location not in present and held:
            kept = not any(bronze.home.bronze(entry.unit.sha256, entry.unit.name) in damaged for entry in held)
            problem = "is gone; bronze holds it" if kept else "is gone, and bronze has no sound copy"
            findings.append(Finding("source", location, problem, "warn" if kept else "fail"))
    discovery = Discovery(dataset.contract, bronze, None, lone=False)
    new = (file for file in own if file.location not in known and not may_declare_tables(file.name))
    data = (file for file in new if is_zip(file.name) or discovery.format_of(file.relative))
    return len(hashes), [*findings, *(Finding("source", file.location, "is not loaded", "warn") for file in data)]


def _compared(location: str, sha256: str, histories: list[list[Entry]], loaded: list[Entry]) -> Iterator[Finding]:
    last = [entries[-1] for entries in histories if entries[-1].unit.sha256 == sha256]
    if any(entry.unit.sha256 == sha256 for entry in loaded):
        return
    if any(entry.state == "declined" for entry in last):
        yield Finding("source", location, "was declined with --skip", "warn")
    elif not loaded:
        yield Finding("source", location, "is not loaded", "warn")
    else:
        problem = f"changed since it was loaded: its SHA-256 was {loaded[-1].unit.sha256} and is {sha256}"
        yield Finding("source", location, problem)


def _own_files(workspace: Workspace, dataset: Dataset, bronze: Bronze) -> Sequence[SourceFile]:
    request = LoadRequest(dataset=dataset.name, dry_run=True)
    feed = find_feed(workspace, request)
    if feed.source is None or kind_of(feed.source).fetched:
        return ()
    try:
        return list_files(workspace, feed, request, bronze.folder).files
    except LakegateError:
        if workspace.store.exists(feed.source):
            raise
        return ()


def _one_offs(workspace: Workspace, locations: Collection[str]) -> Iterator[SourceFile]:
    for location in locations:
        if location.startswith("/") or "://" in location:
            with suppress(UsageError):  # it is gone
                yield from list_source(workspace.store, location, None).files


def _hashed(bronze: Bronze, files: Sequence[SourceFile]) -> tuple[dict[str, str], list[Finding]]:
    uncopied = {(file.location, file.size) for file in files}
    with suppress(UnreadableFile):  # side by side first; one by one, below, to name every file that fails
        bronze.fingerprint(files, uncopied)
    hashes, findings = {}, []
    for file in files:
        try:
            hashes[file.location] = bronze.fingerprint([file], uncopied)[0][0]
        except UnreadableFile as error:
            findings.append(Finding("source", file.location, error.problem.rstrip(".")))
    return hashes, findings
