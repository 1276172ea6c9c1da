"""Compares source files and their bronze copies with the ledgers. Downloads are not fetched again."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from lakegate.contracts.files import Dataset
from lakegate.errors import LakegateError, UnreadableFile, UsageError
from lakegate.lake.layout import UPLOADS
from lakegate.lake.remotes.register import is_remote
from lakegate.lake.store import TRANSFERS
from lakegate.lake.workspace import Workspace
from lakegate.load.feed import find_feed, list_files
from lakegate.load.request import LoadRequest
from lakegate.proof.findings import Finding
from lakegate.proof.inventory import LedgeredTable
from lakegate.readers.formats import may_declare_tables
from lakegate.sources.archives import is_zip
from lakegate.sources.bronze import Bronze
from lakegate.sources.discovery import Discovery
from lakegate.sources.extracts import require_intact
from lakegate.sources.kinds import is_fetched, kind_of
from lakegate.sources.listing import SourceFile, list_source
from lakegate.sources.receiving import sha256_of
from lakegate.sources.units import Unit


def check_bronze(bronze: Bronze, tables: Sequence[LedgeredTable]) -> dict[str, Finding | None]:
    """The URL of each bronze file that the ledgers name, and what is wrong with it, if anything."""
    home = bronze.home
    units = {home.bronze(e.unit.sha256, e.unit.name): e.unit for table in tables for e in table.given}
    current: dict[str, list[Unit]] = defaultdict(list)
    for entry in (entry for table in tables for entry in table.given if entry.is_current):
        current[entry.unit.sha256].append(entry.unit)

    def check(url: str) -> Finding | None:
        unit, remedy = units[url], "Put the original there"
        try:
            if bronze.has_extract(unit.sha256) and not any(map(bronze.lacks, current.get(unit.sha256, ()))):
                require_intact(bronze.extract_path(unit.sha256), unit)
            elif sha256_of(home.store, url) != unit.sha256:
                return Finding("bronze", unit.location, f"its copy {url} was altered. {remedy}")
        except FileNotFoundError:
            return Finding("bronze", unit.location, f"its copy {url} is missing. {remedy}")
        except UnreadableFile as error:
            return Finding("bronze", unit.location, error.problem.rstrip("."))
        return None

    with ThreadPoolExecutor(2 if home.store.local else TRANSFERS) as pool:
        return dict(zip(units, pool.map(check, units), strict=True))


def check_sources(
    workspace: Workspace,
    dataset: Dataset,
    tables: Sequence[LedgeredTable],
    bronze: Bronze,
    copies: Callable[[], Mapping[str, Finding | None]],
) -> tuple[int, list[Finding]]:
    """How many source files were hashed, and the findings. `copies` waits for what `check_bronze` finds."""
    loaded: dict[str, list[str]] = defaultdict(list)  # the hash of each table's latest version of a file
    held: dict[str, set[str]] = defaultdict(set)
    declined = set()
    for table in tables:
        for location, entry in {entry.unit.location: entry for entry in table.given}.items():
            loaded[location].append(entry.unit.sha256)
        for entry in table.ledger.held:
            held[entry.unit.location].add(bronze.home.bronze(entry.unit.sha256, entry.unit.name))
        latest = {entry.unit.location: entry for entry in table.ledger.entries}.values()
        declined |= {(entry.unit.location, entry.unit.sha256) for entry in latest if entry.state == "declined"}
    # A download, a database and a one-off file on a server, whose password is not kept, are not asked again.
    fetches = is_fetched(workspace, dataset.contract.source)
    known = [name for name in sorted({*loaded, *dict(declined)}) if not (kind_of(name).fetched or is_remote(name))]
    known = [name for name in known if not fetches or name.startswith("/") or "://" in name]
    own = {file.location: file for file in (() if fetches else _own_files(workspace, dataset, bronze))}
    present = own | {file.location: file for file in _one_offs(workspace, known)}
    hashes, findings = _hashed(bronze, [present[location] for location in known if location in present])

    def note(location: str, problem: str, warn: bool) -> None:
        findings.append(Finding("source", location, problem, "warn" if warn else "fail"))

    for location in known:
        sha256, versions = hashes.get(location), loaded[location]
        if location not in present and held[location]:
            kept = not any(map(copies().get, held[location]))
            if not (kept and f"/{UPLOADS}/" in location):  # an upload is removed once it is loaded
                note(location, "is gone; bronze holds it" if kept else "is gone, and bronze has no sound copy", kept)
        elif sha256 and sha256 not in versions:
            if (location, sha256) in declined:
                note(location, "was declined with --skip", True)
            elif versions:
                note(location, f"changed since it was loaded: its SHA-256 was {versions[-1]} and is {sha256}", False)
            else:
                note(location, "is not loaded", True)
    discovery = Discovery(dataset.contract, bronze, None, lone=False)
    dropped = {(e.unit.sha256, e.unit.size) for table in tables for e in table.ledger.entries if e.state == "dropped"}
    sizes, unknown = {size for _, size in dropped}, [own[location] for location in sorted(own.keys() - known)]
    alike = _hashed(bronze, [file for file in unknown if file.size in sizes])[0]
    for file in (file for file in unknown if (alike.get(file.location), file.size) not in dropped):
        if not may_declare_tables(file.name) and (is_zip(file.name) or discovery.format_of(file.relative)):
            note(file.location, "is not loaded", True)
    return len(hashes), findings


def _own_files(workspace: Workspace, dataset: Dataset, bronze: Bronze) -> Sequence[SourceFile]:
    request = LoadRequest(dataset=dataset.name, dry_run=True)
    feed = find_feed(workspace, request)
    if feed.source is None:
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
    with suppress(UnreadableFile):  # all at once for speed, then one by one to name each file that fails
        bronze.fingerprint(files, uncopied)
    hashes, findings = {}, []
    for file in files:
        try:
            hashes[file.location] = bronze.fingerprint([file], uncopied)[0][0]
        except UnreadableFile as error:
            findings.append(Finding("source", file.location, error.problem.rstrip(".")))
    return hashes, findings
