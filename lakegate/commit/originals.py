"""Tells a copy of a file from a new delivery that happens to have the same content."""

from collections import defaultdict
from collections.abc import Hashable, Iterable

from lakegate.sources.units import Unit


class Originals:
    """Files are the same if their content, and the values and times in their paths, are.

    A file without a time may be a copy of any. It stands for one time only, so of several months with its content
    only the first is its copy.
    """

    def __init__(self, units: Iterable[Unit] = (), by_time: bool = False, by_path: bool = False) -> None:
        """`by_time` keeps files without a time apart from those with one, and `by_path` from each other."""
        self._by_time, self._by_path = by_time, by_path
        self._units: dict[Hashable, dict[Hashable, Unit]] = defaultdict(dict)
        for unit in units:
            self.add(unit)

    def add(self, unit: Unit) -> None:
        self._same_content(unit)[self._time(unit)] = unit

    def of(self, unit: Unit) -> Unit | None:
        by_time = self._same_content(unit)
        if not by_time:
            return None
        if (time := self._time(unit)) in by_time or self._by_time or self._by_path:
            return by_time.get(time)
        if time is None:
            return next(iter(by_time.values()))
        if None in by_time:
            by_time[time] = by_time.pop(None)
        return by_time.get(time)

    def _same_content(self, unit: Unit) -> dict[Hashable, Unit]:
        return self._units[unit.sha256, unit.place, unit.partition, unit.parent, unit.captured]

    def _time(self, unit: Unit) -> Hashable:
        return unit.time or (unit.location if self._by_path else None)
