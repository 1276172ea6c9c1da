"""Has a cluster's workers hash, open and keep the files, so that their bytes do not pass through this machine.

What a worker cannot do is done here after all. It may not see the source, and if a file is at fault this names it.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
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
from lakegate.sources.fingerprints import Fingerprint, FingerprintCache
from lakegate.sources.listing import SourceFile, local_stamp
from lakegate.sources.opening import Opener, Sample
from lakegate.sources.units import Unit

_BATCH_BYTES, _BATCH_FILES = 256 * 2**20, 1000
_MOST_VISITS = 2
Item = TypeVar("Item", bound=SourceFile | Unit)


class ClusterBronze(Bronze):
    def __init__(self, home: DatasetHome, folder: Path, cache: FingerprintCache, cluster: Workers) -> None:
        super().__init__(home, folder, cache)
        self.cluster = cluster
        self._visits = Counter[str]()

    def _hash(self, files: Sequence[SourceFile], seen: Seen) -> None:
        self._note(self._on_workers(_hashed, [file for file in files if not self._is_fetched(file)]))
        super()._hash([file for file in files if file not in self.fingerprints], seen)

    def examine(
        self, question: Question[Answer], opener: Opener, units: Sequence[Unit], keep: bool = False
    ) -> list[Answer]:
        # A worker would fetch an archive or database again for each of its parts, so one with many comes here once.
        self._visits.update(unit.sha256 for unit in units if unit.member or unit.part)
        distant = [unit for unit in units if self._is_distant(unit) and self._visits[unit.sha256] <= _MOST_VISITS]
        answers = self._on_workers(partial(_examined, question, opener, keep), distant)
        self._kept.update(self.home.bronze(unit.sha256, unit.name) for unit in answers if keep)
        rest = [unit for unit in units if unit not in answers]
        answers.update(zip(rest, super().examine(question, opener, rest, keep), strict=True))
        return [answers[unit] for unit in units]

    def sample(self, opener: Opener, unit: Unit) -> Sample:
        """A sample only gives a guess, so the head of a source that is at hand will do without its hash."""
        origin = self.origins.get((unit.sha256, unit.name))
        if origin and is_local(origin.url) and divisible(unit) and not self.extract_of(unit):
            with suppress(OSError):
                return opener.sample(unit, Path(origin.url))
        return super().sample(opener, unit)

    def put(self, units: Sequence[Unit]) -> None:
        done = self._on_workers(_put, list(filter(self._is_distant, units)))
        super().put([unit for unit in units if unit not in done])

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
    question: Question[Answer], opener: Opener, keep: bool, bronze: Bronze, units: list[Unit]
) -> list[Answer]:
    return bronze.examine(question, replace(opener, folder=bronze.folder), units, keep)


def _put(bronze: Bronze, units: list[Unit]) -> list[Unit]:
    bronze.put(units)
    return units
