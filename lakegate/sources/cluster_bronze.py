"""Has a cluster's workers hash, open and share the files, so that their bytes do not pass through this machine.

A file is shared in the load's own folder in the store, and moves from there to bronze only when the load is published.
What a worker cannot do is done here after all. It may not see the source, and if a file is at fault this names it.
"""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from lakegate.cores import Workers, in_batches
from lakegate.errors import LakegateError
from lakegate.lake.layout import DatasetHome
from lakegate.lake.scratch import scratch_folder
from lakegate.lake.store import is_local
from lakegate.sources.archives import unpacking
from lakegate.sources.bronze import Answer, Bronze, Question, Seen
from lakegate.sources.extents import divisible
from lakegate.sources.extracts import extract_name
from lakegate.sources.fingerprints import Fingerprint, FingerprintCache
from lakegate.sources.listing import SourceFile
from lakegate.sources.opening import Opener, Sample
from lakegate.sources.stamps import local_stamp
from lakegate.sources.units import Unit

_BATCH_BYTES, _BATCH_FILES = 256 * 2**20, 1000
_MOST_VISITS = 2
Item = TypeVar("Item", bound=SourceFile | Unit)


class ClusterBronze(Bronze):
    def __init__(self, home: DatasetHome, folder: Path, cache: FingerprintCache, cluster: Workers) -> None:
        super().__init__(home, folder, cache)
        self.cluster = cluster
        self._visits = Counter[str]()
        self._waiting = DatasetHome(home.store, cluster.folder.removeprefix(home.store.url("")))
        self._shared: set[tuple[str, str]] = set()

    def _hash(self, files: Sequence[SourceFile], seen: Seen) -> None:
        self._note(self._on_workers(_hashed, [file for file in files if not self._is_fetched(file)]))
        super()._hash([file for file in files if file not in self.fingerprints], seen)

    def examine(
        self, question: Question[Answer], opener: Opener, units: Sequence[Unit], share: bool = False
    ) -> list[Answer]:
        # A worker would fetch an archive or database again for each of its parts, so one with many comes here once.
        self._visits.update(unit.sha256 for unit in units if unit.member or unit.part)
        distant = [unit for unit in units if self._is_distant(unit) and self._visits[unit.sha256] <= _MOST_VISITS]
        shared = set(self._unshared(distant) if share else ())
        answers = self._on_workers(partial(_examined, question, opener, shared, self._waiting), distant)
        self._shared.update((unit.sha256, unit.name) for unit in answers if unit in shared)
        rest = [unit for unit in units if unit not in answers]
        answers.update(zip(rest, super().examine(question, opener, rest), strict=True))
        return [answers[unit] for unit in units]

    def sample(self, opener: Opener, unit: Unit) -> Sample:
        """A sample only gives a guess, so the head of a source that is at hand will do without its hash."""
        origin = self.origins.get((unit.sha256, unit.name))
        if origin and is_local(origin.url) and divisible(unit) and not self.extract_of(unit):
            with suppress(OSError):
                return opener.sample(unit, Path(origin.url))
        return super().sample(opener, unit)

    def share(self, units: Sequence[Unit]) -> list[str]:
        self.put(unshared := self._unshared(units), self._waiting)
        self._shared.update((unit.sha256, unit.name) for unit in unshared)
        return list(map(self._url, units))

    def _unshared(self, units: Sequence[Unit]) -> list[Unit]:
        unshared = [unit for unit in units if (unit.sha256, unit.name) not in self._shared]
        return [*self.missing(unshared), *{(u.sha256, u.name): u for u in unshared if self.lacks(u)}.values()]

    def _url(self, unit: Unit) -> str:
        if self.extract_of(unit):
            return self.home.extract(extract_name(unit.sha256))
        return (self._waiting if (unit.sha256, unit.name) in self._shared else self.home).bronze(unit.sha256, unit.name)

    def put(self, units: Sequence[Unit], home: DatasetHome | None = None) -> None:
        keys = [key for unit in units if (key := (unit.sha256, unit.name)) in self._shared]
        rest = [unit for unit in units if (unit.sha256, unit.name) not in self._shared]
        self._store.place([(self._waiting.bronze(*key), self.home.bronze(*key)) for key in keys])
        self._shared.difference_update(keys)
        if self._store.local:
            self._copies |= {key: Path(self.home.bronze(*key)) for key in keys if key in self._copies}
        done = self._on_workers(partial(_put, home), list(filter(self._is_distant, rest)))
        super().put([unit for unit in rest if unit not in done], home)

    def _is_distant(self, unit: Unit) -> bool:
        return (unit.sha256, unit.name) not in self._copies

    def _on_workers(
        self, action: Callable[[Bronze, list[Item]], Sequence[Answer]], items: Sequence[Item]
    ) -> dict[Item, Answer]:
        """The answers for the items with which a worker succeeded."""
        full = min(_BATCH_BYTES, sum(item.size for item in items) // self.cluster.count + 1)
        running = []
        for batch in in_batches(items, lambda item: max(item.size, full / _BATCH_FILES), full):
            keys = [(unit.sha256, unit.name) for unit in batch if isinstance(unit, Unit)]
            origins = {key: self.origins[key] for key in keys if key in self.origins}
            running.append((batch, self.cluster.executor.submit(_work, self.home, origins, action, batch)))
        return {item: answer for batch, task in running for item, answer in zip(batch, task.result(), strict=False)}


def _work(
    home: DatasetHome,
    origins: Mapping[tuple[str, str], SourceFile],
    action: Callable[[Bronze, list[Item]], Sequence[Answer]],
    batch: list[Item],
) -> Sequence[Answer]:
    with suppress(LakegateError, OSError), scratch_folder() as folder, unpacking(folder):
        bronze = Bronze(home, folder)
        bronze.origins.update(origins)
        return action(bronze, batch)
    return ()


def _hashed(bronze: Bronze, files: list[SourceFile]) -> list[Fingerprint]:
    for file in (file for file in files if is_local(file.url)):
        if "|".join(local_stamp(Path(url).stat()) for url in file.urls) != file.stamp:
            return []  # this machine has another file at that path
    bronze.fingerprint(files, seen={(file.location, file.size) for file in files})
    return [bronze.fingerprints[file] for file in files]


def _examined(
    question: Question[Answer],
    opener: Opener,
    shared: Collection[Unit],
    waiting: DatasetHome,
    bronze: Bronze,
    units: list[Unit],
) -> list[Answer]:
    answers = bronze.examine(question, replace(opener, folder=bronze.folder), units)
    bronze.put([unit for unit in units if unit in shared], waiting)
    return answers


def _put(home: DatasetHome | None, bronze: Bronze, units: list[Unit]) -> list[Unit]:
    bronze.put(units, home)
    return units
