"""Remembers what files held, so that one whose identity is unchanged need not be read again.

This is only a cache, in the dataset's home. If it is missing or damaged, the files are hashed again.
"""

import gzip
import hashlib
import json
import os
import re
import zlib
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from lakegate.errors import LakegateError
from lakegate.lake.layout import DatasetHome
from lakegate.lake.store import is_local, is_s3
from lakegate.sources.listing import SourceFile
from lakegate.sources.stamps import local_identity

_REAL_ETAG = re.compile(r'(?!None$|"?0{32})[^:]+')
"""Not the size and time that stand in for one on SFTP, or the zeros that some gateways give every file."""
_MANY_FILES, _MANY_BYTES = 50, 16 * 2**20
Answer = TypeVar("Answer")


class Fingerprint(NamedTuple):
    sha256: str
    size: int
    identity: str = ""
    """What the file's identity was throughout the read, if that is known."""
    is_database: bool = False
    """Its rows can change while it does not, through a journal beside it."""


def identity_of(file: SourceFile) -> str:
    """A text that any later change to the file will change; empty where its store cannot promise that."""
    if not is_local(file.url):
        return file.stamp if all(map(_REAL_ETAG.fullmatch, file.stamp.split("|"))) else ""
    try:
        return local_identity(list(map(os.stat, file.urls)))
    except OSError:  # reading it will explain
        return ""


class FingerprintCache:
    def __init__(self, home: DatasetHome, reading_rules: int = 0, is_empty: bool = True) -> None:
        """One that `is_empty` does not look at what earlier loads saved."""
        self._store, self._url = home.store, home.url("checkpoints", "fingerprints.json.gz")
        self._rules, self._is_empty = reading_rules, is_empty
        self._learned: list[int] = []

    @cached_property
    def _content(self) -> dict[str, dict[str, Any]]:
        with suppress(OSError, EOFError, ValueError, KeyError, TypeError, zlib.error):
            if not self._is_empty:
                saved = json.loads(gzip.decompress(self._store.read(self._url)))
                return {"files": dict(saved["files"]), "answers": dict(saved["answers"])}
        return {"files": {}, "answers": {}}

    def get(self, file: SourceFile) -> Fingerprint | None:
        files = self._content["files"]
        found = Fingerprint(*files[key]) if files and (key := _file_key(file)) in files else None
        return found if found and found.identity == identity_of(file) else None

    def is_news(self, file: SourceFile) -> bool:
        """Whether it knows other files, and no local one at this place."""
        files = self._content["files"]
        return bool(files) and is_local(file.url) and _file_key(file) not in files

    def add(self, file: SourceFile, found: Fingerprint) -> None:
        if found.identity:
            self._content["files"][_file_key(file)] = found
            self._learned.append(found.size)

    def answer(self, sha256: str, size: int, question: object, find: Callable[[], Answer]) -> Answer:
        """What `find` says about some content, such as its sheets. `question` is all else that this depends on."""
        answers, key = self._content["answers"].setdefault(sha256, {}), _key(self._rules, question)
        if key not in answers:
            answers[key] = find()
            self._learned.append(size)
        found: Answer = answers[key]
        return found

    def save(self, only: Collection[SourceFile] | None, has_committed: bool, is_cut: Callable[[str], bool]) -> None:
        """Forgets all but the `only` files. A load that committed nothing writes only what will save real work.

        The answers about content that a purge has cut are forgotten too, since they may name a purged member.
        """
        is_much = len(self._learned) >= _MANY_FILES or sum(self._learned) >= _MANY_BYTES
        if not (self._learned and (has_committed or is_much)):
            return
        files = self._content["files"]
        if only is not None:
            files = {key: files[key] for file in only if (key := _file_key(file)) in files}
        hashes = {found[0] for found in files.values()}
        answers = {
            sha256: known
            for sha256, known in self._content["answers"].items()
            if sha256 in hashes and not is_cut(sha256)
        }
        with suppress(OSError, LakegateError):  # the load has succeeded, whatever becomes of its cache
            if files:
                self._store.write(
                    self._url, gzip.compress(json.dumps({"files": files, "answers": answers}).encode(), 1)
                )

    def discard(self) -> None:
        self._store.remove(self._url)


def _file_key(file: SourceFile) -> str:
    """Azure and Google can serve an object unpacked too, so the key says which bytes were hashed."""
    return _key(file.url, file.members, *(() if is_local(file.url) or is_s3(file.url) else ("as stored",)))


def _key(*parts: object) -> str:
    """A digest, since a URL may hold a secret."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]
