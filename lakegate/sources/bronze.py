"""Hashes source files and keeps them in bronze. Readers get only private copies of the bytes that were hashed."""

import hashlib
import shutil
from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import cached_property
from itertools import count, cycle
from pathlib import Path

from lakegate import durable
from lakegate.cores import core_count
from lakegate.errors import UnreadableFile
from lakegate.lake.layout import DatasetHome
from lakegate.lake.store import TRANSFERS, Store, is_local
from lakegate.readers.journals import JOURNAL_SUFFIXES, apply_journals, may_have_journal, require_unlocked
from lakegate.sources.bundles import write_bundle
from lakegate.sources.extracts import extract_name, has_unit
from lakegate.sources.listing import SourceFile, local_stamp
from lakegate.sources.units import Unit

_SMALL_BYTES = 4 * 2**20
_BLOCK_BYTES = 8 * 2**20


def sha256_of(store: Store, url: str) -> str:
    """In larger blocks than hashlib's own, since each one has to wait for whichever thread is running Python."""
    digest = hashlib.sha256()
    with store.open(url) as file:
        while block := file.read(_BLOCK_BYTES):
            digest.update(block)
    return digest.hexdigest()


class Bronze:
    def __init__(self, home: DatasetHome, folder: Path) -> None:
        self.home = home
        self.folder = folder
        self._store = home.store
        self._copies: dict[tuple[str, str], Path] = {}
        self._origins: dict[tuple[str, str], SourceFile] = {}
        self._numbers = count()
        self._kept: set[str] = set()
        self._started = _now()
        self._read_at: dict[str, str] = {}
        self._hashes: dict[SourceFile, tuple[str, int]] = {}

    def fingerprint(self, files: Sequence[SourceFile], seen: Collection[tuple[str, int]] = ()) -> list[tuple[str, int]]:
        """Each file's SHA-256 and size. One whose location and size are `seen` is only copied if it is needed."""

        def hash_all(batch: Sequence[SourceFile]) -> None:
            for file in batch:
                if not file.url.startswith(str(self.folder)):
                    self._read_at[file.location] = _now()
                found = self._receive(file, keep=(file.location, file.size) not in seen)
                self._hashes[file] = found
                self._origins[found[0], file.name] = file

        waiting = [file for file in files if file not in self._hashes]
        workers = core_count() if all(is_local(file.url) for file in waiting) else TRANSFERS
        with ThreadPoolExecutor(workers) as pool:
            list(pool.map(hash_all, (waiting[start::workers] for start in range(min(workers, len(waiting))))))
        return [self._hashes[file] for file in files]

    def read_at(self, unit: Unit) -> str:
        """When the unit's file was read. For a download, that is when the load began."""
        return self._read_at.get(unit.location, self._started)

    def path(self, unit: Unit) -> Path:
        """A local copy of the unit's file, from its source or from bronze, whose hash has been checked."""
        key = (unit.sha256, unit.name)
        if extract := self.extract_of(unit):
            return extract
        if key not in self._copies and key in self._origins and self._receive(self._origins[key], True)[0] != key[0]:
            raise _changing(unit.location)
        if key not in self._copies:
            self._copies[key] = self._from_bronze(unit)
        return self._copies[key]

    def flush_copies(self) -> None:
        """Has the disk catch up with the copies, so that `keep` need not wait for it. A failure will recur there."""
        with suppress(OSError):
            durable.flush([str(path) for path in list(self._copies.values()) if self._store.local])

    def keep(self, units: Iterable[Unit]) -> None:
        """Puts in bronze the files that it lacks, or of which it has only a cut copy."""
        wanted = {url: unit for unit in units if (url := self.home.bronze(unit.sha256, unit.name)) not in self._kept}
        with ThreadPoolExecutor(TRANSFERS) as pool:
            sizes = list((map if self._store.local else pool.map)(self._store.size, wanted))
        moves = {url: unit for (url, unit), size in zip(wanted.items(), sizes, strict=True) if size != unit.size}
        moves = {url: unit for url, unit in moves.items() if not self.extract_of(unit)}  # which must stay purged
        self._store.place([(str(self.path(unit)), url) for url, unit in moves.items()])
        self._kept.update(wanted)
        if self._store.local:
            self._copies |= {(unit.sha256, unit.name): Path(url) for url, unit in moves.items()}

    def url(self, unit: Unit) -> str:
        """Where bronze has the unit: in its file, or in an extract if part of that was purged."""
        name = extract_name(unit.sha256)
        return self.home.extract(name) if self.extract_of(unit) else self.home.bronze(unit.sha256, unit.name)

    def extract_of(self, unit: Unit) -> Path | None:
        if (url := self.home.extract(name := extract_name(unit.sha256))) not in self._extracts:
            return None
        if not (path := Path(url) if is_local(url) else self.folder / name).exists():
            self._store.download(url, partial := self._new_path())
            partial.replace(path)  # another thread may be reading it
        return path if has_unit(path, unit) else None

    @cached_property
    def _extracts(self) -> set[str]:
        folder = self.home.extract()
        return set() if self._store.local and not Path(folder).exists() else {u for u, _ in self._store.find(folder)}

    def _from_bronze(self, unit: Unit) -> Path:
        url = self.home.bronze(unit.sha256, unit.name)
        path = Path(url) if is_local(url) else self._new_path()
        if self._store.exists(url):
            if not is_local(url):
                self._store.download(url, path)
            if sha256_of(self._store, str(path)) == unit.sha256:
                return path
        raise UnreadableFile(unit.location, f"its bronze copy {url} is missing or altered. Put the original there.")

    def _new_path(self) -> Path:
        return self.folder / f"copy-{next(self._numbers)}"

    def _receive(self, file: SourceFile, keep: bool) -> tuple[str, int]:
        path = self._new_path()
        try:
            if file.members:
                write_bundle(self._store, file.members, path)
            elif not is_local(file.url):
                self._store.download(file.url, path)
                if may_have_journal(path):
                    self._apply_journals(file.url, path, file.location)
            elif not Path(file.url).is_file():
                raise UnreadableFile(file.location, "is not a readable file (a broken link?). Mend or remove it.")
            elif may_have_journal(source := Path(file.url)):
                source = source.resolve()
                journals = [Path(f"{source}{suffix}") for suffix in JOURNAL_SUFFIXES]
                with _unchanging(file.location, source, *journals):
                    if not any(journal.exists() and journal.stat().st_size for journal in journals):
                        require_unlocked(source, file.location)
                        return self._receive_local(file, path if keep else None)
                    shutil.copyfile(source, path)
                    self._apply_journals(str(source), path, file.location)
            else:
                with _unchanging(file.location, source):
                    return self._receive_local(file, path if keep else None)
        except OSError as error:
            if error.filename is None or error.filename == str(path):
                raise
            raise UnreadableFile(
                file.location, f"cannot be read ({error.strerror}). Check that it is readable."
            ) from None
        sha256 = sha256_of(self._store, str(path))
        self._copies[sha256, file.name] = path
        return sha256, path.stat().st_size

    def _receive_local(self, file: SourceFile, copy: Path | None) -> tuple[str, int]:
        source = Path(file.url)
        size = source.stat().st_size
        if copy is None:
            return sha256_of(self._store, file.url), size
        if size <= _SMALL_BYTES:
            content = source.read_bytes()
            copy.write_bytes(content)
            sha256 = hashlib.sha256(content).hexdigest()
        else:
            sha256 = copy_hashing(source, copy)
        self._copies[sha256, file.name] = copy
        return sha256, size

    def _apply_journals(self, url: str, copy: Path, location: str) -> None:
        suffixes = [suffix for suffix in JOURNAL_SUFFIXES if self._store.size(url + suffix)]
        for suffix in suffixes:
            self._store.download(url + suffix, Path(f"{copy}{suffix}"))
        if suffixes:
            apply_journals(copy, location)


def copy_hashing(source: Path, copy: Path) -> str:
    """Copies a file and returns the hash of what was written. One thread writes a block while another hashes it."""
    digest, blocks = hashlib.sha256(), cycle([memoryview(bytearray(_BLOCK_BYTES)) for _ in range(2)])
    with source.open("rb", buffering=0) as reader, copy.open("wb") as writer, ThreadPoolExecutor(1) as pool:
        written = pool.submit(int)
        while size := reader.readinto(block := next(blocks)):
            written.result()
            written = pool.submit(writer.write, block[:size])
            digest.update(block[:size])
        written.result()
    return digest.hexdigest()


@contextmanager
def _unchanging(location: str, *paths: Path) -> Iterator[None]:
    def stamps() -> list[str | None]:
        return [local_stamp(path.stat()) if path.exists() else None for path in paths]

    before = stamps()
    try:
        yield
    finally:  # a change is also the likeliest cause of a failure
        if stamps() != before:
            raise _changing(location)


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


def _changing(location: str) -> UnreadableFile:
    return UnreadableFile(location, "it changed while it was being read. Load it again once it is complete.")
