"""The store's list of a dataset's waiting files, which the shell, Dagster and an assistant share."""

import hashlib
import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

from pydantic import TypeAdapter

from lakegate.contracts.files import Dataset
from lakegate.errors import LakegateError
from lakegate.lake.failures import explained
from lakegate.lake.layout import PRIVATE_TENANT
from lakegate.lake.store import Store, is_local, side_by_side
from lakegate.lake.workspace import Workspace
from lakegate.load.refusals import Refusal, refusal_id
from lakegate.migration.refusals import released_refusals
from lakegate.sources.receiving import sha256_of

_FOLDER = "_waiting"
_RECORD, _SET_ASIDE = ".json", ".aside"
_STAMPS = ("size", "ETag", "mtime", "ino")
_Version = tuple[Any, ...]
"""A record's URL and stamps. A record is replaced and never edited, so a new one has another inode or ETag."""
_last_read: dict[str, dict[_Version, Refusal | None]] = {}


@cache
def _record_type() -> TypeAdapter[Refusal]:
    return TypeAdapter(Refusal)


@dataclass(frozen=True)
class Refusals:
    """Each location has one record, so a file that is refused again, by whomever, is still listed once."""

    workspace: Workspace
    dataset: Dataset

    def all(self) -> list[Refusal]:
        """Oldest first."""
        return self.read()[0]

    def read(self) -> tuple[list[Refusal], list[str]]:
        """The same, and the URLs of the marks of files that were set aside."""
        listed = dict(self._store.find(self._folder))
        return _read(self._store, self._folder, listed), [url for url in listed if url.endswith(_SET_ASIDE)]

    def listed(self) -> list[Refusal]:
        """All, with those that an earlier release recorded."""
        with released_refusals(self._store, self.dataset.name) as records:
            for record in records:
                named = {"id": refusal_id(self.dataset.namespace, record["file"], ""), "dataset": self.dataset.name}
                self.add([_record_type().validate_python(record | named)])
        return self.all()

    def waiting(self) -> list[Refusal]:
        """Those whose files are still there. It withdraws the others."""
        found = self.listed()
        is_near = all(is_local(refusal.url) for refusal in found)  # threads only slow a disk down
        gone = list(map(self.is_gone, found)) if is_near else side_by_side(self.is_gone, found)
        self.withdraw(refusal for refusal, is_gone in zip(found, gone, strict=True) if is_gone)
        return [refusal for refusal, is_gone in zip(found, gone, strict=True) if not is_gone]

    def is_gone(self, refusal: Refusal) -> bool:
        with suppress(LakegateError), explained():  # a server that does not answer may still have it
            return bool(refusal.url) and not self._store.exists(refusal.url)
        return False

    def has_changed(self, refusal: Refusal) -> bool:
        """Since it was refused. What cannot be hashed here is left to the load to find out."""
        return bool(refusal.url and refusal.sha256) and sha256_of(self._store, refusal.url) != refusal.sha256

    def add(self, refusals: Iterable[Refusal]) -> None:
        side_by_side(lambda one: self._store.write(self._url(one.file), _record_type().dump_json(one)), refusals)

    def withdraw(self, refusals: Iterable[Refusal]) -> None:
        side_by_side(self._store.remove, [self._url(refusal.file) for refusal in refusals])

    def set_aside(self, refusal: Refusal, why: str, by: str = "") -> None:
        """Has loads pass the file over until it changes. This is for what no ledger records. `by` took its place."""
        self.mark(refusal.file, refusal.sha256, why, by)
        self.withdraw([refusal])

    def mark(self, location: str, sha256: str, why: str, by: str = "") -> None:
        self._store.write(self._mark(location, sha256), json.dumps({"why": why, "by": by}).encode())

    def is_marked(self, marks: Collection[str], location: str, sha256: str) -> bool:
        return self._mark(location, sha256) in marks

    def marked(self, marks: Collection[str], locations: Iterable[str]) -> set[str]:
        """The locations at which some content was set aside."""
        digests = {url.rpartition("/")[2].partition("-")[0] for url in marks}
        return {location for location in locations if _digest(location) in digests} if marks else set()

    def why_set_aside(self, marks: Collection[str], location: str, sha256: str) -> str | None:
        url = next((url for one in (sha256, "") if (url := self._mark(location, one)) in marks), None)
        return url and json.loads(self._store.read(url)).get("why", "set aside")

    def successor(self, marks: Collection[str], identity: str) -> str:
        """The file that took the place of the one that waited under this id, if any did."""
        url = next((url for url in marks if url.endswith(f"-{identity}{_SET_ASIDE}")), None)
        return str(json.loads(self._store.read(url)).get("by", "")) if url else ""

    def erase(self) -> None:
        """Faults quote cells, and marks name files. The next load of a waiting file lists it again."""
        found, marks = self.read()
        self.withdraw(found)
        side_by_side(lambda url: self._store.write(url, b"{}"), marks)

    @property
    def _store(self) -> Store:
        return self.workspace.store

    @property
    def _folder(self) -> str:
        is_private = self.dataset.contract.tenant == PRIVATE_TENANT
        return self._store.url(_FOLDER, self.dataset.namespace + f".{self.workspace.user}" * is_private, "")

    def _url(self, location: str) -> str:
        return f"{self._folder}{_digest(location)}{_RECORD}"

    def _mark(self, location: str, sha256: str) -> str:
        return f"{self._folder}{_digest(location)}-{refusal_id(self.dataset.namespace, location, sha256)}{_SET_ASIDE}"


def of_first_loads(workspace: Workspace) -> Iterator[Refusal]:
    """This project's refusals for datasets that have no contract yet."""
    known = tuple(workspace.datasets.names())
    listed = workspace.store.find(folder := workspace.store.url(_FOLDER, ""))
    unknown = {url: details for url, details in listed if url.split("/")[-2].split(".")[1] not in known}
    return (one for one in _read(workspace.store, folder, unknown) if one.project == str(workspace.folder))


def _digest(location: str) -> str:
    return hashlib.sha256(ascii(location).encode()).hexdigest()[:24]


def _read(store: Store, folder: str, listed: Mapping[str, Mapping[str, Any]]) -> list[Refusal]:
    """A server or sensor asks again and again, and reads only the records that have changed since."""

    def one(version: _Version) -> Refusal | None:
        with suppress(FileNotFoundError, ValueError):  # withdrawn meanwhile, or damaged, so that it is refused anew
            return _record_type().validate_json(store.read(version[0]))
        return None

    earlier = _last_read.get(folder, {})
    versions = [(url, *map(details.get, _STAMPS)) for url, details in listed.items() if url.endswith(_RECORD)]
    due = [version for version in versions if not earlier.get(version)]
    fresh = dict(zip(due, map(one, due) if store.local else side_by_side(one, due), strict=True))
    _last_read[folder] = found = {version: earlier.get(version) or fresh[version] for version in versions}
    return sorted(filter(None, found.values()), key=lambda refusal: (refusal.since, refusal.file))
