"""Finds the files that a path, pattern or URL stands for, and those to pass over."""

import os
import re
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import lru_cache, partial
from itertools import chain, takewhile
from pathlib import Path, PurePosixPath
from typing import Any

from lakegate.contracts.api_settings import ApiSettings
from lakegate.contracts.model import TableContract
from lakegate.errors import UsageError
from lakegate.lake.secrets import public_url
from lakegate.lake.store import Store, is_local, side_by_side
from lakegate.readers.formats import format_for
from lakegate.sources.archives import Bundle, find_bundles
from lakegate.sources.paths import leading_facts, natural_order
from lakegate.sources.stamps import local_stamp
from lakegate.sources.units import Unit

# For folders and files. Each pattern is held against a whole name, since `_temporary_staff` may be data.
_NO_DATA_ANYWHERE = {
    "hidden": re.compile(r"(?is)\.(?!d$).*|__MACOSX|__pycache__"),
    "a marker": re.compile(r"_temporary|_delta_log"),
    "temporary": re.compile(r"(?s).*(~|\.(tmp|partial|bak))"),
}
_NO_DATA_FILE = {
    "hidden": re.compile(r"(?i)thumbs\.db|desktop\.ini"),
    "a marker": re.compile(r"_(READY|ERROR|SUCCESS|(common_)?metadata|(committed|started)_(vacuum)?\d+)"),
    "temporary": re.compile(r"(?s)~\$.*|.*\.(\w+\.temp|part|filepart|crdownload|swp|crc)"),
    "a read-me": re.compile(
        r"(?i:read[-_ ]?me(([-_ .].*)?\.(txt|md|rst))?)|((?i:licen[cs]e)|LICEN[CS]ES|COPYING|NOTICE|CHANGELOG)"
        r"(?i:\.(txt|md|rst))?"
    ),
}
_BESIDE_A_DATABASE = ("wal", "shm", "journal")
_WILDCARD = re.compile(r"[*?\[]")


@dataclass(frozen=True, slots=True)
class SourceFile:
    url: str
    location: str
    """How the ledger knows it: relative to the contract's source, or in full for a one-off delivery."""
    relative: str
    """The part of its path that names its table and gives its date."""
    folder: str
    """The name for its table where `relative` offers none."""
    size: int
    stamp: str = ""
    """Changes whenever the file does. It tells a watcher what to hash again; it never decides a load."""
    one_off: bool = False
    members: tuple[tuple[str, str], ...] = ()
    """For a table that is a folder of files: each one's name in the bundle, and its URL."""
    paged: bool = False
    """It is one of all the pages that an address has now, so a known page that is not among them has vanished."""
    page: int = 0
    """This and the next five go into its units."""
    from_database: bool = False
    is_increment: bool = False
    encoding: str = ""
    bookmark: str = ""
    parent: str = ""
    part: str = ""
    """The one sheet or table of it that the source names, as in `book.xlsx#Sales`."""

    @property
    def name(self) -> str:
        return self.relative.rpartition("/")[2]

    @property
    def urls(self) -> list[str]:
        """The URLs of the files that it consists of."""
        return [url for _, url in self.members] or [self.url]


@dataclass(frozen=True)
class Listing:
    files: tuple[SourceFile, ...] = ()
    passed_over: tuple[tuple[str, str], ...] = ()
    """Each path that is not loaded, with the reason."""
    lone: bool = False
    """The source named this one file, so it is data whatever it is called."""
    routes: Mapping[str, str] = field(default_factory=dict)
    """The table of each location, where the source settles that."""
    drafts: Mapping[str, TableContract] = field(default_factory=dict)
    """What the contracts of new tables start from."""
    unchanged: Mapping[str, Unit] = field(default_factory=dict)
    """For each incremental table whose source has nothing new, the last delivery that it was given."""
    api: ApiSettings = field(default_factory=ApiSettings)
    """The paging that the source was found to have, for the contract."""
    findings: Mapping[str, TableContract] = field(default_factory=dict)
    """For a location, the `api` and `reader` settings that its table was found to need."""

    def completed(self, table: TableContract, locations: Iterable[str]) -> TableContract:
        """The contract of the table that gets these locations, with the findings."""
        if (found := next(filter(None, map(self.findings.get, locations)), None)) is None:
            return table
        reader = table.reader.model_copy(update={"records": table.reader.records or found.reader.records})
        return table.model_copy(update={"api": table.api.overridden(found.api), "reader": reader})


def not_data(path: str, others: Container[str]) -> str | None:
    """Why a file is never taken for data, if it is not. `others` are the paths of the files that came with it."""
    database, _, ending = path.rpartition("-")
    if ending in _BESIDE_A_DATABASE and database in others:
        return "a database's journal"
    folder, _, name = path.rpartition("/")
    return _folder_reason(folder) or _reason(_NO_DATA_ANYWHERE, name) or _reason(_NO_DATA_FILE, name)


@lru_cache(maxsize=16)
def _folder_reason(folder: str) -> str | None:
    return next(filter(None, (_reason(_NO_DATA_ANYWHERE, name) for name in folder.split("/"))), None)


def _reason(rules: Mapping[str, re.Pattern[str]], name: str) -> str | None:
    for reason, pattern in rules.items():
        if pattern.fullmatch(name):
            return reason
    return None


def source_root(store: Store, source: str) -> str:
    """The folder that a source's locations are relative to."""
    source, _ = _file_and_part(store, source)
    if _is_pattern(store, source):
        return _WILDCARD.split(source)[0].rpartition("/")[0]
    is_file = Path(source).is_file() if is_local(source) else store.filesystem(source).isfile(source)
    return source.rpartition("/")[0] if is_file else source.rstrip("/")


def list_source(store: Store, source: str, own_source: str | None, excluded: Collection[str] = ()) -> Listing:
    """Lists `source`. Files that the contract's `own_source` does not cover are one-off deliveries."""
    source, part = _file_and_part(store, source)
    own_source = own_source and _file_and_part(store, own_source)[0]
    root = source_root(store, source)
    found = _found(store, source, root, excluded)
    if not found and not (is_local(source) and Path(source).is_dir()):
        raise UsageError(f"{source}: no such file or folder, and nothing matches it. Check the path.")
    lone = source in found
    own_root = root if own_source == source else own_source and source_root(store, own_source)
    covers = _coverage(store, own_source, own_root) if own_source and own_root is not None else None

    paths = {url[len(root) + 1 :]: url for url in found}
    reasons = {} if lone else {url: reason for path, url in paths.items() if (reason := not_data(path, paths))}
    inside_root = (place for place in excluded if place.startswith(f"{root}/") and not lone and store.exists(place))
    reasons |= {
        place: "lakegate's own" for place in inside_root if not place.startswith(tuple(f"{p}/" for p in excluded))
    }
    bundles = find_bundles(found.keys() - reasons.keys(), store.exists)
    for name, bundle in bundles.items():
        details = [found.get(url, (0, "")) for _, url in bundle.members]
        found[name] = (sum(size for size, _ in details), "|".join(stamp for _, stamp in details))
    bundled = {url for bundle in bundles.values() for _, url in bundle.members}

    files = []
    # They were found almost in this order, which a set would lose and the sort would have to make again.
    for url in sorted((url for url in found if url not in reasons and url not in bundled), key=natural_order):
        table, marker, members = bundles.get(url) or Bundle(url, url, ())
        inside = covers is not None and covers.fullmatch(marker) is not None
        base = own_root if inside and own_root else root
        base = base.rpartition("/")[0] if members and table == base else base
        lead, folder = leading_facts(base)
        below = url[len(base) + 1 :]
        location = table[len(base) + 1 :] if inside else public_url(table)
        files.append(
            SourceFile(
                url, _legible(location), _legible(lead + below), folder, *found[url], not inside, members, part=part
            )
        )
    return Listing(
        tuple(files), tuple((_legible(url[len(root) + 1 :]), why) for url, why in sorted(reasons.items())), lone
    )


def _file_and_part(store: Store, source: str) -> tuple[str, str]:
    for found in re.finditer(r"\.\w+(?=#.)", source):
        if (kind := format_for(found[0])) and kind.has_parts and not store.exists(source):
            return source[: found.end()], source[found.end() + 1 :]
    return source, ""


def _legible(path: str) -> str:
    """A name from an older system may not be UTF-8."""
    return path if path.isascii() else os.fsencode(path).decode(errors="backslashreplace")


def _is_pattern(store: Store, source: str) -> bool:
    return bool(_WILDCARD.search(source)) and not store.exists(source)


def _coverage(store: Store, source: str, root: str) -> re.Pattern[str]:
    if not _is_pattern(store, source):
        return re.compile(re.escape(source.rstrip("/")) + "(/.*)?", re.DOTALL)
    from fsspec.utils import glob_translate

    try:
        below = glob_translate(source[len(root) + 1 :].rstrip("/")).removesuffix(r"\Z")
    except ValueError:
        raise UsageError(f"{public_url(source)}: ** must stand alone between slashes, as in in/**/*.csv.") from None
    return re.compile(f"{re.escape(root)}/{below}(/.*)?", re.DOTALL)


def _found(store: Store, source: str, root: str, excluded: Collection[str]) -> dict[str, tuple[int, str]]:
    covers, start, steps = _coverage(store, source, root), source.rstrip("/"), []
    if _is_pattern(store, source):  # each step names what is needed of one level of folders; after ** all is
        start, steps = root, list(takewhile("**".__ne__, start[len(root) + 1 :].split("/")))
    excluded = [place for place in excluded if not PurePosixPath(start).is_relative_to(place)]
    entries: Iterable[tuple[str, int, str]]
    if is_local(source):
        entries = _walk(start, steps, set(excluded), set())
    else:
        inside = tuple(f"{place}/" for place in excluded)
        entries = (
            (url, details["size"], str(details.get("ETag") or details.get("etag")))
            for url, details in _find(store, start, steps)
            if not f"{url}/".startswith(inside)
        )
    return {url: (size, stamp) for url, size, stamp in entries if covers.fullmatch(url)}


def _find(store: Store, start: str, steps: Sequence[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """The files at or below what the steps lead to. No other folder is listed, since it may be closed or huge."""
    places = [start]
    for step in steps:
        if not _WILDCARD.search(step):
            places = [f"{place}/{step}" for place in places]
            continue
        children = partial(store.children, wanted=partial(fnmatchcase, pat=step))
        found = list(chain.from_iterable(side_by_side(children, places)))
        yield from ((url, details) for url, details in found if details["type"] != "directory")
        places = [url for url, details in found if details["type"] == "directory"]
    yield from chain.from_iterable(side_by_side(lambda place: list(store.find(place)), places))


def _walk(start: str, steps: Sequence[str], excluded: set[str], visited: set[Path]) -> Iterator[tuple[str, int, str]]:
    folder = Path(start)
    if folder.is_file():
        yield start, folder.stat().st_size, local_stamp(folder.stat())
    if not folder.is_dir() or (real := folder.resolve()) in visited:  # links can lead in a circle
        return
    visited.add(real)
    with os.scandir(start) as entries:
        for entry in sorted(entries, key=lambda entry: (entry.is_symlink(), entry.name)):
            if entry.path in excluded or (steps and not fnmatchcase(entry.name, steps[0])):
                continue
            if entry.is_file():
                yield entry.path, entry.stat().st_size, local_stamp(entry.stat())
            elif entry.is_dir() and not _reason(_NO_DATA_ANYWHERE, entry.name):
                yield from _walk(entry.path, steps[1:], excluded, visited)
            else:  # listed, so that the plan can show it or its reading can fail
                yield entry.path, 0, ""
