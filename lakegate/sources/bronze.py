"""Hashes source files and keeps them in bronze. Readers get only private copies of the bytes that were hashed."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import pyarrow as pa

from lakegate import durable
from lakegate.cores import core_count
from lakegate.errors import FaultyFile
from lakegate.faults import Fault
from lakegate.lake.layout import DatasetHome
from lakegate.lake.store import TRANSFERS, is_local
from lakegate.readers.chunks import Notes
from lakegate.sources.extents import fetch
from lakegate.sources.extracts import extract_name, has_unit
from lakegate.sources.fingerprints import Fingerprint, FingerprintCache
from lakegate.sources.listing import SourceFile
from lakegate.sources.opening import Opener, Sample
from lakegate.sources.receiving import Receiver, changing
from lakegate.sources.small_copies import SMALL_BYTES
from lakegate.sources.units import Unit

Item = TypeVar("Item")
Answer = TypeVar("Answer")
Question = Callable[[Opener, Unit, Path], Answer]
"""A function of a unit's content. It may be sent to another machine."""
Seen = Collection[tuple[str, int]]
_SHARED_BYTES = 2**17


class Bronze(Receiver):
    def __init__(self, home: DatasetHome, folder: Path, cache: FingerprintCache | None = None) -> None:
        """Without a `cache`, every file is hashed."""
        super().__init__(home.store, folder)
        self.home, self.cache = home, cache or FingerprintCache(home)
        self.origins: dict[tuple[str, str], SourceFile] = {}
        """The source file of each hash and name."""
        self.fingerprints: dict[SourceFile, Fingerprint] = {}
        self.faults: list[Fault] | None = None
        """Set where a load goes on past faulty files, to find all of them at once."""
        self._recalled: set[SourceFile] = set()
        self._unseen: set[tuple[str, int]] = set()
        self._kept: set[str] = set()
        self.intact: Collection[str] = ()
        """The URLs of the files in bronze that the caller has just hashed."""
        self._flushes: list[Future[None]] = []
        self._started = _spelled(time.time())
        self._read_at: dict[str, str] = {}

    def fingerprint(self, files: Sequence[SourceFile], seen: Seen = ()) -> list[tuple[str, int]]:
        """Each file's SHA-256 and size. One whose location and size are `seen` is only copied if it is needed."""
        unchanged = {f: found for f in files if f not in self.fingerprints and (found := self.cache.get(f))}
        databases = [file for file, found in unchanged.items() if found.is_database]
        for file, journals in zip(databases, _in_threads(self._journals, databases, TRANSFERS), strict=True):
            if journals:
                del unchanged[file]
        self._recalled.update(unchanged)
        self._unseen.update(key for file in files if (key := (file.location, file.size)) not in seen)
        self._note(unchanged)
        self._hash([file for file in files if file not in self.fingerprints], seen)
        return [self.fingerprints[file][:2] for file in files]

    def _hash(self, files: Sequence[SourceFile], seen: Seen) -> None:
        def note(file: SourceFile, found: Fingerprint, read_at: float) -> None:
            if not self._is_fetched(file):
                self._read_at[file.location] = _spelled(read_at)
            self._note({file: found})

        def hash_one(file: SourceFile) -> None:
            read_at = time.time()
            note(file, self._receive(file, keep=(file.location, file.size) not in seen), read_at)

        for received in self._receive_small([file for file in files if (file.location, file.size) not in seen]):
            note(*received)
        files = [file for file in files if file not in self.fingerprints]
        # Over small files, threads would only take turns.
        threads = core_count() if sum(file.size for file in files) > len(files) * _SHARED_BYTES else 1
        _in_threads(hash_one, files, threads if all(is_local(file.url) for file in files) else TRANSFERS)

    def _note(self, fingerprints: Mapping[SourceFile, Fingerprint]) -> None:
        for file, found in fingerprints.items():
            self.fingerprints[file], self.origins[found.sha256, file.name] = found, file
            if file not in self._recalled:
                self.cache.add(file, found)

    def read_at(self, unit: Unit) -> str:
        """When the unit's file was read. For a download or an unchanged file, that is when the load began."""
        return self._read_at.get(unit.location, self._started)

    def path(self, unit: Unit) -> Path:
        """A local copy of the unit's file, from its source or from bronze, whose hash has been checked."""
        key = (unit.sha256, unit.name)
        if extract := self.extract_of(unit):
            return extract
        origin = self.origins.get(key)
        if key not in self._copies and origin and self._receive(origin, keep=True).sha256 != unit.sha256:
            if origin in self._recalled:  # or every later load might fail in the same way
                self.cache.discard()
            raise changing(unit.location)
        if key not in self._copies:
            url = self.home.bronze(*key)
            is_at_hand = url in self.intact and is_local(url) and not self.has_extract(unit.sha256)
            self._copies[key] = Path(url) if is_at_hand else fetch(self._store, url, unit, (), self.folder)
        return self._copies[key]

    def paths(self, units: Sequence[Unit]) -> list[Path]:
        """Fetches the missing copies side by side."""
        missing = {key: unit for unit in units if (key := (unit.sha256, unit.name)) not in self._copies}
        _in_threads(self.path, [unit for unit in missing.values() if not self.extract_of(unit)], TRANSFERS)
        return list(map(self.path, units))

    def examine(
        self, question: Question[Answer], opener: Opener, units: Sequence[Unit], share: bool = False
    ) -> list[Answer]:
        """Opens each unit where that is cheapest. To `share` it in the same step saves a cluster one download."""
        return [question(opener, unit, path) for unit, path in zip(units, self.paths(units), strict=True)]

    def share(self, units: Sequence[Unit]) -> list[str]:
        """Where the workers can read each unit's file."""
        return list(map(str, self.paths(units)))

    def recall(self, question: Question[Answer], opener: Opener, unit: Unit) -> Answer:
        """As `examine`, but the answer, which must be plain JSON, is kept in the cache."""
        asked = question.__name__, unit.name, unit.member, unit.format, unit.encoding, opener.settings.model_dump_json()
        return self.cache.answer(unit.sha256, unit.size, asked, lambda: self.examine(question, opener, [unit])[0])

    def sample(self, opener: Opener, unit: Unit) -> Sample:
        with self.going_on():
            return self.examine(Opener.sample, opener, [unit])[0]
        return Sample(unit, pa.table({}), Notes(), [])

    @contextmanager
    def going_on(self) -> Iterator[None]:
        """Ends the block at a faulty file, which is only noted if the load collects `faults`."""
        try:
            yield
        except FaultyFile as error:
            if self.faults is None:
                raise
            self.faults += error.faults

    def flush_copies(self) -> None:
        """Has the disk catch up with the copies meanwhile, so that `put` need not wait for it."""
        if self._store.local:
            pool = ThreadPoolExecutor(1)
            self._flushes.append(pool.submit(durable.flush, list(map(str, self._copies.values()))))
            pool.shutdown(wait=False)

    def keep(self, units: Iterable[Unit]) -> None:
        self.put(self.missing(units := list(units)))
        self._kept.update(self.home.bronze(unit.sha256, unit.name) for unit in units)

    def missing(self, units: Iterable[Unit]) -> list[Unit]:
        """Those whose files bronze lacks, or of which it has only a cut copy."""
        wanted = {url: unit for unit in units if (url := self.home.bronze(unit.sha256, unit.name)) not in self._kept}
        # To send a small file costs an object store little more than to ask whether it has it, and it seldom has.
        asked = [url for url, unit in wanted.items() if self._store.local or not self._is_small_and_new(unit)]
        sizes = _in_threads(self._store.size, asked, 1 if self._store.local else TRANSFERS)
        whole = {url for url, size in zip(asked, sizes, strict=True) if size == wanted[url].size}
        # A file with an extract must stay purged.
        return [unit for url, unit in wanted.items() if url not in whole and not self.has_extract(unit.sha256)]

    def put(self, units: Sequence[Unit], home: DatasetHome | None = None) -> None:
        """Into bronze, or into the same place in another `home`."""
        urls = [(home or self.home).bronze(unit.sha256, unit.name) for unit in units]
        for flush in self._flushes:
            with suppress(FileNotFoundError):  # a rival's purge may have taken a file that was in bronze already
                flush.result()  # the system tells of a failed write only once
        self._store.place(list(zip(map(str, self.paths(units)), urls, strict=True)))
        if self._store.local:
            self._copies |= {(unit.sha256, unit.name): Path(url) for unit, url in zip(units, urls, strict=True)}

    def _is_small_and_new(self, unit: Unit) -> bool:
        return unit.size <= SMALL_BYTES and (unit.location, unit.size) in self._unseen

    def has_extract(self, sha256: str) -> bool:
        return bool(self._extracts) and self.home.extract(extract_name(sha256)) in self._extracts

    def lacks(self, unit: Unit) -> bool:
        """Whether an extract has taken the place of the unit's file, and is without the unit."""
        return self.has_extract(unit.sha256) and not self.extract_of(unit)

    def replace_by_extract(self, sha256: str, path: Path) -> None:
        self._store.place([(str(path), url := self.home.extract(name := extract_name(sha256)))])
        self._store.remove(self.home.url("files", sha256))
        self._extracts.add(url)
        (self.folder / name).unlink(missing_ok=True)

    def remove(self, sha256: str) -> None:
        self._store.remove(self.home.extract(extract_name(sha256)))
        self._store.remove(self.home.url("files", sha256))

    def look_again(self) -> None:
        """Forgets what bronze was known to have, which a purge may have changed."""
        for url in self.__dict__.pop("_extracts", ()):
            (self.folder / url.rpartition("/")[2]).unlink(missing_ok=True)
        self._copies = {key: path for key, path in self._copies.items() if path.exists()}
        self._kept.clear()

    def extract_of(self, unit: Unit) -> Path | None:
        path = self.extract_path(unit.sha256) if self.has_extract(unit.sha256) else None
        return path if path and has_unit(path, unit) else None

    def extract_path(self, sha256: str) -> Path:
        url = self.home.extract(name := extract_name(sha256))
        if not (path := Path(url) if is_local(url) else self.folder / name).exists():
            self._store.download(url, partial := self._new_path())
            partial.replace(path)  # another thread may be reading it
        return path

    @cached_property
    def _extracts(self) -> set[str]:
        return {url for url, _ in self._store.find(self.home.extract())}


def _in_threads(action: Callable[[Item], Answer], items: Sequence[Item], threads: int) -> list[Answer]:
    """Each thread takes a fixed share, since a future for every small file would cost more than reading it."""
    if (threads := min(threads, len(items))) <= 1:
        return list(map(action, items))
    with ThreadPoolExecutor(threads) as pool:
        shares = list(pool.map(lambda start: list(map(action, items[start::threads])), range(threads)))
    return [shares[place % threads][place // threads] for place in range(len(items))]


def _spelled(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="microseconds")
