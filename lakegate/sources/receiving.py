"""Reads a source file once, hashing it and making a private copy. One that changes meanwhile is refused."""

import hashlib
import mmap
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count, repeat
from pathlib import Path
from stat import S_ISREG
from typing import BinaryIO

from lakegate.cores import core_count, run_ahead
from lakegate.errors import UnreadableFile
from lakegate.lake.secrets import public_url
from lakegate.lake.store import Store, is_local
from lakegate.processes import may_start_processes
from lakegate.readers.journals import JOURNAL_SUFFIXES, apply_journals, may_have_journal, require_unlocked
from lakegate.sources.archives import Members, write_bundle
from lakegate.sources.fingerprints import Fingerprint, identity_of
from lakegate.sources.listing import SourceFile
from lakegate.sources.small_copies import SMALL_BYTES, SmallCopy, copy_in_processes, copy_small
from lakegate.sources.stamps import local_identity, local_stamp
from lakegate.sources.units import Unit

_FILES_A_PROCESS = 150
_MOST_PROCESSES = 4
_BLOCK_BYTES = 24 * 2**20
_BLOCKS_AHEAD = 3


class Receiver:
    def __init__(self, store: Store, folder: Path) -> None:
        self.folder = folder
        self._store = store
        self._copies: dict[tuple[str, str], Path] = {}
        self._numbers = count()

    def _new_path(self) -> Path:
        return self.folder / f"copy-{next(self._numbers)}"

    def _is_fetched(self, file: SourceFile) -> bool:
        """A download or a data frame, which exists for this load alone."""
        return file.url.startswith(str(self.folder))

    def _receive(self, file: SourceFile, keep: bool) -> Fingerprint:
        """Without `keep`, a local file is not copied where that can be avoided."""
        path = self._new_path()
        try:
            if not is_local(file.url):
                return self._download(file, path, identity_of(file))
            return self._bundle(file, path) if file.members else self._read(file, path, keep)
        except OSError as error:
            if error.filename is None or error.filename == str(path):
                raise
            raise UnreadableFile(
                file.location, f"cannot be read ({error.strerror}). Check that it is readable."
            ) from None

    def _bundle(self, file: SourceFile, path: Path) -> Fingerprint:
        identity = "" if self._is_fetched(file) else identity_of(file)
        write_bundle(((name, Path(url)) for name, url in file.members), path)
        return Fingerprint(
            *self._hashed_copy(file, path), identity if identity and identity_of(file) == identity else ""
        )

    def _receive_small(self, files: Sequence[SourceFile]) -> Iterator[tuple[SourceFile, Fingerprint, float]]:
        """Copies the small local ones, if there are many. Gives each that it has copied, and when."""
        small = [file for file in files if file.size <= SMALL_BYTES and is_local(file.url) and not file.members]
        processes = min(len(small) // _FILES_A_PROCESS, core_count(), _MOST_PROCESSES)
        if processes and may_start_processes():
            paths = [self._new_path() for _ in small]
            orders = [(file.url, str(path)) for file, path in zip(small, paths, strict=True)]
            for file, path, copy in zip(small, paths, copy_in_processes(orders, processes), strict=True):
                if copy:
                    yield file, self._keep_small(file, path, copy), copy.read_at

    def _keep_small(self, file: SourceFile, path: Path, copy: SmallCopy) -> Fingerprint:
        self._copies[copy.sha256, file.name] = path
        return Fingerprint(copy.sha256, copy.size, "" if self._is_fetched(file) else copy.identity)

    def _read(self, file: SourceFile, path: Path, keep: bool) -> Fingerprint:
        if keep and (copy := copy_small(file.url, str(path))):
            return self._keep_small(file, path, copy)
        with _unchanging(file.location, file.url) as [status]:
            if not (status and S_ISREG(status.st_mode)):
                raise UnreadableFile(file.location, "is not a readable file (a broken link?). Mend or remove it.")
            size, identity = status.st_size, "" if self._is_fetched(file) else local_identity([status])
            if not may_have_journal(file.url):
                return Fingerprint(self._receive_local(file, path if keep else None), size, identity)
            source = Path(file.url).resolve()
            with _unchanging(file.location, *(f"{source}{suffix}" for suffix in JOURNAL_SUFFIXES)):
                if not (journals := self._journals(file)):
                    require_unlocked(source, file.location)
                    sha256 = self._receive_local(file, path if keep else None)
                    return Fingerprint(sha256, size, identity, is_database=True)
                shutil.copyfile(source, path)
                self._apply_journals(journals, path, file.location)
        return Fingerprint(*self._hashed_copy(file, path))

    def _download(self, file: SourceFile, path: Path, identity: str) -> Fingerprint:
        etag = None
        if file.members:
            write_bundle(self._downloaded(file.members), path)
        else:
            etag = self._store.download(file.url, path)
            _require_size(file.location, path, file.size)
        is_database = may_have_journal(path)
        if is_database and (journals := self._journals(file)):
            self._apply_journals(journals, path, file.location)
            return Fingerprint(*self._hashed_copy(file, path))
        # The listing's ETag may be that of an earlier version.
        read = identity and (etag or "|".join(map(self._store.etag, file.urls)))
        is_listed = read.replace('"', "") == identity.replace('"', "")
        return Fingerprint(*self._hashed_copy(file, path), identity if is_listed else "", is_database)

    def _downloaded(self, members: Members) -> Iterator[tuple[str, Path]]:
        """Each member's name and a copy, which lasts until the next is asked for."""
        for name, url in members:
            self._store.download(url, copy := self._new_path())
            _require_size(public_url(url), copy, self._store.size(url) or 0)
            yield name, copy
            copy.unlink()

    def _hashed_copy(self, file: SourceFile, path: Path) -> tuple[str, int]:
        sha256 = sha256_of(self._store, str(path))
        self._copies[sha256, file.name] = path
        return sha256, path.stat().st_size

    def _receive_local(self, file: SourceFile, copy: Path | None) -> str:
        """Gives the hash."""
        if copy is None:
            return sha256_of(self._store, file.url)
        sha256 = copy_hashing(Path(file.url), copy)
        self._copies[sha256, file.name] = copy
        return sha256

    def _journals(self, database: SourceFile) -> dict[str, str]:
        """The URL of each journal that is not empty, by its suffix."""
        url = str(Path(database.url).resolve()) if is_local(database.url) else database.url
        return {suffix: url + suffix for suffix in JOURNAL_SUFFIXES if self._store.size(url + suffix)}

    def _apply_journals(self, journals: dict[str, str], copy: Path, location: str) -> None:
        for suffix, url in journals.items():
            self._store.download(url, Path(f"{copy}{suffix}"))
        apply_journals(copy, location)


def _require_size(location: str, copy: Path, listed: int) -> None:
    if (size := copy.stat().st_size) != listed:
        raise UnreadableFile(
            location,
            f"its store lists {listed:,} bytes and sent {size:,}. If it is being written, load it again once it is "
            "complete; if not, check what lies between lakegate and the store, such as a proxy.",
        )


def sha256_of(store: Store, url: str) -> str:
    """In larger blocks than hashlib's own, since each one has to wait for whichever thread is running Python."""
    digest = hashlib.sha256()
    with store.open(url) as file:
        while block := file.read(_BLOCK_BYTES):
            digest.update(block)
    return digest.hexdigest()


def intact_copy(store: Store, url: str, unit: Unit, path: Path) -> bool:
    """Downloads a bronze file to `path`, unless it lies there, and says whether it has the unit's hash."""
    with suppress(FileNotFoundError):
        if Path(url) != path:
            store.download(url, path)
        return sha256_of(store, str(path)) == unit.sha256
    return False


def copy_hashing(source: Path, copy: Path) -> str:
    """Copies a file and returns the hash of what was written. One thread copies a block while another hashes one."""
    digest, done = hashlib.sha256(), 0
    with source.open("rb", buffering=0) as reader, copy.open("w+b") as writer, ThreadPoolExecutor(1) as pool:
        for _, copied in run_ahead(pool, lambda _: _copy_block(reader, writer), repeat(None), _BLOCKS_AHEAD):
            if not (size := copied.result()):
                break
            before = done % mmap.ALLOCATIONGRANULARITY
            with mmap.mmap(writer.fileno(), before + size, access=mmap.ACCESS_READ, offset=done - before) as block:
                digest.update(memoryview(block)[before:])
            done += size
    return digest.hexdigest()


def _copy_block(reader: BinaryIO, writer: BinaryIO) -> int:
    """Within the kernel, which takes half the time. Only Linux can, and not on every file system."""
    with suppress(OSError, TypeError):
        return os.sendfile(writer.fileno(), reader.fileno(), None, _BLOCK_BYTES)
    size = writer.write(reader.read(_BLOCK_BYTES))
    writer.flush()
    return size


@contextmanager
def _unchanging(location: str, *paths: str) -> Iterator[list[os.stat_result | None]]:
    """Gives the status of each path, if something is there."""

    def stamps(statuses: Iterable[os.stat_result | None]) -> list[str]:
        return [local_stamp(status) if status else "" for status in statuses]

    before = list(map(_status, paths))
    try:
        yield before
    finally:  # a change is also the likeliest cause of a failure
        if stamps(map(_status, paths)) != stamps(before):
            raise changing(location)


def _status(path: str) -> os.stat_result | None:
    with suppress(FileNotFoundError):
        return Path(path).stat()
    return None


def changing(location: str) -> UnreadableFile:
    return UnreadableFile(location, "it changed while it was being read. Load it again once it is complete.")
