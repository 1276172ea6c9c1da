"""Decides which table each unit belongs to."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

from lakegate.contracts.model import Contract
from lakegate.contracts.names import LINEAGE, NANOS_SUFFIX, fold
from lakegate.sources.discovery import EVERYTHING, Candidate
from lakegate.sources.paths import without_numbers

Headers = Callable[[Candidate], frozenset[str]]
_LIKENESS = 0.6
_MOST_COMPARED = 50  # more files than this with one name are one table, whatever their columns


def alike(first: frozenset[str], second: frozenset[str]) -> bool:
    return len(first & second) > _LIKENESS * len(first | second) or not first or not second


class Router:
    def __init__(self, contract: Contract) -> None:
        self._tables = contract.tables

    @cached_property
    def _patterns(self) -> list[tuple[str, str]]:
        return [(name, glob) for name, table in self._tables.items() for glob in table.files if glob != EVERYTHING]

    def by_path(self, candidate: Candidate) -> list[str]:
        """The contract's tables that claim a unit by pattern or by name."""
        if claimed := [name for name, glob in self._patterns if candidate.matches(glob)]:
            return list(dict.fromkeys(claimed))
        for name in reversed(candidate.names):
            table = self._tables.get(name)
            if table and (not table.files or EVERYTHING in table.files or candidate.one_off):
                return [name]
        if catch_all := [name for name, table in self._tables.items() if EVERYTHING in table.files]:
            return catch_all[:1]
        return list(self._tables) if candidate.nameless and len(self._tables) == 1 else []

    def by_likeness(self, candidate: Candidate, headers: Headers) -> list[str]:
        """The table with like columns whose name differs from the unit's only by a number."""
        if candidate.unit.part or len(candidate.names) < 2:
            return []
        family = without_numbers(candidate.names[-1])
        named = [name for name in self._tables if without_numbers(name) == family]
        # Half is enough here: a drifted delivery should meet the gate, not start a table of its own.
        return [n for n in named if 2 * len(headers(candidate) & self.headers_of(n)) >= len(self.headers_of(n))][:1]

    def headers_of(self, table: str) -> frozenset[str]:
        columns = self._tables[table].columns.items()
        own = ((name, column) for name, column in columns if name not in LINEAGE and not name.endswith(NANOS_SUFFIX))
        return frozenset(fold(column.header or "") or name for name, column in own)


def new_tables(
    candidates: Iterable[Candidate], headers: Headers, depth: int = 0
) -> Iterator[tuple[str, list[Candidate]]]:
    """Groups units under their most general name, and splits a group whose columns are not alike."""
    groups: dict[str, list[Candidate]] = defaultdict(list)
    for candidate in candidates:
        groups[candidate.names[min(depth, len(candidate.names) - 1)]].append(candidate)
    for name, group in groups.items():
        kinds = list({candidate.names: candidate for candidate in group}.values())
        if len(kinds) == 1:
            yield (kinds[0].lone_name if depth == 0 or kinds[0].lone_name == kinds[0].names[-1] else name), group
        elif (
            len(kinds) > _MOST_COMPARED
            or all(len(kind.names) <= depth + 1 for kind in kinds)
            or all(alike(headers(kinds[0]), headers(other)) for other in kinds[1:])
        ):
            yield name, group
        else:
            yield from new_tables(group, headers, depth + 1)
